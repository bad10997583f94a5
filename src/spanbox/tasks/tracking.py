"""Link a file of detections into tracks."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spanbox.core.arrays import grouped, objects, pieces
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, require, some
from spanbox.core.frames import rates_by_times
from spanbox.core.options import with_help_of
from spanbox.core.regions import checked
from spanbox.data.output_checks import claimed_for
from spanbox.formats.loader import Data, read_detections
from spanbox.formats.mot.writer import write_results
from spanbox.formats.options import PredOptions, ReadOptions
from spanbox.formats.writer import detection_writer
from spanbox.io.files import existing, kind_of, write_file
from spanbox.io.manifest import VERSION, Manifest, write_manifest
from spanbox.media.footage import Footage, described, open_footage, sequence_folders
from spanbox.media.locate import locate
from spanbox.runtime.outputs import output_folder
from spanbox.runtime.progress import Progress, silent, tracked
from spanbox.runtime.workers import in_threads
from spanbox.tracking.options import TrackOptions
from spanbox.tracking.tracker import link_tracks


@with_help_of(TrackOptions, ReadOptions)
def track(
    detections: Data,
    output: StrPath | None = None,
    *,
    fps: float | None = None,
    max_gap: float = TrackOptions.max_gap,
    min_length: float = TrackOptions.min_length,
    min_score: float | None = None,
    every_frame: bool = False,
    force: bool = False,
    format: str | None = None,
    videos: StrPath | None = None,
    columns: Sequence[str] | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Dataset:
    """Link boxes in the frames of videos into tracks. With the `videos`, a file or a folder, none crosses a cut.

    `fps` is the rate of the numbered frames. `output` is a `.csv` file, or MOTChallenge's `.txt` file or folder.
    """
    options = for_output(TrackOptions.among(locals()), output)
    reading = ReadOptions(columns=columns, skip_bad=skip_bad, progress=progress)
    dataset = read_boxes(detections, reading, format, fps, videos)
    with track_writer(dataset, output, force=force) as write:
        dataset, footage = watched(dataset, progress)
        return write(linked_within_shots(dataset, footage, options, progress))


def is_mot_output(output: StrPath | None) -> bool:
    return output is not None and kind_of(output) != ".csv"


def for_output(options: TrackOptions, output: StrPath | None) -> TrackOptions:
    """MOTChallenge's files cannot say that a frame was skipped, so any tool would score its objects as missed."""
    return replace(options, every_frame=True) if is_mot_output(output) else options


@contextmanager
def track_writer(
    dataset: Dataset, output: StrPath | None, *inputs: StrPath | None, force: bool
) -> Iterator[Callable[[Dataset], Dataset]]:
    """Claim a file or folder for boxes in the videos of `dataset`. What writes them gives them back with its notes."""
    to_folder = output is not None and not kind_of(output)
    text = None if output is None or to_folder else detection_writer(output, dataset)

    def write(tracks: Dataset) -> Dataset:
        if output is None:
            return tracks
        if text:
            write_file(output, text(tracks))
        else:
            with output_folder(output) as folder:
                write_results(tracks, folder)
                write_manifest(folder, Manifest(VERSION, "mot", pixels=False))
        return tracks.noting(_lost_in_mot_files(tracks)) if is_mot_output(output) else tracks

    with claimed_for(dataset, output, *inputs, force=force, folder=to_folder):
        yield write


def _lost_in_mot_files(tracks: Dataset) -> Iterator[Note]:
    if len(tracks.classes) > 1 and not all(map(str.isdecimal, tracks.classes)):
        classes = some(tracks.classes)
        yield Note(f"MOTChallenge's files number the classes {classes} from 1; a .csv file keeps their names")


def read_boxes(
    data: Data, reading: ReadOptions, format: str | None, fps: float | None, videos: StrPath | None
) -> Dataset:
    """Detections or tracks that have no truth to go by, with the frame rate and the videos that the user names."""
    require(fps is None or 0 < fps < math.inf, "--fps must be above 0")
    return _with_videos(_with_rate(_read(data, reading, format), fps), videos)


