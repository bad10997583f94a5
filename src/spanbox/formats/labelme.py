"""LabelMe: a JSON file for each picture, which it may embed."""

import base64
import binascii
import io
import math
import os
import re
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.arrays import Mask
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, require
from spanbox.formats.drawings.losses import OTHER_SHAPES, Verbatim
from spanbox.formats.drawings.reading import ELLIPSES, NO_REGION, Drawings, items_of, label_files, popped_score, telling
from spanbox.formats.drawings.shape import GROUP, ORIENTED, OWN_FIELDS, SCORE, Shape, ellipse, finite, mask, polygon
from spanbox.formats.drawings.writing import losses, shapes_by_item
from spanbox.formats.records import ReadJob, write_label_files
from spanbox.formats.splits import splits_by_folder
from spanbox.io.files import bare_name, file_start, kind_of, parse_json, read_binary, read_utf8
from spanbox.io.names import IMAGE_SUFFIXES, base_name, distinct_names, files_below, suffix, without_suffix
from spanbox.media.headers import ImageFile, whole_header
from spanbox.media.locate import locate
from spanbox.runtime.progress import tracked

_VERSION = "5.4.1"  # has masks
_IGNORED = "__ignore__"
_OWN_GROUP = "own_group_id"  # the user's, where `group_id` must join or part shapes
_FILE_KEYS = ("version", "flags", "shapes", "imagePath", "imageData", "imageHeight", "imageWidth")
_SHAPE_KEYS = ("label", "points", "shape_type", "flags", "mask")
_COLOURS = ("lineColor", "fillColor", "line_color", "fill_color")  # older versions write them in every file


class _File(msgspec.Struct, rename="camel"):
    shapes: list[dict[str, Any]]
    image_path: str | None = None
    image_data: str | None = None
    image_width: float | None = None
    image_height: float | None = None
    flags: dict[str, Any] | None = None


