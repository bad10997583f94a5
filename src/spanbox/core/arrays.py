"""Array types, and the index arithmetic for groups of unequal length."""

from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]  # coordinates and scores: float32 would move IoUs across thresholds
Ints = NDArray[np.int64]  # every index, so that each kernel compiles once
Mask = NDArray[np.bool_]
Objects = NDArray[np.object_]  # users' ids and names, kept as they came
Pixels = NDArray[np.uint8]


def objects(values: Iterable[object]) -> Objects:
    """A one-dimensional array of the values, whatever they are."""
    return np.fromiter(values, dtype=object)


def offsets(counts: Array | list[int]) -> Ints:
    """Where each group starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners(counts: Array | list[int]) -> Ints:
    """The group of each row: counts of 2, 0, 1 give 0, 0, 2."""
    return np.repeat(np.arange(len(counts)), np.asarray(counts, np.int64))


def ranges(starts: Ints, counts: Ints) -> Ints:
    """`arange(start, start + count)` for each pair, end to end."""
    bounds = offsets(counts)
    rows: Ints = np.repeat(starts - bounds[:-1], counts) + np.arange(bounds[-1])
    return rows


def pieces[Rows: Any](rows: Rows, starts: Ints) -> list[Rows]:
    """Each group's rows, given the `offsets` of the groups."""
    return [rows[start:end] for start, end in pairwise(starts.tolist())]


def batches[Rows: Any](rows: Rows, size: int) -> list[Rows]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def ranks_in_groups(keys: Ints, groups: int) -> Ints:
    """How many earlier rows have each row's key."""
    order, starts = grouped(keys, groups)
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - starts[keys[order]]
    return ranks


def grouped(keys: Ints, groups: int) -> tuple[Ints, Ints]:
    """The stable order that sorts `keys` in `range(groups)`, and each key's offset in that order."""
    narrow = keys.astype(np.uint16) if groups <= 1 << 16 else keys  # NumPy radix-sorts 16-bit keys
    return np.argsort(narrow, kind="stable"), offsets(np.bincount(keys, minlength=groups))


def distinct(values: Ints) -> Ints:
    """`np.unique`, whose hash table is ten times slower than a sort when most values differ."""
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=ordered[:1] - 1) > 0]


def factorize[Key: Hashable](values: list[Key]) -> tuple[Ints, list[Key]]:
    """Each value's index among the distinct values, and those in order of appearance."""
    index = {value: position for position, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(index.__getitem__, values), np.int64, len(values)), list(index)


def by_falling_score(score: Floats) -> Ints:
    """`argsort(-score, kind="stable")`, several times as fast.

    NumPy sorts plain integers with vector instructions, so each row's number replaces the lowest bits of its score.
    """
    row_bits = np.int64((1 << max(len(score) - 1, 1).bit_length()) - 1)
    keys = (0.0 - score).view(np.int64)  # a subtraction, so that 0.0 and -0.0 tie
    keys ^= (keys >> 63) & np.int64(2**63 - 1)
    keys &= ~row_bits
    keys |= np.arange(len(score))
    keys.sort()
    keys &= row_bits
    ranked = score[keys]
    if (ranked[1:] > ranked[:-1]).any():  # scores that differ only in the bits given up; nearly sorted, so quick
        return keys[np.argsort(-ranked, kind="stable")]
    return keys
