"""An exported dense detector, on ONNX Runtime and without PyTorch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import msgspec
import numpy as np

from spanbox.core.arrays import Pixels
from spanbox.core.errors import SpanboxError, StrPath, optional_module
from spanbox.core.regions import Regions
from spanbox.core.thresholds import Thresholds
from spanbox.detectors.base import KINDS, Kind
from spanbox.detectors.dense.settings import Settings
from spanbox.detectors.dense.tiles import TiledDetector, as_regions
from spanbox.io.files import existing, parse_json
from spanbox.io.manifest import require_version
from spanbox.io.toml import converted
from spanbox.runtime.outputs import write_whole
from spanbox.runtime.workers import together

VERSION = 1
INPUTS, OUTPUTS = ["picture", "size"], ["boxes", "classes", "scores"]
# `ModelProto(graph=GraphProto(input=[a float named "size"]))`. Protobuf merges what follows a message into it.
_SIZE_AS_INPUT = b"\x3a\x10\x5a\x0e\x0a\x04size\x12\x06\x0a\x04\x08\x01\x12\x00"


class _Envelope(msgspec.Struct):
    version: int
    settings: Any = None


@dataclass(frozen=True, eq=False)
class OnnxDetector(TiledDetector):
    settings: Settings
    thresholds: Thresholds | None
    session: Any
    content: bytes
    kind: ClassVar[Kind] = replace(KINDS["dense"], name="exported", is_network=False)

    def find_in_tiles(self, tiles: Sequence[Pixels], sizes: Sequence[float]) -> list[Regions]:
        return together(*(partial(self._run, tile, size) for tile, size in zip(tiles, sizes, strict=True)))

    def _run(self, tile: Pixels, size: float) -> Regions:
        inputs = dict(zip(INPUTS, (tile, np.array(size, np.float32)), strict=True))
        return as_regions(*self.session.run(OUTPUTS, inputs))

    def save(self, path: StrPath) -> None:
        write_whole(path, self.content)


def metadata(settings: Settings, thresholds: Thresholds | None) -> dict[str, str]:
    """`classes` and `thresholds` are for users' own programs."""
    own = msgspec.json.encode(_Envelope(VERSION, settings)).decode()
    by_class = dict(thresholds.by_class) if thresholds else {}
    return {"classes": json.dumps(settings.classes), "thresholds": json.dumps(by_class), "spanbox": own}


def load(path: StrPath) -> OnnxDetector:
    content = existing(path).read_bytes()
    session, stated = _session_and_metadata(content + _SIZE_AS_INPUT, path)
    if "spanbox" not in stated:
        raise SpanboxError("is not a detector that `spanbox export` wrote; `spanbox eval` scores any other", path)
    envelope = parse_json(stated["spanbox"].encode(), _Envelope, path)
    require_version(envelope.version, VERSION, path)
    settings = converted(envelope.settings, Settings, path)
    if not settings.are_sound:
        raise SpanboxError("the model is damaged: its settings", path)
    by_class = parse_json(stated.get("thresholds", "{}").encode(), dict[str, float | None], path)
    thresholds = Thresholds(by_class, source=str(path)) if by_class else None
    return OnnxDetector(settings, thresholds, session, content)


def _session_and_metadata(model: bytes, path: StrPath) -> tuple[Any, dict[str, str]]:
    runtime = optional_module("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # a picture for each core is quicker than all cores for one
    options.enable_mem_pattern = False  # it would keep a plan and its memory for every size of picture
    options.log_severity_level = 4
    try:
        session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return session, session.get_modelmeta().custom_metadata_map
    except Exception as error:  # the runtime's own, which share no base
        raise SpanboxError(f"is cut off, damaged or not an ONNX model ({error})", path) from error
