"""Hard negative mining: the windows that pass a cascade and show no object."""

import numpy as np

from spanbox.core.arrays import Pixels
from spanbox.core.iou import overlapping_pairs
from spanbox.core.regions import Regions
from spanbox.detectors.cascade.samples import Scene, degraded
from spanbox.detectors.cascade.sliding_window import Cascade

_NOT_THE_OBJECT = 0.3
_FILLED = 0.8  # of a picture's area
_CROP = 2  # a scene is a crop if it is less than this many of the smallest windows across


def worth_mining(scenes: list[Scene], label: int) -> list[Scene]:
    """The scenes that no object of the class fills, if there are any. In the others nearly every window shows it."""

    def is_filled(scene: Scene) -> bool:
        if scene.truth is None:
            return False
        height, width = scene.pyramid.pixels.shape[:2]
        return bool((scene.truth.volume[scene.truth.label == label] > _FILLED * width * height).any())

    return [scene for scene in scenes if not is_filled(scene)] or scenes


def hard_negatives(
    scene: Scene, cascade: Cascade, label: int, mirror: bool, stride: int, most: int, random: np.random.Generator
) -> tuple[Pixels, int]:
    """Up to `most` windows that pass and show no object of the class, at a random scale; and the windows tried."""
    window = cascade.window
    # Small zooms hold most of the windows that a detector meets.
    zoom = min(window.smallest * 0.9 * np.exp(random.exponential(0.7)), window.largest)
    flipped = (scene.truth is None or mirror) and random.random() < 0.5
    turns = int(random.integers(4)) if scene.truth is None else 0
    inverted = scene.truth is None and random.random() < 0.25
    height, width = scene.pyramid.pixels.shape[:2]
    if zoom > (fit := window.fit(height, width) if turns % 2 else window.fit(width, height)):
        zoom = fit / 1.2 ** random.random()  # every look holds a window, however small the scene
    level, exact = scene.pyramid.level(zoom)
    level = np.rot90(level[:, ::-1] if flipped else level, turns)
    top = random.integers(min(stride, level.shape[0] - window.height + 1))
    left = random.integers(min(stride, level.shape[1] - window.width + 1))
    level = np.ascontiguousarray((255 - level if inverted else level)[top:, left:])
    if fit < _CROP * window.smallest and random.random() < 0.8:
        # Crops hold too little variety of their own: the objects' added noise and blur would be enough to tell them by.
        level = degraded(level[None], random)[0]
    corners, _ = cascade.scan(level, stride)
    corners = corners[random.permutation(len(corners))[: 2 * most]]
    if scene.truth is not None and len(corners) and len(scene.truth):
        places = np.column_stack(
            [level.shape[1] - window.width - corners[:, 0] if flipped else corners[:, 0] + left, corners[:, 1] + top]
        )
        windows = Regions.from_corners(
            np.zeros(len(corners)), np.full(len(corners), label), window.boxes(places, exact)
        )
        on_objects = overlapping_pairs(
            windows, scene.truth, floor=_NOT_THE_OBJECT, same_class=True, crowd=scene.truth.is_crowd
        )
        corners = np.delete(corners, on_objects.query, 0)
    cuts = [level[y : y + window.height, x : x + window.width] for x, y in corners[:most].tolist()]
    shape = (len(cuts), window.height, window.width, level.shape[2])
    tried = ((level.shape[0] - window.height) // stride + 1) * ((level.shape[1] - window.width) // stride + 1)
    return np.array(cuts, np.uint8).reshape(shape), tried
