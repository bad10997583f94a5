"""The demo's sample data: tilted signs on cluttered backgrounds."""

from pathlib import Path

import cv2
import numpy as np

from spanbox.core.arrays import Floats, Pixels, objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.regions import Regions
from spanbox.media.pixels import encode

_WIDTH, _HEIGHT = 192, 144
_STAR = np.array(
    [[np.sin(a) * r, -np.cos(a) * r] for a, r in zip(np.arange(10) * np.pi / 5, [1, 0.42] * 5, strict=True)]
)
_SIGNS = {
    "arrow": np.array([[0, -1], [0.8, 0], [0.3, 0], [0.3, 1], [-0.3, 1], [-0.3, 0], [-0.8, 0]]),
    "star": _STAR,
}


def _scene(random: np.random.Generator) -> tuple[Pixels, list[tuple[int, Floats]]]:
    picture = (
        cv2.resize(random.uniform(40, 150, (4, 5, 3)), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)
        .clip(0, 255)
        .astype(np.uint8)
    )
    for _ in range(7):
        clutter = random.uniform(0, [_WIDTH, _HEIGHT]) + random.normal(0, 13, (4, 2))
        cv2.fillPoly(picture, [clutter.astype(np.int32)], random.uniform(20, 230, 3).tolist(), cv2.LINE_AA)
    signs = []
    for half in np.flatnonzero(random.random(2) < 0.8):
        label = int(random.integers(len(_SIGNS)))
        radius = random.uniform(17, 32)
        tilt = random.normal(0, 0.25)
        centre = random.uniform([half * _WIDTH / 2 + 36, 36], [(half + 1) * _WIDTH / 2 - 36, _HEIGHT - 36])
        points = (
            list(_SIGNS.values())[label] @ [[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]] * radius
            + centre
        )
        cv2.fillPoly(picture, [np.rint(points).astype(np.int32)], random.uniform(110, 255, 3).tolist(), cv2.LINE_AA)
        signs.append((label, np.rint([*points.min(0), *(points.max(0) + 1)])))
    return np.clip(picture + random.normal(0, 5, picture.shape), 0, 255).astype(np.uint8), signs


def draw_signs(folder: Path, count: int, seed: int = 0) -> Dataset:
    """Write `count` pictures into `folder`, and return their labels."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    rows = []
    names = [f"sign{number:03}.jpg" for number in range(count)]
    for item, name in enumerate(names):
        picture, signs = _scene(random)
        (folder / name).write_bytes(encode(picture, ".jpg"))
        rows += [(item, label, *box) for label, box in signs]
    table = np.array(rows)
    paths = objects(str(folder / name) for name in names)
    items = Items.of(names, 2, size=[(_WIDTH, _HEIGHT)] * count, path=paths)
    return Dataset(items, tuple(_SIGNS), Regions.from_corners(table[:, 0], table[:, 1], table[:, 2:]))
