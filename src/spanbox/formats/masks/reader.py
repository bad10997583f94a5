"""Read a folder of PNG masks. Only one is in pixels at a time."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError
from spanbox.core.masks import Masks
from spanbox.core.regions import Regions
from spanbox.formats.masks.classes import TABLE, Instances, classified
from spanbox.formats.masks.png import instances_in
from spanbox.formats.records import ReadJob, flags
from spanbox.formats.twin_folders import label_folders, labelled_items
from spanbox.io.class_list import numbered_classes
from spanbox.io.names import files_below
from spanbox.media.headers import ImageFile
from spanbox.runtime.inventory import MANIFEST
from spanbox.runtime.progress import tracked

_FOLDERS = r"masks|instances|instance_?masks|SegmentationObject|PedMasks|gtFine"
_ENDING = re.compile(r"(?i)(_gt(Fine|Coarse))?_instanceIds$|_masks?$")  # after the picture's own name


def recognise_folder(folder: Path) -> bool:
    """Other formats keep masks beside their labels too, so only a table of instances tells."""
    has_table = any(any(folder.glob(f"{above}{TABLE}")) for above in ("", "*/", "*/masks/"))
    return has_table and any((own / TABLE).is_file() for own in label_folders(folder, _FOLDERS).values())


def may_hold_labels(folder: Path) -> bool:
    """A folder of photos may be called `masks` too."""
    firsts = [file for own in label_folders(folder, _FOLDERS).values() for file in _mask_files(own)[:1]]
    with suppress(SpanboxError):
        return any(not ImageFile(file).header().mode.startswith("RGB") for file in firsts)
    return True  # its reader says what is wrong


def read(path: Path, job: ReadJob) -> Dataset:
    path = path.absolute()
    folders = (label_folders(path, _FOLDERS) or {"": path}) if path.is_dir() else {"": path.parent}
    listed = {split: _mask_files(own) if path.is_dir() else [str(path)] for split, own in folders.items()}
    if not (files := [file for own in listed.values() for file in own]):
        raise SpanboxError("holds no .png file of masks", path)
    stems = {split: _picture_stems(own, folders[split]) for split, own in listed.items()}
    items, unlabelled = labelled_items(folders, stems, job)

    sizes, usable = items.size.copy(), np.zeros(len(files), bool)
    item, value, parts = [], [], [Masks.blank(0)]
    for row, file in enumerate(tracked(files, len(files), "Reading masks", job.progress)):
        with job.bad.one():
            values, masks, size = instances_in(file)
            if sizes[row].all() and (sizes[row] != size).any():
                cause = "the mask is {} x {}, but its image is {:g} x {:g}".format(*size, *sizes[row])
                raise SpanboxError(cause, file)
            sizes[row], usable[row] = size, True
            item += [row] * len(values)
            value += values
            parts.append(masks)
    folder_of = [folders[split] for split in items.split]
    found = Instances(files, folder_of, usable, np.array(item, np.int64), np.array(value, np.int64), Masks.join(parts))
    told = classified(found, job)

    kept = told.names != ""
    label, classes = numbered_classes(told.names[kept].tolist())
    masks = found.masks[kept]
    regions = Regions.unchecked(
        found.item[kept],
        label,
        masks.box.astype(np.float64),
        masks=masks,
        area=masks.area,
        difficult=flags(told.difficult[kept]),
        crowd=flags(told.crowd[kept]),
        score=None if told.score is None else told.score[kept],
    )
    rows = np.flatnonzero(kept)
    regions = job.usable(regions, lambda row: found.place(rows[row]))
    # A picture whose mask cannot be read is no background.
    sources = (*files, *told.sources, *unlabelled, *filter(None, items.path[~usable]))
    return Dataset(replace(items, size=sizes), classes, regions, sources=sources).keep_items(usable)


def _mask_files(folder: Path) -> list[str]:
    """Cityscapes keeps pictures of classes and of colours beside those of instances."""
    files = files_below(folder, [".png"])
    return [file for file in files if file.lower().endswith("_instanceids.png")] or files


def _picture_stems(files: list[str], folder: Path) -> list[str]:
    """spanbox's own masks have their picture's whole name, whatever that ends in."""
    stems = [os.path.relpath(file, folder)[:-4] for file in files]
    is_own = any((above / MANIFEST).is_file() for above in folder.parents[:2])
    return stems if is_own or not all(map(_ENDING.search, stems)) else [_ENDING.sub("", stem) for stem in stems]
