"""Run any trained detector on files, or on pictures in memory."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np

from spanbox.core.arrays import Floats, objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, SpanboxError, StrPath, require
from spanbox.core.options import refuse_options, with_help_of
from spanbox.core.regions import Regions
from spanbox.core.thresholds import Thresholds
from spanbox.data.output_checks import claimed_for
from spanbox.detectors.base import Detector
from spanbox.detectors.loading import load_for
from spanbox.detectors.options import DetectOptions, Tile
from spanbox.detectors.runner import run_detector
from spanbox.features.manifest import with_video_lengths
from spanbox.formats.loader import read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.formats.recognition import is_bare
from spanbox.formats.writer import detection_writer
from spanbox.io.files import existing, kind_of, write_file
from spanbox.io.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_by_name, skipped_files, without_suffix
from spanbox.io.npz import ArrayStore
from spanbox.io.threshold_file import Threshold, read_thresholds
from spanbox.media.durations import with_durations
from spanbox.media.pixels import Picture
from spanbox.runtime.progress import Progress, silent

_ARRAYS = (".npz", ".npy")
_VALIDATED = "model"  # as a threshold
_DRAWN = 0.5  # the threshold of a model that has none


@with_help_of(DetectOptions, ReadOptions)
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

    Annotations are never used. `output`'s extension picks the format. `draw` is a folder for pictures with the boxes.
    `threshold` is a number, one for each class, a file of `eval`'s, or "model" for those that the model validated.
    """
    options, reading = DetectOptions.among(locals()), ReadOptions.among(locals())
    detector = load_for(model, data) if isinstance(model, str | PathLike) else model
    kind = detector.kind
    kind.check(options)
    thresholds = _thresholds(threshold, detector)
    require(draw is None or kind.axes == 2, "--draw is for boxes; for spans, write subtitles with -o FILE.srt")
    dataset, pictures = _inputs(data, kind.axes, subset, reading)
    if dataset.items.are_videos:
        if dataset.format == "features":
            options = replace(options, features=dataset.source)
        dataset = with_video_lengths(dataset, options.features, progress)
    if thresholds is not None and threshold != _VALIDATED:
        thresholds.for_classes(_in_terms_of(dataset, detector.classes, dataset.regions).classes)  # before the work
    inputs = [
        model if isinstance(model, str | PathLike) else None,
        options.features,
        thresholds.source if thresholds else None,
    ]
    if output is not None:
        writer = detection_writer(output, dataset)
        if draw is not None and Path(output).resolve().is_relative_to(Path(draw).resolve()):
            raise SpanboxError("lies in the folder of --draw, which is replaced whole; choose another", output)

    with (
        claimed_for(dataset, output, *inputs, force=force),
        claimed_for(dataset, draw, *inputs, force=force, folder=True),
    ):
        regions = run_detector(detector, dataset.items, options, pictures)
        every = _in_terms_of(dataset, detector.classes, regions)
        own = _own_thresholds(detector, every.classes)
        thresholds = own if threshold == _VALIDATED else thresholds
        detections = _noting_low_scores(every, own) if thresholds is None else _above(every, thresholds)
        if output is not None:  # first, since the detections cost the most to make again
            write_file(output, writer(detections))
        if draw is not None:
            from spanbox.report.annotated_images import save_drawn

            shown = thresholds or own or Thresholds.of(_DRAWN)
            save_drawn(_above(detections, shown), pictures, draw, progress)
    return detections


def _thresholds(threshold: Threshold | None, detector: Detector) -> Thresholds | None:
    if threshold == _VALIDATED:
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
    measure, option = ("the model's own threshold", _VALIDATED) if validated else (_DRAWN, "with a number or a file")
    weak = f"{np.count_nonzero(~good):,} of {len(good):,} {detections.nouns[1]} score below {measure}"
    return detections.noting([Note(f"{weak}. They are kept, since `eval` needs them; --threshold {option} drops them")])


def _inputs(data: Any, axes: int, subset: str | None, reading: ReadOptions) -> tuple[Dataset, Sequence[Picture]]:
    """The items to look at, without regions, and their pictures if some are in memory."""
    noun, suffixes = ("images", IMAGE_SUFFIXES) if axes == 2 else ("videos", VIDEO_SUFFIXES | {*_ARRAYS})
    is_path = isinstance(data, str | PathLike)
    if is_path and kind_of(data) in (IMAGE_SUFFIXES | VIDEO_SUFFIXES) - suffixes:
        raise SpanboxError(f"this model reads {noun}", data)
    if isinstance(data, Dataset) or (is_path and not is_bare(existing(data), suffixes, reading.format)):
        dataset = read_dataset(data, reading, items_only=True)
        if dataset.axes != axes:
            raise SpanboxError(f"holds {dataset.nouns[0]}, which this model does not read", dataset.source)
        if subset is None and len(dataset.splits) > 1:
            raise dataset.choose_a_split()
        return replace(dataset, regions=Regions.empty(axes)).subset(subset), ()
    refuse_options(f"{noun} without labels", subset=subset not in (None, "all"))
    reading.require_only(["durations"] if axes == 1 else [], f"{noun} without labels")
    dataset, pictures = (_files_in(Path(data), suffixes, axes), ()) if is_path else _listed(data, axes)
    return with_durations(dataset, reading.durations) if reading.durations else dataset, pictures


def _files_in(path: Path, suffixes: Collection[str], axes: int) -> Dataset:
    if not (files := files_by_name(path, suffixes)):
        raise SpanboxError(f"holds no {'images' if axes == 2 else 'videos or features'}", path)
    if kind_of(next(iter(files))) in _ARRAYS:
        return Dataset(Items.of(ArrayStore(path), 1), (), Regions.empty(1), format="features", sources=(str(path),))
    ids = files if axes == 2 else map(without_suffix, files)
    items = Items.of(ids, axes, name=objects(files), path=objects(files.values()))
    return Dataset(items, (), Regions.empty(axes), sources=(str(path),), notes=skipped_files(path, files.values()))


def _listed(data: Any, axes: int) -> tuple[Dataset, Sequence[Picture]]:
    """One picture, a batch or a list. A file goes by its path, and a picture in memory by its position."""
    pictures = list(data) if isinstance(data, list | tuple) or np.ndim(data) == 4 else [data]
    paths = [os.fspath(picture) if isinstance(picture, str | PathLike) else "" for picture in pictures]
    require(axes == 2 or all(paths), "this model reads videos; `find` takes one video's features as an array")
    names = [path or str(position) for position, path in enumerate(paths)]
    items = Items.of(names if axes == 2 else map(without_suffix, names), axes, name=objects(names), path=objects(paths))
    return Dataset(items, (), Regions.empty(axes)), pictures


def _in_terms_of(dataset: Dataset, classes: tuple[str, ...], regions: Regions) -> Dataset:
    """Use the data set's own COCO ids where it has them, and names elsewhere, so that no number is misread."""
    notes = dataset.notes
    if classes == ("object",) and len(dataset.classes) == 1:  # trained on crops, which have no name
        classes = dataset.classes
        notes = (*notes, Note(f"the model's one class is taken to be {dataset.classes[0]!r}"))
    own = dict(zip(dataset.classes, dataset.class_ids or (), strict=False)) if dataset.numbering == "coco" else {}
    ids = tuple(own.get(name, name) for name in classes)
    return Dataset(dataset.items, classes, regions, ids, "coco" if own else "", notes=notes)
