"""The exact search for the pixel comparison of lowest weighted error.

A test's outputs never change, so they are kept as bits, and a round needs one signed weighted sum for each test. Four
samples index a table of 16 rounded partial sums. The rounding has a known bound, so only the few tests within that
bound of the best need an exact sum, and the choice is that of a full search in float64.

A group holds 32 consecutive pixels, each paired with the one a given distance further on, wrapping around. Neighbouring
groups differ in distance, so they read the same cache lines. The few pairs that this lists twice do no harm.
"""

from typing import NamedTuple

import numpy as np

from spanbox.boost.bin_file import NEARNESS
from spanbox.boost.simd import BATCH, KINDS, LANES, compare, scan
from spanbox.core.arrays import Array, Floats, Ints, Mask, Pixels
from spanbox.core.jit import inlined, kernel, summing_kernel
from spanbox.runtime.workers import in_shares

TIE = 1e-12
TYPES = 1 + len(NEARNESS)
_TABLE_TOP = 127  # two entries must add up within a byte
_LOOKUPS_PER_ROW = 1.3  # more make the rounding finer; the scan waits for memory, so some are free
_NIBBLE_BITS = (np.arange(16) >> np.arange(4)[:, None] & 1).astype(np.float64)


class Stump(NamedTuple):
    """Pixels are numbered row by row. The fields' order is the order in which ties fall."""

    b: int
    a: int
    type: int
    parity: int


