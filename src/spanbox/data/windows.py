"""What is left of regions when pictures are cut.

A cut is the matrix that takes what it keeps of a source onto the unit square. After other steps, that can be any
convex quadrilateral. So regions are cut where they lie in the source, and then need only the pixels' one matrix.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from spanbox.core.arrays import Floats, Mask
from spanbox.core.geometry import UNIT_SQUARE, linear, project_each
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions

BoxRule = Literal["corners", "ellipse", "oriented"]
_UNIT_CIRCLE = (1 + np.column_stack([np.cos(turn := np.arange(64) * np.pi / 32), np.sin(turn)])) / 2
_SIDES_OF_SQUARE = np.array([[1.0, 0, 0], [0, 1, 0], [-1, 0, 1], [0, -1, 1]])
_NOISE = 1e-9  # as a share of a window's side
_TRACE = 1e-6  # a share of a region that only rounding gives
_FINE = 1e7  # polygons are cut on a square of this side, since their crossings are rounded
_HAIR = 1e-5  # pixels on each side of a point or a line, so that shares of it can be told


def onto_square(size: Floats) -> Floats:
    """The cuts that keep canvases of these sizes whole."""
    return linear(1 / size[:, 0], 0, 0, 1 / size[:, 1])


def sides_of(cuts: Floats) -> Floats:
    """From `(rows, cuts, 3, 3)`, the lines `(rows, sides, 3)` for which `a x + b y + c >= 0` inside."""
    return np.reshape(_SIDES_OF_SQUARE @ cuts, (len(cuts), 4 * cuts.shape[1], 3))


def cut_polygons(polygons: Polygons, cuts: Floats) -> Polygons:
    """Each row's polygon after all of its `cuts`."""
    limits, every = np.full((len(polygons), 2), _FINE), np.ones(len(polygons), bool)
    for cut in cuts.swapaxes(0, 1):
        forth = linear(_FINE, 0, 0, _FINE) @ cut
        polygons = _through(_through(polygons, forth).clipped(limits, every), np.linalg.inv(forth))
    return polygons


def enough_left(regions: Regions, cuts: Floats, least: float, rule: BoxRule) -> tuple[Mask, Mask]:
    """The regions of which the last cut leaves anything, and those that it spares or leaves `least` of.

    The first cut is the picture's own edge. A crowd marks what is not to be learnt from, so any part of it is enough.
    """
    anything, enough = np.ones((2, len(regions)), bool)
    touched = _may_be_cut(regions, cuts)
    regions, cuts = regions[touched], cuts[touched]
    amounts = {count: _amount(regions, cuts[:, :count], rule) for count in {1, cuts.shape[1] - 1, cuts.shape[1]}}
    whole, before, after = amounts[1], amounts[cuts.shape[1] - 1], amounts[cuts.shape[1]]
    anything[touched] = after > _TRACE * whole
    enough[touched] = (after >= np.minimum(least * whole, before) * (1 - 1e-4)) | regions.is_crowd
    return anything, anything & enough


def moved(regions: Regions, cuts: Floats, matrices: Floats, canvases: Floats, rule: BoxRule) -> tuple[Regions, Mask]:
    """The regions after their items' cuts and matrices, and which of them have anything left."""
    touched = _may_be_cut(regions, cuts[regions.item])
    whole = regions[~touched].transformed(matrices, canvases, _shares(rule))
    parts, left = _moved_parts(regions[touched], cuts, matrices, canvases, rule)
    made, canvas = interleaved(whole, parts, touched), canvases[regions.item]
    made = replace(made, low=made.low.clip(0, canvas), high=made.high.clip(0, canvas))
    kept = np.ones(len(made), bool)
    kept[touched] = left
    if made.masks:
        kept &= ~made.masks.present | (made.masks.area > 0)
    return made, kept


def interleaved(first: Regions, second: Regions, is_second: Mask) -> Regions:
    """The rows of both tables, in the order that they had before they were parted."""
    if is_second.all() or not is_second.any():
        return second if is_second.any() else first
    return Regions.join([first, second])[np.argsort(np.argsort(is_second, kind="stable"))]


def reach(regions: Regions) -> tuple[Floats, Floats]:
    """The corners around each region's box and all its shapes, which need not lie inside the box."""
    low, high = regions.low, regions.high
    for shapes in (regions.polygons, regions.masks, regions.oriented):
        least, most = shapes.bounds(low, high) if shapes else (low, high)
        low, high = np.minimum(low, least), np.maximum(high, most)
    if regions.keypoints:
        places, placed = regions.keypoints.points[..., :2], regions.keypoints.points.any(2, keepdims=True)
        low = np.minimum(low, places.min(1, where=placed, initial=np.inf))
        high = np.maximum(high, places.max(1, where=placed, initial=-np.inf))
    return low, high


