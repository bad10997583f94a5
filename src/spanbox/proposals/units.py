"""Change a list's unit between normalised, frames and seconds."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Floats, Mask
from spanbox.core.errors import SpanboxError, StrPath, choose, require, some, tally
from spanbox.core.regions import Regions
from spanbox.formats.ssn import DECIMALS, ProposalList
from spanbox.media.durations import completed, completed_rates, lengths_of, own_timelines
from spanbox.media.timeline import Timeline, by_stamps
from spanbox.runtime.progress import Progress, silent

UNITS = ("frames", "seconds", "normalized")
_LAST_PLACE = 10.0**-DECIMALS
FLOAT_SLACK = 1e-6  # a time that was computed from a frame number must give that number back


def unit_named(unit: str) -> str:
    return choose(unit.lower().replace("normalised", "normalized"), UNITS, "unit")


def without_missing(listed: ProposalList, found: Mask, source: StrPath | None, skip_missing: bool) -> ProposalList:
    """An error that lists all the videos that `source` lacks or, with `skip_missing`, the list without them."""
    missing = [listed.ids[row] for row in np.flatnonzero(~found)]
    if not missing:
        return listed
    if not skip_missing or not found.any():
        raise SpanboxError(
            f"lacks {len(missing):,} videos (--skip-missing goes on without them): {', '.join(missing)}", source
        )
    notes = listed.notes + tally(f"videos left out, since {source} lacks them", missing, shown=None)
    return replace(listed.keep_videos(found), notes=notes)


def in_unit(
    listed: ProposalList,
    unit: str,
    *,
    frames: StrPath | None = None,
    fps: float | None = None,
    skip_missing: bool = False,
    progress: Progress = silent,
) -> ProposalList:
    """The same list in another unit. Stored classes, IoUs and overlaps stay as they are.

    `frames` is a folder of frame folders or of videos, or a table. `fps` holds where neither it nor the list has one.
    """
    unit = unit_named(unit)
    ids = listed.ids
    timelines: dict[int, Timeline] = {}
    count, rate, duration = np.zeros((3, len(listed.ids)))
    if frames is not None:
        lengths = lengths_of(listed.ids, frames, progress)
        listed = without_missing(listed, lengths.found, frames, skip_missing)
        found = lengths.found
        count = lengths.frames[found].astype(np.float64)
        rate = lengths.fps[found]
        duration = lengths.duration[found]
        paths = [lengths.paths[row] for row in np.flatnonzero(found)]
        videos = [lengths.videos[row] for row in np.flatnonzero(found)]
        timelines = own_timelines(videos, listed.frame_counts, listed.fps * listed.in_seconds, progress)
        # SSN's loader opens the id as a folder.
        ids = tuple(path if path and unit == "frames" else id_ for path, id_ in zip(paths, listed.ids, strict=True))
    own_count = listed.frame_counts
    duration = np.where(listed.in_seconds, listed.units, duration)
    rate = np.where(listed.in_seconds & ((count == 0) | (count == own_count)), listed.fps, rate)
    count, rate, duration = lengths_for_list(np.where(count > 0, count, own_count), rate, duration, fps)
    for needed, lacking, what in (
        (unit != "normalized", count == 0, "frame count; give --frames"),
        (unit == "seconds", rate == 0, "frame rate; give --fps, or --frames with videos or with an fps column"),
    ):
        if needed and (lacking := lacking & (listed.units > 0)).any():
            unknown = some([ids[row] for row in np.flatnonzero(lacking)])
            raise SpanboxError(f"videos {unknown} have no {what}", listed.source)
    length, ones = np.maximum(listed.units, 1e-9), np.ones(len(ids))
    # A video's own frames go through seconds, in which a normalised time is a share of the duration.
    counting = {row: timeline for row, timeline in timelines.items() if listed.in_frames[row]}
    seconds = restamped(listed, counting, Timeline.seconds, scaled(listed, duration / length))
    if unit == "normalized":
        by_rate = replace(scaled(listed, 1 / length), units=ones, fps=ones)
        return restamped(seconds, counting, lambda timeline, times: times / timeline.duration, by_rate)
    if unit == "seconds":
        rate = np.where(rate > 0, rate, 1).round(DECIMALS)
        scale = np.where(
            listed.in_seconds, 1, np.where(listed.in_frames & (count == own_count), 1 / rate, duration / length)
        )
        by_rate = replace(scaled(listed, scale), units=duration_holding(duration, count, rate), fps=rate)
        return restamped(listed, counting, Timeline.seconds, by_rate)
    scale = np.where(listed.in_seconds, rate, count / length)
    # A frame's time, once rounded to four places, must not fall back into the frame before.
    slack = listed.in_seconds * rate * _LAST_PLACE * 0.501
    by_rate = replace(scaled(listed, scale, slack), ids=ids, units=count, fps=ones)
    return restamped(seconds, timelines, Timeline.numbers, by_rate)


def restamped(
    listed: ProposalList,
    timelines: Mapping[int, Timeline],
    convert: Callable[[Timeline, Floats], Floats],
    by_rate: ProposalList,
) -> ProposalList:
    """`by_stamps` for a list's truths and proposals."""
    truths = by_stamps(listed.truths, timelines, convert, by_rate.truths)
    return replace(by_rate, truths=truths, proposals=by_stamps(listed.proposals, timelines, convert, by_rate.proposals))


def lengths_for_list(count: Floats, rate: Floats, duration: Floats, fps: float | None) -> tuple[Floats, Floats, Floats]:
    """Frame counts, rates and durations, each from the others where it is unknown. SSN cuts a count down."""
    require(fps is None or 0 < fps < 1e6, "--fps must be above 0")
    rate = completed_rates(count, rate, duration)
    rate = np.where(rate > 0, rate, fps or 0)
    return np.where(count > 0, count, np.trunc(duration * rate)), rate, completed(count, rate, duration)[1]


def duration_holding(duration: Floats, count: Floats, rate: Floats) -> Floats:
    """The nearest duration of four decimals from which a reader gets the frame count back."""
    duration = duration.round(DECIMALS)
    wrong = np.trunc(duration * rate) != count
    return np.where(wrong, (np.floor(count / rate / _LAST_PLACE + 1e-6) + 1) * _LAST_PLACE, duration).round(DECIMALS)


def scaled(listed: ProposalList, scale: Floats, slack: Floats | None = None) -> ProposalList:
    """With a `slack` for each video, times are cut down to whole frames after adding it."""

    def moved(regions: Regions) -> Regions:
        return regions.scaled(scale) if slack is None else whole_frames(regions.scaled(scale), slack)

    return replace(listed, truths=moved(listed.truths), proposals=moved(listed.proposals))


def whole_frames(regions: Regions, slack: Floats) -> Regions:
    if slack.any():
        regions = regions.moved(regions.low + slack[regions.item, None], regions.high + slack[regions.item, None])
    return regions.moved(np.trunc(regions.low), np.trunc(regions.high))
