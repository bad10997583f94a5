"""How long videos are: from a table, from folders of frames, or from the video files."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError, StrPath, refuse, some, tally
from spanbox.io.files import kind_of, read_lines
from spanbox.io.name_matcher import match_names
from spanbox.io.names import VIDEO_SUFFIXES, files_below, stem
from spanbox.io.numbers import to_float
from spanbox.io.rows import SPREADSHEETS
from spanbox.io.sheet import Sheet
from spanbox.media.frame_folders import count_frames, has_ssn_frames, pictures_in
from spanbox.media.timeline import Timeline, by_stamps
from spanbox.media.video import VideoInfo, probe, read_timeline
from spanbox.runtime.progress import Progress, silent
from spanbox.runtime.workers import in_threads

LENGTH_LIMIT = 1e10  # of a video, in frames or seconds
_SPELLINGS = {
    "id": ("id", "videoid", "video", "videoname", "name", "filename", "file"),
    "path": ("path", "framedir", "folder"),
    "frames": ("frames", "framecount", "numframes", "nframes", "totalframes", "nbframes"),
    "fps": ("fps", "framerate"),
    "duration": ("duration", "videoduration", "seconds", "length"),
}


@dataclass(frozen=True)
class Lengths:
    """What a source says about each video asked for; 0 or empty where it says nothing."""

    found: Mask
    frames: Ints
    fps: Floats
    duration: Floats
    paths: list[str]  # of the frame folders
    videos: list[str]  # the video files that were measured


def completed(frames: Floats, fps: Floats, duration: Floats) -> tuple[Floats, Floats]:
    """Frame counts and durations. Where one is unknown (0), the other and the frame rate give it."""
    duration = np.divide(frames, fps, out=duration.astype(np.float64), where=(duration == 0) & (fps > 0))
    return np.where(frames > 0, frames, np.rint(duration * fps).clip(max=LENGTH_LIMIT)), duration


def completed_rates(frames: Floats | Ints, fps: Floats, duration: Floats) -> Floats:
    """Frame rates, from the frame counts and durations where they are unknown."""
    return np.divide(frames, duration, out=fps.astype(np.float64), where=(fps == 0) & (duration > 0))


def lengths_of(ids: Sequence[str], source: StrPath, progress: Progress = silent) -> Lengths:
    """Look videos up by name, less a `v_` prefix and a video extension."""
    path = Path(source)
    if not path.is_dir():
        names, table, paths = _read_table(path)
        rows = match_names(ids, names, source)
        table = np.vstack([table, np.zeros(3)])[rows]
        folders, videos = _at_rows(paths, rows), [""] * len(ids)
    else:
        folders, videos = _folders_or_videos(ids, path)
        table = np.zeros((len(ids), 3))
        table[:, 0] = [count_frames(folder) if folder else 0 for folder in folders]
        table[np.array(videos, object) != ""] = probed(list(filter(None, videos)), progress)
    frames, fps, duration = table.T
    frames, duration = completed(frames, fps, duration)
    found = (frames > 0) | (duration > 0)
    return Lengths(found, frames.astype(np.int64), completed_rates(frames, fps, duration), duration, folders, videos)


def _folders_or_videos(ids: Sequence[str], source: Path) -> tuple[list[str], list[str]]:
    """Each id's frame folder or its video file. Pictures beside videos may be previews, unless SSN's names say not."""
    nothing = [""] * len(ids)
    names = sorted(entry.path for entry in os.scandir(source.absolute()) if entry.is_dir() and entry.name[0] != ".")
    folders = _at_rows(names, match_names(ids, names, source))
    if any(map(has_ssn_frames, filter(None, folders))):
        return folders, nothing
    files = files_below(source, VIDEO_SUFFIXES)
    videos = _at_rows(files, match_names(ids, files, source))
    return (nothing, videos) if any(videos) else (folders, nothing)


def _at_rows(paths: Sequence[str], rows: Ints) -> list[str]:
    return [paths[row] if row >= 0 else "" for row in rows]


def listed_videos(source: StrPath) -> list[str]:
    """The ids of all videos in a table, a folder of frame folders or a folder of videos."""
    path = Path(source)
    if not path.is_dir():
        return list(dict.fromkeys(map(stem, _read_table(path)[0])))
    if videos := files_below(path, VIDEO_SUFFIXES):
        return list(dict.fromkeys(map(stem, videos)))
    return sorted(
        folder.name for folder in path.iterdir() if folder.is_dir() and folder.name[0] != "." and pictures_in(folder)
    )


def probed(files: Sequence[str], progress: Progress = silent) -> Floats:
    """Rows of frames, fps and duration."""
    return _measurements(in_threads(probe, files, "Measuring videos", progress))


def _measurements(videos: Iterable[VideoInfo | Timeline]) -> Floats:
    return np.reshape([(video.frames, video.frames / video.duration, video.duration) for video in videos], (-1, 3))


def _read_table(path: Path) -> tuple[list[str], Floats, list[str]]:
    """Names, rows of frames, fps and duration, and paths."""
    if kind_of(path) not in (".csv", *SPREADSHEETS):
        lines = [text for _, text in read_lines(path)]
        seconds = np.array(list(map(to_float, lines[1::2])))
        if len(lines) % 2 == 0 and len(lines) and (seconds >= 0).all():  # THUMOS: a name, then its duration
            return lines[::2], np.column_stack([0 * seconds, 0 * seconds, seconds]), [""] * len(seconds)
    wanted = "id and frames or duration"
    sheet = Sheet.read(
        path, _SPELLINGS, lambda has: bool(has & {"id", "path"} and has & {"frames", "duration"}), wanted
    )
    names = sheet.text("id" if "id" in sheet else "path")
    table = np.column_stack([sheet.numbers(name, 0) for name in ("frames", "fps", "duration")])
    refuse(((table < 0) | (table > LENGTH_LIMIT)).any(1), "a length is negative or far too large", sheet.place)
    grouped = np.array(
        [bool(re.fullmatch(r"\d{1,3}\.\d{3}", cell)) for cell in sheet.text("frames", required=False)], bool
    )
    refuse((table[:, 0] % 1 != 0) | grouped, "the frame count must be a whole number, without separators", sheet.place)
    first = {name: row for row, name in reversed(list(enumerate(names)))}
    differs = (table != table[[first[name] for name in names]]).any(1)
    refuse(differs, lambda row: f"{names[row]} is listed before with another length", sheet.place)
    paths, rows = sheet.text("path", required=False), sorted(first.values())
    return [names[row] for row in rows], table[rows], [paths[row] for row in rows]


def with_durations(dataset: Dataset, source: StrPath, progress: Progress = silent) -> Dataset:
    """Take what `source` says of the videos' lengths, and keep the rest."""
    items = dataset.items
    lengths = lengths_of(list(map(str, items.id)), source, progress)
    frames = np.where(lengths.frames > 0, lengths.frames, items.frames)
    duration = np.where(lengths.duration > 0, lengths.duration, items.duration)
    fps = np.where(lengths.fps > 0, lengths.fps, items.fps)
    _, duration = completed(frames, fps, duration)
    path = np.where(items.path == "", np.array(lengths.videos, object), items.path)
    items = _with_lengths(replace(items, path=path), frames, fps, duration)
    return replace(dataset, items=items, sources=(*dataset.sources, str(source)))


