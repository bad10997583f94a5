"""The recipe steps that keep only parts of pictures, and with them only some of the regions."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from spanbox.core.arrays import Floats, Ints, Mask, distinct, owners, ranges, ranks_in_groups
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, require, tally
from spanbox.data.plan import Plan
from spanbox.data.steps import Draw, Range, Share, Step, limit
from spanbox.data.windows import BoxRule, enough_left, reach

_Size = int | tuple[int, int]  # a square's side, or a width and a height
_MOST_TILES = 100_000  # of one picture


class Cut(Step, frozen=True):
    """A region that is cut stays if at least the share `visible` of it is left."""

    visible: Share = 0.3

    def apply(self, plan: Plan, draw: Draw, dataset: Dataset, rule: BoxRule) -> tuple[Plan, tuple[Note, ...]]:
        raise NotImplementedError

    def _with_regions(self, plan: Plan, dataset: Dataset, rule: BoxRule) -> tuple[Plan, Ints]:
        """A plan that was just cut, without the regions that it lost; and the rows that still show a bit of those."""
        assert plan.part is not None
        row, region = plan.contents(dataset)
        low, high = reach(dataset.regions)
        near = ~plan.is_cut[row] | ((high[region] >= plan.part[row, :2]) & (low[region] <= plan.part[row, 2:])).all(1)
        row, region = row[near], region[near]
        anything, enough = enough_left(dataset.regions[region], plan.windows(dataset)[row], self.visible, rule)
        enough |= ~plan.is_cut[row]
        return plan.holding(row[enough], region[enough]), row[anything & ~enough]


class Crop(Cut, frozen=True):
    """A random part: of a `size` in pixels, or with a `share` of each side."""

    size: _Size | None = None
    share: Range | None = None

    def __post_init__(self) -> None:
        if (self.size is None) == (self.share is None):
            raise ValueError("crop takes either `size` or `share`")
        if self.size is not None:
            limit("size", self.size, 1, 32_000)
        if self.share is not None:
            limit("share", self.share, 0.01, 1)

    def apply(self, plan: Plan, draw: Draw, dataset: Dataset, rule: BoxRule) -> tuple[Plan, tuple[Note, ...]]:
        if self.size is None:
            low, high = np.broadcast_to(np.array(self.share), 2)
            size = np.maximum(np.rint(plan.canvas * (low + (high - low) * draw(2))[:, None]), 1)
        else:
            size = np.minimum(plan.canvas, self.size)
        origin = np.floor((plan.canvas - size + 1) * np.column_stack([draw(0), draw(1)]))
        cropped, _ = self._with_regions(plan.cut(origin, size, dataset)[0], dataset, rule)
        lost = _regions_per_row(plan, dataset) - _regions_per_row(cropped, dataset)
        text = f"boxes dropped by crop, which left under {self.visible:.0%} of them or nothing"
        return cropped, tally(text, dataset.items.name[plan.source].repeat(lost))


class Tile(Cut, frozen=True):
    """A grid of parts that `overlap` by a share of their `size`, or from 1 on by that many pixels.

    Of the tiles without regions, the share `empty` is kept. With `all_splits`, the other splits are tiled too.
    """

    size: _Size = 640
    overlap: Annotated[float, Meta(ge=0)] = 0.2
    empty: Share = 1
    all_splits: bool = False

    def __post_init__(self) -> None:
        limit("size", self.size, 1, 32_000)
        if self.overlap >= np.min(self.size):
            raise ValueError("`overlap` must be less than `size`")

    def apply(self, plan: Plan, draw: Draw, dataset: Dataset, rule: BoxRule) -> tuple[Plan, tuple[Note, ...]]:
        parent, origin = self._grid(plan.canvas)
        tiles, shows = plan[parent].cut(origin, np.minimum(plan.canvas[parent], self.size), dataset)
        tiles, slivers = self._with_regions(_numbered(tiles), dataset, rule)
        row, region = tiles.contents(dataset)
        found = distinct(parent[row] * len(dataset.regions) + region) // max(len(dataset.regions), 1)
        lost = _regions_per_row(plan, dataset) - np.bincount(found, minlength=len(plan))
        chance = np.column_stack([draw(number) for number in range(np.bincount(parent).max(initial=1))])
        lucky = chance[parent, ranks_in_groups(parent, len(plan))] < self.empty
        kept: Mask = (np.bincount(row, minlength=len(tiles)) > 0) | (shows & lucky)
        names, share = dataset.items.name[plan.source], f"{self.visible:.0%}"
        return tiles[kept], (
            *tally(f"parts of boxes dropped from tiles that show under {share} of them", names[parent[slivers]]),
            *tally(f"boxes lost, since no tile shows {share} of them", names.repeat(lost)),
            *tally("empty tiles left out", names[parent[~kept]]),
        )

    def _grid(self, canvas: Floats) -> tuple[Ints, Floats]:
        """Each tile's row and origin, line by line. The last of a line moves back, to end where its picture does."""
        size = np.broadcast_to(self.size, 2)
        stride = np.maximum(size - np.rint(self.overlap if self.overlap >= 1 else self.overlap * size), 1)
        last = np.maximum(canvas - size, 0)
        across, down = (np.ceil(last / stride).astype(np.int64) + 1).T
        counts = across * down
        require((counts <= _MOST_TILES).all(), f"tile would cut a picture into over {_MOST_TILES:,}; raise its `size`")
        parent = owners(counts)
        line, place = np.divmod(ranges(np.zeros_like(counts), counts), across[parent])
        return parent, np.minimum(np.column_stack([place, line]) * stride, last[parent])


def _numbered(tiles: Plan) -> Plan:
    """A picture that is its own only tile gets no number."""
    _, picture, counts = np.unique(tiles.source << 32 | tiles.copy, return_inverse=True, return_counts=True)
    return replace(tiles, tile=np.where(counts[picture] > 1, ranks_in_groups(picture, len(counts)) + 1, tiles.tiles))


def _regions_per_row(plan: Plan, dataset: Dataset) -> Ints:
    return np.bincount(plan.contents(dataset)[0], minlength=len(plan))
