"""Why a detector fails: its false positives and misses by kind, and the MAP that each kind costs.

The kinds and their costs follow TIDE (Bolya et al., 2020): mend one kind, leave the others, and score again.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spanbox.core.arrays import Array, Ints, Mask, batches
from spanbox.metrics.curve import pooled_curves
from spanbox.metrics.iou_types import pairs_of
from spanbox.metrics.matcher import Matching, match
from spanbox.metrics.matches import at_ious
from spanbox.metrics.mender import Mender
from spanbox.metrics.scores import MISTAKE_KINDS, Breakdown, Mistake
from spanbox.runtime.workers import together

WRONG_CLASS, LOOSE, DUPLICATE, BACKGROUND, MISSED = range(len(MISTAKE_KINDS))
_NEAR = 0.1  # a region with less IoU than this was not aimed at the truth
_CONFUSIONS = 10
_BATCH = 1 << 16


@dataclass(frozen=True)
class Mistakes:
    """The summary, and the rows behind its counts."""

    summary: Breakdown
    false_positives: Ints  # by falling score
    false_positive_kinds: Array
    misses: Ints
    miss_kinds: Ints
    above: Matching  # of only the detections that reach the summary's threshold


def break_down(matching: Matching) -> Mistakes:
    """Costs cover all detections. Counts are those at the threshold of best F1, where they describe real use."""
    matching = at_ious(matching, [matching.main_iou])
    truths, regions = matching.truth.regions, matching.detections.regions
    (iou,), (curve,) = matching.ious, pooled_curves(matching)
    wanted = matching.truth_counts[0]
    rows = curve.row[~curve.true_positive]
    kinds, aim = (column[rows] for column in _kinds(matching, rows))

    def unfound_by_kind(unfound: Mask, false_positives: int) -> Ints:
        """Each truth's kind of miss, or -1: that of the best of the first `false_positives` that was aimed at it."""
        kind_of = np.where(unfound, MISSED, -1)
        aimed = np.flatnonzero(kinds[:false_positives] <= LOOSE)
        aimed = aimed[unfound[aim[aimed]]][::-1]
        kind_of[aim[aimed]] = kinds[aimed]
        return kind_of

    unfound = wanted & (matching.taken[0] == 0)
    never_aimed_at = unfound_by_kind(unfound, len(rows)) == MISSED
    mender, costs = Mender(matching, curve), []
    for kind in range(MISSED):
        # The best alarm on each unfound truth becomes a true positive, and the others go.
        of_kind = np.flatnonzero(kinds == kind)
        mendable = of_kind[unfound[aim[of_kind]]] if kind <= LOOSE else of_kind[:0]
        mended = mendable[np.unique(aim[mendable], return_index=True)[1]]
        costs.append(mender.gain(rows[of_kind], rows[mended], aim[mended]) if len(of_kind) else 0.0)
    # No detection was offered those truths, so all match as before without them.
    without_misses = replace(matching, truth_counts=matching.truth_counts & ~never_aimed_at)
    costs.append(mender.gain_of(without_misses) if never_aimed_at.any() else 0.0)

    kept = curve.best_f1(int(wanted.sum()))
    threshold = float(curve.score[kept - 1]) if kept else None
    false_positives = kept - int(curve.true_positive[:kept].sum())
    reaching = matching.detections.keep_regions(matching.scores >= (np.inf if threshold is None else threshold))
    above = match(matching.truth, reaching, matching.protocol, [iou])
    miss_kinds = unfound_by_kind(wanted & (above.taken[0] == 0), false_positives)
    names = matching.detections.classes
    confused = np.flatnonzero(kinds[:false_positives] == WRONG_CLASS)
    pairs = Counter(zip(truths.label[aim[confused]].tolist(), regions.label[rows[confused]].tolist(), strict=True))
    summary = Breakdown(
        round(iou, 12),
        threshold,
        tuple(
            Mistake(name, int((kinds[:false_positives] == kind).sum()), int((miss_kinds == kind).sum()), costs[kind])
            for kind, name in enumerate(MISTAKE_KINDS)
        ),
        tuple((names[true], names[given], count) for (true, given), count in pairs.most_common(_CONFUSIONS)),
    )
    misses = np.flatnonzero(miss_kinds >= 0)
    return Mistakes(summary, rows, kinds, misses, miss_kinds[misses], above)


def _kinds(matching: Matching, false_positives: Ints) -> tuple[Array, Ints]:
    """Of all detections: each false positive's kind, and the truth that a loose one or a wrong class was aimed at."""
    regions, protocol, offers = matching.detections.regions, matching.protocol, matching.offers
    (iou,), targets = matching.ious, np.flatnonzero(matching.truth_counts[0])
    reaches = np.greater if protocol.strict else np.greater_equal
    kinds, aim = np.full(len(regions), BACKGROUND, np.int8), np.zeros(len(regions), np.int64)
    # The matcher has seen the duplicates. In a throng nearly all are, and their many pairs need no second look.
    kinds[offers.query[reaches(offers.iou, iou) & matching.truth_counts[0, offers.target]]] = DUPLICATE
    is_open = np.zeros(len(regions), bool)
    is_open[false_positives] = True
    truths, one_class = matching.truth.regions[targets], len(matching.detections.classes) == 1

    def classify(rows: Ints) -> None:
        sides = regions[rows], truths, protocol
        own, own_iou = pairs_of(*sides, floor=min(_NEAR, iou), same_class=True).best(len(rows))
        any_, any_iou = (own, own_iou) if one_class else pairs_of(*sides, floor=iou).best(len(rows))
        cases = [reaches(own_iou, iou), reaches(any_iou, iou), own_iou >= _NEAR]
        kinds[rows] = np.select(cases, [DUPLICATE, WRONG_CLASS, LOOSE], BACKGROUND)
        aim[rows] = targets[np.where(kinds[rows] == WRONG_CLASS, any_, own)]

    # Each batch sorts the truths again, so it is several times their number.
    rows = np.flatnonzero(is_open & (kinds != DUPLICATE))
    together(*(partial(classify, some) for some in batches(rows, max(4 * len(truths), _BATCH))))
    return kinds, aim
