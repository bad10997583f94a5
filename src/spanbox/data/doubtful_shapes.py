"""Polygons, masks, keypoints and oriented boxes that are well-formed, but cannot be what was meant."""

from collections.abc import Iterator

import numpy as np

from spanbox.core.arrays import Floats, Mask, offsets, owners
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, tally
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions

Finding = tuple[str, Mask, bool]  # what was found, in which rows, and whether it is a fault
_SLACK = 2  # pixels by which a box and its shape may differ: tools count a mask's last pixel in or out, and round
_SLACK_SHARE = 0.1  # of the box's side, on top of that
_SMALLEST_LOOP = 0.01  # of its ring: hands often overshoot the first point a little when they close a ring


def shape_findings(dataset: Dataset) -> Iterator[Note]:
    """What the labels alone show."""
    yield from _notes(dataset, _broken(dataset.regions))
    yield from _notes(dataset, _against_boxes(dataset.regions, _limits(dataset), _pixel(dataset)))


def misplaced_shapes(dataset: Dataset) -> Iterator[Note]:
    """What the images' sizes show, where those are known."""
    return _notes(dataset, _against_images(dataset.regions, _limits(dataset), _pixel(dataset)))


def with_polygons_clipped(dataset: Dataset) -> tuple[Regions, Mask]:
    """The regions with no polygon outside its image, and the rows that had one."""
    regions, limits = dataset.regions, _limits(dataset)
    if not regions.polygons:
        return regions, np.zeros(len(regions), bool)
    rows = _spills(regions.polygons, limits, _pixel(dataset))
    return regions.clipped(limits, rows), rows


def _notes(dataset: Dataset, findings: Iterator[Finding]) -> Iterator[Note]:
    for text, rows, fault in findings:
        yield from tally(text, dataset.items.name[dataset.regions.item[rows]], fault=fault)


def _limits(dataset: Dataset) -> Floats:
    return np.where(dataset.items.size > 0, dataset.items.size, np.inf)[dataset.regions.item]


def _pixel(dataset: Dataset) -> float:
    return 1 if dataset.unit == "natural" else 0.001


def _broken(regions: Regions) -> Iterator[Finding]:
    if regions.masks:
        yield "empty masks", regions.masks.present & (regions.masks.area == 0), True
    quads = regions.oriented and regions.oriented.as_polygons()
    for noun, polygons in (("polygons", regions.polygons), ("oriented boxes", quads)):
        if polygons:
            crossed = self_crossing(polygons)  # whose loops can cancel each other's area
            yield f"{noun} without area", polygons.present & (polygons.areas() < 1e-9) & ~crossed, True
            # A polygon that crosses itself still has its pixels, but such a box has no IoU.
            yield f"{noun} whose sides cross", crossed, polygons is quads


def _against_boxes(regions: Regions, limits: Floats, pixel: float) -> Iterator[Finding]:
    """Only what is inside the image is compared, since tools cut the box and leave the shape."""
    low, high = regions.low.clip(0, limits), regions.high.clip(0, limits)
    slack = _SLACK * pixel + _SLACK_SHARE * (high - low)
    shapes = {"polygons": regions.polygons, "masks": regions.masks, "oriented boxes": regions.oriented}
    for noun, shape in shapes.items():
        if shape:
            least, most = (corner.clip(0, limits) for corner in shape.bounds(low, high))
            compared = shape.present & (most > least).all(1)
            loose = _beyond(low, high, least, most, slack)
            if shape is regions.oriented:  # its corners may stick out of the box of its object, but not its middle
                least = most = shape.corners.mean(1).clip(0, limits)
            apart = _beyond(least, most, low, high, slack)
            yield f"{noun} that reach well outside their box", compared & apart, True
            yield f"{noun} much smaller than their box", compared & loose & ~apart, False
    if regions.keypoints:  # a hidden limb may well be outside the box of what is seen
        reach = regions.size.max(1, keepdims=True) + _SLACK * pixel
        far = _has_point_outside(regions, regions.low - reach, regions.high + reach)
        yield "regions with a keypoint further from their box than it is long", far, False