def _with_lengths(items: Items, frames: Array, fps: Floats, duration: Floats) -> Items:
    """The size of a video that holds boxes is that of its picture."""
    size = duration[:, None] if items.size.shape[1] == 1 else items.size
    return replace(items, frames=frames, fps=fps, size=size)


def measured(dataset: Dataset, progress: Progress = silent) -> Dataset:
    """Read the lengths that are still unknown from the video files at hand."""
    items = dataset.items
    rows = np.flatnonzero(((items.duration == 0) | (items.frames == 0)) & (items.path != ""))
    if not len(rows):
        return dataset
    return with_measurements(dataset, rows, probed(items.path[rows].tolist(), progress))


def with_measurements(dataset: Dataset, rows: Ints, measurements: Floats) -> Dataset:
    """Fill the unknown lengths of the videos at `rows` from what `probed` gave for them."""
    items = dataset.items
    table = np.column_stack([items.frames, items.fps, items.duration])
    table[rows] = np.where(table[rows] > 0, table[rows], measurements)
    return replace(dataset, items=_with_lengths(items, *table.T))


def frame_rates(dataset: Dataset) -> Floats:
    """Each video's frames per second, or 0."""
    return completed_rates(dataset.items.frames, dataset.items.fps, dataset.items.duration)


def in_seconds(dataset: Dataset, progress: Progress = silent) -> Dataset:
    """Spans that count frames, in seconds: by each frame's own stamp, or by the frame rate where no video is at hand.

    Labels that state another rate or frame count than the video has count frames that were taken from it at that rate.
    """
    items, regions = dataset.items, dataset.regions
    rates = frame_rates(dataset)
    timelines, unreadable = _timelines(dataset, rates, progress)
    own = {row: timeline for row, timeline in timelines.items() if timeline.fits(items.frames[row], rates[row])}
    rows, measurements = np.array(list(timelines), np.int64), _measurements(timelines.values())
    counts = np.where(items.frames[rows] > 0, items.frames[rows], measurements[:, 0])
    rates[rows] = measurements[:, 1] = completed_rates(counts, rates[rows], measurements[:, 2])
    dataset = with_measurements(dataset, rows, measurements)
    if unknown := items.id[(rates == 0) & (dataset.regions_per_item() > 0)].tolist():
        cause = f"times in frames need the frame rate of {some(unknown)}; add an fps column, --videos or --durations"
        raise SpanboxError(cause, dataset.source)
    _refuse_seconds_as_frames(dataset, rates)

    rate = rates[regions.item, None]
    timed = by_stamps(regions, own, Timeline.seconds, regions.moved(regions.low / rate, regions.high / rate))
    notes = tally("unreadable videos, whose frames were timed by the stated rate", unreadable)
    return replace(dataset, regions=timed, unit="natural").noting(notes)


