"""Read a long JSON list straight into columns, on all cores.

A program writes every record in the same way, so the first one is a template: fixed text, with a slot for each number
and string. A kernel holds every record against it. Anything else raises `Irregular`, and is left to msgspec.
"""

import re
import sys
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Pixels, batches, offsets
from spanbox.core.jit import inlined, kernel
from spanbox.io.files import JSON_ERRORS, opened
from spanbox.runtime.workers import pool

_BLOCK_BYTES, _LONGEST_RECORD = 1 << 20, 1 << 14
_FIRST_RECORD = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r\n]*\[[ \t\r\n]*(\{.*?\})([ \t\r\n]*,[ \t\r\n]*)\{", re.DOTALL)
_KEY_OR_VALUE = re.compile(rb'"(?:[^"\\]|\\.)*"(\s*:)?|-?\d[\d.eE+-]*')
_WORD_BYTES = 8  # fixed text is compared so many bytes at a time
_SPACE = b" \t\r\n"
_NUMBER, _INTEGER, _STRING = range(3)
_MINUS, _PLUS, _POINT, _ZERO, _QUOTE, _BACKSLASH, _BLANK, _E = b'-+.0"\\ e'
_EXACT = 2**53  # whole numbers up to here are floats, as are the powers of ten up to the 22nd
_ROOM_FOR_A_DIGIT = 10**17
_POWERS = np.array([(float(10**power), 10**power - int(float(10**power))) for power in range(64)], np.float64)
_ONE = np.uint64(1)  # unsigned positions spare Numba's test for negative ones


class Irregular(Exception):
    """The list is not of this plain kind. It may still be sound."""


class Block(NamedTuple):
    text: bytes
    values: Floats  # (records, slots); for a string, where its text first stands in a run of equal ones

    def strings(self, slot: int) -> tuple[list[str], Ints]:
        """The strings of a slot's runs, and the length of each run."""
        starts, lengths = np.unique(self.values[:, slot].astype(np.int64), return_counts=True)
        try:
            return [self.text[start : self.text.index(b'"', start)].decode() for start in starts.tolist()], lengths
        except UnicodeDecodeError as error:
            raise Irregular from error


@dataclass(frozen=True)
class Template:
    path: Path
    record: Any  # the first record, with each value replaced by the number of its slot; a string's is a string
    texts: list[bytes]  # before each slot, and after the last up to the next record
    kinds: list[int]
    separator: bytes
    offset: int  # of the first record in the file

    @classmethod
    def of(cls, path: Path, shape: type) -> Template:
        """That of a file whose records msgspec would read as `shape`."""
        with opened(path) as file:
            if not (found := _FIRST_RECORD.match(file.read(_LONGEST_RECORD))):
                raise Irregular
        first, separator = found.groups()
        texts: list[bytes] = []
        kinds: list[int] = []
        numbered, done = b"", 0
        for value in (token for token in _KEY_OR_VALUE.finditer(first) if not token[1]):
            is_string = value[0].startswith(b'"')
            texts.append(first[done : value.start() + is_string])
            numbered += b"%s%d" % (texts[-1], len(kinds))
            kinds.append(_STRING if is_string else _NUMBER)
            done = value.end() - is_string
        try:
            record: Any = msgspec.json.decode(numbered + first[done:], type=shape)
        except JSON_ERRORS as error:
            raise Irregular from error
        return cls(path, record, [*texts, first[done:] + separator], kinds, separator, found.start(1))

    def most_records(self, size: int) -> int:
        """In so many bytes."""
        return size // sum(map(len, self.texts)) + 1

    def blocks(self, integers: Collection[int]) -> Generator[Block]:
        """All records, in order. The slots in `integers` must hold those."""
        chunks = [batches(text, _WORD_BYTES) for text in self.texts]
        starts = offsets(list(map(len, chunks))).astype(np.uint64)
        fixed = np.array([_word_mask_and_length(chunk) for text in chunks for chunk in text], np.uint64)
        kinds = np.array([_INTEGER if slot in integers else kind for slot, kind in enumerate(self.kinds)])

        def parsed(piece: tuple[bytes, int]) -> Block:
            text, end = piece
            values = np.empty((self.most_records(end), len(kinds)))
            words = np.ndarray(end, np.uint64, text, strides=1)  # one from every byte on
            count = _parse(np.frombuffer(text, np.uint8), words, fixed, starts, kinds, _POWERS, values)
            if count < 0:
                raise Irregular
            return Block(text, values[:count])

        with opened(self.path) as file, pool() as parsers:
            yield from parsers.map(parsed, self._pieces(file))

    def _pieces(self, file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
        """Texts, and where their whole records end. A word or more follows, which starts with a brace."""
        file.seek(self.offset)
        while len(text := file.read(_BLOCK_BYTES)) == _BLOCK_BYTES:
            if (joint := text.rfind(self.texts[-1] + self.texts[0], 0, -_WORD_BYTES)) < 0:
                raise Irregular
            yield text, (end := joint + len(self.texts[-1]))
            file.seek(end - len(text), 1)
        if not (text := text.rstrip(_SPACE)).endswith(b"]"):
            raise Irregular
        text = text[:-1].rstrip(_SPACE) + self.separator
        yield text + b"{" * _WORD_BYTES, len(text)


def _word_mask_and_length(chunk: bytes) -> list[int]:
    word, mask = (int.from_bytes(own.ljust(_WORD_BYTES, b"\0"), sys.byteorder) for own in (chunk, b"\xff" * len(chunk)))
    return [word, mask, len(chunk)]


@inlined
def _digit(text: Pixels, at: Any) -> int:
    """Its value, or 10 and more for any other character."""
    return (int(text[at]) - _ZERO) & 0xFF


@inlined
def _halves(value: float) -> tuple[float, float]:
    """Two numbers of 26 bits that add up to it, so that their products are exact."""
    spread = value * 134217729.0
    high = spread - (spread - value)
    return high, value - high


@inlined
def _quotient(digits: int, power: float, rest_of_power: float) -> float:
    """The float nearest to `digits / (power + rest_of_power)`, or NaN if that is too close to call."""
    rounded = float(digits)
    rough = rounded / power
    product = rough * power
    (a, b), (c, d) = _halves(rough), _halves(power)
    rest_of_product = ((a * c - product) + a * d + b * c) + b * d
    remainder = (rounded - product) - rest_of_product + (digits - int(rounded)) - rough * rest_of_power
    correction = remainder / power
    nearest = rough + correction * (1 - 1e-13)
    return nearest if nearest == rough + correction * (1 + 1e-13) else np.nan


@inlined
def _number(text: Pixels, at: Any, is_integer: bool, powers: Floats) -> tuple[float, Any]:
    """The number that starts here and where it ends, or NaN if it is against JSON's grammar or unusual."""
    is_negative = text[at] == _MINUS
    start = at = at + np.uint64(is_negative)
    digits = decimals = 0
    while _digit(text, at) < 10 and digits < _ROOM_FOR_A_DIGIT:  # a digit that is left over will not fit the template
        digits, at = 10 * digits + _digit(text, at), at + _ONE
    if at == start or (text[start] == _ZERO and at > start + _ONE) or (is_integer and digits > _EXACT):
        return np.nan, at
    if text[at] == _POINT and not is_integer:
        at += _ONE
        while _digit(text, at) < 10 and digits < _ROOM_FOR_A_DIGIT:
            digits, decimals, at = 10 * digits + _digit(text, at), decimals + 1, at + _ONE
        if decimals == 0:
            return np.nan, at
    if text[at] | 0x20 == _E and not is_integer:
        sign = text[at + _ONE]
        start = at = at + _ONE + np.uint64((sign == _MINUS) | (sign == _PLUS))
        exponent = 0
        while _digit(text, at) < 10 and exponent < 100:
            exponent, at = 10 * exponent + _digit(text, at), at + _ONE
        decimals += exponent if sign == _MINUS else -exponent
        if at == start:
            return np.nan, at
    if not 0 <= decimals < len(powers):
        return np.nan, at
    power, rest = powers[decimals, 0], powers[decimals, 1]
    value = digits / power if digits <= _EXACT and rest == 0 else _quotient(digits, power, rest)
    return -value if is_negative else value, at


@inlined
def _string(text: Pixels, at: Any, end: Any, previous: float) -> tuple[float, Any]:
    """Where this string starts, or the `previous` one if that is the same; and its closing quote, or an escape."""
    start, twin, is_same = at, np.uint64(max(previous, 0.0)), previous >= 0
    while at < end and text[at] != _QUOTE and text[at] != _BACKSLASH and text[at] >= _BLANK:
        is_same &= text[at] == text[twin]
        at, twin = at + _ONE, twin + _ONE
    return previous if is_same and text[twin] == _QUOTE else float(start), at


@kernel
def _parse(text: Pixels, words: Array, fixed: Array, starts: Array, kinds: Ints, powers: Floats, values: Floats) -> int:
    """Fill a row of `values` for each record within `words`. How many there are, or -1 if one is irregular."""
    at, end, count = np.uint64(0), np.uint64(len(words)), 0
    while at < end:
        for slot in range(len(kinds) + 1):
            for chunk in range(starts[slot], starts[slot + 1]):
                if at + fixed[chunk, 2] > end or words[at] & fixed[chunk, 1] != fixed[chunk, 0]:
                    return -1
                at += fixed[chunk, 2]
            if slot == len(kinds):
                break
            if kinds[slot] == _STRING:
                value, at = _string(text, at, end, values[count - 1, slot] if count else -1.0)
            else:
                value, at = _number(text, at, kinds[slot] == _INTEGER, powers)
            if value != value:
                return -1
            values[count, slot] = value
        count += 1
    return count
