"""The keypoints of many regions in one array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask
from spanbox.core.shapes import Move, Shapes


@dataclass(frozen=True, eq=False)
class Keypoints(Shapes):
    """A point's third value is 0 for unlabelled, 1 for hidden and 2 for visible; or a detection's confidence."""

    points: Floats  # (rows, the most points, 3), with zeros after a region's own
    counts: Ints  # how many each region has, labelled or not

    @classmethod
    def from_array(cls, points: Floats) -> Keypoints:
        return cls(points, np.full(len(points), points.shape[1]))

    @classmethod
    def from_lists(cls, regions: Sequence[Sequence[float]]) -> Keypoints:
        """From `[x1, y1, visibility1, x2, ...]` for each region."""
        counts = np.fromiter(map(len, regions), np.int64, len(regions)) // 3
        points = np.zeros((len(counts), counts.max(initial=0), 3))
        values = np.fromiter(chain.from_iterable(regions), np.float64, 3 * counts.sum())
        points[np.arange(points.shape[1]) < counts[:, None]] = values.reshape(-1, 3)
        return cls(points, counts)

    @classmethod
    def blank(cls, rows: int) -> Keypoints:
        return cls.from_array(np.zeros((rows, 0, 3)))

    @classmethod
    def join(cls, parts: Sequence[Keypoints]) -> Keypoints:
        most = max(part.points.shape[1] for part in parts)
        padded = [np.pad(part.points, [(0, 0), (0, most - part.points.shape[1]), (0, 0)]) for part in parts]
        return cls(np.concatenate(padded), np.concatenate([part.counts for part in parts]))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Array | slice) -> Keypoints:
        return Keypoints(self.points[rows], self.counts[rows])

    @property
    def present(self) -> Mask:
        return self.counts > 0

    @property
    def labelled(self) -> Mask:
        """`(rows, points)`"""
        return self.points[..., 2] > 0

    def mapped(self, move: Move) -> Keypoints:
        """A point that is all zeros has no place, and stays so."""
        points, placed = self.points.copy(), self.points.any(2)
        points[placed, :2] = move(points[placed, :2], np.nonzero(placed)[0])
        return replace(self, points=points)

    def clipped(self, limits: Floats, rows: Mask) -> Keypoints:
        """In the given rows, a point outside the picture becomes unlabelled."""
        places = self.points[..., :2]
        outside = ((places < 0) | (places > limits[:, None])).any(2) & rows[:, None]
        return replace(self, points=np.where(outside[..., None], 0, self.points))

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The box of each region's points, labelled or not, and the given corners for regions without any."""
        places, own = self.points[..., :2], (np.arange(self.points.shape[1]) < self.counts[:, None])[..., None]
        least, most = places.min(1, where=own, initial=np.inf), places.max(1, where=own, initial=-np.inf)
        return np.where(self.present[:, None], least, low), np.where(self.present[:, None], most, high)
