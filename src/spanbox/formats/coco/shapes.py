"""The shapes of COCO's annotations and results: `segmentation`, `keypoints`, and `obb`, an oriented box's corners."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Annotated, Any

import msgspec
import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, owners
from spanbox.core.errors import Place
from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions
from spanbox.formats.records import ReadJob
from spanbox.io.numbers import gather, tidy

SHAPE_FIELDS = ("segmentation", "keypoints", "num_keypoints", "obb")
_Side = Annotated[int, msgspec.Meta(gt=0, lt=1 << 20)]
_Run = Annotated[int, msgspec.Meta(ge=0, lt=1 << 40)]


class Rle(msgspec.Struct, gc=False):
    size: tuple[_Side, _Side]  # height and width
    counts: str | list[_Run]


Segmentation = list[list[float] | float] | Rle | None


def with_shapes(
    regions: Regions, rows: Sequence[Any], place: Callable[[int], Place], job: ReadJob
) -> tuple[Regions, Mask]:
    """The regions with the shapes of their records, and the rows that are bad."""
    bad = np.zeros(len(rows), bool)

    def refuse(faulty: Mask, cause: str | Callable[[int], str]) -> None:
        bad[job.bad.among(faulty & ~bad, cause, place)] = True

    columns: dict[str, Any] = {}
    segmentations = [row.segmentation for row in rows]
    kinds = set(map(type, filter(None, segmentations)))
    if list in kinds:
        columns["polygons"] = _polygons([own if type(own) is list else [] for own in segmentations], refuse, place, job)
    if Rle in kinds:
        columns["masks"] = _masks(segmentations, refuse)
    if any(points := [row.keypoints or () for row in rows]):
        odd = np.fromiter(map(len, points), np.int64, len(points)) % 3 > 0
        refuse(odd, lambda row: f"`keypoints` has {len(points[row])} numbers, not three for each point")
        columns["keypoints"] = Keypoints.from_lists(
            [() if skip else own for own, skip in zip(points, odd, strict=True)]
        )
    if any(corners := [row.obb for row in rows]):
        odd = np.array([bool(own) and len(own) not in (5, 8) for own in corners])
        refuse(odd, "an oriented box needs its four corners, or cx, cy, w, h and radians")
        columns["oriented"] = _oriented([own or () for own in corners])
    return replace(regions, **columns), bad


def _polygons(shapes: list[Any], refuse: Callable[..., None], place: Callable[[int], Place], job: ReadJob) -> Polygons:
    if float in map(type, chain.from_iterable(shapes)):  # one ring may stand without its list
        shapes = [[own] if own and all(type(part) is float for part in own) else own for own in shapes]
        shapes = [[ring if type(ring) is list else [ring] for ring in own] for own in shapes]
    region = owners(list(map(len, shapes)))
    numbers = np.fromiter(map(len, chain.from_iterable(shapes)), np.int64, len(region))
    odd = np.bincount(region, numbers % 2, len(shapes)) > 0
    refuse(odd, "a polygon is not a list of x, y pairs")
    short = region[(numbers < 6) & (numbers > 0) & ~odd[region]].tolist()
    job.count("polygons of fewer than three points, left out", (place(row)[1] for row in short))
    for row in np.unique(region[(numbers < 6) | odd[region]]).tolist():
        shapes[row] = [] if odd[row] else [ring for ring in shapes[row] if len(ring) >= 6]
    return Polygons.from_lists(shapes)


def _masks(shapes: list[Any], refuse: Callable[..., None]) -> Masks:
    own = [shape for shape in shapes if type(shape) is Rle]
    sizes = gather(own, "size", 2, np.int64)[:, ::-1]
    masks = Masks.from_counts([shape.counts for shape in own], sizes)
    if len(own) < len(shapes):
        present = np.array([type(shape) is Rle for shape in shapes])
        masks = Masks.blank(len(shapes)).replaced(present, masks)
    refuse(~masks.sound, lambda row: "the mask's runs do not add up to its {} x {} pixels".format(*masks.size[row]))
    return masks


def _oriented(rows: list[Sequence[float]]) -> OrientedBoxes:
    corners, lengths = OrientedBoxes.blank(len(rows)).corners, np.fromiter(map(len, rows), np.int64, len(rows))
    for length in (8, 5):
        numbers = np.fromiter(chain.from_iterable(compress(rows, lengths == length)), np.float64)
        corners[lengths == length] = oriented_boxes(numbers.reshape(-1, length)).corners
    return OrientedBoxes(corners)


def oriented_boxes(table: Floats) -> OrientedBoxes:
    """From rows of four corners, or of cx, cy, w, h and radians."""
    if table.shape[1] == 8:
        return OrientedBoxes(table.reshape(-1, 4, 2))
    return OrientedBoxes.from_angles(table[:, :2], table[:, 2:4], table[:, 4])


def misfits(regions: Regions, sizes: Floats, points: Ints, place: Callable[[int], Place], job: ReadJob) -> Mask:
    """The rows whose shape does not fit `sizes`, their picture's, or `points`, their class's number of keypoints."""
    bad = np.zeros(len(regions), bool)
    if masks := regions.masks:
        other = masks.present & sizes.all(1) & (masks.size != sizes).any(1)
        cause = "the mask is {} x {}, but its image is {:g} x {:g}"
        bad |= job.bad.among(other, lambda row: cause.format(*masks.size[row], *sizes[row]), place)
    if own := regions.keypoints:
        other = own.present & (points > 0) & (own.counts != points) & ~bad
        bad |= job.bad.among(other, lambda row: f"has {own.counts[row]} keypoints, and its class {points[row]}", place)
    return bad


def boxed_by_shapes(regions: Regions, lacking: Mask) -> Regions:
    """The rows that are `lacking` a box get that of their shape."""
    low, high = regions.low, regions.high
    for shapes in (regions.keypoints, regions.oriented, regions.polygons, regions.masks):
        low, high = shapes.bounds(low, high) if shapes else (low, high)
    low, high = np.where(lacking[:, None], low, regions.low), np.where(lacking[:, None], high, regions.high)
    return replace(regions, low=low, high=high, stated_size=np.where(lacking[:, None], high - low, regions.size))


def add_shapes(records: list[dict[str, Any]], regions: Regions) -> None:
    """A crowd's mask is a list of runs, as in COCO's own files. An oriented box stands in for a missing polygon."""
    if oriented := regions.oriented:
        rows = np.flatnonzero(oriented.present).tolist()
        own = regions[rows]  # its corners may stick out of the picture and of its box, and a polygon's may not
        inside = oriented[np.array(rows, np.int64)].as_polygons().mapped(lambda points, row: points - own.low[row])
        inside = inside.clipped(own.size + 1e-6, np.ones(len(own), bool))
        outlines = inside.mapped(lambda points, row: (points + own.low[row]).round(5)).to_lists()
        for row, corners, outline in zip(rows, tidy(oriented.corners[rows].reshape(-1, 8)), outlines, strict=True):
            records[row] |= {"segmentation": outline, "obb": corners}
    if regions.polygons:
        for record, rings in zip(records, regions.polygons.to_lists(), strict=True):
            if rings:
                record["segmentation"] = rings
    if masks := regions.masks:
        texts, crowd = masks.texts(), regions.is_crowd
        for row in np.flatnonzero(masks.present).tolist():
            counts = masks.runs(row) if crowd[row] else texts[row]
            records[row]["segmentation"] = {"size": masks.size[row, ::-1].tolist(), "counts": counts}
    if keypoints := regions.keypoints:
        values, labelled = tidy(keypoints.points.reshape(len(records), -1)), keypoints.labelled.sum(1).tolist()
        for row in np.flatnonzero(keypoints.present).tolist():
            records[row] |= {"keypoints": values[row][: 3 * keypoints.counts[row]], "num_keypoints": labelled[row]}
