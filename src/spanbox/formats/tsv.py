"""TSV: `key<TAB>JSON<TAB>base64 image`. A `rect` is `[x1, y1, x2, y2]` from 0 with both ends included."""

import atexit
import base64
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.arrays import Floats, Objects, objects, owners, pieces
from spanbox.core.dataset import Dataset, Items, split_role
from spanbox.core.errors import Note, SpanboxError, StrPath, refuse, tally
from spanbox.core.regions import Regions, checked
from spanbox.formats.records import ReadJob, flags, other_fields, with_other_fields
from spanbox.io.class_list import class_list_text, class_name, numbered_classes
from spanbox.io.files import as_text, bare_name, checked_start, decoder, kind_of, opened, parse_json, read_lines
from spanbox.io.names import stem
from spanbox.io.numbers import gather, tidy
from spanbox.media.headers import image_files
from spanbox.media.locate import locate

LINE_LIMIT = 1 << 30  # holds the largest image, unpacked and in base64
_INCLUSIVE = np.array([0, 0, 1, 1])
_UNSPLIT = "data"
_BATCH = 1 << 14


class _Object(msgspec.Struct, gc=False):
    name: str | int = msgspec.field(name="class")
    rect: tuple[float, float, float, float]
    diff: float | bool = 0
    iscrowd: float | bool = 0
    conf: float = float("nan")


class _Plain(_Object, gc=False, forbid_unknown_fields=True):
    """An object with no field to pass on."""


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if kind_of(path) == ".tsv" and not path.name.startswith("."))


def recognise(start: bytes, path: Path) -> bool:
    """A key, a tab and a list or an image; or only keys. An empty file is one without detections."""
    return bool(
        re.search(rb'(?m)^[^\t\n]*\t *("?\[|\t[\w+/]{40})', start) or re.fullmatch(rb"([^\t\n]*\t\s*\n)*", start)
    )


def recognise_folder(folder: Path) -> bool:
    return bool(files_in(folder))


def read(path: Path, job: ReadJob) -> Dataset:
    """One file, or a folder with a file for each split."""
    files = files_in(path) if path.is_dir() else [path]
    if not files:
        raise SpanboxError("holds no .tsv file", path)
    keys: list[str] = []
    places: list[tuple[Path, int]] = []
    extents: list[tuple[int, int]] = []
    counts: list[int] = []
    names: list[str] = []
    extra: list[Any] = []
    numbers, batch = [], []
    for file in files:
        seen: dict[str, int] = {}
        for line, key, text, extent in _rows(file):
            if seen.setdefault(key, line) != line and not job.detections:
                raise SpanboxError(f"the key {key!r} is on line {seen[key]} too", file, line)
            parsed, fields = _objects(text, file, line, job.details)
            keys.append(key)
            places.append((file, line))
            extents.append(extent)
            counts.append(len(parsed))
            extra += fields
            batch += parsed
            if len(batch) > _BATCH:
                numbers.append(_drain(batch, names))
    table = np.concatenate([*numbers, _drain(batch, names)])
    rects, (difficult, crowd, score) = table[:, :4], table[:, 4:].T
    item = owners(counts)

    def place(row: int) -> tuple[Path, int]:
        return places[int(item[row])]

    label, classes = numbered_classes(names)
    if job.detections:
        refuse(np.isnan(score), "a detection has no `conf`", place)
    scored = job.detections or (len(score) and not np.isnan(score).any())
    regions = Regions.unchecked(
        item,
        label,
        rects + _INCLUSIVE,
        difficult=flags((difficult != 0) & (crowd == 0)),
        crowd=flags(crowd),
        score=score if scored else None,
        extra=objects(extra) if any(extra) else None,
    )
    items = Items.of(keys, 2, extent=np.reshape(extents, (-1, 2)))
    if len(files) > 1 or (path.is_dir() and split_role(bare_name(files[0])) in ("train", "val", "test")):
        items = replace(items, split=objects("" if (n := bare_name(file)) == _UNSPLIT else n for file, _ in places))
    if job.details:
        items = replace(items, path=_image_paths(items, [file for file, _ in places], job))
    dataset = Dataset(items, classes, checked(regions, place), numbering="tsv", sources=tuple(map(str, files)))
    labelmap = files[0].with_name("labelmap.txt")
    if job.detections or not labelmap.is_file():
        return dataset
    declared = list(dict.fromkeys(class_name(name) for _, name in read_lines(labelmap)))
    undeclared = numbered_classes(list(classes), declared)[0] < 0
    refuse(undeclared[label], lambda row: f"the class {names[row]!r} is not in {labelmap}", place)
    return dataset.with_classes(declared)


