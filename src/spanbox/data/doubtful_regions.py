"""Regions that are valid, but likely slips of the hand. Plain NumPy, so that `check` compiles nothing."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import product

import numpy as np

from spanbox.core.arrays import Ints, Mask, factorize
from spanbox.core.regions import SHAPES, Regions

_FEW = 32  # boxes of one item and class that are simply all compared


def repeats(regions: Regions) -> Mask:
    """The rows that equal an earlier one in item, class, corners and shapes."""
    return np.asarray(originals(regions) != np.arange(len(regions)))


def originals(regions: Regions) -> Ints:
    """The first row that equals each one in those ways, which may be itself."""
    keys = np.column_stack([regions.item, regions.label, regions.is_crowd, regions.corners.round(6) + 0.0])
    _, first, kind = np.unique(keys.view(f"V{keys.shape[1] * 8}").ravel(), return_index=True, return_inverse=True)
    if any(getattr(regions, name) for name in SHAPES):  # they are compared only where boxes are equal
        rows = np.flatnonzero(np.bincount(kind)[kind] > 1)
        kind[rows] = len(first) + factorize(list(zip(kind[rows].tolist(), *_shape_keys(regions[rows]), strict=True)))[0]
        _, first, kind = np.unique(kind, return_index=True, return_inverse=True)
    return np.asarray(first[kind])


def region_keys(regions: Regions) -> list[Hashable]:
    """A value for each row that is equal where class, corners, flags and shapes are, whatever the item."""
    table = np.column_stack([regions.label, regions.is_crowd, regions.is_difficult, regions.corners.round(6) + 0.0])
    return list(zip(map(np.ndarray.tobytes, table), *_shape_keys(regions), strict=True))


def _shape_keys(regions: Regions) -> Iterator[Iterable[Hashable]]:
    """For each kind of shape, a value for each row that is equal where the shapes are."""
    if regions.polygons:
        yield (tuple(map(tuple, rings)) for rings in regions.polygons.to_lists())
    if regions.masks:
        yield regions.masks.texts()
    if regions.keypoints:
        yield map(np.ndarray.tobytes, regions.keypoints.points)
    if regions.oriented:
        yield map(np.ndarray.tobytes, np.nan_to_num(regions.oriented.corners))


def specks(boxes: Regions) -> Mask:
    """The boxes with a side of at most two pixels. One of no size is a fault of its own."""
    side = boxes.size.min(1)
    return np.asarray((side > 0) & (side <= 2.001))


def touching(spans: Regions) -> Mask:
    """The spans that start before or just as an earlier one of their item and class ends."""
    cell = _cells(spans)
    # Ranks are exact where times, moved apart by their cell, would round.
    start, end = np.unique(spans.corners.round(6), return_inverse=True)[1].reshape(-1, 2).T + cell * 2 * len(spans)
    order = np.argsort(start, kind="stable")
    found = np.zeros(len(spans), bool)
    found[order[1:]] = start[order[1:]] <= np.maximum.accumulate(end[order])[:-1]
    return found


def doubles(boxes: Regions, iou: float) -> Mask:
    """The boxes whose IoU with an earlier one of their item and class is above `iou`, which is at least 0.9.

    Such a pair has nearly one size and one centre. So boxes are put on grids that scale with their size, and only
    those in one square are compared. Of the grids, each shifted by half a square, one has the pair together.
    """
    found = np.zeros(len(boxes), bool)
    rows = np.flatnonzero(boxes.volume > 0)
    cell, octave, centre = _cells(boxes)[rows], np.log2(boxes.size[rows]), (boxes.low + boxes.high)[rows] / 2
    crowded = np.bincount(cell)[cell] > _FEW
    found[_doubles_by_key(boxes, rows[~crowded], cell[~crowded], iou)] = True
    rows, cell, octave, centre = rows[crowded], cell[crowded], octave[crowded], centre[crowded]
    for size_shift, centre_shift in product(product((0, 0.5), repeat=2), repeat=2):
        scale = np.floor(octave + size_shift)
        square = np.floor(centre / 2 ** (scale - 1) + centre_shift)
        key = cell
        for column in (*scale.T, *square.T):  # squares whose keys collide only cost a comparison
            key = key * 1_000_003 + column.astype(np.int64)
        found[_doubles_by_key(boxes, rows, key, iou)] = True
    return found


def _cells(regions: Regions) -> Ints:
    """A number for each item and class."""
    return np.unique(regions.item * (regions.label.max(initial=0) + 1) + regions.label, return_inverse=True)[1]


def _doubles_by_key(boxes: Regions, rows: Ints, key: Ints, iou: float) -> Ints:
    """Compare each box with the earlier ones of its key, nearest first, until it has found its double."""
    order = np.argsort(key, kind="stable")
    rows, key = rows[order], key[order]
    volume, found = boxes.volume, [np.empty(0, np.int64)]
    waiting, back = np.arange(1, len(rows)), 1
    while len(waiting := waiting[(waiting >= back) & (key[waiting] == key[waiting - back])]):
        a, b = rows[waiting], rows[waiting - back]
        sides = np.minimum(boxes.high[a], boxes.high[b]) - np.maximum(boxes.low[a], boxes.low[b])
        shared = sides.clip(0).prod(1) * (boxes.item[a] == boxes.item[b]) * (boxes.label[a] == boxes.label[b])
        double = shared > iou * (volume[a] + volume[b] - shared)
        found.append(a[double])
        waiting, back = waiting[~double], back + 1
    return np.concatenate(found)
