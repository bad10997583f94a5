"""Read a VOC set."""

import math
import os
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from spanbox.core.arrays import Ints, Objects, objects, owners
from spanbox.core.dataset import Dataset, Items, split_role
from spanbox.core.errors import SpanboxError, some
from spanbox.core.polygons import Polygons
from spanbox.core.regions import CORNER_NAMES, Regions
from spanbox.formats.records import ReadJob, flags, one_split_each, optional, turned
from spanbox.formats.splits import splits_by_folder
from spanbox.formats.xml import fields_of, parse_xml
from spanbox.io.class_list import numbered_classes
from spanbox.io.files import file_start, kind_of, read_lines
from spanbox.io.manifest import read_manifest
from spanbox.io.name_matcher import match_names
from spanbox.io.names import IMAGE_SUFFIXES, base_name, child, distinct_names, files_below, stem, suffix, without_suffix
from spanbox.io.numbers import to_float
from spanbox.runtime.progress import tracked

IMAGES = "JPEGImages"
FROM_ONE = np.array([1, 1, 0, 0])
OBJECT_TAGS = ("name", "bndbox", "difficult", "iscrowd", "robndbox")
IMAGE_TAGS = ("object", "objects", "size", "filename", "folder", "path")
# Tools write these in every file, so they say nothing.
_USUAL = {"pose": "Unspecified", "truncated": 0, "segmented": 0, "source": {"database": "Unknown"}, "depth": 3}
_NOTHING_NEW = {("pose", "Unspecified"), ("truncated", "0"), ("difficult", "0")}
_CLASS_LIST = re.compile(r".+_(train|val|trainval|test)")


class _Object(NamedTuple):
    name: str
    number: int  # in its file
    numbers: list[float]  # the corners, the flags `difficult` and `iscrowd`, and the rotation
    ring: list[float]
    fields: dict[str, Any] | None


class _Annotation(NamedTuple):
    file: str
    filename: str
    size: list[float]
    objects: list[_Object]
    fields: dict[str, Any] | None


def recognise_folder(folder: Path) -> bool:
    return bool(files_below(child(folder, "Annotations") or folder, [".xml"]))


def is_label_file(path: str) -> bool:
    if path.lower().endswith(".txt"):
        return Path(path).parent.name.lower() in ("main", "imagesets")
    return path.lower().endswith(".xml") and b"<bndbox" in file_start(path)


def read(path: Path, job: ReadJob) -> Dataset:
    """A VOC folder, any folder of XML files, or one such file. An image without a file is a background."""
    path = path.absolute()
    folder = (child(path, "Annotations") or path) if path.is_dir() else path.parent
    root = folder.parent if folder.name.lower() == "annotations" else folder
    xml_files = files_below(folder, [".xml"]) if path.is_dir() else [str(path)]
    if not xml_files:
        raise SpanboxError("holds no .xml file", path)
    read_files = [_annotation(file, job) for file in tracked(xml_files, len(xml_files), "Reading labels", job.progress)]
    annotations = [
        own or _Annotation(file, "", [0, 0], [], None) for file, own in zip(xml_files, read_files, strict=True)
    ]
    ids = [file[len(str(folder)) + 1 : -4] for file in xml_files]

    image_folder = Path(job.media or child(root, IMAGES, "images") or folder).absolute()
    images = files_below(image_folder, IMAGE_SUFFIXES)
    relative = [image[len(str(image_folder)) + 1 :] for image in images]
    rows = _image_rows(ids, [own.filename for own in annotations], relative, path)
    if path.is_dir() and images and (rows < 0).all() and not read_manifest(root):
        raise SpanboxError(f"no XML file fits a picture: {some(ids)} against {some(relative)}", path)
    unlabelled = np.setdiff1d(np.arange(len(images)), rows).tolist() if path.is_dir() else []
    taken = set(ids)
    ids += [
        relative[row] if without_suffix(relative[row]) in taken else without_suffix(relative[row]) for row in unlabelled
    ]
    paths = [images[row] if row >= 0 else "" for row in (*rows.tolist(), *unlabelled)]
    declared = [
        own.filename if stem(own.filename) == base_name(id_) else "" for id_, own in zip(ids, annotations, strict=False)
    ]
    names = distinct_names(
        [
            image or f"{image_folder}{os.sep}{id_}{suffix(name)}"
            for image, id_, name in zip_longest(paths, ids, declared, fillvalue="")
        ]
    )
    lists = _split_lists(root) if path.is_dir() else {}
    items = Items.of(
        ids,
        2,
        name=objects(names),
        size=np.nan_to_num([*(own.size for own in annotations), *[[0, 0]] * len(unlabelled)]),
        path=objects(paths),
        split=one_split_each(ids, _listings(lists, ids, job) or enumerate(splits_by_folder(ids, least=1)), job),
        extra=optional([*(own.fields for own in annotations), *[None] * len(unlabelled)]),
    )
    classes, regions = _regions(annotations, items.name, job)
    sources = (*xml_files, *map(str, lists), *(paths[row] for row, own in enumerate(read_files) if not own))
    dataset = Dataset(items, classes, regions, numbering="voc", sources=sources)
    # A picture whose file cannot be read is no background.
    return dataset.keep_items(np.array([*map(bool, read_files), *[True] * len(unlabelled)]))


