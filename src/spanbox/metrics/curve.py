"""The precision-recall curve pooled over classes, and the best point on it for a wanted precision."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, grouped, pieces
from spanbox.core.jit import kernel
from spanbox.metrics.matcher import Matching


@dataclass(frozen=True)
class Curve:
    """The detections that count, by falling score. Each distinct score is a point."""

    row: Ints  # in the detections
    item: Ints
    score: Floats
    true_positive: Mask

    def __getitem__(self, rows: Array | slice) -> Curve:
        return Curve(self.row[rows], self.item[rows], self.score[rows], self.true_positive[rows])

    def points(self) -> Ints:
        """The last detection of each point."""
        return np.flatnonzero(np.diff(self.score, append=-np.inf))

    def last_kept(self, threshold: float) -> int:
        """The last detection whose score reaches the threshold, or -1."""
        return int(np.count_nonzero(self.score >= threshold)) - 1

    def best_f1(self, objects: int) -> int:
        """How many detections the threshold of best F1 keeps. Without a true positive, that is all of them."""
        if not self.true_positive.any():
            return len(self.true_positive)
        points = self.points()
        return int(points[(np.cumsum(self.true_positive)[points] / (points + 1 + objects)).argmax()]) + 1

    def until_last_true_positive(self) -> Curve:
        tp = np.flatnonzero(self.true_positive)
        return self[: np.count_nonzero(self.score >= self.score[tp[-1]]) if len(tp) else 0]

    def best_points(self, targets: Floats, weights: Ints) -> tuple[Ints, Ints]:
        """For each target, the last point above that precision: its last detection (or -1), and true positives."""
        return _best_points(self.item, self.score, self.true_positive, weights, int(weights.max()), targets)


def pooled_curves(matching: Matching, group: int = 0, down_to: float = 0.0) -> list[Curve]:
    """A curve for each IoU. With `down_to`, each ends at its last true positive or once it falls short of that."""
    m, bits = matching, [1 << bit for bit in range(len(matching.ious))]
    # Past true positives / down_to detections the precision is too low, even if every true positive were among them.
    lengths = [
        int(np.count_nonzero(m.matched[group] & bit) / down_to) + 2 if down_to else len(m.ranked) for bit in bits
    ]
    counts = m.ranked_counts >> np.uint8(group) & np.uint8(1) > 0
    listed = counts.copy()
    listed[m.rank[m.true_positive[group] != 0]] = True
    uncounted = np.count_nonzero(listed) - np.count_nonzero(counts)
    ranks = np.flatnonzero(listed)[: max(lengths) + uncounted]
    top = ranks[-1] + 1 if len(ranks) else 0
    true_positive = np.zeros(top, np.int64)
    matched = np.zeros(top, np.int64)
    within = m.rank < top
    true_positive[m.rank[within]], matched[m.rank[within]] = m.true_positive[group, within], m.matched[group, within]
    rows = m.ranked[ranks]
    true_positive = true_positive[ranks]
    fp = ~matched[ranks] * counts[ranks]
    item, score = m.detections.regions.item[rows], m.scores[rows]
    curves = []
    for bit, length in zip(bits, lengths, strict=True):
        part = slice(length + uncounted)
        curve = Curve(rows[part], item[part], score[part], true_positive[part] & bit != 0)
        kept = curve.true_positive | (fp[part] & bit != 0)
        curve = curve if kept.all() else curve[np.flatnonzero(kept)]
        # A curve ends at its last true positive, unless that lies beyond the part at hand.
        complete = down_to and np.count_nonzero(curve.true_positive) == np.count_nonzero(m.true_positive[group] & bit)
        curves.append(curve.until_last_true_positive() if complete else curve)
    return curves


def class_curves(matching: Matching, pooled: Curve) -> Iterator[tuple[str, Curve, Ints]]:
    """Each class's name, its part of a pooled curve, and the item of each of its truths to find."""
    classes, object_items = matching.detections.classes, matching.object_items()
    detections = pieces(*grouped(matching.detections.regions.label[pooled.row], len(classes)))
    objects = pieces(*grouped(matching.truth.regions.label[matching.truth_counts[0]], len(classes)))
    for name, rows, own in zip(classes, detections, objects, strict=True):
        yield name, pooled[rows], object_items[own]


@kernel
def _best_points(
    item: Ints, score: Floats, true_positive: Mask, weights: Ints, heaviest: int, targets: Floats
) -> tuple[Ints, Ints]:
    tp = np.empty(len(item), np.int64)
    kept = np.empty(len(item), np.int64)
    tp_so_far = kept_so_far = 0
    for row in range(len(item)):
        weight = weights[np.uint64(item[row])]
        tp[row] = tp_so_far = tp_so_far + weight * true_positive[row]
        kept[row] = kept_so_far = kept_so_far + weight
    last = np.full(len(targets), -1)
    best_tp = np.zeros(len(targets), np.int64)
    for at, target in enumerate(targets):
        row = len(item) - 1
        while row >= 0:
            if tp[row] / kept[row] > target and (row + 1 == len(item) or score[row + 1] != score[row]):
                last[at], best_tp[at] = row, tp[row]
                break
            # No point in between can reach the target, even if all that it drops are false positives.
            row -= max(int((kept[row] - tp[row] / target) / heaviest), 1)
    return last, best_tp
