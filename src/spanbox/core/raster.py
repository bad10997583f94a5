"""Kernels that make masks: from polygons, with pycocotools' very pixels, and from other masks."""

import numpy as np

from spanbox.core.arrays import Floats, Ints, Pixels
from spanbox.core.jit import inlined, kernel
from spanbox.core.rle import LONGEST_NUMBER, edges_of_text, encode, painted, text_of_pixels, toggle

_FINE = 5  # COCO walks a polygon's sides on a grid that is this much finer than the pixels
_FAR = 1e8  # a point further off is taken to be there


@inlined
def _fine(coordinate: float) -> int:
    return int(_FINE * min(max(coordinate, -_FAR), _FAR) + 0.5)


@inlined
def room_for(points: Floats, ring_starts: Ints, first_ring: int, end_ring: int, width: int) -> int:
    """How long each row of the `work` of `polygon_edges` must be."""
    room = width + 2
    for ring in range(first_ring, end_ring):
        previous = ring_starts[ring + 1] - 1
        for point in range(ring_starts[ring], ring_starts[ring + 1]):
            room += int(min(abs(points[point, 0] - points[previous, 0]), width)) + 2
            previous = point
    return room


@inlined
def _side_crossings(x0: int, y0: int, x1: int, y1: int, width: int, height: int, work: Ints, count: int) -> int:
    """Note the column and row at which a side, on the fine grid, passes the middle of each column."""
    is_flat = abs(x1 - x0) >= abs(y1 - y0)
    if x0 > x1 if is_flat else y0 > y1:
        x0, y0, x1, y1 = x1, y1, x0, y0
    slope = (y1 - y0) / (x1 - x0) if is_flat else (x1 - x0) / (y1 - y0)
    steps_a_column = 1 / slope
    for column in range(max((min(x0, x1) + 2) // _FINE, 0), min((max(x0, x1) + 2) // _FINE, width)):
        before = _FINE * column + 2  # the middle lies between this and the next
        if is_flat:
            y = int(y0 + slope * (before - x0 + (slope < 0)) + 0.5)
        else:  # the last step on the near side: estimated, then settled by the very sum that COCO rounds
            step = min(max(int((before + 0.5 - x0) * steps_a_column), 0), y1 - y0)
            while (int(x0 + slope * step + 0.5) <= before) != (slope > 0) and step > 0:
                step -= 1
            while (int(x0 + slope * (step + 1) + 0.5) <= before) == (slope > 0) and step < y1 - y0:
                step += 1
            y = y0 + step
        work[0, count], work[1, count] = column, min(max((y + 2) // _FINE, 0), height)
        count += 1
    return count


@inlined
def _ring_edges(points: Floats, start: int, end: int, width: int, height: int, work: Ints) -> int:
    """One ring's edges, into `work[0]`."""
    crossings = 0
    x0, y0 = _fine(points[end - 1, 0]), _fine(points[end - 1, 1])
    left, right = x0, x0
    for point in range(start, end):
        x1, y1 = _fine(points[point, 0]), _fine(points[point, 1])
        crossings = _side_crossings(x0, y0, x1, y1, width, height, work, crossings)
        x0, y0, left, right = x1, y1, min(left, x1), max(right, x1)
    if crossings == 0:
        return 0
    # A counting sort by column leaves only each column's few crossings out of order.
    left, right = max(left // _FINE, 0), min(right // _FINE + 1, width)
    columns, rows, slots, ordered = work[0], work[1], work[2], work[3]
    for column in range(left, right + 1):
        slots[column] = 0
    for crossing in range(crossings):
        slots[columns[crossing] + 1] += 1
    for column in range(left, right):
        slots[column + 1] += slots[column]
    for crossing in range(crossings):
        column = columns[crossing]
        ordered[slots[column]] = column * height + rows[crossing]
        slots[column] += 1
    for crossing in range(1, crossings):
        position, at = ordered[crossing], crossing
        while at and ordered[at - 1] > position:
            ordered[at] = ordered[at - 1]
            at -= 1
        ordered[at] = position
    count = 0
    for crossing in range(crossings):
        count = toggle(work[0], count, ordered[crossing])
    return count


@inlined
def _union(first: Ints, first_count: int, second: Ints, second_count: int, out: Ints) -> int:
    count = a = b = 0
    while a < first_count or b < second_count:
        if b == second_count or (a < first_count and first[a] <= second[b]):
            start, end, a = first[a], first[a + 1], a + 2
        else:
            start, end, b = second[b], second[b + 1], b + 2
        if count and start <= out[count - 1]:
            out[count - 1] = max(out[count - 1], end)
        else:
            out[count], out[count + 1] = start, end
            count += 2
    return count


@kernel
def polygon_edges(
    points: Floats, ring_starts: Ints, first_ring: int, end_ring: int, width: int, height: int, work: Ints
) -> int:
    """The edges of some rings' union, into `work[4]`. Gives their number. `work` has five rows."""
    count = 0
    for ring in range(first_ring, end_ring):
        own = _ring_edges(points, ring_starts[ring], ring_starts[ring + 1], width, height, work)
        count = _union(work[4], count, work[0], own, work[1])
        for edge in range(count):
            work[4, edge] = work[1, edge]
    return count


@kernel
def _with_room(text: Pixels, used: int, more: int) -> Pixels:
    if used + more <= len(text):
        return text
    larger = np.empty(2 * (used + more), np.uint8)
    for at in range(used):
        larger[at] = text[at]
    return larger


@kernel
def rasterise(points: Floats, ring_starts: Ints, first_ring: Ints, end_ring: Ints, size: Ints) -> tuple[Pixels, Ints]:
    """All regions' texts, and the length of each."""
    text, lengths, used = np.empty(1024, np.uint8), np.zeros(len(size), np.int64), 0
    work = np.empty((5, 1024), np.int64)
    for row in range(len(size)):
        width, height, first, end = size[row, 0], size[row, 1], first_ring[row], end_ring[row]
        if width and height:
            room = room_for(points, ring_starts, first, end, width)
            if room > work.shape[1]:
                work = np.empty((5, 2 * room), np.int64)
            count = polygon_edges(points, ring_starts, first, end, width, height, work)
            text = _with_room(text, used, LONGEST_NUMBER * (count + 1))
            after = encode(work[4], count, width * height, text, used)
            lengths[row], used = after - used, after
    return text[:used].copy(), lengths


@inlined
def _project(matrix: Floats, x: float, y: float) -> tuple[float, float]:
    depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
    across, down = (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2],
    )
    return across / depth, down / depth


@inlined
def _covers(columns: Pixels, x: float, y: float) -> bool:
    """Whether the mask, interpolated as its picture is, reaches a half. Its outermost pixels are never asked for."""
    if not (0 <= x < columns.shape[0] - 1 and 0 <= y < columns.shape[1] - 1):
        return False
    i, j = np.uint64(x), np.uint64(y)
    one = np.uint64(1)
    a, b, c, d = columns[i, j], columns[i, j + one], columns[i + one, j], columns[i + one, j + one]
    if (a == b) & (b == c) & (c == d):
        return bool(a)
    across, down = x - i, y - j
    share = (a * (1 - down) + b * down) * (1 - across) + (c * (1 - down) + d * down) * across
    # An exact half, as when a picture is halved, goes by one neighbour, so that the mask neither grows nor shrinks.
    return bool(share > 0.5 + 1e-9 or (share > 0.5 - 1e-9 and a))


@kernel
def warp(
    text: Pixels, extent: Ints, size: Ints, box: Ints, matrices: Floats, inverses: Floats, canvas: Ints
) -> tuple[Pixels, Ints]:
    """All masks' texts on their new canvases, and the length of each."""
    out, lengths, used = np.empty(1024, np.uint8), np.zeros(len(size), np.int64), 0
    for row in range(len(size)):
        width, height = canvas[row, 0], canvas[row, 1]
        if width == 0:
            continue
        margin = np.array([box[row, 0] - 1, box[row, 1] - 1, box[row, 2] + 1, box[row, 3] + 1])
        source = painted(edges_of_text(text, extent[row, 0], extent[row, 1]), size[row, 1], margin)
        left, top, right, bottom = float(width), float(height), 0.0, 0.0
        for corner in range(4):
            x, y = _project(matrices[row], margin[corner & 2], margin[1 + 2 * (corner & 1)])
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
        x0, y0 = int(max(left, 0)), int(max(top, 0))
        x1, y1 = int(min(right + 1, width)), int(min(bottom + 1, height))
        columns = np.empty((max(x1 - x0, 0), max(y1 - y0, 0)), np.bool_)
        inverse, origin_x, origin_y = inverses[row], margin[0] + 0.5, margin[1] + 0.5
        for i in range(columns.shape[0]):
            for j in range(columns.shape[1]):
                x, y = _project(inverse, x0 + i + 0.5, y0 + j + 0.5)
                columns[i, j] = _covers(source, x - origin_x, y - origin_y)
        own = text_of_pixels(columns, x0, y0, width, height)
        out, lengths[row] = _with_room(out, used, len(own)), len(own)
        for at in range(len(own)):
            out[used + at] = own[at]
        used += len(own)
    return out[:used].copy(), lengths
