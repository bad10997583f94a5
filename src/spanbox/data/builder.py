"""Write a data set to a folder, through a recipe or as it is."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.arrays import batches, objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, require, skip_or_refuse
from spanbox.core.options import refuse_options, with_help_of
from spanbox.core.results import Written, markdown_table
from spanbox.data.output_checks import claimed_for, refuse_losing_pictures
from spanbox.data.output_names import named
from spanbox.data.plan import Plan
from spanbox.data.pre_labels import pre_labels
from spanbox.data.recipes import Recipe, RecipeLike, StepCount, load_recipe, planned
from spanbox.data.validation import backgrounds, clipped, inspected
from spanbox.formats.dataset_manifest import PRE_LABELS, describe
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import PredOptions, ReadOptions, WriteOptions
from spanbox.formats.registry import Format
from spanbox.formats.writer import STAGING, image_folders, target_format, write_labels
from spanbox.io.files import kind_of
from spanbox.io.manifest import VERSION, Manifest, write_manifest
from spanbox.io.threshold_file import Threshold
from spanbox.media.durations import measured
from spanbox.runtime.digests import digest, stamps
from spanbox.runtime.outputs import output_folder
from spanbox.runtime.progress import Progress, silent, tracked
from spanbox.runtime.unfinished import only_writing
from spanbox.runtime.workers import pool

_AS_IT_IS = Recipe()


@dataclass(frozen=True)
class Built(Written):
    """What was written, and what each step of the recipe left of the training split."""

    steps: tuple[StepCount, ...] = ()

    def records(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.steps)) or super().records()

    def __str__(self) -> str:
        table = markdown_table(("Step", "Images", "Boxes", "Classes"), map(astuple, self.steps))
        return f"{table}\n{super().__str__()}" if len(self.steps) > 1 else super().__str__()


@with_help_of(WriteOptions, ReadOptions, PredOptions)
def convert(
    data: Data,
    output: StrPath,
    *,
    to: str | None = None,
    threshold: Threshold | None = None,
    detected_on: Data | None = None,
    subset: str | None = None,
    pred_format: str | None = None,
    skip_unknown: bool = False,
    pred_boxes: str | None = None,
    first_class: int | None = None,
    pred_classes: str | None = None,
    pred_ids: str | None = None,
    pred_time_unit: str | None = None,
    labels_only: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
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
) -> Built:
    """Write a data set in the format `to`. Images are copied byte for byte, unless they need turning upright.

    With a `threshold`, `data` is detections, and those that reach it are written as pre-labels. `detected_on` is the
    data set or the folder whose pictures and classes they name.
    """
    reading, writing, pred = ReadOptions.among(locals()), WriteOptions.among(locals()), PredOptions.among(locals())
    if threshold is not None:
        return write_dataset(pre_labels(data, threshold, detected_on, pred, reading), output, reading, writing)
    target = "a data set; detections need --threshold"
    refuse_options(target, detected_on=detected_on is not None)
    pred.require_only([], target)
    return write_dataset(read_dataset(data, reading, in_frames=True), output, reading, writing)


@with_help_of(WriteOptions, ReadOptions)
def build(
    data: Data,
    output: StrPath,
    recipe: RecipeLike,
    *,
    seed: int = 0,
    subset: str | None = None,
    to: str | None = None,
    labels_only: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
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
) -> Built:
    """Apply a recipe to the training split, or to `subset`, and write the result with the other splits.

    The same seed gives the same bytes with any `workers` or on any `cluster`, and an interrupted build resumes.
    """
    reading, writing = ReadOptions.among(locals()), WriteOptions.among(locals())
    steps = load_recipe(recipe)
    dataset = read_dataset(data, reading)
    if isinstance(recipe, str | PathLike) and Path(recipe).is_file():
        dataset = replace(dataset, sources=(*dataset.sources, str(recipe)))
    return write_dataset(dataset, output, reading, writing, steps, seed, subset)


def write_dataset(
    dataset: Dataset,
    output: StrPath,
    reading: ReadOptions,
    writing: WriteOptions,
    recipe: Recipe = _AS_IT_IS,
    seed: int = 0,
    subset: str | None = None,
) -> Built:
    with claimed_for(dataset, output, reading.media, force=writing.force, folder=True):
        refuse_losing_pictures(output, dataset)
        return _write(dataset, output, reading, writing, recipe, seed, subset)


def _write(
    dataset: Dataset,
    output: StrPath,
    reading: ReadOptions,
    writing: WriteOptions,
    recipe: Recipe,
    seed: int,
    subset: str | None,
) -> Built:
    format, progress = target_format(dataset, writing.to), reading.progress
    if kind_of(output) in (".json", ".csv", ".tsv", ".xlsx", ".yaml"):
        dataset = dataset.noting([Note(f"{output} is a folder, with the labels inside it")])
    if not len(dataset.items):
        raise SpanboxError(f"holds no {dataset.nouns[0]}", dataset.source)
    if dataset.items.are_videos:
        require(not recipe.steps, "recipes are for boxes, and this data set holds spans")
        dataset = measured(dataset, progress)
        # Tracking truth follows an object past the picture's edge, and clipping it would change every score.
        return _write_video_labels(dataset if dataset.in_frames else clipped(dataset), format, output)

    dataset = _with_pixels_or_without(dataset, recipe, reading, writing.labels_only)
    training = dataset.in_training_split(subset) if recipe.steps else np.ones(len(dataset.items), bool)
    dataset = clipped(dataset, training)
    sources, plan, counts = planned(dataset, training, recipe, seed)
    made = named(plan.labels(sources, recipe.boxes), plan, format)
    if recipe.makes_pictures:  # only the one warp shows which masks shrink to nothing
        in_training = sources.in_training_split(subset)[plan.source]
        labels = made.regions.label[in_training[made.regions.item]]
        counts[-1] = StepCount.of(counts[-1].step, counts[-1].images, labels)

    with output_folder(output, _job_digest(sources, plan, made, format, recipe)) as folder:
        if any(made.items.path):
            made, plan = _with_pictures(made, sources, plan, format, recipe, folder, reading, writing)
        progress("Writing labels", 0, 1)
        notes = write_labels(made, format, folder)
        shutil.rmtree(folder / STAGING, ignore_errors=True)
        made_by = _origin(dataset)
        origins: dict[str, list[Any]] = {}
        if recipe.steps:
            made_by = {"recipe": msgspec.to_builtins(recipe), "seed": seed, "counts": list(map(asdict, counts))}
        if recipe.makes_pictures:
            origins = {"source": sources.items.name[plan.source].tolist(), "angle": plan.angle.round(6).tolist()}
        write_manifest(folder, describe(made, format.name, made_by, origins))
        progress("Writing labels", 1, 1)
    kept = made if format.keeps("crowd") else made.keep_regions(~made.regions.is_crowd)
    return Built(str(output), kept.summary, (*made.notes, *backgrounds(made), *notes), tuple(counts))


def _with_pixels_or_without(dataset: Dataset, recipe: Recipe, reading: ReadOptions, labels_only: bool) -> Dataset:
    """The data set with its images inspected or, if only labels are to be written, without them."""
    has_images = any(dataset.items.path)
    if recipe.makes_pictures:
        require(not labels_only, "this recipe makes pictures, so it cannot run with --labels-only")
        require(has_images, "none of the images was found; --images names their folder")
    if labels_only:
        return dataset.forgetting("path")
    if not has_images:
        return dataset.noting([Note("no image was found, so only labels are written; --images names their folder")])
    if dataset.items.header is None or not all(dataset.items.header):  # `split` has read them already
        dataset = inspected(dataset, skip_bad=reading.skip_bad, progress=reading.progress)
    require(len(dataset.items), "no usable image is left")
    return dataset


def _write_video_labels(dataset: Dataset, format: Format, output: StrPath) -> Built:
    """Videos are large and never change, so only their labels are written."""
    with output_folder(output) as folder:
        notes = write_labels(dataset, format, folder)
        write_manifest(folder, Manifest(VERSION, format.name, pixels=False, made_by=_origin(dataset)))
    return Built(str(output), dataset.summary, dataset.notes + notes)


def _origin(dataset: Dataset) -> dict[str, Any]:
    return {PRE_LABELS: True} if dataset.is_results else {}


def _job_digest(sources: Dataset, plan: Plan, made: Dataset, format: Format, recipe: Recipe) -> str:
    """Everything that the pictures depend on, so that a changed job never reuses an old one's files."""
    paths = [path for path in dict.fromkeys(sources.items.path) if path]
    if not paths:
        return ""
    read = stamps(paths), sources.items.path, sources.items.extent
    written = made.items.name, made.items.split, format.name, recipe.quality
    return digest(*read, replace(plan, held=None), *written)


