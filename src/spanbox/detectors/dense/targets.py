"""Label assignment: what each cell of a training picture should say."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask

IGNORED, BACKGROUND = -2, -1
_CLASSIFIED = 12  # the objects of a picture that the classifier learns from
_BOXES = 64
_MIDDLE = 0.3  # of an object's size, to each side of its centre
_NEAR = 0.9  # of a stride: a small object's middle reaches this far, so that it too has several cells
_EVEN = 0.5  # 1 would give every object the same weight, and 0 every cell


class Objects(NamedTuple):
    boxes: Floats
    labels: Ints
    keeps_class: Mask  # a mirror image may be of another class

    @classmethod
    def join(cls, parts: Sequence[Objects]) -> Objects:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def moved(self, x: int, y: int) -> Objects:
        return self._replace(boxes=self.boxes + np.array([x, y, x, y]))


def targets(grid: Array, objects: Objects, random: np.random.Generator) -> dict[str, Array]:
    """Every shape is fixed, which keeps a GPU from waiting."""
    owner, ignored = _assignment(grid, objects)
    answering = np.flatnonzero(owner >= 0)
    owners = owner[answering]
    labels = np.where(ignored, IGNORED, BACKGROUND)
    labels[answering] = objects.labels[owners]
    cell_boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (len(grid), 1))
    cell_boxes[answering] = objects.boxes[owners]
    # A small object has few cells, so each of them counts for more.
    cells_of_owner = np.bincount(owners)[owners]
    weights = np.zeros(len(grid), np.float32)
    weights[answering] = cells_of_owner**-_EVEN

    chance = objects.keeps_class[owners] / cells_of_owner
    chosen, chosen_labels = np.zeros(_CLASSIFIED, np.int64), np.full(_CLASSIFIED, BACKGROUND)
    if chance.any():
        chosen = random.choice(answering, _CLASSIFIED, p=chance / chance.sum())
        chosen_labels = labels[chosen]
    boxes = np.zeros((_BOXES, 4), np.float32)
    boxes[: len(objects.boxes)] = objects.boxes[:_BOXES]
    for_cells = {"cell_labels": labels, "cell_boxes": cell_boxes, "cell_weights": weights}
    return for_cells | {"chosen": chosen, "chosen_labels": chosen_labels, "boxes": boxes}


def _assignment(grid: Array, objects: Objects) -> tuple[Ints, Mask]:
    """Each cell's object or -1, and whether it lies on one that is ignored.

    A cell answers for the nearest object of its level's size whose middle it is in.
    """
    if not len(objects.boxes):
        return np.full(len(grid), -1), np.zeros(len(grid), bool)
    x, y, stride = grid.T
    x1, y1, x2, y2 = objects.boxes.T[:, :, None].astype(np.float32)
    width, height = x2 - x1, y2 - y1
    in_cells = np.sqrt(np.sqrt(width * height) * np.maximum(width, height)) / stride  # a long object counts as larger
    large_enough = (in_cells > 2.5) | (stride == stride[0])
    small_enough = (in_cells <= 7) | (stride == stride[-1])
    across, down = np.abs(x - (x1 + x2) / 2), np.abs(y - (y1 + y2) / 2)
    off_centre = np.maximum(across / _middle(width, stride), down / _middle(height, stride))
    ignored = (objects.labels == IGNORED)[:, None]
    cost = np.where(large_enough & small_enough & ~ignored, off_centre, np.inf)
    inside = (across < width / 2) & (down < height / 2)
    return np.where(cost.min(0) <= 1, cost.argmin(0), -1), np.asarray((inside & ignored).any(0))


def _middle(size: Array, stride: Array) -> Array:
    """Half its extent. It holds at least one cell, and otherwise stays within the object."""
    within = np.minimum(np.maximum(_MIDDLE * size, _NEAR * stride), 0.45 * size)
    return np.asarray(np.maximum(within, stride / 2))
