"""Describe how the whole picture moves, camera and all. Models depend on these numbers."""

import cv2
import numpy as np

from spanbox.core.arrays import Array, Ints, Pixels

MOTION_CHANNELS = 55
_SIDE, _GRID = 60, 3
_MIRRORED_MAPS = [2, 1, 0, 3, 4]  # right, down, left, up and brightness


def scene_motion(before: Pixels, after: Pixels, seconds: float) -> Array:
    """Optical flow in four directions, and the change of brightness: in each cell of a grid, and at their strongest."""
    first, second = small_grey(before, _SIDE), small_grey(after, _SIDE)
    flow = cv2.calcOpticalFlowFarneback(first, second, np.zeros((_SIDE, _SIDE, 2), np.float32), 0.5, 2, 9, 2, 5, 1.1, 0)
    speed = flow / seconds
    maps = np.dstack([speed.clip(0), (-speed).clip(0), cv2.absdiff(first, second)])
    cells = maps.reshape(_GRID, _SIDE // _GRID, _GRID, -1, 5).mean((1, 3))
    return np.asarray(np.log1p(np.concatenate([cells.ravel(), maps.mean((0, 1)), maps.max((0, 1))])))


def scene_mirror_order() -> Ints:
    """The order of the channels that describes the mirror image."""
    places = np.arange(MOTION_CHANNELS).reshape(-1, 5)[:, _MIRRORED_MAPS]
    cells = places[:-2].reshape(_GRID, _GRID, 5)
    return np.concatenate([cells[:, ::-1].ravel(), places[-2:].ravel()])


def small_grey(frame: Pixels, side: int) -> Pixels:
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA), np.uint8)
