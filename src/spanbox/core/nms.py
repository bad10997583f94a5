"""Non-maximum suppression (NMS) and box voting, for boxes and spans alike."""

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, by_falling_score
from spanbox.core.iou import best_iou, by_cell_then_start, intersection
from spanbox.core.jit import kernel
from spanbox.core.regions import Regions


def nms(regions: Regions, iou: float, *, same_class: bool = True) -> Ints:
    """Greedy non-maximum suppression: the rows, by falling score, that no better survivor overlaps by over `iou`."""
    assert regions.score is not None
    order, _ = by_cell_then_start(regions, int(regions.item.max(initial=0)) + 1, same_class)
    cell = regions.item * (regions.label.max(initial=0) + 1) + regions.label * same_class
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    ranked = by_falling_score(regions.score)
    sorted_columns = cell[order], regions.low[order], regions.high[order], regions.volume[order]
    return ranked[_survivors(position[ranked], *sorted_columns, float(iou))]


def box_voting(regions: Regions, iou: float, near: float = 0.45) -> tuple[Regions, Floats]:
    """NMS that moves each survivor to the weighted mean of those within IoU `near`. Also their summed scores."""
    assert regions.score is not None
    peaks = regions[nms(regions, iou)]
    peak, closeness = best_iou(regions, peaks, same_class=True)
    support = regions.score * (closeness > near)
    weight = support**2
    weighted = np.column_stack([np.bincount(peak, weight * side, len(peaks)) for side in regions.corners.T])
    corners = (weighted / np.bincount(peak, weight, len(peaks))[:, None]).round(2)
    moved = Regions.from_corners(peaks.item, peaks.label, corners, score=peaks.score)
    return moved, np.bincount(peak, support, len(peaks)).astype(np.float64)


@kernel
def _survivors(ranked: Ints, cell: Ints, low: Floats, high: Floats, volume: Floats, limit: float) -> Mask:
    suppressed = np.zeros(len(ranked), np.bool_)
    survives = np.zeros(len(ranked), np.bool_)
    for rank in range(len(ranked)):
        a = ranked[rank]
        if suppressed[a]:
            continue
        survives[rank] = True
        # A region that starts further away than this cannot reach the limit.
        length = high[a, 0] - low[a, 0]
        for step, distance in ((1, length * (1.0001 - limit)), (-1, length * (1.0001 / limit - 1))):
            b = a + step
            while 0 <= b < len(ranked) and cell[b] == cell[a] and abs(low[b, 0] - low[a, 0]) <= distance:
                if not suppressed[b]:
                    shared = intersection(low, high, a, low, high, b)
                    suppressed[b] = shared / (volume[a] + volume[b] - shared) > limit
                b += step
    return survives
