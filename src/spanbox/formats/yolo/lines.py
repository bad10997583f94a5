"""The lines of many YOLO files at once: a class, then a box or a polygon, and perhaps keypoints and a score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, offsets, owners, ranges
from spanbox.core.errors import Place
from spanbox.core.keypoints import Keypoints
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions
from spanbox.formats.records import ReadJob
from spanbox.io.files import read_utf8
from spanbox.io.numbers import NumberLines, parse_numbers
from spanbox.runtime.progress import tracked


@dataclass(frozen=True)
class LabelLines:
    """A row for each line that is not blank."""

    files: Sequence[str]
    text: NumberLines
    rows: Ints  # in `text`
    item: Ints  # the position of its file
    file_starts: Ints

    @classmethod
    def read(cls, files: Sequence[str], job: ReadJob) -> LabelLines:
        texts = []
        for file in tracked(files, len(files), "Reading labels", job.progress):
            texts.append(read_utf8(file).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + b"\n")
        line_counts = [text.count(b"\n") for text in texts]
        text = parse_numbers(b"".join(texts))
        rows = np.flatnonzero(text.counts)
        return cls(files, text, rows, owners(line_counts)[rows], offsets(line_counts))

    @cached_property
    def counts(self) -> Ints:
        """Of the values after the class."""
        return self.text.counts[self.rows] - 1

    def column(self, at: Ints | int) -> Floats:
        """Each row's value number `at`, where 0 is the class; 0 where it has no such."""
        values = self.text.values.take(self.text.first[self.rows] + at, mode="clip") if len(self.rows) else np.empty(0)
        return np.where((at >= 0) & (at <= self.counts), values, 0)

    def place(self, row: int) -> Place:
        return self.files[self.item[row]], int(self.rows[row] - self.file_starts[self.item[row]] + 1)

    def quoting(self, cause: str) -> Callable[[int], str]:
        return lambda row: f"{cause} {self.text.line(self.rows[row])[:60].decode(errors='replace')!r}"

    def not_numbers(self) -> Mask:
        """The rows with a word that is no finite number."""
        return np.bincount(owners(self.counts + 1)[~np.isfinite(self.text.values)], minlength=len(self.rows)) > 0

    def regions(self, label: Ints, polygon_sizes: Ints, **columns: Any) -> Regions:
        """In shares. A row with a polygon of so many values has its box, and any other has `cx cy w h`."""
        with np.errstate(invalid="ignore", over="ignore"):  # bad rows are found later
            centre, size = (np.column_stack([self.column(at), self.column(at + 1)]) for at in (1, 3))
            low, high, polygons = centre - size / 2, centre + size / 2, None
        if (has := polygon_sizes > 0).any():
            points = self.text.values[ranges(self.text.first[self.rows[has]] + 1, polygon_sizes[has])].reshape(-1, 2)
            polygons = Polygons(points, polygon_sizes[has] // 2, has.astype(np.int64))
            low, high = polygons.bounds(low, high)
        return Regions(self.item, label, low, high, polygons=polygons, **columns)

    def keypoints(self, rows: Mask, points: int, width: int) -> Keypoints:
        """Those after the box, in the given rows. With two numbers for a point, one at 0 or below is unlabelled."""
        values = self.text.table(self.rows[rows], 5 + points * width)[:, 5:].reshape(-1, points, width)
        if width == 2:
            labelled = (values >= 0).all(2, keepdims=True) & values.any(2, keepdims=True)
            values = np.dstack([values * labelled, 2.0 * labelled])
        return Keypoints.blank(len(rows)).replaced(rows, Keypoints.from_array(values))

    def could_be_keypoints(self, counts: Ints) -> bool:
        """Polygons vary in length. Rows of a box and `x y visibility` do not, and their visibility is 0, 1 or 2."""
        if not len(counts) or counts.min() != counts.max() or counts[0] < 7 or (counts[0] - 4) % 3:
            return False
        return all(np.isin(self.column(at), (0, 1, 2)).all() for at in range(7, int(counts[0]) + 1, 3))


def as_oriented(regions: Regions, *, stated: bool) -> Regions:
    """A line of four corners is an oriented box. Unless that is `stated`, it stays a polygon too."""
    corners = (regions.polygons or Polygons.blank(len(regions))).quadrilaterals()
    return replace(regions, oriented=OrientedBoxes(corners), polygons=None if stated else regions.polygons)


def in_pixels(regions: Regions) -> Mask:
    """The rows that cannot be shares of an image."""
    with np.errstate(invalid="ignore", over="ignore"):
        size = regions.high - regions.low
    far_points = regions.keypoints is not None and (np.abs(regions.keypoints.points[..., :2]) > 3).any((1, 2))
    return np.array((size > 2).any(1) | ((size >= 1).all(1) & (regions.high > 3).any(1)) | far_points)
