"""Write any box detector or classifier in a form that runs without spanbox."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, cast

from spanbox.boost.bin_file import is_bin_file
from spanbox.boost.exporters import export as export_classifier
from spanbox.boost.model import Model
from spanbox.boost.samples import Size
from spanbox.core.dataset import UNNAMED_CLASS
from spanbox.core.errors import Note, SpanboxError, StrPath, choose, some
from spanbox.core.options import refuse_options
from spanbox.core.results import Written
from spanbox.core.thresholds import Thresholds
from spanbox.detectors.base import Detector
from spanbox.detectors.loading import load_detector
from spanbox.io.files import kind_of
from spanbox.io.model_file import is_model_file, read_model_file
from spanbox.io.threshold_file import VALIDATED, Threshold, read_thresholds
from spanbox.runtime.outputs import claimed, write_whole

_FORMAT_OF = {"dense": "onnx", "cascade": "c"}


def export(
    model: Detector | Model | StrPath,
    output: StrPath,
    *,
    to: str | None = None,
    threshold: Threshold | None = None,
    name: str = "spanbox",
    size: str | Size | None = None,
    force: bool = False,
) -> Written:
    """Write a dense detector as `onnx`, a cascade as `c`, or a classifier as either; by default as the extension says.

    A detector's file carries the thresholds that it validated, or else `threshold`: a number or a file of `eval`'s.
    `name` is the prefix of the C functions, and `size` that of a BSIP model's pictures.
    """
    path = model if isinstance(model, str | PathLike) else None
    if isinstance(model, Model) or (path is not None and _is_classifier(path)):
        refuse_options("a classifier", threshold=threshold is not None)
        return export_classifier(cast(Model | StrPath, model), output, to=to, name=name, size=size, force=force)
    refuse_options("a detector", size=size)
    format = choose(to or kind_of(output).lstrip("."), ("c", "onnx"), "export format")
    chosen = None if threshold is None or threshold == VALIDATED else read_thresholds(threshold)
    with claimed(output, force=force, inputs=[path, chosen.source if chosen else None]):
        detector: Any = model if path is None else load_detector(path)
        _refuse_other_format(detector.kind.name, format, path)
        notes: tuple[Note, ...] = ()
        if chosen is not None:
            chosen = _fitted(chosen, detector.classes)
            detector = replace(detector, thresholds=chosen.spelt_out(detector.classes))
            notes = chosen.notes(detector.classes)
        if format == "onnx":
            refuse_options("an ONNX file", name=name != "spanbox")
            content = detector.kind.part("onnx_export").onnx_file(detector)
        else:
            content = detector.kind.part("c_source").c_source(detector, name)
        write_whole(output, content)
    carried = ", with its thresholds" if detector.thresholds else ""
    return Written(str(output), f"{detector.kind.name} detector of {some(detector.classes)}{carried}", notes)


def _fitted(thresholds: Thresholds, classes: Sequence[str]) -> Thresholds:
    """No one watches a shipped file, so a threshold that no score can reach is refused here."""
    highest = max(value or 0 for value in thresholds.by_class.values())
    if highest > 1:
        raise SpanboxError(
            f"scores lie from 0 to 1, so the threshold {highest:g} would keep nothing", thresholds.source
        )
    if tuple(classes) == (UNNAMED_CLASS,) and len(thresholds.by_class) == 1:  # `detect` gave it the data's own name
        (value,) = thresholds.by_class.values()
        return replace(thresholds, by_class={UNNAMED_CLASS: value})
    return thresholds


def _is_classifier(path: StrPath) -> bool:
    return read_model_file(path).kind == "classifier" if is_model_file(path) else is_bin_file(path)


def _refuse_other_format(kind: str, format: str, path: StrPath | None) -> None:
    if kind not in _FORMAT_OF:
        cause = (
            "is exported already" if kind == "exported" else "finds spans; only box detectors and classifiers export"
        )
        raise SpanboxError(cause if path else f"this model {cause}", path)
    if format != _FORMAT_OF[kind]:
        raise SpanboxError(f"the {kind} detector exports to a .{_FORMAT_OF[kind]} file, not to .{format}", path)
