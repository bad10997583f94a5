"""What is drawn for a region: its box, its finer shapes, a name and a colour."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from spanbox.core.arrays import Floats, Mask
from spanbox.core.dataset import Dataset
from spanbox.core.masks import Masks
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions

PALETTE = (
    "#e6194b",
    "#2e9e44",
    "#4363d8",
    "#f58231",
    "#911eb4",
    "#0f9bb3",
    "#d420c9",
    "#7a8f00",
    "#9a6324",
    "#1b7f79",
    "#800000",
    "#000075",
    "#e07aa8",
    "#5f5f5f",
    "#c9a400",
    "#5aa0f0",
    "#4b2a70",
    "#6fbf73",
    "#ff7f6b",
    "#2f4f2f",
)
_WORD_BREAK = re.compile(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SIDE = re.compile(r"left|right|\b[lr]\b")


class Pose(NamedTuple):
    """The keypoints of one region that have a place."""

    places: Floats  # (points, 2)
    hidden: Mask
    sides: list[str]  # "l", "r", or empty
    limbs: Floats  # (limbs, 2, 2)


class Mark(NamedTuple):
    box: Floats
    text: str
    colour: str
    polygons: Polygons | None = None  # of one row
    masks: Masks | None = None  # of one row, still as runs
    oriented: Floats | None = None  # (4, 2)
    pose: Pose | None = None


def colour_of(label: int) -> str:
    return PALETTE[label % len(PALETTE)]


def marks_of(regions: Regions, dataset: Dataset) -> list[Mark]:
    """`dataset` gives the names of the classes, and their skeletons."""
    categories = (dataset.extra or {}).get("categories", {})
    scores = [""] * len(regions) if regions.score is None else [f" {score:.2f}" for score in regions.score]
    polygons, masks, oriented, keypoints = regions.polygons, regions.masks, regions.oriented, regions.keypoints
    marks = []
    for row, (box, label, crowd) in enumerate(zip(regions.corners, regions.label, regions.is_crowd, strict=True)):
        name, own = dataset.classes[label], slice(row, row + 1)
        mark = Mark(box, f"{name}{scores[row]}{' (crowd)' * int(crowd)}", colour_of(label))
        if polygons and polygons.ring_counts[row]:
            mark = mark._replace(polygons=polygons[own])
        if masks and masks.area[row] > 0:
            mark = mark._replace(masks=masks[own])
        if oriented and oriented[own].present[0]:
            mark = mark._replace(oriented=oriented.corners[row])
        if keypoints and keypoints.counts[row]:
            points = keypoints.points[row, : keypoints.counts[row]]
            mark = mark._replace(pose=_pose(points, categories.get(name, {}), detected=regions.score is not None))
        marks.append(mark)
    return marks


def _pose(points: Floats, category: Mapping[str, Any], *, detected: bool) -> Pose:
    """A detection's third value is a confidence, so 1 does not mean hidden, and scoring uses a point with 0 too."""
    places, visibility = points[:, :2], points[:, 2]
    shown = places.any(1) if detected else visibility > 0
    hidden = (visibility == 1) & (not detected)
    numbers = (np.flatnonzero(shown) + 1).tolist()  # as a skeleton counts
    side_of = dict(enumerate(sides_of(tuple(map(str, category.get("keypoints") or ()))), 1))
    sides = [side_of.get(number, "") for number in numbers]
    links = [link for link in category.get("skeleton") or () if _joins(link, numbers)]
    return Pose(places[shown], hidden[shown], sides, places[np.array(links, np.int64).reshape(-1, 2) - 1])


def _joins(link: object, numbers: list[int]) -> bool:
    return isinstance(link, list | tuple) and len(link) == 2 and all(end in numbers for end in link)


@lru_cache(64)
def sides_of(names: tuple[str, ...]) -> list[str]:
    """`l` for a name such as `left_eye`, `leftear`, `paw_L` or `lhip`, `r` for its twin, and otherwise nothing."""
    spaced = [_WORD_BREAK.sub(" ", name).lower() for name in names]
    sides = []
    for name in spaced:
        if stated := _SIDE.search(name):
            sides.append(stated[0][0])
        else:  # `lip` has no side, since there is no `rip`
            twins = {f"l{name[1:]}", f"r{name[1:]}"}
            sides.append(name[0] if name in twins and twins <= set(spaced) else "")
    return sides
