"""Kernels that make masks: from polygons, with pycocotools' very pixels, and from other masks."""

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, Pixels
from spanbox.core.jit import inlined, kernel
from spanbox.core.rle import LONGEST_NUMBER, edges_of_text, encode, painted, text_of_pixels, toggle

_FINE = 5  # COCO walks a polygon's sides on a grid that is this much finer than the pixels
_FAR = 1e8  # a point further off is taken to be there
_BLOCK = 8  # the side of the squares that a warp settles at once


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
def _depth(matrix: Floats, x: float, y: float) -> float:
    return float(matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2])


@inlined
def _project(matrix: Floats, x: float, y: float) -> tuple[float, float]:
    depth = _depth(matrix, x, y)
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


@inlined
def _image_of(matrix: Floats, x0: float, y0: float, x1: float, y1: float) -> tuple[float, float, float, float]:
    """The corners around what becomes of a rectangle. One that passes the horizon reaches everywhere."""
    left, top, right, bottom = _FAR, _FAR, -_FAR, -_FAR
    for corner_x, corner_y in ((x0, y0), (x1, y0), (x0, y1), (x1, y1)):
        if _depth(matrix, corner_x, corner_y) <= 0:
            return -_FAR, -_FAR, _FAR, _FAR
        x, y = _project(matrix, corner_x, corner_y)
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return left, top, right, bottom


@kernel
def _summed(columns: Pixels) -> Array:
    """How many pixels are set to the left of and above each corner."""
    sums = np.zeros((columns.shape[0] + 1, columns.shape[1] + 1), np.int32)
    for i in range(columns.shape[0]):
        column, before, own, total = columns[i], sums[i, 1:], sums[i + 1, 1:], 0
        for j in range(len(column)):
            total += column[j]
            own[j] = before[j] + total
    return sums


@kernel
def _resampled(
    source: Pixels, inverse: Floats, origin_x: float, origin_y: float, x0: int, y0: int, x1: int, y1: int
) -> Mask:
    """The canvas's columns from (x0, y0) to (x1, y1). Only blocks that the mask's edge crosses go pixel by pixel."""
    columns, sums, (width, height) = np.zeros((x1 - x0, y1 - y0), np.bool_), _summed(source), source.shape
    for first_x in range(x0, x1, _BLOCK):
        for first_y in range(y0, y1, _BLOCK):
            end_x, end_y = min(first_x + _BLOCK, x1), min(first_y + _BLOCK, y1)
            left, top, right, bottom = _image_of(inverse, first_x + 0.5, first_y + 0.5, end_x - 0.5, end_y - 0.5)
            i0, i1 = int(min(max(left - origin_x, 0), width)), int(min(max(right - origin_x + 2, 0), width))
            j0, j1 = int(min(max(top - origin_y, 0), height)), int(min(max(bottom - origin_y + 2, 0), height))
            count = sums[i1, j1] - sums[i0, j1] - sums[i1, j0] + sums[i0, j0]
            if count == 0:
                continue
            is_full = count == (i1 - i0) * (j1 - j0)  # never at the source's blank margin
            for column in range(first_x, end_x):
                own = columns[column - x0, first_y - y0 : end_y - y0]
                if is_full:
                    own[:] = True
                    continue
                for at in range(len(own)):
                    x, y = _project(inverse, column + 0.5, first_y + at + 0.5)
                    own[at] = _covers(source, x - origin_x, y - origin_y)
    return columns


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
        left, top, right, bottom = _image_of(matrices[row], margin[0], margin[1], margin[2], margin[3])
        x0, y0 = int(min(max(left, 0), width)), int(min(max(top, 0), height))
        x1, y1 = int(max(min(right + 1, width), x0)), int(max(min(bottom + 1, height), y0))
        columns = _resampled(source, inverses[row], margin[0] + 0.5, margin[1] + 0.5, x0, y0, x1, y1)
        own = text_of_pixels(columns, x0, y0, width, height)
        out, lengths[row] = _with_room(out, used, len(own)), len(own)
        for at in range(len(own)):
            out[used + at] = own[at]
        used += len(own)
    return out[:used].copy(), lengths


@inlined
def _rows_within(sides: Floats, column: int, height: int) -> tuple[int, int]:
    """The first and the end row of a column's pixels that are inside all `sides`."""
    top, bottom = 0.0, float(height)
    for side in range(len(sides)):
        slope, level = sides[side, 1], sides[side, 0] * (column + 0.5) + sides[side, 2]
        if slope > 0:
            top = max(top, np.ceil(-level / slope - 0.5))
        elif slope < 0:
            bottom = min(bottom, np.floor(-level / slope + 0.5))
        elif level < 0:
            bottom = 0.0
    return int(min(top, height)), int(max(bottom, 0))


@kernel
def cut(text: Pixels, extent: Ints, size: Ints, sides: Floats) -> tuple[Pixels, Ints]:
    """All masks' texts without what lies outside their `sides`, and the length of each."""
    out, lengths, used = np.empty(1024, np.uint8), np.zeros(len(size), np.int64), 0
    for row in range(len(size)):
        width, height = size[row, 0], size[row, 1]
        if width == 0:
            continue
        edges = edges_of_text(text, extent[row, 0], extent[row, 1])
        kept, count = np.empty(len(edges) + 2 * width, np.int64), 0
        for run in range(0, len(edges), 2):
            for column in range(edges[run] // height, (edges[run + 1] - 1) // height + 1):
                top, bottom = _rows_within(sides[row], column, height)
                first, end = max(edges[run], column * height + top), min(edges[run + 1], column * height + bottom)
                if first < end:
                    count = toggle(kept, toggle(kept, count, first), end)
        out = _with_room(out, used, LONGEST_NUMBER * (count + 1))
        after = encode(kept, count, width * height, out, used)
        lengths[row], used = after - used, after
    return out[:used].copy(), lengths
