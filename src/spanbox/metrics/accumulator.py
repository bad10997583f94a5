"""Scoring inside a training loop, a batch at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.dataset import Dataset, Id, Items
from spanbox.core.errors import SpanboxError, require
from spanbox.core.regions import Regions, checked
from spanbox.metrics.evaluation import match_by_options, summarise
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.scores import Scores

Batch = Sequence[Mapping[str, Any]]
_OPTIONAL = {"iscrowd": "crowd", "difficult": "difficult", "area": "area"}


@dataclass(frozen=True, eq=False)
class Accumulator(ScoreOptions):
    """Collects batches, and gives the result of `evaluate` on all of them. It takes the scoring options of that.

    `classes` names the labels, as a list or as a map from label to name. Without it, a label is its own name.
    """

    classes: Sequence[str] | Mapping[int, str] | None = None
    _truths: list[Regions] = field(default_factory=list, init=False, repr=False)
    _detections: list[Regions] = field(default_factory=list, init=False, repr=False)
    _items: list[tuple[Id, float]] = field(default_factory=list, init=False, repr=False)  # ids and durations

    __eq__, __hash__ = object.__eq__, object.__hash__  # equal options do not make equal batches

    def reset(self) -> None:
        """Forget all batches, as at the start of an epoch."""
        for batches in (self._truths, self._detections, self._items):
            batches.clear()

    def update(self, truth: Batch, found: Batch) -> None:
        """Add a dict for each image or video on each side, of arrays or anything that converts to them.

        Both have `labels`, and `boxes` as `x1, y1, x2, y2` or `spans` as `start, end`. Detections have `scores`.
        Truth may have `iscrowd`, `difficult`, `area`, `image_id` and a video's `duration`.
        """
        require(len(truth) == len(found), f"the batch has {len(truth)} truths and {len(found)} results")
        if not len(truth):
            return
        first = len(self._items)
        truths = _regions(truth, first, _OPTIONAL)
        detections = _regions(found, first, {"scores": "score"})
        require(len({part.axes for part in (truths, detections, *self._truths[:1])}) == 1, "boxes and spans are mixed")
        self._truths.append(truths)
        self._detections.append(detections)
        for row, entry in enumerate(truth, first):
            self._items.append((_array(entry.get("image_id", row)).item(), _array(entry.get("duration", 0)).item()))

    def result(self) -> Scores:
        require(self._items, "no batch has been added")
        truths = Regions.join(self._truths)
        detections = Regions.join(self._detections)
        used = np.union1d(truths.label, detections.label).tolist()
        given = (
            self.classes.items()
            if isinstance(self.classes, Mapping)
            else enumerate([] if self.classes is None else self.classes)
        )
        names = dict(given) or {label: str(label) for label in used}
        if unknown := set(used) - names.keys():
            raise SpanboxError(f"the labels {sorted(unknown)} have no name in `classes`")
        labels = sorted(names)
        ids, durations = zip(*self._items, strict=True)
        items = Items.of(ids, truths.axes, **({"size": durations} if truths.axes == 1 else {}))

        def dataset(regions: Regions) -> Dataset:
            numbered = replace(regions, label=np.searchsorted(labels, regions.label))
            return Dataset(items, tuple(names[label] for label in labels), numbered)

        return summarise(match_by_options(dataset(truths), dataset(detections), self), self)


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
        parts.append(Regions.unchecked(np.full(len(corners), item), _array(entry["labels"]).ravel(), corners, **given))
    regions = Regions.join(parts)  # a copy, so the caller may reuse its buffers
    return checked(regions, lambda row: (f"item {regions.item[row]}", None))
