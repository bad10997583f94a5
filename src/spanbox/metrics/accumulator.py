"""Scoring inside a training loop, a batch at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.dataset import Dataset, Id, Items
from spanbox.core.errors import SpanboxError, require
from spanbox.core.regions import Regions
from spanbox.formats.reading import checked
from spanbox.metrics.evaluation import Scoring, summarise
from spanbox.metrics.scores import Scores

Batch = Sequence[Mapping[str, Any]]
_OPTIONAL = {"iscrowd": "crowd", "difficult": "difficult", "area": "area"}


class Accumulator:
    """Collects batches, and gives the result of `evaluate` on all of them. It takes the options of `evaluate`.

    `classes` names the labels, as a list or as a map from label to name. Without it, a label is its own name.
    """

    def __init__(self, classes: Sequence[str] | Mapping[int, str] | None = None, **options: Any) -> None:
        self._names = (
            None if classes is None else dict(classes.items() if isinstance(classes, Mapping) else enumerate(classes))
        )
        self._scoring = Scoring(**options)
        self.reset()

    def reset(self) -> None:
        """Forget all batches, as at the start of an epoch."""
        self._truths: list[Regions] = []
        self._found: list[Regions] = []
        self._ids: list[Id] = []
        self._durations: list[float] = []

    def update(self, truth: Batch, found: Batch) -> None:
        """Add a dict for each image or video on each side, of arrays or anything that converts to them.

        Both have `labels`, and `boxes` as `x1, y1, x2, y2` or `spans` as `start, end`. Detections have `scores`.
        Truth may have `iscrowd`, `difficult`, `area`, `image_id` and a video's `duration`.
        """
        require(len(truth) == len(found), f"the batch has {len(truth)} truths and {len(found)} results")
        if not len(truth):
            return
        first = len(self._ids)
        truths = _regions(truth, first, _OPTIONAL)
        detections = _regions(found, first, {"scores": "score"})
        require(len({part.axes for part in (truths, detections, *self._truths[:1])}) == 1, "boxes and spans are mixed")
        self._truths.append(truths)
        self._found.append(detections)
        self._ids += [_array(entry.get("image_id", first + row)).item() for row, entry in enumerate(truth)]
        self._durations += [_array(entry.get("duration", 0)).item() for entry in truth]

    def result(self) -> Scores:
        require(self._ids, "no batch has been added")
        truths = Regions.join(self._truths)
        found = Regions.join(self._found)
        used = np.union1d(truths.label, found.label).tolist()
        names = self._names or {label: str(label) for label in used}
        if unknown := set(used) - names.keys():
            raise SpanboxError(f"the labels {sorted(unknown)} have no name in `classes`")
        labels = sorted(names)
        items = Items.of(self._ids, truths.axes, **({"size": self._durations} if truths.axes == 1 else {}))
        truth, detections = (
            Dataset(
                items, tuple(names[label] for label in labels), replace(part, label=np.searchsorted(labels, part.label))
            )
            for part in (truths, found)
        )
        return summarise(self._scoring.match(truth, detections), self._scoring)


def _array(values: Any) -> Array:
    if hasattr(values, "detach"):  # a PyTorch tensor: it may need a gradient, lie on a GPU or be bfloat16
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)


def _regions(batch: Batch, first: int, columns: Mapping[str, str]) -> Regions:
    key, width = ("spans", 2) if "spans" in batch[0] else ("boxes", 4)
    parts = []
    for item, entry in enumerate(batch, first):
        if missing := {key, "labels", *({"scores"} & columns.keys())} - entry.keys():
            raise SpanboxError(f"item {item} has no `{missing.pop()}`")
        corners = _array(entry[key])
        require(not corners.size or corners.shape[1:] == (width,), f"`{key}` must have the shape (n, {width})")
        given = {column: _array(entry[name]).ravel() for name, column in columns.items() if name in entry}
        corners = corners.reshape(-1, width)
        parts.append(
            Regions.from_corners(np.full(len(corners), item), _array(entry["labels"]).ravel(), corners, **given)
        )
    regions = Regions.join(parts)  # a copy, so the caller may reuse its buffers
    return checked(regions, lambda row: (f"item {regions.item[row]}", None))
