"""The polygons of many regions in three flat arrays."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, offsets, owners, pieces, ranges
from spanbox.core.shapes import Move, Shapes


@dataclass(frozen=True, eq=False)
class Polygons(Shapes):
    """Each region has any number of closed rings, and each ring some of `points`."""

    points: Floats  # (points, 2)
    ring_sizes: Ints  # points in each ring
    ring_counts: Ints  # rings of each region

    @classmethod
    def from_lists(cls, regions: Sequence[Sequence[Sequence[float]]]) -> Polygons:
        """From a list of rings `[x1, y1, x2, y2, ...]` for each region."""
        rings = list(chain.from_iterable(regions))
        return cls(
            np.frombuffer(b"".join([struct.pack(f"{len(ring)}d", *ring) for ring in rings])).reshape(-1, 2),
            np.fromiter(map(len, rings), np.int64) // 2,
            np.fromiter(map(len, regions), np.int64),
        )

    @classmethod
    def from_corners(cls, corners: Floats) -> Polygons:
        """One ring for each region, from `(rows, points, 2)`."""
        rows, points, _ = corners.shape
        return cls(corners.reshape(-1, 2), np.full(rows, points), np.ones(rows, np.int64))

    @classmethod
    def blank(cls, rows: int) -> Polygons:
        return cls(np.empty((0, 2)), np.empty(0, np.int64), np.zeros(rows, np.int64))

    @classmethod
    def join(cls, parts: Sequence[Polygons]) -> Polygons:
        return cls(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.ring_sizes for part in parts]),
            np.concatenate([part.ring_counts for part in parts]),
        )

    def to_lists(self) -> list[list[list[float]]]:
        rings: list[list[float]] = pieces(self.points.ravel().tolist(), 2 * offsets(self.ring_sizes))
        return pieces(rings, offsets(self.ring_counts))

    def __len__(self) -> int:
        return len(self.ring_counts)

    def __getitem__(self, rows: Array | slice) -> Polygons:
        rings = ranges(offsets(self.ring_counts)[:-1][rows], self.ring_counts[rows])
        points = ranges(offsets(self.ring_sizes)[rings], self.ring_sizes[rings])
        return Polygons(self.points[points], self.ring_sizes[rings], self.ring_counts[rows])

    @property
    def present(self) -> Mask:
        return self.ring_counts > 0

    @property
    def region_of_point(self) -> Ints:
        return np.repeat(owners(self.ring_counts), self.ring_sizes)

    def mapped(self, move: Move) -> Polygons:
        """The same polygons at `move(points, the region of each point)`."""
        return replace(self, points=move(self.points, self.region_of_point))

    def quadrilaterals(self) -> Floats:
        """`(rows, 4, 2)`: the corners of each region that is one ring of four points, and NaN for the others."""
        starts = offsets(self.ring_sizes)[offsets(self.ring_counts)]
        rows = (self.ring_counts == 1) & (np.diff(starts) == 4)
        corners = np.full((len(self), 4, 2), np.nan)
        corners[rows] = self.points[starts[:-1][rows, None] + np.arange(4)]
        return corners

    def sides(self) -> Floats:
        """The step from each point to the next of its ring."""
        return np.asarray(self.points[_following(self.ring_sizes)] - self.points)

    def ring_areas(self) -> Floats:
        ring = owners(self.ring_sizes)
        (x, y), (next_x, next_y) = self.points.T, self.points[_following(self.ring_sizes)].T
        return np.abs(np.bincount(ring, x * next_y - next_x * y, len(self.ring_sizes))) / 2

    def areas(self) -> Floats:
        return np.bincount(owners(self.ring_counts), self.ring_areas(), len(self)).astype(np.float64)

    def clipped(self, limits: Floats, rows: Mask) -> Polygons:
        """Cut the given rows at 0 and at their `limits`, one edge of the picture after the other (Sutherland-Hodgman).

        A ring with nothing inside is dropped.
        """
        points, sizes, region_of_ring = self.points, self.ring_sizes, owners(self.ring_counts)
        was_cut = np.zeros(len(sizes), bool)
        for axis, is_far_edge in product((0, 1), (False, True)):
            ring = owners(sizes)
            region = region_of_ring[ring]
            edge = limits[region, axis] if is_far_edge else np.zeros(len(ring))
            depth = np.where(rows[region], (edge - points[:, axis]) if is_far_edge else points[:, axis], 1)
            if (depth >= 0).all():
                continue
            was_cut[ring[depth < 0]] = True
            following = _following(sizes)
            crosses = np.sign(depth) * np.sign(depth[following]) < 0
            start, end = np.flatnonzero(crosses), following[crosses]
            share = depth[start] / (depth[start] - depth[end])
            crossings = np.empty_like(points)
            crossings[start] = (points[start] + share[:, None] * (points[end] - points[start])).round(3)
            crossings[start, axis] = edge[start]
            kept = np.column_stack([depth >= 0, crosses])
            points = np.stack([points, crossings], 1)[kept]
            sizes = np.bincount(ring, kept.sum(1), len(sizes)).astype(np.int64)
        if not was_cut.any():
            return self
        left = ~was_cut | (Polygons(points, sizes, self.ring_counts).ring_areas() > 1e-9)
        return Polygons(points[left.repeat(sizes)], sizes[left], np.bincount(region_of_ring[left], minlength=len(self)))

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The tight box of each polygon, and the given corners for regions without one."""
        sizes = np.diff(offsets(self.ring_sizes)[offsets(self.ring_counts)])
        starts = offsets(sizes)[:-1][sizes > 0]
        low, high = low.copy(), high.copy()
        low[sizes > 0] = np.minimum.reduceat(self.points, starts)
        high[sizes > 0] = np.maximum.reduceat(self.points, starts)
        return low, high


def _following(ring_sizes: Ints) -> Ints:
    """The next point of each point's ring."""
    bounds = offsets(ring_sizes)
    following = np.arange(1, bounds[-1] + 1)
    following[bounds[1:][ring_sizes > 0] - 1] = bounds[:-1][ring_sizes > 0]
    return following
