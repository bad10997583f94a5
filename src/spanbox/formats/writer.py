"""Write labels or detections in any format of the registry, and count what it cannot hold."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, StrPath, choose
from spanbox.core.regions import Regions
from spanbox.formats.registry import FORMATS, WRITABLE, Format
from spanbox.io.files import kind_of

STAGING = "pixels"  # holds new images until a format embeds them
_OPTIONAL_COLUMNS = {
    "crowd": "crowds, which were left out",
    "difficult": "difficult flags",
    "score": "scores",
    "polygons": "polygon outlines",
    "extra": "regions' other fields",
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
    """The format's writer gets only the columns that it holds. The notes count the others."""
    regions = dataset.regions
    lost = [
        name for name in _OPTIONAL_COLUMNS if name in regions.columns() and name not in (format.holds or "").split()
    ]
    counts = {name: _filled_rows(regions, name) for name in lost}
    notes = [
        Note(f"{format.name} cannot hold {_OPTIONAL_COLUMNS[name]}", count) for name, count in counts.items() if count
    ]
    if "crowd" in lost:  # as one object, a crowd would teach a detector the wrong thing
        regions = regions[~regions.is_crowd]
    blank: dict[str, Any] = dict.fromkeys(lost)
    return *notes, *format.part("write")(replace(dataset, regions=replace(regions, **blank)), folder)


def _filled_rows(regions: Regions, name: str) -> int:
    values = getattr(regions, name)
    return len(values) if name == "score" else int(np.count_nonzero(getattr(values, "ring_counts", values)))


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