def _with_pictures(
    made: Dataset,
    sources: Dataset,
    plan: Plan,
    format: Format,
    recipe: Recipe,
    folder: Path,
    reading: ReadOptions,
    writing: WriteOptions,
) -> tuple[Dataset, Plan]:
    """Write the pictures, and point the items at them."""
    from spanbox.data.renderer import jobs, render

    items, folders = made.items, image_folders(format, made.splits)
    for name in folders.values():
        (folder / name).mkdir(parents=True, exist_ok=True)
    paths = objects(f"{folder}/{folders[split]}/{name}" for split, name in zip(items.split, items.name, strict=True))
    if not format.images and items.header is not None:  # what is embedded as it is needs no file of its own
        paths[~plan.changes & np.array([header.orientation == 1 for header in items.header], bool)] = ""
    work = batches(list(jobs(sources, plan, paths.tolist(), format, recipe.quality)), 4)
    names = (path.removeprefix(f"{folder}/") for path in paths)
    with only_writing(folder, names), pool(writing.workers, writing.cluster) as workers:
        results = chain.from_iterable(workers.map(render, work))
        done = list(tracked(results, len(sources.items), "Writing images", reading.progress))

    bad = [f"{name}: {result.problem}" for name, result in zip(sources.items.name, done, strict=True) if result.problem]
    notes = skip_or_refuse("unusable images", bad, sources.source, reading.skip_bad)
    digests = objects(result.digest for result in done)[plan.source]
    written = paths != ""
    items = replace(
        items,
        path=np.where(written, paths, items.path),
        extent=items.extent * ~written[:, None],
        group=np.where(items.group != "", items.group, digests),
    )
    return replace(made, items=items).keep_items(digests != "").noting(notes), plan[digests != ""]
