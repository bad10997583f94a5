"""Write a VOC set's XML files and the lists of its splits."""

from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Mask, objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, tally
from spanbox.formats.records import write_label_files
from spanbox.formats.splits import usual_split_names
from spanbox.formats.voc.reader import FROM_ONE, IMAGE_TAGS, IMAGES, OBJECT_TAGS
from spanbox.formats.xml import ILLEGAL, element_text, is_tag
from spanbox.io.names import without_suffix
from spanbox.io.numbers import tidy


def holds_field(level: str, name: str, value: object) -> bool:
    own = {"region": (*OBJECT_TAGS, "polygon"), "item": IMAGE_TAGS}.get(level)
    writable = not ILLEGAL.search(element_text(name, value))
    return own is not None and name not in own and is_tag(name) and writable


def _elements(fields: dict[str, Any] | None, indent: str, **usual: object) -> str:
    return "".join(f"{indent}{element_text(name, value)}\n" for name, value in (usual | (fields or {})).items())


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    items = dataset.items
    regions, starts = dataset.regions.by_item(len(items))
    others = partial(_elements, indent="    ", pose="Unspecified", truncated=0)
    usual = others(None)
    extra = [None] * len(regions) if regions.extra is None else regions.extra
    names = objects(map(escape, dataset.classes))[regions.label]
    rows = zip(
        names, extra, regions.ignored.tolist(), regions.is_crowd.tolist(), tidy(regions.corners + FROM_ONE), strict=True
    )
    entries = [
        f"  <object>\n    <name>{name}</name>\n{others(fields) if fields else usual}"
        f"    <difficult>{ignored:d}</difficult>{'<iscrowd>1</iscrowd>' * crowd}\n"
        f"    <bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>\n  </object>\n"
        for name, fields, ignored, crowd, (x1, y1, x2, y2) in rows
    ]
    stems, texts = objects(map(without_suffix, items.name)), []
    for item, (name, (width, height)) in enumerate(zip(items.name, tidy(items.size), strict=True)):
        fields = dict((items.extra is not None and items.extra[item]) or {})
        depth = element_text("depth", fields.pop("depth", 3))
        texts.append(
            f"<annotation>\n  <folder>{IMAGES}</folder>\n  <filename>{escape(name)}</filename>\n"
            f"  <size><width>{width}</width><height>{height}</height>{depth}</size>\n"
            f"{_elements(fields, '  ')}{''.join(entries[starts[item] : starts[item + 1]])}</annotation>\n".encode()
        )
    write_label_files(folder, (f"Annotations/{name}.xml" for name in stems), texts)
    lists = _split_lists(dataset)
    texts = ["".join(f"{name}\n" for name in stems[rows]).encode() for rows in lists.values()]
    write_label_files(folder, (f"ImageSets/Main/{name}.txt" for name in lists), texts)
    return tally("crowds written as difficult", items.name[regions.item[regions.is_crowd]])


def _split_lists(dataset: Dataset) -> dict[str, Mask]:
    """VOC's tools know the lists `train`, `val`, `trainval` and `test`. Without splits, all images are for training."""
    splits = dataset.items.split
    named = list(filter(None, dataset.splits))
    lists = {key: splits == split for split, key in usual_split_names(named).items()} or {"train": splits == ""}
    if halves := [lists[key] for key in ("train", "val") if key in lists]:
        lists.setdefault("trainval", np.any(halves, axis=0))
    return lists
