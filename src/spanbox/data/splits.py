"""Split a data set so that every class has its share, and no group is on two sides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Ints, objects, offsets
from spanbox.core.errors import Note, SpanboxError, StrPath, require, tally
from spanbox.core.options import with_help_of
from spanbox.data.builder import Built, write_dataset
from spanbox.data.duplicates import find_duplicates, links_by_key, named_groups
from spanbox.data.validation import inspected
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions, WriteOptions
from spanbox.runtime.outputs import check_output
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

    An image stays with its copies, its near copies, its augmented siblings and the rest of its `groups`.
    """
    reading, writing = ReadOptions.among(locals()), WriteOptions.among(locals())
    require(val >= 0 and test >= 0 and 0 < val + test < 1, "--val and --test are shares that add up to less than 1")
    dataset = read_dataset(data, reading)
    check_output(output, force=force, inputs=dataset.sources, folder=True)
    if not dataset.items.are_videos and any(dataset.items.path):
        dataset = inspected(dataset, skip_bad=skip_bad, progress=progress)
    items = dataset.items
    regions = dataset.regions
    noun = dataset.nouns[0]
    named = [] if groups is None else [links_by_key(named_groups(items.name.tolist(), groups))]
    group = find_duplicates(items, similar=near_copies, progress=progress).groups(*named)
    shares = {name: share for name, share in (("train", 1 - val - test), ("val", val), ("test", test)) if share}
    side = stratify(group, regions.item, regions.label, list(shares.values()), seed)

    sizes = np.bincount(side, minlength=len(shares))
    largest = int(np.bincount(group).max(initial=0))
    if not sizes.all():
        raise SpanboxError(
            f"{len(items):,} {noun} in {group.max(initial=-1) + 1:,} groups that must stay together (the largest "
            f"has {largest:,}) leave a split empty; --no-near-copies parts images that only look alike",
            dataset.source,
        )
    notes = [Note(", ".join(f"{name}: {size:,} {noun}" for name, size in zip(shares, sizes, strict=True)))]
    if largest > 1:
        notes.append(Note(f"{noun} kept with their copies or group", int((np.bincount(group)[group] > 1).sum())))
    if any(dataset.splits):
        notes.append(Note("the splits that the data had are replaced"))
    for position, name in enumerate(shares):
        absent = np.setdiff1d(regions.label, regions.label[side[regions.item] == position])
        notes += tally(f"classes too rare to appear in {name}", (dataset.classes[label] for label in absent))
    dataset = replace(dataset, items=replace(items, split=objects(shares)[side]))
    return write_dataset(dataset.noting(notes), output, reading, writing)


def stratify(group: Ints, item: Ints, label: Ints, shares: Sequence[float], seed: int) -> Ints:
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
    order = np.lexsort([np.random.default_rng(seed % 2**64).random(count), rarest, -np.bincount(group)])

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
