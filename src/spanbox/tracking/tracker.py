"""From detections in videos to tracks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, distinct, offsets, owners, pieces, ranges
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, some
from spanbox.core.frames import box_times, frame_keys, rates_by_times, searched_frames, stated_steps, usual_step
from spanbox.core.iou import overlapping_pairs
from spanbox.core.regions import SHAPES, Regions
from spanbox.runtime.progress import Progress, silent, tracked
from spanbox.tracking.calibration import measured_noise, steadied
from spanbox.tracking.linking import Round, linked
from spanbox.tracking.motion import USUAL_NOISE, Boxes, Chains, Noise, coordinates, corners, smoothed
from spanbox.tracking.options import TrackOptions
from spanbox.tracking.strength import FAINT, STRONG, against, strengths

_SAME_BOX = 0.8  # the IoU from which two boxes are one object, whatever their classes
_FIRST_GAP = 0.3  # seconds that the tracks bridge from which the noise is measured
_CLEAR = 2.6  # the log odds by which a link must beat its rivals in the first rounds
_SPARSEST = 10_000  # frames from one searched frame to the next
_ROUNDING = 1e-4  # of times in a table
_NO_TRACKS = Regions.empty(2, score=[], frame=[], time=[], track=[])


class _Clock(NamedTuple):
    """The time of a video's frames, going by those that have boxes."""

    frames: Ints
    stamps: Floats
    fps: float
    cuts: Floats

    def seconds(self, frame: Ints) -> Floats:
        beyond = frame - frame.clip(self.frames[0], self.frames[-1])
        return np.asarray(np.interp(frame, self.frames, self.stamps) + beyond / self.fps)

    def shots(self, frame: Ints) -> Ints:
        return np.searchsorted(self.cuts, self.seconds(frame) + _ROUNDING)


def link_tracks(
    detections: Dataset,
    options: TrackOptions,
    cuts: Mapping[int, Floats] | None = None,
    progress: Progress = silent,
    thresholds: Floats | None = None,
) -> Dataset:
    """Tracks, numbered from 1 in each video and ordered by frame. Their videos state their `fps` and `sample_rate`.

    `cuts` has, by a video's row, the time of each frame that starts a shot.
    `thresholds` are a `min_score` for each class, for scores that start at 0.
    """
    items, given, time = detections.items, detections.regions, box_times(detections)
    if untimed := items.id[distinct(given.item[np.isnan(time)])].tolist():
        raise SpanboxError(f"the frame rate of {some(untimed)} is unknown; give --fps or --videos", detections.source)
    score = np.ones(len(given)) if given.score is None else given.score
    keys = frame_keys(detections)
    order = np.argsort(keys, kind="stable")
    regions = Regions(given.item, given.label, given.low, given.high, score, frame=given.frame, time=time)[order]
    if thresholds is None:
        strength = strengths(regions, np.cumsum(np.diff(keys[order], prepend=-1) > 0), options.min_score)
    else:
        strength = against(score[order], thresholds.clip(1e-9)[regions.label])
    is_stated = thresholds is not None or options.min_score is not None

    fps = np.where(items.fps > 0, items.fps, rates_by_times(given.item, detections.frame, time, len(items)).round(3))
    parts, steps = [_NO_TRACKS], stated_steps(replace(items, fps=fps))
    starts = offsets(detections.regions_per_item())
    videos = zip(pieces(regions, starts), pieces(strength, starts), strict=True)
    for item, (own, own_strength) in tracked(enumerate(videos), len(items), "Tracking", progress):
        frames, first, position = np.unique(np.asarray(own.frame), return_index=True, return_inverse=True)
        stamps = np.asarray(own.time)[first]
        if len(backwards := frames[1:][np.diff(stamps) <= 0]):
            cause = f"the times do not rise with the frames, at frame {backwards[0]}"
            raise SpanboxError(cause, detections.source, f"video {items.id[item]}")
        step = steps[item] = steps[item] or usual_step(frames)
        if step > _SPARSEST:
            cause = f"only one frame in {step:.3g} was searched, which is too few to follow anything"
            raise SpanboxError(cause, detections.source, f"video {items.id[item]}")
        if not len(rows := _usable(own, position, own_strength)) or not fps[item]:
            continue
        own, seconds = own[rows], stamps[position[rows]]
        clock = _Clock(frames, stamps, fps[item], np.sort((cuts or {}).get(item, [])))
        shot = clock.shots(np.asarray(own.frame))
        boxes = Boxes(*coordinates(own.low, own.high), seconds, own.label, own_strength[rows], shot, step / fps[item])
        longest = 10 * (options.max_gap * fps[item] + step)  # no track bridges more, even where the rate varies
        wanted = searched_frames(frames, 1 if options.every_frame else step, longest)
        found = _tracks(own, boxes, wanted, options, is_stated)
        if options.every_frame and step > 1 and len(found):
            found = _with_margins(found, step, int(items.frames[item] or frames[-1] + 1), clock)
        parts.append(replace(found, time=clock.seconds(np.asarray(found.frame)).round(6)))

    is_sampled = (steps > 1) & (not options.every_frame)
    items = replace(items, fps=fps, sample_rate=(is_sampled * fps / steps).round(6) if is_sampled.any() else None)
    notes = []
    if len(weak := score[order][strength < STRONG]):
        limit = f"{weak.max():.3g} or less (--min-score)" if thresholds is None else "under their threshold"
        notes.append(Note(f"boxes that score {limit}, kept only within a track", len(weak)))
    if given.extra is not None or any(getattr(given, shape) for shape in SHAPES):
        notes.append(Note("a track has only boxes, so the detections' shapes and other fields are left out"))
    return replace(detections, items=items, regions=Regions.join(parts), unaligned=None).noting(notes)


