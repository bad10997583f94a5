"""Write COCO data sets and results."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.arrays import Objects, objects
from spanbox.core.dataset import Dataset, Id, Items
from spanbox.core.errors import Note, StrPath
from spanbox.formats.coco.lvis import with_ids
from spanbox.formats.coco.shapes import SHAPE_FIELDS, add_shapes
from spanbox.formats.records import with_other_fields
from spanbox.io.numbers import tidy

LABELS, IMAGES = "annotations.json", "images"
_Records = list[dict[str, Any]]
_OWN_FIELDS = {
    "region": ("id", "image_id", "category_id", "bbox", "area", "iscrowd", "difficult", "score", *SHAPE_FIELDS),
    "item": ("id", "file_name", "width", "height", "split"),
    "file": ("images", "annotations"),
}


def holds_field(level: str, name: str, value: object) -> bool:
    return name not in _OWN_FIELDS[level]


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
    add_shapes(records, regions)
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
    return with_other_fields(records, regions.extra)


def detections_text(detections: Dataset, path: StrPath) -> bytes:
    """Where ids repeat, as they may between splits, file names tell the images apart."""
    items = detections.items
    ids = (items.id if len(set(items.id)) == len(items) else items.name).tolist()
    return msgspec.json.encode(_region_records(detections, ids, category_ids(detections)))


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    """`annotations.json` holds everything. Each split has a file of its own too, for tools that know no splits."""
    items = dataset.items
    regions = dataset.regions
    about = dataset.extra or {}
    ids, class_ids = image_ids(dataset), category_ids(dataset)
    id_of = dict(zip(dataset.classes, class_ids, strict=True))
    images = _image_records(replace(items, extra=with_ids(items.extra, id_of)), ids)
    annotations = _annotation_records(dataset, ids, class_ids)
    common: dict[str, Any] = (
        {"info": {}, "licenses": []}
        | about
        | {
            "categories": [
                {"id": id_, "name": name} | (about.get("categories", {}).get(name) or {})
                for id_, name in zip(class_ids, dataset.classes, strict=True)
            ],
        }
    )
    (folder / LABELS).write_bytes(msgspec.json.encode(common | {"images": images, "annotations": annotations}))
    for split in filter(None, dataset.splits):
        inside = items.split == split
        part = {
            "images": objects(images)[inside].tolist(),
            "annotations": objects(annotations)[inside[regions.item]].tolist(),
        }
        (folder / f"{split}.json").write_bytes(msgspec.json.encode(common | part))
    return ()
