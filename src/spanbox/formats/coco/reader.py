"""Read a COCO data set."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, Objects, factorize, objects
from spanbox.core.dataset import Dataset, Id, Items, Unaligned
from spanbox.core.errors import Place, SpanboxError, some
from spanbox.core.regions import Regions
from spanbox.formats.coco.lvis import LVIS_FIELDS, with_names
from spanbox.formats.coco.plain_polygons import plain_polygons
from spanbox.formats.coco.results import Box, from_boxes, id_array, read_results
from spanbox.formats.coco.shapes import SHAPE_FIELDS, Segmentation, boxed_by_shapes, misfits, with_shapes
from spanbox.formats.records import ReadJob, first_json_key, flags, optional, other_fields, turned
from spanbox.formats.splits import stated_splits
from spanbox.io.class_list import class_name
from spanbox.io.files import JSON_ERRORS, decoder, file_start, kind_of, parse_json, read_utf8
from spanbox.io.names import base_name
from spanbox.io.numbers import gather, to_float
from spanbox.media.locate import locate

_Records = list[dict[str, Any]]
_COMPANIONS = re.compile(r"(captions|person_keypoints|panoptic|stuff|image_info)_")  # beside COCO's own `instances_`


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    width: float | None = 0
    height: float | None = 0
    split: str | None = ""
    subset: Any = ""  # other tools' words for it
    set: Any = ""
    partition: Any = ""
    coco_url: Any = None  # LVIS has no `file_name`
    neg_category_ids: list[Id] | None = None
    not_exhaustive_category_ids: list[Id] | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    id: Id | None = None
    area: float | None = None
    iscrowd: bool | None = False
    difficult: bool | None = False
    score: float | None = None
    ignore: bool | None = False


class _Shaped(_Annotation, gc=False):
    segmentation: Segmentation = None
    keypoints: list[float] | None = None
    num_keypoints: Any = None
    obb: list[float] | None = None


class _Plain(_Shaped, gc=False, forbid_unknown_fields=True):
    """An annotation with no field to pass on."""


class _Category(msgspec.Struct):
    id: Id
    name: str | int
    supercategory: Any = None
    keypoints: Any = None
    sigmas: Any = None
    frequency: Any = None  # LVIS's


class _Head(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category] = []


class _Whole(_Head):
    """The whole file in one pass, for scoring."""

    annotations: list[_Annotation] = []


class _Unparsed(_Shaped, gc=False):
    segmentation: msgspec.Raw = msgspec.Raw(b"[]")  # type: ignore[assignment]


class _WholeWithShapes(_Head):
    annotations: list[_Unparsed] = []
    polygons: Any = None  # the plain ones, once they are parsed


_IMAGE_FIELDS = ("id", "file_name", "width", "height", "split")
_ANNOTATION_FIELDS = tuple(name for name in _Shaped.__struct_fields__ if name != "ignore")


def recognise(start: bytes, path: Path) -> bool:
    return start.startswith(b"[") or first_json_key(start, path) in (b"images", b"categories", b"image_id")


def is_label_file(path: str) -> bool:
    start = file_start(path) if kind_of(path) == ".json" else b""
    return start.startswith(b"{") and recognise(start, Path(path)) and not _COMPANIONS.match(base_name(path))


def read(path: Path, job: ReadJob) -> Dataset:
    if file_start(path).startswith(b"["):
        return read_results(path, job)
    file, rows, extra, numbers, parts = _parsed(read_utf8(path), path, job)
    categories = file.categories
    if all(isinstance(category.id, int) for category in categories):
        categories = sorted(categories, key=lambda category: category.id)
    items = _items(file.images, parts, path, job)
    class_ids = [category.id for category in categories]

    def place(row: int) -> Place:
        return path, f"annotations[{numbers[row]}]"

    item = _positions([row.image_id for row in rows], items.id.tolist(), "image", path)
    label = _positions([row.category_id for row in rows], class_ids, "category", path)
    dropped = job.bad.among(label < 0, lambda row: f"category {rows[row].category_id!r} is not declared", place)
    unknown = [f"{place(row)[1]}: image {rows[row].image_id!r}" for row in np.flatnonzero(item < 0).tolist()]
    job.skip("annotations of an image that is not listed", unknown, path)
    if job.detections and rows and all(row.score is None for row in rows):
        raise SpanboxError("is a data set without scores, not detections", path)
    regions = _regions(rows, item, label, extra, job)
    if extra is not None or job.shapes:
        regions, bad = with_shapes(regions, rows, place, job)
        if isinstance(file, _WholeWithShapes) and (plain := file.polygons).present.any():
            others = regions.has("polygons")
            regions = replace(
                regions, polygons=plain.replaced(others, regions.polygons[others]) if regions.polygons else plain
            )
        points = [len(own.keypoints) if isinstance(own.keypoints, list) else 0 for own in categories]
        sizes = np.vstack([items.size, [0, 0]])[item]
        dropped = dropped | bad | misfits(regions, sizes, np.array([*points, 0])[label], place, job)
    if extra is not None:
        if (lacking := np.isnan(regions.low[:, 0])).any():
            regions, area = boxed_by_shapes(regions, lacking), cast(Floats, regions.area)
            regions = replace(regions, area=np.where(np.isnan(area), regions.volume, area))
        regions = _with_rotations(regions, rows, extra, items.name, job)
    regions = job.usable(regions, place, dropped | (item < 0))

    # Some exporters declare a name twice; the ids keep those classes apart.
    real = _without_placeholder(categories, regions, job)
    uses = Counter(names := [class_name(str(category.name)) for category in categories])
    uses.subtract(compress(names, ~real))
    classes = tuple(f"{name} ({id_})" if uses[name] > 1 else name for name, id_ in zip(names, class_ids, strict=True))
    sources = str(path), *(f"{path.parent}/{split}.json" for split in set(items.split) if split)
    name_of = dict(zip(map(str, class_ids), classes, strict=True))
    items = replace(items, extra=with_names(items.extra, name_of))
    about = _about(parts, name_of, path) if job.details else None
    if not job.details:  # what scoring needs of that
        known = ({key: getattr(own, key) for key in ("keypoints", "sigmas", "frequency")} for own in categories)
        about = {"categories": dict(zip(classes, known, strict=True))}
    unaligned = Unaligned("xywh") if job.detections else None
    dataset = Dataset(
        items, classes, regions, tuple(class_ids), "coco", sources=sources, extra=about, unaligned=unaligned
    )
    return dataset if real.all() else dataset.keep_classes(real)


def _parsed(
    data: bytes, path: Path, job: ReadJob
) -> tuple[_Head, list[Any], list[Any] | None, Sequence[int], dict[str, msgspec.Raw]]:
    """The images and classes; the sound annotations, their other fields and their positions; and the raw parts."""
    if not job.details and b'"rotation"' not in data:
        with suppress(*JSON_ERRORS):
            whole = _with_plain_polygons(data) if job.shapes else decoder(_Whole).decode(data)
            return whole, whole.annotations, None, range(len(whole.annotations)), {}
    head = parse_json(data, _Head, path)
    parts = parse_json(data, dict[str, msgspec.Raw], path)
    annotations = bytes(parts.get("annotations", b"[]"))
    with suppress(*JSON_ERRORS):
        rows = decoder(list[_Plain]).decode(annotations)
        return head, rows, [{"ignore": 1} if row.ignore else None for row in rows], range(len(rows)), parts
    rows, records, numbers = [], [], []
    for number, record in enumerate(parse_json(annotations, list[Any] | None, path, "annotations") or ()):  # type: ignore[arg-type]
        try:
            rows.append(msgspec.convert(_with_box(record), _Shaped, strict=False))
        except msgspec.ValidationError as error:
            cause, _, field = str(error).partition(" - at `$")
            job.bad.add(cause, path, f"annotations[{number}]{field.rstrip('`')}")
        else:
            records.append(record)
            numbers.append(number)
    return head, rows, other_fields(records, _ANNOTATION_FIELDS), numbers, parts


def _with_plain_polygons(data: bytes) -> _WholeWithShapes:
    """The annotations are left with only their other segmentations."""
    whole: _WholeWithShapes = decoder(_WholeWithShapes).decode(data)
    whole.polygons, others = plain_polygons([row.segmentation for row in whole.annotations])
    for row, is_other in zip(whole.annotations, others.tolist(), strict=True):
        row.segmentation = decoder(Segmentation).decode(row.segmentation) if is_other else None  # type: ignore[assignment]
    return whole


def _with_box(record: Any) -> Any:
    """An annotation that has only a shape gets its box later."""
    if isinstance(record, dict) and not record.get("bbox") and any(map(record.get, SHAPE_FIELDS)):
        return record | {"bbox": [np.nan] * 4}
    return record


def _items(images: list[_Image], parts: dict[str, msgspec.Raw], path: Path, job: ReadJob) -> Items:
    def name(image: _Image) -> str:
        return image.file_name or ("/".join(str(image.coco_url).split("/")[-2:]) if image.coco_url else str(image.id))

    names = list(map(name, images))
    known: dict[str, Any] = {
        "name": objects(names),
        "size": [(image.width or 0, image.height or 0) for image in images],
        "split": objects(image.split or "" for image in images),
    }
    if not any(known["split"]):
        fields = {name: [getattr(image, name) for image in images] for name in ("subset", "set", "partition")}
        known["split"] = objects(stated[1]) if (stated := stated_splits(fields)) else known["split"]
    if job.details:
        known["extra"] = optional(other_fields(parse_json(bytes(parts["images"]), _Records, path), _IMAGE_FIELDS))
        known["path"] = locate(names, path, job.media)
    elif any(image.neg_category_ids is not None for image in images):
        known["extra"] = objects({key: getattr(image, key) for key in LVIS_FIELDS} for image in images)
    return Items.of([image.id for image in images], 2, **known)


def _regions(rows: list[Any], item: Ints, label: Ints, extra: list[Any] | None, job: ReadJob) -> Regions:
    regions = from_boxes(item, label, gather(rows, "bbox", 4))
    area = np.array([row.area for row in rows], np.float64)
    score = np.array([row.score for row in rows], np.float64)
    scored = job.detections or (bool(rows) and not np.isnan(score).any())
    if not scored and extra is not None:
        job.count(
            "scores left out, since other annotations have none",
            (rows[row].id for row in np.flatnonzero(score == score)),
        )
    crowd, difficult, ignore = (gather(rows, flag, dtype=np.bool_) for flag in ("iscrowd", "difficult", "ignore"))
    marked = np.flatnonzero(ignore & ~crowd & ~difficult)
    job.count(
        "annotations marked `ignore`, read as difficult; pycocotools overlooks that flag", (rows[r].id for r in marked)
    )
    return replace(
        regions,
        area=np.where(np.isnan(area), regions.volume, area),
        crowd=flags(crowd),
        difficult=flags(difficult | (ignore & ~crowd)),
        id=id_array([row.id for row in rows]).astype(object),  # new numbers, so that the rows' memory can be freed
        score=score if scored else None,
    )


def _with_rotations(regions: Regions, rows: list[Any], extra: list[Any], names: Objects, job: ReadJob) -> Regions:
    """Add CVAT's rotations, and the other fields."""
    degrees = np.zeros(len(rows))
    for index in np.flatnonzero(objects(extra)).tolist():
        fields = extra[index]["attributes"] if isinstance(extra[index].get("attributes"), dict) else extra[index]
        if fields.get("rotation") and not rows[index].segmentation and regions.item[index] >= 0:
            degrees[index], fields["rotation"] = to_float(str(fields["rotation"])), 0.0
    return replace(turned(regions, degrees, names, job), extra=optional(extra))


