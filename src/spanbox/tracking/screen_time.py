"""From tracks to the spans in which each class is on screen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, distinct, grouped, owners, pieces
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError, some
from spanbox.core.frames import box_times, rates_by_times, stated_steps, usual_step
from spanbox.core.jit import kernel
from spanbox.core.regions import Regions
from spanbox.media.timeline import Timeline

_ROUNDING = 1e-3  # of time stamps


@dataclass(frozen=True)
class Appearances:
    """A row for each unbroken span of a class in a video, ordered by video, class and time."""

    spans: Dataset
    mean_share: Floats  # of the screen; NaN where the picture's size is unknown
    largest_share: Floats
    best_box: Ints  # a row of the tracks


def find_appearances(tracks: Dataset, timelines: Mapping[int, Timeline]) -> Appearances:
    """`timelines` are those of the videos at hand, by row. A span's score is the mean of its frames' best."""
    tracks = _with_rates(tracks)
    order = np.lexsort((tracks.frame, tracks.regions.label, tracks.regions.item))
    boxes = replace(tracks.regions, time=box_times(tracks))[order]
    # A sighting is all boxes of one class in one frame.
    is_first = _changes(boxes.item, boxes.label, np.asarray(boxes.frame))
    sightings, sighting = boxes[is_first], is_first.cumsum() - 1
    low, high, goes_on = _extents(sightings, _track_goes_on(boxes, sighting), tracks, timelines)
    starts_span = ~np.roll(goes_on, 1)
    span, first = starts_span.cumsum() - 1, np.flatnonzero(starts_span)

    def mean(values: Floats) -> Floats:
        return np.asarray(np.bincount(span, values * (high - low)) / np.bincount(span, high - low).clip(1e-12))

    share = _shares(boxes, np.flatnonzero(is_first), tracks.items.size)
    score = np.ones(len(boxes)) if boxes.score is None else boxes.score
    span_score = mean(np.maximum.reduceat(score, np.flatnonzero(is_first))).round(6)
    ends = np.column_stack([low[first], high[~goes_on]]).round(6)
    spans = Regions.unchecked(sightings.item[first], sightings.label[first], ends, score=span_score)
    by_merit = np.lexsort((-boxes.volume, -score, span[sighting]))
    best_box = order[by_merit[_changes(span[sighting])]]
    dataset = Dataset(_with_durations(tracks.items, spans, timelines), tracks.classes, spans)
    return Appearances(dataset, mean(share), np.maximum.reduceat(share, first), best_box)


def _changes(*keys: Ints) -> Mask:
    """The rows at which any of the keys, which are not negative, differs from the row before."""
    return np.asarray(np.any([np.diff(key, prepend=-1) != 0 for key in keys], 0))


def _with_rates(tracks: Dataset) -> Dataset:
    """Each video with its `fps` and `sample_rate`, from the boxes' frames and times where it does not state them."""
    items = tracks.items
    by_times = rates_by_times(tracks.regions.item, tracks.frame, box_times(tracks), len(items))
    fps = np.where(items.fps > 0, items.fps, by_times)
    steps = stated_steps(replace(items, fps=fps))
    for item, rows in enumerate(pieces(*grouped(tracks.regions.item, len(items)))):
        steps[item] = steps[item] or usual_step(distinct(tracks.frame[rows]))
    if unknown := items.id[(fps == 0) & (tracks.regions_per_item() > 0)].tolist():
        raise SpanboxError(f"the frame rate of {some(unknown)} is unknown; give --fps or --videos", tracks.source)
    return replace(tracks, items=replace(items, fps=fps, sample_rate=fps / steps))


def _track_goes_on(boxes: Regions, sighting: Ints) -> Mask:
    """The sightings that share a track with the next."""
    shared = np.zeros(sighting.max(initial=-1) + 1, bool)
    if boxes.track is not None:
        order = np.argsort(boxes.track, kind="stable")
        goes_on = (np.diff(boxes.track[order]) == 0) & (np.diff(sighting[order]) == 1) & boxes.is_tracked[order[1:]]
        shared[sighting[order[:-1][goes_on]]] = True
    return shared


