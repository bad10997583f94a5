"""Make a `.vec` file from a folder for each class, an `.npz` file or a data set's boxes."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spanbox.boost.forest import normalised
from spanbox.boost.holdout import groups_of, sample_groups
from spanbox.boost.model import STD_LIMIT, USUAL_STD
from spanbox.boost.samples import Samples, Size, fitted, load_samples, parse_size, require_labels
from spanbox.boost.vec_file import LABEL_BYTES, write_vec
from spanbox.core.arrays import Ints, Pixels
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, require, some
from spanbox.core.iou import best_iou
from spanbox.core.options import with_help_of
from spanbox.core.regions import Regions
from spanbox.core.results import Written
from spanbox.data.duplicates import find_duplicates, links_by_key, named_groups
from spanbox.data.validation import ready
from spanbox.formats.loader import read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.formats.recognition import is_bare
from spanbox.media.headers import image_files
from spanbox.runtime.outputs import check_output, claimed
from spanbox.runtime.progress import Progress, silent
from spanbox.runtime.workers import in_threads

_BACKGROUND = "(background)"


@with_help_of(ReadOptions)
def pack(
    data: StrPath,
    output: StrPath,
    *,
    positive: str,
    size: str | Size = "20x20",
    std: int = USUAL_STD,
    groups: StrPath | None = None,
    train_share: float = 0.8,
    seed: int = 0,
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
) -> Written:
    """Write `positive` as class 1 and all else as class 0, normalised to mean 128 and `std` (0 for no change).

    A `.vec` file is split without shuffling, so the classes are interleaved, and copies and `groups` stay together
    on one side of `train_share`.
    """
    reading = ReadOptions.among(locals())
    require(0 <= std <= STD_LIMIT, f"--std must be from 0 to {STD_LIMIT}")
    require(0 < train_share <= 1, "--train-share must be above 0 and at most 1")
    with claimed(output, force=force, inputs=[data, groups]):
        shape = parse_size(size)
        assert shape is not None
        if is_bare(Path(data), (".npz", ".vec"), format):
            reading.require_only(["skip_bad"], "pictures without boxes")
            samples = load_samples(data, shape, skip_bad=skip_bad, progress=progress)
            named = groups_of(samples, groups)
        else:
            dataset = ready(read_dataset(data, reading), skip_bad=skip_bad, progress=progress)
            check_output(output, force=force, inputs=dataset.files)
            samples = _boxes(dataset, shape, groups, seed, progress)
            named = samples.groups
        names = list(map(str, samples.classes))
        own_labels = require_labels(samples, data)
        if positive not in names:
            raise SpanboxError(f"has no class {positive!r}; its classes are {some(names)}", data)
        labels = (own_labels == names.index(positive)).astype(np.int64)
        require(labels.any() and not labels.all(), f"a .vec file needs samples of {positive!r} and of something else")
        order, clean_cut = _interleaved(labels, sample_groups(samples.images, named), train_share, seed)
        write_vec(output, normalised(samples.images[order], std), labels[order])

    others = some([names[label] for label in np.unique(own_labels[labels == 0])])
    summary = (
        f"{len(labels):,} samples of {shape[0]} x {shape[1]}\n"
        f"byte {LABEL_BYTES[1]} (class 1): {positive!r}, {labels.sum():,} samples\n"
        f"byte {LABEL_BYTES[0]} (class 0): {others}, {len(labels) - labels.sum():,} samples"
    )
    notes = samples.notes
    if clean_cut != math.floor(len(labels) * train_share):
        share = (clean_cut + 0.5) / len(labels)
        notes += (Note(f"no order keeps the groups whole at {train_share:g}; train with a share of {share:.7f}"),)
    return Written(str(output), summary, notes)


def _interleaved(labels: Ints, group: Ints, share: float, seed: int) -> tuple[Ints, int]:
    """An order of whole groups that spreads both classes evenly, and its last group boundary within the share."""
    sizes = np.bincount(group)
    random = np.random.default_rng(seed % 2**64)
    side = np.bincount(group, labels) * 2 > sizes
    cut = math.floor(len(labels) * share)
    best: tuple[int, Ints] = (-1, sizes)
    for _ in range(100):
        shuffled = random.permutation(len(sizes))
        place = np.empty(len(sizes))
        for members in (shuffled[side[shuffled]], shuffled[~side[shuffled]]):
            place[members] = (np.cumsum(sizes[members]) - sizes[members] / 2) / max(int(sizes[members].sum()), 1)
        order = np.argsort(place)
        late = np.ones(len(sizes), bool)
        filled = 0
        for next_, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
            if filled + size <= cut:
                late[next_], filled = False, filled + size
        best = max(best, (filled, np.lexsort([group, place[group], late[group]])), key=lambda tried: tried[0])
        if filled == cut:
            break
    return best[1], best[0]


def _boxes(dataset: Dataset, size: Size, groups: StrPath | None, seed: int, progress: Progress) -> Samples:
    """A sample for each box. Where there is only one class, empty places are the other."""
    from spanbox.media.pixels import load_pixels

    items = dataset.items
    regions = dataset.regions[~dataset.regions.ignored]
    classes = dataset.classes
    if len(np.unique(regions.label)) == 1:
        tries = regions[np.arange(len(regions)).repeat(8)]
        low = np.random.default_rng(seed % 2**64).random(tries.low.shape) * (items.size[tries.item] - tries.size)
        tries = Regions(tries.item, np.full(len(tries), len(classes)), low, low + tries.size)
        empty = tries[best_iou(tries, dataset.regions)[1] < 0.1]
        regions = Regions.join([regions, empty[:: max(len(empty) // len(regions), 1)]])
        classes = (*classes, _BACKGROUND)
    regions, starts = regions.by_item(len(items))
    files = image_files(items)
    corners = np.hstack([np.floor(regions.low + 1e-6), np.ceil(regions.high - 1e-6)]).astype(int)

    def crops(item: int) -> Pixels:
        grey = load_pixels(files[item], items.name[item], grey=True)
        boxes = corners[starts[item] : starts[item + 1]]
        return fitted([grey[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)] for x1, y1, x2, y2 in boxes], size)

    used = np.unique(regions.item).tolist()
    require(used, "the data set has no boxes")
    images = np.concatenate(list(in_threads(crops, used, "Cutting out boxes", progress)))
    named = [] if groups is None else [links_by_key(named_groups(items.name.tolist(), groups))]
    group = find_duplicates(items, progress=progress).groups(*named)
    return Samples("pictures", images, regions.label, classes, groups=group[regions.item], notes=dataset.notes)
