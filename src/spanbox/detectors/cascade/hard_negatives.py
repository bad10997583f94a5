"""Hard negative mining: the windows that pass a cascade and show no object."""

import numpy as np

from spanbox.core.arrays import Pixels
from spanbox.core.iou import overlapping_pairs
from spanbox.core.regions import Regions
from spanbox.detectors.cascade.samples import Scene
from spanbox.detectors.cascade.sliding_window import Cascade

_NOT_THE_OBJECT = 0.3


def hard_negatives(
    scene: Scene, cascade: Cascade, label: int, mirror: bool, stride: int, most: int, random: np.random.Generator
) -> tuple[Pixels, int]:
    """Up to `most` windows that pass and show no object of the class, at a random scale; and the windows tried."""
    window = cascade.window
    # Small zooms hold most of the windows that a detector meets.
    zoom = min(window.smallest * 0.9 * np.exp(random.exponential(0.7)), window.largest)
    level, exact = scene.pyramid.level(zoom)
    if flipped := (scene.truth is None or mirror) and random.random() < 0.5:
        level = level[:, ::-1]
    if scene.truth is None:
        level = np.rot90(level, int(random.integers(4)))
        level = 255 - level if random.random() < 0.25 else level
    level = np.ascontiguousarray(level[(top := random.integers(stride)) :, (left := random.integers(stride)) :])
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
    return np.array(cuts, np.uint8).reshape(shape), level.shape[0] * level.shape[1] // stride**2
