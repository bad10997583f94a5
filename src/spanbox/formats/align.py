"""Put detections in the terms of their truth: its items, its classes and its pixels."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import Dataset, Id
from spanbox.core.errors import Note, SpanboxError, StrPath, some, tally
from spanbox.formats.class_list import read_class_list
from spanbox.formats.coco import category_ids
from spanbox.media.headers import image_files
from spanbox.media.names import folded, stem, video_key


def align(
    found: Dataset, truth: Dataset, *, classes: StrPath | None = None, skip_unknown: bool = False, named: bool = True
) -> Dataset:
    """The same detections with the truth's items, and its classes followed by any that only the detections have."""
    if found.items is truth.items and found.classes[: len(truth.classes)] == truth.classes:
        return found
    if found.axes != truth.axes:
        raise SpanboxError(f"holds {found.nouns[1]}, but the truth holds {truth.nouns[1]}", found.source)
    item_of = match_items(found, truth)
    regions, notes = found.regions, found.notes
    unknown = found.items.id[(item_of < 0) & (found.regions_per_item() > 0)].tolist()
    if unknown and (not skip_unknown or (item_of < 0).all()):
        raise SpanboxError(
            f"{len(unknown):,} {truth.nouns[0]} with detections are not in the truth: {some(unknown)}. "
            f"The truth has {some(truth.items.id.tolist())}. --skip-unknown leaves such detections out",
            found.source,
        )
    if unknown:
        regions = regions[item_of[regions.item] >= 0]
        notes += tally(f"{truth.nouns[0]} left out because the truth does not list them", unknown)

    names, guesses = _class_names(found, truth, classes) if named else (found.classes, ())
    all_classes = tuple(dict.fromkeys([*truth.classes, *names]))
    position = {name: label for label, name in enumerate(all_classes)}
    label_of = np.array([position[name] for name in names], np.int64)
    regions = replace(regions, item=item_of[regions.item], label=label_of[regions.label])
    if found.unit == "shares":
        regions = regions.scaled(_sizes(truth, np.unique(regions.item)))
    return Dataset(
        truth.items,
        all_classes,
        regions,
        numbering=truth.numbering,
        format=found.format,
        sources=found.sources,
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


def match_items(found: Dataset, truth: Dataset) -> Ints:
    """The truth's row for each item of `found`, or -1, by the one way of naming that finds the most."""
    ids = list(map(str, found.items.id))
    names = found.items.name.tolist()
    true_ids = list(map(str, truth.items.id))
    true_names = truth.items.name.tolist()
    by_id = [(str, ids, true_ids)]
    by_name: list[tuple[Callable[[str], str], list[str], list[str]]] = [
        (simplify, names, true_names) for simplify in (str, stem, lambda name: folded(video_key(name)))
    ]
    by_number = [(lambda name: stem(name).lstrip("0"), ids, true_names)]
    if found.is_results and found.numbering == truth.numbering == "coco":
        # An image id that is a number is no file name, however much `7` looks like `7.jpg`.
        ways = by_id + by_name * all(isinstance(id_, str) for id_ in found.items.id)
    else:
        ways = by_name + by_id + by_number if truth.numbering == "coco" else by_id + by_name + by_number
    best = np.full(len(ids), -1)
    for simplify, asked, offered in ways:
        keys = list(map(simplify, offered))
        uses = Counter(keys)
        row_of = {key: row for row, key in enumerate(keys) if uses[key] == 1}
        rows = np.array([row_of.get(simplify(key), -1) for key in asked], np.int64)
        if (rows >= 0).sum() > (best >= 0).sum():
            best = rows
        if (best >= 0).all():
            break
    return best


def _class_names(found: Dataset, truth: Dataset, classes: StrPath | None) -> tuple[Sequence[str], tuple[Note, ...]]:
    """The name of each class of `found`, spelt as the truth spells it."""
    names: Sequence[str] = found.classes
    notes: tuple[Note, ...] = ()
    numbers: Sequence[Id] | None = found.class_ids if found.is_results else None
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
            raise SpanboxError(f"has class numbers ({some(numbers)}); name them with --classes FILE", found.source)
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
