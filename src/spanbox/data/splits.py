"""Split a data set so that every class has its share, and no group is on two sides."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, objects, offsets
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, require, tally
from spanbox.core.options import with_help_of
from spanbox.core.results import counted
from spanbox.data.builder import Built, write_dataset
from spanbox.data.duplicates import Duplicates, find_duplicates, links_by_key, named_groups
from spanbox.data.links import group_sizes
from spanbox.data.output_checks import claimed_for, refuse_losing_pictures
from spanbox.data.sequences import SHORTEST_SEQUENCE, by_links, by_number, stretches
from spanbox.data.validation import inspected
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions, WriteOptions
from spanbox.runtime.progress import Progress, silent


@with_help_of(WriteOptions, ReadOptions)
def split(
    data: Data,
    output: StrPath,
    *,
    val: float = 0.1,
    test: float = 0.2,
    seed: int = 0,
    groups: StrPath | None = None,
    near_copies: bool = True,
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
    """Write a data set with the splits `train`, `val` and `test`.

    An image stays with its copies and crops, the other frames of its video, its augmented siblings and the rest of
    its `groups`. Videos that are too few to fill the splits are cut into stretches, with gaps that are in no split.
    """
    reading, writing = ReadOptions.among(locals()), WriteOptions.among(locals())
    require(val >= 0 and test >= 0 and 0 < val + test < 1, "--val and --test are shares that add up to less than 1")
    dataset = read_dataset(data, reading, in_frames=True)
    if groups is not None and Path(groups).is_file():
        dataset = replace(dataset, sources=(*dataset.sources, str(groups)))
    shares = {name: share for name, share in (("train", 1 - val - test), ("val", val), ("test", test)) if share}
    with claimed_for(dataset, output, force=force, folder=True):
        refuse_losing_pictures(output, dataset)
        if not dataset.items.are_videos and any(dataset.items.path):
            dataset = inspected(dataset, skip_bad=skip_bad, progress=progress)
        dataset = _with_new_splits(dataset, shares, seed, groups, near_copies, progress)
        return write_dataset(dataset, output, reading, writing)


def folds(
    dataset: Dataset, count: int, seed: int, groups: StrPath | None, progress: Progress
) -> list[tuple[Mask, Mask]]:
    """For each fold its items, and those that a model may learn from without seeing them or their copies."""
    named = _named_links(dataset, groups)
    duplicates = find_duplicates(dataset.items, progress=progress)
    side, _, _ = _sides(dataset, duplicates, named, [1 / count] * count, seed)
    source, parts = duplicates.sources(*named), []
    # The frames in the gaps between stretches are judged too, each with the fold before it.
    side = side[np.maximum.accumulate(np.where(side >= 0, np.arange(len(side)), (side >= 0).argmax()))]
    for fold in np.unique(side):
        held = side == fold
        training = ~duplicates.beside(held) & ~np.isin(source, source[held])
        if not dataset.regions_per_item(~dataset.regions.ignored)[training].any():
            cause = f"has too few labelled {dataset.nouns[0]} that are no copies of each other to train in folds"
            raise SpanboxError(f"{cause}; give the detections of a model that has not seen them", dataset.source)
        parts.append((held, training))
    return parts


def _with_new_splits(
    dataset: Dataset, shares: dict[str, float], seed: int, groups: StrPath | None, near_copies: bool, progress: Progress
) -> Dataset:
    items = dataset.items
    regions = dataset.regions
    noun = dataset.nouns[0]
    named = _named_links(dataset, groups)
    duplicates = find_duplicates(items, similar=near_copies, progress=progress)
    side, group, remarks = _sides(dataset, duplicates, named, list(shares.values()), seed)

    sizes = np.bincount(side[side >= 0], minlength=len(shares)).tolist()
    largest = int(np.bincount(group).max(initial=0))
    if not all(sizes):
        raise SpanboxError(
            f"{len(items):,} {noun} in {group.max(initial=-1) + 1:,} groups that must stay together (the largest "
            f"has {largest:,}) leave a split empty; --no-near-copies parts images that only look alike",
            dataset.source,
        )
    notes = [Note(", ".join(f"{name}: {counted({noun: size})}" for name, size in zip(shares, sizes, strict=True)))]
    if together := int((group_sizes(group) > 1).sum()):
        notes.append(Note(f"{noun} kept with their copies, their video or their group", together))
    notes += remarks
    if any(dataset.splits):
        notes.append(Note("the splits that the data had are replaced"))
    for position, name in enumerate(shares):
        absent = np.setdiff1d(regions.label, regions.label[side[regions.item] == position])
        notes += tally(f"classes too rare to appear in {name}", (dataset.classes[label] for label in absent))
    return replace(dataset, items=replace(items, split=objects([*shares, ""])[side])).noting(notes)


def _named_links(dataset: Dataset, groups: StrPath | None) -> list[Ints]:
    return [] if groups is None else [links_by_key(named_groups(dataset.items.name.tolist(), groups))]


def _sides(
    dataset: Dataset, duplicates: Duplicates, named: list[Ints], shares: list[float], seed: int
) -> tuple[Ints, Ints, list[Note]]:
    """Each item's side or -1, the groups that stayed whole, and what had to be parted to fill every side."""
    notes: list[Note] = []
    group = duplicates.groups(*named)
    side = _whole_groups(dataset, group, shares, seed)
    if _surplus(side, shares).min() >= 0:
        return side, group, notes

    # Several videos may show one scene. The user's groups tell them apart, or else their names do.
    first, second = duplicates.video[duplicates.looks.T]
    within_videos = duplicates.looks[(first == second) | (first < 0) | (second < 0)]
    scene, group = group, duplicates.sources(duplicates.close, *(named or [within_videos]))
    if group.max(initial=0) > scene.max(initial=0):
        side = _whole_groups(dataset, group, shares, seed)
        notes.append(Note("there are too few scenes to fill the splits, so one scene may be in several"))
    if _surplus(side, shares).min() >= 0:
        return side, group, notes

    # Without names that order them, near-identical frames may well be neighbours.
    unit = duplicates.sources(duplicates.similar[(duplicates.video[duplicates.similar] < 0).any(1)], *named)
    units_in_group = np.bincount(group[np.unique(unit, return_index=True)[1]])
    too_long = (units_in_group >= SHORTEST_SEQUENCE) & (np.bincount(group) > min(shares) * len(group))
    cut = too_long[group]
    if not cut.any():
        return side, group, notes
    side[~cut] = _whole_groups(dataset.keep_items(~cut), np.unique(group[~cut], return_inverse=True)[1], shares, seed)
    for sequence in np.flatnonzero(too_long):
        rows, remarks = _in_time(np.flatnonzero(group == sequence), dataset, duplicates)
        notes += remarks
        side[rows] = _stretches_of_units(unit[rows], shares)
    for later in range(len(shares) - 1, 0, -1):  # where a gap is too narrow, the side that trains gives way
        side[duplicates.beside(side == later) & (side < later)] = -1
    text = "long sequences, cut into stretches with gaps between them (--groups names what must stay together)"
    notes.append(Note(text, int(too_long.sum())))
    notes += tally("frames in the gaps, written with no split", dataset.items.name[side < 0])
    return side, np.unique(np.where(cut, -1 - unit, group), return_inverse=True)[1], notes


