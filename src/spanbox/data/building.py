"""Write a data set to a folder, through a recipe or as it is."""

import os
import shutil
from dataclasses import asdict, astuple, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Unpack

import msgspec
import numpy as np

from spanbox.core.arrays import Mask, batches, objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, require
from spanbox.core.options import split_options
from spanbox.core.results import Written, markdown_table
from spanbox.data.cleaning import backgrounds, clipped, inspected
from spanbox.data.naming import named
from spanbox.data.plan import Plan
from spanbox.data.recipes import Recipe, RecipeLike, StepCount, load_recipe, planned
from spanbox.formats.durations import measured
from spanbox.formats.files import kind_of
from spanbox.formats.loading import Data, LoadOptions, load
from spanbox.formats.manifest import VERSION, Manifest, describe, write_manifest
from spanbox.formats.reading import skip_or_refuse
from spanbox.formats.writing import STAGING, Layout, layout_for
from spanbox.runtime.digests import digest, stamps
from spanbox.runtime.outputs import check_output, output_folder
from spanbox.runtime.progress import silent, tracked
from spanbox.runtime.workers import pool


class SaveOptions(LoadOptions, total=False):
    """The options of every function that writes a data set, beside those of `load`."""

    to: str | None
    labels_only: bool
    force: bool
    workers: int | None
    cluster: str | None


def load_options(options: SaveOptions) -> LoadOptions:
    loading: LoadOptions = split_options(options, LoadOptions, SaveOptions)[0]
    return loading


@dataclass(frozen=True)
class Built(Written):
    """What was written, and what each step of the recipe left of the training split."""

    steps: tuple[StepCount, ...] = ()

    def __str__(self) -> str:
        table = markdown_table(("Step", "Images", "Boxes", "Classes"), map(astuple, self.steps))
        return f"{table}\n{super().__str__()}" if len(self.steps) > 1 else super().__str__()


def convert(data: Data, output: StrPath, **options: Unpack[SaveOptions]) -> Built:
    """Write a data set in the format `to`. Images are copied byte for byte, unless they need turning upright."""
    return build(data, output, Recipe(), **options)


def build(
    data: Data,
    output: StrPath,
    recipe: RecipeLike,
    *,
    seed: int = 0,
    subset: str | None = None,
    **options: Unpack[SaveOptions],
) -> Built:
    """Apply a recipe to the training split, or to `subset`, and write the result with the other splits.

    The same seed gives the same bytes with any `workers` or on any `cluster`, and an interrupted build resumes.
    """
    recipe_file = recipe if isinstance(recipe, str | os.PathLike) and Path(recipe).is_file() else None
    recipe = load_recipe(recipe)
    dataset = load(data, **load_options(options))
    layout = layout_for(dataset, options.get("to"))
    progress = options.get("progress", silent)
    check_output(output, force=options.get("force", False), inputs=[*dataset.files, recipe_file], folder=True)
    if kind_of(output) in (".json", ".csv", ".tsv", ".xlsx", ".yaml"):
        dataset = dataset.noting([Note(f"{output} is a folder, with the labels inside it")])
    if not len(dataset.items):
        raise SpanboxError(f"holds no {dataset.nouns[0]}", dataset.source)
    if dataset.axes == 1:
        require(not recipe.steps, "recipes are for boxes, and this data set holds spans")
        return _write_spans(clipped(measured(dataset, progress)), layout, output)

    dataset = _with_pixels_or_without(dataset, recipe, options)
    training = _to_change(dataset, recipe, subset)
    dataset = clipped(dataset, training)
    sources, plan, counts = planned(dataset, training, recipe, seed)
    made = named(plan.labels(sources, recipe.boxes), plan)

    with output_folder(output, _job_digest(sources, plan, made, layout, recipe)) as folder:
        if any(made.items.path):
            made, plan = _with_pictures(made, sources, plan, layout, recipe, folder, options)
        progress("Writing labels", 0, 1)
        notes = layout.write(made, folder)
        shutil.rmtree(folder / STAGING, ignore_errors=True)
        made_by: dict[str, Any] = {}
        origins: dict[str, list[Any]] = {}
        if recipe.steps:
            made_by = {"recipe": msgspec.to_builtins(recipe), "seed": seed, "counts": list(map(asdict, counts))}
        if recipe.makes_pictures:
            origins = {"source": sources.items.name[plan.source].tolist(), "angle": plan.angle.round(6).tolist()}
        write_manifest(folder, describe(made, layout.name, made_by, origins))
        progress("Writing labels", 1, 1)
    return Built(str(output), made.summary, (*made.notes, *backgrounds(made), *notes), tuple(counts))


