"""Sets with a label file for each video. `videos.csv` keeps what those have no place for: ids, splits and lengths."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError, some
from spanbox.formats.records import ReadJob, write_label_files
from spanbox.formats.splits import splits_by_folder
from spanbox.io.names import base_name, unique_stems, without_suffix
from spanbox.io.rows import csv_text
from spanbox.io.sheet import Sheet
from spanbox.media.durations import LENGTH_LIMIT, probed
from spanbox.media.locate import locate
from spanbox.media.video import picture_size
from spanbox.runtime.inventory import MANIFEST

TABLE = "videos.csv"
_COLUMNS = ("labels", "id", "name", "split", "duration", "fps", "frames")
_SOUND = re.compile(r"(?i)\.(wav|mp3|flac|ogg|m4a|aiff?)$")


def recording_id(name: str) -> str:
    return without_suffix(_SOUND.sub("", base_name(name)))


def file_names(items: Items, suffix: str) -> list[str]:
    return [name + suffix for name in unique_stems(recording_id(str(id_)) for id_ in items.id)]


def write_videos(items: Items, folder: Path, names: Sequence[str], texts: Sequence[str]) -> None:
    write_label_files(folder, names, map(str.encode, texts))
    columns = (items.id, items.name, items.split, items.duration, items.fps, items.frames)
    cells = [names, *(column.tolist() for column in columns)]
    (folder / TABLE).write_bytes(csv_text(dict(zip(_COLUMNS, cells, strict=True))))


def with_videos(dataset: Dataset, files: Sequence[str], path: Path, job: ReadJob) -> Dataset:
    """Give each item, which came from its one of `files`, its split and its video."""
    items, folder = dataset.items, (path if path.is_dir() else path.parent).absolute()
    if not any(items.split):
        items = replace(items, split=objects(splits_by_folder(files)))
    if (folder / MANIFEST).is_file() and (folder / TABLE).is_file():
        items = _as_listed(items, files, folder / TABLE)
        dataset = replace(dataset, sources=(*dataset.sources, str(folder / TABLE)))
    uses = Counter(zip(items.split, items.id, strict=True))
    if repeated := [id_ for (_, id_), count in uses.items() if count > 1]:
        raise SpanboxError(f"holds several sets of labels for {some(repeated)}; keep one for each", path)
    if job.details or job.media:
        beside = path.absolute() / TABLE if path.is_dir() else path
        items = replace(items, path=locate(items.name.tolist(), beside, job.media, videos=True))
    return replace(dataset, items=items)


def with_pictures_measured(items: Items) -> Items:
    """Videos that hold boxes, with the picture size, frame count and rate of those at hand whose size is unknown."""
    size, frames, fps = items.size.copy(), items.frames.copy(), items.fps.copy()
    rows = np.flatnonzero((items.path != "") & ~size.all(1))
    frames[rows], fps[rows], _ = probed(items.path[rows].tolist()).T
    size[rows] = np.reshape(list(map(picture_size, items.path[rows])), (-1, 2))
    return replace(items, size=size, frames=frames, fps=fps)


def _as_listed(items: Items, files: Sequence[str], table: Path) -> Items:
    sheet = Sheet.read(
        table, {name: [name] for name in _COLUMNS}, lambda has: len(has) == len(_COLUMNS), ", ".join(_COLUMNS)
    )
    row_of = {name: row for row, name in enumerate(sheet.text("labels"))}
    rows = np.array([row_of.get(base_name(file), -1) for file in files], np.int64)

    def column(name: str) -> Array:
        is_text = name in _COLUMNS[:4]
        listed = objects(sheet.text(name, required=False)) if is_text else sheet.numbers(name).clip(0, LENGTH_LIMIT)
        own: Array = getattr(items, name).copy()
        own[rows >= 0] = listed[rows[rows >= 0]]
        return own

    size = column("duration")[:, None] if items.size.shape[1] == 1 else items.size
    columns: dict[str, Any] = {name: column(name) for name in ("id", "name", "split", "fps", "frames")}
    return replace(items, size=size, **columns)
