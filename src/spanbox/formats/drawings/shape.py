"""One shape as a tool stores it, in pixels or seconds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from spanbox.core.arrays import Array, Floats
from spanbox.core.errors import Place, require
from spanbox.core.masks import Masks
from spanbox.core.regions import COORDINATE_LIMIT, NO_TRACK, Regions
from spanbox.media.headers import PIXEL_LIMIT

# The fields in which a tool carries what it has no place of its own for.
DIFFICULT, CROWD, SCORE, ORIENTED, KEYPOINT_NAMES = OWN_FIELDS = (
    "difficult",
    "iscrowd",
    "score",
    "oriented",
    "keypoint_names",
)
GROUP, OCCLUDED = "group_id", "occluded"
HIDDEN, VISIBLE = 1, 2
_ELLIPSE_CORNERS = 64


@dataclass(slots=True)
class Shape:
    """A `point` is one keypoint, and its label is that keypoint's name. A `box` of two numbers is a span."""

    kind: Literal["box", "polygon", "mask", "keypoints", "point"]
    label: str
    numbers: list[float] = field(default_factory=list)  # x and y in turn; two corners for a box, before it is turned
    fields: dict[str, Any] = field(default_factory=dict)
    degrees: float = 0  # clockwise, about the box's centre
    mask: Masks | None = None
    keypoints: dict[str, Sequence[float]] = field(default_factory=dict)  # x, y and visibility by name
    group: int | str | None = None  # shared by the parts of one object
    is_part: bool = False  # of the same region as the shape that is written before it
    score: float | None = None
    frame: int = 0
    track: int = NO_TRACK
    place: Place = ("", None)
    record: object = None  # of a point, as its file has it, in case it turns out to be of no object

    @property
    def bounds(self) -> list[float]:
        """The corners of the upright box around it."""
        if self.mask:
            return list(self.mask.box[0].tolist())
        labelled = [value for x, y, visibility in self.keypoints.values() if visibility for value in (x, y)]
        numbers = self.corners if self.degrees else labelled or self.numbers or [math.inf] * 2
        return [min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])]

    @property
    def corners(self) -> list[float]:
        """All four of a box, clockwise, or those of a polygon."""
        if self.kind == "polygon":
            return self.numbers
        x1, y1, x2, y2 = self.numbers
        return turned_about([x1, y1, x2, y1, x2, y2, x1, y2], (x1 + x2) / 2, (y1 + y2) / 2, self.degrees)


def turned_about(numbers: Sequence[float], x: float, y: float, degrees: float) -> list[float]:
    turn, centre = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees))), complex(x, y)
    points = ((point - centre) * turn + centre for point in map(complex, numbers[::2], numbers[1::2], strict=False))
    return [round(value, 8) for point in points for value in (point.real, point.imag)]


def finite(values: Iterable[float]) -> list[float]:
    numbers = list(values)
    require(all(abs(number) < COORDINATE_LIMIT for number in numbers), "a number is missing, or far too large")
    return numbers


def polygon(label: str, numbers: Iterable[float]) -> Shape:
    ring = finite(numbers)
    require(len(ring) >= 6 and len(ring) % 2 == 0, "a polygon needs an x and a y for each of at least three points")
    return Shape("polygon", label, ring)


def ellipse(label: str, x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Shape:
    finite([x, y, radius_x, radius_y, degrees])
    angles = np.arange(_ELLIPSE_CORNERS) * 2 * np.pi / _ELLIPSE_CORNERS
    ring = np.column_stack([x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)])
    return polygon(label, (round(value, 3) for value in turned_about(ring.ravel().tolist(), x, y, degrees)))


def require_mask_size(width: float, height: float) -> None:
    """Comes before any pixel is set aside."""
    require(min(width, height) >= 1, "a mask needs its own size and that of its picture")
    require(width * height <= PIXEL_LIMIT, f"a mask is past the limit of {PIXEL_LIMIT:,} pixels")


def mask(label: str, pixels: Array, left: int, top: int, size: Sequence[float]) -> Shape:
    """From the flags of a part of the picture, which may stick out of it."""
    require_mask_size(*size)
    width, height = map(int, size)
    inside = pixels[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    require(inside.any(), "the mask has no pixel inside its picture")
    return Shape("mask", label, mask=Masks.from_pixels(inside[None], (width, height), (max(left, 0), max(top, 0))))


def bounds_of_shapes(regions: Regions) -> Floats:
    """The box that each region gets if its file has only its finer shapes; NaN without any."""
    low = high = np.full((len(regions), 2), np.nan)
    if keypoints := regions.keypoints:
        places, labelled = keypoints.points[..., :2], keypoints.labelled[..., None]
        low = np.fmin.reduce(places, 1, where=labelled, initial=np.nan)
        high = np.fmax.reduce(places, 1, where=labelled, initial=np.nan)
    for shapes in (regions.oriented, regions.masks, regions.polygons):  # the last is the most exact
        low, high = shapes.bounds(low, high) if shapes else (low, high)
    return np.hstack([low, high])


def areas_of_shapes(regions: Regions) -> Floats:
    """The area that each region gets, since no tool stores one."""
    areas = np.where(regions.masks.present, regions.masks.area, regions.volume) if regions.masks else regions.volume
    return np.where(regions.polygons.present, regions.polygons.areas().round(3), areas) if regions.polygons else areas


def numbered_keypoints(count: int) -> list[str]:
    """The names of keypoints that have none."""
    return [str(number + 1) for number in range(count)]
