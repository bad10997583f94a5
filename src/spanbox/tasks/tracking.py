"""Link a file of detections into tracks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, require, some
from spanbox.core.options import with_help_of
from spanbox.core.regions import checked
from spanbox.data.output_checks import claimed_for
from spanbox.formats.loader import Data, read_detections
from spanbox.formats.mot.writer import write_results
from spanbox.formats.options import PredOptions, ReadOptions
from spanbox.formats.writer import detection_writer
from spanbox.io.files import kind_of, write_file
from spanbox.io.manifest import VERSION, Manifest, write_manifest
from spanbox.media.cuts import find_cuts
from spanbox.media.locate import locate
from spanbox.media.video import picture_size, read_timeline
from spanbox.runtime.outputs import output_folder
from spanbox.runtime.progress import Progress, silent, tracked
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
    options = TrackOptions.among(locals())
    require(fps is None or 0 < fps < math.inf, "--fps must be above 0")
    reading = ReadOptions(columns=columns, skip_bad=skip_bad, progress=progress)
    dataset = _with_videos(_with_rate(_read(detections, reading, format), fps), videos)
    to_folder = output is not None and not kind_of(output)
    writer = None if output is None or to_folder else detection_writer(output, dataset)
    with claimed_for(dataset, output, force=force, folder=to_folder):
        dataset, cuts = _watched(dataset, progress)
        tracks = link_tracks(dataset, options, cuts, progress)
        if output is None:
            return tracks
        if writer:
            write_file(output, writer(tracks))
        else:
            with output_folder(output) as folder:
                write_results(tracks, folder)
                write_manifest(folder, Manifest(VERSION, "mot", pixels=False))
    if kind_of(output) != ".csv" and len(tracks.classes) > 1 and not all(map(str.isdecimal, tracks.classes)):
        text = f"MOTChallenge's files number the classes {some(tracks.classes)} from 1; a .csv file keeps their names"
        return tracks.noting([Note(text)])
    return tracks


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
    return replace(dataset, items=replace(dataset.items, fps=np.where(stated > 0, stated, fps)))


def _with_videos(dataset: Dataset, videos: StrPath | None) -> Dataset:
    if videos is None:
        return dataset
    items = dataset.items
    if Path(videos).is_file():
        require(len(items) == 1, f"the detections are of {len(items)} videos, so --videos must name their folder")
        paths = objects([str(videos)])
    else:
        paths = locate(items.name.tolist(), Path(dataset.source or ""), videos, videos=True)
    if missing := items.name[paths == ""].tolist():
        raise SpanboxError(f"holds no video for {some(missing)}", videos)
    return replace(dataset, items=replace(items, path=paths))


def _watched(dataset: Dataset, progress: Progress) -> tuple[Dataset, dict[int, Floats]]:
    """The detections with what the videos at hand say of their sizes and times, and the cuts of each."""
    items, regions, cuts = dataset.items, dataset.regions, {}
    known: dict[str, Any] = {name: getattr(items, name).copy() for name in ("size", "frames", "fps")}
    time = np.full(len(regions), np.nan) if regions.time is None else regions.time.copy()
    at_hand = np.flatnonzero(items.path != "").tolist()
    for item in tracked(at_hand, len(at_hand), "Finding cuts", progress):
        path, rows = items.path[item], np.flatnonzero(regions.item == item)
        timeline = read_timeline(path)
        if not items.size[item].all():
            known["size"][item] = picture_size(path)
        # Frames that were taken from a video at another rate are timed by that rate.
        if timeline.fits(items.frames[item], items.fps[item]):
            known["frames"][item], known["fps"][item] = timeline.frames, timeline.frames / timeline.duration
            if (last := dataset.frame[rows].max(initial=0)) >= timeline.frames:
                cause = f"has {timeline.frames:,} frames, but the detections reach frame {last + 1:,}, counted from 1"
                raise SpanboxError(cause, path)
            time[rows] = timeline.starts[dataset.frame[rows]]
        cuts[item] = find_cuts(path, timeline.starts)
    return replace(dataset, items=replace(items, **known), regions=replace(regions, time=time)), cuts
