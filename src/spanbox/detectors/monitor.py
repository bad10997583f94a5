"""Watch a training: its loss, its score on validation data, and the thresholds that the best check found."""

import math
import time
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.thresholds import OTHERS, Thresholds
from spanbox.detectors.base import Detector
from spanbox.detectors.options import DetectOptions, TrainOptions
from spanbox.detectors.runner import run_detector
from spanbox.metrics.curve import pooled_curves
from spanbox.metrics.evaluation import match_by_options, summarise
from spanbox.metrics.matcher import Matching
from spanbox.metrics.options import ScoreOptions
from spanbox.runtime.digests import digest
from spanbox.runtime.progress import Check, Stage

_SCORING = ScoreOptions(iou=np.linspace(0.5, 0.95, 10).round(2).tolist())
_CHECKS = 8
_CHECK_SHARE = 0.05  # of the minutes, past which a check logs only the loss
_OWN_THRESHOLD = 25  # objects, below which a class takes the threshold of all classes
_NOISE = 0.15  # by how much two like models' MAPs differ on one object


class _State(msgspec.Struct):
    checks: list[Check]
    passed: int
    thresholds: dict[str, float | None]


@dataclass
class Monitor:
    options: TrainOptions
    validation: Dataset | None = None
    keeps_last: bool = False  # where the scores may favour the weights that it starts with

    def __post_init__(self) -> None:
        self.checks: list[Check] = []
        self.thresholds: Thresholds | None = None
        self.last_duration = 0.0  # of a check, in seconds
        self._total_duration = 0.0
        self._before = 0.0  # the seconds of an interrupted run
        self._passed = 0  # of the `_CHECKS` points
        self._losses: list[float] = []

    def job(self, training: str) -> str:
        """The digest of a training together with what it is validated on."""
        validation = self.validation
        return digest(training, validation and (validation.items.name.tolist(), validation.regions.corners.tolist()))

    def is_due(self, done: float) -> bool:
        """Whether a training that has come this far should be checked. The check at its end is the caller's."""
        return self._passed < int(done * _CHECKS) < _CHECKS

    def can_afford_score(self) -> bool:
        """With a limit on the time, scoring may take only a little of it."""
        return self.options.minutes is None or self._total_duration < _CHECK_SHARE * self._seconds

    @property
    def _seconds(self) -> float:
        return self._before + time.monotonic() - self.options.started

    def add_loss(self, loss: float) -> None:
        self._losses.append(loss)

    def report(self, done: float) -> None:
        """Tell the callback the share that is `done`, with the figures so far."""
        recent = float(np.mean(self._losses[-20:])) if self._losses else None
        self.options.progress(Stage("Training", recent, tuple(self.checks)), min(done, 1), 1)

    def check(self, step: int, done: float, detector: Detector | None) -> bool:
        """Log the loss since the last check and the detector's score, if any, and say whether it is the one to keep."""
        started = time.monotonic()
        loss = float(np.mean(self._losses)) if self._losses else None
        check = Check(step, round(self._seconds, 1), loss, best=self.validation is None)
        if self.validation is not None and detector is not None:
            check = self._scored(check, self.validation, detector)
            self.last_duration = time.monotonic() - started
            self._total_duration += self.last_duration
        self.checks.append(check)
        self._losses, self._passed = [], int(done * _CHECKS)
        return check.best

    def _scored(self, check: Check, validation: Dataset, detector: Detector) -> Check:
        detecting = DetectOptions(device=self.options.device, features=self.options.features)
        regions = run_detector(detector, validation.items, detecting)
        truth = validation.with_classes(list(dict.fromkeys(detector.classes + validation.classes)))
        matching = match_by_options(truth, Dataset(truth.items, truth.classes, regions), _SCORING)
        scores = summarise(matching, _SCORING)
        # Training mostly helps, so an earlier check stays the best only if it leads by more than chance.
        highest = max((earlier.map for earlier in self.checks if earlier.map is not None), default=0.0)
        best = self.keeps_last or (scores.map or 0) >= highest - _NOISE / math.sqrt(scores.objects)
        if best:
            self.thresholds = _best_f1_thresholds(matching, detector.classes)
        return replace(check, map=scores.map, map50=scores.rows[0].map, best=best)

    def state(self) -> bytes:
        """What a checkpoint keeps."""
        return msgspec.json.encode(
            _State(self.checks, self._passed, dict(self.thresholds.by_class) if self.thresholds else {})
        )

    def resume(self, state: bytes, seconds: float) -> None:
        kept = msgspec.json.decode(state, type=_State)
        self.checks, self._passed, self._before = kept.checks, kept.passed, seconds
        self.thresholds = Thresholds(kept.thresholds) if kept.thresholds else None


def _best_f1_thresholds(matching: Matching, classes: tuple[str, ...]) -> Thresholds | None:
    curve, objects = pooled_curves(matching)[0], matching.objects_per_class()
    if not curve.true_positive.any():
        return None
    by_class = {OTHERS: float(curve.score[curve.best_f1(int(objects.sum())) - 1])}
    labels = matching.detections.regions.label[curve.row]
    for label in np.flatnonzero(objects[: len(classes)] >= _OWN_THRESHOLD):
        own = curve[np.flatnonzero(labels == label)]
        if own.true_positive.any():
            by_class[classes[label]] = float(own.score[own.best_f1(int(objects[label])) - 1])
    return Thresholds({name: by_class.get(name, by_class[OTHERS]) for name in classes})
