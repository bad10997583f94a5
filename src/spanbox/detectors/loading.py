"""Open any detector's file."""

import shlex
from os import PathLike
from pathlib import Path

from spanbox.boost.bin_file import StandardName, is_bin_file, read_rounds
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.detectors.base import KINDS, Detector
from spanbox.io.files import kind_of
from spanbox.io.model_file import is_model_file, read_model_file
from spanbox.io.names import IMAGE_SUFFIXES


def load_detector(path: StrPath) -> Detector:
    """A model that `train` wrote, or an ONNX file that `export` made of a dense one."""
    return load_for(path, None)


def load_for(path: StrPath, data: object) -> Detector:
    """`data` is what it was to be run on, for the command that a classifier's owner is shown."""
    if kind_of(path) == ".onnx" and not is_model_file(path):
        from spanbox.detectors.dense.onnx_model import load

        return load(path)
    if is_bin_file(path):
        read_rounds(path)  # any other file of that name gets its own message
        raise _not_a_detector(path, data, [] if StandardName.of(path) else ["--size", "WIDTHxHEIGHT"])
    file = read_model_file(path)
    file.refuse_checkpoint()
    if file.kind == "classifier":
        raise _not_a_detector(path, data, [])
    if file.kind not in KINDS:
        raise SpanboxError(f"is a model of the unknown kind {file.kind!r}; upgrade spanbox", path)
    detector: Detector = KINDS[file.kind].part("model").load(file)
    return detector


def _not_a_detector(path: StrPath, data: object, options: list[str]) -> SpanboxError:
    pictures = "PICTURES"
    if isinstance(data, str | PathLike) and (Path(data).is_dir() or kind_of(data) in {*IMAGE_SUFFIXES, ".npz", ".vec"}):
        pictures = str(data)
    command = shlex.join(["spanbox", "boost", "predict", str(path), pictures, *options])
    return SpanboxError(
        "is a classifier, which finds no boxes; `spanbox train --detector cascade` makes a model that does. "
        f"This one labels whole pictures: {command}",
        path,
    )
