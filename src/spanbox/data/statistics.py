"""Counts for each class, size, split and kind of shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spanbox.core.arrays import distinct
from spanbox.core.errors import Note, StrPath
from spanbox.core.options import with_help_of
from spanbox.core.regions import SHAPES
from spanbox.core.results import Result, counted, markdown_table
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.runtime.progress import Progress, silent

# Areas for boxes, as COCO has them, and seconds for spans.
_SIZES = {2: {"small": 0, "medium": 32**2, "large": 96**2}, 1: {"under 2 s": 0, "2 to 30 s": 2, "over 30 s": 30}}


@dataclass(frozen=True)
class Counts:
    items: int
    regions: int
    sizes: dict[str, int]


@dataclass(frozen=True)
class ClassCounts(Counts):
    splits: dict[str, int]


@dataclass(frozen=True)
class Stats(Counts, Result):
    nouns: tuple[str, str]
    backgrounds: int
    splits: dict[str, Counts]
    classes: dict[str, ClassCounts]
    notes: tuple[Note, ...] = ()
    shapes: dict[str, int] = field(default_factory=dict)  # the regions with each kind that occurs
    labelled_keypoints: int = 0

    def to_json(self) -> dict[str, Any]:
        occurs = {"nouns": False, "shapes": self.shapes, "labelled_keypoints": "keypoints" in self.shapes}
        return {key: value for key, value in super().to_json().items() if occurs.get(key, True)}

    def records(self) -> list[dict[str, Any]]:
        items, regions = self.nouns
        return [
            {"class": name, items: c.items, regions: c.regions} | c.sizes | c.splits for name, c in self.classes.items()
        ]

    def __str__(self) -> str:
        header = [noun.capitalize() for noun in (*self.nouns, *self.sizes)]
        splits = [[name, c.items, c.regions, *c.sizes.values()] for name, c in (*self.splits.items(), ("all", self))]
        classes = [
            [name, c.items, c.regions, *c.sizes.values(), *c.splits.values()] for name, c in self.classes.items()
        ]
        empty = counted({self.nouns[0]: self.backgrounds})
        return (
            f"{markdown_table(['Split', *header], splits)}\n\n"
            f"{markdown_table(['Class', *header, *self.splits], classes)}\n\n"
            f"{counted({'classes': len(self.classes)})}; {empty} without {self.nouns[1]}{self._shapes_line()}"
        )

    def _shapes_line(self) -> str:
        words = {
            "polygons": "polygons",
            "masks": "a mask",
            "keypoints": f"keypoints ({counted({'points': self.labelled_keypoints})} labelled)",
            "oriented": "an oriented box",
        }
        counts = ", ".join(f"{count:,} with {words[name]}" for name, count in self.shapes.items())
        return counts and f"\nOf {counted({self.nouns[1]: self.regions})}: {counts}"


@with_help_of(ReadOptions)
def stats(
    data: Data,
    *,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Stats:
    """Count a data set's items and regions. No image is opened, unless the format holds no sizes."""
    reading = ReadOptions.among(locals())
    dataset = read_dataset(data, reading, in_frames=True)
    regions = dataset.regions
    sizes = _SIZES[dataset.axes]
    count = len(dataset.classes)
    size = np.searchsorted(list(sizes.values())[1:], regions.object_area, side="right")

    def by_size(counts: np.ndarray) -> dict[str, int]:
        return dict(zip(sizes, counts.tolist(), strict=True))

    splits, per_split = {}, {}
    for split in dataset.splits if any(dataset.splits) else ():
        inside, name = dataset.items.split == split, split or "(none)"
        rows = inside[regions.item]
        splits[name] = Counts(int(inside.sum()), int(rows.sum()), by_size(np.bincount(size[rows], minlength=3)))
        per_split[name] = np.bincount(regions.label[rows], minlength=count).tolist()
    cells = np.bincount(regions.label * 3 + size, minlength=count * 3).reshape(-1, 3)
    items = np.bincount(distinct(regions.item * count + regions.label) % max(count, 1), minlength=count)
    by_class = {
        name: ClassCounts(
            int(items[c]), int(cells[c].sum()), by_size(cells[c]), {s: n[c] for s, n in per_split.items()}
        )
        for c, name in enumerate(dataset.classes)
    }
    empty = int((dataset.regions_per_item() == 0).sum())
    shapes = {name: int(regions.has(name).sum()) for name in SHAPES if getattr(regions, name)}
    return Stats(
        len(dataset.items),
        len(regions),
        by_size(cells.sum(0)),
        dataset.nouns,
        empty,
        splits,
        by_class,
        dataset.notes,
        shapes={name: count for name, count in shapes.items() if count},
        labelled_keypoints=int(regions.keypoints.labelled.sum()) if regions.keypoints else 0,
    )
