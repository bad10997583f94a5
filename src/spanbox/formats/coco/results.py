"""COCO results: a list of `{"image_id", "category_id", "bbox", "score"}`, often of millions."""

import re
import struct
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, factorize, objects
from spanbox.core.dataset import Dataset, Id, Items, Unaligned
from spanbox.core.errors import Place
from spanbox.core.regions import Regions
from spanbox.formats.coco.regular_results import read_regular
from spanbox.formats.coco.shapes import Segmentation, boxed_by_shapes, with_shapes
from spanbox.formats.records import ReadJob, optional, other_fields
from spanbox.io.files import JSON_ERRORS, SIZE_LIMIT, decoder, opened, parse_json, read_utf8
from spanbox.io.json_records import Irregular, Template
from spanbox.io.numbers import gather
from spanbox.runtime.workers import pool

Box = tuple[float, float, float, float]  # x, y, width and height
_BETWEEN_RESULTS = re.compile(rb"\}\s*,\s*\{")
_CHUNK_BYTES = _START_BYTES = 1 << 17
_LARGE_BYTES = 1 << 20  # below it, msgspec is done before a kernel has loaded
_IOU_TYPES = {
    b"(?:obb|poly)": "obb",
    b"segmentation": "segm",
    b"keypoints": "keypoints",
}  # by the field that they score
_NO_BOX = [np.nan] * 4


class _Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    score: float


class _Named(_Result, gc=False):
    file_name: str | None = None  # as Ultralytics adds it
    category_name: str | None = None  # as SAHI does


