"""Join data sets by class name."""

from collections.abc import Sequence
from dataclasses import replace

from spanbox.core.arrays import objects, offsets
from spanbox.core.dataset import Dataset, Items, split_role
from spanbox.core.errors import Note, StrPath, require, tally
from spanbox.core.options import with_help_of
from spanbox.core.regions import Regions
from spanbox.data.builder import Built, write_dataset
from spanbox.data.validation import case_twins
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions, WriteOptions
from spanbox.runtime.progress import Progress, silent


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
    """Write several data sets as one. Every image and region is kept; names and ids change only where they clash."""
    reading, writing = ReadOptions.among(locals()), WriteOptions.among(locals())
    return write_dataset(merged([read_dataset(part, reading) for part in data]), output, reading, writing)


def merged(parts: Sequence[Dataset]) -> Dataset:
    require(len(parts) >= 2, "a merge needs at least two data sets")
    require(len({part.axes for part in parts}) == 1, "boxes and spans cannot be merged")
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
    items = Items.join([part.items for part in parts])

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
    return replace(
        first, items=items, classes=classes, regions=regions, class_ids=class_ids, sources=sources, notes=tuple(notes)
    )
