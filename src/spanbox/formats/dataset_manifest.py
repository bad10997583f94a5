"""A data set's manifest keeps what its format has no place for: ids, groups, splits and the order of classes."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset, Items, split_role
from spanbox.formats.registry import FORMATS
from spanbox.formats.yolo.layout import split_folders
from spanbox.io.manifest import VERSION, ImageEntry, Manifest, read_manifest, read_manifest_as
from spanbox.io.name_matcher import NameTie, match_names
from spanbox.io.names import IMAGE_SUFFIXES, suffix, without_suffix
from spanbox.runtime.inventory import MANIFEST, entries, file_checksum

PRE_LABELS = "pre_labels"  # in `made_by`, for a set that was made from detections


def is_of_detections(manifest: Manifest) -> bool:
    return bool(manifest.made_by.get(PRE_LABELS))


class _Written(msgspec.Struct):
    files: dict[str, str] = {}


def is_unreviewed(dataset: Dataset) -> bool:
    """Whether it is pre-labels that spanbox wrote, and of which no file was edited since."""
    folder = next((Path(file).parent for file in dataset.sources if Path(file).name == MANIFEST), None)
    if folder is None or not (manifest := read_manifest(folder)) or not is_of_detections(manifest):
        return False
    written = read_manifest_as(_Written, folder) or _Written()
    read = (os.path.relpath(file, folder) for file in dataset.sources if Path(file).is_file())
    if any(name not in written.files and not name.startswith((MANIFEST, "..")) for name in read):
        return False  # a tool's export, saved into the folder
    labels = (name for name in entries(folder) if name != MANIFEST and suffix(name) not in IMAGE_SUFFIXES)
    return all(written.files.get(name, "") in ("", file_checksum(f"{folder}/{name}")) for name in labels)


def describe(dataset: Dataset, format: str, made_by: dict[str, Any], origins: Mapping[str, list[Any]]) -> Manifest:
    """The manifest of a data set about to be written. `origins` may give each image's `source` and `angle`."""
    items = dataset.items
    columns = [items.name, items.id, *items.size.astype(np.int64).T.tolist(), items.split, items.group]
    images = list(map(ImageEntry, *columns, *origins.values(), strict=True))
    class_ids = None if dataset.class_ids is None else list(dataset.class_ids)
    return Manifest(
        VERSION, format, any(items.path), dataset.numbering, list(dataset.classes), class_ids, made_by, images
    )


def _described(items: Items, manifest: Manifest) -> list[ImageEntry | None]:
    """What the manifest says of each item, if anything."""
    images = manifest.images
    if manifest.format == "tsv":
        asked = items.id.tolist()
        offered = [str(image.id) if manifest.numbering == "tsv" else without_suffix(image.file) for image in images]
    else:
        asked, offered = [name.removeprefix("images/") for name in items.name], [image.file for image in images]
    if len(set(offered)) < len(offered):  # the same name in several splits
        folders = split_folders(list({image.split for image in images}))
        offered = [f"{folders[image.split]}/{name}" for image, name in zip(images, offered, strict=True)]
        asked = [f"{split}/{name}" for split, name in zip(items.split, asked, strict=True)]
    try:
        return [images[row] if row >= 0 else None for row in match_names(asked, offered, None).tolist()]
    except NameTie:  # with images that were added since
        return [None] * len(items)


def restored(dataset: Dataset, manifest: Manifest) -> Dataset:
    """Give a data set back its groups, splits, ids and class order. Images and classes added since stay as read."""
    items = dataset.items
    described = _described(items, manifest)
    items = replace(items, group=objects(entry.group if entry else "" for entry in described))
    known = [entry for entry in described if entry]
    if len(known) < len(described) or not set(dataset.classes) <= set(manifest.classes):
        return replace(dataset, items=items)

    # Some formats name no split, and YOLO and VOC have their own names. An image that the user moved stays moved.
    splits = items.split
    if not FORMATS[manifest.format].keeps("split"):
        unsplit = "unsplit" if any(image.split for image in manifest.images) else "train"
        roles = {split: split_role(split or unsplit).lower() for split in {entry.split for entry in known}}
        kept = ("",) if manifest.format != "voc" else ()  # there, an image that no list names was taken out
        splits = objects(
            e.split if now in (*kept, roles[e.split]) else now for e, now in zip(known, splits, strict=True)
        )
    sizes = np.where(items.size > 0, items.size, np.reshape([(entry.width, entry.height) for entry in known], (-1, 2)))
    items = replace(items, split=splits, size=sizes)
    only_stems = manifest.format.startswith(("yolo", "dota", "masks")) and not manifest.pixels
    if only_stems or (manifest.format == "tsv" and manifest.numbering != "tsv"):
        items = replace(items, name=objects(entry.file for entry in known))
    if not manifest.pixels:
        items = replace(items, path=objects(path if path and Path(path).is_file() else "" for path in items.path))
    if manifest.format == "coco":  # the file's own ids are the ones that detections will name
        return replace(dataset, items=items)
    class_ids = None if manifest.class_ids is None else tuple(manifest.class_ids)
    items = replace(items, id=objects(entry.id for entry in known))
    return replace(
        dataset.with_classes(manifest.classes), items=items, class_ids=class_ids, numbering=manifest.numbering
    )
