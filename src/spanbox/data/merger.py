"""Join data sets by class name."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from spanbox.core.arrays import Ints, objects, offsets, owners
from spanbox.core.dataset import Dataset, Items, split_role
from spanbox.core.errors import Note, StrPath, require, tally
from spanbox.core.options import with_help_of
from spanbox.core.regions import Regions
from spanbox.data.builder import Built, write_dataset
from spanbox.data.duplicates import find_duplicates
from spanbox.data.keypoint_layouts import with_one_layout
from spanbox.data.merged_fields import joined_fields, renumbered_licences
from spanbox.data.output_checks import claimed_for, refuse_losing_pictures
from spanbox.data.validation import case_twins, inspected
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions, WriteOptions
from spanbox.formats.splits import split_of_path
from spanbox.runtime.progress import Progress, silent

_GUARD = {"": 0, "train": 1, "val": 3, "test": 4}  # a split of any other name ranks between training and validation


@with_help_of(WriteOptions, ReadOptions)
def merge(
    data: Sequence[Data],
    output: StrPath,
    *,
    to: str | None = None,
    labels_only: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    force: bool = False,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Built:
    """Write several data sets as one. Every image and region is kept; names and ids change only where they clash.

    An image whose copy another data set scores is written with no split, so that the merge makes no leak.
    """
    reading, writing = ReadOptions.among(locals()), WriteOptions.among(locals())
    parts = _with_splits_of_paths([read_dataset(part, reading, in_frames=True) for part in data])
    dataset = merged(parts)
    with claimed_for(dataset, output, force=force, folder=True):
        refuse_losing_pictures(output, dataset)
        if sum(map(bool, dataset.splits)) > 1:
            if labels_only:
                parts = [part.forgetting("path") for part in parts]
            elif not dataset.items.are_videos and any(dataset.items.path):
                parts = [inspected(part, skip_bad=skip_bad, progress=progress) for part in parts]
            dataset = _without_leaks(merged(parts), owners([len(part.items) for part in parts]), progress)
        return write_dataset(dataset, output, reading, writing)


def _with_splits_of_paths(parts: list[Dataset]) -> list[Dataset]:
    """A part without splits, such as `export/valid` or `instances_val2017.json`, is in the one that it is named for."""
    return [
        part
        if any(part.splits) or not part.source
        else part.with_splits([split_of_path(part.source)] * len(part.items))
        for part in parts
    ]


def _without_leaks(dataset: Dataset, part: Ints, progress: Progress) -> Dataset:
    """Take out of its split what another part has in a more guarded one. `part` is each item's data set."""
    items, noun = dataset.items, dataset.nouns[0]
    duplicates = find_duplicates(items, progress=progress)
    group = duplicates.groups()
    guard = np.array([_GUARD.get(split_role(split), _GUARD["val"] - 1) for split in items.split])
    leaking = np.zeros(len(items), bool)
    for own, level in product(np.unique(part), np.unique(guard)):
        scored, lower = (part == own) & (guard == level), (guard > 0) & (guard < level)
        # Where a part trains on other stretches of a video that it scores, only neighbouring frames leak.
        whole = np.setdiff1d(group[scored], group[lower & (part == own)])
        leaking |= lower & (part != own) & (duplicates.beside(scored) | np.isin(group, whole))
    text = f"{noun} written with no split, since another data set scores a copy, a sibling or a frame of their video"
    notes = tally(text, (f"{items.name[row]} of data set {part[row] + 1}" for row in np.flatnonzero(leaking)))
    if not (items.are_videos or any(items.path)):
        notes += (Note("no image was opened, so copies in two splits were not looked for; `data check` finds them"),)
    items = replace(items, split=np.where(leaking, "", items.split))
    return replace(dataset, items=items).noting((*notes, *duplicates.leaks(items)))


def merged(parts: Sequence[Dataset]) -> Dataset:
    require(len(parts) >= 2, "a merge needs at least two data sets")
    require(len({part.axes for part in parts}) == 1, "boxes and spans cannot be merged")
    require(len({part.in_frames for part in parts}) == 1, "boxes in images and boxes in videos cannot be merged")
    parts = with_one_layout(parts, {})
    first = parts[0]
    notes = [note for part in parts for note in part.notes]
    classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
    starts = offsets([len(part.items) for part in parts])
    regions = Regions.join(
        [
            replace(part.with_classes(classes).regions, item=part.regions.item + start)
            for part, start in zip(parts, starts, strict=False)
        ]
    )
    licences, licensed, licence_notes = renumbered_licences(parts)
    about, conflicts = joined_fields(parts)
    notes += licence_notes + conflicts
    items = Items.join(licensed)

    # `valid` joins `val`. Beside a training split, data without splits is training data.
    spelling = {split_role(split): split for part in reversed(parts) for split in part.splits}
    unsplit = [part.splits == [""] for part in parts for _ in range(len(part.items))]
    if "train" in spelling and any(unsplit):
        notes.append(Note(f"{first.nouns[0]} of data sets without splits, added to the training split", sum(unsplit)))
    splits = (
        spelling.get("train" if loose else split_role(s), "") for s, loose in zip(items.split, unsplit, strict=True)
    )

    ids, taken = items.id.tolist(), set()
    highest = max((id_ for id_ in ids if isinstance(id_, int)), default=0)
    numeric = first.numbering == "coco" and all(isinstance(id_, int) for id_ in first.items.id)
    changed = []
    for row, id_ in enumerate(ids):
        number = 1
        while str(ids[row]) in taken or (numeric and isinstance(ids[row], str)):
            number, highest = number + 1, highest + 1
            ids[row] = highest if numeric else f"{id_}-{number}"
        taken.add(str(ids[row]))
        if ids[row] != id_:
            changed.append(f"{id_} -> {ids[row]}")
    notes += tally("ids changed, since they clash", changed)
    notes += case_twins(classes)

    class_ids = None
    if first.class_ids and all(isinstance(id_, int) for id_ in first.class_ids):
        top = max(map(int, first.class_ids))
        class_ids = (*first.class_ids, *range(top + 1, top + 1 + len(classes) - len(first.classes)))
    items = replace(items, id=objects(ids), split=objects(splits))
    sources = tuple(source for part in parts for source in part.sources)
    extra = about | ({"licenses": licences} if licences else {})
    joined = replace(first, items=items, classes=classes, regions=regions, class_ids=class_ids)
    return replace(joined, sources=sources, notes=tuple(notes), extra=extra or None)
