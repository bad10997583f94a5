"""Put detections in the terms of their truth: its items, its classes and its pixels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import Dataset, Id
from spanbox.core.errors import Note, SpanboxError, StrPath, some, tally
from spanbox.core.options import with_help_of
from spanbox.core.regions import Regions, checked
from spanbox.formats.coco import category_ids
from spanbox.formats.loader import Data, read_dataset, read_detections
from spanbox.formats.options import PredOptions, ReadOptions
from spanbox.io.class_list import read_class_list
from spanbox.io.name_matcher import match_names
from spanbox.io.names import folded, stem
from spanbox.media.durations import in_seconds
from spanbox.media.headers import image_files
from spanbox.runtime.progress import Progress, silent


@with_help_of(ReadOptions, PredOptions)
def load_detections(
    data: Data,
    truth: Dataset,
    *,
    skip_unknown: bool = False,
    unnamed: bool = False,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Dataset:
    """Read detections, and name their items and classes as `truth` does.

    With `unnamed`, they are proposals, which need neither classes nor scores.
    """
    reading = ReadOptions.among(locals())
    if reading.media or durations:  # these say more of the truth's items
        truth = read_dataset(truth, ReadOptions(images=images, videos=videos, durations=durations, progress=progress))
    detections = data if isinstance(data, Dataset) else read_detections(data, reading, truth, unnamed=unnamed)
    if not detections.sources:  # made in memory, so no reader has seen it
        checked(detections.regions, lambda row: ("the detections", f"row {row}"))
    if detections.numbering == "ssn":
        return in_truth_units(detections, truth, skip_unknown=skip_unknown)
    if detections.source and not len(detections.regions):  # an empty file does not say how many axes it has
        detections = replace(detections, items=truth.items, regions=Regions.empty(truth.axes, score=np.empty(0)))
    aligned = align(detections, truth, classes=classes, skip_unknown=skip_unknown, named=not unnamed)
    return in_seconds(aligned, progress) if detections.unit == "frames" else aligned


def align(
    detections: Dataset,
    truth: Dataset,
    *,
    classes: StrPath | None = None,
    skip_unknown: bool = False,
    named: bool = True,
) -> Dataset:
    """The same detections with the truth's items, and its classes followed by any that only the detections have."""
    if detections.items is truth.items and detections.classes[: len(truth.classes)] == truth.classes:
        return detections
    if detections.axes != truth.axes:
        raise SpanboxError(f"holds {detections.nouns[1]}, but the truth holds {truth.nouns[1]}", detections.source)
    item_of = match_items(detections, truth)
    regions, notes = detections.regions, detections.notes
    unknown = detections.items.id[(item_of < 0) & (detections.regions_per_item() > 0)].tolist()
    if unknown and (not skip_unknown or (item_of < 0).all()):
        raise SpanboxError(
            f"{len(unknown):,} {truth.nouns[0]} with detections are not in the truth: {some(unknown)}. "
            f"The truth has {some(truth.items.id.tolist())}. --skip-unknown leaves such detections out",
            detections.source,
        )
    if unknown:
        regions = regions[item_of[regions.item] >= 0]
        notes += tally(f"{truth.nouns[0]} left out because the truth does not list them", unknown)

    names, guesses = _class_names(detections, truth, classes) if named else (detections.classes, ())
    all_classes = tuple(dict.fromkeys([*truth.classes, *names]))
    position = {name: label for label, name in enumerate(all_classes)}
    label_of = np.array([position[name] for name in names], np.int64)
    regions = replace(regions, item=item_of[regions.item], label=label_of[regions.label])
    if detections.unit == "shares":
        regions = regions.scaled(_sizes(truth, np.unique(regions.item)))
    return Dataset(
        truth.items,
        all_classes,
        regions,
        numbering=truth.numbering,
        format=detections.format,
        sources=detections.sources,
        notes=notes + guesses,
        unit=truth.unit,
    )


def in_truth_units(listed: Dataset, truth: Dataset, *, skip_unknown: bool = False) -> Dataset:
    """A proposal list's spans, whatever their unit, on the truth's videos and in its unit."""
    regions, rows = listed.regions, match_items(listed, truth)
    if "listed" in (listed.unit, truth.unit):
        lengths = np.append(truth.items.size[:, 0], 1)[rows]
        if not lengths.all():
            raise durations_needed(listed.items.id[lengths == 0].tolist(), truth)
        regions = regions.scaled(lengths / np.maximum(listed.items.size[:, 0], 1e-9))
    return align(replace(listed, regions=regions), truth, skip_unknown=skip_unknown, named=False)