class Search:
    """The outputs of all tests on the training images, as far as `memory` bytes hold them."""

    def __init__(self, images: Pixels, labels: Mask, memory: float, *, shuffle: bool = True) -> None:
        flat = images.reshape(len(images), -1)
        self._labels = labels
        self._shuffle = shuffle
        self._pixels = flat.shape[1]
        self._by_pixel = np.ascontiguousarray(flat.T)
        self._rows = -(-len(flat) // 8)
        across = -(-self._pixels // LANES)
        self._distances = self._pixels // 2
        self._wrapped = np.zeros((self._rows * 8, across * LANES + self._distances), np.uint8)
        self._wrapped[: len(flat)] = flat[:, np.arange(self._wrapped.shape[1]) % self._pixels]
        groups = across * self._distances
        self._sums = np.empty((groups, KINDS, LANES), np.int32)
        self._extremes = np.empty((groups, KINDS, 2), np.int32)
        self._used, self._taken = np.zeros(self._pixels**2 * TYPES, bool), 0
        spare = memory - sum(a.nbytes for a in (flat, self._by_pixel, self._wrapped, self._sums, self._used))
        kept = int(np.clip(spare // (KINDS * self._rows * LANES), 0, groups))
        self._bits = np.empty((kept, KINDS, self._rows, LANES), np.uint8)
        in_shares(lambda start, end: _fill(self._wrapped, self._distances, self._bits, start, end), kept)

    def take_best(self, weights: Floats, share: float, random: np.random.Generator) -> Stump | None:
        """The best stump that is not taken yet, among a fresh random `share` of all. `weights` add up to 1."""
        signed = np.where(self._labels, weights, -weights)
        positive = float(weights[self._labels].sum())
        rows, tables, scale, offset, window = _tables(signed, self._rows)
        arrays = self._wrapped, self._distances, self._bits, rows, tables, self._sums, self._extremes
        # Computing a group takes longer than reading one, so each thread gets its share of both sorts.
        for first, count in ((0, len(self._bits)), (len(self._bits), len(self._sums) - len(self._bits))):
            in_shares(lambda start, end, at=first: _scan(*arrays, self._shuffle, at + start, at + end), count, 16)  # type: ignore[misc]

        total = self._pixels * (self._pixels - 1) * TYPES * 2
        if self._taken * 2 == total:
            return None
        drawn, codes = max(round(share * total), 1), np.empty(0, np.int64)
        while not len(codes):
            draw = total, drawn, int(random.integers(2**31))
            codes = _near_best(
                self._sums, self._extremes, self._pixels, self._used, positive - offset, scale, window, *draw
            )
        b, a, type_, parity = np.unravel_index(codes, (self._pixels, self._pixels, TYPES, 2))
        # A nearness test and its swapped twin, and both parities, share one exact sum.
        first, second = np.where(type_ > 0, (np.minimum(a, b), np.maximum(a, b)), (a, b))
        tests, test_of = np.unique((first * self._pixels + second) * TYPES + type_, return_inverse=True)
        sums = np.empty(len(tests))
        in_shares(lambda start, end: _exact(self._by_pixel, signed, tests[start:end], sums[start:end]), len(tests), 200)
        errors = np.where(parity, 1 - positive + sums[test_of], positive - sums[test_of])
        code = codes[errors <= errors.min() + TIE].min()
        self._used[code // 2] = True
        self._taken += 1
        return Stump(*map(int, np.unravel_index(code, (self._pixels, self._pixels, TYPES, 2))))


def outputs(a: Array, b: Array, type_: int, parity: int) -> Mask:
    result: Mask = a > b if type_ == 0 else np.maximum(a, b) - np.minimum(a, b) <= NEARNESS[type_ - 1]
    return ~result if parity else result


def _tables(signed: Floats, rows: int) -> tuple[Ints, Pixels, float, float, float]:
    """The rows to look up with their tables. A test's signed sum is `offset + scale * total`, within `window / 2`."""
    padded = np.zeros(rows * 8)
    padded[: len(signed)] = signed
    quads = padded.reshape(-1, 4)
    floor = np.minimum(quads, 0).sum(1)
    exact = quads @ _NIBBLE_BITS - floor[:, None]
    # A row of heavy samples is looked up several times, so that it does not make everyone's rounding coarse.
    reach = np.abs(quads).sum(1).reshape(rows, 2).max(1)
    step = reach.mean()
    while np.ceil(reach / step).sum() > _LOOKUPS_PER_ROW * rows:
        step *= 1.1
    scale = step / _TABLE_TOP
    repeats = np.ceil(reach / step).astype(np.int64)
    rounded = np.rint(exact / scale)
    slip = exact - rounded * scale
    low, high = slip.min(1).sum(), slip.max(1).sum()
    row = np.repeat(np.arange(rows), repeats)
    turn = np.arange(len(row)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    tables = (rounded.reshape(rows, 2, 16)[row] - _TABLE_TOP * turn[:, None, None]).clip(0, _TABLE_TOP)
    return row, tables.astype(np.uint8), scale, floor.sum() + (low + high) / 2, high - low + 1e-9


@inlined
def _group_bits(wrapped: Pixels, distances: int, group: int, blocks: Pixels) -> None:
    a = group // distances * LANES
    compare(wrapped, wrapped.shape[1], a, a + 1 + group % distances, blocks.shape[1], blocks)


@kernel
def _fill(wrapped: Pixels, distances: int, bits: Pixels, start: int, end: int) -> None:
    for group in range(start, end):
        _group_bits(wrapped, distances, group, bits[group])


@kernel
def _scan(
    wrapped: Pixels,
    distances: int,
    bits: Pixels,
    rows: Ints,
    tables: Pixels,
    sums: Array,
    extremes: Array,
    shuffle: bool,
    start: int,
    end: int,
) -> None:
    scratch = np.empty((KINDS, bits.shape[2], LANES), np.uint8)
    for group in range(start, end):
        blocks = bits[group] if group < len(bits) else scratch
        if group >= len(bits):
            _group_bits(wrapped, distances, group, blocks)
        for kind in range(KINDS):
            total, block = sums[group, kind], blocks[kind]
            for lane in range(LANES):
                total[lane] = 0
            for entry in range(0, len(rows), BATCH):
                scan(block, rows, tables, entry, min(entry + BATCH, len(rows)), total, shuffle)
            least = most = total[0]
            for lane in range(LANES):
                least, most = min(least, total[lane]), max(most, total[lane])
            extremes[group, kind, 0], extremes[group, kind, 1] = most, least


@inlined
def _is_drawn(candidate: int, total: int, drawn: int, key: int) -> bool:
    """Whether a keyed shuffle of `range(total)` puts a candidate among the first `drawn`, without making it."""
    bits = 2
    while 1 << bits < total:
        bits += 1
    while drawn < total:
        for turn in range(4):
            candidate = (candidate + (key >> (3 * turn))) * 0x2545F491 & ((1 << bits) - 1)
            candidate ^= candidate >> (bits // 2)
        if candidate < total:
            break
    return candidate < drawn


@kernel
def _near_best(
    sums: Array,
    extremes: Array,
    pixels: int,
    used: Mask,
    base: float,
    scale: float,
    window: float,
    total: int,
    drawn: int,
    key: int,
) -> Ints:
    """The codes of the eligible stumps whose rough error is within `window` of the lowest."""
    distances, best = pixels // 2, np.inf
    codes = [0][:0]
    for collect in (False, True):
        for block in range(len(sums) * KINDS * 2):
            group = block // (KINDS * 2)
            kind = block // 2 % KINDS
            parity = block % 2
            start, slope = (1 - base, scale) if parity else (base, -scale)
            limit = best + window * collect
            if start + slope * extremes[group, kind, parity] > limit:
                continue
            for lane in range(LANES):
                error = start + slope * sums[group, kind, lane]
                if error > limit:
                    continue
                first = (group // distances * LANES + lane) % pixels
                second = (first + 1 + group % distances) % pixels
                type_ = max(kind - 1, 0)
                for swap in range(2):
                    a, b = (second, first) if swap else (first, second)
                    code = ((b * pixels + a) * TYPES + type_) * 2 + parity
                    dense = code - (b + (a > b)) * TYPES * 2  # without the pairs of a pixel with itself
                    if (kind > 1 or kind == swap) and not used[code // 2] and _is_drawn(dense, total, drawn, key):
                        best = min(best, error)
                        if collect:
                            codes.append(code)
    found = np.empty(len(codes), np.int64)
    for row in range(len(codes)):
        found[row] = codes[row]
    return found


@summing_kernel
def _exact(by_pixel: Pixels, signed: Floats, tests: Ints, sums: Floats) -> None:
    for row in range(len(tests)):
        pair, type_ = divmod(tests[row], TYPES)
        a = by_pixel[pair // len(by_pixel)]
        b = by_pixel[pair % len(by_pixel)]
        # Both sorts of test ask whether a - b lies in a range.
        least, most = (-NEARNESS[type_ - 1], NEARNESS[type_ - 1]) if type_ else (1, 255)
        total = 0.0
        for sample in range(len(signed)):
            difference = np.int64(a[sample]) - np.int64(b[sample])
            total += signed[sample] if (difference >= least) & (difference <= most) else 0.0
        sums[row] = total
