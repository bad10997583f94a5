"""The polygons of many regions in three flat arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, offsets, owners, pieces, ranges


@dataclass(frozen=True, eq=False)
class Polygons:
    """Each region has any number of closed rings, and each ring some of `points`."""

    points: Floats  # (points, 2)
    ring_sizes: Ints  # points in each ring
    ring_counts: Ints  # rings of each region

    @classmethod
    def from_lists(cls, regions: Sequence[Sequence[Sequence[float]]]) -> "Polygons":
        """From a list of rings `[x1, y1, x2, y2, ...]` for each region."""
        rings = list(chain.from_iterable(regions))
        return cls(
            np.fromiter(chain.from_iterable(rings), np.float64).reshape(-1, 2),
            np.fromiter(map(len, rings), np.int64) // 2,
            np.fromiter(map(len, regions), np.int64),
        )

    @classmethod
    def join(cls, parts: Sequence["Polygons"]) -> "Polygons":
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

    def __getitem__(self, rows: Array | slice) -> "Polygons":
        rings = ranges(offsets(self.ring_counts)[:-1][rows], self.ring_counts[rows])
        points = ranges(offsets(self.ring_sizes)[rings], self.ring_sizes[rings])
        return Polygons(self.points[points], self.ring_sizes[rings], self.ring_counts[rows])

    @property
    def region_of_point(self) -> Ints:
        return np.repeat(owners(self.ring_counts), self.ring_sizes)

    def mapped(self, move: Callable[[Floats, Ints], Floats]) -> "Polygons":
        """The same polygons at `move(points, the region of each point)`."""
        return replace(self, points=move(self.points, self.region_of_point))

    def __bool__(self) -> bool:
        return True  # also without rows, so that `polygons and ...` asks whether there is such a column

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The tight box of each polygon, and the given corners for regions without one."""
        sizes = np.bincount(self.region_of_point, minlength=len(self))
        starts = offsets(sizes)[:-1][sizes > 0]
        low, high = low.copy(), high.copy()
        low[sizes > 0] = np.minimum.reduceat(self.points, starts)
        high[sizes > 0] = np.maximum.reduceat(self.points, starts)
        return low, high
