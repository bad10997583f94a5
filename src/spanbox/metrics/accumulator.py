"""Scoring inside a training loop, a batch at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.dataset import Dataset, Id, Items
from spanbox.core.errors import SpanboxError, require
from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.regions import SHAPES, Regions, checked
from spanbox.core.thresholds import Thresholds
from spanbox.metrics.class_thresholds import choose_thresholds
from spanbox.metrics.evaluation import match_by_options, summarise
from spanbox.metrics.matcher import Matching
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.protocols import protocol_named
from spanbox.metrics.scores import Scores

Batch = Sequence[Mapping[str, Any]]
_SHAPE_KEYS = {"segm": "masks", "keypoints": "keypoints", "obb": "oriented"}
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
        With an `iou_type`, both have `masks`, `keypoints` or `oriented`, and their boxes may be left out.
        """
        require(len(truth) == len(found), f"the batch has {len(truth)} truths and {len(found)} results")
        if not len(truth):
            return
        first, kind = len(self._items), protocol_named(self.protocol, 2, self.iou_type).iou_type
        truths = _regions(truth, first, _OPTIONAL, kind)
        detections = _regions(found, first, {"scores": "score"}, kind)
        require(len({part.axes for part in (truths, detections, *self._truths[:1])}) == 1, "boxes and spans are mixed")
        self._truths.append(truths)
        self._detections.append(detections)
        for row, entry in enumerate(truth, first):
            self._items.append((_array(entry.get("image_id", row)).item(), _array(entry.get("duration", 0)).item()))

    def result(self, threshold: float | Mapping[str, float | None] | Thresholds | None = None) -> Scores:
        """The scores of all batches. A `threshold`, for all classes or for each, adds the counts at it."""
        return summarise(self._matching(), self, None if threshold is None else Thresholds.of(threshold))

    def thresholds(self) -> Thresholds:
        """A threshold for each class, as `evaluate` saves them."""
        return choose_thresholds(self._matching(), self)[0]

    def _matching(self) -> Matching:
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

        return match_by_options(dataset(truths), dataset(detections), self)


def _array(values: Any) -> Array:
    if hasattr(values, "detach"):  # a PyTorch tensor: it may need a gradient, lie on a GPU or be bfloat16
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)


def _shapes(values: Any, iou_type: str) -> Masks | Keypoints | OrientedBoxes:
    if not len(values):
        return SHAPES[_SHAPE_KEYS[iou_type]].blank(0)  # type: ignore[return-value]
    if iou_type == "segm":
        return _masks(values)
    table = _array(values).astype(np.float64)
    require(np.isfinite(table).all(), f"`{_SHAPE_KEYS[iou_type]}` holds NaN or infinity")
    if iou_type == "keypoints":
        require(table.ndim == 3 and table.shape[2] in (2, 3), "`keypoints` must have the shape (n, points, 2 or 3)")
        return Keypoints.from_array(np.pad(table, [(0, 0), (0, 0), (0, 3 - table.shape[2])], constant_values=1))
    if table.shape[1:] == (5,):
        return OrientedBoxes.from_angles(table[:, :2], table[:, 2:4], table[:, 4])
    require(table.shape[1:] in ((8,), (4, 2)), "`oriented` must be four corners each, or cx, cy, w, h and radians")
    return OrientedBoxes(table.reshape(-1, 4, 2))


def _masks(values: Any) -> Masks:
    """From COCO's run-length dicts, or from flags or probabilities. Only their runs are kept."""
    if isinstance(values[0], Mapping):
        masks = Masks.from_counts([own["counts"] for own in values], np.array([own["size"][::-1] for own in values]))
        require(masks.sound.all(), "a mask's runs do not add up to its size")
        return masks
    pixels = _array(values > 0.5 if hasattr(values, "detach") else values)
    pixels = pixels[:, 0] if pixels.ndim == 4 and pixels.shape[1] == 1 else pixels
    require(pixels.ndim == 3 and pixels.size, "`masks` must have the shape (n, height, width)")
    return Masks.from_pixels(pixels > 0.5)


def _regions(batch: Batch, first: int, columns: Mapping[str, str], iou_type: str) -> Regions:
    key, width = ("spans", 2) if "spans" in batch[0] else ("boxes", 4)
    parts = []
    for item, entry in enumerate(batch, first):
        if missing := {_SHAPE_KEYS.get(iou_type, key), "labels", *({"scores"} & columns.keys())} - entry.keys():
            raise SpanboxError(f"item {item} has no `{missing.pop()}`")
        shapes: Any = _shapes(entry[_SHAPE_KEYS[iou_type]], iou_type) if iou_type in _SHAPE_KEYS else None
        corners = _array(entry[key]) if key in entry else np.hstack(shapes.bounds(*np.zeros((2, len(shapes), 2))))
        require(not corners.size or corners.shape[1:] == (width,), f"`{key}` must have the shape (n, {width})")
        given = {column: _array(entry[name]).ravel() for name, column in columns.items() if name in entry}
        if shapes:
            given[_SHAPE_KEYS[iou_type]] = shapes
        if isinstance(shapes, Masks):
            given.setdefault("area", shapes.area)
        corners = corners.reshape(-1, width)
        parts.append(Regions.unchecked(np.full(len(corners), item), _array(entry["labels"]).ravel(), corners, **given))
    regions = Regions.join(parts)  # a copy, so the caller may reuse its buffers
    return checked(regions, lambda row: (f"item {regions.item[row]}", None))