class _Shaped(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    score: float
    bbox: list[float] | None = None
    segmentation: Segmentation = None
    keypoints: list[float] | None = None
    obb: list[float] | None = None
    poly: list[float] | None = None  # Ultralytics' word for that
    file_name: str | None = None
    category_name: str | None = None


class _Part(NamedTuple):
    """The columns of some results."""

    image_ids: Array
    class_ids: Array
    boxes: Floats
    score: Floats


class _Read(NamedTuple):
    parts: Sequence[_Part]
    regions: Regions
    bad: Mask | None = None


class ResultFields(NamedTuple):
    """What the first results of a file hold."""

    has_boxes: bool
    has_names: bool
    iou_types: tuple[str, ...]  # of their shapes


def result_fields(path: Path) -> ResultFields:
    """An empty list is no value."""
    with opened(path) as file:
        start = file.read(_START_BYTES)

    def has(key: bytes) -> bool:
        return bool(re.search(rb'"%s"\s*:\s*[\[{]\s*[^]\s]' % key, start))

    has_names = bool(re.search(b'"(file|category)_name"', start))
    return ResultFields(has(b"bbox"), has_names, tuple(kind for key, kind in _IOU_TYPES.items() if has(key)))


def from_boxes(item: Ints, label: Ints, boxes: Floats, **columns: Any) -> Regions:
    low = np.ascontiguousarray(boxes[:, :2])
    size = np.ascontiguousarray(boxes[:, 2:])
    return Regions(item, label, low, low + size, stated_size=size, **columns)


def read_results(path: Path, job: ReadJob) -> Dataset:
    """Shapes take longer to read than all the rest, so they are read only if they are wanted or there is no box."""
    fields = result_fields(path)
    is_shaped = bool(fields.iou_types) and (job.shapes or not fields.has_boxes)
    shape: Any = _Shaped if is_shaped else _Named if fields.has_names else _Result
    regular = None if job.details and job.detections else _read_regular(path, shape, job)
    regions, ids, classes = regular or _read_any(path, shape, job)
    return Dataset(
        Items.of(ids, 2),
        tuple(map(str, classes)),
        regions,
        tuple(classes),
        "coco",
        is_results=True,
        boxes_from="" if fields.has_boxes or not fields.iou_types else fields.iou_types[0],
        unread_shapes=() if is_shaped else fields.iou_types,
        unaligned=Unaligned("xywh", ids_are_numbers=all(isinstance(id_, int) for id_ in ids)),
    )


def _read_regular(path: Path, shape: Any, job: ReadJob) -> tuple[Regions, list[Id], list[Id]] | None:
    """The regions, image ids and class ids of a large file whose results are all written alike."""
    if not _LARGE_BYTES <= path.stat().st_size <= SIZE_LIMIT or path.suffix.lower() == ".gz":
        return None
    try:
        template = Template.of(path, shape)
        regions, names = read_regular(template, [column[0] for column in _ids([template.record])])
    except Irregular:
        return None
    (item, image_ids), (label, class_ids) = (
        (column, known) if known else _distinct(column)
        for column, known in zip((regions.item, regions.label), names, strict=True)
    )
    regions = replace(regions, item=item, label=label)
    return job.usable(regions, lambda row: (path, f"result [{row}]")), image_ids, class_ids


def _read_any(path: Path, shape: Any, job: ReadJob) -> tuple[Regions, list[Id], list[Id]]:
    data = read_utf8(path)
    read = _read_shaped if shape is _Shaped else _read_plain
    numbers: Sequence[int] | None = None

    def place(row: int) -> Place:
        return path, f"result [{row if numbers is None else numbers[row]}]"

    try:
        with closing(_batches(data, shape)) as batches:
            parts, regions, bad = read(batches, place, job)
    except JSON_ERRORS:  # a fault, or a cut inside a nested value
        rows, numbers = _one_by_one(data, shape, path, job)
        parts, regions, bad = read([rows], place, job)
    item, ids = _distinct(np.concatenate([part.image_ids for part in parts]))
    label, classes = _distinct(np.concatenate([part.class_ids for part in parts]))
    regions = replace(regions, item=item, label=label, score=np.concatenate([part.score for part in parts]))
    if job.details and job.detections:
        records = parse_json(data, list[Any], path)
        sound = records if numbers is None else [records[number] for number in numbers]
        regions = replace(regions, extra=optional(other_fields(sound, _Shaped.__struct_fields__)))
    return job.usable(regions, place, bad), ids, classes


def _batches(data: bytes, shape: Any) -> Generator[list[Any]]:
    decode = decoder(list[shape]).decode
    if shape is _Shaped:
        with pool(1) as parser:  # it works ahead while a kernel measures the masks
            yield from parser.map(decode, _chunks(data, 16 * _CHUNK_BYTES))
    else:
        yield from map(decode, _chunks(data, _CHUNK_BYTES))


def _read_plain(batches: Iterable[list[Any]], place: Callable[[int], Place], job: ReadJob) -> _Read:
    parts = list(map(_part, batches))
    return _Read(parts, _unplaced(np.concatenate([part.boxes for part in parts])))


def _read_shaped(batches: Iterable[list[Any]], place: Callable[[int], Place], job: ReadJob) -> _Read:
    """Masks are most of a file, so each batch's text goes straight to the end of one buffer."""
    text, done, read = bytearray(), 0, []
    for rows in batches:
        part, regions, bad = _shaped_part(rows, done, place, job)
        if masks := regions.masks:
            regions = replace(
                regions, masks=replace(masks, text=masks.text[:0].copy(), extent=masks.extent + len(text))
            )
            text += masks.text.data
        done += len(rows)
        read.append((part, regions, bad))
    parts, shaped, faulty = zip(*read, strict=True)
    shared = np.frombuffer(text, np.uint8)
    joined = Regions.join([replace(own, masks=own.masks and replace(own.masks, text=shared)) for own in shaped])
    return _Read(parts, joined, np.concatenate(faulty))


def _unplaced(boxes: Floats) -> Regions:
    """Items and classes are numbered once all results are read."""
    unknown = np.zeros(len(boxes), np.int64)
    return from_boxes(unknown, unknown, boxes)


def _shaped_part(
    rows: list[_Shaped], first: int, place: Callable[[int], Place], job: ReadJob
) -> tuple[_Part, Regions, Mask]:
    """As in pycocotools, a result's size is that of its box, or else of its mask."""
    for row in [row for row in rows if row.poly or not row.bbox or len(row.bbox) != 4]:
        row.obb, row.bbox = row.obb or row.poly, row.bbox if row.bbox and len(row.bbox) == 4 else _NO_BOX

    def own_place(row: int) -> Place:
        return place(first + row)

    part = _part(rows)
    regions, bad = with_shapes(_unplaced(part.boxes), rows, own_place, job)
    if (lacking := np.isnan(regions.low[:, 0])).any():
        regions = boxed_by_shapes(regions, lacking)
        bad |= job.bad.among(
            np.isnan(regions.low[:, 0]) & ~bad, "needs a `bbox` of four numbers, or a shape", own_place
        )
        if masks := regions.masks:
            regions = replace(regions, area=np.where(lacking & masks.present, masks.area, regions.volume))
    return part, regions, bad


def _one_by_one(data: bytes, shape: Any, path: Path, job: ReadJob) -> tuple[list[Any], list[int]]:
    rows, numbers = [], []
    for number, raw in enumerate(parse_json(data, list[msgspec.Raw], path)):
        with job.bad.one():
            rows.append(parse_json(bytes(raw), shape, path, f"result [{number}]"))
            numbers.append(number)
    return rows, numbers


def _chunks(data: bytes, size: int) -> Iterator[bytes]:
    """The list as several short lists, so that the parsed objects stay in the cache and never pile up."""
    start, opening = 0, b""
    while cut := _BETWEEN_RESULTS.search(data, start + size):
        yield b"".join([opening, memoryview(data)[start : cut.start() + 1], b"]"])
        start, opening = cut.end() - 1, b"["
    yield opening + data[start:]


def _ids(rows: list[Any]) -> tuple[list[Id], list[Id]]:
    """Of the images and the classes. Names are the more specific."""
    if rows and isinstance(rows[0], _Named | _Shaped):
        return [row.file_name or row.image_id for row in rows], [row.category_name or row.category_id for row in rows]
    return [row.image_id for row in rows], [row.category_id for row in rows]


def _part(rows: list[Any]) -> _Part:
    image_ids, class_ids = map(id_array, _ids(rows))
    return _Part(image_ids, class_ids, gather(rows, "bbox", 4), gather(rows, "score"))


def id_array(ids: list[Id]) -> Array:
    try:
        return np.frombuffer(struct.pack(f"{len(ids)}q", *ids), np.int64)
    except struct.error:  # text, or a number past 64 bits
        return objects(ids)


def _distinct(ids: Array) -> tuple[Ints, list[Id]]:
    if ids.dtype == object or not len(ids) or ids.min() < 0 or ids.max() > 1 << 22:
        return factorize(ids.tolist())
    used = np.bincount(ids) > 0
    return (np.cumsum(used) - 1)[ids], list(np.flatnonzero(used).tolist())
