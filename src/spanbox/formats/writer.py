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
from spanbox.core.regions import Regions
from spanbox.formats.registry import FORMATS, WRITABLE, Format
from spanbox.io.files import kind_of

STAGING = "pixels"  # holds new images until a format embeds them
_FIELDS_SHOWN = 30
_BLANKS: tuple[object, ...] = (None, "", [], {})
_OPTIONAL_COLUMNS = {
    "crowd": "crowds, which were left out",
    "difficult": "difficult flags",
    "score": "scores",
    "polygons": "polygon outlines",
    "area": "areas that differ from the box's",
    "id": "annotation ids",
}


def target_format(dataset: Dataset, to: str | None) -> Format:
    """The named format, or else the one that the data came in, or else one that holds the most."""
    formats = {name: format for name, format in WRITABLE.items() if dataset.axes in format.axes}
    richest = max(formats, key=lambda name: len(formats[name].holds or ""))
    return formats[
        choose(
            to or (dataset.format if dataset.format in formats else richest), formats, f"format for {dataset.nouns[1]}"
        )
    ]


def image_folders(format: Format, splits: list[str]) -> dict[str, str]:
    """The folder for each split's images."""
    own = format.part("image_folders")
    return dict(own(splits)) if own else dict.fromkeys(splits, format.images or STAGING)


def write_labels(dataset: Dataset, format: Format, folder: Path) -> tuple[Note, ...]:
    """The format's writer gets only the columns and fields that it holds. The notes count all others."""
    if odd := [name for name in dataset.classes if not name.strip() or re.search(r"[\x00-\x1f\ufffe\uffff]", name)]:
        require(format.name == "coco", f"{format.name} cannot hold the class names {some(odd)}; rename them")
    regions, notes = dataset.regions, []
    lost = [name for name in _OPTIONAL_COLUMNS if name in regions.columns() and not format.keeps(name)]
    for name in lost:
        if count := _filled_rows(regions, name):
            notes.append(Note(f"{format.name} cannot hold {_OPTIONAL_COLUMNS[name]}", count))
    if "crowd" in lost:  # as one object, a crowd would teach a detector the wrong thing
        regions = regions[~regions.is_crowd]

    holds = format.part("holds_field", lambda *_: False)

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
    if "categories" in about and not holds("file", "categories", [{}]):
        names = (name for fields in about.pop("categories").values() for name in fields or ())
        notes += tally(f"{format.name} cannot hold these fields of classes", names, shown=_FIELDS_SHOWN)
    kept = replace(
        dataset, items=items, regions=replace(regions, **columns), extra=held("file", [about], "the file")[0]
    )
    return *notes, *format.part("write")(kept, folder)


def _filled_rows(regions: Regions, name: str) -> int:
    values = getattr(regions, name)
    if name == "area":
        values = ~np.isclose(values, regions.volume, rtol=1e-3)
    elif name in ("score", "id"):
        values = np.not_equal(values, None)  # type: ignore[call-overload]
    return int(np.count_nonzero(getattr(values, "ring_counts", values)))


def detection_writer(path: StrPath, dataset: Dataset) -> Callable[[Dataset], bytes]:
    """The writer for the extension of `path`. It is tried on no regions, so that it refuses before the work."""
    formats = {
        format.detections: format for format in FORMATS.values() if format.detections and dataset.axes in format.axes
    }
    writer = partial(
        formats[choose(kind_of(path), formats, "extension for detections")].part("detections_text"), path=path
    )
    writer(replace(dataset, regions=Regions.empty(dataset.axes, score=[])))
    return writer
