"""Kernels for the IoU of masks and of oriented boxes, and for the similarity of keypoints (OKS).

Each fills `iou` for the pairs of `query` and `target`. With a `floor`, it may leave 0 for a pair below that.
"""

import math

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, Pixels
from spanbox.core.jit import inlined, kernel
from spanbox.core.rle import decode

_PAIRS_AT_ONCE = 128
_TINY = float(np.spacing(1))  # COCO adds this to every area


@inlined
def _can_reach(floor: float, most_shared: float, query_area: float, target_area: float, is_crowd: bool) -> bool:
    shared = min(most_shared, query_area, target_area)
    return shared > 0 and shared >= (floor - 1e-9) * (query_area if is_crowd else query_area + target_area - shared)


@inlined
def _shared_pixels(first: Ints, first_count: int, second: Ints, second_count: int) -> int:
    shared = a = b = 0
    while a < first_count and b < second_count:
        first_end, second_end = first[np.uint64(a + 1)], second[np.uint64(b + 1)]
        shared += max(min(first_end, second_end) - max(first[np.uint64(a)], second[np.uint64(b)]), 0)
        a += 2 * (first_end <= second_end)
        b += 2 * (second_end < first_end)
    return shared


@kernel
def mask_ious(
    query: Ints,
    target: Ints,
    queries: tuple[Pixels, Ints, Ints, Ints],
    targets: tuple[Pixels, Ints, Ints, Ints],
    crowd: Mask,
    floor: float,
    iou: Floats,
) -> None:
    """Both sides are the `text`, `extent`, `area` and `box` of their masks."""
    (text, extent, area, box), (target_text, target_extent, target_area, target_box) = queries, targets
    room = 1
    for pair in range(len(query)):
        q, t = query[pair], target[pair]
        room = max(room, extent[q, 1] - extent[q, 0], target_extent[t, 1] - target_extent[t, 0])
    edges, target_edges = np.empty(room, np.int64), np.empty(room, np.int64)
    last_query = last_target = -1
    count = target_count = 0
    for pair in range(len(query)):
        q, t = query[pair], target[pair]
        across = min(box[q, 2], target_box[t, 2]) - max(box[q, 0], target_box[t, 0])
        down = min(box[q, 3], target_box[t, 3]) - max(box[q, 1], target_box[t, 1])
        if not _can_reach(floor, float(across * down), float(area[q]), float(target_area[t]), crowd[t]):
            continue
        if q != last_query:
            last_query, count = q, decode(text, extent[q, 0], extent[q, 1], edges) & ~1
        if t != last_target:
            last_target = t
            target_count = decode(target_text, target_extent[t, 0], target_extent[t, 1], target_edges) & ~1
        shared = _shared_pixels(edges, count, target_edges, target_count)
        iou[pair] = shared / (area[q] if crowd[t] else area[q] + target_area[t] - shared)


@inlined
def _turn(corners: Floats, a: int, b: int, x: float, y: float) -> float:
    """Twice the signed area of the triangle of two corners and a point."""
    across, down = corners[b, 0] - corners[a, 0], corners[b, 1] - corners[a, 1]
    return float(across * (y - corners[a, 1]) - down * (x - corners[a, 0]))


@inlined
def _signed_area(corners: Floats, count: int) -> float:
    twice = 0.0
    for corner in range(2, count):
        twice += _turn(corners, 0, corner - 1, corners[corner, 0], corners[corner, 1])
    return twice / 2


@inlined
def _is_convex(quad: Floats) -> bool:
    lefts = rights = 0
    for corner in range(4):
        turn = _turn(quad, corner, (corner + 1) & 3, quad[(corner + 2) & 3, 0], quad[(corner + 2) & 3, 1])
        lefts, rights = lefts + (turn > 0), rights + (turn < 0)
    return lefts == 0 or rights == 0


@inlined
def _area_inside(subject: Floats, window: Floats, sides: int, kept: Floats, cut: Floats) -> float:
    """The signed area of a quadrilateral's part inside a convex `window`. The last two are room to work in."""
    direction, count = math.copysign(1, _signed_area(window, sides)), 4
    for corner in range(4):
        kept[corner, 0], kept[corner, 1] = subject[corner, 0], subject[corner, 1]
    for side in range(sides):
        following, filled = (side + 1) * (side + 1 < sides), 0
        last_x, last_y = kept[count - 1, 0], kept[count - 1, 1]
        last_depth = direction * _turn(window, side, following, last_x, last_y)
        for corner in range(count):
            x, y = kept[corner, 0], kept[corner, 1]
            depth = direction * _turn(window, side, following, x, y)
            if depth * last_depth < 0:
                share = last_depth / (last_depth - depth)
                cut[filled, 0], cut[filled, 1] = last_x + share * (x - last_x), last_y + share * (y - last_y)
                filled += 1
            cut[filled, 0], cut[filled, 1] = x, y
            filled += depth >= 0
            last_x, last_y, last_depth = x, y, depth
        if filled < 3:
            return 0.0
        kept, cut, count = cut, kept, filled
    return _signed_area(kept, count)


@inlined
def _reach(quad: Floats, axis: int) -> tuple[float, float]:
    a, b, c, d = quad[0, axis], quad[1, axis], quad[2, axis], quad[3, axis]
    return min(a, b, c, d), max(a, b, c, d)


