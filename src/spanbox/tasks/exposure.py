"""Turn tracks into what was on screen when."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Mask, grouped, pieces
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, require, some, tally
from spanbox.core.frames import box_times
from spanbox.core.options import with_help_of
from spanbox.core.regions import Regions
from spanbox.data.frame_alignment import with_implied_names
from spanbox.data.item_matching import match_items
from spanbox.data.output_checks import claimed_for
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.mot import is_label_file
from spanbox.formats.options import ReadOptions
from spanbox.formats.writer import detection_writer
from spanbox.io.files import kind_of, packed
from spanbox.io.names import folded
from spanbox.io.rows import csv_text
from spanbox.media.footage import Footage, open_footage
from spanbox.media.locate import locate
from spanbox.runtime.outputs import write_together
from spanbox.runtime.progress import Progress, silent
from spanbox.tasks.tracking import linked_within_shots, read_boxes, watched
from spanbox.tracking.exposure import Exposure, tabulate
from spanbox.tracking.options import TrackOptions
from spanbox.tracking.screen_time import find_appearances


@with_help_of(ReadOptions)
def exposure(
    tracks: Data,
    output: StrPath | None = None,
    *,
    spans: StrPath | None = None,
    html: StrPath | None = None,
    truth: Data | None = None,
    fps: float | None = None,
    force: bool = False,
    format: str | None = None,
    videos: StrPath | None = None,
    columns: Sequence[str] | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Exposure:
    """For each class and video: the seconds on screen, the appearances, and the mean and largest share of the screen.

    `output` is a `.csv` file, and the extension of `spans` picks their format. `truth` holds true spans or tracks.
    Detections that have no tracks are tracked first.
    """
    require(output is None or kind_of(output) == ".csv", "the exposure table is a .csv file")
    outputs = [path for path in (output, spans, html) if path is not None]
    require(len({Path(path).resolve() for path in outputs}) == len(outputs), "-o, --spans and --html must differ")
    reading = ReadOptions(columns=columns, skip_bad=skip_bad, progress=progress)
    if not isinstance(tracks, Dataset) and format in (None, "mot") and is_label_file(str(Path(tracks).absolute())):
        tracks = read_dataset(tracks, reading, in_frames=True)  # its confidences are flags, and its classes have names
    dataset = _without_ignored(read_boxes(tracks, reading, format, fps, videos), "boxes")
    true = None
    if truth is not None:
        folder = videos if videos is not None and Path(videos).is_dir() else None
        true = read_dataset(truth, ReadOptions(videos=folder, skip_bad=skip_bad, progress=progress), in_frames=True)
        if not true.items.are_videos:
            raise SpanboxError("holds boxes in images; --truth takes spans, or boxes in videos", true.source)
        dataset = with_implied_names(dataset, true)
        dataset, true = _with_same_classes(_completed(dataset, true, fps), true)
    if spans is not None:
        no_spans = Dataset(replace(dataset.items, size=dataset.items.size[:, :1]), dataset.classes, Regions.empty(1))
        spans_text = detection_writer(spans, no_spans)

    with ExitStack() as claims:
        for path in outputs:
            claims.enter_context(claimed_for(dataset, path, *(true.files if true else ()), force=force))
        dataset, footage = watched(dataset, progress)
        dataset = _tracked(dataset, footage, progress)
        appearances = find_appearances(dataset, {item: video.timeline for item, video in footage.items()})
        true_spans, judged, notes = _true_spans(true, dataset, footage) if true else (None, None, ())
        sizeless = dataset.items.id[~dataset.items.size.all(1) & (dataset.regions_per_item() > 0)]
        notes += tally("videos whose size is unknown, so they have no shares of the screen; give --videos", sizeless)
        result = replace(tabulate(appearances, true_spans, judged), notes=(*dataset.notes, *notes))

        files = {}
        if output is not None:
            files[output] = csv_text(result.flat_columns())
        if spans is not None:
            files[spans] = spans_text(result.spans)
        if html is not None:
            from spanbox.report.exposure_page import exposure_page

            footage = footage or _found_nearby(dataset)
            unseen = dataset.items.id[[row for row in np.unique(dataset.regions.item) if row not in footage]]
            text = "videos that were not found, so the page has no pictures of them; give --videos"
            result = replace(result, notes=result.notes + tally(text, unseen))
            files[html] = exposure_page(result, appearances, dataset, true_spans, footage, progress).html()
        if files:
            write_together({Path(path): packed(path, data) for path, data in files.items()})
    return result


def _without_ignored(dataset: Dataset, noun: str) -> Dataset:
    if not (ignored := dataset.regions.ignored).any():
        return dataset
    note = Note(f"{noun} that are difficult or crowds, left out", int(ignored.sum()))
    return dataset.keep_regions(~ignored).noting([note])


def _tracked(dataset: Dataset, footage: Mapping[int, Footage], progress: Progress) -> Dataset:
    is_tracked = dataset.regions.is_tracked
    if is_tracked.all():
        return dataset
    if is_tracked.any():
        return dataset.keep_regions(is_tracked).noting([Note("boxes in no track, left out", int((~is_tracked).sum()))])
    text = "the boxes have no tracks, so they were linked with the defaults of `spanbox track`; run that for others"
    footage = footage or _found_nearby(dataset)
    notes = [Note(text)] if footage else [Note(text), Note("tracks may cross cuts; --videos prevents that")]
    return linked_within_shots(dataset.noting(notes), footage, TrackOptions(), progress)


def _found_nearby(tracks: Dataset) -> dict[int, Footage]:
    """The videos beside the file of tracks that have its names and frame counts. They give cuts and pictures."""
    footage = {}
    if tracks.source:
        with suppress(SpanboxError):  # a note asks for --videos
            paths = locate(tracks.items.name.tolist(), Path(tracks.source), None, videos=True)
            items = replace(tracks.items, path=paths)
            for row in np.flatnonzero(items.path != "").tolist():
                if (video := open_footage(items, row)).timeline.frames == items.frames[row]:
                    footage[row] = video
    return footage


def _completed(tracks: Dataset, truth: Dataset, fps: float | None) -> Dataset:
    """A tracker's bare file has the sizes, rates and lengths that true tracks state, as it has in `evaluate`."""
    if not truth.in_frames or tracks.regions.time is not None:
        return tracks
    rows = match_items(tracks, truth)
    items, own, stated = tracks.items, np.flatnonzero(rows >= 0), truth.items[rows[rows >= 0]]
    same_rate = (items.fps[own] == 0) | np.isclose(items.fps[own], stated.fps, rtol=0.01)
    if fps and (differing := stated.fps[(stated.fps > 0) & ~same_rate].tolist()):
        raise SpanboxError(f"states {differing[0]:g} frames a second, but --fps says {fps:g}", truth.source)
    own, stated = own[same_rate], stated[same_rate]
    known: dict[str, Any] = {name: getattr(items, name).copy() for name in ("size", "fps", "frames")}
    for name, values in known.items():
        values[own] = np.where(values[own] > 0, values[own], getattr(stated, name))
    return replace(tracks, items=replace(items, **known))


