"""Random numbers that depend on what they are for, and not on when or where they are drawn."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from spanbox.core.arrays import Array, Floats


def keys_of(ids: Iterable[object]) -> NDArray[np.uint64]:
    """A number for each id that is the same in every run."""
    digests = b"".join(hashlib.blake2b(repr(value).encode(), digest_size=8).digest() for value in ids)
    return np.frombuffer(digests, "<u8")


def uniform(seed: int, *keys: Array | int) -> Floats:
    """A number in [0, 1) for each combination of the keys, which broadcast. Each key passes through SplitMix64."""
    state = np.full(1, seed % 2**64, np.uint64)
    for key in (0, *keys):
        state = (state ^ np.asarray(key).astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return (state >> 11).astype(np.float64) * 2.0**-53
