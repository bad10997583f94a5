"""Oriented boxes, by their four corners."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from spanbox.core.arrays import Array, Floats, Mask
from spanbox.core.geometry import UNIT_SQUARE, linear, project, project_each
from spanbox.core.polygons import Polygons
from spanbox.core.shapes import Move, Shapes


@dataclass(frozen=True, eq=False)
class OrientedBoxes(Shapes):
    """The corners go round in either direction. DOTA's are not quite rectangles, and are kept as they are."""

    corners: Floats  # (rows, 4, 2), NaN for a region without one

    @classmethod
    def from_angles(cls, centre: Floats, size: Floats, radians: Floats) -> OrientedBoxes:
        """Boxes that are turned clockwise about their centres."""
        cos, sin = np.cos(radians).round(15), np.sin(radians).round(15)
        turned = project(linear(cos, -sin, sin, cos), (UNIT_SQUARE - 0.5) * size[:, None])
        return cls((turned + centre[:, None]).round(10))

    @classmethod
    def upright(cls, low: Floats, high: Floats) -> OrientedBoxes:
        return cls(np.where(UNIT_SQUARE > 0, high[:, None], low[:, None]))

    @classmethod
    def blank(cls, rows: int) -> OrientedBoxes:
        return cls(np.full((rows, 4, 2), np.nan))

    @classmethod
    def join(cls, parts: Sequence[OrientedBoxes]) -> OrientedBoxes:
        return cls(np.concatenate([part.corners for part in parts]))

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, rows: Array | slice) -> OrientedBoxes:
        return OrientedBoxes(self.corners[rows])

    @property
    def present(self) -> Mask:
        return np.asarray(~np.isnan(self.corners[:, 0, 0]))

    def filled(self, low: Floats, high: Floats) -> OrientedBoxes:
        """With the upright box for each region that has no oriented one."""
        return OrientedBoxes(np.where(np.isnan(self.corners), self.upright(low, high).corners, self.corners))

    def as_polygons(self) -> Polygons:
        present = self.present
        return Polygons(self.corners[present].reshape(-1, 2), np.full(present.sum(), 4), present.astype(np.int64))

    def areas(self) -> Floats:
        first, second = self.corners[:, 2] - self.corners[:, 0], self.corners[:, 3] - self.corners[:, 1]
        return np.asarray(np.abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2)

    def mapped(self, move: Move) -> OrientedBoxes:
        return OrientedBoxes(move(self.corners.reshape(-1, 2), np.arange(len(self)).repeat(4)).reshape(-1, 4, 2))

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Each one's upright box, and the given corners for regions without one."""
        corners = self.filled(low, high).corners.transpose(1, 0, 2)
        return reduce(np.minimum, corners), reduce(np.maximum, corners)

    def squared(self, rows: Mask) -> OrientedBoxes:
        """The given rows as rectangles again, as after a shear: the smallest that has one of their sides."""
        own = self[rows & self.present]
        candidates = [own._around(own.as_polygons(), side) for side in range(4)]
        smallest = np.argmin([candidate.areas().round(6) for candidate in candidates], 0)
        corners = self.corners.copy()
        corners[rows & self.present] = np.array([each.corners for each in candidates])[smallest, np.arange(len(own))]
        return OrientedBoxes(corners)

    def clipped(self, limits: Floats, rows: Mask) -> OrientedBoxes:
        """The given rows, at the same angle, around what is left of them inside the picture. A corner may stick out."""
        cut = rows & ((self.corners < 0) | (self.corners > limits[:, None])).any((1, 2))
        return self.shrunk(self.as_polygons().clipped(limits, cut), cut)

    def shrunk(self, polygons: Polygons, rows: Mask) -> OrientedBoxes:
        """The given rows, at the same angle, around their `polygons`."""
        corners = self.corners.copy()
        corners[rows] = self[rows]._around(polygons[rows], 0).corners
        return OrientedBoxes(corners)

    def _around(self, polygons: Polygons, side: int) -> OrientedBoxes:
        """The rectangles around `polygons` that lie along one of the boxes' sides, with corners in the same order."""
        own = np.roll(self.corners, -side, 1)
        along, inwards = own[:, 1] - own[:, 0], own[:, 2:].mean(1) - own[:, 0]
        angle = np.arctan2(along[:, 1], along[:, 0])
        cos, sin = np.cos(angle), np.sin(angle)
        handedness = np.where(cos * inwards[:, 1] - sin * inwards[:, 0] < 0, -1, 1)
        straighten = linear(cos, sin, -sin * handedness, cos * handedness)
        straight = polygons.mapped(lambda points, row: project_each(straighten, row, points))
        nothing = np.full((len(self), 2), np.nan)
        upright = self.upright(*straight.bounds(nothing, nothing))
        return OrientedBoxes(np.roll(project(straighten.transpose(0, 2, 1), upright.corners), side, 1).round(3))