def faintest_scores(thresholds: Floats) -> Floats:
    """Boxes that score less are of no use to tracks that must reach these `thresholds`."""
    return thresholds * FAINT / STRONG


def _usable(regions: Regions, frame: Ints, strength: Floats) -> Ints:
    """The rows that have a size and some strength, and repeat no better box of their frame."""
    rows = np.flatnonzero((strength >= FAINT) & (regions.size > 0).all(1))
    own = replace(regions, item=frame)[rows]
    pairs, score = overlapping_pairs(own, own, floor=_SAME_BOX), np.asarray(own.score)
    return np.delete(rows, pairs.query[score[pairs.query] < score[pairs.target]])


def _calibrated(boxes: Boxes) -> tuple[Boxes, Noise, Noise]:
    """The boxes to link, which are less the camera's motion if that calms them; their noise; and that of the given."""
    chosen, noise = boxes, USUAL_NOISE
    for _ in range(2):
        rounds = [Round(0, _CLEAR, noise), Round(_FIRST_GAP, _CLEAR / 2, noise), Round(_FIRST_GAP, 0, noise)]
        chains, _ = linked(chosen, rounds)
        calmed = steadied(boxes, chains)
        plain, calm = measured_noise(boxes, chains), measured_noise(calmed, chains)
        chosen, found = (calmed, calm) if _unrest(calm) < _unrest(plain) else (boxes, plain)
        # What was measured includes wrong links and the boxes of half-hidden objects, which last but do not go on.
        noise = Noise(1.7 * found.jitter + 0.006**2, 0.6 * found.wander, found.drift / 3, 0.65 * found.speed)
    return chosen, noise, plain


def _unrest(noise: Noise) -> float:
    """How far centres stray from a straight line within a second or two."""
    return float((noise.wander / 2 + noise.drift / 24)[:2].prod())


