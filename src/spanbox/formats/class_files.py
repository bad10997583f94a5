"""Detections with a file for each class, of lines `image score` and coordinates, as VOC and DOTA have them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats, Ints, factorize
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError, some
from spanbox.core.regions import Regions
from spanbox.formats.records import ReadJob
from spanbox.io.files import bare_name
from spanbox.io.names import base_name, files_below, folded
from spanbox.io.sheet import Sheet


def class_of(file: str, classes: tuple[str, ...]) -> str | None:
    """The class that a file such as `comp4_det_test_cat.txt` is named after."""
    words, spelt = folded(bare_name(file)).replace(" ", "_").split("_"), _spellings(classes)
    endings = ("_".join(words[start:]) for start in range(len(words)))
    return next((spelt[ending] for ending in endings if ending in spelt), None)


@lru_cache(1)
def _spellings(classes: tuple[str, ...]) -> dict[str, str]:
    """In a file's name, a class's spaces are underscores or hyphens."""
    return {folded(name).replace(" ", mark): name for mark in "-_" for name in reversed(classes)}


def class_files(path: Path) -> list[str]:
    return files_below(path, [".txt", ".gz"]) if path.is_dir() else [str(path)]


def read_class_files(
    path: Path, columns: Sequence[str], regions_of: Callable[[Ints, Ints, Floats, Floats], Regions], job: ReadJob
) -> Dataset:
    """`regions_of` gets each row's item, label, numbers under `columns`, and score."""
    files, classes = class_files(path), job.truth.classes if job.truth else ()
    names = [class_of(file, classes) or bare_name(file).rpartition("_")[2] for file in files]
    if repeated := [file for file, name in zip(files, names, strict=True) if names.count(name) > 1]:
        raise SpanboxError(f"holds several files for one class: {some(list(map(base_name, repeated)))}", path)
    sheets = [Sheet.of_words(Path(file), ("image", "score", *columns), job.bad) for file in files]
    item, ids = factorize([image for sheet in sheets for image in sheet.text("image")])
    parts, first = [Regions.empty(2, score=[])], 0
    for label, sheet in enumerate(sheets):
        numbers = np.column_stack([sheet.numbers(name) for name in columns])
        own = item[first : (first := first + len(numbers))]
        regions = regions_of(own, np.full(len(own), label), numbers, sheet.numbers("score"))
        parts.append(job.usable(regions, sheet.place, sheet.bad))
    return Dataset(Items.of(ids, 2), tuple(names), Regions.join(parts), sources=tuple(files))