def _positions(used: list[Id], declared: list[Id], what: str, path: Path) -> Ints:
    """Where each id is declared, or -1. `"7"` finds `7`."""
    position = {str(id_): row for row, id_ in enumerate(declared)}
    if len(position) < len(declared):
        repeated = [id_ for id_, uses in Counter(map(str, declared)).items() if uses > 1]
        raise SpanboxError(f"{what} ids are declared twice: {some(repeated)}", path)
    codes, distinct = factorize(used)
    return np.array([position.get(str(id_), -1) for id_ in distinct], np.int64)[codes]


def _without_placeholder(categories: list[_Category], regions: Regions, job: ReadJob) -> Mask:
    """Roboflow declares the project as the first class, and as the parent of all the others. It has no box."""
    real = np.ones(len(categories), bool)
    if len(categories) > 1 and categories[0].id == 0 and not (regions.label == 0).any():
        real[0] = any(category.supercategory != categories[0].name for category in categories[1:])
        job.count("placeholder class that is only the others' parent, left out", [categories[0].name] * (not real[0]))
    return real


def _about(parts: dict[str, msgspec.Raw], class_of: dict[str, str], path: Path) -> dict[str, Any]:
    """What the file says of itself, and of each class by its name."""
    about = {
        key: parse_json(bytes(raw), object, path) for key, raw in parts.items() if key not in ("images", "annotations")
    }
    records: Any = about.pop("categories", [])
    names = [class_of.get(str(record["id"]), "") for record in records]
    categories = dict(zip(names, other_fields(records, ("id", "name")), strict=True))
    return {key: value for key, value in about.items() if value is not None} | {"categories": categories}