def _with_same_classes(tracks: Dataset, truth: Dataset) -> tuple[Dataset, Dataset]:
    """Both with the tracks' classes, followed by those that only the truth has."""
    spelling = {folded(name): name for name in tracks.classes}
    names = tuple(name if name in tracks.classes else spelling.get(folded(name), name) for name in truth.classes)
    if len(tracks) and len(truth) and not set(names) & set(tracks.classes):
        cause = f"has the classes {some(truth.classes)}, and none of the tracks' ({some(tracks.classes)})"
        raise SpanboxError(cause, truth.source)
    classes = tuple(dict.fromkeys([*tracks.classes, *names]))
    return tracks.with_classes(classes), replace(truth, classes=names).with_classes(classes)


def _true_spans(
    truth: Dataset, tracks: Dataset, footage: Mapping[int, Footage]
) -> tuple[Regions, Mask, tuple[Note, ...]]:
    """The truth as spans in the tracks' videos, which of those it covers, and what was left out."""
    rows = match_items(tracks, truth)
    judged = rows >= 0
    if not judged.any():
        listed, wanted = (some(side.items.id.tolist()) for side in (truth, tracks))
        raise SpanboxError(f"has the videos {listed}, and none of the tracks' ({wanted})", truth.source)
    notes = tally("videos that the truth does not list, which have no error", tracks.items.id[~judged])
    notes += tally("videos of the truth that the tracks do not name, left out", np.delete(truth.items.id, rows[judged]))
    truth, own = truth.take_items(rows[judged]), np.flatnonzero(judged)
    truth = _without_ignored(truth, f"true {truth.nouns[1]}")
    notes = truth.notes + notes
    if truth.in_frames:
        truth, same = _on_same_clock(truth, tracks.take_items(own), [footage.get(item) for item in own.tolist()])
        truth = find_appearances(truth, {row: video.timeline for row, video in same.items()}).spans
    spans = truth.regions
    return Regions(own[spans.item], spans.label, spans.low, spans.high), judged, notes


def _on_same_clock(
    truth: Dataset, tracks: Dataset, footage: Sequence[Footage | None]
) -> tuple[Dataset, dict[int, Footage]]:
    """True boxes with the times that their frames have in the tracks, and the videos whose frames they count."""
    items, others = truth.items, tracks.items
    counts_alike = (items.fps == 0) | np.isclose(items.fps, others.fps, rtol=0.005)
    truth = replace(truth, items=replace(items, fps=np.where(items.fps > 0, items.fps, others.fps)))
    time, found_times, same = box_times(truth).copy(), box_times(tracks), {}
    has_stamps = truth.regions.time is not None
    true_rows, found_rows = (pieces(*grouped(side.regions.item, len(items))) for side in (truth, tracks))
    for item, video in enumerate(footage):
        rows, found = true_rows[item], found_rows[item]
        if video and video.timeline.fits(items.frames[item], items.fps[item]):
            same[item], time[rows] = video, video.timeline.seconds(truth.frame[rows].astype(np.float64))
        elif counts_alike[item] and len(found) and not has_stamps:  # the picture may start late, or its rate vary
            frames, first = np.unique(tracks.frame[found], return_index=True)
            delays = found_times[found[first]] - frames / truth.items.fps[item]
            time[rows] += np.interp(truth.frame[rows], frames, delays)
    return replace(truth, regions=replace(truth.regions, time=time)), same
