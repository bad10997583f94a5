"""VOC results: a folder with a file for each class, of lines `image score x1 y1 x2 y2`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spanbox.core.arrays import factorize
from spanbox.core.dataset import Dataset, Items, Unaligned
from spanbox.core.errors import SpanboxError, some
from spanbox.core.regions import CORNER_NAMES, Regions
from spanbox.formats.records import ReadJob
from spanbox.formats.voc.reader import FROM_ONE
from spanbox.io.files import bare_name
from spanbox.io.names import base_name, files_below, folded
from spanbox.io.sheet import Sheet


def _class_of(path: Path, classes: tuple[str, ...]) -> str | None:
    """The class that a file such as `comp4_det_test_cat.txt` is named after."""
    name = folded(bare_name(path)).replace(" ", "_")
    fits = (c for c in classes if f"_{name}".endswith("_" + folded(c).replace(" ", "_")))
    return max(fits, key=len, default=None)


def count_detection_files(files: Sequence[str], truth: Dataset) -> int:
    return sum(_class_of(Path(file), truth.classes) is not None for file in files[:2000])


def read_detections(path: Path, job: ReadJob) -> Dataset:
    assert job.truth is not None
    files = files_below(path, [".txt", ".gz"]) if path.is_dir() else [str(path)]
    names = [_class_of(Path(file), job.truth.classes) or bare_name(file).rpartition("_")[2] for file in files]
    if repeated := [file for file, name in zip(files, names, strict=True) if names.count(name) > 1]:
        raise SpanboxError(f"holds several files for one class: {some(list(map(base_name, repeated)))}", path)
    sheets = [Sheet.of_words(Path(file), ("image", "score", *CORNER_NAMES[2]), job.bad) for file in files]
    item, ids = factorize([image for sheet in sheets for image in sheet.text("image")])
    parts, first = [Regions.empty(2, score=[])], 0
    for label, sheet in enumerate(sheets):
        corners = np.column_stack([sheet.numbers(name) for name in CORNER_NAMES[2]]) - FROM_ONE
        own = item[first : (first := first + len(corners))]
        regions = Regions.unchecked(own, np.full(len(own), label), corners, score=sheet.numbers("score"))
        parts.append(job.usable(regions, sheet.place, sheet.bad))
    unaligned = Unaligned("score-xyxy", tuple(-FROM_ONE))
    return Dataset(Items.of(ids, 2), tuple(names), Regions.join(parts), sources=tuple(files), unaligned=unaligned)