def _read(detections: Data, reading: ReadOptions, format: str | None) -> Dataset:
    if isinstance(detections, Dataset):
        dataset = detections
        checked(dataset.regions, lambda row: ("the detections", f"row {row}"))
    else:
        dataset = read_detections(detections, reading, PredOptions(pred_format=format))
    if not dataset.in_frames:
        cause = "holds no boxes in videos; give MOTChallenge's files, or a table with a column `frame`"
        raise SpanboxError(cause, dataset.source)
    if dataset.unaligned:
        require(not dataset.unaligned.doubt, dataset.unaligned.doubt)
        if dataset.unaligned.layout.endswith("shares"):
            if not dataset.items.size.all():
                raise SpanboxError("boxes in shares need the columns image_width and image_height", dataset.source)
            return replace(dataset, regions=dataset.regions.scaled(dataset.items.size))
    return dataset


def _with_rate(dataset: Dataset, fps: float | None) -> Dataset:
    if fps is None:
        return dataset
    stated = dataset.items.fps
    if differing := stated[(stated > 0) & ~np.isclose(stated, fps, rtol=0.01)].tolist():
        raise SpanboxError(f"states {differing[0]:g} frames a second, but --fps says {fps:g}", dataset.source)
    if (time := dataset.regions.time) is not None:
        rates = rates_by_times(dataset.regions.item, dataset.frame, time, len(stated))
        if differing := rates[(stated == 0) & (rates > 0) & ~np.isclose(rates, fps, rtol=0.1)].tolist():
            cause = f"its times show {differing[0]:.3g} frames a second, but --fps says {fps:g}"
            raise SpanboxError(f"{cause}; leave out the option or the column", dataset.source)
    return replace(dataset, items=replace(dataset.items, fps=np.where(stated > 0, stated, fps)))


def _with_videos(dataset: Dataset, videos: StrPath | None) -> Dataset:
    if videos is None:
        return dataset
    items = dataset.items
    if existing(videos).is_file():
        require(len(items) == 1, f"the detections are of {len(items)} videos, so --videos must name their folder")
        paths = objects([str(videos)])
    else:
        paths = locate(items.name.tolist(), Path(dataset.source or ""), videos, videos=True)
        paths = np.where(paths == "", sequence_folders(items, videos), paths)
    if missing := items.name[paths == ""].tolist():
        raise SpanboxError(f"holds no video for {some(missing)}", videos)
    return replace(dataset, items=replace(items, path=paths))


def watched(dataset: Dataset, progress: Progress) -> tuple[Dataset, dict[int, Footage]]:
    """The boxes with what the videos at hand say of their sizes and times, and those videos by row."""
    items = dataset.items
    at_hand = np.flatnonzero(items.path != "").tolist()
    opened = in_threads(partial(open_footage, items), at_hand, "Measuring videos", progress)
    footage = dict(zip(at_hand, opened, strict=True))
    return with_stamps(dataset, footage), footage


def with_stamps(dataset: Dataset, footage: Mapping[int, Footage]) -> Dataset:
    regions = dataset.regions
    time = np.full(len(regions), np.nan) if regions.time is None else regions.time.copy()
    rows_of = pieces(*grouped(regions.item, len(dataset.items)))
    for item, video in footage.items():
        frames, timeline = dataset.frame[rows_of[item]], video.timeline
        if (last := frames.max(initial=0)) >= timeline.frames:
            cause = f"has {timeline.frames:,} frames, but the detections reach frame {last + 1:,}, counted from 1"
            raise SpanboxError(cause, video.path)
        time[rows_of[item]] = timeline.starts[frames]
    return replace(dataset, items=described(dataset.items, footage), regions=replace(regions, time=time))


def linked_within_shots(
    dataset: Dataset, footage: Mapping[int, Footage], options: TrackOptions, progress: Progress
) -> Dataset:
    cuts = {item: video.cuts() for item, video in tracked(footage.items(), len(footage), "Finding cuts", progress)}
    return link_tracks(dataset, options, cuts, progress)
