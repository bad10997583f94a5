"""Run any trained detector on files, or on pictures in memory."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np

from spanbox.core.arrays import Floats
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, require
from spanbox.core.options import refuse_options, with_help_of
from spanbox.core.thresholds import Thresholds
from spanbox.data.output_checks import claimed_for
from spanbox.detectors.base import Detector
from spanbox.detectors.loading import load_for
from spanbox.detectors.options import DetectOptions, Tile
from spanbox.detectors.runner import run_detector
from spanbox.features.manifest import with_video_lengths
from spanbox.formats.options import ReadOptions
from spanbox.formats.writer import detection_writer
from spanbox.io.files import write_file
from spanbox.io.threshold_file import VALIDATED, Threshold, read_thresholds
from spanbox.media.pixels import Picture
from spanbox.runtime.progress import Progress, silent
from spanbox.tasks.detection_inputs import read_inputs, with_sizes
from spanbox.tracking.options import TrackOptions

_DRAWN = 0.5  # the threshold of a model that has none


@with_help_of(DetectOptions, TrackOptions, ReadOptions)
def detect(
    model: Detector | StrPath,
    data: Dataset | Picture | Sequence[Picture],
    output: StrPath | None = None,
    *,
    threshold: Threshold | None = None,
    subset: str | None = None,
    draw: StrPath | None = None,
    features: StrPath | None = None,
    min_size: float | None = None,
    scale_step: float = 1.1,
    tile: Tile = "auto",
    rate: float | None = None,
    track: bool = False,
    max_gap: float = TrackOptions.max_gap,
    min_length: float = TrackOptions.min_length,
    min_score: float | None = None,
    every_frame: bool = False,
    completeness: bool = True,
    regression: bool = True,
    device: str | None = None,
    force: bool = False,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Dataset:
    """Find regions in a data set, a folder, a file, a BGR or grey array, a PIL image, or a list of the last three.

    Annotations are never used. `output`'s extension picks the format. `draw` is a folder for pictures or videos
    with the boxes, or an `.mp4` file for one video.
    `threshold` is a number, one for each class, a file of `eval`'s, or "model" for those that the model validated.
    With `track`, boxes in videos are linked, and whole tracks are judged by `threshold`, or else by the model's own.
    """
    options, reading = DetectOptions.among(locals()), ReadOptions.among(locals())
    tracking = TrackOptions.among(locals())
    detector = load_for(model, data) if isinstance(model, str | PathLike) else model
    kind = detector.kind
    kind.check(options)
    thresholds = _thresholds(threshold, detector)
    require(draw is None or kind.axes == 2, "--draw is for boxes; for spans, write subtitles with -o FILE.srt")
    require(threshold is None or min_score is None, "--threshold and --min-score both judge tracks; give one")
    if not track:
        tracking.require_only([], "detecting without --track")
    dataset, pictures = read_inputs(data, kind.axes, subset, reading, prefer_videos=track or rate is not None)
    if not dataset.in_frames:
        refuse_options(f"{dataset.nouns[1]} in {dataset.nouns[0]}", rate=rate is not None, track=track)
    if kind.axes == 1:
        if dataset.format == "features":
            options = replace(options, features=dataset.source)
        dataset = with_video_lengths(dataset, options.features, progress)
    named = _in_terms_of(dataset, detector.classes)
    own = _own_thresholds(detector, named.classes)
    inputs = [
        model if isinstance(model, str | PathLike) else None,
        options.features,
        thresholds.source if thresholds else None,
    ]
    if threshold == VALIDATED or (track and threshold is None and min_score is None):
        thresholds = own
    if thresholds is not None:
        thresholds.for_classes(named.classes)  # before the work
    shown = thresholds or own or Thresholds.of(_DRAWN)
    if output is not None and draw is not None and Path(output).resolve().is_relative_to(Path(draw).resolve()):
        raise SpanboxError("lies in the folder of --draw, which is replaced whole; choose another", output)

    if dataset.in_frames:
        from spanbox.tasks.video_detection import VideoJob, detect_in_videos

        job = VideoJob(detector, options, tracking if track else None, thresholds, shown, skip_bad, force)
        named = replace(named, sources=dataset.sources, format=dataset.format)
        found = detect_in_videos(job, named, output, draw, inputs)
        if thresholds is not None:
            return found.noting(thresholds.notes(found.classes))
        return found if track else _noting_low_scores(found, own)

    writer = None if output is None else detection_writer(output, dataset)
    with (
        claimed_for(dataset, output, *inputs, force=force),
        claimed_for(dataset, draw, *inputs, force=force, folder=True),
    ):
        regions = run_detector(detector, dataset.items, options, pictures)
        every = replace(named, items=with_sizes(dataset.items, pictures), regions=regions)
        detections = _noting_low_scores(every, own) if thresholds is None else _above(every, thresholds)
        if output and writer:  # first, since the detections cost the most to make again
            write_file(output, writer(detections))
        if draw is not None:
            from spanbox.report.annotated_images import save_drawn

            save_drawn(_above(detections, shown), pictures, draw, progress)
    return detections


def _thresholds(threshold: Threshold | None, detector: Detector) -> Thresholds | None:
    if threshold == VALIDATED:
        require(detector.thresholds, "this model was not validated; take --threshold from `spanbox eval`")
        return detector.thresholds
    return None if threshold is None else read_thresholds(threshold)


def _own_thresholds(detector: Detector, names: Sequence[str]) -> Thresholds | None:
    """Those that it validated, under the `names` that its classes have in the output."""
    if detector.thresholds is None:
        return None
    return Thresholds(dict(zip(names, map(detector.thresholds.of_class, detector.classes), strict=True)))


def _above(detections: Dataset, thresholds: Thresholds) -> Dataset:
    scores = cast(Floats, detections.regions.score)
    kept = detections.keep_regions(thresholds.keeps(detections.classes, detections.regions))
    notes = thresholds.notes(detections.classes)
    if len(detections) and not len(kept):
        notes += (Note(f"no score reaches the threshold; the highest is {scores.max():g}"),)
    return kept.noting(notes)


def _noting_low_scores(detections: Dataset, validated: Thresholds | None) -> Dataset:
    good = (validated or Thresholds.of(_DRAWN)).keeps(detections.classes, detections.regions)
    if good.all():
        return detections
    measure, option = ("the model's own threshold", VALIDATED) if validated else (_DRAWN, "with a number or a file")
    weak = f"{np.count_nonzero(~good):,} of {len(good):,} {detections.nouns[1]} score below {measure}"
    return detections.noting([Note(f"{weak}. They are kept, since `eval` needs them; --threshold {option} drops them")])


def _in_terms_of(dataset: Dataset, classes: tuple[str, ...]) -> Dataset:
    """Use the data set's own COCO ids where it has them, and names elsewhere, so that no number is misread."""
    notes = dataset.notes
    if classes == ("object",) and len(dataset.classes) == 1:  # trained on crops, which have no name
        classes = dataset.classes
        notes = (*notes, Note(f"the model's one class is taken to be {dataset.classes[0]!r}"))
    own = dict(zip(dataset.classes, dataset.class_ids or (), strict=False)) if dataset.numbering == "coco" else {}
    ids = tuple(own.get(name, name) for name in classes)
    return Dataset(dataset.items, classes, dataset.regions, ids, "coco" if own else "", notes=notes)
