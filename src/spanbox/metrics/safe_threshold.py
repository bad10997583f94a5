"""Thresholds whose precision or recall holds on new data.

Mistakes come in bursts: one image has many false positives, or many misses. So their count is bounded as Fay and Feuer
(1997) bound a weighted sum of Poisson counts: by a gamma distribution with the variance that the items show, and with
room for one more burst than was seen.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, ranks_in_groups
from spanbox.core.jit import kernel
from spanbox.metrics.curve import Curve

_BURSTS_AHEAD = 3  # how far to look down the curve: until the target allows this many more bursts


def safe_points(
    curve: Curve, items: int, targets: Sequence[float], confidence: float, found: int | None = None
) -> list[int]:
    """For each precision, the last detection that the lowest safe threshold keeps, or -1 if there is none.

    `found` counts all true positives, where `curve` is only the top of a curve.
    """
    points = curve.points()
    found = int(curve.true_positive.sum()) if found is None else found
    sums = _running_sums(curve.item, curve.true_positive, items)[:, points]
    kept = (points + 1).astype(np.float64)
    z = NormalDist().inv_cdf(confidence)
    chosen = []
    for target in targets:
        within = np.searchsorted(points, found / target, "right")  # no later point can reach the target
        holding = np.flatnonzero(_holds(kept[:within], sums[:, :within], target, z))
        chosen.append(int(points[holding[-1]]) if len(holding) else -1)
    return chosen


def _holds(kept: Floats, sums: Floats, target: float, z: float) -> Mask:
    """Whether each point has so few false positives that its precision holds."""
    if not len(kept):
        return np.zeros(0, bool)
    fp, scatter, items_seen, largest_burst, fp_squares = sums
    allowed = (1 - target) * kept
    variance = np.maximum(scatter / np.maximum(1 - fp / kept, 1e-9), fp)
    # The next burst: half of the largest so far, or a whole item, since a few items say little about the next one.
    seen_burst = np.maximum(largest_burst / 2, kept / items_seen)
    # A lucky sample has no burst at the top of its curve, so take their size from further down as well.
    any_burst = np.maximum(np.maximum(seen_burst, largest_burst), fp_squares[-1] / max(fp[-1], 1))
    # Two more false positives pay for trying many thresholds, and for new data being finite.
    with_seen, with_any = (_upper_bound(fp + 2, variance, burst, z) <= allowed for burst in (seen_burst, any_burst))
    # Bursts from further down are no threat to a point if the precision is still likely to hold a long way below it.
    likely = _upper_bound(fp, variance, any_burst, z / 4) <= allowed
    ahead = np.searchsorted(kept, kept + _BURSTS_AHEAD * any_burst / (1 - target)).clip(max=len(kept) - 1)
    holds: Mask = with_any | (with_seen & likely[ahead])
    return holds


def safe_recall_points(curve: Curve, object_items: Ints, targets: Sequence[float], confidence: float) -> list[int]:
    """For each recall, the last detection that the highest safe threshold keeps, or -1 if there is none.

    `object_items` holds the item of each truth to find.
    """
    hits, objects = np.flatnonzero(curve.true_positive), len(object_items)
    if not len(hits):
        return [-1] * len(targets)
    items, per_item = np.unique(object_items, return_counts=True)
    hit_item = np.searchsorted(items, curve.item[hits])
    never_found = per_item - np.bincount(hit_item, minlength=len(items))
    # The objects in the order in which a rising threshold loses them, and the sums before each loss.
    lost = np.concatenate([np.arange(len(items)).repeat(never_found), hit_item[::-1]])
    earlier = ranks_in_groups(lost, len(items))
    steps = np.stack([np.ones(objects), 2.0 * earlier + 1, per_item[lost]])
    misses, squares, products = (steps.cumsum(1) - steps)[:, -len(hits) :]
    rate, size_squares = misses / objects, float(np.square(per_item).sum())
    variance = np.maximum(squares - 2 * rate * products + rate**2 * size_squares, misses * (1 - rate))
    burst = np.maximum(np.maximum.accumulate(earlier)[-len(hits) :], size_squares / objects)
    # Half of the risk pays for new data being finite.
    bound = _upper_bound(misses, variance, burst, NormalDist().inv_cdf((1 + confidence) / 2))
    spared = np.searchsorted(np.maximum.accumulate(bound), (1 - np.array(targets)) * objects, "right")
    return [curve.last_kept(curve.score[hits[-count]]) if count else -1 for count in spared.tolist()]


def _upper_bound(count: Floats, variance: Floats, burst: Floats, z: float) -> Floats:
    """The gamma quantile at the normal deviate `z`, by Wilson and Hilferty's cube, after one more `burst`."""
    mean = count + burst
    spread = np.sqrt(variance + burst**2) / (3 * mean)
    bound: Floats = mean * (1 - spread**2 + z * spread) ** 3
    return np.maximum(bound, count)


@kernel
def _running_sums(item: Ints, true_positive: Mask, items: int) -> Floats:
    """After each detection: the false positives, their squared residuals summed over items, the items so far, the most
    false positives in one item, and their squared counts summed over items."""
    sums = np.empty((5, len(item)))
    kept_in, fp_in = np.zeros(items), np.zeros(items)
    fp = kept_squares = fp_squares = products = seen = largest = 0.0
    for row in range(len(item)):
        wrong = 1.0 - true_positive[row]
        n = kept_in[item[row]]
        f = fp_in[item[row]]
        fp += wrong
        seen += n == 0
        kept_squares += 2 * n + 1
        fp_squares += wrong * (2 * f + 1)
        products += f + wrong * (n + 1)
        largest = max(largest, f + wrong)
        kept_in[item[row]], fp_in[item[row]] = n + 1, f + wrong
        rate = fp / (row + 1)
        sums[0, row] = fp
        sums[1, row] = fp_squares - 2 * rate * products + rate**2 * kept_squares
        sums[2, row] = seen
        sums[3, row] = largest
        sums[4, row] = fp_squares
    return sums
