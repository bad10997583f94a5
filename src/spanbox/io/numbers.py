"""Millions of decimal numbers from and to text, with no Python object for each and nothing to compile."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise, starmap
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, offsets, pieces
from spanbox.runtime.workers import in_shares

_BLOCK_BYTES = 1 << 19  # a block's temporary arrays stay in the cache
_BLOCK_ROWS = 1 << 15
_EXACT_DIGITS = 15  # an integer this long and its power of ten are exact, so their quotient rounds as `float` does
_MAY_START_A_NUMBER = np.isin(np.arange(256), list(b"0123456789+-.iI"))  # or `inf`
_POWERS = 10.0 ** np.arange(_EXACT_DIGITS + 1)


@dataclass(frozen=True)
class NumberLines:
    """The words of a text as numbers, NaN where a word is none."""

    data: bytes
    values: Floats
    first: Ints  # each line's first word in `values`, and the end of the last line
    line_ends: Ints

    @cached_property
    def counts(self) -> Ints:
        return np.diff(self.first)

    @cached_property
    def _bounds(self) -> memoryview:
        return np.append(-1, self.line_ends).data  # indexed several times as fast as an array

    def line(self, row: int) -> bytes:
        return self.data[self._bounds[row] + 1 : self._bounds[row + 1]].strip()

    def table(self, rows: Ints, width: int) -> Floats:
        """The first `width` numbers of the given lines."""
        if not len(rows):
            return np.empty((0, width))
        return np.lib.stride_tricks.sliding_window_view(self.values, width)[self.first[rows]]


def parse_numbers(data: bytes) -> NumberLines:
    """Split text at white space and line ends, and read each word as `float` would."""
    if not data.endswith(b"\n"):
        data += b"\n"
    cuts = [0]
    while cuts[-1] < len(data):
        cuts.append(data.find(b"\n", min(cuts[-1] + _BLOCK_BYTES, len(data) - 1)) + 1)
    blocks = list(pairwise(cuts))
    shares = in_shares(lambda start, end: [_parse_block(data, *block) for block in blocks[start:end]], len(blocks))
    values, counts, line_ends = map(np.concatenate, zip(*chain.from_iterable(shares), strict=True))
    return NumberLines(data, values, offsets(counts), line_ends)


def _parse_block(data: bytes, begin: int, end: int) -> tuple[Floats, Ints, Ints]:
    text = np.frombuffer(data, np.uint8, end - begin, begin)
    gaps = np.flatnonzero(text <= 32)
    lengths = np.diff(gaps, prepend=-1) - 1
    ends_line, ends_word = np.flatnonzero(text[gaps] == 10), lengths > 0
    counts = np.diff(ends_line if ends_word.all() else np.cumsum(ends_word)[ends_line] - 1, prepend=-1)
    starts = gaps - lengths
    if not ends_word.all():
        starts, lengths = starts[ends_word], lengths[ends_word]

    # Horner's rule, one character of every word at a time. The few longest words are left to `float`.
    short = np.minimum(lengths, _EXACT_DIGITS + 1).astype(np.uint8)
    width = next((w for w in range(_EXACT_DIGITS) if np.count_nonzero(short > w) * 100 <= len(short)), _EXACT_DIGITS)
    mantissa: Array = np.zeros(len(starts), np.uint32 if width <= 9 else np.int64)
    digits, dots, decimals = np.zeros((3, len(starts)), np.uint8)
    for place in range(width):
        char = text[place:].take(starts, mode="clip")
        inside, digit = short > place, char - np.uint8(48)
        is_digit = ((digit < 10) & inside).view(np.uint8)
        mantissa *= is_digit * np.uint8(9) + np.uint8(1)
        mantissa += digit * is_digit
        digits += is_digit
        decimals += is_digit & dots
        dots += ((char == 46) & inside).view(np.uint8)
    values = mantissa / _POWERS.take(decimals)
    unusual = np.flatnonzero((digits + dots != short) | (dots > 1) | (digits == 0))
    values[unusual] = np.nan
    unusual = unusual[_MAY_START_A_NUMBER[text[starts[unusual]]]]
    words = zip((starts[unusual] + begin).tolist(), lengths[unusual].tolist(), strict=True)
    values[unusual] = [to_float(data[start : start + length]) for start, length in words]
    return values, counts, gaps[ends_line] + begin


def to_float(word: bytes | str) -> float:
    try:
        return float(word)
    except ValueError:
        return float("nan")


class Printed(NamedTuple):
    """A column to print with a fixed number of decimals, or with none in the rows that are `whole`."""

    values: Array
    decimals: int = 0
    whole: Mask | None = None


def format_rows(columns: Sequence[Printed], bounds: Ints) -> list[bytes]:
    """Lines of numbers as `%.Nf` prints them, with single spaces: a text for the rows between each two `bounds`."""
    total = len(columns[0].values)
    blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, total, _BLOCK_ROWS)]
    shares = in_shares(lambda start, end: [_format_block(columns, rows) for rows in blocks[start:end]], len(blocks))
    done = list(chain.from_iterable(shares))
    text = b"".join(part for part, _ in done)
    line_starts = offsets(np.concatenate([np.empty(0, np.int64), *(lengths for _, lengths in done)]))
    return pieces(text, line_starts[bounds])


def _format_block(columns: Sequence[Printed], rows: slice) -> tuple[bytes, Array]:
    """The text, and the length of each line."""
    places: list[Array] = []  # a character of every line each; 0 where a line has none there
    for column, decimals, whole in columns:
        values = column[rows]
        scaled = np.abs(values) * 10.0**decimals
        units = np.rint(scaled)
        # The product's own rounding can carry a value across a half; Python's formatting is exact.
        unsure = np.flatnonzero(np.abs(scaled - units) > 0.499999)
        units[unsure] = [int(f"{abs(value):.{decimals}f}".replace(".", "")) for value in values[unsure].tolist()]
        largest = int(units.max())
        rest: Array = units.astype(np.uint32 if largest < 2**32 else np.uint64)
        shown = np.ones(len(values), np.uint8) if whole is None else (~whole[rows]).view(np.uint8)
        backwards = [np.full(len(values), 32, np.uint8)]
        for place in range(max(len(str(largest)), decimals + 1)):
            higher = rest // 10
            char = (rest - higher * 10).astype(np.uint8) + np.uint8(48)
            if place == decimals and decimals:
                backwards.append(shown * np.uint8(46))
            backwards.append(char * (shown if place < decimals else place == decimals or rest > 0))
            rest = higher
        if (values < 0).any():
            backwards.append((values < 0) * np.uint8(45))
        places += reversed(backwards)
    places[-1][:] = 10
    chars = np.array(places)
    lines = np.ascontiguousarray(chars.T).ravel()
    return lines[lines != 0].tobytes(), (chars != 0).sum(0, np.uint16)


def tidy(values: Floats) -> list[Any]:
    """Nested lists to print: whole numbers as integers, and the rest less the noise that adding a "+1" leaves."""
    values = values.round(10)
    whole = values == np.rint(values)
    mixed = values.astype(object)
    mixed[whole] = values[whole].astype(np.int64).astype(object)
    return list(mixed.tolist())


def gather(records: Sequence[Any], field: str, width: int = 0, dtype: type = np.float64) -> Array:
    """A field of parsed records as a read-only array; `width` is its length if it holds several numbers."""
    values, code = map(attrgetter(field), records), np.dtype(dtype).char
    # `struct` converts numbers about twice as fast as `np.fromiter`.
    if not width:
        return np.frombuffer(struct.pack(f"{len(records)}{code}", *values), dtype)
    return np.frombuffer(b"".join(starmap(struct.Struct(f"{width}{code}").pack, values)), dtype).reshape(-1, width)


@lru_cache(1 << 12)
def typed_value(text: str) -> Any:
    """The number, flag or list that a cell spells, if `text_of` gives the same text back. So `007` stays text."""
    with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
        value = msgspec.json.decode(text)
        if value is not None and not isinstance(value, str) and text_of(value) == text:
            return value
    return text


def text_of(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
