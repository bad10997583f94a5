"""Against LVIS's kind of truth, a detection of a class that was not checked in its image is neither right nor wrong."""

from dataclasses import replace

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note
from spanbox.core.federation import ABSENT, PARTLY_LABELLED, is_federated


def with_unchecked_excused(truth: Dataset, detections: Dataset) -> Dataset:
    """The same detections, unless the truth is such a data set. An image without the lists is fully labelled."""
    if (extra := truth.items.extra) is None or not is_federated(truth):
        return detections
    label_of, classes = {name: label for label, name in enumerate(truth.classes)}, len(detections.classes)

    def cells(key: str) -> list[int]:
        listed = ((item, name) for item, fields in enumerate(extra) for name in (fields or {}).get(key, ()))
        return [item * classes + label_of[name] for item, name in listed if name in label_of]

    regions = detections.regions
    cell = regions.item * classes + regions.label
    present = truth.regions.item * classes + truth.regions.label
    has_lists = np.array([ABSENT in (fields or ()) for fields in extra])[regions.item]
    checked_there = np.isin(cell, present) | np.isin(cell, cells(ABSENT))
    excused = (has_lists & ~checked_there) | np.isin(cell, cells(PARTLY_LABELLED))
    text = "the truth is LVIS, so detections of a class that was not fully checked in their image are never false"
    return replace(detections, regions=replace(regions, excused=excused)).noting([Note(text, int(excused.sum()))])
