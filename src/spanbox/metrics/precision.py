"""Each class's average precision, from the ranks of its hits."""

import numpy as np
from numpy.typing import NDArray

from spanbox.core.arrays import Floats, Ints
from spanbox.core.jit import inlined, kernel
from spanbox.metrics.matching import Bits, Matching


def average_precision(matching: Matching, group: int = 0, weights: Floats | None = None) -> tuple[Floats, Floats]:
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
        m.hit[group],
        m.matched[group],
        group,
        np.ones(len(m.truth.items)) if weights is None else weights,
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
    hit: Ints,
    matched: Ints,
    group: int,
    weights: Floats,
    objects: Floats,
    envelope: bool,
    recall_points: Floats,
    ap: Floats,
    recall: Floats,
) -> None:
    longest = np.diff(first_of_class).max() + 1
    running, hits, kept = np.empty(longest), np.empty(longest), np.empty(longest)
    weight, counted, through = np.empty(longest), np.empty(longest), np.empty(longest)
    hit_bits, matched_bits, ends_point = (
        np.empty(longest, np.int64),
        np.empty(longest, np.int64),
        np.empty(longest, np.bool_),
    )
    for label in range(len(objects)):
        first, start, end = first_of_class[label], class_starts[label], class_starts[label + 1]
        if objects[label] == 0:
            continue
        # How many detections there are up to each point, as if none had matched. Every IoU shares this.
        total = running[0] = 0.0
        for at in range(first, closes[end - 1] if end > start else first):
            total += weights[item[at]] * (counts[at] >> group & 1)
            running[at - first + 1] = total
        active, last_closes = 0, -1
        for c in range(start, end):
            weight[active], through[active] = weights[item[position[c]]], running[closes[c] - first]
            counted[active] = weight[active] * (counts[position[c]] >> group & 1)
            hit_bits[active], matched_bits[active] = hit[c], matched[c]
            ends_point[active] = True
            useful = (matched[c] != 0) & (weight[active] > 0)
            if useful and closes[c] == last_closes:
                ends_point[active - 1] = False
            last_closes = closes[c] if useful else last_closes
            active += useful

        for bit in range(len(ap)):
            found = excused = at_last_point = 0.0
            points = 0
            for c in range(active):
                found += weight[c] * (hit_bits[c] >> bit & 1)
                excused += counted[c] * (matched_bits[c] >> bit & 1)
                hits[points], kept[points] = found, found + through[c] - excused
                is_point = ends_point[c] & (found > at_last_point)
                at_last_point = found if ends_point[c] else at_last_point
                points += is_point
            recall[bit, label] = found / objects[label]
            ap[bit, label] = _summed(hits, kept, points, objects[label], envelope, recall_points)


@inlined
def _summed(hits: Floats, kept: Floats, points: int, objects: float, envelope: bool, recall_points: Floats) -> float:
    """One AP rule, from the curve's end back to its start."""
    total = precision = 0.0
    sample = len(recall_points) - 1
    while sample >= 0 and (points == 0 or recall_points[sample] > hits[points - 1] / objects):
        sample -= 1
    for point in range(points - 1, -1, -1):
        precision = max(precision * envelope, hits[point] / kept[point])
        before = hits[point - 1] if point else 0.0
        if len(recall_points) == 0:
            total += precision * (hits[point] - before)
        while sample >= 0 and (point == 0 or recall_points[sample] > before / objects):
            total += precision
            sample -= 1
    return total / (len(recall_points) if len(recall_points) else objects)
