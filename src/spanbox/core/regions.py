"""Boxes and spans in one table.

Coordinates are continuous and start at 0: `high - low` is the size, and pixel (0, 0) covers 0 to 1 on both axes.
A box has the axes x and y; a span has the one axis of time. Each format adds or removes its own "+1" on the way.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spanbox.core.arrays import Floats, Ints, Mask, Objects, grouped
from spanbox.core.errors import Place, SpanboxError, refuse, require
from spanbox.core.geometry import UNIT_SQUARE, keeps_angles, project, project_each
from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.core.shapes import Move, Shapes
from spanbox.core.table import Table, column

COORDINATE_LIMIT = 1e12
NO_TRACK = -1
SHAPES: dict[str, type[Shapes]] = {
    "polygons": Polygons,
    "masks": Masks,
    "keypoints": Keypoints,
    "oriented": OrientedBoxes,
}
CORNER_NAMES = {2: ("xmin", "ymin", "xmax", "ymax"), 1: ("start", "end")}  # by the number of axes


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
    polygons: Polygons | None = column(None)
    masks: Masks | None = column(None)
    keypoints: Keypoints | None = column(None)
    oriented: OrientedBoxes | None = column(None)
    id: Objects | None = column(object, blank=None)  # the user's own
    extra: Objects | None = column(object, blank=None)  # a dict of the fields that spanbox only passes on
    iou: Floats | None = column(np.float64)  # a proposal's IoU with its best truth
    overlap: Floats | None = column(np.float64)  # the share of a proposal that lies inside that truth
    excused: Mask | None = column(np.bool_)  # a detection that is not false if it matches nothing
    frame: Ints | None = column(np.int64)  # of a box in a video, from 0
    time: Floats | None = column(np.float64, blank=np.nan)  # that frame's own stamp in seconds, or NaN
    track: Ints | None = column(np.int64, blank=NO_TRACK)  # shared by one object's boxes within a video

    def __post_init__(self) -> None:
        super().__post_init__()
        fits = self.low.shape == self.high.shape and self.low.shape[1:] in ((1,), (2,))
        require(fits, "`low` and `high` must have the shape (rows, 2) for boxes, or (rows, 1) for spans")
        flat = self.item.ndim == self.label.ndim == 1 and (self.score is None or self.score.ndim == 1)
        require(flat, "`item`, `label` and `score` must each hold one number for each row")

    @classmethod
    def from_corners(cls, item: ArrayLike, label: ArrayLike, corners: ArrayLike, **columns: Any) -> Regions:
        """From rows of `x1, y1, x2, y2` or of `start, end`. `columns` are the optional ones, such as `score`."""
        shape = "corners must be rows of x1, y1, x2, y2, or of start, end"
        try:
            table = np.asarray(corners, np.float64)
        except (TypeError, ValueError) as error:
            raise SpanboxError(shape) from error
        table = table.reshape(0, 4) if table.shape == (0,) else table
        require(table.shape[1:] in ((2,), (4,)), f"{shape}, but their shape is {table.shape}")
        require(np.isfinite(table).all(), "a coordinate is NaN or infinite")
        return cls.unchecked(item, label, table, **columns)

    @classmethod
    def unchecked(cls, item: Any, label: Any, corners: Floats, **columns: Any) -> Regions:
        """`from_corners` for a reader, which goes on to name the line of any unusable value."""
        axes = corners.shape[1] // 2
        return cls(item, label, corners[:, :axes], corners[:, axes:], **columns)

    @classmethod
    def empty(cls, axes: int, **columns: Any) -> Regions:
        return cls.from_corners(np.empty(0), np.empty(0), np.empty((0, 2 * axes)), **columns)

    @classmethod
    def join_by_item(cls, parts: Iterable[Regions], axes: int) -> Regions:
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
    def is_tracked(self) -> Mask:
        return np.asarray(self._filled("track") != NO_TRACK)

    @property
    def ignored(self) -> Mask:
        """The truths that a detector need not find."""
        return self.is_crowd | self.is_difficult

    @property
    def oriented_or_upright(self) -> OrientedBoxes:
        return (self.oriented or OrientedBoxes.blank(len(self))).filled(self.low, self.high)

    def has(self, shape: str) -> Mask:
        """The rows that have one of `SHAPES`."""
        present: Mask = self._filled(shape).present
        return present

    def without_shapes(self) -> Regions:
        nothing: dict[str, Any] = dict.fromkeys(SHAPES)
        return replace(self, **nothing)

    def moved(self, low: Floats, high: Floats, **columns: Any) -> Regions:
        """The same regions at other corners. Whoever moves a box gives its shapes too."""
        assert all(name in columns for name in SHAPES if getattr(self, name))
        return replace(self, low=low, high=high, stated_size=None, **columns)

    def _mapped_shapes(self, move: Move) -> dict[str, Any]:
        """Those that consist of points."""
        shapes = {"polygons": self.polygons, "keypoints": self.keypoints, "oriented": self.oriented}
        return {name: own and own.mapped(move) for name, own in shapes.items()}

    def scaled(self, factors: Floats) -> Regions:
        """The same regions in another unit. `factors` has a number for each item, or a row of one for each axis.

        Masks are in pixels, whatever the unit.
        """
        factor = factors[self.item] if factors.ndim == 2 else factors[self.item, None]
        shapes = self._mapped_shapes(lambda points, row: (points * factor[row]).round(10))
        area = None if self.area is None else self.area * np.broadcast_to(factor, self.low.shape).prod(1)
        return self.moved(self.low * factor, self.high * factor, area=area, masks=self.masks, **shapes)

    def transformed(self, matrices: Floats, canvases: Floats, outline: Floats = UNIT_SQUARE) -> Regions:
        """Boxes and all their shapes, through the 3 x 3 matrix of their item. Only masks are cut to its canvas.

        A new box is that of its shape. Without one, it encloses `outline`: points given as shares of the old box.
        """
        matrix, origin, size = matrices[self.item], self.low[:, None], self.size[:, None]
        around = project(matrix, origin + outline * size)
        shapes = self._mapped_shapes(lambda points, row: project_each(matrix, row, points).round(3))
        shapes["masks"] = self.masks and self.masks.transformed(matrix, canvases[self.item])
        area = None
        if self.area is not None:  # the object grows as its box does, without the slack that turning adds
            solid = np.where(size > 0, size, 1)  # the box of keypoints may be a line or a point
            growth = OrientedBoxes(project(matrix, origin + UNIT_SQUARE * solid)).areas() / solid[:, 0].prod(1)
            area = (self.area * growth).round(3)
        low, high = around.min(1), around.max(1)
        for name in ("oriented", "masks", "polygons"):  # the last is the most exact
            low, high = shapes[name].bounds(low, high) if shapes[name] else (low, high)
        if self.oriented:
            shapes["oriented"] = shapes["oriented"].squared(~keeps_angles(matrices)[self.item])
        if self.masks and area is not None:
            area = np.where(self.masks.present, shapes["masks"].area, area)
        return self.moved(low.round(3), high.round(3), area=area, **shapes)

    def clipped(self, limits: Floats, rows: Mask) -> Regions:
        """Cut the given rows, with their shapes, to between 0 and each one's row of `limits`.

        A box shrinks to what is left of a shape that was cut, and has no size if nothing is.
        """
        low, high = (np.where(rows[:, None], corner.clip(0, limits), corner) for corner in (self.low, self.high))
        area = self.area
        polygons = self.polygons and self.polygons.clipped(limits, rows)
        quads = self.oriented and self.oriented.as_polygons()
        for whole, left in ((quads, quads and quads.clipped(limits, rows)), (self.polygons, polygons)):
            if whole and left and left is not whole:
                before, after = whole.areas(), left.areas()
                cut = (after < before - 1e-6) | (whole.present & ~left.present)
                least, most = left.bounds(low, low)
                low, high = np.where(cut[:, None], least, low), np.where(cut[:, None], most, high)
                if self.area is not None:
                    area = np.where(cut, (self.area * after / np.maximum(before, 1e-9)).round(3), area)  # type: ignore[arg-type]
        size = np.where(rows[:, None], high - low, self.size)
        return replace(
            self,
            low=low,
            high=high,
            stated_size=size,
            area=None if area is None else np.where(rows, np.minimum(area, size.prod(1)), area),
            polygons=polygons,
            keypoints=self.keypoints and self.keypoints.clipped(limits, rows),
            oriented=self.oriented and self.oriented.clipped(limits, rows),
        )

    def by_item(self, items: int) -> tuple[Regions, Ints]:
        """The regions in the order of their items, and the row at which each item's start."""
        if (self.item[1:] >= self.item[:-1]).all():
            return self, np.searchsorted(self.item, np.arange(items + 1))
        order, starts = grouped(self.item, items)
        return self[order], starts

    def flat_columns(self) -> dict[str, Any]:
        corners = dict(zip(CORNER_NAMES[self.axes], self.corners.T, strict=True))
        single = {name: values for name, values in self.columns().items() if getattr(values, "ndim", 0) == 1}
        return {"item": self.item, "label": self.label} | corners | single

    def _filled(self, name: str) -> Any:
        if name in SHAPES:
            return getattr(self, name) or SHAPES[name].blank(len(self))
        if name == "area":
            return self.object_area
        return self.size if name == "stated_size" else super()._filled(name)


