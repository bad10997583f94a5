"""Read a YOLO set, or a folder of YOLO detections."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats, objects, offsets, owners, ranges
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, Place, SpanboxError, refuse
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions, checked
from spanbox.formats.records import ReadJob, one_split_each
from spanbox.formats.yolo.layout import (
    PLACEHOLDER,
    class_numbers,
    description_in,
    label_file,
    label_place,
    read_yaml,
    split_folders,
)
from spanbox.io.class_list import read_class_list
from spanbox.io.files import read_binary, read_lines, read_utf8
from spanbox.io.manifest import Manifest, read_manifest
from spanbox.io.names import IMAGE_SUFFIXES, base_name, files_below, folded, stem
from spanbox.io.numbers import parse_numbers
from spanbox.media.headers import ImageFile
from spanbox.runtime.progress import Progress, tracked

_LABEL_LINE = re.compile(rb"\s*[\d.]+[ \t]+[-\d.]")  # tells a label file from a README


def read(path: Path, job: ReadJob) -> Dataset:
    path = path.absolute()
    if not (description := path if path.is_file() else description_in(path) or job.classes):
        raise SpanboxError("has no YAML file with `names` and no classes.txt; give the names with --classes", path)
    names, places, notes = _described(Path(description), path)
    manifest = read_manifest(path if path.is_dir() else path.parent)
    paths, listings, label_files = _listed(places, manifest, job)
    if job.media is None:
        wanted = [label_file(image, label_files) for image in paths]
    else:
        by_stem = {base_name(file)[:-4]: file for file in sorted(label_files)}
        wanted = [by_stem.get(stem(image), "") for image in paths]
        listings = []
    orphans = sorted(file for file in label_files - set(wanted) if _LABEL_LINE.match(read_binary(file)))
    notes += job.skipped("label files without an image", orphans, path)
    size, unreadable = _sizes(paths, manifest, job.progress)
    notes += job.skipped("unusable images", unreadable, path)

    labelled = np.array([row for row, file in enumerate(wanted) if file], int)
    regions = _read_labels([wanted[row] for row in labelled], list(names), job.progress, scored=False)
    regions = replace(regions, item=labelled[regions.item]).scaled(size)
    file_names = objects(map(base_name, paths))
    splits, leaks = one_split_each(file_names.tolist(), listings)
    items = Items.of(map(stem, paths), 2, name=file_names, size=size, path=objects(paths), split=splits)
    dataset = Dataset(
        items,
        tuple(names.values()),
        regions,
        tuple(names),
        "yolo",
        sources=(str(description), *wanted),
        notes=notes + leaks,
    )
    real = np.array([not re.fullmatch(rf"{PLACEHOLDER}\d+", name) for name in dataset.classes], bool)
    return dataset.keep_classes(real | (dataset.regions_per_class() > 0)).keep_items(size[:, 0] > 0)


def _described(file: Path, folder: Path) -> tuple[dict[int, str], list[tuple[str, Path]], tuple[Note, ...]]:
    """What `read_yaml` gives, from a YAML file or from a plain list of names."""
    if file.suffix.lower() in (".yaml", ".yml"):
        return read_yaml(file)
    return dict(sorted(read_class_list(file, first_id=0).items())), [("", folder)], ()


def _listed(
    places: list[tuple[str, Path]], manifest: Manifest | None, job: ReadJob
) -> tuple[list[str], list[tuple[int, str]], set[str]]:
    """The images, the splits that list each one's row, and the label files that lie where theirs would."""
    listings: list[tuple[int, str]] = []
    row_of: dict[str, int] = {}
    texts: list[str] = []
    for split, place in places:
        if place.is_file():
            images = [os.path.normpath(place.parent / text.replace("\\", "/")) for _, text in read_lines(place)]
        else:
            images = files_below(Path(job.media or place).absolute(), IMAGE_SUFFIXES)
            texts += files_below(label_place(f"{place}{os.sep}"), [".txt"])
            if manifest and not manifest.pixels:
                folders = split_folders(list({image.split for image in manifest.images}))
                images = [f"{place}{os.sep}{i.file}" for i in manifest.images if folders[i.split] == place.name]
        listings += [(row_of.setdefault(image, len(row_of)), split) for image in images]
    return list(row_of), listings, {os.path.normpath(file) for file in texts if base_name(file) != "classes.txt"}