def _image_rows(ids: list[str], filenames: list[str], images: list[str], source: Path) -> Ints:
    """Renamed files keep their old `filename`, so the XML file's own name comes first."""
    asked = [
        id_ + suffix(name) if stem(name) == base_name(id_) else id_ for id_, name in zip(ids, filenames, strict=True)
    ]
    rows = match_names(asked, images, source)
    missing = np.flatnonzero((rows < 0) & (objects(filenames) != ""))
    spare = np.setdiff1d(np.arange(len(images)), rows)
    if len(missing) and len(spare):
        by_filename = match_names([filenames[row] for row in missing], [images[row] for row in spare], source)
        rows[missing] = np.append(spare, -1)[by_filename]
    return rows


def _regions(annotations: list[_Annotation], names: Objects, job: ReadJob) -> tuple[tuple[str, ...], Regions]:
    rows = [row for own in annotations for row in own.objects]
    item = owners([len(own.objects) for own in annotations])
    table = np.reshape([row.numbers for row in rows], (-1, 7))
    difficult, crowd, degrees = table[:, 4:].T
    label, classes = numbered_classes([row.name for row in rows])
    rings = [[row.ring] if row.ring else [] for row in rows]
    regions = Regions.unchecked(
        item,
        label,
        table[:, :4] - FROM_ONE,
        difficult=flags(difficult * (1 - crowd)),
        crowd=flags(crowd),
        polygons=Polygons.from_lists(rings) if any(rings) else None,
        extra=optional([row.fields for row in rows]),
    )
    regions = turned(regions, degrees * (regions.high >= regions.low).all(1), names, job)
    return classes, job.usable(regions, lambda row: (annotations[item[row]].file, f"object {rows[row].number}"))


def _annotation(file: str, job: ReadJob) -> _Annotation | None:
    tree = None
    with job.bad.one():
        tree = parse_xml(file)
    if tree is None:
        return None
    elements = tree.findall("object") or tree.findall("objects/object")
    size = tree.find("size")
    if not elements and (tree.tag != "annotation" or tree.find(".//bndbox") is not None):
        if tree.tag == "annotations" and (tree.find("image") is not None or tree.find("track") is not None):
            raise SpanboxError("is CVAT's own XML, not VOC; name this file alone, or give --format cvat", file)
        if size is None or tree.find(".//bndbox") is not None:
            job.bad.add(f"is not a VOC file: its <{tree.tag}> has no <object>", file)
            return None
    own = [row for number, element in enumerate(elements, 1) for row in _objects(element, file, number, job)]
    sides = [0 if size is None else to_float(size.findtext(tag) or "0") for tag in ("width", "height")]
    fields = None
    if job.details:
        fields = _telling(fields_of(tree, IMAGE_TAGS) | ({} if size is None else fields_of(size, ("width", "height"))))
    return _Annotation(file, (tree.findtext("filename") or "").strip(), sides, own, fields)


def _telling(fields: dict[str, Any]) -> dict[str, Any] | None:
    return {name: value for name, value in fields.items() if value != _USUAL.get(name, "") and value != ""} or None