def _extents(
    sightings: Regions, same_track: Mask, tracks: Dataset, timelines: Mapping[int, Timeline]
) -> tuple[Floats, Floats, Mask]:
    """The time that each sighting stands for, and whether the next follows on it without a break.

    Nothing is known of the frames that were not searched, so a sighting takes the nearer half of them on each side.
    """
    items, item, frame, start = tracks.items, sightings.item, np.asarray(sightings.frame), np.asarray(sightings.time)
    length, step = 1 / items.fps[item], stated_steps(items)[item].round(4)
    frames_left = np.where(items.frames[item] > 0, items.frames[item] - frame, np.inf)
    end, video_start, video_end = start + length, (start - frame * length).clip(0), start + frames_left * length
    bounds = np.searchsorted(item, np.arange(len(items) + 1))
    for row, timeline in timelines.items():
        own = slice(bounds[row], bounds[row + 1])
        end[own] = timeline.seconds(frame[own] + 1.0)
        video_start[own], video_end[own] = timeline.starts[0], timeline.end
    period = step * length
    unseen = np.where(step > 1, period - (end - start), 0).clip(0)
    low = np.where(start - video_start <= unseen + _ROUNDING, video_start, start - unseen / 2)
    high = np.where(video_end - end <= unseen + _ROUNDING, video_end, end + unseen / 2)

    has_next = ~np.roll(_changes(item, sightings.label), -1)
    next_start, frames_on = np.roll(start, -1), np.roll(frame, -1) - frame
    if (backwards := has_next & (next_start <= start)).any():
        cause = f"the times do not rise with the frames, at frame {frame[backwards][0]}"
        raise SpanboxError(cause, tracks.source, f"video {items.id[item[backwards][0]]}")
    is_next_searched = (next_start - start < 1.5 * period) | (next_start - end < period - _ROUNDING)
    # Where the frame rate varies, a tracker may have filled a gap by frames and not by seconds.
    is_next_searched |= same_track & (frames_on < 1.5 * step)
    goes_on = has_next & ((frames_on == 1) | ((step > 1) & is_next_searched))
    midway = np.where(frames_on == 1, next_start, (np.minimum(end, next_start) + next_start) / 2)
    high = np.where(goes_on, midway, np.where(has_next, np.minimum(high, np.roll(low, -1)), high))
    return np.where(np.roll(goes_on, 1), np.roll(high, 1), low), high, goes_on


def _shares(boxes: Regions, firsts: Ints, sizes: Floats) -> Floats:
    """How much of the screen the boxes from each of the `firsts` to the next cover together."""
    size = np.where(sizes.all(1, keepdims=True), sizes, np.nan)[boxes.item]
    corners = (boxes.corners / np.tile(size, 2)).clip(0, 1)
    areas = union_areas(np.nan_to_num(corners), np.append(firsts, len(boxes)))
    return np.where(np.isnan(size[firsts, 0]), np.nan, areas)


def union_areas(corners: Floats, starts: Ints) -> Floats:
    """For each group of boxes. The sorting is done here, since a kernel that sorts takes seconds to compile."""
    group, sides = owners(np.diff(starts)), corners[:, ::2].ravel()
    from_top = corners[np.lexsort((corners[:, 1], group))]
    return _strip_by_strip(from_top, sides[np.lexsort((sides, group.repeat(2)))], starts)


@kernel
def _strip_by_strip(corners: Floats, sides: Floats, starts: Ints) -> Floats:
    """Within each group, the boxes are in order from the top, and their left and right sides from the left."""
    areas = np.zeros(len(starts) - 1)
    for group in range(len(areas)):
        for strip in range(2 * starts[group], 2 * starts[group + 1] - 1):
            left, right, reached = sides[strip], sides[strip + 1], -np.inf
            for row in range(starts[group], starts[group + 1]):
                top, bottom = max(corners[row, 1], reached), corners[row, 3]
                if corners[row, 0] <= left and right <= corners[row, 2] and bottom > top:
                    areas[group] += (right - left) * (bottom - top)
                    reached = bottom
    return areas


def _with_durations(videos: Items, spans: Regions, timelines: Mapping[int, Timeline]) -> Items:
    """The same videos, as items that hold spans. One whose picture starts late lasts longer than its frames do."""
    duration = videos.duration.round(6)
    np.maximum.at(duration, spans.item, spans.high[:, 0] * (duration[spans.item] > 0))
    for row, timeline in timelines.items():
        duration[row] = timeline.duration
    return Items.of(videos.id, 1, name=videos.name, path=videos.path, split=videos.split, size=duration)


def covered_seconds(spans: Regions, truth: Regions, classes: int) -> tuple[Ints, Floats]:
    """The pairs of video and class that either has, as `item * classes + label`, and a row for each.

    The row has the seconds that both cover, that only the `truth` does, and that only the `spans` do.
    """
    both = Regions.join([spans, truth])
    pairs, pair = np.unique(both.item * classes + both.label, return_inverse=True)
    time, pair = np.concatenate([both.low[:, 0], both.high[:, 0]]), np.tile(pair, 2)
    change, is_true = np.repeat([1, -1], len(both)), np.tile(np.arange(len(both)) >= len(spans), 2)
    order = np.lexsort((time, pair))
    found, true = ((change * side)[order].cumsum()[:-1] > 0 for side in (~is_true, is_true))
    kinds = found & true, true & ~found, found & ~true
    seconds = [np.bincount(pair[order][:-1], np.diff(time[order]) * kind, len(pairs)) for kind in kinds]
    return pairs, np.column_stack(seconds)