def _image_paths(items: Items, files: list[Path], job: ReadJob) -> Objects:
    """The TSV file itself for an embedded image, and else the image file that the key names."""
    embedded = items.extent[:, 1] > 0
    holders = {file: _seekable(file) for file in set(compress(files, embedded))}
    paths = objects(holders.get(file, "") for file in files)
    if not embedded.all():
        paths[~embedded] = locate(items.name[~embedded].tolist(), files[0], job.media)
    return paths


def _rows(path: Path) -> Iterator[tuple[int, str, bytes, tuple[int, int]]]:
    """Each line's number, key and JSON, and where its image is. Only one line is in memory at a time."""
    end = 0
    with opened(path) as file:
        for number, line in enumerate(iter(partial(file.readline, LINE_LIMIT + 1), b""), 1):
            if len(line) > LINE_LIMIT:
                raise SpanboxError(f"is longer than the limit of {LINE_LIMIT >> 20} MiB", path, number)
            end += len(line)
            key, *rest = (checked_start(line, path) if number == 1 else line).split(b"\t", 2)
            if not key.strip() and not any(part.strip() for part in rest):
                continue
            if not rest:
                raise SpanboxError("expected a key, a tab and a JSON list", path, number)
            image = rest[1] if len(rest) > 1 else b""
            yield number, as_text(key, path, number).strip(), rest[0].strip(), (end - len(image), len(image.rstrip()))


def _objects(text: bytes, path: Path, line: int, details: bool) -> tuple[list[_Object], list[Any]]:
    """A line's objects, and the other fields of each."""
    if text.startswith(b'"'):  # quoted by a spreadsheet or by Python's csv module
        text = text[1:-1].replace(b'""', b'"')
    try:
        parsed = decoder(list[_Plain]).decode(text or b"[]")
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        parsed = parse_json(text, list[_Object], path, line)
        if details:
            records = parse_json(text, list[dict[str, Any]], path, line)
            return parsed, other_fields(records, _Object.__struct_encode_fields__)
    return parsed, [None] * len(parsed) * details


def _drain(batch: list[_Object], names: list[str]) -> Floats:
    """Turn parsed objects into rows of numbers now and then, so that they never pile up."""
    names += [str(parsed.name) for parsed in batch]
    table = np.column_stack([gather(batch, "rect", 4), *(gather(batch, f) for f in ("diff", "iscrowd", "conf"))])
    batch.clear()
    return table


def _seekable(path: Path) -> str:
    """Images are read by offset, which a compressed file does not allow, so it is unpacked for this run."""
    if path.suffix.lower() != ".gz":
        return str(path.absolute())
    with opened(path) as packed, tempfile.NamedTemporaryFile(suffix=".tsv", delete=False) as unpacked:
        atexit.register(Path(unpacked.name).unlink, missing_ok=True)
        shutil.copyfileobj(packed, unpacked)
    return unpacked.name


def keys_of(dataset: Dataset) -> list[str]:
    """The user's own keys, or else the file names less their extension."""
    if dataset.numbering == "tsv":
        return list(map(str, dataset.items.id))
    return list(map(stem, dataset.items.name))


def _label_lines(dataset: Dataset, keys: list[str]) -> Iterator[bytes]:
    regions, starts = dataset.regions.by_item(len(keys))
    names = objects(dataset.classes)[regions.label]
    rects = tidy(regions.corners - _INCLUSIVE)
    records = [{"class": name, "rect": rect} for name, rect in zip(names, rects, strict=True)]
    for field, rows in (("diff", regions.ignored), ("iscrowd", regions.is_crowd)):
        for row in np.flatnonzero(rows):
            records[row][field] = 1
    if regions.score is not None:
        for record, score in zip(records, regions.score.tolist(), strict=True):
            record["conf"] = score
    for key, own in zip(keys, pieces(with_other_fields(records, regions.extra), starts), strict=True):
        yield b"%s\t%s" % (key.encode(), msgspec.json.encode(own))


def detections_text(detections: Dataset, path: StrPath) -> bytes:
    return b"".join(line + b"\n" for line in _label_lines(detections, list(map(str, detections.items.id))))


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    keys = objects(keys_of(dataset))
    for split in dataset.splits or [""]:
        inside = dataset.items.split == split
        part, name = dataset.keep_items(inside), split or _UNSPLIT
        with (folder / f"{name}.tsv").open("wb") as file, (folder / f"{name}.lineidx").open("wb") as index:
            for line, image in zip(_label_lines(part, keys[inside].tolist()), image_files(part.items), strict=True):
                index.write(b"%d\n" % file.tell())
                file.writelines([line, b"\t", base64.b64encode(image.read()), b"\n"] if image.path else [line, b"\n"])
    (folder / "labelmap.txt").write_bytes(class_list_text(dataset.classes))
    crowds = dataset.items.name[dataset.regions.item[dataset.regions.is_crowd]]
    return tally("crowds written as difficult", crowds)
