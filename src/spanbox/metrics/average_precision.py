"""Each class's average precision, from the ranks of its true positives."""

import numpy as np
from numpy.typing import NDArray

from spanbox.core.arrays import Floats, Ints
from spanbox.core.jit import inlined, kernel
from spanbox.metrics.matcher import Bits, Matching


def average_precision(matching: Matching, group: int = 0, weights: Ints | None = None) -> tuple[Floats, Floats]:
    """AP and recall of shape `(ious, classes)`, NaN for a class without truth. An item counts `weights` times."""
    m = matching
    objects = m.objects_per_class(group, weights)
    ap, recall = np.full((2, len(m.ious), len(objects)), np.nan)
    _average_precision(
        m.class_item,
        m.class_counts,
        m.first_of_class,
        m.class_starts,
        m.position,
        m.closes,
        m.true_positive[group],
        m.matched[group],
        group,
        np.ones(len(m.truth.items), np.int64) if weights is None else weights,
        objects,
        m.protocol.envelope,
        np.array(m.protocol.recall_points, np.float64),
        ap,
        recall,
    )
    return ap, recall


def mean_of_known(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


@kernel
def _average_precision(
    item: NDArray[np.int32],
    counts: Bits,
    first_of_class: Ints,
    class_starts: Ints,
    position: Ints,
    closes: Ints,
    true_positive: Ints,
    matched: Ints,
    group: int,
    weights: Ints,
    objects: Floats,
    envelope: bool,
    recall_points: Floats,
    ap: Floats,
    recall: Floats,
) -> None:
    longest = 1
    for label in range(len(objects)):
        longest = max(longest, first_of_class[label + 1] - first_of_class[label] + 1)
    running, weight, counted, through, tp_bits, matched_bits, ends_point = np.empty((7, longest), np.int64)
    tp, kept = np.empty((2, longest), np.int64)
    needed = np.empty(len(recall_points), np.int64)
    for label in range(len(objects)):
        first = first_of_class[label]
        start = class_starts[label]
        end = class_starts[label + 1]
        if objects[label] == 0:
            continue
        # How many detections there are up to each point, as if none had matched. Every IoU shares this.
        total = running[0] = 0
        own_item, own_counts = item[first:], counts[first:]
        for at in range(closes[end - 1] - first if end > start else 0):
            running[at + 1] = total = total + weights[np.uint64(own_item[at])] * (own_counts[at] >> group & 1)
        active, last_closes = 0, -1
        for c in range(start, end):
            if matched[c] == 0:
                continue
            slot, place = np.uint64(active), np.uint64(position[c] - first)
            weight[slot], through[slot] = weights[np.uint64(own_item[place])], running[np.uint64(closes[c] - first)]
            counted[slot] = weight[slot] * (own_counts[place] >> group & 1)
            tp_bits[slot], matched_bits[slot], ends_point[slot] = true_positive[c], matched[c], 1
            if closes[c] == last_closes and weight[slot]:
                ends_point[active - 1] = 0
            last_closes = closes[c] if weight[slot] else last_closes
            active += weight[slot] > 0

        _true_positives_needed(recall_points, objects[label], needed)
        for bit in range(len(ap)):
            tp_so_far = excused = pending = points = 0
            for c in range(active):
                is_tp = tp_bits[c] >> bit & 1
                tp_so_far += weight[c] * is_tp
                excused += counted[c] * (matched_bits[c] >> bit & 1)
                tp[np.uint64(points)], kept[np.uint64(points)] = tp_so_far, tp_so_far + through[c] - excused
                pending |= is_tp
                points += pending & ends_point[c]
                pending &= ~ends_point[c]
            recall[bit, label] = tp_so_far / objects[label]
            ap[bit, label] = _summed(tp, kept, points, objects[label], envelope, needed)


@inlined
def _true_positives_needed(recall_points: Floats, objects: float, needed: Ints) -> None:
    """The fewest true positives whose recall, as the references round it, reaches each point."""
    for sample in range(len(recall_points)):
        count = max(int(recall_points[sample] * objects) - 1, 0)
        while count / objects < recall_points[sample]:
            count += 1
        needed[sample] = count


@inlined
def _summed(tp: Ints, kept: Ints, points: int, objects: float, envelope: bool, needed: Ints) -> float:
    """One AP rule, from the curve's end back to its start."""
    total = precision = 0.0
    if len(needed) == 0:
        for point in range(points - 1, -1, -1):
            precision = max(precision * envelope, tp[point] / kept[point])
            total += precision * (tp[point] - (tp[point - 1] if point else 0))
        return total / objects
    for sample in range(len(needed) - 1, -1, -1):
        while points and tp[np.uint64(points - 1)] >= needed[sample]:
            points -= 1
            precision = max(precision, tp[np.uint64(points)] / kept[np.uint64(points)])
        total += precision
    return total / len(needed)