def unusable(regions: Regions) -> Iterator[tuple[Mask, str]]:
    """The rows that no tool could use, with the cause: NaN, infinity, and truths of negative size."""
    extremes = [regions.low.min(initial=0), regions.low.max(initial=0), regions.high.max(initial=0)]
    if not (np.abs(extremes) < COORDINATE_LIMIT).all():
        yield (
            ~np.all(np.abs(regions.corners) < COORDINATE_LIMIT, axis=1),
            "a coordinate is not a number, or far too large",
        )
    if regions.score is None:
        yield reversed_rows(regions)
    else:
        yield ~np.isfinite(regions.score), "the score is not a finite number"


def reversed_rows(regions: Regions) -> tuple[Mask, str]:
    backwards = regions.high < regions.low
    cause = "the box has a negative width or height" if regions.axes == 2 else "the span ends before it starts"
    return backwards[:, 0] | backwards[:, -1], cause


def refuse_many_reversed(detections: Regions, place: Callable[[int], Place]) -> None:
    """Real detectors emit a few when they clip boxes, and those count as false. Many mean another convention."""
    rows, cause = reversed_rows(detections)
    if np.count_nonzero(rows) > 0.01 * len(rows):
        refuse(rows, cause, place)


def checked(regions: Regions, place: Callable[[int], Place]) -> Regions:
    """For regions that were made in memory, so that no reader has seen them."""
    for rows, cause in unusable(regions):
        refuse(rows, cause, place)
    refuse_many_reversed(regions, place)
    return regions
