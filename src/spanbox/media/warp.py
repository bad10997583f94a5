"""Apply all of a recipe's changes to a picture, with one resampling."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import numpy as np

from spanbox.core.arrays import Array, Floats

# Coordinates put a pixel's centre at 0.5, and OpenCV puts it at 0.
_TO_COORDINATES = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
_TO_PIXELS = np.linalg.inv(_TO_COORDINATES)
SIDE_LIMIT = 32_766  # of OpenCV's warps


class Edit(NamedTuple):
    matrix: Floats  # 3 x 3, from the source's coordinates to the canvas's
    width: int
    height: int
    gain: float = 1.0  # contrast about mid-grey
    bias: float = 0.0  # brightness, as a share of white
    sigma: float = 0.0  # blur, in the canvas's pixels


def edited(pixels: Array, edit: Edit) -> Array:
    """Light and blur come first, so that the fill around a turned picture stays black."""
    matrix = edit.matrix
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "ui" else 1
    zoom = float(np.sqrt(abs(np.linalg.det(matrix / matrix[2, 2]))))
    if zoom < 0.5:  # interpolation would skip pixels, so average first
        height, width = pixels.shape[:2]
        smaller = max(round(width * zoom * 1.4), 1), max(round(height * zoom * 1.4), 1)
        pixels = cv2.resize(pixels, smaller, interpolation=cv2.INTER_AREA)
        matrix = matrix @ np.diag([width / smaller[0], height / smaller[1], 1])
        zoom = 1 / 1.4
    if edit.gain != 1 or edit.bias != 0:
        lit = cv2.addWeighted(pixels, edit.gain, pixels, 0, white * (edit.bias + (1 - edit.gain) / 2))
        if pixels.shape[2:] == (4,):
            lit[..., 3] = pixels[..., 3]
        pixels = lit
    if edit.sigma > 0:
        pixels = cv2.GaussianBlur(pixels, (0, 0), edit.sigma / zoom)

    on_pixels = _TO_PIXELS @ matrix @ _TO_COORDINATES
    size = (edit.width, edit.height)
    is_affine = not matrix[2, :2].any()
    fills_canvas = is_affine and np.count_nonzero(np.abs(matrix[:2, :2]) > 1e-12) == 2
    border = cv2.BORDER_REPLICATE if fills_canvas else cv2.BORDER_CONSTANT
    warp, rows = (cv2.warpAffine, on_pixels[:2]) if is_affine else (cv2.warpPerspective, on_pixels)
    with _own_code():
        return warp(pixels, rows, size, flags=cv2.INTER_LINEAR, borderMode=border, borderValue=(0, 0, 0, white))


@contextmanager
def _own_code() -> Iterator[None]:
    """OpenCV's own warp is faster than the Intel one that it prefers. The switch holds for this thread only."""
    before = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    try:
        yield
    finally:
        cv2.ipp.setUseIPP(before)
