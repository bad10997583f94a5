"""TSV: `key<TAB>JSON<TAB>base64 image`. A `rect` is `[x1, y1, x2, y2]` from 0 with both ends included."""

import atexit
import base64
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.arrays import Floats, Objects, objects, offsets, owners, pieces
from spanbox.core.dataset import SPLIT_ROLES, Dataset, Items, Unaligned, split_role
from spanbox.core.errors import Note, Place, SpanboxError, StrPath, tally
from spanbox.core.regions import Regions
from spanbox.formats.records import ReadJob, flags, optional, other_fields, with_other_fields
from spanbox.io.class_list import class_list_text, class_name, numbered_classes
from spanbox.io.files import (
    JSON_ERRORS,
    as_text,
    bare_name,
    checked_start,
    decoder,
    file_start,
    kind_of,
    opened,
    parse_json,
    read_lines,
)
from spanbox.io.names import stem, without_suffix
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


def is_label_file(path: str) -> bool:
    return kind_of(path) == ".tsv" and b'"rect"' in file_start(path) and not _holds_detections(Path(path))


def read(path: Path, job: ReadJob) -> Dataset:
    """One file, or a folder with a file for each split."""
    files = files_in(path) if path.is_dir() else [path]
    if not files:
        raise SpanboxError("holds no .tsv file", path)
    if len(files) > 1 and not job.detections:
        detected = list(filter(_holds_detections, files))
        if len(detected) < len(files):  # they are counted among the folder's unread files
            files = [file for file in files if file not in detected]
    keys: list[str] = []
    places: list[tuple[Path, int]] = []
    extents: list[tuple[int, int]] = []
    counts: list[int] = []
    names: list[str] = []
    extra: list[Any] = []
    numbers, batch = [], []
    for file in files:
        seen: dict[str, int] = {}
        for line, key, text, extent in _records(file, job):
            if seen.setdefault(key, line) != line and not job.detections:
                job.bad.add(f"the key {key!r} is on line {seen[key]} too", file, line)
                continue
            if (objects_and_fields := _objects(text, file, line, job)) is None:
                continue
            parsed, fields = objects_and_fields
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

    starts = offsets(counts)

    def place(row: int) -> Place:
        file, line = places[item[row]]
        return file, f"line {line}, object {row - starts[item[row]] + 1}" if counts[item[row]] > 1 else line

    label, classes = numbered_classes(names)
    dropped = job.bad.among(np.isnan(score) & job.detections, "a detection has no `conf`", place)
    scored = job.detections or (len(score) and not np.isnan(score).any())
    if not scored:
        job.count("scores left out, since other objects have none", objects(keys)[item[~np.isnan(score)]])
    labelmap = files[0].with_name("labelmap.txt")
    if has_labelmap := not job.detections and labelmap.is_file():
        label, classes = numbered_classes(
            names, list(dict.fromkeys(class_name(name) for _, name in read_lines(labelmap)))
        )
        dropped |= job.bad.among(label < 0, lambda row: f"the class {names[row]!r} is not in {labelmap}", place)
    regions = Regions.unchecked(
        item,
        label,
        rects + _INCLUSIVE,
        difficult=flags((difficult != 0) & (crowd == 0)),
        crowd=flags(crowd),
        score=score if scored else None,
        extra=optional(extra),
    )
    items = Items.of(keys, 2, extent=np.reshape(extents, (-1, 2)))
    if len(files) > 1 or (path.is_dir() and split_role(bare_name(files[0])) in SPLIT_ROLES):
        items = replace(items, split=objects("" if (n := bare_name(file)) == _UNSPLIT else n for file, _ in places))
    if job.details:
        items = replace(items, path=_image_paths(items, [file for file, _ in places], job))
    sources = (*map(str, files), *[str(labelmap)] * has_labelmap)
    unaligned = Unaligned("xyxy", tuple(_INCLUSIVE)) if job.detections else None
    regions = job.usable(regions, place, dropped)
    return Dataset(items, classes, regions, numbering="tsv", sources=sources, unaligned=unaligned)


def _holds_detections(path: Path) -> bool:
    """Whether its first objects have scores, or it has neither objects nor images nor the name of a split."""
    has_images = False
    for _, _, text, (_, image_bytes) in _rows(path):
        if text and b"{" in text:
            return b'"conf"' in text and not image_bytes
        has_images |= image_bytes > 0
    return not has_images and split_role(bare_name(path)) not in SPLIT_ROLES


