"""BSIP's `.bin` model: an int32 count, then 48 little-endian bytes for each round of boosting."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.errors import Place, SpanboxError, StrPath, refuse
from spanbox.io.files import kind_of, read_binary, write_file
from spanbox.io.model_file import is_model_file

ROUND = np.dtype(
    [
        ("a", "<i4", 2),  # row and column
        ("b", "<i4", 2),
        ("alpha", "<f8"),
        ("type", "<i4"),
        ("parity", "<i4"),
        ("train_accuracy", "<f8"),
        ("test_accuracy", "<f8"),
    ]
)
NEARNESS = (5, 10, 25, 50)  # types 1 to 4 test |a - b| <= this; type 0 tests a > b
_SHARE = r"(\d+(?:\.\d+)?(?:e-\d+)?)"


class StandardName(NamedTuple):
    """What BSIP's file name records, since the file itself does not."""

    height: int
    width: int
    rounds: int
    train_share: float
    balanced: bool
    search_share: float

    def __str__(self) -> str:
        size, balanced = f"{self.height}x{self.width}", int(self.balanced)
        return f"model_{size}_{self.rounds}_{self.train_share:g}_{balanced}_{self.search_share:g}.bin"

    @classmethod
    def of(cls, path: StrPath) -> StandardName | None:
        found = re.fullmatch(rf"model_(\d+)x(\d+)_(\d+)_{_SHARE}_([01])_{_SHARE}\.bin(\.gz)?", Path(path).name)
        if found is None:
            return None
        return cls(int(found[1]), int(found[2]), int(found[3]), float(found[4]), found[5] == "1", float(found[6]))


def is_bin_file(path: StrPath) -> bool:
    """A detector may have any name, so the extension alone does not say."""
    return kind_of(path) == ".bin" and not is_model_file(path)


def read_rounds(path: StrPath) -> Array:
    data = read_binary(path)
    count = int.from_bytes(data[:4], "little", signed=True)
    if count < 1 or len(data) != 4 + count * ROUND.itemsize:
        sizes = f"it declares {count:,} rounds of {ROUND.itemsize} bytes, but has {len(data):,} bytes"
        raise SpanboxError(f"is cut off or is not a .bin model: {sizes}", path)
    rounds = np.frombuffer(data, ROUND, offset=4).copy()

    def place(row: int) -> Place:
        return path, f"round {row + 1}"

    corners = np.hstack([rounds["a"], rounds["b"]])
    for bad, cause in (
        (((corners < 0) | (corners > 254)).any(1), "a pixel's row or column is not from 0 to 254"),
        ((rounds["type"] < 0) | (rounds["type"] > len(NEARNESS)), "the type is not from 0 to 4"),
        (~np.isin(rounds["parity"], (0, 1)), "the parity is neither 0 nor 1"),
    ):
        refuse(bad, cause, place)
    # BSIP gives a perfect comparison an infinite alpha, and all that it computes afterwards is meaningless.
    if len(perfect := np.flatnonzero(rounds["alpha"] == np.inf)):
        rounds = rounds[: perfect[0] + 1]
    finite = np.abs(rounds["alpha"]) < 1e100
    refuse(~finite & (rounds["alpha"] != np.inf), "alpha is not a usable number", place)
    rounds["alpha"][~finite] = np.abs(rounds["alpha"][finite]).sum() + 1
    return rounds


def write_rounds(path: StrPath, rounds: Array) -> None:
    write_file(path, len(rounds).to_bytes(4, "little") + rounds.tobytes())