def durations_needed(ids: list[Id], truth: Dataset) -> SpanboxError:
    return SpanboxError(f"the list is not in seconds, so {some(ids)} need durations; give --durations", truth.source)


def match_items(detections: Dataset, truth: Dataset) -> Ints:
    """The truth's row for each item of `detections`, or -1: by name, id or number, whichever finds the most."""
    ids, items = list(map(str, detections.items.id)), truth.items

    def by_id() -> Ints:
        row_of = {str(id_): row for row, id_ in enumerate(items.id)}
        return np.array([row_of.get(id_, -1) for id_ in ids], np.int64)

    def by_name() -> Ints:
        return match_names(detections.items.name.tolist(), items.name.tolist(), detections.source)

    def by_number() -> Ints:
        asked, offered = ([stem(name).lstrip("0") for name in names] for names in (ids, items.name))
        return match_names(asked, offered, detections.source)

    if detections.is_results and detections.numbering == truth.numbering == "coco":
        # An image id that is a number is no file name, however much `7` looks like `7.jpg`.
        ways = [by_id, by_name] if all(isinstance(id_, str) for id_ in detections.items.id) else [by_id]
    else:
        ways = [by_name, by_id, by_number] if truth.numbering == "coco" else [by_id, by_name, by_number]
    best = np.full(len(ids), -1)
    for way in ways:
        if (best < 0).any():
            best = max(best, way(), key=lambda rows: np.count_nonzero(rows >= 0))
    return best


def _class_names(
    detections: Dataset, truth: Dataset, classes: StrPath | None
) -> tuple[Sequence[str], tuple[Note, ...]]:
    """The name of each class of `found`, spelt as the truth spells it."""
    names: Sequence[str] = detections.classes
    notes: tuple[Note, ...] = ()
    numbers: Sequence[Id] | None = detections.class_ids if detections.is_results else None
    if numbers is None and all(name.isdecimal() for name in names) and not set(names) & set(truth.classes):
        numbers = list(map(int, names))
    if numbers:
        if classes is not None:
            named = {str(id_): name for id_, name in read_class_list(classes, 0 if 0 in numbers else 1).items()}
        elif truth.numbering == "coco" and truth.class_ids:
            named = dict(zip(map(str, truth.class_ids), truth.classes, strict=True))
        elif set(names) & set(truth.classes) or not all(isinstance(number, int) for number in numbers):
            named = {}
        elif truth.axes == 2 and set(numbers) <= set(ids := category_ids(truth)):
            named = dict(zip(map(str, ids), truth.classes, strict=True))
            notes = (Note(f"class {ids[0]} is taken to be {truth.classes[0]!r}, and so on; --classes names them"),)
        elif truth.class_ids and set(numbers) <= set(truth.class_ids):
            named = dict(zip(map(str, truth.class_ids), truth.classes, strict=True))
        else:
            raise SpanboxError(f"has class numbers ({some(numbers)}); name them with --classes FILE", detections.source)
        names = [named.get(str(number), str(number)) for number in numbers]
    uses = Counter(map(folded, truth.classes))
    spelling = {folded(name): name for name in truth.classes if uses[folded(name)] == 1}
    return [spelling.get(folded(name), name) for name in names], notes


def _sizes(truth: Dataset, needed: Ints) -> Floats:
    sizes, files = truth.items.size.copy(), image_files(truth.items)
    for row in needed[~sizes[needed].all(1)]:
        try:
            sizes[row] = files[row].header()[:2]
        except SpanboxError as error:
            cause = f"YOLO detections need the size of {truth.items.name[row]}, but {error}; give --images"
            raise SpanboxError(cause, truth.source) from error
    return sizes


def in_one_split(truth: Dataset, detections: Dataset, subset: str | None) -> tuple[Dataset, Dataset]:
    """Both in the named split, or in the only one that has detections."""
    if subset is None:
        if len(truth.splits) <= 1:
            return truth, detections
        named = set(truth.items.split[detections.regions_per_item() > 0])
        if len(named) != 1:
            raise truth.choose_a_split()
        keep = truth.items.split == (subset := named.pop())
        truth = truth.noting([Note(f"scoring the split {subset!r}, the only one with detections")])
    else:
        keep = truth.in_split(subset)
    if outside := int(detections.regions_per_item()[~keep].sum()):
        detections = detections.noting([Note(f"detections outside the split {subset!r}, left out", outside)])
    truth = truth.keep_items(keep)
    return truth, replace(detections.keep_items(keep), items=truth.items)
