"""What every reader is told, and the steps that readers share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, Objects, objects
from spanbox.core.bad_records import BadRecords
from spanbox.core.dataset import Dataset, Items, split_role
from spanbox.core.errors import Note, Place, SpanboxError, StrPath, skip_or_refuse, some, tally
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.regions import COORDINATE_LIMIT, Regions, refuse_many_reversed, reversed_rows, unusable
from spanbox.formats.options import ReadOptions
from spanbox.io.files import read_utf8

CLASS_LIMIT = 1_000_000  # where classes are numbered, and every lower number is a class too


@dataclass(frozen=True, kw_only=True)
class ReadJob(ReadOptions):
    """What a reader is told, and where it accounts for all that it does not put into the data set."""

    details: bool = True  # shapes, extra fields and where the pixels are; scoring needs none of them
    shapes: bool = False  # polygons, masks, keypoints and oriented boxes are wanted even without `details`
    items_only: bool = False  # the regions will not be used, so labels that are missing or unread do no harm
    detections: bool = False  # the file is expected to hold those
    truth: Dataset | None = None  # a folder of detections names its classes by this
    unnamed: bool = False  # they are proposals, which need neither classes nor scores
    box_first: bool = False  # the user has stated the layout, so a row's first four numbers are the box
    bad: BadRecords = field(default_factory=BadRecords)
    notes: list[Note] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # why detections cannot be in the format's own convention

    def count(self, text: str, cases: Iterable[object], *, fault: bool = False) -> None:
        self.notes.extend(tally(text, cases, fault=fault))

    def skip(self, what: str, cases: Sequence[object], path: StrPath | None) -> None:
        """An error that lists all the cases or, with `--skip-bad`, a note that does."""
        self.notes.extend(skip_or_refuse(what, cases, path, self.skip_bad))

    def usable(self, regions: Regions, place: Callable[[int], Place], dropped: Mask | None = None) -> Regions:
        """Every reader's regions pass through here. `dropped` are the rows that it has found bad itself."""
        bad = np.zeros(len(regions), bool) if dropped is None else dropped.copy()
        for rows, cause in unusable(regions):
            bad |= self.bad.among(rows & ~bad, cause, place)
        if regions.score is not None and not self.detections:
            bad |= self.bad.among(*reversed_rows(regions), place)
        elif regions.score is not None:
            with self.doubting():
                refuse_many_reversed(regions, place)
        return regions[~bad] if bad.any() else regions

    @contextmanager
    def doubting(self) -> Iterator[None]:
        """Keep the block's error until the truth has shown whether another convention explains it."""
        try:
            yield
        except SpanboxError as error:
            self.doubts.append(str(error))


def flags(values: Array) -> Mask | None:
    """An optional column of flags, left out when none is set."""
    return values != 0 if values.any() else None


def one_split_each(names: Sequence[str] | Objects, listings: Iterable[tuple[int, str]], job: ReadJob) -> Objects:
    """Each item's split. One that is listed in several stays out of training."""
    splits, leaks = [""] * len(names), []
    caution = {"train": 0, "test": 2}
    for item, split in dict.fromkeys(listings):
        if splits[item] and split:
            leaks.append(names[item])
            split = max(splits[item], split, key=lambda name: caution.get(split_role(name), 1))
        splits[item] = split or splits[item]
    job.count("listed in more than one split, and kept out of training", leaks, fault=True)
    return objects(splits)


def optional(fields: Sequence[dict[str, Any] | None]) -> Objects | None:
    """A column `extra`, left out when no row has any."""
    return objects(fields) if any(fields) else None


def turned(regions: Regions, degrees: Floats, names: Objects, job: ReadJob) -> Regions:
    """Boxes that a tool stored unturned, with an angle clockwise about their centre: oriented, in their upright box."""
    is_sound = (np.abs(regions.corners) < COORDINATE_LIMIT).all(1)  # the others are refused later
    rows = np.isfinite(degrees) & (np.nan_to_num(degrees) % 360 != 0) & is_sound
    if not rows.any():
        return regions
    job.count("boxes with a rotation, read as oriented boxes", names[regions.item[rows]])
    own = regions[rows]
    boxes = OrientedBoxes.from_angles(own.low + own.size / 2, own.size, np.radians(degrees[rows]))
    low, high = regions.low.copy(), regions.high.copy()
    low[rows], high[rows] = boxes.bounds(own.low, own.high)
    oriented = (regions.oriented or OrientedBoxes.blank(len(regions))).replaced(rows, boxes)
    size = np.where(rows[:, None], high - low, regions.size)
    return replace(regions, low=low, high=high, stated_size=size, oriented=oriented)


def oriented_regions(item: Ints, label: Ints, corners: Floats, **columns: Any) -> Regions:
    """From rows of eight numbers."""
    boxes = OrientedBoxes(corners.reshape(-1, 4, 2))
    return Regions(item, label, boxes.corners.min(1), boxes.corners.max(1), oriented=boxes, **columns)


def rectangles(corners: Floats, slack: Floats | float) -> Mask:
    """Which of `(rows, 4, 2)` have diagonals that halve each other and are equally long."""
    off_centre = np.hypot(*(corners[:, ::2].sum(1) - corners[:, 1::2].sum(1)).T)
    first, second = np.hypot(*(corners[:, :2] - corners[:, 2:]).T)
    return np.asarray(np.maximum(off_centre, np.abs(first - second)) <= slack)


def require_sizes(items: Items, what: str) -> None:
    if unknown := items.name[~items.size.all(1)].tolist():
        raise SpanboxError(f"{what} needs image sizes, and those of {some(unknown)} are unknown; give --images")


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


def write_label_files(folder: Path, names: Iterable[str], texts: Iterable[bytes]) -> None:
    """Many small files, whose names may have folders."""
    made = set()
    for name, text in zip(names, texts, strict=True):
        if (parent := name.rpartition("/")[0]) not in made:
            (folder / parent).mkdir(parents=True, exist_ok=True)
            made.add(parent)
        with open(f"{folder}/{name}", "wb") as file:  # noqa: PTH123
            file.write(text)
