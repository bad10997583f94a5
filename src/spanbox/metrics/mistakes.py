"""Why a detector fails: its false alarms and misses by kind, and the MAP that each kind costs.

The kinds and their costs follow TIDE (Bolya et al., 2020): mend one kind, leave the others, and score again.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from spanbox.core.arrays import Ints, Mask
from spanbox.core.overlap import best_overlap
from spanbox.core.regions import Regions
from spanbox.metrics.curve import Curve, pooled_curves
from spanbox.metrics.matching import Matching, match
from spanbox.metrics.precision import average_precision, mean_of_known
from spanbox.metrics.scores import MISTAKES, Breakdown, Mistake

WRONG_CLASS, LOOSE, DUPLICATE, BACKGROUND, MISSED = range(len(MISTAKES))
_NEAR = 0.1  # a region with less IoU than this was not aimed at the truth
_CONFUSIONS = 10


@dataclass(frozen=True)
class Mistakes:
    """The summary, and the rows behind its counts."""

    summary: Breakdown
    false_alarms: Ints  # by falling score
    false_kinds: Ints
    misses: Ints
    miss_kinds: Ints


def main_iou(matching: Matching) -> int:
    """The position of the IoU nearest to 0.5."""
    return int(np.abs(np.array(matching.ious) - 0.5).argmin())


def break_down(matching: Matching) -> Mistakes:
    """Costs cover all detections. Counts are those at the threshold of best F1, where they describe real use."""
    truths = matching.truth.regions
    detections = matching.found.regions
    bit = main_iou(matching)
    iou, curve = matching.ious[bit], pooled_curves(matching)[bit]
    wanted = matching.truth_counts[0]
    rows, targets = curve.row[~curve.hit], np.flatnonzero(wanted)

    own, own_iou = best_overlap(detections[rows], truths[targets], same_class=True)
    any_, any_iou = best_overlap(detections[rows], truths[targets])
    own_reaches, any_reaches = (v > iou if matching.protocol.strict else v >= iou for v in (own_iou, any_iou))
    kinds = np.select([own_reaches, any_reaches, own_iou >= _NEAR], [DUPLICATE, WRONG_CLASS, LOOSE], BACKGROUND)
    aim = targets[np.where(kinds == WRONG_CLASS, any_, own)]  # meaningless for the background

    def unfound_by_kind(unfound: Mask, alarms: int) -> Ints:
        """Each truth's kind of miss, or -1: that of the best of the first `alarms` that was aimed at it."""
        kind_of = np.where(unfound, MISSED, -1)
        aimed = np.flatnonzero((kinds[:alarms] <= LOOSE) & unfound[aim[:alarms]])[::-1]
        kind_of[aim[aimed]] = kinds[aimed]
        return kind_of

    unfound = wanted & (matching.taken[0] >> bit & 1 == 0)
    never_found = unfound_by_kind(unfound, len(rows))
    before = mean_of_known(average_precision(matching)[0][bit]) or 0.0
    costs = []
    for kind in range(len(MISTAKES)):
        of_kind = np.flatnonzero(kinds == kind)
        # The best alarm on each unfound truth becomes a hit, and the others go.
        mendable = of_kind[unfound[aim[of_kind]] & (kind <= LOOSE)]
        mended = mendable[np.unique(aim[mendable], return_index=True)[1]]
        gone_truths = never_found == MISSED if kind == MISSED else np.zeros(len(truths), bool)
        after = _map_after(
            matching,
            iou,
            rows[mended],
            aim[mended],
            rows[np.setdiff1d(of_kind, mended, assume_unique=True)],
            gone_truths,
        )
        costs.append(max(after - before, 0.0))

    kept = _best_f1(curve, len(targets))
    alarms = kept - int(curve.hit[:kept].sum())
    above = match(matching.truth, matching.found.keep_regions(np.sort(curve.row[:kept])), matching.protocol, [iou])
    miss_kinds = unfound_by_kind(wanted & (above.taken[0] == 0), alarms)
    names = matching.found.classes
    confused = np.flatnonzero(kinds[:alarms] == WRONG_CLASS)
    pairs = Counter(zip(truths.label[aim[confused]].tolist(), detections.label[rows[confused]].tolist(), strict=True))
    summary = Breakdown(
        round(iou, 12),
        float(curve.score[kept - 1]) if kept else None,
        tuple(
            Mistake(name, int((kinds[:alarms] == kind).sum()), int((miss_kinds == kind).sum()), costs[kind])
            for kind, name in enumerate(MISTAKES)
        ),
        tuple((names[true], names[given], count) for (true, given), count in pairs.most_common(_CONFUSIONS)),
    )
    misses = np.flatnonzero(miss_kinds >= 0)
    return Mistakes(summary, rows, kinds, misses, miss_kinds[misses])


def _best_f1(curve: Curve, objects: int) -> int:
    """How many detections the threshold of best F1 keeps. Without a hit, that is all of them."""
    if not curve.hit.any():
        return len(curve.hit)
    points = curve.points()
    return int(points[(np.cumsum(curve.hit)[points] / (points + 1 + objects)).argmax()]) + 1


def _map_after(matching: Matching, iou: float, moved: Ints, onto: Ints, gone: Ints, gone_truths: Mask) -> float:
    truths, detections = matching.truth.regions, matching.found.regions
    source = np.arange(len(detections))
    source[moved] = len(detections) + onto
    kept = np.delete(np.arange(len(detections)), gone)
    mended = Regions.join([detections, replace(truths, id=None, extra=None, outline=None)])[source[kept]]
    found = replace(matching.found, regions=replace(mended, score=matching.scores[kept]))
    ap = average_precision(match(matching.truth.keep_regions(~gone_truths), found, matching.protocol, [iou]))[0][0]
    # A class whose every truth was missed has nothing left to miss.
    return float(np.nan_to_num(ap[matching.objects_per_class() > 0], nan=1.0).mean())
