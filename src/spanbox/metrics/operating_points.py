"""Where to cut a curve for each wanted precision or recall."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spanbox.core.arrays import Ints
from spanbox.metrics.curve import Curve
from spanbox.metrics.safe_threshold import safe_points, safe_recall_points
from spanbox.metrics.scores import Point


@dataclass(frozen=True)
class Cutter:
    """What all the curves of one data set share."""

    items: int
    confidence: float | None
    hours: float | None = None

    @cached_property
    def _weights(self) -> Ints:
        return np.ones(self.items, np.int64)

    def for_precision(
        self, curve: Curve, objects: int, targets: Sequence[float], found: int | None = None
    ) -> tuple[Point, ...]:
        """`found` counts all true positives, where `curve` is only the top of a curve."""
        tuned = curve.best_points(np.array(targets), self._weights)[0].tolist()
        safe = [-1] * len(targets)
        if self.confidence is not None and max(tuned) >= 0:
            safe = safe_points(curve, self.items, targets, self.confidence, found)
        return self._points(curve, objects, targets, tuned, safe)

    def for_recall(self, curve: Curve, object_items: Ints, targets: Sequence[float]) -> tuple[Point, ...]:
        """`object_items` holds the item of each truth to find."""
        if not targets:
            return ()
        assert self.confidence is not None
        hit_scores, objects = curve.score[curve.true_positive], len(object_items)
        needed = np.searchsorted(np.arange(1, len(hit_scores) + 1) / max(objects, 1), targets)
        tuned = [curve.last_kept(hit_scores[hit]) if hit < len(hit_scores) else -1 for hit in needed]
        safe = safe_recall_points(curve, object_items, targets, self.confidence)
        return self._points(curve, objects, targets, tuned, safe)

    def _points(
        self, curve: Curve, objects: int, targets: Sequence[float], tuned: list[int], safe: list[int]
    ) -> tuple[Point, ...]:
        def at(last: int) -> tuple[float | None, float | None, float | None, float | None]:
            """The threshold, precision, recall and false positives per hour."""
            if last < 0:
                return None, None, None, None
            tp = int(np.count_nonzero(curve.true_positive[: last + 1]))
            return float(curve.score[last]), tp / (last + 1), tp / objects, self.hours and (last + 1 - tp) / self.hours

        return tuple(
            Point(target, *best[:3], held[0], held[2], best[3], held[3], held[1])
            for target, best, held in zip(targets, map(at, tuned), map(at, safe), strict=True)
        )
