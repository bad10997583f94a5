"""What every reader is told, and the checks that all of them make."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, Mask, Objects, objects
from spanbox.core.dataset import Dataset, split_role
from spanbox.core.errors import Note, StrPath, skip_or_refuse, tally
from spanbox.formats.options import ReadOptions
from spanbox.io.files import read_utf8

CLASS_LIMIT = 1_000_000  # where classes are numbered, and every lower number is a class too


@dataclass(frozen=True, kw_only=True)
class ReadJob(ReadOptions):
    """What a reader is told: the user's options, and what the file is wanted for."""

    details: bool = True  # polygons, extra fields and where the pixels are; scoring needs none of them
    detections: bool = False  # the file is expected to hold those
    truth: Dataset | None = None  # a folder of detections names its classes by this
    unnamed: bool = False  # they are proposals, which need neither classes nor scores

    def skipped(self, what: str, cases: Sequence[object], path: StrPath | None) -> tuple[Note, ...]:
        return skip_or_refuse(what, cases, path, self.skip_bad)


def flags(values: Array) -> Mask | None:
    """An optional column of flags, left out when none is set."""
    return values != 0 if values.any() else None


def one_split_each(names: Sequence[str], listings: Iterable[tuple[int, str]]) -> tuple[Objects, tuple[Note, ...]]:
    """Each item's split. One that is listed in several stays out of training."""
    splits, leaks = [""] * len(names), []
    caution = {"train": 0, "test": 2}
    for item, split in dict.fromkeys(listings):
        if splits[item] and split:
            leaks.append(names[item])
            split = max(splits[item], split, key=lambda name: caution.get(split_role(name), 1))
        splits[item] = split or splits[item]
    return objects(splits), tally("listed in more than one split, and kept out of training", leaks, fault=True)


def other_fields(records: list[dict[str, Any]], known: Sequence[str]) -> list[Any]:
    """What each record holds beside the known fields, or `None`."""
    return [{key: value for key, value in record.items() if key not in known} or None for record in records]


def with_other_fields(records: list[dict[str, Any]], others: Objects | None) -> list[dict[str, Any]]:
    """Put back what `other_fields` took."""
    if others is not None:
        for row in np.flatnonzero(others):
            records[row] = others[row] | records[row]
    return records


def first_json_key(start: bytes, path: Path) -> bytes | None:
    """The first key that tells the JSON formats apart. It may come after a long list."""
    telling = re.compile(rb'"(images|categories|image_id|database|results)"\s*:')
    key = start.startswith(b"{") and (telling.search(start) or telling.search(read_utf8(path)))
    return key[1] if key else None
