"""The nearest shapes that a format can hold, and a measure of what they lose."""

from dataclasses import replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Mask, Objects, offsets, pieces
from spanbox.core.dataset import Items
from spanbox.core.errors import Note, tally
from spanbox.core.masks import Masks
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.core.regions import SHAPES, Regions
from spanbox.formats.records import rectangles, require_sizes
from spanbox.formats.registry import Format

OUTLINES = {"polygons": "polygon outlines", "masks": "masks", "oriented": "oriented boxes"}  # the most exact first


def loss(text: str, iou: Floats, names: Objects) -> tuple[Note, ...]:
    """A note on the shapes that are not written as they are. `iou` is that of each with what is written."""
    inexact = np.flatnonzero(iou < 1 - 1e-6)
    if not inexact.size:
        return ()
    # Rounded down, so that a loss never reads as 1.
    mean, worst = np.floor(1000 * np.array([iou[inexact].mean(), iou.min()]) + 1e-6) / 1000
    worst_first = inexact[np.argsort(iou[inexact], kind="stable")]
    return tally(f"{text} (mean IoU {mean:.3f}, worst {worst:.3f})", names[worst_first])


def approximated(regions: Regions, items: Items, format: Format) -> tuple[Regions, tuple[Note, ...]]:
    """For a format with one kind of outline: a region without that kind gets it from the one that it has.

    Such a format knows no box but the outline's. What is left in the other columns is lost.
    """
    kept = [name for name in OUTLINES if format.keeps(name)]
    if len(kept) != 1:
        return regions, ()
    (target,), names, notes = kept, items.name[regions.item], list[Note]()
    if target == "masks":
        require_sizes(items, "a mask")
    if regions.masks and (empty := regions.masks.present & (regions.masks.area == 0)).any():
        notes += tally("regions whose mask is empty, left out", names[empty])
        regions, names = regions[~empty], names[~empty]
    regions, sizes = without_twins(regions, target), items.size[regions.item]
    had = regions.has(target)
    for source in OUTLINES:
        if not (rows := regions.has(source) & ~regions.has(target)).any():
            continue
        made, iou = _nearest(getattr(regions, source)[rows], target, sizes[rows])
        text = f"{OUTLINES[source]} written as {OUTLINES[target]}"
        notes += tally(text, names[rows][made.present])
        notes += loss(f"{text} that differ from them", iou[made.present], names[rows][made.present])
        regions = _with_shapes(regions, target, rows, made)
        regions = _with_shapes(
            regions, source, done := rows & regions.has(target), SHAPES[source].blank(int(done.sum()))
        )
    if not (shapes := getattr(regions, target)):
        return regions, tuple(notes)
    # Of a polygon and a box that both come from the user, YOLO's writer keeps the box.
    follows = ~had if target == "polygons" else shapes.present
    corners = np.where(follows[:, None], np.hstack(shapes.bounds(regions.low, regions.high)), regions.corners)
    limits = np.tile(np.where(sizes > 0, sizes, np.inf), 2)
    moves = np.abs(corners.clip(0, limits) - regions.corners.clip(0, limits)).max(1)
    text = f"boxes that move by up to {moves.max(initial=0):.2f} pixels, since {format.name} has only their shape"
    notes += tally(text, names[moves > 0.01])
    return replace(regions, low=corners[:, :2], high=corners[:, 2:], stated_size=None), tuple(notes)


def without_twins(regions: Regions, target: str) -> Regions:
    """A polygon that is its oriented box is one shape, and nothing is lost with either."""
    if not (regions.polygons and regions.oriented):
        return regions
    own = regions.polygons.quadrilaterals()
    twins = np.abs(own - regions.oriented.corners).max((1, 2)) <= 0.01
    spare = "polygons" if target == "oriented" else "oriented"
    return _with_shapes(regions, spare, twins, SHAPES[spare].blank(int(twins.sum())))


def _with_shapes(regions: Regions, name: str, rows: Mask, shapes: Any) -> Regions:
    """The given rows get `shapes`, in their order."""
    own = getattr(regions, name) or SHAPES[name].blank(len(rows))
    column: dict[str, Any] = {name: own.replaced(rows, shapes)}
    return replace(regions, **column)


def _nearest(shapes: Polygons | Masks | OrientedBoxes, target: str, sizes: Floats) -> tuple[Any, Floats]:
    """The new shapes, and their IoU with the old. Each encloses the old one, so that is the ratio of their areas."""
    if isinstance(shapes, Masks):
        polygons, area = _traced(shapes), shapes.area.astype(np.float64)
    else:
        if isinstance(shapes, OrientedBoxes):  # a corner may stick out of the picture, and a polygon's may not
            shapes = shapes.as_polygons().clipped(sizes, sizes.min(1) > 0)
        polygons, area = shapes, shapes.areas()
    if target == "masks":  # a polygon's pixels are the ones that it is scored by
        masks = Masks.from_polygons(polygons, sizes)
        return replace(masks, size=masks.size * (masks.area > 0)[:, None]), np.ones(len(masks))
    made = polygons if target == "polygons" else _smallest_boxes(polygons)
    new_area = np.nan_to_num(made.areas())
    return made, np.divide(area, new_area, out=np.ones(len(area)), where=new_area > 0)


def _traced(masks: Masks) -> Polygons:
    """The outer outline of each part, along the edges of its pixels. Only the holes are lost."""
    import cv2

    def rings(row: int) -> list[list[float]]:
        # OpenCV goes through the centres of pixels. At twice the size, each of those is next to one corner.
        doubled = masks.pixels(row).view(np.uint8).repeat(2, 0).repeat(2, 1)
        contours, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        corners = ((contour[:, 0] + 1) // 2 + masks.box[row, :2] for contour in contours)
        return [ring[(ring != np.roll(ring, 1, 0)).any(1)].ravel().tolist() for ring in corners]

    return Polygons.from_lists([rings(row) if area else [] for row, area in enumerate(masks.area.tolist())])


def _smallest_boxes(polygons: Polygons) -> OrientedBoxes:
    """The rectangle of least area around each region's rings. One that is a rectangle keeps its corners."""
    import cv2

    corners = polygons.quadrilaterals()
    points = pieces(polygons.points, offsets(polygons.ring_sizes)[offsets(polygons.ring_counts)])
    for row in np.flatnonzero(polygons.present & ~rectangles(corners, 0.01)).tolist():
        origin = points[row].min(0)  # OpenCV has only single precision
        box = cv2.minAreaRect((points[row] - origin).astype(np.float32))
        corners[row] = (cv2.boxPoints(box) + origin).round(3)
    return OrientedBoxes(corners)