def _corners(box: Element) -> list[float]:
    try:
        return list(map(float, map(box.findtext, CORNER_NAMES[2])))  # type: ignore[arg-type]
    except TypeError, ValueError:
        return [to_float(box.findtext(tag) or "") for tag in CORNER_NAMES[2]]


def _objects(element: Element, file: str, number: int, job: ReadJob) -> Iterator[_Object]:
    """An object has a box, or else a polygon or roLabelImg's turned box. Some tools give it several boxes."""
    name, degrees = element.findtext("name"), 0.0
    ring: list[float] = []
    boxes = [_corners(box) for box in element.findall("bndbox")]
    said = {(part.tag, part.text) for part in element if part.tag not in ("name", "bndbox")}
    if said <= _NOTHING_NEW and len(boxes) == 1 and name and not name.isspace():  # nearly all are so
        yield _Object(name, number, [*boxes[0], False, False, 0.0], ring, None)
        return
    known: tuple[str, ...] = OBJECT_TAGS
    if (box := element.find("robndbox")) is not None:
        x, y, width, height, angle = (to_float(box.findtext(tag) or "") for tag in ("cx", "cy", "w", "h", "angle"))
        boxes, degrees = [[x - width / 2 + 1, y - height / 2 + 1, x + width / 2, y + height / 2]], math.degrees(angle)
    elif (polygon := element.find("polygon")) is not None:
        values = [to_float(leaf.text or "") for leaf in polygon.iter() if re.fullmatch(r"[xy]\d*", leaf.tag)]
        if len(values) >= 6 and len(values) % 2 == 0 and all(map(math.isfinite, values)):
            xs, ys = values[::2], values[1::2]
            boxes, known = boxes or [[min(xs), min(ys), max(xs), max(ys)]], (*known, "polygon")
            ring = [value - 0.5 for value in values]  # the centres of pixels that count from 1
    if not boxes or not name or name.isspace():
        job.bad.add("needs a <name> and a <bndbox>", file, f"object {number}")
        return
    for attribute in element.iterfind("attributes/attribute") if element.find("attributes") is not None else ():
        if attribute.findtext("name") == "rotation" and (value := attribute.find("value")) is not None:
            degrees, value.text = to_float(value.text or "0"), "0.0"
    marks = [(element.findtext(tag) or "").strip().lower() in ("1", "true") for tag in ("difficult", "iscrowd")]
    fields = _telling(fields_of(element, known)) if job.details else None
    for corners in boxes:
        yield _Object(name, number, [*corners, *marks, degrees], ring, fields)


def _split_lists(root: Path) -> dict[Path, str]:
    """The files that list images, and the split of each. One for a class, such as `cat_train.txt`, has all images."""
    sets = child(root, "ImageSets")
    main = sets and (child(sets, "Main") or sets)
    files = [file for file in sorted(main.iterdir()) if kind_of(file) == ".txt" and file.name[0] != "."] if main else []
    return {file: of_class[1] if (of_class := _CLASS_LIST.fullmatch(file.stem)) else file.stem for file in files}


def _listings(lists: dict[Path, str], ids: list[str], job: ReadJob) -> list[tuple[int, str]]:
    """`trainval` is no split of its own: what only it lists is whichever of the two has no list."""
    own_lists = {split_role(split) for file, split in lists.items() if file.stem == split}
    entries = [
        (re.sub(r"\s+-?[01]$", "", text) if file.stem != split else text, split, f"{file.name}, line {line}")
        for file, split in lists.items()
        if file.stem == split or split not in own_lists
        for line, text in read_lines(file)
    ]
    rows = match_names([name for name, _, _ in entries], ids, next(iter(lists), None)).tolist()
    unknown = [f"{where}: {name}" for (name, _, where), row in zip(entries, rows, strict=True) if row < 0]
    job.skip("split entries with neither an image nor labels", unknown, next(iter(lists), Path()).parent)
    listings = [(row, split) for (_, split, _), row in zip(entries, rows, strict=True) if row >= 0]
    in_a_split = {row for row, split in listings if split != "trainval"}
    rest = "val" if "train" in map(split_role, lists.values()) else "train"
    rest = next((split for split in lists.values() if split_role(split) == rest), rest)
    return [
        (row, rest if split == "trainval" else split)
        for row, split in listings
        if split != "trainval" or row not in in_a_split
    ]
