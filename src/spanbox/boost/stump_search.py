"""The exact search for the pixel comparison of lowest weighted error.

A test's outputs never change, so they are kept as bits, and a round needs one signed weighted sum for each test. Four
samples index a table of 16 rounded partial sums. The rounding has a known bound, so only the few tests within that
bound of the best need an exact sum, and the choice is that of a full search in float64. With many samples the errors
lie so close together that a second pass, over what the rounding left out, is quicker than those sums.

A group holds 32 consecutive pixels, each paired with the one a given distance further on, wrapping around. Neighbouring
groups differ in distance, so they read the same cache lines. The few pairs that this lists twice do no harm.

The samples are taken a band at a time, so that their pixels and tables stay in the cache while all groups pass.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from spanbox.boost.bin_file import NEARNESS
from spanbox.boost.simd import BATCH, KINDS, LANES, PLANES, compare, scan
from spanbox.core.arrays import Array, Floats, Ints, Mask, Pixels
from spanbox.core.jit import inlined, kernel, summing_kernel
from spanbox.runtime.workers import in_shares

TIE = 1e-12
TYPES = 1 + len(NEARNESS)
_TABLE_TOP = 127  # two entries must add up within a byte
_LOOKUPS_PER_ROW = 1.3  # more make the rounding finer; the scan waits for memory, so some are free
_BAND_ROWS = 160  # of eight samples each
_USUAL_CODES = 4096  # room for the stumps near the best; more are listed twice
_CODES_PER_PASS = 4  # for each group: their exact sums take as long as another pass
_TILE = 2 * LANES
_NIBBLE_BITS = (np.arange(16) >> np.arange(4)[:, None] & 1).astype(np.float64)


class Stump(NamedTuple):
    """Pixels are numbered row by row. The fields' order is the order in which ties fall."""

    b: int
    a: int
    type: int
    parity: int


class _Pass(NamedTuple):
    """Each test's total becomes `carry` times itself, plus the entries that it selects in the tables of these rows.

    Its signed sum is then `offset + scale * total`, within `window / 2`.
    """

    rows: Ints
    tables: Pixels
    carry: int
    offset: float
    scale: float
    window: float


