"""What aligning detections with their truth needs when their boxes are in the frames of videos."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Floats, Ints, distinct, pieces
from spanbox.core.dataset import UNNAMED_CLASS, Dataset, Items
from spanbox.core.errors import Note, SpanboxError, some
from spanbox.core.frames import (
    FRAME_LIMIT,
    FROM_0_ASSUMED,
    frame_keys,
    frames_as_images,
    searched_frames,
    stated_steps,
    usual_step,
)
from spanbox.core.iou import overlapping_pairs
from spanbox.data.rivals import Rivals

_SAMPLE_FRAMES = 150
_PATTERN = 8  # the frames with boxes that it takes to show that the frames between them were skipped
_ALL_FRAMES = "If the others are truly empty, let `sample_rate` equal `fps`"
_FROM_1 = "if the table counts from 1, name its column `frame (from 1)`"


def with_implied_names(detections: Dataset, truth: Dataset) -> Dataset:
    """A file that names no video is of the truth's only one, and boxes without a class are of the only one too."""
    if detections.is_unnamed and len(truth.items) == 1:
        detections = _in_only_video(detections, truth)
    labels = distinct(truth.regions.label[~truth.regions.ignored])
    counted = [truth.classes[label] for label in labels]
    if counted == [UNNAMED_CLASS] and len(detections.classes) > 1:
        detections = detections.noting([Note("the truth has no classes, so those of the detections are not used")])
    elif detections.classes == (UNNAMED_CLASS,) and len(counted) > 1 and UNNAMED_CLASS not in counted:
        raise SpanboxError(f"has no classes, but the truth has {some(counted)}", detections.source)
    elif counted == ["pedestrian"] and "person" in detections.classes and "pedestrian" not in detections.classes:
        return replace(detections, classes=tuple("pedestrian" if c == "person" else c for c in detections.classes))
    elif len(counted) != 1 or (UNNAMED_CLASS,) not in (tuple(counted), detections.classes):
        return detections
    regions = replace(detections.regions, label=np.zeros(len(detections), np.int64))
    return replace(detections, classes=tuple(counted), class_ids=None, regions=regions)


def _in_only_video(detections: Dataset, truth: Dataset) -> Dataset:
    """But `MOT17-09.txt` beside the sequence MOT17-02 does name a video."""
    if len(detections.items) != 1:
        return detections
    name, own = str(detections.items.id[0]), str(truth.items.id[0])
    if name != own and not truth.is_unnamed:
        if re.sub(r"\d", "0", name) == re.sub(r"\d", "0", own):
            return detections
        detections = detections.noting([Note(f"{detections.source} names no video, and is taken to be of {own!r}")])
    return replace(detections, items=replace(detections.items, id=truth.items.id, name=truth.items.name))


def refuse_other_videos(detections: Dataset, truth: Dataset, item_of: Ints) -> None:
    """Frames past the end, or another size of picture, mean another video or another numbering."""
    length = np.append(truth.items.frames, 0)[item_of][detections.regions.item]
    if (past := (detections.frame >= length) & (length > 0)).any():
        row, first = past.argmax(), int(detections.format == "mot")
        cause = f"frame {detections.frame[row] + first}, counted from {first}, is past the truth's {length[row]} frames"
        cause += f"; {_FROM_1}" if FROM_0_ASSUMED in detections.notes else ""
        raise SpanboxError(cause, detections.source, f"video {detections.items.id[detections.regions.item[row]]}")
    ours, theirs = detections.items.size, np.vstack([truth.items.size, [0, 0]])[item_of]
    if (resized := ours.all(1) & theirs.all(1) & (ours != theirs).any(1)).any():
        row = resized.argmax()
        cause = "the picture is {:g} x {:g}, but the truth's is {:g} x {:g}".format(*ours[row], *theirs[row])
        raise SpanboxError(cause, detections.source, f"video {detections.items.id[row]}")
    if FROM_0_ASSUMED in (*detections.notes, *truth.notes):
        _refuse_shifted_frames(_in_videos_of(truth, detections, item_of), truth)


def _refuse_shifted_frames(detections: Dataset, truth: Dataset) -> None:
    """A table that does not show how it counts may count from 1. Its boxes then fit better a frame earlier."""
    for table, other in ((detections, truth), (truth, detections)):
        if FROM_0_ASSUMED not in table.notes or not len(table):
            continue
        as_read, earlier = (_best_ious(table, other, shift) for shift in (0, 1))
        better, worse = np.count_nonzero(earlier > as_read + 0.01), np.count_nonzero(earlier < as_read - 0.01)
        # A sign test. Boxes that merely lag fit earlier too, so a table that starts later needs more evidence.
        is_sure = better - worse > 3 * np.sqrt(better + worse)
        if is_sure and (table.frame.min() == 1 or better > 4 * worse):
            cause = f"its frames seem to count from 1: a frame earlier, {better:,} boxes fit better and {worse:,} worse"
            raise SpanboxError(f"{cause}. Name the column `frame (from 1)`, or else `frame (from 0)`", table.source)


