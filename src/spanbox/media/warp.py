"""Apply all of a recipe's changes to a picture, with one resampling."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from spanbox.core.arrays import Array, Floats, Mask
from spanbox.core.geometry import UNIT_SQUARE, project

# Coordinates put a pixel's centre at 0.5, and OpenCV puts it at 0.
_TO_COORDINATES = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
_TO_PIXELS = np.linalg.inv(_TO_COORDINATES)
SIDE_LIMIT = 32_766  # of OpenCV's warps


class Window(NamedTuple):
    """What crops have left of a source."""

    part: Sequence[int]  # the corners of the pixels around it
    sides: Floats  # (sides, 3): it is where `a x + b y + c >= 0` for all


class Edit(NamedTuple):
    matrix: Floats  # 3 x 3, from the source's coordinates to the canvas's
    width: int
    height: int
    window: Window | None = None
    gain: float = 1.0  # contrast about mid-grey
    bias: float = 0.0  # brightness, as a share of white
    sigma: float = 0.0  # blur, in the canvas's pixels
    hue: float = 0.0  # degrees
    saturation: float = 0.0  # the share that it gains


def edited(pixels: Array, edit: Edit) -> Array:
    """Colour, light and blur come first, so that the fill around a turned picture stays black."""
    matrix, sides = edit.matrix, np.empty((0, 3))
    if edit.window:
        left, top, right, bottom = edit.window.part
        pixels, sides = pixels[top:bottom, left:right], edit.window.sides @ np.linalg.inv(matrix)
        matrix = matrix @ np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "ui" else 1
    zoom = float(np.sqrt(abs(np.linalg.det(matrix / matrix[2, 2]))))
    if zoom < 0.5:  # interpolation would skip pixels, so average first
        height, width = pixels.shape[:2]
        smaller = max(round(width * zoom * 1.4), 1), max(round(height * zoom * 1.4), 1)
        pixels = cv2.resize(pixels, smaller, interpolation=cv2.INTER_AREA)
        matrix = matrix @ np.diag([width / smaller[0], height / smaller[1], 1])
        zoom = 1 / 1.4
    if (edit.hue or edit.saturation) and pixels.ndim == 3:
        pixels = _recoloured(pixels, edit.hue, edit.saturation, white)
    if edit.gain != 1 or edit.bias != 0:
        lit = cv2.addWeighted(pixels, edit.gain, pixels, 0, white * (edit.bias + (1 - edit.gain) / 2))
        if pixels.shape[2:] == (4,):
            lit[..., 3] = pixels[..., 3]
        pixels = lit
    if edit.sigma > 0:
        pixels = _blurred(pixels, edit.sigma / zoom, _outside(sides @ matrix, pixels, margin=1))

    made = _warped(pixels, matrix, (edit.width, edit.height), white)
    if (cut_off := _outside(sides, made)) is not None:
        np.copyto(np.atleast_3d(made), _fill(made, white), where=cut_off[..., None])
    return made


def _warped(pixels: Array, matrix: Floats, size: tuple[int, int], white: int) -> Array:
    on_pixels = _TO_PIXELS @ matrix @ _TO_COORDINATES
    is_affine = not matrix[2, :2].any()
    is_upright = is_affine and np.count_nonzero(np.abs(matrix[:2, :2]) > 1e-12) == 2
    corners = project(matrix[None], UNIT_SQUARE[None] * pixels.shape[1::-1])[0]
    fills_canvas = is_upright and (corners.min(0) < 1e-3).all() and (corners.max(0) + 1e-3 > size).all()
    border = cv2.BORDER_REPLICATE if fills_canvas else cv2.BORDER_CONSTANT
    warp, rows = (cv2.warpAffine, on_pixels[:2]) if is_affine else (cv2.warpPerspective, on_pixels)
    return warp(pixels, rows, size, flags=cv2.INTER_LINEAR, borderMode=border, borderValue=(0, 0, 0, white))


def _fill(pixels: Array, white: int) -> Array:
    """Black, and opaque."""
    return np.array([0, 0, 0, white], pixels.dtype)[: np.atleast_3d(pixels).shape[2]]


def _outside(sides: Floats, pixels: Array, margin: float = 0) -> Mask | None:
    """The pixels whose centres are more than `margin` beyond any side, or None if there are none."""
    height, width = pixels.shape[:2]
    x, y, outside = np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5, None
    for a, b, c in sides:
        across, down = a * x, -(b * y + c) - margin * np.hypot(a, b)
        if across.min() < down.max():
            outside = across < down if outside is None else outside | (across < down)
    return outside


def _blurred(pixels: Array, sigma: float, cut_off: Mask | None) -> Array:
    if cut_off is None:
        return cv2.GaussianBlur(pixels, (0, 0), sigma)
    # A mean of only the pixels that are left, or what was cut off would seep back in.
    weight = (~cut_off).astype(np.float32).reshape(cut_off.shape + (1,) * (pixels.ndim - 2))
    total, count = (cv2.GaussianBlur(own, (0, 0), sigma).reshape(own.shape) for own in (pixels * weight, weight))
    return _as_type(total / np.maximum(count, 1e-6), pixels)


def _recoloured(pixels: Array, hue: float, saturation: float, white: int) -> Array:
    """In floats, since eight bits of hue would band."""
    hsv: Array = cv2.cvtColor(pixels[..., :3] * np.float32(1 / white), cv2.COLOR_BGR2HSV)
    hsv[..., 0] += hue % 360
    hsv[..., 0] -= np.float32(360) * (hsv[..., 0] >= 360)
    hsv[..., 1] = np.minimum(hsv[..., 1] * (1 + saturation), 1)
    made = _as_type(cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR) * np.float32(white), pixels)
    return np.dstack([made, pixels[..., 3]]) if pixels.shape[2] == 4 else made


def _as_type(values: Array, pixels: Array) -> Array:
    return (values if pixels.dtype.kind == "f" else np.rint(values)).astype(pixels.dtype)