class Search:
    """The outputs of all tests on the training images, as far as `memory` bytes hold them."""

    def __init__(self, images: Pixels, labels: Mask, memory: float) -> None:
        flat = images.reshape(len(images), -1)
        self._labels = labels
        self._pixels = flat.shape[1]
        self._by_pixel = np.ascontiguousarray(flat.T)
        bands = -(-len(flat) // (8 * _BAND_ROWS))
        height = -(-len(flat) // (8 * bands))
        self._rows = bands * height
        across = -(-self._pixels // LANES)
        self._distances = self._pixels // 2
        self._tiles = _tiles(_sliced(flat, self._rows), across + self._distances // LANES)
        groups = across * self._distances
        self._sums = np.empty((groups, KINDS, LANES), np.int32)
        self._extremes = np.empty((groups, KINDS, 2), np.int32)
        self._used, self._taken = np.zeros(self._pixels**2 * TYPES, bool), 0
        spare = memory - sum(a.nbytes for a in (flat, self._by_pixel, self._tiles, self._sums, self._used))
        kept = int(np.clip(spare // (self._rows * PLANES * LANES), 0, groups))
        self._bits = _aligned((bands, kept, height, PLANES, LANES))
        in_shares(partial(_fill, self._tiles, self._distances, self._bits), kept)

    def take_best(self, weights: Floats, share: float, random: np.random.Generator) -> Stump | None:
        """The best stump that is not taken yet, among a fresh random `share` of all. `weights` add up to 1."""
        signed = np.where(self._labels, weights, -weights)
        positive = float(weights[self._labels].sum())
        total = self._pixels * (self._pixels - 1) * TYPES * 2
        if self._taken * 2 == total:
            return None
        passes = _passes(signed, self._rows)
        self._add_up(rough := next(passes))
        drawn, codes = max(round(share * total), 1), np.empty(0, np.int64)
        while not len(codes):
            draw = total, drawn, int(random.integers(2**31))
            codes = self._near_best(rough, positive, draw)
        if len(codes) > _CODES_PER_PASS * len(self._sums):
            self._add_up(fine := next(passes))
            codes = self._near_best(fine, positive, draw)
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

    def _add_up(self, pass_: _Pass) -> None:
        bands, kept, height = self._bits.shape[:3]
        band_starts = np.searchsorted(pass_.rows, np.arange(bands + 1) * height)
        lookups = band_starts, pass_.rows % height, pass_.tables, pass_.carry

        def share(first: int, start: int, end: int) -> None:
            sources = self._tiles, self._distances, self._bits, _aligned(self._bits.shape[2:])
            _scan(*sources, *lookups, self._sums, self._extremes, first + start, first + end)

        # Computing a group takes longer than reading one, so each thread gets its share of both sorts.
        for first, count in ((0, kept), (kept, len(self._sums) - kept)):
            in_shares(partial(share, first), count, 16)

    def _near_best(self, pass_: _Pass, positive: float, draw: tuple[int, int, int]) -> Ints:
        """The codes of the eligible stumps whose rough error is within the window of the lowest."""
        state = self._sums, self._extremes, self._pixels, self._used, positive - pass_.offset, pass_.scale, *draw
        _, best = _eligible(*state, np.inf, True, np.empty(0, np.int64))
        codes = np.empty(_USUAL_CODES, np.int64)
        while (count := _eligible(*state, best + pass_.window, False, codes)[0]) > len(codes):
            codes = np.empty(count, np.int64)
        return codes[:count]


def _sliced(flat: Pixels, rows: int) -> Pixels:
    """Of the shape `(rows, 8, pixels)`: each byte holds one bit of one pixel, for eight samples."""
    sliced, bit = np.zeros((rows, 8, flat.shape[1]), np.uint8), np.arange(8, dtype=np.uint8)[:, None]
    for sample in range(8):
        pixels = flat[sample::8, None]
        sliced[: len(pixels)] |= (pixels >> bit & 1) << sample
    return sliced


def _tiles(sliced: Pixels, count: int) -> Pixels:
    """A copy of the 64 pixels from every 32nd on, wrapping around. Any 32 in a row then lie in one cache line."""
    tiles = _aligned((count, len(sliced), 8, _TILE))
    for number, tile in enumerate(tiles):
        sliced.take(np.arange(_TILE) + number * LANES, 2, tile, "wrap")
    return tiles


def _aligned(shape: tuple[int, ...]) -> Pixels:
    """Empty bytes that start on a cache line, so that no vector lies across two."""
    size = math.prod(shape)
    room = np.empty(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].reshape(shape)


def outputs(a: Array, b: Array, type_: int, parity: int) -> Mask:
    result: Mask = a > b if type_ == 0 else np.maximum(a, b) - np.minimum(a, b) <= NEARNESS[type_ - 1]
    return ~result if parity else result


def _passes(signed: Floats, rows: int) -> Iterator[_Pass]:
    """A rough pass, and on request one that refines it."""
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
    row = np.repeat(np.arange(rows), repeats)
    turn = np.arange(len(row)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
    tables = (rounded.reshape(rows, 2, 16)[row] - _TABLE_TOP * turn[:, None, None]).clip(0, _TABLE_TOP)
    yield _bounded(row, tables, 0, floor.sum(), scale, slip)

    finer = int(np.clip(2**31 // (3 * _TABLE_TOP * rows), 1, _TABLE_TOP))  # the totals must fit 32 bits
    rounded = np.rint((slip / scale + 0.5) * finer).clip(0, finer)
    slip -= rounded * scale / finer
    yield _bounded(np.arange(rows), rounded.reshape(rows, 2, 16), finer, floor.sum(), scale / finer, slip)


def _bounded(rows: Ints, tables: Floats, carry: int, floor: float, scale: float, slip: Floats) -> _Pass:
    """`slip` is what the tables leave out of each entry."""
    by_entry = slip.T.copy()  # NumPy reduces long rows much faster than short ones
    low, high = by_entry.min(0).sum(), by_entry.max(0).sum()
    return _Pass(rows, tables.astype(np.uint8), carry, floor + (low + high) / 2, scale, high - low + 1e-9)


@inlined
def _group_bits(tiles: Pixels, distances: int, band: int, group: int, block: Pixels) -> None:
    a = group // distances * LANES
    b = a + 1 + group % distances
    first_line, lines = band * len(block) * 8, tiles.shape[1] * 8
    line_a, line_b = a // LANES * lines + first_line, b // LANES * lines + first_line
    compare(tiles, _TILE, line_a * _TILE, line_b * _TILE + b % LANES, len(block), block)


@kernel
def _fill(tiles: Pixels, distances: int, bits: Pixels, start: int, end: int) -> None:
    for band in range(len(bits)):
        for group in range(start, end):
            _group_bits(tiles, distances, band, group, bits[band, group])


@kernel
def _scan(
    tiles: Pixels,
    distances: int,
    bits: Pixels,
    scratch: Pixels,
    band_starts: Ints,
    rows: Ints,
    tables: Pixels,
    carry: int,
    sums: Array,
    extremes: Array,
    start: int,
    end: int,
) -> None:
    for band in range(len(bits)):
        for group in range(start, end):
            totals = sums[group]
            if band == 0:
                for kind in range(KINDS):
                    for lane in range(LANES):
                        totals[kind, lane] *= carry
            block = bits[band, group] if group < bits.shape[1] else scratch
            if group >= bits.shape[1]:
                _group_bits(tiles, distances, band, group, block)
            for entry in range(band_starts[band], band_starts[band + 1], BATCH):
                scan(block, rows, tables, entry, min(entry + BATCH, band_starts[band + 1]), totals)
            if band == len(bits) - 1:
                for kind in range(KINDS):
                    least = most = totals[kind, 0]
                    for lane in range(LANES):
                        least, most = min(least, totals[kind, lane]), max(most, totals[kind, lane])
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
def _eligible(
    sums: Array,
    extremes: Array,
    pixels: int,
    used: Mask,
    base: float,
    scale: float,
    total: int,
    drawn: int,
    key: int,
    limit: float,
    narrowing: bool,
    codes: Ints,
) -> tuple[int, float]:
    """Count the eligible stumps whose rough error is within `limit`, and list them as far as `codes` reaches.

    With `narrowing`, each lowers the limit to its own error, so that the limit that comes back is the lowest.
    """
    distances, count = pixels // 2, 0
    for group in range(len(sums)):
        for kind in range(KINDS):
            for parity in range(2):
                start, slope = (1 - base, scale) if parity else (base, -scale)
                if start + slope * extremes[group, kind, parity] > limit:
                    continue
                for lane in range(LANES):
                    error = start + slope * sums[group, kind, lane]
                    if error > limit:
                        continue
                    first = (group // distances * LANES + lane) % pixels
                    second = (first + 1 + group % distances) % pixels
                    for swap in range(2):
                        a, b = (second, first) if swap else (first, second)
                        code = ((b * pixels + a) * TYPES + max(kind - 1, 0)) * 2 + parity
                        dense = code - (b + (a > b)) * TYPES * 2  # without the pairs of a pixel with itself
                        if (kind > 1 or kind == swap) and not used[code // 2] and _is_drawn(dense, total, drawn, key):
                            limit = error if narrowing else limit
                            if count < len(codes):
                                codes[count] = code
                            count += 1
    return count, limit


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
