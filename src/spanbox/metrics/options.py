"""The options of scoring, for `evaluate`, `compare`, `Accumulator`, a study and their commands."""

from collections.abc import Sequence
from dataclasses import dataclass

from spanbox.core.errors import require
from spanbox.core.options import Options, option
from spanbox.metrics.protocols import FOR_TRACKS, IOU_TYPES, PROTOCOLS, protocol_named

Numbers = float | Sequence[float]
IOU_LIMIT = 63  # the matcher has a bit of an int64 for each


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(Options):
    protocol: str | None = option(
        None,
        f"One of {', '.join(PROTOCOLS)}, or {FOR_TRACKS} for tracks. "
        "By default deteval, or the usual one for spans, LVIS or the --iou-type.",
    )
    iou_type: str | None = option(
        None, f"What to compare: {', '.join(IOU_TYPES)}. By default boxes, if the detections have them."
    )
    sigmas: Numbers | None = option(None, "For keypoints other than COCO's: the spread of each, or one for all.")
    iou: Numbers | None = option(None, "The IoUs at which to match. By default the protocol's.")
    precision: Numbers = option((0.8, 0.9, 0.95), "The wanted precisions.")
    recall: Numbers | None = option(None, "Wanted recalls: add the highest threshold that holds each on new data.")
    confidence: float | None = option(None, "Of the safe thresholds. The command takes 0.95, or none with coco.")
    sizes: bool = option(False, "Add tables for small, medium and large objects.")
    per_class: bool = option(False, "Add each class's AP and thresholds.")
    mistakes: bool = option(False, "Add the kinds of mistake, and the MAP that each costs.")

    def __post_init__(self) -> None:
        ious = (0.5,) if self.ious is None else self.ious
        require(all(0 < iou <= 1 for iou in ious), "each IoU must be above 0 and at most 1")
        require(0 < len(ious) <= IOU_LIMIT, f"give from 1 to {IOU_LIMIT} IoUs")
        require(self.targets and all(0 < p < 1 for p in self.targets), "each precision must lie between 0 and 1")
        require(all(0 < recall < 1 for recall in self.recalls), "each recall must lie between 0 and 1")
        require(self.sigma_values is None or min(self.sigma_values, default=0) > 0, "each sigma must be above 0")
        require(self.confidence is None or 0 < self.confidence < 1, "the confidence must lie between 0 and 1")

    @property
    def ious(self) -> tuple[float, ...] | None:
        return None if self.iou is None else _floats(self.iou)

    @property
    def sigma_values(self) -> tuple[float, ...] | None:
        return None if self.sigmas is None else _floats(self.sigmas)

    @property
    def is_for_tracks(self) -> bool:
        return (self.protocol or "").lower() == FOR_TRACKS

    @property
    def needs_shapes(self) -> bool:
        return protocol_named(self.protocol, 2, self.iou_type).iou_type != "bbox"

    @property
    def targets(self) -> tuple[float, ...]:
        return _floats(self.precision)

    @property
    def recalls(self) -> tuple[float, ...]:
        return () if self.recall is None else _floats(self.recall)


def _floats(values: Numbers) -> tuple[float, ...]:
    import numpy as np  # `--help` imports this module, and must not wait for it

    return tuple(map(float, np.atleast_1d(values)))
