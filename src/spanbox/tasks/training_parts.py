"""Which items of a data set train, and which validate."""

from dataclasses import replace

import numpy as np

from spanbox.core.dataset import Dataset, split_role
from spanbox.core.errors import Note, SpanboxError
from spanbox.core.results import counted
from spanbox.data.holdout import held_out, sampled, without_leaks
from spanbox.data.validation import clipped, ready
from spanbox.detectors.base import Kind
from spanbox.detectors.options import TrainOptions
from spanbox.features.manifest import with_video_lengths
from spanbox.formats.options import ReadOptions

_FEWEST_PER_CHECK, _MOST_PER_CHECK = 20, 200


def training_parts(
    dataset: Dataset, kind: Kind, subset: str | None, training: TrainOptions, reading: ReadOptions
) -> tuple[Dataset, Dataset | None]:
    """What trains, and what validates."""
    if dataset.axes != kind.axes:
        raise SpanboxError(f"holds {dataset.nouns[1]}, which the {kind.name} detector does not find", dataset.source)
    trains = dataset.in_training_split(subset)
    part = _usable(dataset.keep_items(trains), training, reading.skip_bad)
    if part.regions.ignored.all():
        raise SpanboxError(f"has no {dataset.nouns[1]} to train on", dataset.source)
    if not training.validate:
        return part, None
    validates = np.isin(dataset.items.split, [name for name in dataset.splits if split_role(name) == "val"]) & ~trains
    most = _items_per_check(training)
    if validates.any():
        validation = sampled(replace(dataset, notes=()).keep_items(validates), most)
        source = f"of the split {validation.items.split[0]!r}"
        try:
            validation = without_leaks(_usable(validation, training, skip_bad=True), part, training.progress)
        except SpanboxError as error:  # as when only the training pictures are at hand
            return part.noting([Note(f"the validation split cannot be used: {error}")]), None
        part = part.noting(validation.notes)
    elif kind.holds_out:
        # The same whatever the budget, or a longer run `--from` a shorter one would be scored on what that had learnt.
        held = held_out(part, _MOST_PER_CHECK, training.progress)
        part, validation, source = part.keep_items(~held), sampled(part.keep_items(held), most), "held out of training"
    else:
        return part, None
    if validation.regions.ignored.all():
        advice = "`spanbox data split` makes a validation split"
        return part.noting([Note(f"nothing is left to validate on, so the last weights are kept; {advice}")]), None
    sizes = counted(dict(zip(dataset.nouns, (len(validation.items), len(validation)), strict=True)))
    return part.noting([Note(f"validated on {sizes} {source}")]), validation


def _items_per_check(training: TrainOptions) -> int:
    """So many that the checks take a small part of the training's time."""
    by_time = _MOST_PER_CHECK if training.minutes is None else 20 * training.minutes
    by_steps = _MOST_PER_CHECK if training.steps is None else training.steps / 15
    return int(np.clip(min(by_time, by_steps), _FEWEST_PER_CHECK, _MOST_PER_CHECK))


def _usable(dataset: Dataset, training: TrainOptions, skip_bad: bool) -> Dataset:
    if dataset.items.are_videos:
        return clipped(with_video_lengths(dataset, training.features, training.progress))
    return ready(dataset, skip_bad=skip_bad, progress=training.progress)