def _sizes(paths: list[str], manifest: Manifest | None, progress: Progress) -> tuple[Floats, list[str]]:
    """Each image's size, or 0 for those whose problems are listed. Labels written without images record theirs."""
    recorded = {i.file: (i.width, i.height) for i in manifest.images} if manifest and not manifest.pixels else {}
    sizes, problems = np.zeros((len(paths), 2)), []
    for row, image in enumerate(tracked(paths, len(paths), "Reading headers", progress)):
        try:
            sizes[row] = recorded.get(base_name(image)) or ImageFile(image).header()[:2]
        except SpanboxError as error:
            problems.append(f"{image}: {error}")
    return sizes, problems


def _read_labels(files: Sequence[str], class_ids: Sequence[int], progress: Progress, *, scored: bool) -> Regions:
    """Normalised regions whose item is the file's position."""
    contents = map(read_utf8, tracked(files, len(files), "Reading labels", progress))
    texts = [text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") + b"\n" for text in contents]
    line_counts = [text.count(b"\n") for text in texts]
    lines = parse_numbers(b"".join(texts))
    rows = np.flatnonzero(lines.counts)
    item = owners(line_counts)[rows]
    first = lines.first[rows]
    count = lines.counts[rows] - 1 - scored

    def place(row: int) -> Place:
        return files[item[row]], int(rows[row] - offsets(line_counts)[item[row]] + 1)

    def shown(row: int) -> str:
        return repr(lines.line(rows[row])[:60].decode(errors="replace"))

    is_polygon = (count >= 6) & (count % 2 == 0)
    expected = f"expected `class cx cy w h{' score' * scored}` or a polygon, found"
    refuse((count != 4) & ~is_polygon, lambda row: f"{expected} {shown(row)}", place)
    words_bad = np.bincount(owners(lines.counts[rows])[~np.isfinite(lines.values)], minlength=len(rows))
    refuse(words_bad > 0, lambda row: f"a value is not a finite number: {shown(row)}", place)
    table = lines.table(rows, 5)
    declared = np.array([*class_ids, np.inf])
    label = np.searchsorted(declared, table[:, 0])
    refuse(declared[label] != table[:, 0], lambda row: f"class {table[row, 0]:g} is not declared", place)

    low = table[:, 1:3] - table[:, 3:] / 2
    high = table[:, 1:3] + table[:, 3:] / 2
    polygons = None
    if is_polygon.any():
        points = lines.values[ranges(first[is_polygon] + 1, count[is_polygon])].reshape(-1, 2)
        polygons = Polygons(points, count[is_polygon] // 2, is_polygon.astype(np.int64))
        low, high = polygons.bounds(low, high)
    size = high - low
    in_pixels = (size > 2).any(1) | ((size >= 1).all(1) & (high > 3).any(1))
    refuse(in_pixels, lambda row: f"values must be shares of the image, not pixels: {shown(row)}", place)
    score = lines.values[first + count + 1] if scored else None
    return checked(Regions(item, label, low, high, score, polygons=polygons), place)


def read_detections(path: Path, job: ReadJob) -> Dataset:
    """A folder with a file for each image, of lines `class cx cy w h score`. The regions stay normalised."""
    assert job.truth is not None
    names = dict(zip(class_numbers(job.truth), job.truth.classes, strict=True))
    if job.classes is not None:
        names = dict(sorted(read_class_list(job.classes, first_id=0).items()))
    files = [file for file in files_below(path, [".txt"]) if base_name(file) != "classes.txt"]
    items = Items.of((base_name(file)[:-4] for file in files), 2)
    regions = replace(_read_labels(files, list(names), job.progress, scored=True), polygons=None)
    return Dataset(items, tuple(names.values()), regions, unit="shares")


def count_detection_files(files: Sequence[str], truth: Dataset) -> int:
    images = {folded(stem(name)) for name in truth.items.name}
    return sum(folded(base_name(file)[:-4]) in images for file in files)