def _whole_groups(dataset: Dataset, group: Ints, shares: list[float], seed: int) -> Ints:
    """`stratify`, after which a side that is short takes a group from the largest, if that one can spare it."""
    drawn = partial(stratify, group, dataset.regions.item, dataset.regions.label, shares, seed)
    side = drawn()
    if _starved_classes(dataset, side, shares):  # as when an image with many boxes came last
        side = min(side, drawn(crowded_first=True), key=lambda own: _starved_classes(dataset, own, shares))
    for short in np.flatnonzero(_surplus(side, shares) < 0):
        surplus = _surplus(side, shares)
        spare = np.unique(group[side == surplus.argmax()])
        sizes = np.bincount(group)[spare]
        fits = (sizes >= -surplus[short]) & (sizes <= surplus.max())
        if fits.any():
            side[group == spare[fits][sizes[fits].argmin()]] = short
    return side


def _starved_classes(dataset: Dataset, side: Ints, shares: list[float]) -> int:
    """How often a side has at most half its share of a class that is not rare."""
    wanted = np.outer(dataset.regions_per_class(), shares).ravel()
    got = np.bincount(dataset.regions.label * len(shares) + side[dataset.regions.item], minlength=len(wanted))
    return int(np.count_nonzero((got <= wanted / 2) & (wanted >= 5)))