def own_timelines(
    paths: Iterable[str], frames: Floats | Ints, fps: Floats, progress: Progress = silent
) -> dict[int, Timeline]:
    """By row, the timelines of the videos at hand whose own frames are meant by these counts and rates.

    Steady ones are left out, so that their lists keep SSN's own arithmetic to the last digit.
    """
    files = {row: path for row, path in enumerate(paths) if path}
    timelines = zip(files, in_threads(read_timeline, list(files.values()), "Measuring videos", progress), strict=True)
    return {row: line for row, line in timelines if not line.is_steady and line.fits(int(frames[row]), fps[row])}


def _timelines(dataset: Dataset, rates: Floats, progress: Progress) -> tuple[dict[int, Timeline], list[SpanboxError]]:
    """Those of the videos at hand that have spans, by row; and the errors of those that have a rate to go by."""

    def read(row: int) -> Timeline | SpanboxError:
        try:
            return read_timeline(dataset.items.path[row])
        except SpanboxError as error:
            if not rates[row]:
                raise
            return error

    rows = np.flatnonzero((dataset.items.path != "") & (dataset.regions_per_item() > 0)).tolist()
    results = dict(zip(rows, in_threads(read, rows, "Measuring videos", progress), strict=True))
    errors = [result for result in results.values() if isinstance(result, SpanboxError)]
    return {row: result for row, result in results.items() if isinstance(result, Timeline)}, errors


def _refuse_seconds_as_frames(dataset: Dataset, rates: Floats) -> None:
    regions = dataset.regions
    names = dataset.items.id[regions.item]
    cause = "these times look like seconds, but they were read as frames"
    refuse((regions.corners % 1 != 0).any(1), cause, lambda row: (dataset.source or "", f"video {names[row]}"))
    # Frame numbers that all stop where the duration in seconds does would cover the first 3% of each video.
    duration = dataset.items.size[regions.item, 0]
    if len(regions) >= 3 and duration.all() and rates.max() > 5 and 0.5 < (regions.high[:, 0] / duration).max() <= 1.01:
        raise SpanboxError(cause, dataset.source, f"video {names[0]}")
