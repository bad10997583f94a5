"""LVIS labels each class only in some images, and says in which. A detection elsewhere is neither right nor wrong."""

from dataclasses import replace

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note


def is_federated(truth: Dataset) -> bool:
    extra = truth.items.extra
    return bool(
        extra is not None and truth.class_ids and any("neg_category_ids" in own for own in filter(None, extra[:100]))
    )


def with_unchecked_excused(truth: Dataset, detections: Dataset) -> Dataset:
    """The same detections, unless the truth is such a data set."""
    if not is_federated(truth):
        return detections
    extra = truth.items.extra
    assert extra is not None and truth.class_ids
    label_of, classes = {str(id_): label for label, id_ in enumerate(truth.class_ids)}, len(detections.classes)

    def cells(key: str) -> list[int]:
        listed = ((item, str(id_)) for item, fields in enumerate(extra) for id_ in (fields or {}).get(key) or ())
        return [item * classes + label_of[id_] for item, id_ in listed if id_ in label_of]

    regions = detections.regions
    cell = regions.item * classes + regions.label
    present = truth.regions.item * classes + truth.regions.label
    checked_there = np.isin(cell, present) | np.isin(cell, cells("neg_category_ids"))
    excused = ~checked_there | np.isin(cell, cells("not_exhaustive_category_ids"))
    text = "the truth is LVIS, so detections of a class that was not fully checked in their image are never false"
    note = Note(text, int(excused.sum()))
    return replace(detections, regions=replace(regions, excused=excused)).noting([note])