def _image_paths(items: Items, files: list[Path], job: ReadJob) -> Objects:
    """The TSV file itself for an embedded image, and else the image file that the key names."""
    embedded = items.extent[:, 1] > 0
    holders = {file: _seekable(file) for file in set(compress(files, embedded))}
    paths = objects(holders.get(file, "") for file in files)
    if not embedded.all():
        paths[~embedded] = locate(items.name[~embedded].tolist(), files[0], job.media)
    return paths


def _rows(path: Path) -> Iterator[tuple[int, str, bytes | None, tuple[int, int]]]:
    """Each line's number, key and JSON, and where its image is. Only one line is in memory at a time."""
    end = 0
    with opened(path) as file:
        for number, line in enumerate(iter(partial(file.readline, LINE_LIMIT + 1), b""), 1):
            if len(line) > LINE_LIMIT:
                raise SpanboxError(f"is longer than the limit of {LINE_LIMIT >> 20} MiB", path, number)
            end += len(line)
            first, *rest = (checked_start(line, path) if number == 1 else line).split(b"\t", 2)
            if not first.strip() and not any(part.strip() for part in rest):
                continue
            key = as_text(_unquoted(first), path, number).strip()
            image = rest[1] if len(rest) > 1 else b""
            length = len(image.rstrip()) if image.strip(b'"\t\r\n ') else 0
            yield number, key, _unquoted(rest[0]) if rest else None, (end - len(image), length)


def _unquoted(cell: bytes) -> bytes:
    """Less the quotes that a spreadsheet or Python's csv module adds."""
    cell = cell.strip()
    return cell[1:-1].replace(b'""', b'"') if len(cell) > 1 and cell.startswith(b'"') and cell.endswith(b'"') else cell


def _records(path: Path, job: ReadJob) -> Iterator[tuple[int, str, bytes, tuple[int, int]]]:
    """The rows below any title or header. A bare key above the first list is a title if it is unlike that row's key."""
    rows = _rows(path)
    above: list[tuple[int, str, bytes | None, tuple[int, int]]] = []
    for row in rows:
        if (row[2] or b"").startswith(b"["):
            titles = [r for r in above if r[2] != b"" or (not r[3][1] and _shape(r[1]) != _shape(row[1]))]
            job.count("lines above the first row, read as a title", (f"{path.name}, line {r[0]}" for r in titles))
            above = [*(r for r in above if r not in titles), row]
            break
        above.append(row)
    for line, key, text, extent in chain(above, rows):
        if text is None or not key:
            job.bad.add("expected a key, a tab and a JSON list", path, line)
        else:
            yield line, key, text, extent


def _shape(key: str) -> tuple[bool, bool, bool]:
    return " " in key, key.istitle(), any(map(str.isdigit, key))


def _objects(text: bytes, path: Path, line: int, job: ReadJob) -> tuple[list[_Object], list[Any]] | None:
    """A line's sound objects and the other fields of each, or `None` for a bad line."""
    try:
        parsed = decoder(list[_Plain]).decode(text or b"[]")
        return parsed, [None] * len(parsed) * job.details
    except JSON_ERRORS:
        records = None
    with job.bad.one():
        records = parse_json(text, list[Any], path, line)
    if records is None:
        return None
    parsed, sound = [], []
    for number, record in enumerate(records, 1):
        try:
            parsed.append(msgspec.convert(record, _Object, strict=False))
            sound.append(record)
        except msgspec.ValidationError as error:
            job.bad.add(str(error), path, f"line {line}, object {number}" if len(records) > 1 else line)
    return parsed, other_fields(sound, _Object.__struct_encode_fields__) if job.details else []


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
    return list(map(without_suffix, dataset.items.name))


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
    """Images go by their ids, unless one could be taken for another image's name or id."""
    ids, names = list(map(str, detections.items.id)), detections.items.name.tolist()
    own_stem = dict(zip(map(stem, names), ids, strict=True))
    unclear = len(set(ids)) < len(ids) or any(own_stem.get(id_, id_) != id_ for id_ in ids)
    return b"".join(line + b"\n" for line in _label_lines(detections, names if unclear else ids))


def holds_field(level: str, name: str, value: object) -> bool:
    return level == "region" and name not in _Object.__struct_encode_fields__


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