def _best_ious(boxes: Dataset, other: Dataset, shift: int) -> Floats:
    """Of each box, with those that the `other` has `shift` frames earlier."""
    _, frame = np.unique(np.concatenate([frame_keys(boxes), frame_keys(other) + shift]), return_inverse=True)
    own, others = np.split(frame, [len(boxes)])
    pairs = overlapping_pairs(replace(boxes.regions, item=own), replace(other.regions, item=others), floor=0.3)
    best = np.zeros(len(boxes))
    np.maximum.at(best, pairs.query, pairs.iou)
    return best


def _in_videos_of(truth: Dataset, detections: Dataset, item_of: Ints) -> Dataset:
    known = detections.regions[item_of[detections.regions.item] >= 0]
    return replace(detections, items=truth.items, regions=replace(known, item=item_of[known.item]))


def with_sample_rates(items: Items, detections: Dataset, rows: Ints) -> Items:
    """The truth's videos, with the rates at which the detections say that they were searched."""
    own_fps = np.where(detections.items.fps > 0, detections.items.fps, np.append(items.fps, 0)[rows])
    steps = stated_steps(replace(detections.items, fps=own_fps))
    if not steps.any():
        return items if items.sample_rate is None else replace(items, sample_rate=None)
    fps, rates = items.fps.copy(), np.zeros(len(items))
    for own, row in zip(np.flatnonzero(rows >= 0), rows[rows >= 0], strict=True):
        fps[row] = fps[row] or own_fps[own]
        rates[row] = fps[row] / steps[own] if steps[own] else 0
    return replace(items, fps=fps, sample_rate=rates)


def sample_as_images(detections: Dataset, truth: Dataset, rivals: Rivals) -> tuple[Dataset, Dataset, Rivals]:
    """Some frames of both as images, on which conventions can be tried."""
    detections = _in_videos_of(truth, detections, rivals.items[0].values)
    frames = distinct(frame_keys(detections))
    frames = frames[:: len(frames) // _SAMPLE_FRAMES + 1]
    detections, truth = frames_as_images([_in(side, frames) for side in (detections, truth)])
    video = frames // FRAME_LIMIT
    items = [replace(rivals.items[0], values=np.arange(len(frames)))]
    coordinates = [replace(rival, values=rival.values[video]) for rival in rivals.coordinates]
    return detections, truth, replace(rivals, items=items, coordinates=coordinates)


def in_searched_frames(truth: Dataset, detectors: Sequence[Dataset]) -> Dataset:
    """The truth in the frames that were searched, if the detections state that those were not all."""
    steps, *others = (stated_steps(detections.items).clip(1) for detections in detectors)
    if not all(np.allclose(steps, other, rtol=0.02) for other in others):
        raise SpanboxError("the detectors searched different frames; give all one --rate, or track with --every-frame")
    for detections in detectors:
        _refuse_unstated_gaps(truth, detections)
    if (steps == 1).all():
        return truth
    last = np.zeros(len(steps), np.int64)
    np.maximum.at(last, truth.regions.item, truth.frame)
    searched = []
    for item, own in enumerate(_by_video(detectors)):
        frames, step = own if len(own) else np.zeros(1, np.int64), steps[item]
        before, after = np.arange(frames[0], -0.5, -step), np.arange(frames[-1], last[item] + 0.5, step)
        every = np.concatenate([before, searched_frames(frames, step), after])
        searched.append(item * FRAME_LIMIT + np.rint(every).astype(np.int64))
    kept = _in(truth, np.concatenate(searched))
    skipped = len(truth) - len(kept)
    return kept.noting([Note("true boxes in frames that the detector skipped, left out", skipped)] * bool(skipped))


def _refuse_unstated_gaps(truth: Dataset, detections: Dataset) -> None:
    """Nothing tells a frame that was skipped from an empty one, but boxes in every fifth frame alone do."""
    true_steps, found_steps = stated_steps(truth.items), stated_steps(detections.items)
    for item, (true, found) in enumerate(zip(_by_video([truth]), _by_video([detections]), strict=True)):
        if not len(true):
            continue
        video, true_step = f"video {truth.items.id[item]}", true_steps[item] or _evident_step(true)
        within = found[(true[0] < found) & (found < true[-1])]
        if true_step > 1 and 4 * len(np.setdiff1d(within, searched_frames(true, true_step))) > len(within):
            cause = f"only one frame in {true_step:.3g} has labels, so detections in the others would count as false"
            raise SpanboxError(f"{cause}; keep those of the labelled frames. {_ALL_FRAMES}", truth.source, video)
        if not found_steps[item] and (step := _evident_step(found)) > 1.25 * true_step:
            cause = f"only one frame in {step:.3g} has boxes, so the labels in the others would count as missed"
            hint = "give a table with `fps` and `sample_rate`, or fill the frames with `track --every-frame`"
            raise SpanboxError(f"{cause}; {hint}. {_ALL_FRAMES}", detections.source, video)


def _evident_step(frames: Ints) -> float:
    return usual_step(frames) if len(frames) >= _PATTERN else 1.0


def _by_video(datasets: Sequence[Dataset]) -> list[Ints]:
    """Each video's rising frames in which any of the data sets has a box."""
    video, frame = np.divmod(distinct(np.concatenate(list(map(frame_keys, datasets)))), FRAME_LIMIT)
    return pieces(frame, np.searchsorted(video, np.arange(len(datasets[0].items) + 1)))


def _in(dataset: Dataset, frames: Ints) -> Dataset:
    return dataset.keep_regions(np.isin(frame_keys(dataset), frames, kind="sort"))
