"""Draw marks, with every kind of shape, on a photo or on a part of one."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spanbox.core.arrays import Floats, Ints, Pixels, offsets, pieces
from spanbox.core.masks import Masks
from spanbox.core.polygons import Polygons
from spanbox.media.pixels import resized
from spanbox.report.marks import Mark, Pose

SIDE_COLOURS = {"l": "#00e0ff", "r": "#ffe100"}
_TINT = 64  # of 255
_NAMED = 40  # more names would hide the picture
_FAR = 1 << 15  # Pillow and OpenCV count in 32 bits, and take their time over lines far outside the picture


class _View(NamedTuple):
    """The part of a photo that a picture shows."""

    origin: Ints
    zoom: Floats  # for each axis, since the picture has whole pixels
    size: Ints

    def placed(self, points: Floats) -> Floats:
        return ((points - self.origin) * self.zoom).clip(-_FAR, self.size + _FAR)

    def window(self, corners: Floats) -> tuple[Ints, Ints]:
        """The picture's pixels around placed points, with room for an outline."""
        low, high = np.floor(corners.min(0)) - 1, np.ceil(corners.max(0)) + 1
        return low.clip(0, self.size).astype(np.int64), high.clip(0, self.size).astype(np.int64)


@cache
def font(size: int) -> Any:
    """Matplotlib's DejaVu covers far more scripts than Pillow's own font. Importing it would take long."""
    package = find_spec("matplotlib")
    assert package and package.origin
    return ImageFont.truetype(Path(package.origin).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf", size)


def marked(
    pixels: Pixels, marks: Sequence[Mark], longest: int | None = None, origin: Sequence[int] | Ints = (0, 0)
) -> Image.Image:
    """BGR pixels with the marks on top, resized first so that the lines stay sharp. A crop gives its `origin`."""
    sides = np.array(pixels.shape[1::-1])
    size = sides if longest is None else np.maximum((sides * longest / sides.max()).round(), 1).astype(np.int64)
    view = _View(np.array(origin), size / sides, size)
    picture = Image.fromarray(resized(pixels, *size.tolist())[..., ::-1])
    pen, line = ImageDraw.Draw(picture), max(round(size.max() / 400), 2)
    for mark in marks:
        if mark.polygons:
            _tint(picture, *_polygon_patch(mark.polygons, view), mark.colour, line // 2)
        elif mark.masks:  # beside polygons, a mask is only their pixels
            _tint(picture, *_mask_patch(mark.masks, view), mark.colour, line // 2)
    for mark in marks:
        _draw_sides(pen, mark, view, line)
    _draw_names(pen, marks, view, font(5 * line + 1))
    for mark in marks:
        if mark.pose:
            _draw_pose(pen, mark.pose, mark.colour, view, line)
    return picture


def _polygon_patch(polygons: Polygons, view: _View) -> tuple[Pixels, Ints]:
    """Flags for the picture's pixels in and around the rings, and the corner at which they start."""
    points = view.placed(polygons.points)
    low, high = view.window(points)
    flags = np.zeros((high - low)[::-1], np.uint8)
    sixteenths = ((points - low - 0.5) * 16).round().astype(np.int32)  # OpenCV counts from a pixel's centre
    for ring in pieces(sixteenths, offsets(polygons.ring_sizes)):  # one by one, or overlaps would become holes
        if flags.size and len(ring):
            cv2.fillPoly(flags, [ring], 1, shift=4)
    return flags, low


def _mask_patch(masks: Masks, view: _View) -> tuple[Pixels, Ints]:
    """The same for a mask: each pixel of the picture has the flag that lies under its centre."""
    box = masks.box[0].reshape(2, 2)
    low, high = view.window(view.placed(box.astype(np.float64)))
    if (high <= low).any():
        return np.zeros((0, 0), np.uint8), low
    framed = np.pad(masks.pixels(0), 1)  # all that lies outside the box falls on the frame
    columns, rows = (
        np.floor((np.arange(low[axis], high[axis]) + 0.5) / view.zoom[axis] + view.origin[axis] - box[0, axis] + 1)
        for axis in (0, 1)
    )
    flags = framed.take(rows.astype(np.int64), 0, mode="clip").take(columns.astype(np.int64), 1, mode="clip")
    return flags.astype(np.uint8), low


def _tint(picture: Image.Image, flags: Pixels, corner: Ints, colour: str, line: int) -> None:
    """A light tint within a full outline. Erosion leaves the patch's edge alone, so a crop adds no false outline."""
    if flags.size:
        inside = cv2.erode(flags, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * line + 1, 2 * line + 1)))
        opacity = np.where(inside, _TINT, 255 * flags).astype(np.uint8)
        picture.paste(colour, tuple(corner.tolist()), Image.fromarray(opacity))


def _draw_sides(pen: ImageDraw.ImageDraw, mark: Mark, view: _View, line: int) -> None:
    """An oriented box stands in for the upright one. Around a finer shape either is thin."""
    width = line // 2 if mark.polygons or mark.masks or mark.pose else line
    if mark.oriented is not None:
        corners = view.placed(mark.oriented)[[0, 1, 2, 3, 0, 1]]  # on to the second corner, so that the first is joined
        pen.line(corners.ravel().tolist(), mark.colour, width, "curve")
    else:
        (x1, y1), (x2, y2) = view.placed(mark.box.reshape(2, 2)).tolist()
        pen.rectangle((x1, y1, max(x2 - 1, x1), max(y2 - 1, y1)), outline=mark.colour, width=width)


def _draw_names(pen: ImageDraw.ImageDraw, marks: Sequence[Mark], view: _View, letters: Any) -> None:
    """A name that has been shown in its colour is not repeated over another region."""
    boxes = view.placed(np.reshape([mark.box for mark in marks], (-1, 2, 2)))
    shown: list[tuple[str, str]] = []
    for number, mark in enumerate(marks):
        text = " ".join(mark.text.split())[:40]
        if not text or len(shown) == _NAMED:
            continue
        corner = mark.box[:2] if mark.oriented is None else mark.oriented[mark.oriented[:, 1].argmin()]
        x, y = view.placed(corner).tolist()
        place = max(min(x, view.size[0] - pen.textlength(text, letters)), 0), max(y - letters.size - 2, 0)
        plate = pen.textbbox(place, text, letters)
        covered = ((boxes[:, 0] < plate[2:]) & (boxes[:, 1] > plate[:2])).all(1)
        if not (np.delete(covered, number).any() and (text, mark.colour) in shown):
            pen.rectangle(plate, mark.colour)
            pen.text(place, text, "white", letters)
            shown.append((text, mark.colour))


def _draw_pose(pen: ImageDraw.ImageDraw, pose: Pose, colour: str, view: _View, line: int) -> None:
    """Limbs and the rims of dots have the mark's colour. A hidden point is a ring."""
    for limb in view.placed(pose.limbs):
        pen.line(limb.ravel().tolist(), colour, line)
    radius = line + 1
    for (x, y), hidden, side in zip(np.floor(view.placed(pose.places)).tolist(), pose.hidden, pose.sides, strict=True):
        dot, own = (x - radius, y - radius, x + radius, y + radius), SIDE_COLOURS.get(side, colour)
        pen.ellipse(dot, fill=None if hidden else own, outline=own if hidden else colour, width=line // 2)
