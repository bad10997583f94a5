"""What `detect` looks at: the images or videos of a data set, a folder, a file or a list."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, SpanboxError, require
from spanbox.core.options import refuse_options
from spanbox.core.regions import Regions
from spanbox.formats.loader import read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.formats.recognition import is_bare
from spanbox.io.files import existing, kind_of
from spanbox.io.names import IMAGE_SUFFIXES, VIDEO_SUFFIXES, files_by_name, skipped_files, without_suffix
from spanbox.io.npz import ArrayStore
from spanbox.media.durations import with_durations
from spanbox.media.footage import sequence_folders
from spanbox.media.headers import ImageFile, image_files
from spanbox.media.locate import locate
from spanbox.media.pixels import Picture, pixels_of

_ARRAYS = (".npz", ".npy")


def read_inputs(
    data: Any, axes: int, subset: str | None, reading: ReadOptions, *, prefer_videos: bool
) -> tuple[Dataset, Sequence[Picture]]:
    """The items to look at for regions of these `axes`, and their pictures if some are in memory."""
    suffixes = VIDEO_SUFFIXES | (IMAGE_SUFFIXES if axes == 2 else {*_ARRAYS})
    is_path = isinstance(data, str | PathLike)
    if is_path and kind_of(data) in IMAGE_SUFFIXES - suffixes:
        raise SpanboxError("this model reads videos", data)
    if isinstance(data, Dataset) or (is_path and not is_bare(existing(data), suffixes, reading.format)):
        return _of_dataset(read_dataset(data, reading, items_only=True, in_frames=axes == 2), axes, subset), ()
    if not is_path:
        dataset, pictures = _listed(data, axes)
    elif axes == 1:
        dataset, pictures = _files_in(Path(data), suffixes, axes), ()
    else:
        dataset, pictures = _pictures_or_videos(Path(data), prefer_videos), ()
    target = f"{dataset.nouns[0]} without labels"
    refuse_options(target, subset=subset not in (None, "all"))
    reading.require_only(["durations"] if axes == 1 else ["skip_bad"] if dataset.in_frames else [], target)
    return with_durations(dataset, reading.durations) if reading.durations else dataset, pictures


def _of_dataset(dataset: Dataset, axes: int, subset: str | None) -> Dataset:
    if axes == 1 and dataset.axes != 1:
        raise SpanboxError(f"holds {dataset.nouns[0]}, which this model does not read", dataset.source)
    if subset is None and len(dataset.splits) > 1:
        raise dataset.choose_a_split()
    items = dataset.items
    if axes != dataset.axes:  # videos that are labelled with spans
        items = Items.of(items.id, 2, kind="video", name=items.name, path=items.path, split=items.split)
    elif dataset.format == "mot" and dataset.source and not all(items.path):
        items = _with_sequence_paths(items, Path(dataset.source))
    return replace(dataset, items=items, regions=Regions.empty(axes)).subset(subset)


def _with_sequence_paths(items: Items, source: Path) -> Items:
    """A MOTChallenge sequence's frames lie in its folder, or its video lies near."""
    root = source if source.is_dir() else source.absolute().parent.parent  # of `gt/gt.txt`
    paths = np.where(items.path == "", sequence_folders(items, root), items.path)
    if not all(paths):
        paths = np.where(paths == "", locate(items.name.tolist(), root, root, videos=True), paths)
    return replace(items, path=paths)


def _pictures_or_videos(path: Path, prefer_videos: bool) -> Dataset:
    """One table cannot hold boxes in both."""
    videos = [name for name in files_by_name(path, VIDEO_SUFFIXES) if kind_of(name) in VIDEO_SUFFIXES]
    if videos and (prefer_videos or not path.is_dir() or not files_by_name(path, IMAGE_SUFFIXES)):
        return _files_in(path, VIDEO_SUFFIXES, 2)
    text = "videos beside the pictures, not searched; with --rate or --track they are searched in the pictures' place"
    return _files_in(path, IMAGE_SUFFIXES, 2).noting([Note(text, len(videos))] if videos else [])


def _files_in(path: Path, suffixes: Collection[str], axes: int) -> Dataset:
    if not (files := files_by_name(path, suffixes)):
        raise SpanboxError(f"holds no {'images or videos' if axes == 2 else 'videos or features'}", path)
    if kind_of(next(iter(files))) in _ARRAYS:
        return Dataset(Items.of(ArrayStore(path), 1), (), Regions.empty(1), format="features", sources=(str(path),))
    items = _items(list(files), list(files.values()), axes)
    return Dataset(items, (), Regions.empty(axes), sources=(str(path),), notes=skipped_files(path, files.values()))


def _listed(data: Any, axes: int) -> tuple[Dataset, Sequence[Picture]]:
    """One picture, a batch or a list. A file goes by its path, and a picture in memory by its position."""
    pictures = list(data) if isinstance(data, list | tuple) or np.ndim(data) == 4 else [data]
    paths = [os.fspath(picture) if isinstance(picture, str | PathLike) else "" for picture in pictures]
    require(axes == 2 or all(paths), "this model reads videos; `find` takes one video's features as an array")
    names = [path or str(position) for position, path in enumerate(paths)]
    return Dataset(_items(names, paths, axes), (), Regions.empty(axes)), pictures


def _items(names: list[str], paths: list[str], axes: int) -> Items:
    """A video's id is its name less the extension, unless only that tells two apart."""
    kinds = {kind_of(name) in VIDEO_SUFFIXES for name in names}
    require(axes == 1 or len(kinds) <= 1, "the list mixes pictures and videos; search each kind on its own")
    are_videos, stems = axes == 1 or any(kinds), list(map(without_suffix, names))
    ids = stems if are_videos and len(set(stems)) == len(stems) else names
    return Items.of(ids, axes, name=objects(names), path=objects(paths), kind="video" if are_videos else "image")


def with_sizes(items: Items, pictures: Sequence[Picture]) -> Items:
    """The images with the sizes that their labels leave out. They have been decoded, so their headers are sound."""
    if items.are_videos or items.size.all():
        return items
    sources, size = pictures or image_files(items), items.size.copy()
    for row in np.flatnonzero(~size.all(1)).tolist():
        picture = sources[row]
        picture = ImageFile(os.fspath(picture)) if isinstance(picture, str | PathLike) else picture
        size[row] = picture.header()[:2] if isinstance(picture, ImageFile) else pixels_of(picture).shape[1::-1]
    return replace(items, size=size)
