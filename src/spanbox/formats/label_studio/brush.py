"""Label Studio's brush masks: the whole picture's RGBA bytes, row by row, packed into runs bit by bit.

The header has the number of values (32 bits), the bits of a value less one (5), and four widths for counts (4 each).
A run has a bit for "repeated", which of those widths its count has (2), that count less one, and its value or values.
"""

from collections.abc import Sequence

import numpy as np

from spanbox.core.arrays import Mask
from spanbox.core.errors import require
from spanbox.core.masks import Masks
from spanbox.formats.drawings.shape import require_mask_size

_CHANNELS, _HEADER_BITS = 4, 53
_COUNT_BITS = (3, 4, 8, 16)
_DAMAGED = "the brush mask is cut off or damaged"


def unpacked(data: Sequence[int], width: int, height: int) -> Mask:
    """The pixels that are over half as opaque as the most opaque one. A brush's edge fades."""
    require_mask_size(width, height)
    require(8 * len(data) >= _HEADER_BITS and 0 <= min(data) <= max(data) < 256, _DAMAGED)
    flags = np.unpackbits(np.array(data, np.uint8))
    bits, total = (flags + ord("0")).tobytes(), _CHANNELS * width * height
    require(int(bits[:32], 2) == total and bits[32:37] == b"00111", f"the brush mask is not {width} x {height} RGBA")
    count_bits = [int(bits[at : at + 4], 2) + 1 for at in range(37, _HEADER_BITS, 4)]
    alpha, at, done = np.zeros(width * height, np.uint8), _HEADER_BITS, 0
    while done < total:
        require(at + 3 < len(bits), _DAMAGED)
        is_repeated, start = flags[at], at + 3 + count_bits[int(bits[at + 1 : at + 3], 2)]
        count = int(bits[at + 3 : start], 2) + 1
        at = start + 8 * (1 if is_repeated else count)
        require(at <= len(bits) and done + count <= total, _DAMAGED)
        if (first := done // _CHANNELS) < (end := (done + count) // _CHANNELS):
            own = int(bits[start:at], 2) if is_repeated else np.packbits(flags[start:at])[3 - done % 4 :: _CHANNELS]
            alpha[first:end] = own
        done += count
    return np.asarray(alpha > alpha.max() // 2).reshape(height, width)


def packed(mask: Masks) -> list[int]:
    """Of its one row."""
    width, height = mask.size[0].tolist()
    left, top, _, _ = mask.box[0].tolist()
    rows, columns = np.nonzero(np.diff(mask.pixels(0), axis=1, prepend=False, append=False))
    runs = np.diff((rows + top) * width + columns + left, prepend=0, append=width * height) * _CHANNELS
    parts = [f"{_CHANNELS * width * height:032b}00111", *(f"{size - 1:04b}" for size in _COUNT_BITS)]
    for number, run in enumerate(runs.tolist()):
        while run:
            count = min(run, 1 << _COUNT_BITS[-1])
            choice = next(at for at, size in enumerate(_COUNT_BITS) if count <= 1 << size)
            parts.append(f"1{choice:02b}{count - 1:0{_COUNT_BITS[choice]}b}{255 * (number % 2):08b}")
            run -= count
    return list(np.packbits(np.frombuffer("".join(parts).encode(), np.uint8) - ord("0")).tolist())
