"""The validation data of a training: its validation split, or else a few groups of the training pictures."""

import numpy as np

from spanbox.core.arrays import Floats, Mask
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import tally
from spanbox.data.duplicates import find_duplicates
from spanbox.runtime.digests import digest
from spanbox.runtime.progress import Progress

_SHARE, _LARGEST_SHARE = 0.06, 0.2  # of the groups that are held out; and of the pictures, which large groups fill
_FEWEST_GROUPS = 3
_GROUPS_TO_SPARE_THEM = 15


def held_out(dataset: Dataset, most: int, progress: Progress) -> Mask:
    """Up to about `most` pictures, with their copies, crops and frames. None, where the data has too few groups.

    Their content picks them, and no seed. So a model that goes on with more data is not scored on what it has learnt.
    """
    duplicates = find_duplicates(dataset.items, progress=progress)
    group = duplicates.groups()
    sizes = np.bincount(group)
    held = np.zeros(len(sizes), bool)
    if len(sizes) < _GROUPS_TO_SPARE_THEM:
        return held[group]
    by_content = np.argsort(duplicates.digests)  # so that the order of a group's pictures does not matter
    first = by_content[np.unique(group[by_content], return_index=True)[1]]
    lots = _lots([duplicates.digests[item] for item in first])
    regions = dataset.regions[~dataset.regions.ignored]
    owner, spare = group[regions.item], np.bincount(regions.label, minlength=len(dataset.classes)) // 2
    room = _LARGEST_SHARE * len(group)
    for candidate in lots.argsort():
        if held.sum() >= _FEWEST_GROUPS and (lots[candidate] > _SHARE or sizes[held].sum() >= most):
            break
        objects = np.bincount(regions.label[owner == candidate], minlength=len(spare))
        if sizes[candidate] <= room and (objects <= spare).all():  # a rare class keeps half of its examples
            held[candidate] = True
            room, spare = room - sizes[candidate], spare - objects
    return held[group]


def sampled(validation: Dataset, most: int) -> Dataset:
    """At most `most` items, the same in every run."""
    lots = _lots(validation.items.name.tolist())
    return validation.keep_items(lots.argsort().argsort() < most)


def without_leaks(validation: Dataset, training: Dataset, progress: Progress) -> Dataset:
    """Copies of training pictures would flatter the score, and the thresholds with it."""
    items = Items.join([training.items, validation.items])
    trains = np.arange(len(items)) < len(training.items)
    leaks = find_duplicates(items, progress=progress).beside(trains)[~trains]
    text = f"validation {validation.nouns[0]} with a copy or neighbour in training, not scored"
    return validation.keep_items(~leaks).noting(tally(text, validation.items.name[leaks]))


def _lots(keys: list[str]) -> Floats:
    """A number from 0 to 1 for each."""
    return np.array([int(digest(key)[:8], 16) / 16**8 for key in keys])
