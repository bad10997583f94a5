"""Which class each object was taken for."""

from collections import Counter

import numpy as np

from spanbox.core.arrays import by_falling_score
from spanbox.metrics.curve import pooled_curves
from spanbox.metrics.iou_types import pairs_of
from spanbox.metrics.matcher import Matching

NOTHING = -1  # the true class of a false positive, and the given class of a miss


def confusion_counts(matching: Matching) -> Counter[tuple[int, int]]:
    """How often each pair of a true and a given class occurs, in a matching at one IoU.

    The matcher's true positives are the diagonal. Of what it leaves, a false positive and a missed truth of another
    class that reach the IoU are one confusion, best overlap first. So each detection and each truth counts once.
    """
    (iou,), (curve,) = matching.ious, pooled_curves(matching)
    regions = matching.detections.regions
    alarms = regions[curve.row[~curve.true_positive]]
    misses = matching.truth.regions[matching.truth_counts[0] & (matching.taken[0] == 0)]
    pairs = pairs_of(alarms, misses, matching.protocol, floor=iou)
    reaches = pairs.iou > iou if matching.protocol.strict else pairs.iou >= iou
    rivals = np.flatnonzero(reaches & (alarms.label[pairs.query] != misses.label[pairs.target]))
    rivals = rivals[by_falling_score(pairs.iou[rivals])]
    true_class, unexplained = np.full(len(alarms), NOTHING), np.ones(len(misses), bool)
    for alarm, miss in zip(pairs.query[rivals].tolist(), pairs.target[rivals].tolist(), strict=True):
        if true_class[alarm] == NOTHING and unexplained[miss]:
            true_class[alarm], unexplained[miss] = misses.label[miss], False
    hits, missed = regions.label[curve.row[curve.true_positive]], misses.label[unexplained]
    true = np.concatenate([hits, true_class, missed])
    given = np.concatenate([hits, alarms.label, np.full(len(missed), NOTHING)])
    return Counter(dict(sorted(Counter(zip(true.tolist(), given.tolist(), strict=True)).items())))
