"""A format that only passes fields on carries keypoints as one: COCO's list of `x, y, visibility`."""

from dataclasses import replace

import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.keypoints import Keypoints
from spanbox.core.regions import COORDINATE_LIMIT, Regions
from spanbox.io.numbers import tidy


def keypoints_as_fields(regions: Regions) -> Regions:
    if not (keypoints := regions.keypoints):
        return regions
    extra = np.full(len(regions), None, object) if regions.extra is None else regions.extra.copy()
    for row in np.flatnonzero(keypoints.present).tolist():
        own = keypoints.points[row, : keypoints.counts[row]]
        fields = {"keypoints": tidy(own.ravel()), "num_keypoints": int(np.count_nonzero(own[:, 2] > 0))}
        extra[row] = (extra[row] or {}) | fields
    return replace(regions, keypoints=None, extra=extra)


def keypoints_from_fields(regions: Regions) -> Regions:
    """A field of that name which holds anything else stays a field."""
    if regions.extra is None or regions.axes == 1:
        return regions
    listed = [fields.get("keypoints") if fields else None for fields in regions.extra]
    rows = np.fromiter(map(_are_keypoints, listed), bool, len(listed)) & ~regions.has("keypoints")
    if not rows.any():
        return regions
    extra = regions.extra.copy()
    extra[rows] = [{k: v for k, v in own.items() if k not in ("keypoints", "num_keypoints")} for own in extra[rows]]
    lifted = Keypoints.from_lists(objects(listed)[rows].tolist())
    return replace(
        regions, keypoints=(regions.keypoints or Keypoints.blank(len(rows))).replaced(rows, lifted), extra=extra
    )


def _are_keypoints(value: object) -> bool:
    if not isinstance(value, list) or not value or len(value) % 3:
        return False
    return all(type(number) in (int, float) and abs(number) < COORDINATE_LIMIT for number in value)
