"""Boxes and spans in one table.

Coordinates are continuous and start at 0: `high - low` is the size, and pixel (0, 0) covers 0 to 1 on both axes.
A box has the axes x and y; a span has the one axis of time. Each format adds or removes its own "+1" on the way.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, Objects, grouped
from spanbox.core.errors import require
from spanbox.core.outlines import Outlines
from spanbox.core.table import Table, column


@dataclass(frozen=True, eq=False, repr=False)
class Regions(Table):
    """One row for each box or span."""

    item: Ints = column(np.int64, required=True)  # index of the image or video
    label: Ints = column(np.int64, required=True)  # index of the class
    low: Floats = column(np.float64, required=True)  # (rows, axes)
    high: Floats = column(np.float64, required=True)
    score: Floats | None = column(np.float64, blank=1.0)
    difficult: Mask | None = column(np.bool_)
    crowd: Mask | None = column(np.bool_)
    area: Floats | None = column(np.float64)  # of the object itself, which decides its size group
    stated_size: Floats | None = column(np.float64)  # as the file gave it: (x + w) - x can differ from w by a bit
    outline: Outlines | None = None
    id: Objects | None = column(object, blank=None)  # the user's own
    extra: Objects | None = column(object, blank=None)  # a dict of the fields that spanbox only passes on
    iou: Floats | None = column(np.float64)  # a proposal's IoU with its best truth
    overlap: Floats | None = column(np.float64)  # the share of a proposal that lies inside that truth

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.low.ndim == 2 and self.low.shape == self.high.shape, "corners must have the shape (rows, axes)")

    @classmethod
    def from_corners(cls, item: Array, label: Array, corners: Array, **columns: Any) -> "Regions":
        """From rows of `x1, y1, x2, y2` or of `start, end`."""
        axes = corners.shape[1] // 2
        return cls(item, label, corners[:, :axes], corners[:, axes:], **columns)

    @classmethod
    def empty(cls, axes: int, **columns: Any) -> "Regions":
        return cls.from_corners(np.empty(0), np.empty(0), np.empty((0, 2 * axes)), **columns)

    @classmethod
    def found_in_turn(cls, parts: Iterable["Regions"], axes: int) -> "Regions":
        """One table of what was found in the first item, in the second, and so on."""
        numbered = (replace(part, item=np.full(len(part), item)) for item, part in enumerate(parts))
        return cls.join([cls.empty(axes, score=np.empty(0)), *numbered])

    @property
    def axes(self) -> int:
        return int(self.low.shape[1])

    @property
    def corners(self) -> Floats:
        return np.hstack([self.low, self.high])

    @property
    def size(self) -> Floats:
        return self.high - self.low if self.stated_size is None else self.stated_size

    @property
    def volume(self) -> Floats:
        """A box's area or a span's length."""
        size = self.size
        return size[:, 0] * size[:, 1] if self.axes == 2 else size[:, 0].copy()

    @property
    def object_area(self) -> Floats:
        return self.volume if self.area is None else self.area

    @property
    def is_crowd(self) -> Mask:
        return np.array(self._filled("crowd"))

    @property
    def is_difficult(self) -> Mask:
        return np.array(self._filled("difficult"))

    @property
    def ignored(self) -> Mask:
        """The truths that a detector need not find."""
        return self.is_crowd | self.is_difficult

    def moved(self, low: Floats, high: Floats, **columns: Any) -> "Regions":
        """The same regions at other corners."""
        return replace(self, low=low, high=high, stated_size=None, **columns)

    def scaled(self, factors: Floats) -> "Regions":
        """The same regions in another unit. `factors` has a number for each item, or a row of one for each axis."""
        factor = factors[self.item] if factors.ndim == 2 else factors[self.item, None]
        return self.moved(self.low * factor, self.high * factor)

    def by_item(self, items: int) -> tuple["Regions", Ints]:
        """The regions in the order of their items, and the row at which each item's start."""
        if (self.item[1:] >= self.item[:-1]).all():
            return self, np.searchsorted(self.item, np.arange(items + 1))
        order, starts = grouped(self.item, items)
        return self[order], starts

    def _filled(self, name: str) -> Any:
        if name == "outline" and self.outline is None:
            return Outlines(np.empty((0, 2)), np.empty(0, np.int64), np.zeros(len(self), np.int64))
        if name == "area":
            return self.object_area
        return self.size if name == "stated_size" else super()._filled(name)
