"""Train any detector, and run any trained one."""

import importlib
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, SpanboxError, StrPath, choose, optional_module, require, some
from spanbox.core.options import split_options
from spanbox.core.regions import Regions
from spanbox.core.results import Written
from spanbox.data.cleaning import clipped, ready
from spanbox.detectors.base import Detecting, Detector, Training
from spanbox.formats.durations import measured, with_durations
from spanbox.formats.files import existing, kind_of, write_file
from spanbox.formats.loading import Data, LoadOptions, load
from spanbox.formats.model_file import read_model_file
from spanbox.formats.npz import ArrayStore
from spanbox.formats.recognise import is_bare
from spanbox.formats.snippets import with_feature_durations
from spanbox.formats.writing import detection_writer
from spanbox.media.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_by_name, without_suffix
from spanbox.runtime.outputs import check_output
from spanbox.runtime.progress import Progress

DETECTORS = {"cascade": 2, "dense": 2, "ssn": 1}  # and their axes


class TrainOptions(LoadOptions, total=False):
    minutes: float | None
    steps: int | None
    seed: int
    device: str | None
    backbone: str | None
    image_size: int | None
    mirror: bool | None
    tilt: bool
    backgrounds: StrPath | None
    features: StrPath | None


class DetectOptions(LoadOptions, total=False):
    device: str | None
    features: StrPath | None
    min_size: float | None
    scale_step: float
    completeness: bool
    regression: bool


def _part(kind: str, name: str) -> Any:
    """A detector's `training` or `model` module."""
    if kind != "cascade":
        optional_module("timm", "torch")
    return importlib.import_module(f"spanbox.detectors.{kind}.{name}")


def train(
    data: Data,
    output: StrPath,
    *,
    detector: str,
    subset: str | None = None,
    force: bool = False,
    **options: Unpack[TrainOptions],
) -> Written:
    """Train a `cascade`, `dense` or `ssn` detector on the training split, or on `subset`, and save it."""
    kind = choose(detector, DETECTORS, "detector")
    own, loading = split_options(options, Training, LoadOptions)
    training = Training(checkpoint=f"{output}.partial", **own)
    source = data.source if isinstance(data, Dataset) else data
    material: Dataset | Path
    notes: tuple[Note, ...]
    if (
        kind == "cascade"
        and not isinstance(data, Dataset)
        and is_bare(existing(data), (".npz", ".npy"), options.get("format"))
    ):
        material, notes, inputs = Path(data), (), [str(data)]
    else:
        dataset = load(data, **loading)
        inputs = dataset.files
        if dataset.axes != DETECTORS[kind]:
            raise SpanboxError(f"holds {dataset.nouns[1]}, which the {kind} detector does not find", source)
        dataset = dataset.keep_items(dataset.in_training_split()) if subset is None else dataset.subset(subset)
        if dataset.axes == 2:
            material = ready(dataset, skip_bad=options.get("skip_bad", False), progress=training.progress)
        else:
            material = clipped(_with_lengths(dataset, training.features, training.progress))
        if material.regions.ignored.all():
            raise SpanboxError(f"has no {material.nouns[1]} to train on", source)
        notes = material.notes
    check_output(output, force=force, inputs=[*inputs, training.features])
    trained: Detector = _part(kind, "training").train(material, training)
    trained.save(output)
    if kind != "cascade":
        Path(f"{output}.partial").unlink(missing_ok=True)
    return Written(str(output), f"{kind} detector of {some(trained.classes)}", notes)


def _with_lengths(dataset: Dataset, features: StrPath | None, progress: Progress) -> Dataset:
    dataset = with_feature_durations(dataset, features) if features is not None else dataset
    return dataset if dataset.items.size.all() else measured(dataset, progress)


def load_detector(path: StrPath) -> Detector:
    file = read_model_file(path)
    if file.kind not in DETECTORS:
        raise SpanboxError(f"is a {file.kind}, not a detector; use `spanbox boost predict`", path)
    detector: Detector = _part(file.kind, "model").load(file)
    return detector