def _against_images(regions: Regions, limits: Floats, pixel: float) -> Iterator[Finding]:
    zero, slack = np.zeros_like(limits), 1.001 * pixel
    if regions.polygons:
        yield "polygons that reach outside their image", _spills(regions.polygons, limits, pixel), True
    if regions.masks and pixel == 1:
        other_size = ((regions.masks.size != limits) & np.isfinite(limits)).any(1)
        yield "masks of another size than their image", regions.masks.present & other_size, True
    if regions.oriented:  # one that was cut at the edge stays a rectangle, so a corner may stick out
        middle = regions.oriented.corners.mean(1)
        yield "oriented boxes mostly outside their image", _beyond(middle, middle, zero, limits, slack), True
    if regions.keypoints:
        outside = _has_point_outside(regions, zero - slack, limits + slack)
        yield "regions with a labelled keypoint outside their image", outside, True


def _spills(polygons: Polygons, limits: Floats, pixel: float) -> Mask:
    zero = np.zeros_like(limits)
    return _beyond(*polygons.bounds(zero, zero), zero, limits, 1.001 * pixel)


def _beyond(least: Floats, most: Floats, low: Floats, high: Floats, slack: Floats | float) -> Mask:
    """Whether the first box of each row reaches out of the second."""
    return np.asarray(((least < low - slack) | (most > high + slack)).any(1))


def _has_point_outside(regions: Regions, low: Floats, high: Floats) -> Mask:
    assert regions.keypoints
    places = regions.keypoints.points[..., :2]
    outside = ((places < low[:, None]) | (places > high[:, None])).any(2)
    return np.asarray((outside & regions.keypoints.labelled).any(1))


def self_crossing(polygons: Polygons) -> Mask:
    """The regions with a ring that crosses itself.

    A plain ring turns once in all, so only the sides of the other rings are compared in pairs. That keeps the time
    linear, and misses a ring whose loops turn equally often each way.
    """
    rings = Polygons(polygons.points, polygons.ring_sizes, np.ones(len(polygons.ring_sizes), np.int64))
    suspects = np.flatnonzero(np.abs(_turns(rings)) != 1)
    found = np.zeros(len(polygons), bool)
    found[owners(polygons.ring_counts)[suspects[_has_loop(rings[suspects])]]] = True
    return found


def _turns(rings: Polygons) -> Floats:
    """How often the heading goes round on the way along each ring."""
    sides = rings.sides()
    has_length = sides.any(1)
    ring = rings.region_of_point[has_length]
    directions = Polygons(sides[has_length], np.bincount(ring, minlength=len(rings)), rings.ring_counts)
    before = directions.points
    after = before + directions.sides()
    bends = np.arctan2(_cross(before, after), (before * after).sum(1))
    return (np.bincount(ring, bends, len(rings)) / (2 * np.pi)).round()


def _has_loop(rings: Polygons) -> Mask:
    """Compare each side with the second after it, then with the third, and so on."""
    points, sides, ring, bounds = rings.points, rings.sides(), rings.region_of_point, offsets(rings.ring_sizes)
    swept = np.concatenate([[0], np.cumsum(_cross(points, sides))])  # twice the signed area up to each point
    whole, found = np.diff(swept[bounds]), np.zeros(len(rings), bool)
    first, step = np.arange(len(points)), 2
    while len(first := first[(first + step < bounds[ring[first] + 1]) & ~found[ring[first]]]):
        second = first + step
        gap, slant = points[second] - points[first], _cross(sides[first], sides[second])
        shares = np.array([_cross(gap, sides[second]), _cross(gap, sides[first])]) / np.where(slant, slant, np.inf)
        cross = ((shares > 1e-9) & (shares < 1 - 1e-9)).all(0)
        a, b = first[cross], second[cross]
        crossing = points[a] + shares[0, cross, None] * sides[a]
        loop = _cross(crossing, points[a + 1]) + swept[b] - swept[a + 1] + _cross(points[b], crossing)
        parts = np.abs([loop, whole[ring[a]] - loop])
        found[ring[a][parts.min(0) > _SMALLEST_LOOP * parts.sum(0)]] = True
        step += 1
    return found


def _cross(first: Floats, second: Floats) -> Floats:
    return np.asarray(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0])
