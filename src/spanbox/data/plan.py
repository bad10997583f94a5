"""What a recipe will make, before any pixel is touched: a row for each output, with all its changes in one matrix."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import tally
from spanbox.core.geometry import UNIT_SQUARE, project
from spanbox.core.regions import Regions
from spanbox.core.table import Table, column

BoxRule = Literal["corners", "ellipse"]
_UNIT_CIRCLE = (1 + np.column_stack([np.cos(turn := np.arange(64) * np.pi / 32), np.sin(turn)])) / 2
# Fields that are passed on as they are, and so would be wrong once the pixels move.
_PIXEL_FIELDS = ("segmentation", "keypoints", "num_keypoints", "part", "polygon", "point")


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
            corners = project(matrix, UNIT_SQUARE * self.canvas[:, None])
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
            fields = () if regions.extra is None else filter(None, regions.extra[moves])
            dropped = (name for own in fields for name in own if name in _PIXEL_FIELDS and own[name])
            made = made.noting(tally("key points, run-length masks and parts dropped from pictures that move", dropped))
            moved = _moved(regions[moves], self.matrix, self.canvas, rule)
            order = np.argsort(np.argsort(moves, kind="stable"))
            regions = Regions.join([regions[~moves], moved])[order]
        return replace(made, items=items, regions=regions)


def _moved(regions: Regions, matrices: Floats, canvases: Floats, rule: BoxRule) -> Regions:
    moved = regions.transformed(matrices, canvases, UNIT_SQUARE if rule == "corners" else _UNIT_CIRCLE)
    extra = regions.extra
    if extra is not None:
        extra = objects({k: v for k, v in (fields or {}).items() if k not in _PIXEL_FIELDS} or None for fields in extra)
    canvas = canvases[regions.item]
    return replace(moved, low=moved.low.clip(0, canvas), high=moved.high.clip(0, canvas), extra=extra)
