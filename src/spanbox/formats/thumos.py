"""THUMOS: a folder of `Class_test.txt` files of `video start end`; results are `video start end class score`."""

import re
from pathlib import Path

import numpy as np

from spanbox.core.arrays import factorize, owners
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError
from spanbox.core.regions import Regions
from spanbox.formats.records import ReadJob, flags, one_split_each
from spanbox.io.class_list import numbered_classes
from spanbox.io.files import file_start, kind_of
from spanbox.io.sheet import Sheet
from spanbox.media.locate import locate

_CLASS_FILE = re.compile(r"(?i)([^.].*)_(train|val|validation|test)\.txt(\.gz)?")


def class_files(folder: Path) -> list[Path]:
    """The class files in a folder, or else in its subfolders."""
    for pattern in ("*", "*/*"):
        if found := sorted(file for file in folder.glob(pattern) if _CLASS_FILE.fullmatch(file.name)):
            return found
    return []


def recognise(start: bytes, path: Path) -> bool:
    return bool(re.match(rb"\S+([ \t]+[-\d.e]+){2}[ \t]+\S+[ \t]+[-+\d.e]+\s*(\n|$)", start))


def recognise_folder(folder: Path) -> bool:
    return any(len(file_start(file).partition(b"\n")[0].split()) > 1 for file in class_files(folder))


def is_label_file(path: str) -> bool:
    return kind_of(path) == ".txt" and bool(re.match(rb"\S+([ \t]+[\d.]+){2}\s*(\n|$)", file_start(path)))


def read(path: Path, job: ReadJob) -> Dataset:
    """`Ambiguous` is no class to find: its spans are marked difficult."""
    if not path.is_dir():
        return _read_results(path, job)
    if not (files := class_files(path)):
        raise SpanboxError("holds no files named like `Class_test.txt`", path)
    sheets = [Sheet.of_words(file, ("video", "start", "end"), job.bad) for file in files]
    names = [match for file in files if (match := _CLASS_FILE.fullmatch(file.name))]
    file_of = owners([len(sheet.lines) for sheet in sheets])
    places = [sheet.place(row) for sheet in sheets for row in range(len(sheet.lines))]
    videos = [video for sheet in sheets for video in sheet.text("video")]
    item, ids = numbered_classes(videos)
    label, classes = numbered_classes([name[1] for name in names])
    ambiguous = np.array([name[1].lower() == "ambiguous" for name in names])
    corners = np.concatenate([sheet.times("start", "end", stated=True) for sheet in sheets])
    regions = Regions.unchecked(item, label[file_of], corners, difficult=flags(ambiguous[file_of]))
    splits = one_split_each(ids, zip(item.tolist(), (names[file][2] for file in file_of), strict=True), job)
    known = {"path": locate(ids, path.absolute(), job.media, videos=True)} if job.details else {}
    items = Items.of(ids, 1, split=splits, **known)
    return Dataset(
        items,
        classes,
        job.usable(regions, places.__getitem__, np.concatenate([sheet.bad for sheet in sheets])),
        numbering="thumos",
        sources=tuple(map(str, files)),
    )


def _read_results(path: Path, job: ReadJob) -> Dataset:
    sheet = Sheet.of_words(path, ("video", "start", "end", "class", "score"), job.bad)
    item, ids = factorize(sheet.text("video"))
    label, classes = numbered_classes(sheet.text("class"))
    regions = Regions.unchecked(item, label, sheet.times("start", "end", stated=True), score=sheet.numbers("score"))
    numbers = tuple(map(int, classes)) if all(name.isdecimal() for name in classes) else None
    return Dataset(
        Items.of(ids, 1), classes, job.usable(regions, sheet.place, sheet.bad), numbers, "thumos", is_results=True
    )
