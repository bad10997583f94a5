"""Write a data set to a folder, through a recipe or as it is."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Unpack

import msgspec
import numpy as np

from spanbox.core.arrays import Objects, objects
from spanbox.core.dataset import Dataset, Id
from spanbox.core.errors import Note, SpanboxError, StrPath, require, tally
from spanbox.core.results import Written, markdown_table
from spanbox.data.cleaning import backgrounds, clipped, inspected
from spanbox.data.plan import Plan
from spanbox.data.recipes import Recipe, RecipeLike, StepCount, load_recipe, planned
from spanbox.formats.durations import measured
from spanbox.formats.loading import Data, LoadOptions, load
from spanbox.formats.manifest import VERSION, Manifest, describe, write_manifest
from spanbox.formats.reading import skip_or_refuse
from spanbox.formats.writing import STAGING, Layout, layout_for
from spanbox.media.names import IMAGE_SUFFIXES, encoded_suffix, stem, suffix, unique_stems
from spanbox.runtime.outputs import check_output, output_folder
from spanbox.runtime.progress import Progress, silent, tracked
from spanbox.runtime.workers import batches, pool

_RESERVED_SPLITS = ("annotations", "spanbox", "data", "unsplit", "names", "nc", "path")  # they name files and keys


class SaveOptions(LoadOptions, total=False):
    """The options of every function that writes a data set, beside those of `load`."""

    to: str | None
    labels_only: bool
    force: bool
    workers: int | None
    cluster: str | None
    progress: Progress


def load_options(options: SaveOptions) -> LoadOptions:
    own = SaveOptions.__optional_keys__ - LoadOptions.__optional_keys__
    return {key: value for key, value in options.items() if key not in own}  # type: ignore[return-value]


@dataclass(frozen=True)
class Built(Written):
    """What was written, and what each step of the recipe left of the training split."""

    steps: tuple[StepCount, ...] = ()

    def __str__(self) -> str:
        table = markdown_table(("Step", "Images", "Boxes", "Classes"), (asdict(step).values() for step in self.steps))  # type: ignore[misc]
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
    recipe, dataset = load_recipe(recipe), load(data, **load_options(options))
    layout, progress = layout_for(dataset, options.get("to")), options.get("progress", silent)
    inputs = [*dataset.sources, recipe_file, *{path.rpartition(os.sep)[0] for path in dataset.items.path}]
    check_output(output, force=options.get("force", False), inputs=inputs, folder=True)
    if not len(dataset.items):
        raise SpanboxError(f"holds no {dataset.nouns[0]}", dataset.source)
    if dataset.axes == 1:
        require(not recipe.steps, "recipes are for boxes, and this data set holds spans")
        return _write_spans(clipped(measured(dataset)), layout, output)

    if recipe.makes_pictures:
        require(not options.get("labels_only"), "this recipe makes pictures, so it cannot run with --labels-only")
        require(any(dataset.items.path), "none of the images was found; --images names their folder")
    elif not options.get("labels_only") and not any(dataset.items.path):
        dataset = dataset.noting([Note("no image was found, so only labels are written; --images names their folder")])
    if options.get("labels_only") or not any(dataset.items.path):
        dataset = dataset.forgetting("path")
    else:
        dataset = inspected(dataset, skip_bad=options.get("skip_bad", False), progress=progress)
        require(len(dataset.items), "no usable image is left")
    training = np.ones(len(dataset.items), bool)
    if recipe.steps:
        training = dataset.in_training_split() if subset is None else dataset.in_split(subset)
    dataset = clipped(dataset, training)
    sources, plan, counts = planned(dataset, training, recipe, seed)
    made = _named(plan.labels(sources, recipe.boxes), plan)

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


def _write_spans(dataset: Dataset, layout: Layout, output: StrPath) -> Built:
    """Videos are large and never change, so only their labels are written."""
    with output_folder(output) as folder:
        notes = layout.write(dataset, folder)
        write_manifest(folder, Manifest(VERSION, layout.name, pixels=False))
    return Built(str(output), dataset.summary, dataset.notes + notes)


def _named(made: Dataset, plan: Plan) -> Dataset:
    """Give every output an id, a file name and a split name that are safe and its own."""
    items, copies = made.items, plan.copy.tolist()
    wanted = [f"{stem(name)}-aug{copy}" if copy else stem(name) for name, copy in zip(items.name, copies, strict=True)]
    stems = unique_stems(wanted)
    suffixes = [name[name.rfind(".") :] if suffix(name) in IMAGE_SUFFIXES else "" for name in items.name]
    if items.header is not None and any(items.path):
        for row, (header, changes) in enumerate(zip(items.header, plan.changes, strict=True)):
            if changes or header.orientation != 1:
                kind = encoded_suffix(header.suffix)
                suffixes[row] = suffixes[row] if suffixes[row].lower() in (kind, kind.replace("jpg", "jpeg")) else kind
            suffixes[row] = suffixes[row] or header.suffix
    splits = list(filter(None, made.splits))
    safe = dict(zip(splits, unique_stems([*_RESERVED_SPLITS, *splits])[len(_RESERVED_SPLITS) :], strict=True))
    items = replace(
        items,
        id=_ids(items.id.tolist(), copies),
        name=objects(map(str.__add__, stems, suffixes)),
        split=objects(safe.get(split, "") for split in items.split),
    )
    renamed = [f"{old} -> {new}" for old, new in zip(wanted, stems, strict=True) if old != new]
    return replace(made, items=items).noting(tally("images renamed, since their names clash or are unsafe", renamed))


def _ids(sources: list[Id], copies: Sequence[int]) -> Objects:
    """Originals keep their ids. Copies count on from the highest number, or add a suffix to text."""
    ids, taken = list(sources), set(sources)
    highest = max((id_ for id_ in sources if isinstance(id_, int)), default=0)
    for row in np.flatnonzero(copies).tolist():
        if isinstance(ids[row], int):
            ids[row] = highest = highest + 1
        while ids[row] in taken:
            ids[row] = f"{ids[row]}-aug{copies[row]}"
        taken.add(ids[row])
    return objects(ids)


def _job_digest(sources: Dataset, plan: Plan, made: Dataset, layout: Layout, recipe: Recipe) -> str:
    """Everything that the pictures depend on, so that a changed job never reuses an old one's files."""
    paths = [path for path in dict.fromkeys(sources.items.path) if path]
    if not paths:
        return ""
    stamps = [(path, status.st_size, status.st_mtime_ns) for path in paths for status in [Path(path).stat()]]
    described = stamps, sources.items.path.tolist(), made.items.name.tolist(), made.items.split.tolist()
    digest = hashlib.sha256(repr((described, layout.name, recipe.quality)).encode())
    for column in (sources.items.extent, plan.source, plan.matrix, plan.canvas, plan.light):
        digest.update(column.tobytes())
    return digest.hexdigest()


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
    digests, written = objects(result.digest for result in done)[plan.source], paths != ""
    items = replace(
        items,
        path=np.where(written, paths, items.path),
        extent=items.extent * ~written[:, None],
        group=np.where(items.group != "", items.group, digests),
    )
    return replace(made, items=items).keep_items(digests != "").noting(notes), plan[digests != ""]
