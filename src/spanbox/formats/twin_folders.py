"""Sets with a folder of label files, one for each picture, beside that of the pictures; or twins for each split."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.dataset import Items
from spanbox.core.errors import SpanboxError, some
from spanbox.formats.records import ReadJob
from spanbox.formats.splits import split_in_name
from spanbox.io.name_matcher import match_names
from spanbox.io.names import IMAGE_SUFFIXES, child, distinct_names, files_below, without_suffix
from spanbox.media.headers import ImageFile
from spanbox.runtime.inventory import MANIFEST
from spanbox.runtime.progress import tracked

_PICTURE_FOLDERS = ("images", "JPEGImages", "PNGImages", "leftImg8bit")


def split_prefixes(splits: Sequence[str]) -> dict[str, str]:
    """What comes before the twins' names in a written set."""
    return {split: f"{split or 'unsplit'}/" if any(splits) else "" for split in splits or [""]}


def image_folders(splits: Sequence[str]) -> dict[str, str]:
    return {split: f"{prefix}images" for split, prefix in split_prefixes(splits).items()}


def label_folders(root: Path, names: str) -> dict[str, Path]:
    """The folder whose name fits the pattern `names`, by its split: one in the root or in each split, or the root."""
    root = root.absolute()
    is_own = (root / MANIFEST).is_file()
    splits = [own for own in _named(root, r"[^.].*") if is_own or split_in_name(own.name)]
    for places in ({"": root}, {own.name: own for own in splits}):
        found = {split: folders for split, place in places.items() if (folders := _named(place, names))}
        if several := next((folders for folders in found.values() if len(folders) > 1), None):
            raise SpanboxError(f"holds several folders of labels ({some([f.name for f in several])}); name one", root)
        if found:
            return {split: folder for split, (folder,) in found.items()}
    return {"": root} if re.fullmatch(names, root.name, re.IGNORECASE) else {}


def _named(folder: Path, names: str) -> list[Path]:
    with os.scandir(folder) as entries:
        folders = [Path(own.path) for own in entries if own.is_dir() and re.fullmatch(names, own.name, re.IGNORECASE)]
    return sorted(own for own in folders if os.access(own, os.R_OK) and not (own / MANIFEST).is_file())


def labelled_items(
    folders: Mapping[str, Path], stems: Mapping[str, list[str]], job: ReadJob
) -> tuple[Items, list[str]]:
    """An item for each of a split's `stems`, which are paths from its folder; and the pictures that have none.

    Those are no backgrounds, since a background has a label file too.
    """
    beside = {split: job.media or child(own.parent, *_PICTURE_FOLDERS) for split, own in folders.items()}
    if job.media and not Path(job.media).is_dir():
        raise SpanboxError("is not a folder", job.media)
    places = dict.fromkeys(Path(place).absolute() for place in beside.values() if place)
    pictures = [file for place in places for file in files_below(place, IMAGE_SUFFIXES)]
    split = objects(name for name, own in stems.items() for _ in own)
    wanted = [os.path.join(name, stem) for name, own in stems.items() for stem in own]  # noqa: PTH118
    # Without their folder, `train/images/1.png` has the path of `train/labelTxt/1.txt`.
    offered = [re.sub(r"[/\\]images(?=[/\\][^/\\]*$)|_leftImg8bit(?=\.\w+$)", "", file) for file in pictures]
    rows = match_names(wanted, offered, next(iter(folders.values())))
    paths = objects([*pictures, ""])[rows]
    names = distinct_names(paths.tolist() if all(paths) else wanted)
    if not all(paths):
        names = [name + path[len(without_suffix(path)) :] for name, path in zip(names, paths, strict=True)]
    sizes = np.zeros((len(paths), 2))
    present = np.flatnonzero(paths)
    for row in tracked(present, len(present), "Reading headers", job.progress):
        with suppress(SpanboxError):  # whoever needs the pixels says what is wrong with them
            sizes[row] = ImageFile(paths[row]).header()[:2]
    unlabelled = sorted(set(pictures).difference(paths))
    job.count("pictures without a label file, left out", (Path(file).name for file in unlabelled))
    ids = map(without_suffix, names)
    return Items.of(ids, 2, name=objects(names), size=sizes, path=paths, split=split), unlabelled
