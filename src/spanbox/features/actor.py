"""Describe how the actor moves: in a window that follows whatever moves, and with the camera's motion taken out.

Models depend on these numbers. A change to them is a new `Extraction.version`.
"""

from typing import Any

import cv2
import numpy as np

from spanbox.core.arrays import Array, Ints, Pixels
from spanbox.features.scene import small_grey

_SIDE, _WINDOW = 96, 40  # in pixels: the whole frame, and the actor's part of it
_REACH, _LEAST_RADIUS = 2, 5  # the window reaches this many of the moving region's radii from its centre
_USUAL_SECONDS = 0.08  # flow is in pixels for this time, however far apart the frames are
_SPECKS = 3  # pixels of change; so few are noise, and their description fades to that of a still picture
_ROWS, _COLUMNS = 4, 3
# Each list says which number takes another's place in a mirror. `_parts` gives right, down, left and up.
_MIRRORED_MAPS = [0, 3, 2, 1, 4, 5, 8, 7, 6]
_MIRRORED_WHOLE = [2, 1, 0, 3, 6, 5, 4, 7, 8, 9, 10, 11, 12]
_CELL_CHANNELS = _ROWS * _COLUMNS * len(_MIRRORED_MAPS)
WHOLE_CHANNELS = len(_MIRRORED_WHOLE)  # the last ones, on the actor as a whole
ACTOR_CHANNELS = _CELL_CHANNELS + WHOLE_CHANNELS


def actor_mirror_order() -> Ints:
    """The order of the channels that describes the mirror image."""
    cells = np.arange(_CELL_CHANNELS).reshape(_ROWS, _COLUMNS, -1)[:, ::-1, _MIRRORED_MAPS]
    return np.concatenate([cells.ravel(), _CELL_CHANNELS + np.array(_MIRRORED_WHOLE)])


class ActorMotion:
    def __init__(self) -> None:
        self._coarse, self._fine = _flow_finder(patch=8, stride=4, level=1), _flow_finder(patch=6, stride=3, level=0)
        self._rows, self._columns = _soft_cells(_ROWS), _soft_cells(_COLUMNS)

    def __call__(self, before: Pixels, after: Pixels, seconds: float) -> Array:
        """For each cell of the window: its share of the change, its flow less the actor's, and its edges' directions.

        Then for the whole actor: its velocity in the frame and in the window, its speeds sideways, and its extent.
        """
        first, second = small_grey(before, _SIDE), small_grey(after, _SIDE)
        second = self._steadied(first, second)
        change = _change(first, second)
        moments = cv2.moments(change)
        if moments["m00"] == 0 or seconds <= 0:
            return np.zeros(ACTOR_CHANNELS)
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        extent = np.sqrt(np.abs([moments["mu20"], moments["mu02"]]) / (moments["m00"] + _SPECKS))
        zoom = 2 * _REACH * max(np.hypot(*extent), _LEAST_RADIUS) / _WINDOW
        window = np.column_stack([zoom * np.eye(2), centre - zoom * (_WINDOW - 1) / 2])
        first, second = (_cut(frame, window, cv2.BORDER_REPLICATE) for frame in (first, second))
        change = _cut(change, window, cv2.BORDER_CONSTANT)

        weight = change[..., None] / (change.sum() + _SPECKS)
        flow = self._fine.calc(first, second, None) * (_USUAL_SECONDS / seconds)
        velocity = (flow * weight).sum((0, 1))
        maps = np.dstack([np.ones_like(change), _parts(flow - velocity), _parts(_edges(second))]) * weight
        cells = self._columns @ np.tensordot(self._rows, maps, 1)
        sideways = abs(velocity[0])
        whole = [*_parts(velocity * zoom), *_parts(velocity), sideways * zoom, sideways, *extent, change.sum()]
        return np.concatenate([np.sqrt(cells.ravel()), np.log1p(whole)])

    def _steadied(self, first: Pixels, second: Pixels) -> Pixels:
        """The second frame from where the first was taken. The camera's motion is that of most of the picture."""
        y, x = np.mgrid[3:_SIDE:6, 3:_SIDE:6].reshape(2, -1)
        points = np.column_stack([x, y]).astype(np.float32)
        moved = points + self._coarse.calc(first, second, None)[y, x]
        camera, _ = cv2.estimateAffinePartial2D(points, moved, method=cv2.LMEDS)
        # What has left the picture is filled in from the first frame, so it shows no change.
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        steadied = first.copy()
        cv2.warpAffine(second, camera, first.shape, steadied, flags, cv2.BORDER_TRANSPARENT)
        return steadied


def _flow_finder(patch: int, stride: int, level: int) -> Any:
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setPatchSize(patch)
    finder.setPatchStride(stride)
    finder.setFinestScale(level)
    return finder


def _soft_cells(count: int) -> Array:
    """Each cell's share of each line of the window. Neighbours share a line, so a small shift changes little."""
    places = ((np.arange(_WINDOW) + 0.5) * count / _WINDOW - 0.5).clip(0, count - 1)
    return np.asarray((1 - abs(places - np.arange(count)[:, None])).clip(0), np.float32)


def _change(first: Pixels, second: Pixels) -> Array:
    """From 0 within the frame's noise to 1. It is capped, so that an actor's contrast matters little."""
    difference = cv2.GaussianBlur(cv2.absdiff(first, second).astype(np.float32), (3, 3), 0)
    noise = 4 + 3 * np.median(difference[::3, ::3])
    return np.asarray(((difference - noise) / 24).clip(0, 1), np.float32)


def _cut(picture: Array, window: Array, border: int) -> Array:
    return cv2.warpAffine(picture, window, (_WINDOW, _WINDOW), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, border)


def _edges(picture: Pixels) -> Array:
    """Each gradient at twice its angle, so that dark on light equals light on dark. Strong ones have length 1."""
    x, y = cv2.Sobel(picture, cv2.CV_32F, 1, 0), cv2.Sobel(picture, cv2.CV_32F, 0, 1)
    return np.asarray(np.dstack([x * x - y * y, 2 * x * y]) / (np.hypot(x, y)[..., None] + 30) ** 2)


def _parts(vectors: Array) -> Array:
    """The positive parts and then the negative ones, which do not cancel when they are summed."""
    return np.concatenate([vectors, -vectors], -1).clip(0)
