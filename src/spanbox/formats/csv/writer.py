"""Write regions as a CSV file."""

from dataclasses import replace
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, Objects, objects
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, StrPath
from spanbox.core.frames import box_times
from spanbox.core.regions import CORNER_NAMES
from spanbox.formats.csv.reader import SPELLINGS
from spanbox.io.numbers import text_of, tidy
from spanbox.io.rows import csv_text
from spanbox.io.sheet import known_columns

LABELS, IMAGES = "annotations.csv", "images"


def holds_field(level: str, name: str, value: object) -> bool:
    """A field that is named like one of the table's own columns would be read back as that."""
    return level != "file" and _is_free_heading(name)


@cache
def _is_free_heading(name: str) -> bool:
    return bool(name.strip()) and known_columns([name], SPELLINGS) <= {"unit"}


def _field_columns(extra: Objects | None) -> dict[str, list[str]]:
    rows = [] if extra is None else [fields or {} for fields in extra]
    names = dict.fromkeys(name for fields in rows for name in fields if _is_free_heading(name))
    return {name: [text_of(fields[name]) if name in fields else "" for fields in rows] for name in names}


def _in_time(dataset: Dataset) -> dict[str, list[Any]]:
    """The frame, time and track of boxes in videos, with empty cells where they are unknown."""
    if not dataset.in_frames:
        return {}
    regions, time = dataset.regions, box_times(dataset).round(6)
    columns = {"frame": dataset.frame.tolist()}
    if not np.isnan(time).all():
        columns["time"] = np.where(np.isnan(time), "", time.astype(object)).tolist()
    if regions.track is not None:
        columns["track"] = np.where(regions.is_tracked, regions.track.astype(object), "").tolist()
    return columns


def table_text(dataset: Dataset, names: list[str] | None = None, **more: Array | None) -> bytes:
    """A row for each region, and one with no region for each item that has none."""
    items, regions = dataset.items, dataset.regions
    empty = np.flatnonzero(dataset.regions_per_item() == 0)
    item = np.concatenate([regions.item, empty])
    order = np.argsort(item, kind="stable")

    def of_regions(values: Any) -> Any:
        return objects([*values, *[""] * len(empty)])[order].tolist()

    def of_items(values: Any) -> Any:
        return objects(values)[item[order]].tolist()

    files = of_items(names or map(str, items.id))
    classes = of_regions(objects(dataset.classes)[regions.label])
    corners = map(of_regions, tidy(regions.corners.T))
    sizes = (of_items(side or "" for side in sides) for sides in tidy(items.size.T))
    if dataset.axes == 2:
        columns = {"video" if dataset.in_frames else "filename": files}
        columns |= {name: of_regions(cells) for name, cells in _in_time(dataset).items()}
        columns |= {"class": classes, **dict(zip(CORNER_NAMES[2], corners, strict=True))}
        columns |= dict(zip(("width", "height"), sizes, strict=True))
    else:
        columns = {"video": files, **dict(zip(CORNER_NAMES[1], corners, strict=True)), "label": classes}
        columns |= {"video_duration": next(sizes)} if items.size.any() else {}
    if items.are_videos:
        lengths = {"fps": items.fps, "frame_count": items.frames, "sample_rate": items.sample_rate}
        columns |= {name: of_items(own.tolist()) for name, own in lengths.items() if own is not None and own.any()}
    optional = {"score": regions.score, "difficult": regions.difficult, "iscrowd": regions.crowd} | more
    for name, values in optional.items():
        if values is not None:
            columns[name] = of_regions((values * 1).tolist())
    if any(items.split):
        columns["split"] = of_items(items.split)
    for name, cells in _field_columns(regions.extra).items():
        columns.setdefault(name, of_regions(cells))
    for name, cells in _field_columns(items.extra).items():
        pairs = list(zip(columns.get(name, repeat("")), of_items(cells), strict=False))
        if any(map(all, pairs)):  # a region and its item both have this field
            columns[f"{items.kind} {name}"] = of_items(cells)
        else:
            columns[name] = [of_region or of_item for of_region, of_item in pairs]
    return csv_text(columns)


def detections_text(detections: Dataset, path: StrPath) -> bytes:
    """Images go by their file names, unless only their ids tell them apart."""
    names = detections.items.name.tolist()
    detections = replace(detections, items=replace(detections.items, extra=None))
    return table_text(detections, names if not detections.items.are_videos and len(set(names)) == len(names) else None)


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    names = [f"{IMAGES}/{name}" for name in dataset.items.name] if not dataset.items.are_videos else None
    (folder / LABELS).write_bytes(table_text(dataset, names))
    return ()
