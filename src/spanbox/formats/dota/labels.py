"""DOTA's `labelTxt`: header lines such as `gsd:0.12`, then `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`."""

import math
import os
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spanbox.core.arrays import objects, owners
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, require, some, tally
from spanbox.formats.dota.results import task_of
from spanbox.formats.records import ReadJob, flags, optional, oriented_regions, write_label_files
from spanbox.formats.twin_folders import label_folders, labelled_items, split_prefixes
from spanbox.io.class_list import numbered_classes
from spanbox.io.files import file_start, kind_of, read_lines
from spanbox.io.manifest import read_manifest
from spanbox.io.names import files_below, without_suffix
from spanbox.io.numbers import text_of, tidy, to_float, typed_value
from spanbox.runtime.progress import tracked

_FOLDERS = r"labelTxt.*|annfiles"
_HEADERS = ("imagesource", "gsd", "acquisition dates")
_HEADER = re.compile(r"([A-Za-z][\w ]*):(.*)")
_START = re.compile(rb"(imagesource|gsd|acquisition dates):|(-?[\d.]+[ \t]+){8}[^\s\d.+-]")


class _Object(NamedTuple):
    line: int
    corners: list[float]
    name: str
    difficult: bool


def recognise(start: bytes, path: Path) -> bool:
    return bool(_START.match(start) or task_of(str(path)))


def is_label_file(path: str) -> bool:
    return kind_of(path) == ".txt" and bool(_START.match(file_start(path)))


def recognise_folder(folder: Path) -> bool:
    """By the name of the labels' folder, or else by the first of its own files that say anything."""
    texts = (file for file in sorted(folder.glob("[!.]*.txt")) if file.is_file() and file.stat().st_size)
    return bool(label_folders(folder, _FOLDERS)) or any(is_label_file(str(file)) for file in islice(texts, 3))


def read(path: Path, job: ReadJob) -> Dataset:
    path = path.absolute()
    if path.is_file() and task_of(str(path)):
        raise SpanboxError("holds detections, not a data set; the truth comes first", path)
    folders = (label_folders(path, _FOLDERS) or {"": path}) if path.is_dir() else {"": path.parent}
    texts = {split: files_below(own, [".txt"]) if path.is_dir() else [str(path)] for split, own in folders.items()}
    if not (files := [file for own in texts.values() for file in own]):
        raise SpanboxError("holds no .txt file of labels", path)
    stems = {split: [os.path.relpath(file, folders[split])[:-4] for file in own] for split, own in texts.items()}
    items, unlabelled = labelled_items(folders, stems, job)
    headers, listed = zip(
        *(_read_file(file, job) for file in tracked(files, len(files), "Reading labels", job.progress)), strict=True
    )
    rows, item = [row for own in listed for row in own], owners(list(map(len, listed)))
    manifest = read_manifest(path) if path.is_dir() else None
    spelt = {_one_word(name): name for name in manifest.classes} if manifest else {}
    label, classes = numbered_classes([spelt.get(row.name, row.name) for row in rows])
    difficult = flags(np.array([row.difficult for row in rows]))
    regions = oriented_regions(item, label, np.array([row.corners for row in rows]), difficult=difficult)
    regions = job.usable(regions, lambda row: (files[item[row]], rows[row].line))
    return Dataset(replace(items, extra=optional(headers)), classes, regions, sources=(*files, *unlabelled))


def _read_file(file: str, job: ReadJob) -> tuple[dict[str, Any] | None, list[_Object]]:
    header, rows = {}, []
    for line, text in read_lines(file):
        if field := _HEADER.fullmatch(text):
            header[field[1]] = typed_value(field[2].strip())
            continue
        words = text.split()
        corners, name = list(map(to_float, words[:8])), words[8:]
        # The kit's splitter gives 2 to an object that it cut, and the evaluation takes that as difficult.
        difficult = name.pop() != "0" if len(name) > 1 and name[-1] in ("0", "1", "2") else False
        has_spare_number = len(name) > 1 and not (math.isnan(to_float(name[0])) and math.isnan(to_float(name[-1])))
        if not name or has_spare_number or not all(map(math.isfinite, corners)):
            job.bad.add(f"expected eight numbers, a class and perhaps 0 or 1; found {text[:80]!r}", file, line)
        else:
            rows.append(_Object(line, corners, " ".join(name), difficult))
    return header or None, rows


def _one_word(name: str) -> str:
    """DOTA's tools split a line at every space."""
    return "-".join(name.split())


def holds_field(level: str, name: str, value: object) -> bool:
    return level == "item" and name in _HEADERS and text_of(value).isprintable()


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    items, words = dataset.items, list(map(_one_word, dataset.classes))
    clashing = [word for word, count in Counter(words).items() if count > 1]
    require(not clashing, f"dota has no spaces in class names, so several would be {some(clashing)}; rename them")
    regions, starts = dataset.regions.by_item(len(items))
    corners = tidy(regions.oriented_or_upright.corners.reshape(-1, 8))
    rows = zip(corners, objects(words)[regions.label], regions.ignored.tolist(), strict=True)
    lines = [f"{' '.join(map(str, own))} {word} {difficult:d}\n" for own, word, difficult in rows]
    texts = []
    for item, fields in enumerate([None] * len(items) if items.extra is None else items.extra):
        header = [f"{name}:{text_of(value)}\n" for name, value in (fields or {}).items()]
        texts.append("".join(header + lines[starts[item] : starts[item + 1]]).encode())
    prefixes = split_prefixes(dataset.splits)
    places = zip(items.split, items.name, strict=True)
    write_label_files(
        folder, (f"{prefixes[split]}labelTxt/{without_suffix(name)}.txt" for split, name in places), texts
    )
    renamed = (f"{name} -> {word}" for name, word in zip(dataset.classes, words, strict=True) if name != word)
    return (
        *tally("classes written with hyphens for their spaces", renamed),
        *tally("crowds written as difficult", items.name[regions.item[regions.is_crowd]]),
    )
