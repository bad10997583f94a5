"""Pictures of a data set, of what a recipe would make, and of a classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from spanbox.core.arrays import Ints, Pixels, objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import StrPath, choose, require
from spanbox.core.options import with_help_of
from spanbox.core.results import Written
from spanbox.data.alignment import load_detections
from spanbox.data.output_checks import claimed_for
from spanbox.data.recipes import Recipe, RecipeLike, load_recipe, planned
from spanbox.data.renderer import edits
from spanbox.data.validation import ready
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.io.files import kind_of
from spanbox.media.durations import measured
from spanbox.media.headers import image_files
from spanbox.media.pixels import load_pixels
from spanbox.media.warp import edited
from spanbox.report.pictures import contact_sheet, encoded, tiles_of
from spanbox.runtime.outputs import claimed, write_whole
from spanbox.runtime.progress import Progress, silent


def _picture_format(output: StrPath) -> str:
    return "png" if choose(kind_of(output), (".png", ".jpg", ".jpeg"), "extension for a picture") == ".png" else "jpeg"


@with_help_of(ReadOptions)
def preview(
    data: Data,
    output: StrPath,
    *,
    recipe: RecipeLike | None = None,
    proposals: Data | None = None,
    count: int | None = None,
    subset: str | None = None,
    seed: int = 0,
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
) -> Written:
    """Draw a sample of the images with their regions, as `recipe` would make them; or of the videos as timelines."""
    reading = ReadOptions.among(locals())
    dataset, encoding = read_dataset(data, reading), _picture_format(output)
    count = (8 if dataset.items.are_videos else 20) if count is None else count
    require(1 <= count <= 200, "--count must be from 1 to 200")
    require(len(dataset.items), "the data set is empty")
    with claimed_for(dataset, output, None if isinstance(proposals, Dataset) else proposals, force=force):
        if dataset.items.are_videos:
            require(recipe is None, "recipes are for boxes, and this data set holds spans")
            picture, shown = _timelines(measured(dataset, progress), proposals, subset, count, seed, encoding)
        else:
            require(proposals is None, "--proposals is for spans")
            steps = Recipe() if recipe is None else load_recipe(recipe)
            sheet, shown = sample_sheet(dataset.subset(subset), steps, count, seed, skip_bad, progress)
            picture = encoded(sheet, encoding)
        write_whole(output, picture)
    return Written(str(output), shown.summary, shown.notes)


def _timelines(
    dataset: Dataset, proposals: Data | None, subset: str | None, count: int, seed: int, encoding: str
) -> tuple[bytes, Dataset]:
    from spanbox.report.charts import timelines

    proposals = dataset.source if proposals is None and dataset.format == "ssn" else proposals
    detections = None if proposals is None else load_detections(proposals, dataset, unnamed=True)
    offered = np.arange(len(dataset.items)) if subset is None else np.flatnonzero(dataset.in_split(subset))
    annotated = offered[dataset.regions_per_item()[offered] > 0]
    rows = _some(annotated if len(annotated) >= count else offered, count, seed)
    shown = dataset.take_items(rows)
    return timelines(shown, detections and detections.take_items(rows), encoding), shown


def _some(rows: Ints, count: int, seed: int) -> Ints:
    return np.sort(np.random.default_rng(seed % 2**64).permutation(rows)[:count])


def sample_sheet(
    dataset: Dataset, recipe: Recipe, count: int, seed: int, skip_bad: bool = False, progress: Progress = silent
) -> tuple[Image.Image, Dataset]:
    """A contact sheet of the very pictures that a build with this seed would write."""
    require(any(dataset.items.path), "none of the images was found; --images names their folder")
    if recipe.steps:
        dataset = dataset.keep_items(dataset.in_training_split())
    else:  # no filter needs the other images
        dataset = dataset.take_items(_some(np.arange(len(dataset.items)), count, seed))
    dataset = ready(dataset, skip_bad=skip_bad, points=True, progress=progress)
    require(len(dataset.items), "no usable image is left")
    sources, plan, _ = planned(dataset, np.ones(len(dataset.items), bool), recipe, seed)
    plan = plan[_some(np.arange(len(plan)), count, seed)]
    shown = plan.labels(sources, recipe.boxes)
    names = (f"{name}, copy {copy}" if copy else name for name, copy in zip(shown.items.name, plan.copy, strict=True))

    def pictures() -> Iterator[Pixels]:
        for file, name, edit in zip(image_files(shown.items), shown.items.name, edits(plan), strict=True):
            yield edited(load_pixels(file, name), edit) if edit else load_pixels(file, name)

    return contact_sheet(tiles_of(replace(shown, items=replace(shown.items, name=objects(names))), pictures())), shown


def show_model(model: StrPath, output: StrPath, *, size: str | None = None, force: bool = False) -> Written:
    """Draw a classifier's learning curve, and which pixels it looks at."""
    from spanbox.boost.model import load_model
    from spanbox.boost.samples import parse_size
    from spanbox.report.charts import model_insight

    format = _picture_format(output)
    with claimed(output, force=force, inputs=[model]):
        loaded = load_model(model, parse_size(size))
        (width, height), forest = loaded.size, loaded.forest
        weights = forest.pixel_weights(width * height).reshape(height, width)
        write_whole(output, model_insight(loaded.curve, weights, format))
    return Written(str(output), f"{len(forest):,} rounds on {width} x {height} pixels")