def _surplus(side: Ints, shares: list[float]) -> Floats:
    """How many items each side has beyond half of its share."""
    return np.asarray(np.bincount(side, minlength=len(shares)) - np.multiply(shares, len(side) / 2))


def _in_time(rows: Ints, dataset: Dataset, duplicates: Duplicates) -> tuple[Ints, list[Note]]:
    """A sequence's rows in the order of their names, or as listed if their best matches bear that out, or by looks."""

    def own(links: Ints) -> Ints:
        return np.searchsorted(rows, links[np.isin(links, rows).all(1)])

    if (duplicates.video[rows] >= 0).mean() >= 0.5:
        return rows[by_number(dataset.items.name[rows].tolist())], []
    first, second = own(duplicates.close).T
    beside_a_match = len(np.unique(np.minimum(first, second)[np.abs(first - second) == 1]))
    by_chance = 2 * len(first) / len(rows)
    if beside_a_match > 3 * by_chance:
        return rows, []
    text = "frames whose names and order do not tell their time, cut by looks, so neighbours may be parted"
    return rows[by_links(len(rows), own(duplicates.looks))], [Note(text, len(rows))]


def _stretches_of_units(unit: Ints, shares: list[float]) -> Ints:
    """`stretches`, in which a unit's frames go where its first is. One that could fill a side goes to the front."""
    _, first, position, sizes = np.unique(unit, return_index=True, return_inverse=True, return_counts=True)
    place = (first - len(unit) * (sizes > max(min(shares) * len(unit) / 2, 1)))[position]
    side = stretches(len(unit), shares)[np.searchsorted(np.sort(place), place)]
    padded = np.pad(side, 1, constant_values=-1)
    return np.where(np.maximum(padded[:-2], padded[2:]) > side, -1, side)  # a frame that moved gets its own gap


def stratify(
    group: Ints, item: Ints, label: Ints, shares: Sequence[float], seed: int, *, crowded_first: bool = False
) -> Ints:
    """Each item's side. Large groups and rare classes go first, each to the side that is furthest behind."""
    count = int(group.max(initial=-1)) + 1
    classes = int(label.max(initial=-1)) + 1
    # The number of items is balanced as one more class, which every group has.
    cells = np.concatenate([group[item] * (classes + 1) + label, group * (classes + 1) + classes])
    cells, amount = np.unique(cells, return_counts=True)
    owner, column = np.divmod(cells, classes + 1)
    totals = np.bincount(column, amount, classes + 1)
    starts = offsets(np.bincount(owner, minlength=count))
    urgency = amount / totals[column] * np.where(column == classes, max(classes, 2), 1)
    rarest = np.minimum.reduceat(totals[column], starts[:-1]) if count else np.empty(0)
    weight = np.maximum(np.bincount(group), np.bincount(group[item], minlength=count) * crowded_first)
    order = np.lexsort([np.random.default_rng(seed % 2**64).random(count), rarest, -weight])

    behind = np.zeros((classes + 1, len(shares)))
    side = np.zeros(count, np.int64)
    parts = np.array(shares)
    for next_ in order.tolist():
        rows = slice(starts[next_], starts[next_ + 1])
        owed = behind[column[rows]] + amount[rows, None] * parts
        side[next_] = chosen = (urgency[rows] @ owed).argmax()
        owed[:, chosen] -= amount[rows]
        behind[column[rows]] = owed
    return side[group]
