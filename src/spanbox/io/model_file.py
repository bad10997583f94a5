"""spanbox's model files: safetensors, with the settings as JSON in its metadata. There is no pickle and no code."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from spanbox.core.arrays import Array
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.core.thresholds import Thresholds
from spanbox.io.files import parse_json
from spanbox.io.manifest import require_version
from spanbox.io.toml import converted
from spanbox.runtime.outputs import write_whole

VERSION = 2


class _Envelope(msgspec.Struct):
    version: int
    kind: str = ""
    settings: Any = None
    thresholds: dict[str, float | None] = {}


@dataclass(frozen=True)
class ModelFile:
    path: StrPath
    kind: str
    raw_settings: Any
    arrays: dict[str, Array]
    thresholds: Thresholds | None = None  # those of the best F1 on validation data

    def settings[T](self, shape: type[T]) -> T:
        return converted(self.raw_settings, shape, self.path)

    def require(self, condition: object, what: str) -> None:
        if not condition:
            raise SpanboxError(f"the model is damaged: {what}", self.path)

    def refuse_checkpoint(self) -> None:
        if self.kind == "checkpoint":
            raise SpanboxError("is a checkpoint; to finish the model, run its `spanbox train` command again", self.path)

    def require_finite(self) -> None:
        self.require(all(np.isfinite(values).all() for values in self.arrays.values()), "a weight is not a number")

    def array(self, name: str, dtype: type, dimensions: int) -> Array:
        values = self.arrays.get(name, np.empty(()))
        fits = values.ndim == dimensions and np.can_cast(values.dtype, dtype, "same_kind")
        self.require(fits, f"`{name}` is missing or has the wrong shape")
        with np.errstate(invalid="ignore", over="ignore"):  # the caller checks the values
            return np.ascontiguousarray(values, dtype)


def is_model_file(path: StrPath) -> bool:
    """By its content, since a model may have any name."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return "spanbox" in (file.metadata() or {})
    except safetensors.SafetensorError, OSError:
        return False


def read_model_file(path: StrPath) -> ModelFile:
    if not Path(path).is_file():
        raise SpanboxError("no such file; does the model come first?" if Path(path).is_dir() else "no such file", path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata, arrays = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except Exception as error:  # the library's own, and NumPy's for types that it lacks
        raise SpanboxError(
            f"is cut off or is not a spanbox model ({error}); does the model come first?", path
        ) from error
    if "spanbox" not in metadata:
        raise SpanboxError("is not a spanbox model", path)
    envelope = parse_json(metadata["spanbox"].encode(), _Envelope, path)
    require_version(envelope.version, VERSION, path)
    thresholds = Thresholds(envelope.thresholds, source=str(path)) if envelope.thresholds else None
    return ModelFile(path, envelope.kind, envelope.settings, arrays, thresholds)


def write_model_file(
    path: StrPath, kind: str, settings: object, arrays: Mapping[str, Array], thresholds: Thresholds | None = None
) -> None:
    envelope = _Envelope(VERSION, kind, settings, dict(thresholds.by_class) if thresholds else {})
    metadata = {"spanbox": msgspec.json.encode(envelope).decode()}
    write_whole(path, safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in arrays.items()}, metadata))
