"""What every reader is told, and the checks that all of them make."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from spanbox.core.arrays import Array, Ints, Mask, Objects, factorize, objects
from spanbox.core.dataset import Dataset, split_role
from spanbox.core.errors import Note, SpanboxError, StrPath, tally
from spanbox.core.regions import Regions
from spanbox.runtime.progress import Progress, silent

COORDINATE_LIMIT = 1e12
CLASS_LIMIT = 1_000_000  # where classes are numbered, and every lower number is a class too
Place = tuple[StrPath, int | str | None]  # a file, and a line or record in it


@dataclass(frozen=True)
class Reading:
    """The options of `load` that a reader may need."""

    media: StrPath | None = None  # the folder of images or videos
    columns: Sequence[str] | None = None
    classes: StrPath | None = None
    time_unit: str = "seconds"  # of a table
    skip_bad: bool = False
    details: bool = True  # outlines, extra fields and where the pixels are; scoring needs none of them
    detections: bool = False  # the file is expected to hold those
    truth: Dataset | None = None  # a folder of detections names its classes by this
    unnamed: bool = False  # they are proposals, which need neither classes nor scores
    progress: Progress = silent

    def skipped(self, what: str, cases: Sequence[object], path: StrPath | None) -> tuple[Note, ...]:
        return skip_or_refuse(what, cases, path, self.skip_bad)


def skip_or_refuse(what: str, cases: Sequence[object], path: StrPath | None, skip_bad: bool) -> tuple[Note, ...]:
    """An error that lists all the bad cases or, with `skip_bad`, a note that does."""
    if cases and not skip_bad:
        listed = "".join(f"\n  {case}" for case in dict.fromkeys(cases))
        raise SpanboxError(f"{what}: {len(cases):,} (--skip-bad goes on without them){listed}", path)
    return tally(what, cases, fault=True, shown=None)


def refuse(bad: Mask | np.bool_, cause: str | Callable[[int], str], place: Callable[[int], Place]) -> None:
    """Raise for the first bad row."""
    if bad.any():
        row, count = int(bad.argmax()), int(bad.sum())
        others = f" ({count - 1:,} more like it)" if count > 1 else ""
        raise SpanboxError((cause if isinstance(cause, str) else cause(row)) + others, *place(row))


def checked(regions: Regions, place: Callable[[int], Place]) -> Regions:
    """Refuse what no tool could use: NaN, infinity and negative sizes."""
    sane = len(regions) == 0 or (regions.low.min() > -COORDINATE_LIMIT and regions.high.max() < COORDINATE_LIMIT)
    if not sane or (regions.high < regions.low).any():
        refuse(~(np.abs(regions.corners) < COORDINATE_LIMIT).all(1), "a coordinate is NaN or far too large", place)
        reverse = "the box has a negative width or height" if regions.axes == 2 else "the span ends before it starts"
        inside_out = (regions.high < regions.low).any(1)
        # Real detectors emit a few when they clip boxes, and those count as false. Many mean another convention.
        if regions.score is None or inside_out.mean() > 0.01:
            refuse(inside_out, reverse, place)
    if regions.score is not None:
        refuse(~np.isfinite(regions.score), "the score is not a finite number", place)
    return regions


def class_name(text: str) -> str:
    """On one line, as files of class names need it, and with accents in one form."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def numbered_classes(names: list[str], declared: Sequence[str] | None = None) -> tuple[Ints, tuple[str, ...]]:
    """Each name's index among the declared classes (-1 if it is not), or else among the sorted names."""
    codes, distinct = factorize(names)
    distinct = list(map(class_name, distinct))
    classes = tuple(sorted(set(distinct)) if declared is None else declared)
    position = {name: label for label, name in enumerate(classes)}
    return np.array([position.get(name, -1) for name in distinct], np.int64)[codes], classes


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


def lost(regions: Regions, target: str, *columns: str) -> tuple[Note, ...]:
    """Count what a format cannot hold."""
    counts = {
        "outline": ("outlines", 0 if regions.outline is None else np.count_nonzero(regions.outline.ring_counts)),
        "extra": ("regions' other fields", 0 if regions.extra is None else np.count_nonzero(regions.extra)),
        "difficult": ("difficult flags", regions.is_difficult.sum()),
        "crowd": ("crowds, which were left out", regions.is_crowd.sum()),
        "score": ("scores", 0 if regions.score is None else len(regions)),
    }
    return tuple(Note(f"{target} cannot hold {counts[c][0]}", int(counts[c][1])) for c in columns if counts[c][1])
