"""The demo's sample data: tilted signs on cluttered backgrounds, a few wrong labels, and a video."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from spanbox.core.arrays import Floats, Pixels, objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.regions import Regions
from spanbox.media.pixels import encode

_WIDTH, _HEIGHT = 192, 144
_FPS, _PAN = 10, 8  # of the video; it moves by so many pixels a frame
_STAR = np.array(
    [[np.sin(a) * r, -np.cos(a) * r] for a, r in zip(np.arange(10) * np.pi / 5, [1, 0.42] * 5, strict=True)]
)
_SIGNS = {
    "arrow": np.array([[0, -1], [0.8, 0], [0.3, 0], [0.3, 1], [-0.3, 1], [-0.3, 0], [-0.8, 0]]),
    "star": _STAR,
}


def _scene(random: np.random.Generator, chance: float = 0.8) -> tuple[Pixels, list[tuple[int, Floats]]]:
    picture = (
        cv2.resize(random.uniform(40, 150, (4, 5, 3)), (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)
        .clip(0, 255)
        .astype(np.uint8)
    )
    for _ in range(7):
        clutter = random.uniform(0, [_WIDTH, _HEIGHT]) + random.normal(0, 13, (4, 2))
        cv2.fillPoly(picture, [clutter.astype(np.int32)], random.uniform(20, 230, 3).tolist(), cv2.LINE_AA)
    signs = []
    for half in np.flatnonzero(random.random(2) < chance):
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


def with_wrong_labels(signs: Dataset, split: str) -> tuple[Dataset, list[str]]:
    """Two labels of the `split` are removed, and two get the other class. Also gives the names of their pictures."""
    regions = signs.regions
    spoiled = np.flatnonzero(signs.in_split(split)[regions.item])[[10, 20, 30, 40]]
    removed, renamed = spoiled[::2], spoiled[1::2]
    label = regions.label.copy()
    label[renamed] = 1 - label[renamed]
    kept = replace(regions, label=label)[np.delete(np.arange(len(regions)), removed)]
    return replace(signs, regions=kept), signs.items.name[regions.item[spoiled]].tolist()


def draw_video(folder: Path, scenes: int, seed: int = 6) -> None:
    """A pan along a wall of signs, with their tracks. As a MOTChallenge sequence it needs no video codec."""
    random = np.random.default_rng(seed)
    pictures, signs_of = zip(*(_scene(random, 0.4) for _ in range(scenes)), strict=True)
    wall = np.hstack(pictures)
    signs = [(label, box, scene * _WIDTH) for scene, own in enumerate(signs_of) for label, box in own]
    lefts = range(0, wall.shape[1] - _WIDTH, _PAN)
    (folder / "img1").mkdir(parents=True)
    lines = []
    for frame, left in enumerate(lefts, 1):
        (folder / f"img1/{frame:06}.jpg").write_bytes(encode(wall[:, left : left + _WIDTH], ".jpg"))
        for track, (label, (x1, y1, x2, y2), scene_left) in enumerate(signs, 1):
            x, width = x1 + scene_left - left, x2 - x1
            if 0 <= x <= _WIDTH - width:  # a sign counts while all of it is in view
                lines.append(f"{frame},{track},{x + 1:g},{y1 + 1:g},{width:g},{y2 - y1:g},1,{label + 1},1")
    info = {"frameRate": _FPS, "seqLength": len(lefts), "imWidth": _WIDTH, "imHeight": _HEIGHT}
    files = {
        "seqinfo.ini": ["[Sequence]", *(f"{key}={value}" for key, value in info.items())],
        "gt/gt.txt": lines,
        "gt/labels.txt": list(_SIGNS),
    }
    (folder / "gt").mkdir()
    for name, rows in files.items():
        (folder / name).write_text("\n".join([*rows, ""]), "utf-8")
