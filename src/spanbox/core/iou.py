"""Intersection over union (IoU), for boxes and spans alike."""

from dataclasses import dataclass

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, grouped
from spanbox.core.jit import inlined, kernel
from spanbox.core.regions import Regions


@dataclass(frozen=True)
class Pairs:
    """The overlapping pairs of a query and a target, grouped by query in rising order."""

    query: Ints
    target: Ints
    iou: Floats

    def best(self, queries: int) -> tuple[Ints, Floats]:
        return _best_pair(self.query, self.target, self.iou, queries)


def overlapping_pairs(
    queries: Regions, targets: Regions, *, floor: float = 0.0, same_class: bool = False, crowd: Mask | None = None
) -> Pairs:
    """All pairs in one item whose IoU is above 0 and at least `floor`.

    For the targets in `crowd`, the union is the query alone, as COCO has it.
    """
    items = int(max(queries.item.max(initial=0), targets.item.max(initial=0))) + 1
    order, starts = by_cell_then_start(targets, items, same_class)
    in_crowd = np.zeros(len(order), bool) if crowd is None else crowd[order]
    index = starts, targets.label[order] * same_class, targets.low[order], targets.high[order], targets.volume[order]
    asked = queries.item, queries.label, queries.low, queries.high, queries.volume
    room = 2 * len(queries) + 1024
    while True:
        query = np.empty(room, np.int64)
        target = np.empty(room, np.int64)
        iou = np.empty(room)
        count = _sweep(*asked, *index, in_crowd, int(same_class), float(floor), query, target, iou)
        if count <= room:
            return Pairs(query[:count], order[target[:count]], iou[:count])
        room = count


def best_iou(queries: Regions, targets: Regions, *, same_class: bool = False) -> tuple[Ints, Floats]:
    """Each query's target of highest IoU (the first on a tie, -1 when it overlaps none), and that IoU."""
    return overlapping_pairs(queries, targets, same_class=same_class).best(len(queries))


def by_cell_then_start(regions: Regions, items: int, same_class: bool) -> tuple[Ints, Ints]:
    """The order by item, class and lowest first coordinate, and each item's offset in it."""
    order = np.argsort(regions.low[:, 0])
    if same_class:
        order = order[grouped(regions.label[order], int(regions.label.max(initial=0)) + 1)[0]]
    by_item, starts = grouped(regions.item[order], items)
    return order[by_item], starts


@inlined
def intersection(low_a: Floats, high_a: Floats, a: int, low_b: Floats, high_b: Floats, b: int) -> float:
    shared: float = max(min(high_a[a, 0], high_b[b, 0]) - max(low_a[a, 0], low_b[b, 0]), 0.0)
    if low_a.shape[1] == 2:
        shared *= max(min(high_a[a, 1], high_b[b, 1]) - max(low_a[a, 1], low_b[b, 1]), 0.0)
    return shared


@kernel
def _sweep(
    item: Ints,
    label: Ints,
    low: Floats,
    high: Floats,
    volume: Floats,
    starts: Ints,
    target_label: Ints,
    target_low: Floats,
    target_high: Floats,
    target_volume: Floats,
    crowd: Mask,
    same_class: int,
    floor: float,
    out_query: Ints,
    out_target: Ints,
    out_iou: Floats,
) -> int:
    """Fill the outputs as far as they reach, and return how many pairs there are."""
    # `reach` is the furthest end so far in a cell, so the targets that end before a query starts are skipped at once.
    reach = np.empty(len(target_label))
    classes_present = np.zeros(len(starts), np.int64)  # a bit for each class, modulo 64
    for owner in range(len(starts) - 1):
        for t in range(starts[owner], starts[owner + 1]):
            same_cell = t > starts[owner] and target_label[t] == target_label[t - 1]
            reach[t] = max(reach[t - 1], target_high[t, 0]) if same_cell else target_high[t, 0]
            classes_present[owner] |= 1 << (target_label[t] & 63)

    count = 0
    for q in range(len(item)):
        wanted = label[q] * same_class
        if not (classes_present[item[q]] >> (wanted & 63)) & 1:
            continue
        t, end = starts[item[q]], starts[item[q] + 1]
        left = end - t
        while left > 1:  # bisect without branches
            half = left >> 1
            probe = t + half - 1
            early = (target_label[probe] < wanted) | ((target_label[probe] == wanted) & (reach[probe] <= low[q, 0]))
            t += half * early
            left -= half
        while t < end and target_label[t] == wanted and target_low[t, 0] < high[q, 0]:
            shared = intersection(low, high, q, target_low, target_high, t)
            iou = shared / (volume[q] if crowd[t] else volume[q] + target_volume[t] - shared)
            if (shared > 0) & (iou >= floor):
                if count < len(out_iou):
                    out_query[count], out_target[count], out_iou[count] = q, t, iou
                count += 1
            t += 1
    return count


@kernel
def _best_pair(query: Ints, target: Ints, iou: Floats, queries: int) -> tuple[Ints, Floats]:
    """Reduce pairs to each query's best target and its IoU."""
    best, highest = np.full(queries, -1), np.zeros(queries)
    for pair in range(len(query)):
        q = query[pair]
        if iou[pair] > highest[q] or (iou[pair] == highest[q] and target[pair] < best[q]):
            best[q], highest[q] = target[pair], iou[pair]
    return best, highest
