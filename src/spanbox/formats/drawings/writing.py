"""Take regions apart into a tool's shapes."""

import cmath
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, pieces
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, tally
from spanbox.core.regions import NO_TRACK, Regions
from spanbox.formats.approximation import without_twins
from spanbox.formats.drawings.shape import (
    CROWD,
    DIFFICULT,
    GROUP,
    HIDDEN,
    KEYPOINT_NAMES,
    OCCLUDED,
    ORIENTED,
    VISIBLE,
    Shape,
    bounds_of_shapes,
    numbered_keypoints,
)
from spanbox.formats.records import rectangles
from spanbox.formats.yolo.keypoints import keypoint_names
from spanbox.io.numbers import tidy

_SLACK = 0.01  # pixels


def shapes_by_item(dataset: Dataset, *, skeletons: bool = False, turns: bool = True) -> Iterator[list[Shape]]:
    """The parts of one region share a group. Its box is one of them, unless the others give it.

    `skeletons` says that the tool has a shape for all of an object's keypoints, and `turns` that it can turn a box.
    """
    regions, starts = without_twins(dataset.regions, ORIENTED).by_item(len(dataset.items))
    if dataset.in_frames:  # a track has one shape in each frame
        regions = replace(regions, polygons=None, masks=None, keypoints=None)
    names = point_names(dataset)
    for own in _each_item(regions, starts):
        parts = _outlines(own, turns, always_turned=dataset.in_frames)
        if own.axes == 2:
            implied = bounds_of_shapes(own if skeletons else replace(own, keypoints=None))
            has_box = (np.abs(implied - own.corners) <= _SLACK).all(1) | (own.has(ORIENTED) & dataset.in_frames)
        for row, corners in enumerate(tidy(own.corners)):
            if own.axes == 1 or not has_box[row]:
                parts[row].insert(0, Shape("box", "", corners))
        _add_keypoints(own, parts, names, skeletons)
        _describe(own, parts, dataset.classes)
        yield [shape for shapes in parts for shape in shapes]


def _each_item(regions: Regions, starts: Any) -> Iterator[Regions]:
    """Slicing polygons takes as long as there are polygons, so a few items are cut out of the whole at a time."""
    for first in range(0, len(starts) - 1, 256):
        bounds = starts[first : first + 257]
        yield from pieces(regions[bounds[0] : bounds[-1]], bounds - bounds[0])


def _outlines(regions: Regions, turns: bool, *, always_turned: bool) -> list[list[Shape]]:
    parts: list[list[Shape]] = [[] for _ in range(len(regions))]
    if regions.oriented:
        corners = regions.oriented.corners
        as_box = rectangles(corners, _SLACK) & turns | always_turned
        for row in np.flatnonzero(regions.oriented.present).tolist():
            marked = Shape("polygon", "", tidy(corners[row].ravel()), {ORIENTED: True})
            parts[row].append(_turned_box(corners[row]) if as_box[row] else marked)
    for row, rings in enumerate(regions.polygons.to_lists() if regions.polygons else ()):
        parts[row] += [Shape("polygon", "", ring) for ring in rings if len(ring) >= 6]
    if masks := regions.masks:
        for row in np.flatnonzero(masks.area > 0).tolist():
            parts[row].append(Shape("mask", "", mask=masks[row : row + 1]))
    return parts


def _turned_box(corners: Floats) -> Shape:
    first, second, third, _ = points = [complex(*corner) for corner in corners.tolist()]
    centre, width, height = sum(points) / 4, abs(second - first), abs(third - second)
    box = [centre.real - width / 2, centre.imag - height / 2, centre.real + width / 2, centre.imag + height / 2]
    degrees = round(math.degrees(cmath.phase(second - first)), 6) % 360
    return Shape("box", "", tidy(np.round(box, 6)), {} if degrees else {ORIENTED: True}, degrees)


