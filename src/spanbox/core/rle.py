"""Kernels for COCO's run-length text.

Here a mask is its *edges*: the rising positions, counted down the columns, where it starts and ends by turns.
"""

import numpy as np

from spanbox.core.arrays import Ints, Mask, Pixels
from spanbox.core.jit import inlined, kernel

LONGEST_NUMBER = 9  # characters of five bits; a picture has under 2 ** 40 pixels


@inlined
def decode(text: Pixels, start: int, end: int, edges: Ints) -> int:
    """The end of each run, which needs room for `end - start`. Gives their number, or -1 if the text is unsound."""
    count = position = before = twice_before = signs = 0
    while start < end:
        code = np.int64(text[np.uint64(start)]) - 48
        start += 1
        if np.uint64(code) < 32:  # most runs differ little from the last but one
            run = int((code ^ 16) - 16)
        else:
            run, shift = int(code & 31), 5
            while 32 <= code < 64 and start < end and shift < 5 * LONGEST_NUMBER:
                code = np.int64(text[np.uint64(start)]) - 48
                run, shift, start = run | int(code & 31) << shift, shift + 5, start + 1
            if np.uint64(code) >= 32:
                return -1
            run -= int(code & 16) << (shift - 4)  # the sign
        run += twice_before
        twice_before, before = before * (count > 1), run
        edges[np.uint64(count)] = position = position + run
        signs |= run | position
        count += 1
    return count if signs >= 0 else -1


@inlined
def _put(text: Pixels, at: int, value: int) -> int:
    more = True
    while more:
        code = value & 31
        value >>= 5
        more = value != -(code >> 4)
        text[at] = 48 + code + 32 * more
        at += 1
    return at


@inlined
def encode(edges: Ints, count: int, pixels: int, text: Pixels, at: int) -> int:
    """Write a mask from `at`, which needs room for `LONGEST_NUMBER * (count + 1)`. Gives where it ends."""
    position = before = twice_before = 0
    for index in range(count + (count == 0 or edges[count - 1] < pixels)):
        run = (edges[index] if index < count else pixels) - position
        at = _put(text, at, run - twice_before * (index > 2))
        position, twice_before, before = position + run, before, run
    return at


@inlined
def toggle(edges: Ints, count: int, position: int) -> int:
    """Add an edge, unless it undoes the last one. Gives their new number."""
    if count and edges[count - 1] == position:
        return count - 1
    edges[count] = position
    return count + 1


@inlined
def longest(extent: Ints) -> int:
    most = 0
    for row in range(len(extent)):
        most = max(most, extent[row, 1] - extent[row, 0])
    return most


@kernel
def measure(text: Pixels, extent: Ints, size: Ints) -> tuple[Ints, Ints]:
    """Each mask's area, or -1 if its runs do not add up to its picture; and its tight corners."""
    area, box = np.zeros(len(size), np.int64), np.zeros((len(size), 4), np.int64)
    edges = np.empty(longest(extent) + 1, np.int64)
    for row in range(len(size)):
        width, height = size[row, 0], size[row, 1]
        count = decode(text, extent[row, 0], extent[row, 1], edges)
        if count == 0 and width == 0:
            continue
        if count <= 0 or not (0 < width < 1 << 20 and 0 < height < 1 << 20) or edges[count - 1] != width * height:
            area[row] = -1
            continue
        total, left, right, top, bottom = 0, width, 0, height, 0
        column_start = -2 * height
        for run in range(count // 2):
            first, end = edges[np.uint64(2 * run)], edges[np.uint64(2 * run + 1)]
            column_start += height * (first >= column_start + height)  # mostly the next column, so no division
            if (first >= column_start + height) | (end == first) | (end > column_start + height):
                if end == first:
                    continue
                column_start, left = first // height * height, min(left, first // height)
                top *= end <= column_start + height
            total, right = total + end - first, end
            top, bottom = min(top, first - column_start), max(bottom, end - column_start)
        bottom = min(bottom, height)
        if total:
            area[row] = total
            box[row, 0], box[row, 1], box[row, 2], box[row, 3] = left, top, (right - 1) // height + 1, bottom
    return area, box


@kernel
def text_of_runs(runs: Ints) -> Pixels:
    text, at = np.empty(LONGEST_NUMBER * len(runs), np.uint8), 0
    for index in range(len(runs)):
        at = _put(text, at, runs[index] - runs[index - 2] if index > 2 else runs[index])
    return text[:at]


@kernel
def edges_of_text(text: Pixels, start: int, end: int) -> Ints:
    """Of a sound mask."""
    edges = np.empty(end - start + 1, np.int64)
    return edges[: decode(text, start, end, edges) & ~1]


@kernel
def painted(edges: Ints, height: int, box: Ints) -> Pixels:
    """1 where the mask is, inside `box`, as `(width, height)`."""
    columns = np.zeros((box[2] - box[0], box[3] - box[1]), np.uint8)
    for run in range(0, len(edges), 2):
        first, end = edges[run], edges[run + 1]
        while first < end:
            x = first // height
            stop = min(end, (x + 1) * height)
            column = columns[x - box[0]]
            for y in range(first - x * height - box[1], stop - x * height - box[1]):
                column[np.uint64(y)] = 1
            first = stop
    return columns


@kernel
def text_of_pixels(columns: Mask, left: int, top: int, width: int, height: int) -> Pixels:
    """`columns` is a part of the picture, as `(width, height)`."""
    changes = 0
    for column in columns:
        for y in range(1, len(column)):
            changes += column[y] != column[y - 1]
    edges, count = np.empty(changes + 2 * len(columns), np.int64), 0
    for x, column in enumerate(columns):
        inside = False
        for y in range(len(column) + 1):
            if inside != (y < len(column) and column[y]):
                count, inside = toggle(edges, count, (left + x) * height + top + y), not inside
    text = np.empty(LONGEST_NUMBER * (count + 1), np.uint8)
    return text[: encode(edges, count, width * height, text, 0)]
