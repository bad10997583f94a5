"""`detect` for boxes in videos: search their frames, link what is found, and draw it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Setback, SpanboxError, StrPath, optional_module, require, skip_or_refuse, tally
from spanbox.core.thresholds import Thresholds
from spanbox.data.output_checks import claimed_for
from spanbox.detectors.base import Detector
from spanbox.detectors.options import USUAL_RATE, DetectOptions
from spanbox.detectors.search_log import SearchLog
from spanbox.detectors.video_runner import search_frames
from spanbox.io.files import kind_of
from spanbox.io.names import VIDEO_SUFFIXES
from spanbox.media.cuts import cuts_among
from spanbox.media.footage import Footage, open_footage
from spanbox.runtime.digests import content_digest, digest, stamps
from spanbox.runtime.workers import in_threads
from spanbox.tasks.tracking import for_output, is_mot_output, track_writer, with_stamps
from spanbox.tracking.options import TrackOptions
from spanbox.tracking.tracker import faintest_scores, link_tracks

_FAINT = 0.05  # without a threshold, weaker boxes are dropped: no track uses them, and there are hundreds in a frame
_BAD = "videos that cannot be read"


@dataclass(frozen=True)
class VideoJob:
    detector: Detector
    options: DetectOptions
    tracking: TrackOptions | None
    thresholds: Thresholds | None  # for tracks if there is `tracking`, and else for boxes
    drawn: Thresholds  # for the boxes that are drawn, without `tracking`
    skip_bad: bool
    force: bool

    @property
    def rate(self) -> float:
        return self.options.rate or USUAL_RATE

    def floors(self, classes: Sequence[str]) -> Floats:
        """For each class, the least score of a box that is worth keeping."""
        if self.thresholds is not None:
            thresholds = self.thresholds.for_classes(classes)
            return faintest_scores(thresholds) if self.tracking else thresholds
        if self.tracking and self.tracking.min_score is not None:
            return faintest_scores(np.full(len(classes), self.tracking.min_score))
        return np.full(len(classes), _FAINT)


def detect_in_videos(
    job: VideoJob, videos: Dataset, output: StrPath | None, draw: StrPath | None, inputs: Sequence[StrPath | None]
) -> Dataset:
    """`videos` has no boxes yet, and the names that the detector's classes are to have."""
    to_file = draw is not None and kind_of(draw) in VIDEO_SUFFIXES
    if draw is not None and to_file:
        require(kind_of(draw) == ".mp4", "--draw writes an .mp4 file, or a folder of them")
        require(len(videos.items) == 1, f"there are {len(videos.items):,} videos, so --draw must name a folder")
    if output is not None and draw is not None and Path(draw).resolve().is_relative_to(Path(output).resolve()):
        raise SpanboxError("lies in the output folder, which is replaced whole; choose another", draw)
    _refuse_read_back(videos, output, draw)
    if draw is not None or not all(Path(path).is_dir() for path in videos.items.path):
        optional_module("av", "video")  # its lack is no fault of a video
    with (
        track_writer(videos, output, *inputs, force=job.force) as write,
        claimed_for(videos, draw, *inputs, force=job.force, folder=not to_file),
    ):
        footage, faults = _opened(videos.items, job)
        skip_or_refuse(_BAD, list(faults.values()), None, job.skip_bad and bool(footage))
        frames = {row: video.timeline.sampled(job.rate) for row, video in footage.items()}
        if is_mot_output(output) and not job.tracking:
            are_all = all(len(frames[row]) == video.timeline.frames for row, video in footage.items())
            cause = "MOTChallenge's files cannot say which frames were skipped"
            require(are_all, f"{cause}; write a .csv file, add --track, or search every frame with --rate inf")
        floors = job.floors(videos.classes)
        log = _log_for(output, job, floors, footage)
        with log.kept_until_done():
            faults |= _search(job, footage, frames, floors, log, len(videos.items))
            rows = [row for row in footage if row not in faults]
            notes = skip_or_refuse(_BAD, list(faults.values()), None, job.skip_bad and bool(rows))

            readable = dict(enumerate(footage[row] for row in rows))
            found = replace(videos, regions=log.regions()).keep_items(np.isin(np.arange(len(videos.items)), rows))
            found = with_stamps(found.noting(notes), readable)
            found = replace(found, items=replace(found.items, sample_rate=found.items.fps.clip(max=job.rate)))
            if job.tracking:
                changes = log.changes(len(videos.items))
                cuts = [
                    cuts_among(footage[row].timeline.starts[_first_stood_for(frames[row])], changes[row])
                    for row in rows
                ]
                thresholds = None if job.thresholds is None else job.thresholds.for_classes(found.classes)
                options = for_output(job.tracking, output)
                found = link_tracks(found, options, dict(enumerate(cuts)), job.options.progress, thresholds)
            found = found.noting(tally("videos without boxes", found.items.name[found.regions_per_item() == 0]))
            if draw is not None:  # first, so that the same command can resume until all is written
                from spanbox.report.annotated_videos import save_drawn_videos

                shown = found if job.tracking else found.keep_regions(job.drawn.keeps(found.classes, found.regions))
                save_drawn_videos(shown, readable, draw, to_file, job.options.progress)
            return replace(write(found), sources=(), format="")  # those were the videos'


