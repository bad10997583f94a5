"""A threshold whose precision holds on new data.

At each point, a score test asks whether there are too few false positives for the true precision to be at the target.
Detections in one item are correlated, so the binomial variance is multiplied by the design effect that the items show.
The test takes half the allowed risk: the other half pays for trying many thresholds, and for new data being finite.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask
from spanbox.core.jit import kernel
from spanbox.metrics.curve import Curve


def safe_points(curve: Curve, items: int, targets: Sequence[float], confidence: float) -> list[int]:
    """For each target, the last detection that the lowest safe threshold keeps, or -1 if there is none."""
    points = curve.points()
    kept = points + 1.0
    fp, scatter, items_seen = _running_sums(curve.item, curve.true_positive, items)[:, points]
    design_effect = np.maximum(scatter / np.maximum(fp * (1 - fp / kept), 1e-9), 1)
    # A few items say little about the next one, so allow for one more that is wrong throughout.
    unseen_item = kept / items_seen - 1
    z = NormalDist().inv_cdf(1 - (1 - confidence) / 2)
    chosen = []
    for target in targets:
        room = (1 - target) * kept - fp
        reached = np.flatnonzero(room > 0)
        if not len(reached):
            chosen.append(-1)
            continue
        # A sample that is lucky has few bursts and hides them, so also look where precision really is at the target.
        effect = np.maximum(design_effect, design_effect[reached[-1]])
        safe = points[room - 0.5 >= z * np.sqrt(effect * kept * target * (1 - target) + (target * unseen_item) ** 2)]
        chosen.append(int(safe[-1]) if len(safe) else -1)
    return chosen


@kernel
def _running_sums(item: Ints, true_positive: Mask, items: int) -> Floats:
    """After each detection: the false positives, their squared residuals summed over items, and the items so far."""
    sums = np.empty((3, len(item)))
    kept_in, fp_in = np.zeros(items), np.zeros(items)
    fp = kept_squares = fp_squares = products = seen = 0.0
    for row in range(len(item)):
        wrong = 1.0 - true_positive[row]
        n = kept_in[item[row]]
        f = fp_in[item[row]]
        fp += wrong
        seen += n == 0
        kept_squares += 2 * n + 1
        fp_squares += wrong * (2 * f + 1)
        products += f + wrong * (n + 1)
        kept_in[item[row]], fp_in[item[row]] = n + 1, f + wrong
        rate = fp / (row + 1)
        sums[0, row] = fp
        sums[1, row] = fp_squares - 2 * rate * products + rate**2 * kept_squares
        sums[2, row] = seen
    return sums
