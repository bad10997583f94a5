"""Write labels or detections in any format of the registry, and count what it cannot hold."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Objects, objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, StrPath, choose, require, some, tally
from spanbox.core.regions import SHAPES, Regions
from spanbox.formats.approximation import OUTLINES, approximated
from spanbox.formats.drawings.shape import areas_of_shapes
from spanbox.formats.keypoint_fields import keypoints_as_fields
from spanbox.formats.registry import FORMATS, WRITABLE, Format
from spanbox.io.files import kind_of

STAGING = "pixels"  # holds new images until a format embeds them
_FIELDS_SHOWN = 30
_BLANKS: tuple[object, ...] = (None, "", [], {})
_OF_KEYPOINTS = ("kpt_shape", "flip_idx")  # fields of the file that go with that column
_OPTIONAL_COLUMNS = {
    "crowd": "crowds",
    "difficult": "difficult flags",
    "score": "scores",
    **OUTLINES,
    "keypoints": "keypoints",
    "area": "areas that differ from the box's",
    "id": "annotation ids",
    "time": "time stamps",
}


def target_format(dataset: Dataset, to: str | None) -> Format:
    """The named format, or else the one that the data came in, or else one that holds the most."""
    formats = {name: format for name, format in WRITABLE.items() if format.suits(dataset.axes, dataset.in_frames)}
    richest = max(formats, key=lambda name: (not formats[name].for_tool, len(formats[name].holds or "")))
    own = _own_kind(dataset, formats[dataset.format]) if dataset.format in formats else richest
    return formats[choose(to or own, formats, f"format for {dataset.holds}")]


def _own_kind(dataset: Dataset, format: Format) -> str:
    """Of the formats that share a module, as YOLO's do, the one that holds the most of the shapes as they are."""
    kinds = [kind for kind in WRITABLE.values() if (kind.module or kind.name) == (format.module or format.name)]
    shapes = [name for name in SHAPES if getattr(dataset.regions, name)]

    def held(kind: Format) -> tuple[int, bool]:
        own = [name for name in shapes if kind.keeps(name)]
        # An oriented box that is a polygon too is first of all an oriented box.
        return sum(int(dataset.regions.has(name).sum()) for name in own), bool(own) and own != ["polygons"]

    return max(kinds, key=held).name


def image_folders(format: Format, splits: list[str]) -> dict[str, str]:
    """The folder for each split's images."""
    own = format.part("image_folders")
    return dict(own(splits)) if own else dict.fromkeys(splits, format.images or STAGING)


def write_labels(dataset: Dataset, format: Format, folder: Path) -> tuple[Note, ...]:
    """The format's writer gets only the columns and fields that it holds. The notes count all others."""
    if odd := [name for name in dataset.classes if not name.strip() or re.search(r"[\x00-\x1f\ufffe\uffff]", name)]:
        require(format.name == "coco", f"{format.name} cannot hold the class names {some(odd)}; rename them")
    holds_own = format.part("holds_field", lambda *_: False)

    def holds(level: str, name: str, value: object) -> bool:
        if level == "file" and name in _OF_KEYPOINTS and format.keeps("keypoints") and not format.for_tool:
            return True
        return bool(holds_own(level, name, value))

    regions, notes = dataset.regions, list[Note]()
    if not format.keeps("crowd") and regions.is_crowd.any():  # as one object, it would teach a detector the wrong thing
        notes.append(Note(f"{format.name} cannot hold crowds, which were left out", int(regions.is_crowd.sum())))
        regions = regions[~regions.is_crowd]
    regions, shape_notes = approximated(regions, dataset.items, format)
    notes += shape_notes
    if not format.keeps("keypoints") and holds("region", "keypoints", []):
        regions = keypoints_as_fields(regions)
    if format.for_tool and regions.area is not None:  # an area that is its outline's comes back with that
        comes_back = np.isclose(regions.area, areas_of_shapes(regions), rtol=1e-3)
        regions = replace(regions, area=np.where(comes_back, regions.volume, regions.area))
    lost = [name for name in _OPTIONAL_COLUMNS if name in regions.columns() and not format.keeps(name)]
    for name in lost:
        if count := _filled_rows(regions, name):
            notes.append(Note(f"{format.name} cannot hold {_OPTIONAL_COLUMNS[name]}", count))

    def held(level: str, extra: Iterable[Any], owner: str) -> Objects:
        kept = [fields and {k: value for k, value in fields.items() if holds(level, k, value)} for fields in extra]
        dropped: list[str] = []
        for fields, own in zip(extra, kept, strict=True):
            dropped += [name for name, value in (fields or {}).items() if name not in own and value not in _BLANKS]
        notes.extend(tally(f"{format.name} cannot hold these fields of {owner}", dropped, shown=_FIELDS_SHOWN))
        return objects(kept)

    items = dataset.items
    if items.extra is not None:
        items = replace(items, extra=held("item", items.extra, dataset.nouns[0]))
    columns: dict[str, Any] = dict.fromkeys(lost)
    if regions.extra is not None:
        columns["extra"] = held("region", regions.extra, dataset.nouns[1])
    about = dict(dataset.extra or {})
    categories = {}
    if "categories" in about and not holds("file", "categories", [{}]):
        categories = about.pop("categories")
        names = (name for fields in categories.values() for name in fields or ())
        unheld = (name for name in names if name not in ("keypoints", "skeleton") or not format.keeps(name))
        notes += tally(f"{format.name} cannot hold these fields of classes", unheld, shown=_FIELDS_SHOWN)
    about = held("file", [about], "the file")[0]
    if categories and format.keeps("keypoints"):
        about["categories"] = categories
    kept = replace(dataset, items=items, regions=replace(regions, **columns), extra=about)
    write = format.part("write") or format.part("WRITERS")[format.name]
    return *notes, *write(kept, folder)


def _filled_rows(regions: Regions, name: str) -> int:
    values = getattr(regions, name)
    if name == "area":
        values = ~np.isclose(values, regions.volume, rtol=1e-3)
    elif name == "time":
        values = ~np.isnan(values)
    elif name in ("score", "id"):
        values = np.not_equal(values, None)  # type: ignore[call-overload]
    return int(np.count_nonzero(values.present if name in SHAPES else values))


def detection_writer(path: StrPath, dataset: Dataset) -> Callable[[Dataset], bytes]:
    """The writer for the extension of `path`. It is tried on no regions, so that it refuses before the work."""
    suited = (format for format in FORMATS.values() if format.suits(dataset.axes, dataset.in_frames))
    formats = {format.detections: format for format in suited if format.detections}
    writer = partial(
        formats[choose(kind_of(path), formats, "extension for detections")].part("detections_text"), path=path
    )
    writer(replace(dataset, regions=Regions.empty(dataset.axes, score=[])))
    return writer
