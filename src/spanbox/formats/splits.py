"""Splits that a data set states only by its files and folders, such as `valid/` or `instances_val2017.json`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import factorize, objects, offsets
from spanbox.core.dataset import SPLIT_ROLES, Dataset, Items, split_role
from spanbox.core.errors import Note, SpanboxError, StrPath
from spanbox.core.regions import Regions
from spanbox.formats.records import ReadJob, one_split_each
from spanbox.io.files import bare_name, kind_of, read_lines
from spanbox.io.name_matcher import match_names
from spanbox.io.names import shared_depth


def _names_a_split(word: str) -> bool:
    return split_role(word) in SPLIT_ROLES


def split_in_name(name: str) -> str:
    """The one word of a name that is a split's, as in `instances_val2017`, `valset` and `TrainData`; or nothing."""
    parts = (re.sub(r"(?i)(data)?(set)?$", "", word) for word in re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name))
    words = {word for word in parts if _names_a_split(word) or re.fullmatch(r"(?i)trainval\d*", word)}
    word = words.pop() if len(words) == 1 else ""
    return "train" if word.lower().startswith("trainval") or re.search("(?i)trainval", name) else word


def split_of_path(path: StrPath) -> str:
    """The split that a label file or a folder is named after, or else the folder that holds it."""
    path = Path(path).absolute()
    own = path.name if path.is_dir() else bare_name(path)
    holder = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    return split_in_name(own) or (holder.name if path.is_file() and _names_a_split(holder.name) else "")


def splits_by_folder(names: Sequence[str], least: int = 2) -> list[str]:
    """Each name's split by the folders in it, if there are at least so many different ones."""
    codes, folders = factorize([name.replace("\\", "/").rpartition("/")[0] for name in names])
    parts = [folder.split("/") for folder in folders]
    shared = shared_depth(parts) if least > 1 else 0
    named = split_in_name if least > 1 else lambda folder: folder * _names_a_split(folder)
    splits = [next(filter(None, map(named, own[shared:])), "") for own in parts]
    if len(set(filter(None, splits))) < least:
        return [""] * len(names)
    return list(objects(splits)[codes])


def usual_split_names(splits: Sequence[str]) -> dict[str, str]:
    """`train`, `val` and `test` for their other spellings, unless two splits would then be one."""
    roles = list(map(split_role, splits))
    return dict(zip(splits, roles if len(set(roles)) == len(roles) else splits, strict=True))


def split_folders_in(folder: Path) -> dict[str, Path]:
    """By their split; or by their whole names, if two are named after one."""
    folders = sorted(entry for entry in folder.iterdir() if split_in_name(entry.name) and entry.is_dir())
    by_split = {split_in_name(own.name): own for own in folders}
    return by_split if len(by_split) == len(folders) else {own.name: own for own in folders}


def stated_splits(fields: Mapping[str, Sequence[Any]]) -> tuple[str, list[str]] | None:
    """The field of any name that holds only splits, or that is a flag such as `is_valid`; and each row's split."""
    for name, values in fields.items():
        distinct = {str(value).lower() for value in values}
        flag = re.fullmatch(r"(?i)is[\W_]?(\w+)", name)
        if flag and _names_a_split(flag[1]) and distinct <= {"0", "1", "true", "false"}:
            own = split_role(flag[1])
            other = "test" if own == "train" else "train"
            return name, [own if str(value).lower() in ("1", "true") else other for value in values]
        if len(distinct - {""}) > 1 and all(map(_names_a_split, filter(None, distinct))):
            return name, list(map(str, values))
    return None


def with_listed_splits(dataset: Dataset, files: Sequence[str], job: ReadJob) -> Dataset:
    """Use those of the `files` that are named after a split and list the items, such as `autosplit_val.txt`.

    They become sources. Beside other splits that they contradict, they are an error.
    """
    listings: dict[str, list[tuple[int, str]]] = {}
    names = np.where(dataset.items.path != "", dataset.items.path, dataset.items.name).tolist()
    for file in files:
        if kind_of(file) == ".txt" and (split := split_in_name(bare_name(file))):
            with suppress(SpanboxError):
                rows = match_names([text for _, text in read_lines(file)], names, file)
                if 2 * np.count_nonzero(rows >= 0) > len(rows):
                    listings[file] = [(row, split) for row in rows[rows >= 0].tolist()]
    if len(listings) > 1:  # the sum of two others says nothing new
        listings = {file: [] if "trainval" in bare_name(file).lower() else own for file, own in listings.items()}
    if not listings:
        return dataset
    entries = [entry for own in listings.values() for entry in own]
    if len(dataset.splits) > 1:
        if any(split_role(dataset.items.split[row]) != split_role(split) for row, split in entries):
            job.skip("lists of splits that contradict the labels' own; move them", list(listings), dataset.source)
    elif len(listings) == 1 and split_role(entries[0][1]) != "train":  # what is not held out is for training
        dataset = dataset.with_splits([own or "train" for own in one_split_each(dataset.items.name, entries, job)])
    else:
        dataset = dataset.with_splits(one_split_each(dataset.items.name, entries, job))
    return replace(dataset, sources=(*dataset.sources, *listings))


def joined_splits(parts: Mapping[str, Dataset]) -> Dataset:
    """One data set from one for each split. Ids stay, so they may repeat between the splits."""
    first, *_ = datasets = list(parts.values())
    if len(kinds := sorted({part.holds for part in datasets})) > 1:
        raise SpanboxError(f"holds both {kinds[0]} and {kinds[1]}; name one file", first.source)
    classes = tuple(dict.fromkeys(name for part in datasets for name in part.classes))
    numbers = {pair for part in datasets for pair in zip(part.classes, part.class_ids or (), strict=False)}
    agree = len(numbers) == len(classes) == len({id_ for _, id_ in numbers})
    if agree:
        classes = tuple(name for name, _ in sorted(numbers, key=lambda pair: (isinstance(pair[1], str), pair[1])))
    elif not numbers:
        classes = tuple(sorted(classes))
    starts = offsets([len(part.items) for part in datasets])
    regions = [
        replace(part.with_classes(classes).regions, item=part.regions.item + start)
        for part, start in zip(datasets, starts, strict=False)
    ]
    items = [part.with_splits([own or split for own in part.items.split]).items for split, part in parts.items()]
    licences = [(part.extra or {}).get("licenses") for part in datasets]
    if any(own and own != licences[0] for own in licences):
        raise SpanboxError("its splits list different licences; join them with `spanbox data merge`", first.source)
    differing = [Note("the splits number their classes differently, so the classes get new numbers")]
    categories = {k: v for part in reversed(datasets) for k, v in (part.extra or {}).get("categories", {}).items()}
    about = {key: value for part in reversed(datasets) for key, value in (part.extra or {}).items()}
    return replace(
        first,
        items=Items.join(items),
        classes=classes,
        regions=Regions.join(regions),
        class_ids=tuple(map(dict(numbers).__getitem__, classes)) if agree else None,
        sources=tuple(source for part in datasets for source in part.sources),
        notes=(
            *dict.fromkeys(note for part in datasets for note in part.notes),
            *(differing if numbers and not agree else ()),
        ),
        extra=about | ({"categories": categories} if categories else {}) or None,
    )
