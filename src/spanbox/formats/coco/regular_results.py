"""COCO results that are all written alike go straight into columns. Masks differ in length, and so never are."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import Id
from spanbox.core.keypoints import Keypoints
from spanbox.core.regions import Regions
from spanbox.formats.coco.shapes import boxed_by_shapes, oriented_boxes
from spanbox.io.json_records import Block, Irregular, Template


def read_regular(template: Template, id_slots: Sequence[Id]) -> tuple[Regions, list[list[Id]]]:
    """The regions, with the image's and the class's id as `item` and `label`.

    Where those are text, they are positions in the two lists of names, which are otherwise empty.
    """
    slots, room, count = template.record, template.most_records(template.path.stat().st_size), 0
    box, points, corners = _slots_of_shapes(slots)
    # Room that is never written takes no memory.
    ids, score = [np.empty(room, np.int64) for _ in id_slots], np.empty(room)
    low, size, high, keypoints, oriented = (np.empty((room, width)) for width in (2, 2, 2, len(points), len(corners)))
    names: list[dict[Id, int]] = [{}, {}]
    integers = [slot for slot in (slots.image_id, slots.category_id) if isinstance(slot, int)]
    with closing(template.blocks(integers)) as blocks:
        for block in blocks:
            rows, values = slice(count, count := count + len(block.values)), block.values
            score[rows] = values[:, int(slots.score)]
            keypoints[rows], oriented[rows] = values[:, points], values[:, corners]
            for axis in (0, 1):
                low[rows, axis] = values[:, box[axis]] if box else np.nan
                size[rows, axis] = values[:, box[2 + axis]] if box else np.nan
            np.add(low[rows], size[rows], out=high[rows])
            for slot, column, known in zip(id_slots, ids, names, strict=True):
                column[rows] = _id_column(block, slot, known)
    regions = Regions(
        ids[0][:count], ids[1][:count], low[:count], high[:count], score[:count], stated_size=size[:count]
    )
    if points:
        regions = replace(regions, keypoints=Keypoints.from_array(keypoints[:count].reshape(count, -1, 3)))
    if corners:
        regions = replace(regions, oriented=oriented_boxes(oriented[:count]))
    if not box:
        regions = boxed_by_shapes(regions, np.ones(count, bool))
    # An empty name gives way to the id, and a shape without a box is a fault to name.
    if any("" in known for known in names) or (not box and np.isnan(regions.low).any()):
        raise Irregular
    return regions, [list(known) for known in names]


def _slots_of_shapes(slots: Any) -> tuple[list[int], list[int], list[int]]:
    """Of the box, the keypoints and the oriented box."""
    box, points, obb, poly = (
        list(map(int, getattr(slots, name, None) or ())) for name in ("bbox", "keypoints", "obb", "poly")
    )
    corners = obb or poly
    if (
        getattr(slots, "segmentation", None)
        or len(box) not in (0, 4)
        or len(points) % 3
        or len(corners) not in (0, 5, 8)
    ):
        raise Irregular
    return box, points, corners


def _id_column(block: Block, slot: Id, known: dict[Id, int]) -> Floats | Ints:
    if isinstance(slot, int):
        return block.values[:, slot]
    runs, lengths = block.strings(int(slot))
    return np.repeat([known.setdefault(name, len(known)) for name in runs], lengths)