def point_names(dataset: Dataset) -> list[list[str]]:
    """Of each class's keypoints. They are numbered if the data set does not name each once."""
    counts = np.zeros(len(dataset.classes), np.int64)
    if keypoints := dataset.regions.keypoints:
        np.maximum.at(counts, dataset.regions.label, keypoints.counts)
    stated = zip(keypoint_names(dataset.extra, dataset.classes), counts.tolist(), strict=True)
    return [names if len(set(names)) == len(names) >= count else numbered_keypoints(count) for names, count in stated]


def _add_keypoints(regions: Regions, parts: list[list[Shape]], names: list[list[str]], skeletons: bool) -> None:
    if not (keypoints := regions.keypoints):
        return
    for row in np.flatnonzero(keypoints.present).tolist():
        own = names[regions.label[row]]
        points = dict.fromkeys(own, (0, 0, 0)) | dict(zip(own, tidy(keypoints.points[row]), strict=False))
        if skeletons:
            parts[row].append(Shape("keypoints", "", keypoints=points))
            continue
        parts[row][0].fields[KEYPOINT_NAMES] = own  # single points have no order, and none is there if unlabelled
        for name, (x, y, visibility) in points.items():
            if visibility > 0:
                parts[row].append(Shape("point", name, [x, y], {OCCLUDED: True} if visibility == HIDDEN else {}))


def _describe(regions: Regions, parts: list[list[Shape]], classes: tuple[str, ...]) -> None:
    """The user's own group stays one unless it would join two regions. New groups get the numbers above those."""
    fields = [dict(own or {}) for own in ([None] * len(regions) if regions.extra is None else regions.extra)]
    groups = [own[GROUP] if type(own.get(GROUP)) is int else None for own in fields]
    labels, difficult, crowd = regions.label.tolist(), regions.is_difficult, regions.is_crowd
    uses, free = Counter(zip(groups, labels, strict=True)), max([0, *filter(None, groups)]) + 1
    for row, (shapes, own, group) in enumerate(zip(parts, fields, groups, strict=True)):
        if len(shapes) > 1:
            group, free = free, free + 1
        elif group is not None and (uses[group, labels[row]] == 1 or regions.frame is not None):
            del own[GROUP]
        else:
            group = None
        marks = {DIFFICULT: difficult[row], CROWD: crowd[row]}
        shapes[0].fields |= own | {name: True for name, is_set in marks.items() if is_set}
        for shape in shapes:
            shape.label, shape.group = shape.label or classes[labels[row]], group
            shape.is_part = shape is not shapes[0]
            shape.score = None if regions.score is None else float(regions.score[row])
            shape.frame = 0 if regions.frame is None else int(regions.frame[row])
            shape.track = NO_TRACK if regions.track is None else int(regions.track[row])


def losses(dataset: Dataset) -> tuple[Note, ...]:
    """What `shapes_by_item` leaves out."""
    regions, names = dataset.regions, dataset.items.name[dataset.regions.item]
    if dataset.in_frames:
        shaped = regions.has("polygons") | regions.has("masks") | regions.has("keypoints")
        return tally("outlines, masks and keypoints in videos, written as their boxes", names[shaped])
    if not regions.keypoints:
        return ()
    scored = ~np.isin(regions.keypoints.points[..., 2], (0, HIDDEN, VISIBLE)).all(1)
    return tally("keypoints whose confidences were left out", names[scored])


def tracks_of(shapes: list[Shape]) -> list[list[Shape]]:
    """One video's boxes by track and frame. A track has one class, and a box in no track is one of its own."""
    tracks: dict[object, list[Shape]] = {}
    for number, shape in enumerate(sorted(shapes, key=lambda shape: (shape.track, shape.frame))):
        key = (shape.track, shape.label)
        is_repeat = key in tracks and tracks[key][-1].frame == shape.frame
        tracks.setdefault(number if shape.track == NO_TRACK or is_repeat else key, []).append(shape)
    return list(tracks.values())


def runs_of(track: list[Shape], step: int = 1) -> list[list[Shape]]:
    """The stretches without a gap."""
    starts = np.flatnonzero(np.diff([shape.frame for shape in track]) != step) + 1
    return pieces(track, np.r_[0, starts, len(track)])
