"""LVIS labels each class only in some images. Its images list the other classes that were checked.

In memory those lists hold names, which stay true when classes get other numbers.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from spanbox.core.arrays import objects, pieces
from spanbox.core.dataset import Dataset

ABSENT, PARTLY_LABELLED = "neg_categories", "not_exhaustive_categories"  # fields of an image


def is_federated(dataset: Dataset) -> bool:
    extra = dataset.items.extra
    return extra is not None and any(type(own[ABSENT]) is list for own in extra.tolist() if own and ABSENT in own)


def with_renamed_lists(dataset: Dataset, new_names: Mapping[str, str]) -> Dataset:
    """The lists for the classes' `new_names`. A joined class is fully checked only where all its parts are."""
    if not is_federated(dataset):
        return dataset
    parts: dict[str, set[str]] = {}
    for name in dataset.classes:
        parts.setdefault(new_names.get(name, name), set()).add(name)

    def renamed(fields: dict[str, Any] | None, labels: Any) -> dict[str, Any] | None:
        if not fields or ABSENT not in fields:
            return fields
        present = {dataset.classes[label] for label in np.unique(labels)}
        checked = (present | set(fields[ABSENT])) - set(fields.get(PARTLY_LABELLED, ()))
        absent = {new_names.get(name, name) for name in fields[ABSENT]}
        labelled = {new_names.get(name, name) for name in (*present, *fields.get(PARTLY_LABELLED, ()))}
        return fields | {
            ABSENT: sorted(name for name in (absent - labelled) & parts.keys() if parts[name] <= checked),
            PARTLY_LABELLED: sorted(name for name in labelled & parts.keys() if not parts[name] <= checked),
        }

    regions, starts = dataset.regions.by_item(len(dataset.items))
    assert dataset.items.extra is not None
    extra = objects(map(renamed, dataset.items.extra, pieces(regions.label, starts), strict=True))
    return replace(dataset, items=replace(dataset.items, extra=extra))
