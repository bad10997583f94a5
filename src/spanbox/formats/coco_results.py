"""COCO results: a list of `{"image_id", "category_id", "bbox", "score"}`, often of millions."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, factorize, objects
from spanbox.core.dataset import Dataset, Id, Items
from spanbox.core.regions import Regions, checked
from spanbox.io.files import decoder, parse_json
from spanbox.io.numbers import gather

Box = tuple[float, float, float, float]  # x, y, width and height
_BETWEEN_RESULTS = re.compile(rb"\}\s*,\s*\{")
_CHUNK_BYTES = 1 << 17


class _Result(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    score: float


def from_boxes(item: Ints, label: Ints, boxes: Floats, **columns: Any) -> Regions:
    low = np.ascontiguousarray(boxes[:, :2])
    size = np.ascontiguousarray(boxes[:, 2:])
    return Regions(item, label, low, low + size, stated_size=size, **columns)


def read_results(data: bytes, path: Path) -> Dataset:
    try:
        parts = [_result_columns(decoder(list[_Result]).decode(chunk)) for chunk in _chunks(data)]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):  # a fault, or a cut inside a nested value
        parts = [_result_columns(parse_json(data, list[_Result], path))]
    image_ids, class_ids, boxes, score = map(np.concatenate, zip(*parts, strict=True))
    item, ids = _distinct(image_ids)
    label, classes = _distinct(class_ids)
    regions = checked(from_boxes(item, label, boxes, score=score), lambda row: (path, f"result [{row}]"))
    return Dataset(Items.of(ids, 2), tuple(map(str, classes)), regions, tuple(classes), "coco", is_results=True)


def _chunks(data: bytes) -> Iterator[bytes]:
    """The list as several short lists, so that the parsed objects stay in the cache and never pile up."""
    start, opening = 0, b""
    while cut := _BETWEEN_RESULTS.search(data, start + _CHUNK_BYTES):
        yield b"".join([opening, memoryview(data)[start : cut.start() + 1], b"]"])
        start, opening = cut.end() - 1, b"["
    yield opening + data[start:]


def _result_columns(rows: list[_Result]) -> tuple[Array, Array, Array, Array]:
    image_ids = [row.image_id for row in rows]
    class_ids = [row.category_id for row in rows]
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