def _first_stood_for(searched: Ints) -> Ints:
    """A cut between two searched frames is taken to lie midway."""
    return np.asarray(searched - (np.diff(searched, prepend=searched[0] - 1) - 1) // 2)


def _refuse_read_back(videos: Dataset, *outputs: StrPath | None) -> None:
    """In a folder of videos, the next run would take a drawn one for input, and MOTChallenge's file for labels."""
    if videos.format or not videos.source or not (folder := Path(videos.source).resolve()).is_dir():
        return
    for output in filter(None, outputs):
        path = Path(output).resolve()
        if folder in {".mp4": path.parents, ".txt": [path.parent]}.get(kind_of(path), ()):
            cause = f"would be read as a part of the input {videos.source} from then on; write it outside that folder"
            raise SpanboxError(cause, output)


def _opened(items: Items, job: VideoJob) -> tuple[dict[int, Footage], dict[int, SpanboxError]]:
    """By row, the videos that open and the faults of the others. All are tried before the work starts."""

    def attempt(row: int) -> Footage | SpanboxError:
        try:
            return open_footage(items, row)
        except SpanboxError as error:
            return error

    results = list(enumerate(in_threads(attempt, range(len(items)), "Measuring videos", job.options.progress)))
    footage = {row: result for row, result in results if isinstance(result, Footage)}
    return footage, {row: result for row, result in results if isinstance(result, SpanboxError)}


def _log_for(output: StrPath | None, job: VideoJob, floors: Floats, footage: Mapping[int, Footage]) -> SearchLog:
    if output is None:
        return SearchLog()
    with TemporaryDirectory() as folder:  # a model in memory has no file to go by
        job.detector.save(copy := Path(folder, "model"))
        model = content_digest(copy.read_bytes())
    settings = [str(getattr(job.options, name)) for name in job.detector.kind.find_options.split()]
    videos = [
        digest(row, video.size, video.timeline.starts, stamps(video.files or [str(Path(video.path).resolve())]))
        for row, video in footage.items()
    ]
    ending = ".partial" if kind_of(output) else ".boxes.partial"  # a folder is made under the plain name
    job_digest = digest(model, settings, float(job.rate), floors, videos)
    return SearchLog(Path(f"{Path(output).absolute()}{ending}"), job_digest, force=job.force)


def _search(
    job: VideoJob, footage: Mapping[int, Footage], frames: Mapping[int, Ints], floors: Floats, log: SearchLog, rows: int
) -> dict[int, SpanboxError]:
    """Add to the log what it lacks. Gives the faults of the videos that break off."""
    done, faults = list(map(len, log.changes(rows))), {}
    count, total = sum(done), sum(map(len, frames.values()))
    for row, video in footage.items():
        try:
            for frame, change, found in search_frames(job.detector, video, frames[row], done[row], job.options):
                log.add(row, frame, change, found[np.asarray(found.score) >= floors[found.label]])
                job.options.progress("Detecting", count := count + 1, total)
        except SpanboxError as error:
            if isinstance(error, Setback) or not str(error).startswith(video.path):  # of the disk or an option
                raise
            faults[row] = error
            if not job.skip_bad:
                break
    return faults