class _Shape(msgspec.Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    flags: dict[str, Any] | None = None
    mask: str | None = None


def is_label_file(path: str) -> bool:
    start = file_start(path) if kind_of(path) == ".json" else b""
    if not start.startswith(b"{") or re.search(rb'"(images|database)"\s*:', start):
        return False
    has_shapes = re.search(rb'"shapes"\s*:\s*\[', start) and (b'"points"' in start or b'"imagePath"' in start)
    return bool(has_shapes or re.search(rb'"imageData"\s*:', start))


def recognise_folder(folder: Path) -> bool:
    files = chain.from_iterable(islice(folder.glob(f"{own}[!.]*.json"), 5) for own in ("", "annotations/", "labels/"))
    return any(is_label_file(str(file)) for file in files if file.is_file())


def may_hold_labels(folder: Path) -> bool:
    return any(map(is_label_file, files_below(folder, [".json"])[:5]))


def holds_field(level: str, name: str, value: object) -> bool:
    if name == OTHER_SHAPES:
        return isinstance(value, Verbatim)
    if name == "description":
        return level != "file" and isinstance(value, str)
    own = {"region": (*_SHAPE_KEYS, *OWN_FIELDS), "item": _FILE_KEYS}.get(level)
    return own is not None and name not in (*own, *_COLOURS)


def read(path: Path, job: ReadJob) -> Dataset:
    files, drawings = label_files(path, "labelme"), Drawings(job)
    rows: list[dict[str, Any]] = []
    read_files = []
    beside = {without_suffix(file): file for file in _pictures(path)}
    for file in tracked(files, len(files), "Reading labels", job.progress):
        content = None
        with job.bad.one():
            data = read_utf8(file)
            content, whole = parse_json(data, _File, file), parse_json(data, dict[str, Any], file)
        if content is None:
            continue
        name, picture = _picture(file, content, beside)
        size = [content.image_width or 0, content.image_height or 0]
        if not all(0 < side < 1e9 for side in size):
            size = [0, 0]
            with suppress(SpanboxError):
                size = list(picture.header()[:2])
        shapes = []
        for number, record in enumerate(content.shapes, 1):
            with drawings.record(*(place := (file, f"shape {number}"))):
                if shape := _shape(record, size, len(rows), base_name(name), drawings):
                    shape.place = place
                    shapes.append(shape)
        drawings.add(len(rows), shapes)
        rows.append({"name": name, "picture": picture, "size": size, "extra": _fields(whole, _FILE_KEYS)})
        read_files.append(file)
    pictures: list[ImageFile] = [row.pop("picture") for row in rows]
    names = distinct_names([row["name"] for row in rows])
    if job.media or (job.details and not all(picture.path for picture in pictures)):
        found = locate(names, Path(files[0]), job.media)
        is_open = [bool(job.media or not picture.path) for picture in pictures]
        pictures = [
            ImageFile(new) if new and may else old for old, new, may in zip(pictures, found, is_open, strict=True)
        ]
    for row, name, picture, split in zip(rows, names, pictures, splits_by_folder(read_files), strict=True):
        row |= {"id": name, "name": name, "path": picture.path, "split": split}
    extents = np.reshape([picture[1:] for picture in pictures], (-1, 2))
    return drawings.dataset(items_of(rows, 2, extent=extents), files)


def _pictures(path: Path) -> list[str]:
    if path.is_dir():
        return files_below(path.absolute(), IMAGE_SUFFIXES)
    return [str(file) for file in path.absolute().parent.iterdir() if suffix(file.name) in IMAGE_SUFFIXES]


def _picture(file: str, content: _File, beside: dict[str, str]) -> tuple[str, ImageFile]:
    """Its name and its pixels. Renamed files keep their old `imagePath`, so a picture of their own name comes first."""
    folder, stated = Path(file).parent, (content.image_path or "").replace("\\", "/")
    own_name = f"{folder}/{bare_name(file)}"
    candidates = [str(folder / stated), f"{folder}/{base_name(stated)}"]
    is_renamed = without_suffix(base_name(stated)) != bare_name(file)
    candidates.insert(0 if is_renamed else 2, beside.get(own_name, ""))
    if path := next(filter(os.path.isfile, candidates), ""):
        return os.path.normpath(path), ImageFile(os.path.normpath(path))
    text = content.image_data and re.search(rb'"imageData"\s*:\s*"([^"]+)', read_binary(file))
    if text and file.lower().endswith(".json"):
        return own_name + (suffix(base_name(stated)) or ".png"), ImageFile(file, text.start(1), len(text[1]))
    return f"{folder}/{base_name(stated) or bare_name(file)}", ImageFile("")


def _fields(record: dict[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    others = {name: value for name, value in record.items() if name not in (*known, *_COLOURS)}
    return telling((record.get("flags") or {}) | others)


def _shape(record: dict[str, Any], size: list[float], item: int, name: str, drawings: Drawings) -> Shape | None:
    own = msgspec.convert(record, _Shape, strict=False)
    kind, numbers = own.shape_type or "polygon", finite(chain.from_iterable(own.points))
    require(len(own.points) >= (1 if kind == "point" else 2), f"the {kind} has too few points")
    if own.label == _IGNORED:
        drawings.set_aside(f"shapes labelled {_IGNORED}, left out", name, item, record, own.group_id)
        return None
    if kind == "rectangle":  # drawn from any corner; X-AnyLabeling lists all four
        shape = Shape("box", own.label, Shape("polygon", "", numbers).bounds)
    elif kind in ("polygon", "rotation", "oriented_rectangle"):
        shape = polygon(own.label, numbers)
        shape.fields = {ORIENTED: True} if kind != "polygon" else {}
    elif kind == "circle":
        drawings.lose(ELLIPSES, name)
        radius = math.dist(*own.points[:2])
        shape = ellipse(own.label, *own.points[0], radius, radius)
    elif kind == "mask":
        shape = mask(own.label, _decoded(own.mask or ""), int(min(numbers[::2])), int(min(numbers[1::2])), size)
    elif kind == "point":
        shape = Shape("point", own.label, numbers[:2], record=record)
    else:
        drawings.set_aside(NO_REGION.format(kind), name, item, record, own.group_id)
        return None
    shape.fields |= _fields(record, (*_SHAPE_KEYS, GROUP))
    if _OWN_GROUP in shape.fields:
        shape.fields[GROUP] = shape.fields.pop(_OWN_GROUP)
    shape.group, shape.score = own.group_id, popped_score(shape.fields)
    return shape


def _decoded(text: str) -> Mask:
    import cv2

    try:
        data = base64.b64decode(text)
    except (binascii.Error, ValueError) as error:
        raise SpanboxError("the mask's base64 text is cut off or damaged") from error
    whole_header(data)  # refuses one that is too large
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE)
    if pixels is None:
        raise SpanboxError("the mask cannot be decoded")
    return np.asarray(pixels > 0)


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    """Each file lies beside its picture, where LabelMe looks for it."""
    items = dataset.items

    def text(item: int, shapes: list[Shape]) -> bytes:
        width, height = (int(side) or None for side in items.size[item])
        fields = dict((items.extra is not None and items.extra[item]) or {})
        content: dict[str, Any] = {
            "version": _VERSION,
            "shapes": [*map(_record, shapes), *fields.pop(OTHER_SHAPES, ())],
            "imagePath": base_name(items.name[item]),
        }
        content |= {"imageData": None, "imageHeight": height, "imageWidth": width}
        return msgspec.json.format(msgspec.json.encode(content | _with_flags(fields)))

    names = (f"images/{without_suffix(name)}.json" for name in items.name)
    write_label_files(folder, names, map(text, range(len(items)), shapes_by_item(dataset, turns=False), strict=True))
    return losses(dataset)


def _with_flags(fields: dict[str, Any]) -> dict[str, Any]:
    """LabelMe shows flags as check boxes, and passes other keys on."""
    flags = {name: value for name, value in fields.items() if isinstance(value, bool)}
    return {"flags": flags} | {name: value for name, value in fields.items() if name not in flags}


def _record(shape: Shape) -> dict[str, Any]:
    numbers = shape.numbers
    more: dict[str, Any] = {} if shape.score is None else {SCORE: shape.score}
    if shape.mask:
        from PIL import Image

        Image.fromarray(shape.mask.pixels(0).astype(np.uint8)).save(file := io.BytesIO(), "png")
        numbers = (shape.mask.box[0] - [0, 0, 1, 1]).tolist()  # both ends included
        more |= {"mask": base64.b64encode(file.getvalue()).decode()}
    points = list(zip(numbers[::2], numbers[1::2], strict=True))
    kind = "rectangle" if shape.kind == "box" else shape.kind
    own = {"label": shape.label, "points": points, GROUP: shape.group, "shape_type": kind}
    fields = {_OWN_GROUP if name == GROUP else name: value for name, value in shape.fields.items()}
    return own | _with_flags(fields) | more
