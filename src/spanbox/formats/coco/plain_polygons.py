"""Polygons are most of a COCO file, so a kernel reads the usual ones straight from their JSON, for scoring."""

from collections.abc import Sequence

import msgspec
import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, Pixels, offsets
from spanbox.core.jit import inlined, kernel
from spanbox.core.polygons import Polygons

_EXACT_DIGITS = 15  # up to here, one division of two whole numbers rounds as a JSON parser does
_OPEN, _CLOSE, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _SPACE = b"[],-.09 "


def plain_polygons(segmentations: Sequence[msgspec.Raw]) -> tuple[Polygons, Mask]:
    """The polygons, and the rows that have none here because they hold anything but rings of short decimals."""
    text = np.frombuffer(b"".join(segmentations), np.uint8)
    starts = offsets(np.fromiter(map(len, segmentations), np.int64, len(segmentations)))
    numbers, ring_sizes, ring_counts = _scan(
        text, starts, np.array([10**power for power in range(_EXACT_DIGITS + 1)], np.float64)
    )
    return Polygons(numbers.reshape(-1, 2), ring_sizes, ring_counts.clip(0)), ring_counts < 0


@inlined
def _rings(text: Pixels, powers: Floats, numbers: Floats, ring_sizes: Ints) -> tuple[int, int]:
    """How many rings and numbers one value of valid JSON has, or -1 rings if it is unusual."""
    depth = rings = count = ring_start = digits = whole = 0
    decimals, sign = -1, 1.0
    for code in text:
        if _ZERO <= code <= _NINE:
            whole, digits, decimals = whole * 10 + (code - _ZERO), digits + 1, decimals + (decimals >= 0)
        elif code == _POINT:
            decimals = 0
        elif (code == _COMMA) | (code == _CLOSE):
            if digits > _EXACT_DIGITS or (digits and depth != 2):
                return -1, 0
            if digits:
                numbers[count] = sign * whole / powers[max(decimals, 0)]
                count, whole, digits, decimals, sign = count + 1, 0, 0, -1, 1.0
            if code == _CLOSE and depth == 2:
                if (count - ring_start) % 2 or count - ring_start < 6:
                    return -1, 0
                ring_sizes[rings] = (count - ring_start) // 2
                rings, ring_start = rings + 1, count
            depth -= code == _CLOSE
        elif code == _MINUS:
            sign = -1.0
        elif code == _OPEN and depth < 2:
            depth += 1
        elif code > _SPACE:
            return -1, 0
    return (-1, 0) if digits else (rings, count)


@kernel
def _scan(text: Pixels, starts: Ints, powers: Floats) -> tuple[Floats, Ints, Ints]:
    """The unused ends of the first two take no memory."""
    numbers, ring_sizes = np.empty(len(text) // 2 + 1), np.empty(len(text) // 12 + 1, np.int64)
    ring_counts, used, rings = np.empty(len(starts) - 1, np.int64), 0, 0
    for row in range(len(ring_counts)):
        own, count = _rings(text[starts[row] : starts[row + 1]], powers, numbers[used:], ring_sizes[rings:])
        ring_counts[row], rings, used = own, rings + max(own, 0), used + count
    return numbers[:used], ring_sizes[:rings], ring_counts
