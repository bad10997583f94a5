"""COCO results: a list of `{"image_id", "category_id", "bbox", "score"}`, often of millions."""

import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, factorize, objects
from spanbox.core.dataset import Dataset, Id, Items, Unaligned
from spanbox.core.regions import Regions
from spanbox.formats.records import ReadJob
from spanbox.io.files import JSON_ERRORS, decoder, parse_json
from spanbox.io.numbers import gather

Box = tuple[float, float, float, float]  # x, y, width and height
_BETWEEN_RESULTS = re.compile(rb"\}\s*,\s*\{")
_CHUNK_BYTES = 1 << 17


class _Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    score: float


class _Named(_Result, gc=False):
    file_name: str | None = None  # as Ultralytics adds it
    category_name: str | None = None  # as SAHI does


def from_boxes(item: Ints, label: Ints, boxes: Floats, **columns: Any) -> Regions:
    low = np.ascontiguousarray(boxes[:, :2])
    size = np.ascontiguousarray(boxes[:, 2:])
    return Regions(item, label, low, low + size, stated_size=size, **columns)


def read_results(data: bytes, path: Path, job: ReadJob) -> Dataset:
    shape = _Named if re.search(b'"(file|category)_name"', data[:_CHUNK_BYTES]) else _Result
    numbers: Sequence[int] | None = None
    try:
        parts = [_result_columns(decoder(list[shape]).decode(chunk)) for chunk in _chunks(data)]  # type: ignore[valid-type]
    except JSON_ERRORS:  # a fault, or a cut inside a nested value
        rows, numbers = _one_by_one(data, shape, path, job)
        parts = [_result_columns(rows)]
    image_ids, class_ids, boxes, score = map(np.concatenate, zip(*parts, strict=True))
    item, ids = _distinct(image_ids)
    label, classes = _distinct(class_ids)
    regions = from_boxes(item, label, boxes, score=score)
    regions = job.usable(regions, lambda row: (path, f"result [{row if numbers is None else numbers[row]}]"))
    unaligned = Unaligned("xywh", ids_are_numbers=all(isinstance(id_, int) for id_ in ids))
    names = tuple(map(str, classes))
    return Dataset(Items.of(ids, 2), names, regions, tuple(classes), "coco", is_results=True, unaligned=unaligned)


def _one_by_one(data: bytes, shape: type[_Result], path: Path, job: ReadJob) -> tuple[list[_Result], list[int]]:
    rows, numbers = [], []
    for number, raw in enumerate(parse_json(data, list[msgspec.Raw], path)):
        with job.bad.one():
            rows.append(parse_json(bytes(raw), shape, path, f"result [{number}]"))
            numbers.append(number)
    return rows, numbers


def _chunks(data: bytes) -> Iterator[bytes]:
    """The list as several short lists, so that the parsed objects stay in the cache and never pile up."""
    start, opening = 0, b""
    while cut := _BETWEEN_RESULTS.search(data, start + _CHUNK_BYTES):
        yield b"".join([opening, memoryview(data)[start : cut.start() + 1], b"]"])
        start, opening = cut.end() - 1, b"["
    yield opening + data[start:]


def _result_columns(rows: list[_Result]) -> tuple[Array, Array, Array, Array]:
    if rows and isinstance(rows[0], _Named):  # names are the more specific
        image_ids = [cast(_Named, row).file_name or row.image_id for row in rows]
        class_ids = [cast(_Named, row).category_name or row.category_id for row in rows]
    else:
        image_ids, class_ids = [row.image_id for row in rows], [row.category_id for row in rows]
    return _id_array(image_ids), _id_array(class_ids), gather(rows, "bbox", 4), gather(rows, "score")


def _id_array(ids: list[Id]) -> Array:
    try:
        return np.frombuffer(struct.pack(f"{len(ids)}q", *ids), np.int64)
    except struct.error:  # text, or a number past 64 bits
        return objects(ids)


def _distinct(ids: Array) -> tuple[Ints, list[Id]]:
    if ids.dtype == object or not len(ids) or ids.min() < 0 or ids.max() > 1 << 22:
        return factorize(ids.tolist())
    used = np.bincount(ids) > 0
    return (np.cumsum(used) - 1)[ids], list(np.flatnonzero(used).tolist())
