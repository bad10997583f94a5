"""Look at a large picture in tiles, and merge what they show. It needs no PyTorch, so an exported file shares it.

Nothing tells whether a large picture shows more, as a slide does, or the same in finer detail, as a phone's photo does.
So it is seen at several levels, from the whole down to the scale of the training pictures.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product

import cv2
import numpy as np

from spanbox.core.arrays import Array, Floats, Pixels, batches
from spanbox.core.regions import Regions
from spanbox.detectors.dense.levels import across_levels
from spanbox.detectors.dense.settings import Settings
from spanbox.detectors.options import Tile, tile_side
from spanbox.media.pixels import Picture, pixels_of, resized

_SHRINK = 1.5  # a picture that is this much larger than the training pictures is tiled
_LEVEL_STEP = 3.5  # the most that two levels differ by
_WINDOW = 1280  # about the side that the network takes at once, in its own pixels


@dataclass(frozen=True)
class _Window:
    level: int
    zoom: float  # from the picture's pixels to those of `image_size`
    corners: Floats
    core: Floats  # it answers for the objects whose centres lie here


class TiledDetector(ABC):
    settings: Settings

    @property
    def classes(self) -> tuple[str, ...]:
        return self.settings.classes

    @abstractmethod
    def find_in_tiles(self, tiles: Sequence[Pixels], sizes: Sequence[float]) -> list[Regions]:
        """The objects in each RGB tile, whose longer side is brought to its size."""

    def find(self, pixels: Picture, tile: Tile = "auto") -> Regions:
        """The objects in one BGR or grey array, PIL image or file. `tile` is `auto`, `off` or a side in pixels."""
        return self.find_each([pixels_of(pixels)], tile)[0]

    def find_each(self, pictures: Sequence[Pixels], tile: Tile = "auto") -> list[Regions]:
        """`find` for several BGR pictures at once."""
        plans = [_windows(np.array(picture.shape[1::-1]), self.settings, tile) for picture in pictures]
        jobs = [(picture, window) for picture, plan in zip(pictures, plans, strict=True) for window in plan]
        found = (regions for some in batches(jobs, 16) for regions in self._in_windows(some))
        return [_merged(list(islice(found, len(plan))), plan, self.settings, tile) for plan in plans]

    def _in_windows(self, jobs: Sequence[tuple[Pixels, _Window]]) -> list[Regions]:
        """What each window shows, in its picture's pixels."""
        sides = [window.corners[2:] - window.corners[:2] for _, window in jobs]
        sizes = [float(side.max() * window.zoom) for side, (_, window) in zip(sides, jobs, strict=True)]
        tiles = [_cut(picture, window, max(self.settings.views)) for picture, window in jobs]
        placed = []
        for regions, tile, side, (_, window) in zip(self.find_in_tiles(tiles, sizes), tiles, sides, jobs, strict=True):
            scale, origin = side / tile.shape[1::-1], window.corners[:2]
            placed.append(regions.moved(*((ends * scale + origin).round(2) for ends in (regions.low, regions.high))))
        return placed


def as_regions(boxes: Array, labels: Array, scores: Array) -> Regions:
    return Regions.from_corners(0 * labels, labels, boxes, score=scores.astype(np.float64).round(6))


def _levels(longer: float, settings: Settings, tile: Tile) -> list[float]:
    """For each level, the stretch of the picture that counts as one training picture. The first is the whole."""
    side = tile_side(tile)
    if side is None:
        side = settings.usual_side if longer > _SHRINK * settings.usual_side else math.inf
    if side >= longer:
        return [longer]
    steps = math.ceil(math.log(longer / side, _LEVEL_STEP))
    return [longer * (side / longer) ** (step / steps) for step in range(steps + 1)]


def _windows(size: Array, settings: Settings, tile: Tile) -> list[_Window]:
    """Windows overlap by a large object's size, so that each object lies whole in the one that has its centre."""
    windows = []
    for level, side in enumerate(_levels(size.max(), settings, tile)):
        zoom, overlap = settings.image_size / side, side * float(np.clip(settings.large_share, 0.15, 1))
        reach = max(_WINDOW / zoom / max(settings.views), side, 2.5 * overlap)
        counts = np.maximum(np.ceil((size - overlap) / (reach - overlap) - 1e-9), 1).astype(int)
        extent = np.minimum(np.ceil((size + (counts - 1) * overlap) / counts), size)
        stride = (size - extent) / np.maximum(counts - 1, 1)
        for place in map(np.array, product(*map(range, counts))):
            low = (place * stride).round()
            core_low = np.where(place > 0, place * stride + (extent - stride) / 2, -np.inf)
            core_high = np.where(place < counts - 1, place * stride + (extent + stride) / 2, np.inf)
            windows.append(_Window(level, zoom, np.r_[low, low + extent], np.r_[core_low, core_high]))
    return windows


def _cut(picture: Pixels, window: _Window, largest_view: float) -> Pixels:
    x1, y1, x2, y2 = window.corners.astype(int).tolist()
    pixels, zoom = picture[y1:y2, x1:x2], window.zoom * largest_view
    if zoom < 0.5:  # OpenCV shrinks a large picture sooner than the pipeline, and in less memory
        pixels = resized(pixels, max(round((x2 - x1) * zoom), 1), max(round((y2 - y1) * zoom), 1))
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8)


def _merged(found: list[Regions], windows: list[_Window], settings: Settings, tile: Tile) -> Regions:
    if len(found) == 1:
        return found[0]
    levels: list[list[Regions]] = [[] for _ in range(windows[-1].level + 1)]
    for regions, window in zip(found, windows, strict=True):
        # Two windows place one object a little differently, so each claims a little more than its core.
        centre, slack = (regions.low + regions.high) / 2, regions.size / 8
        own = (centre >= window.core[:2] - slack) & (centre <= window.core[2:] + slack)
        levels[window.level].append(regions[np.flatnonzero(own.all(1))])
    zooms = np.unique([window.zoom for window in windows])
    large = settings.large_share * settings.image_size / zooms
    return across_levels([Regions.join(parts) for parts in levels], large, tile_side(tile) is not None)