def detect(
    model: Detector | StrPath,
    data: Data,
    output: StrPath | None = None,
    *,
    threshold: float | None = None,
    subset: str | None = None,
    draw: StrPath | None = None,
    force: bool = False,
    **options: Unpack[DetectOptions],
) -> Dataset:
    """Find regions in a data set, a folder or one file. Annotations are never used.

    `output`'s extension picks the format. `draw` is a folder for pictures with the boxes.
    """
    own, loading = split_options(options, Detecting, LoadOptions)
    detecting = Detecting(**own)
    detector = load_detector(model) if isinstance(model, str | PathLike) else model
    require(threshold is None or np.isfinite(threshold), "--threshold must be a number")
    require(draw is None or detector.axes == 2, "--draw is for boxes; for spans, write subtitles with -o FILE.srt")
    dataset = _inputs(data, detector.axes, subset, loading)
    if dataset.axes == 1:
        if not isinstance(data, Dataset) and dataset.format == "features":
            detecting = replace(detecting, features=data)
        dataset = _with_lengths(dataset, detecting.features, detecting.progress)
    inputs = [
        model if isinstance(model, str | PathLike) else None,
        *dataset.files,
        detecting.features,
    ]
    if output is not None:
        writer = detection_writer(output, dataset)
        check_output(output, force=force, inputs=inputs)
    if draw is not None:
        if output is not None and Path(output).resolve().is_relative_to(Path(draw).resolve()):
            raise SpanboxError("lies in the folder of --draw, which is replaced whole; choose another", output)
        check_output(draw, force=force, inputs=inputs, folder=True)

    regions = detector.detect(dataset.items, detecting)
    assert regions.score is not None
    found = _in_terms_of(
        dataset, detector.classes, regions if threshold is None else regions[regions.score >= threshold]
    )
    if len(regions) and not len(found.regions):
        found = found.noting([Note(f"no score reaches the threshold; the highest is {regions.score.max():g}")])
    if output is not None:  # first, since the detections cost the most to make again
        write_file(output, writer(found))
    if draw is not None:
        from spanbox.report.drawn import save_drawn

        save_drawn(found, draw, 0.5 if threshold is None else threshold, detecting.progress)
    return found


def _inputs(data: Data, axes: int, subset: str | None, options: LoadOptions) -> Dataset:
    suffixes = IMAGE_SUFFIXES if axes == 2 else VIDEO_SUFFIXES | {".npz", ".npy"}
    other = VIDEO_SUFFIXES if axes == 2 else IMAGE_SUFFIXES
    if not isinstance(data, Dataset) and kind_of(data) in other:
        raise SpanboxError(f"this model reads {'images' if axes == 2 else 'videos'}", data)
    if isinstance(data, Dataset) or not is_bare(existing(data), suffixes, options.get("format")):
        dataset = load(data, **options)
        if dataset.axes != axes:
            raise SpanboxError(f"holds {dataset.nouns[0]}, which this model does not read", dataset.source)
        if subset is None and len(dataset.splits) > 1:
            raise dataset.choose_a_split()
        return replace(dataset, regions=Regions.empty(axes)).subset(subset)
    path = Path(data)
    if not (files := files_by_name(path, suffixes)):
        raise SpanboxError(f"holds no {'images' if axes == 2 else 'videos or features'}", data)
    if kind_of(next(iter(files))) in (".npz", ".npy"):
        dataset = Dataset(Items.of(ArrayStore(path), 1), (), Regions.empty(1), format="features", sources=(str(data),))
        return with_durations(dataset, durations) if (durations := options.get("durations")) else dataset
    ids = files if axes == 2 else map(without_suffix, files)
    items = Items.of(ids, axes, name=objects(files), path=objects(files.values()))
    return Dataset(items, (), Regions.empty(axes), sources=(str(data),))


def _in_terms_of(dataset: Dataset, classes: tuple[str, ...], regions: Regions) -> Dataset:
    """Use the data set's own COCO ids where it has them, and names elsewhere, so that no number is misread."""
    notes = dataset.notes
    if classes == ("object",) and len(dataset.classes) == 1:  # trained on crops, which have no name
        classes = dataset.classes
        notes = (*notes, Note(f"the model's one class is taken to be {dataset.classes[0]!r}"))
    own = dict(zip(dataset.classes, dataset.class_ids or (), strict=False)) if dataset.numbering == "coco" else {}
    ids = tuple(own.get(name, name) for name in classes)
    return Dataset(dataset.items, classes, regions, ids, "coco" if own else "", notes=notes)