def _tracks(regions: Regions, boxes: Boxes, frames: Ints, options: TrackOptions, has_min_score: bool) -> Regions:
    """One video's tracks, with a box in each of the `frames` from their first to their last."""
    calmed, noise, own_noise = _calibrated(boxes)
    rounds = [
        *(Round(gap, _CLEAR, noise) for gap in (0, 0, 2 * boxes.step, _FIRST_GAP)),
        Round(1, _CLEAR / 2, noise),
        Round(1, 0, noise),
        Round(0, _CLEAR / 2, USUAL_NOISE),  # a jolt in a video that is otherwise calm
        Round(options.max_gap, 0, noise),
    ]
    chains, label = linked(calmed, [own._replace(gap=min(own.gap, options.max_gap)) for own in rounds])
    chains = _without_flickers(boxes, chains, options.min_length, has_min_score)
    if not len(chains.rows):
        return _NO_TRACKS
    own_noise = own_noise._replace(jitter=4 * own_noise.jitter)  # a detector errs alike in neighbouring frames
    values = smoothed(boxes, chains, own_noise)

    # Each box is followed by those that fill the gap to the next of its chain.
    seen, owner = regions[chains.rows], chains.owner
    position = np.searchsorted(frames, np.asarray(seen.frame))
    counts = np.append(np.where(np.diff(owner) == 0, np.diff(position), 1), 1)
    before, frame = owners(counts), frames[ranges(position, counts)]
    after = np.minimum(before + 1, len(seen) - 1)
    start, end = np.asarray(seen.frame)[before], np.asarray(seen.frame)[after]
    share = (frame - start) / np.maximum(end - start, 1)
    box, score = corners(values), np.asarray(seen.score)
    filled = (box[before] + share[:, None] * (box[after] - box[before])).round(2)
    score = np.where(share > 0, np.minimum(score[before], score[after]), score[before])
    track = np.cumsum(np.diff(owner, prepend=-1) != 0)[before]
    tracks = Regions.unchecked(seen.item[before], label[owner[before]], filled, score=score, frame=frame, track=track)
    return tracks[np.argsort(frame, kind="stable")]


def _with_margins(tracks: Regions, step: float, length: int, clock: _Clock) -> Regions:
    """A searched frame stands for the nearer half of the skipped ones, so each track's end boxes are held there."""
    frame, track, skipped = np.asarray(tracks.frame), np.asarray(tracks.track), round(step) - 1
    firsts = np.unique(track, return_index=True)[1]
    lasts = len(track) - 1 - np.unique(track[::-1], return_index=True)[1]
    before, left = np.minimum(frame[firsts], skipped // 2), length - 1 - frame[lasts]
    after = np.where(left <= skipped, left, skipped - skipped // 2)  # no searched frame follows the last
    counts = np.concatenate([before, after])
    rows = np.concatenate([firsts, lasts]).repeat(counts)
    held = ranges(np.concatenate([frame[firsts] - before, frame[lasts] + 1]), counts)
    margins = replace(tracks[rows], frame=held)[clock.shots(held) == clock.shots(frame[rows])]
    whole = Regions.join([tracks, margins])
    return whole[np.lexsort((np.asarray(whole.track), np.asarray(whole.frame)))]


def _without_flickers(boxes: Boxes, chains: Chains, min_length: float, has_min_score: bool) -> Chains:
    """The chains from their first strong box to their last, if they are seen for long enough."""
    owner, strength = chains.owner, boxes.strength[chains.rows]
    strong_so_far = offsets(strength >= STRONG)
    starts = offsets(np.bincount(owner))
    after_first = strong_so_far[1:] > strong_so_far[starts[owner]]
    before_last = strong_so_far[:-1] < strong_so_far[starts[owner + 1]]
    inside: Mask = after_first & before_last
    weight = strength >= STRONG if has_min_score else strength**2
    seconds = np.bincount(owner, inside * weight) * boxes.step
    kept = inside & (seconds >= min_length - 1e-9)[owner]
    return Chains(chains.rows[kept], owner[kept])
