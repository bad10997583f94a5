"""`spanbox eval` and `spanbox compare`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import spanbox
from spanbox.cli.options import SOURCE, Force, Json, Seed, Source, Subset, numbers
from spanbox.cli.terminal import show

if TYPE_CHECKING:
    from spanbox.core.dataset import Dataset

Truth = Annotated[Path, Parameter(help="The labelled data set: its file or folder.")]
Pred = Annotated[Path, Parameter(help="The detections: a file, or a folder of YOLO or VOC files.")]
_LARGE_BYTES = 2 << 20


@Parameter(name="*", group="Scoring")
@dataclass(frozen=True, kw_only=True)
class Scoring:
    protocol: Annotated[
        str | None,
        Parameter(help="deteval (default for boxes), voc, voc07, coco, activitynet (default for spans), thumos."),
    ] = None
    iou: Annotated[str | None, Parameter(help="IoUs between commas. By default the protocol's.")] = None
    precision: Annotated[str, Parameter(help="The wanted precisions.")] = "0.8,0.9,0.95"
    confidence: Annotated[float | None, Parameter(help="Of the safe thresholds: 0.95, or none with coco.")] = None
    sizes: Annotated[bool, Parameter(help="Add tables for small, medium and large objects.")] = False
    per_class: Annotated[bool, Parameter(help="Add each class's AP and thresholds.")] = False
    mistakes: Annotated[bool, Parameter(help="Add the kinds of mistake, and the MAP that each costs.")] = False
    subset: Subset = None
    pred_format: Annotated[str | None, Parameter(help="The detections' format, named as in --format.")] = None
    skip_unknown: Annotated[bool, Parameter(help="Leave out detections on items that the truth does not list.")] = False
    html: Annotated[Path | None, Parameter(help="Also write a self-contained page.")] = None
    force: Force = False

    @property
    def options(self) -> Any:
        usual = None if (self.protocol or "").lower() == "coco" else 0.95
        return vars(self) | {
            "iou": None if self.iou is None else numbers(self.iou, "--iou"),
            "precision": numbers(self.precision, "--precision"),
            "confidence": usual if self.confidence is None else self.confidence,
        }


_SCORING = Scoring()


def eval_(
    truth: Truth, pred: Pred, /, *, json: Json = False, scoring: Scoring = _SCORING, source: Source = SOURCE
) -> int:
    """Score a detector, and find the threshold for each wanted precision.

    Example: spanbox eval test.json results.json --per-class --html scores.html
    """
    options = scoring.options | source.options
    if not scoring.html and pred.is_file() and pred.stat().st_size >= _LARGE_BYTES:
        known, found = _read_side_by_side(truth, pred, scoring, source)  # before `evaluate` starts Numba
        return show(spanbox.evaluate(known, found, **options), json)
    return show(spanbox.evaluate(truth, pred, **options), json)


def _read_side_by_side(truth: Path, pred: Path, scoring: Scoring, source: Source) -> tuple["Dataset", "Dataset"]:
    from spanbox.cli.startup import side_by_side
    from spanbox.formats.loading import load, read_detections

    def truth_and_kernels() -> "Dataset":
        from spanbox.tasks.scoring import load_kernels

        known = load(truth, **source.options, details=source.videos is not None)
        load_kernels()
        return known

    found, known = side_by_side(
        lambda: read_detections(pred, format=scoring.pred_format, classes=source.classes, time_unit=source.time_unit),
        truth_and_kernels,
    )
    return known, found


def compare(
    truth: Truth,
    /,
    *pred: Annotated[Path, Parameter(help="Two or more detectors' detections; the first is the baseline.")],
    resamples: int = 1000,
    seed: Seed = 0,
    json: Json = False,
    scoring: Scoring = _SCORING,
    source: Source = SOURCE,
) -> int:
    """Say whether other detectors are really better or worse than the first.

    Example: spanbox compare test.json old.json new.json

    Args:
        resamples: How many bootstrap samples to draw.
    """
    return show(spanbox.compare(truth, pred, resamples=resamples, seed=seed, **scoring.options, **source.options), json)


COMMANDS = eval_, compare