@kernel
def quad_measures(quads: Floats) -> tuple[Floats, Floats, Floats]:
    """The corners of each one's upright box, and its own area."""
    low, high, area = np.empty((len(quads), 2)), np.empty((len(quads), 2)), np.empty(len(quads))
    for row in range(len(quads)):
        low[row, 0], high[row, 0] = _reach(quads[row], 0)
        low[row, 1], high[row, 1] = _reach(quads[row], 1)
        area[row] = abs(_signed_area(quads[row], 4))
    return low, high, area


@inlined
def _oriented_iou(
    subject: Floats, window: Floats, is_crowd: bool, floor: float, kept: Floats, cut: Floats, triangle: Floats
) -> float:
    """A `window` that is not convex is two triangles, each with the sign of its area."""
    signed, window_signed = _signed_area(subject, 4), _signed_area(window, 4)
    area, window_area, in_both_boxes = abs(signed), abs(window_signed), 1.0
    for axis in range(2):
        (start, end), (window_start, window_end) = _reach(subject, axis), _reach(window, axis)
        in_both_boxes *= min(end, window_end) - max(start, window_start)
    if not _can_reach(floor, in_both_boxes, area, window_area, is_crowd):
        return 0.0
    if _is_convex(window):
        shared = abs(_area_inside(subject, window, 4, kept, cut))
    else:
        shared = 0.0
        for half in range(2):
            for axis in range(2):
                triangle[0, axis], triangle[1, axis] = window[0, axis], window[half + 1, axis]
                triangle[2, axis] = window[half + 2, axis]
            sign = np.sign(_signed_area(triangle, 3)) * np.sign(signed) * np.sign(window_signed)
            shared += sign * _area_inside(subject, triangle, 3, kept, cut)
    return min(shared / (area if is_crowd else area + window_area - shared), 1)


@kernel
def oriented_ious(
    query: Ints, target: Ints, quads: Floats, target_quads: Floats, crowd: Mask, floor: float, iou: Floats
) -> None:
    kept, cut, triangle = np.empty((65, 2)), np.empty((65, 2)), np.empty((3, 2))  # a cut at most doubles the corners
    for pair in range(len(query)):
        q, t = query[pair], target[pair]
        iou[pair] = _oriented_iou(quads[q], target_quads[t], crowd[t], floor, kept, cut, triangle)


@inlined
def _decay(error: float) -> float:
    """`exp(-error)` to 1e-13, as the 256th power of a short series. Unlike `math.exp`, this is vectorised."""
    x, value = -min(error, 40.0) / 256, 1.0
    for term in (1 / 10, 1 / 9, 1 / 8, 1 / 7, 1 / 6, 1 / 5, 1 / 4, 1 / 3, 1 / 2, 1.0):
        value = 1 + x * term * value
    for _ in range(8):
        value *= value
    return value * (error < 40)


@kernel
def keypoint_similarities(
    query: Ints,
    target: Ints,
    points: Floats,
    truths: tuple[Floats, Ints, Floats, Floats, Ints],
    weights: Floats,
    iou: Floats,
) -> None:
    """`truths` are their points, counts, areas, corners and classes. `weights` are `1 / (8 sigma²)` by class.

    Where no point is labelled, COCO measures how far the points lie outside a box of three times the size.
    """
    true_points, counts, areas, corners, label = truths
    errors, ends = np.empty(_PAIRS_AT_ONCE * true_points.shape[1] + 1), np.empty(_PAIRS_AT_ONCE, np.uint64)
    for first in range(0, len(query), _PAIRS_AT_ONCE):
        filled, pairs = np.uint64(0), min(_PAIRS_AT_ONCE, len(query) - first)
        for pair in range(pairs):
            q, t, start = np.uint64(query[first + pair]), np.uint64(target[first + pair]), filled
            count, own, per_area = (
                np.uint64(min(counts[t], points.shape[1])),
                np.uint64(label[t]),
                1 / (areas[t] + _TINY),
            )
            for point in range(count):
                across = points[q, point, 0] - true_points[t, point, 0]
                down = points[q, point, 1] - true_points[t, point, 1]
                errors[filled] = (across**2 + down**2) * weights[own, point] * per_area
                filled += np.uint64(true_points[t, point, 2] > 0)
            if filled == start:
                width, height = corners[t, 2] - corners[t, 0], corners[t, 3] - corners[t, 1]
                for point in range(count):
                    x, y = points[q, point, 0], points[q, point, 1]
                    across = max(corners[t, 0] - width - x, 0) + max(x - corners[t, 2] - width, 0)
                    down = max(corners[t, 1] - height - y, 0) + max(y - corners[t, 3] - height, 0)
                    errors[start + point] = (across**2 + down**2) * weights[own, point] * per_area
                filled += count
            ends[pair] = filled
        for at in range(filled):
            errors[at] = _decay(errors[at])
        start = np.uint64(0)
        for pair in range(pairs):
            total = 0.0
            for at in range(start, ends[pair]):
                total += errors[at]
            iou[first + pair], start = total / (ends[pair] - start) if total else 0.0, ends[pair]
