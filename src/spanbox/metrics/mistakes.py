"""Why a detector fails: its false positives and misses by kind, and the MAP that each kind costs.

The kinds and their costs follow TIDE (Bolya et al., 2020): mend one kind, leave the others, and score again.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from spanbox.core.arrays import Ints, Mask
from spanbox.core.regions import Regions
from spanbox.metrics.average_precision import average_precision, mean_of_known
from spanbox.metrics.curve import pooled_curves
from spanbox.metrics.iou_types import pairs_of
from spanbox.metrics.matcher import Matching, match
from spanbox.metrics.scores import MISTAKE_KINDS, Breakdown, Mistake

WRONG_CLASS, LOOSE, DUPLICATE, BACKGROUND, MISSED = range(len(MISTAKE_KINDS))
_NEAR = 0.1  # a region with less IoU than this was not aimed at the truth
_CONFUSIONS = 10


@dataclass(frozen=True)
class Mistakes:
    """The summary, and the rows behind its counts."""

    summary: Breakdown
    false_positives: Ints  # by falling score
    false_positive_kinds: Ints
    misses: Ints
    miss_kinds: Ints


def break_down(matching: Matching) -> Mistakes:
    """Costs cover all detections. Counts are those at the threshold of best F1, where they describe real use."""
    truths = matching.truth.regions
    regions = matching.detections.regions
    bit = matching.main_iou
    iou, curve = matching.ious[bit], pooled_curves(matching)[bit]
    wanted = matching.truth_counts[0]
    rows, targets = curve.row[~curve.true_positive], np.flatnonzero(wanted)

    sides = regions[rows], truths[targets], matching.protocol
    own, own_iou = pairs_of(*sides, floor=min(_NEAR, iou), same_class=True).best(len(rows))
    one_class = len(matching.detections.classes) == 1
    any_, any_iou = (own, own_iou) if one_class else pairs_of(*sides, floor=iou).best(len(rows))
    own_reaches, any_reaches = (v > iou if matching.protocol.strict else v >= iou for v in (own_iou, any_iou))
    kinds = np.select([own_reaches, any_reaches, own_iou >= _NEAR], [DUPLICATE, WRONG_CLASS, LOOSE], BACKGROUND)
    aim = targets[np.where(kinds == WRONG_CLASS, any_, own)]  # meaningless for the background

    def unfound_by_kind(unfound: Mask, false_positives: int) -> Ints:
        """Each truth's kind of miss, or -1: that of the best of the first `alarms` that was aimed at it."""
        kind_of = np.where(unfound, MISSED, -1)
        aimed = np.flatnonzero((kinds[:false_positives] <= LOOSE) & unfound[aim[:false_positives]])[::-1]
        kind_of[aim[aimed]] = kinds[aimed]
        return kind_of

    unfound = wanted & (matching.taken[0] >> bit & 1 == 0)
    never_found = unfound_by_kind(unfound, len(rows))
    before = mean_of_known(average_precision(matching)[0][bit]) or 0.0
    costs = []
    for kind in range(len(MISTAKE_KINDS)):
        of_kind = np.flatnonzero(kinds == kind)
        # The best alarm on each unfound truth becomes a true positive, and the others go.
        mendable = of_kind[unfound[aim[of_kind]] & (kind <= LOOSE)]
        mended = mendable[np.unique(aim[mendable], return_index=True)[1]]
        gone_truths = never_found == MISSED if kind == MISSED else np.zeros(len(truths), bool)
        if not (len(of_kind) or gone_truths.any()):
            costs.append(0.0)
            continue
        after = _map_after(
            matching,
            iou,
            rows[mended],
            aim[mended],
            rows[np.setdiff1d(of_kind, mended, assume_unique=True)],
            gone_truths,
        )
        costs.append(max(after - before, 0.0))

    kept = curve.best_f1(len(targets))
    false_positives = kept - int(curve.true_positive[:kept].sum())
    above = match(matching.truth, matching.detections.keep_regions(np.sort(curve.row[:kept])), matching.protocol, [iou])
    miss_kinds = unfound_by_kind(wanted & (above.taken[0] == 0), false_positives)
    names = matching.detections.classes
    confused = np.flatnonzero(kinds[:false_positives] == WRONG_CLASS)
    pairs = Counter(zip(truths.label[aim[confused]].tolist(), regions.label[rows[confused]].tolist(), strict=True))
    summary = Breakdown(
        round(iou, 12),
        float(curve.score[kept - 1]) if kept else None,
        tuple(
            Mistake(name, int((kinds[:false_positives] == kind).sum()), int((miss_kinds == kind).sum()), costs[kind])
            for kind, name in enumerate(MISTAKE_KINDS)
        ),
        tuple((names[true], names[given], count) for (true, given), count in pairs.most_common(_CONFUSIONS)),
    )
    misses = np.flatnonzero(miss_kinds >= 0)
    return Mistakes(summary, rows, kinds, misses, miss_kinds[misses])


def _map_after(matching: Matching, iou: float, moved: Ints, onto: Ints, gone: Ints, gone_truths: Mask) -> float:
    truths, regions = matching.truth.regions, matching.detections.regions
    source = np.arange(len(regions))
    source[moved] = len(regions) + onto
    kept = np.delete(np.arange(len(regions)), gone)
    mended = Regions.join([replace(regions, polygons=None), replace(truths, id=None, extra=None, polygons=None)])[
        source[kept]
    ]
    detections = replace(matching.detections, regions=replace(mended, score=matching.scores[kept]))
    ap = average_precision(match(matching.truth.keep_regions(~gone_truths), detections, matching.protocol, [iou]))[0][0]
    # A class whose every truth was missed has nothing left to miss.
    return float(np.nan_to_num(ap[matching.objects_per_class() > 0], nan=1.0).mean())
