"""COCO JSON data sets. `bbox` is `[x, y, width, height]`."""

import re
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.arrays import Ints, Objects, factorize, objects
from spanbox.core.dataset import Dataset, Id, Items
from spanbox.core.errors import Note, SpanboxError, StrPath, refuse, some
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions, checked
from spanbox.formats.coco_results import Box, from_boxes, read_results
from spanbox.formats.records import ReadJob, first_json_key, flags, other_fields, with_other_fields
from spanbox.io.class_list import class_name
from spanbox.io.files import decoder, parse_json, read_utf8
from spanbox.io.numbers import gather, tidy
from spanbox.media.locate import locate

LABELS, IMAGES = "annotations.json", "images"
_Records = list[dict[str, Any]]


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    width: float | None = 0
    height: float | None = 0
    split: str | None = ""


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    id: Id | None = None
    area: float | None = None
    iscrowd: bool = False
    difficult: bool = False
    score: float | None = None


class _Segmented(_Annotation, gc=False):
    segmentation: list[list[float] | float] | dict[str, Any] | None = None


class _Plain(_Segmented, gc=False, forbid_unknown_fields=True):
    """An annotation with no field to pass on."""


class _File(msgspec.Struct):
    images: msgspec.Raw
    categories: list[dict[str, Any]] = []
    annotations: msgspec.Raw = msgspec.Raw(b"[]")
    info: Any = None
    licenses: Any = None


class _Category(msgspec.Struct):
    id: Id
    name: str | int


class _Typed(msgspec.Struct):
    """The whole file in one pass, for scoring and for errors that give the record."""

    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[_Annotation] = []


class _TypedPolygons(msgspec.Struct):
    annotations: list[_Segmented] = []


def recognise(start: bytes, path: Path) -> bool:
    return start.startswith(b"[") or first_json_key(start, path) in (b"images", b"categories", b"image_id")


def read(path: Path, job: ReadJob) -> Dataset:
    data = read_utf8(path)
    if re.match(rb"\s*\[", data):
        return read_results(data, path)
    file = parse_json(data, _Typed, path)
    categories = file.categories
    if all(isinstance(category.id, int) for category in categories):
        categories = sorted(categories, key=lambda category: category.id)
    ids = [image.id for image in file.images]
    class_ids = [category.id for category in categories]
    rows = file.annotations

    def place(row: int) -> tuple[Path, str]:
        return path, f"annotations[{row}]"

    item = _positions([row.image_id for row in rows], ids, "image", path)
    label = _positions([row.category_id for row in rows], class_ids, "category", path)
    refuse(label < 0, lambda row: f"category {rows[row].category_id!r} is not declared", place)
    unknown = [f"annotations[{row}]: image {rows[row].image_id!r}" for row in np.flatnonzero(item < 0)]
    notes = job.skipped("annotations of an image that is not listed", unknown, path)

    regions = from_boxes(item, label, gather(rows, "bbox", 4))
    area = np.array([row.area for row in rows], np.float64)
    if job.detections and rows and all(row.score is None for row in rows):
        raise SpanboxError("is a data set without scores, not detections", path)
    scored = job.detections or (bool(rows) and all(row.score is not None for row in rows))
    regions = replace(
        regions,
        area=np.where(np.isnan(area), regions.volume, area),
        crowd=flags(gather(rows, "iscrowd", dtype=np.bool_)),
        difficult=flags(gather(rows, "difficult", dtype=np.bool_)),
        id=objects(row.id for row in rows),
        score=np.array([row.score for row in rows], np.float64) if scored else None,
    )
    items = Items.of(
        ids,
        2,
        name=objects(image.file_name or str(image.id) for image in file.images),
        size=[(image.width or 0, image.height or 0) for image in file.images],
        split=objects(image.split or "" for image in file.images),
    )
    about = None
    if job.details:
        items, regions, about = _with_details(items, regions, data, path)
        items = replace(items, path=locate(items.name.tolist(), path, job.media))
    regions = checked(regions, place)
    # Some exporters declare a name twice; the ids keep those classes apart.
    uses = Counter(names := [class_name(str(category.name)) for category in categories])
    classes = tuple(f"{name} ({id_})" if uses[name] > 1 else name for name, id_ in zip(names, class_ids, strict=True))
    known = regions[item >= 0] if unknown else regions
    sources = str(path), *(f"{path.parent}/{split}.json" for split in set(items.split) if split)
    return Dataset(items, classes, known, tuple(class_ids), "coco", sources=sources, notes=notes, extra=about)


def _positions(used: list[Id], declared: list[Id], what: str, path: Path) -> Ints:
    """Where each id is declared, or -1. `"7"` finds `7`."""
    position = {str(id_): row for row, id_ in enumerate(declared)}
    if len(position) < len(declared):
        repeated = [id_ for id_, uses in Counter(map(str, declared)).items() if uses > 1]
        raise SpanboxError(f"{what} ids are declared twice: {some(repeated)}", path)
    codes, distinct = factorize(used)
    return np.array([position.get(str(id_), -1) for id_ in distinct], np.int64)[codes]