def _moved_parts(
    regions: Regions, cuts: Floats, matrices: Floats, canvases: Floats, rule: BoxRule
) -> tuple[Regions, Mask]:
    """A box is cut as a polygon, and bounded only at the end, so that it stays tight around what is left."""
    cuts, matrix = cuts[regions.item], matrices[regions.item]
    sides, whole = sides_of(cuts), _outlines(regions, rule)
    outlines = cut_polygons(whole, cuts)
    share = outlines.areas() / np.maximum(whole.areas(), 1e-300)
    oriented = regions.oriented and regions.oriented.shrunk(outlines, regions.oriented.present & (share < 1 - _TRACE))
    polygons = regions.polygons and cut_polygons(regions.polygons, cuts)
    if regions.polygons and polygons:
        share = np.where(regions.polygons.present, polygons.areas() / np.maximum(regions.polygons.areas(), 1e-9), share)
    keypoints = regions.keypoints
    if keypoints:
        outside = _outside(keypoints.points[..., :2], sides)
        keypoints = replace(keypoints, points=np.where(outside[..., None], 0, keypoints.points))
    area = None if regions.area is None else regions.area * share
    low, high = outlines.bounds(regions.low, regions.high)
    shapes = {"polygons": polygons, "masks": regions.masks, "keypoints": keypoints, "oriented": oriented}
    made = regions.moved(low, high, area=area, **shapes).transformed(matrices, canvases)

    # Masks are cut last, so that they end at the very pixels where their picture does.
    masks, area = made.masks and made.masks.within(sides @ np.linalg.inv(matrix)), made.area
    if regions.area is not None and regions.polygons and made.polygons:  # a perspective grows each part differently
        growth = made.polygons.areas() / np.maximum(regions.polygons.areas(), 1e-9)
        area = np.where(made.polygons.present, (regions.area * growth).round(3), area)  # type: ignore[arg-type]
    if masks and area is not None:
        area = np.where(masks.present, masks.area, area)
    low, high = _through(outlines, matrix).bounds(made.low, made.high)
    for finer in (masks, made.polygons):
        low, high = finer.bounds(low, high) if finer else (low, high)
    left = (share > _TRACE) | (regions.has("masks") & ~regions.has("polygons"))
    return replace(made, low=low.round(3), high=high.round(3), masks=masks, area=area), left


def _may_be_cut(regions: Regions, cuts: Floats) -> Mask:
    return np.asarray(_outside(OrientedBoxes.upright(*reach(regions)).corners, sides_of(cuts)).any(1))


def _outside(points: Floats, sides: Floats) -> Mask:
    """For `(rows, points, 2)`."""
    depth = points @ sides[..., :2].transpose(0, 2, 1) + sides[:, None, :, 2]
    return np.asarray((depth < -_NOISE).any(2))


def _amount(regions: Regions, cuts: Floats, rule: BoxRule) -> Floats:
    """The area that the cuts leave of each region's finest shape."""
    amount = cut_polygons(_outlines(regions, rule), cuts).areas()
    if regions.masks:
        amount = np.where(regions.masks.present, regions.masks.within(sides_of(cuts)).area, amount)
    if regions.polygons:
        amount = np.where(regions.polygons.present, cut_polygons(regions.polygons, cuts).areas(), amount)
    return amount


def _outlines(regions: Regions, rule: BoxRule) -> Polygons:
    """Each region's oriented box, or else what the rule takes its upright one for."""
    hair = _HAIR * (regions.size <= 0)
    origin, size = regions.low - hair, regions.size + 2 * hair
    boxes = Polygons.from_corners(origin[:, None] + _shares(rule) * size[:, None])
    if not regions.oriented:
        return boxes
    is_oriented = regions.oriented.present & (regions.oriented.areas() > 0)
    return Polygons.join([boxes, regions.oriented.as_polygons()])[np.arange(len(boxes)) + len(boxes) * is_oriented]


def _shares(rule: BoxRule) -> Floats:
    return _UNIT_CIRCLE if rule == "ellipse" else UNIT_SQUARE


def _through(polygons: Polygons, matrices: Floats) -> Polygons:
    return polygons.mapped(lambda points, row: project_each(matrices, row, points))