def _with_pixels_or_without(dataset: Dataset, recipe: Recipe, options: SaveOptions) -> Dataset:
    """The data set with its images inspected or, if only labels are to be written, without them."""
    labels_only = options.get("labels_only")
    has_images = any(dataset.items.path)
    if recipe.makes_pictures:
        require(not labels_only, "this recipe makes pictures, so it cannot run with --labels-only")
        require(has_images, "none of the images was found; --images names their folder")
    if labels_only:
        return dataset.forgetting("path")
    if not has_images:
        return dataset.noting([Note("no image was found, so only labels are written; --images names their folder")])
    dataset = inspected(dataset, skip_bad=options.get("skip_bad", False), progress=options.get("progress", silent))
    require(len(dataset.items), "no usable image is left")
    return dataset


def _to_change(dataset: Dataset, recipe: Recipe, subset: str | None) -> Mask:
    if not recipe.steps:
        return np.ones(len(dataset.items), bool)
    return dataset.in_training_split() if subset is None else dataset.in_split(subset)


def _write_spans(dataset: Dataset, layout: Layout, output: StrPath) -> Built:
    """Videos are large and never change, so only their labels are written."""
    with output_folder(output) as folder:
        notes = layout.write(dataset, folder)
        write_manifest(folder, Manifest(VERSION, layout.name, pixels=False))
    return Built(str(output), dataset.summary, dataset.notes + notes)


def _job_digest(sources: Dataset, plan: Plan, made: Dataset, layout: Layout, recipe: Recipe) -> str:
    """Everything that the pictures depend on, so that a changed job never reuses an old one's files."""
    paths = [path for path in dict.fromkeys(sources.items.path) if path]
    if not paths:
        return ""
    read = stamps(paths), sources.items.path, sources.items.extent
    written = made.items.name, made.items.split, layout.name, recipe.quality
    return digest(*read, plan.source, plan.matrix, plan.canvas, plan.light, *written)


def _with_pictures(
    made: Dataset,
    sources: Dataset,
    plan: Plan,
    layout: Layout,
    recipe: Recipe,
    folder: Path,
    options: SaveOptions,
) -> tuple[Dataset, Plan]:
    """Write the pictures, and point the items at them."""
    from spanbox.data.rendering import jobs, render

    items, folders = made.items, layout.image_folders(made.splits)
    for name in folders.values():
        (folder / name).mkdir(parents=True, exist_ok=True)
    paths = objects(f"{folder}/{folders[split]}/{name}" for split, name in zip(items.split, items.name, strict=True))
    if layout.images is None and items.header is not None:  # what is embedded as it is needs no file of its own
        paths[~plan.changes & np.array([header.orientation == 1 for header in items.header], bool)] = ""
    work = batches(list(jobs(sources, plan, paths.tolist(), recipe.quality)), 4)
    with pool(options.get("workers"), options.get("cluster")) as workers:
        results = chain.from_iterable(workers.map(render, work))
        done = list(tracked(results, len(sources.items), "Writing images", options.get("progress", silent)))

    bad = [f"{name}: {result.problem}" for name, result in zip(sources.items.name, done, strict=True) if result.problem]
    notes = skip_or_refuse("unusable images", bad, sources.source, options.get("skip_bad", False))
    digests = objects(result.digest for result in done)[plan.source]
    written = paths != ""
    items = replace(
        items,
        path=np.where(written, paths, items.path),
        extent=items.extent * ~written[:, None],
        group=np.where(items.group != "", items.group, digests),
    )
    return replace(made, items=items).keep_items(digests != "").noting(notes), plan[digests != ""]
