"""What a recipe will make, before any pixel is touched: a row for each output, with all its changes in one matrix."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, objects
from spanbox.core.dataset import Dataset
from spanbox.core.regions import Regions
from spanbox.core.table import Table, column

BoxRule = Literal["corners", "ellipse"]
_UNIT_CORNERS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
_UNIT_CIRCLE = (1 + np.column_stack([np.cos(turn := np.arange(64) * np.pi / 32), np.sin(turn)])) / 2
_PIXEL_FIELDS = ("segmentation", "keypoints", "num_keypoints")  # passed on as they are, so wrong once pixels move


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Table):
    source: Ints = column(np.int64, required=True)  # the item that it is made from
    copy: Ints = column(np.int64, required=True)  # 0 for the original
    matrix: Floats = column(np.float64, required=True)  # (rows, 3, 3), in continuous coordinates
    canvas: Floats = column(np.float64, required=True)  # (rows, 2)
    angle: Floats = column(np.float64, required=True)  # degrees anticlockwise, for the manifest
    light: Floats = column(np.float64, required=True)  # (rows, 3): gain, bias and the blur's sigma

    @classmethod
    def unchanged(cls, dataset: Dataset, rows: Ints) -> "Plan":
        zeros = np.zeros(len(rows))
        identity = np.tile(np.eye(3), (len(rows), 1, 1))
        light = np.tile([1.0, 0, 0], (len(rows), 1))
        return cls(rows, np.zeros_like(rows), identity, dataset.items.size[rows], zeros, light)

    @property
    def moves(self) -> Mask:
        return np.array((np.abs(self.matrix - np.eye(3)) > 1e-12).any((1, 2)))

    @property
    def changes(self) -> Mask:
        return np.array(self.moves | (self.light != (1, 0, 0)).any(1))

    def then(self, matrix: Floats, canvas: Floats | None = None) -> "Plan":
        """Follow with another transform. Without a `canvas`, one is fitted so that nothing is cut off."""
        if canvas is None:
            corners = project(matrix, _UNIT_CORNERS * self.canvas[:, None])
            low, high = corners.min(1), corners.max(1)
            canvas = np.maximum(np.ceil(high - low - 1e-6), 1)
            shift = np.tile(np.eye(3), (len(self), 1, 1))
            shift[:, :2, 2] = (canvas - low - high) / 2
            matrix = shift @ matrix
        return replace(self, matrix=matrix @ self.matrix, canvas=canvas)

    def labels(self, dataset: Dataset, rule: BoxRule = "corners") -> Dataset:
        """The data set that the plan makes. Items still have their sources' ids, names and paths."""
        made = dataset.take_items(self.source)
        items, regions = replace(made.items, size=self.canvas), made.regions
        if regions.id is not None:
            regions = replace(regions, id=np.where(self.copy[regions.item] > 0, None, regions.id))  # type: ignore[call-overload]
        moves = self.moves[regions.item]
        if moves.any():
            moved = _moved(regions[moves], self.matrix, self.canvas, rule)
            order = np.argsort(np.argsort(moves, kind="stable"))
            regions = Regions.join([regions[~moves], moved])[order]
        return replace(made, items=items, regions=regions)


def linear(*entries: Floats | float) -> Floats:
    """Matrices from the four entries of their linear part, row by row."""
    parts = np.stack(np.broadcast_arrays(*entries), -1).reshape(-1, 2, 2)
    matrix = np.tile(np.eye(3), (len(parts), 1, 1))
    matrix[:, :2, :2] = parts
    return matrix


def project(matrix: Floats, points: Floats) -> Floats:
    """`(rows, points, 2)` through `(rows, 3, 3)`."""
    mapped = points @ matrix[:, :, :2].transpose(0, 2, 1) + matrix[:, None, :, 2]
    return np.divide(mapped[..., :2], mapped[..., 2:])


def homography(canvas: Floats, shifts: Floats) -> Floats:
    """The matrices that move each canvas's four corners by `shifts`, given as shares of its sides."""
    x, y = _UNIT_CORNERS.T
    u, v = (_UNIT_CORNERS + shifts).transpose(2, 0, 1)
    zero, one = np.zeros_like(u), np.ones_like(u)
    for_u = np.stack([x * one, y * one, one, zero, zero, zero, -u * x, -u * y], -1)
    for_v = np.stack([zero, zero, zero, x * one, y * one, one, -v * x, -v * y], -1)
    solved = np.linalg.solve(np.concatenate([for_u, for_v], 1), np.concatenate([u, v], 1)[..., None])
    on_unit = np.concatenate([solved[..., 0], one[:, :1]], 1).reshape(-1, 3, 3)
    width, height = canvas.T
    return np.array(linear(width, 0, 0, height) @ on_unit @ linear(1 / width, 0, 0, 1 / height))


def _moved(regions: Regions, matrices: Floats, canvases: Floats, rule: BoxRule) -> Regions:
    matrix, size = matrices[regions.item], regions.size[:, None]
    corners = project(matrix, regions.low[:, None] + _UNIT_CORNERS * size)
    shape = corners if rule == "corners" else project(matrix, regions.low[:, None] + _UNIT_CIRCLE * size)
    low, high, outline = shape.min(1), shape.max(1), regions.outline
    if outline is not None:
        points = project(matrix[outline.region_of_point], outline.points[:, None])[:, 0]
        outline = replace(outline, points=points.round(3))
        low, high = outline.bounds(low, high)
    area = None
    if regions.area is not None:  # the object grows as its box does, without the slack that turning adds
        a, b = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
        area = (regions.area * np.abs(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) / 2 / regions.volume).round(3)
    extra = regions.extra
    if extra is not None:
        extra = objects({k: v for k, v in (fields or {}).items() if k not in _PIXEL_FIELDS} or None for fields in extra)
    low, high = (corner.round(3).clip(0, canvases[regions.item]) for corner in (low, high))
    return regions.moved(low, high, outline=outline, area=area, extra=extra)