def _with_details(items: Items, regions: Regions, data: bytes, path: Path) -> tuple[Items, Regions, dict[str, Any]]:
    """Add the polygons and all that is only passed on."""
    file = parse_json(data, _File, path)
    extra: list[Any]
    try:
        rows = decoder(list[_Plain]).decode(file.annotations)
        extra = [None] * len(regions)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        rows = parse_json(data, _TypedPolygons, path).annotations
        extra = other_fields(parse_json(bytes(file.annotations), _Records, path), _Segmented.__struct_fields__)
    polygons = None
    if any(row.segmentation for row in rows):
        rings_by_row = []
        for index, shape in enumerate(row.segmentation or [] for row in rows):
            if isinstance(shape, dict):  # a run-length mask
                extra[index], shape = (extra[index] or {}) | {"segmentation": shape}, []
            rings = [shape] if shape and isinstance(shape[0], float) else shape
            if any(isinstance(ring, float) or len(ring) % 2 for ring in rings):
                raise SpanboxError("a polygon is not a list of x, y pairs", path, f"annotations[{index}]")
            rings_by_row.append([ring for ring in rings if len(ring) >= 6])
        polygons = Polygons.from_lists(rings_by_row)
    categories = {str(c["name"]): other_fields([c], ("id", "name"))[0] for c in file.categories}
    about = {"info": file.info, "licenses": file.licenses, "categories": categories}
    image_extra = other_fields(parse_json(bytes(file.images), _Records, path), _Image.__struct_fields__)
    regions = replace(regions, polygons=polygons, extra=objects(extra) if any(extra) else None)
    return replace(items, extra=objects(image_extra) if any(image_extra) else None), regions, about


def image_ids(dataset: Dataset) -> list[Id]:
    """The user's own COCO ids, or else numbers from 1."""
    return dataset.items.id.tolist() if dataset.numbering == "coco" else list(range(1, len(dataset.items) + 1))


def category_ids(dataset: Dataset) -> list[Id]:
    """The user's own ids. YOLO's numbers from 0 move up by one, since invented ids start at 1."""
    ids: list[Any] = list(dataset.class_ids or range(1, len(dataset.classes) + 1))
    return [id_ + 1 for id_ in ids] if dataset.numbering == "yolo" and 0 in ids else ids


def _annotation_ids(own: Objects | None, total: int) -> list[Id]:
    """The user's ids where they are distinct, and the next free numbers elsewhere."""
    ids: list[Any] = [None] * total if own is None else own.tolist()
    fresh = count(max((id_ for id_ in ids if isinstance(id_, int)), default=0) + 1)
    seen: set[Id | None] = {None}
    for row, id_ in enumerate(ids):
        if id_ in seen:
            ids[row] = next(fresh)
        seen.add(id_)
    return ids


def _region_records(dataset: Dataset, ids: list[Id], class_ids: list[Id]) -> list[dict[str, Any]]:
    regions = dataset.regions
    boxes = tidy(np.hstack([regions.low, regions.size]))
    rows = zip(objects(ids)[regions.item], objects(class_ids)[regions.label], boxes, strict=True)
    records = [{"image_id": image, "category_id": category, "bbox": box} for image, category, box in rows]
    if regions.score is not None:
        for record, score in zip(records, regions.score.tolist(), strict=True):
            record["score"] = score
    return records


def _image_records(items: Items, ids: list[Id]) -> _Records:
    records = [
        {"id": id_, "file_name": f"{IMAGES}/{name}", "width": width, "height": height}
        | ({"split": split} if split else {})
        for id_, name, split, (width, height) in zip(ids, items.name, items.split, tidy(items.size), strict=True)
    ]
    return with_other_fields(records, items.extra)


def _annotation_records(dataset: Dataset, ids: list[Id], class_ids: list[Id]) -> _Records:
    regions = dataset.regions
    records = _region_records(dataset, ids, class_ids)
    columns = _annotation_ids(regions.id, len(regions)), tidy(regions.object_area), regions.is_crowd.tolist()
    for record, id_, area, crowd in zip(records, *columns, strict=True):
        record["id"], record["area"], record["iscrowd"] = id_, area, int(crowd)
    for row in np.flatnonzero(regions.is_difficult):
        records[row]["difficult"] = 1
    if regions.polygons is not None:
        for record, rings in zip(records, regions.polygons.to_lists(), strict=True):
            if rings:
                record["segmentation"] = rings
    return with_other_fields(records, regions.extra)


def detections_text(detections: Dataset, path: StrPath) -> bytes:
    ids = detections.items.id.tolist()
    return msgspec.json.encode(_region_records(detections, ids, category_ids(detections)))


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    """`annotations.json` holds everything. Each split has a file of its own too, for tools that know no splits."""
    items = dataset.items
    regions = dataset.regions
    about = dataset.extra or {}
    ids, class_ids = image_ids(dataset), category_ids(dataset)
    images = _image_records(items, ids)
    annotations = _annotation_records(dataset, ids, class_ids)
    common = {
        "info": about.get("info") or {},
        "licenses": about.get("licenses") or [],
        "categories": [
            {"id": id_, "name": name} | (about.get("categories", {}).get(name) or {})
            for id_, name in zip(class_ids, dataset.classes, strict=True)
        ],
    }
    (folder / LABELS).write_bytes(msgspec.json.encode(common | {"images": images, "annotations": annotations}))
    for split in filter(None, dataset.splits):
        inside = items.split == split
        part = {
            "images": objects(images)[inside].tolist(),
            "annotations": objects(annotations)[inside[regions.item]].tolist(),
        }
        (folder / f"{split}.json").write_bytes(msgspec.json.encode(common | part))
    return ()
