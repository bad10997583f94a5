"""The recipe steps that change labels and leave pictures alone."""

from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Mask, factorize
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, require, some
from spanbox.core.federation import with_renamed_lists
from spanbox.data.doubtful_regions import repeats
from spanbox.data.keypoint_layouts import with_one_layout
from spanbox.data.steps import Count, Positive, Step


class Filter(Step, frozen=True):
    def apply(self, dataset: Dataset, training: Mask) -> tuple[Dataset, Mask]:
        """The data set with its `training` items filtered, and which of the items that are left those are."""
        raise NotImplementedError


def _keep(dataset: Dataset, training: Mask, wanted: Mask) -> tuple[Dataset, Mask]:
    keep = wanted | ~training
    return dataset.keep_items(keep), training[keep]


def _keep_classes(dataset: Dataset, training: Mask, wanted: Mask) -> tuple[Dataset, Mask]:
    """Images that lose their last box go too, while true backgrounds stay. Other splits keep their classes."""
    regions, had_none = dataset.regions, dataset.regions_per_item() == 0
    dataset = dataset.keep_regions(wanted[regions.label] | ~training[regions.item])
    dataset = dataset.keep_classes(wanted | (dataset.regions_per_class() > 0))
    return _keep(dataset, training, had_none | (dataset.regions_per_item() > 0))


def _require_classes(names: list[str], dataset: Dataset) -> None:
    if unknown := [name for name in names if name not in dataset.classes]:
        raise SpanboxError(f"the recipe names classes {some(unknown)}, but the data has {some(dataset.classes)}")


class KeepLargeBox(Filter, frozen=True):
    """Keep an image, with all its boxes, when one of them has an area of at least `side` x `side`."""

    side: Positive = 32

    def apply(self, dataset: Dataset, training: Mask) -> tuple[Dataset, Mask]:
        # Normalised formats round, and must not lose a box of exactly this size.
        large = dataset.regions.volume >= self.side**2 * (1 - 1e-4 * (dataset.format == "yolo"))
        return _keep(dataset, training, dataset.regions_per_item(large) > 0)


class KeepAspect(Filter, frozen=True):
    """Keep an image whose width / height is from `least` to `most`."""

    least: Positive = 0.25
    most: Positive = 4

    def apply(self, dataset: Dataset, training: Mask) -> tuple[Dataset, Mask]:
        width, height = dataset.items.size.T
        require(dataset.items.size[training].all(), "keep-aspect needs the images' sizes; give --images")
        return _keep(dataset, training, (width >= self.least * height) & (width <= self.most * height))


class DropRareClasses(Filter, frozen=True):
    """Drop the classes with fewer than `boxes` boxes."""

    boxes: Count = 20

    def apply(self, dataset: Dataset, training: Mask) -> tuple[Dataset, Mask]:
        counts = np.bincount(dataset.regions.label[training[dataset.regions.item]], minlength=len(dataset.classes))
        return _keep_classes(dataset, training, counts >= self.boxes)


class SelectClasses(Filter, frozen=True):
    """Keep only the classes in `keep`, or all but those in `drop`."""

    keep: list[str] | None = None
    drop: list[str] = []  # noqa: RUF012

    def apply(self, dataset: Dataset, training: Mask) -> tuple[Dataset, Mask]:
        _require_classes([*(self.keep or ()), *self.drop], dataset)
        wanted = set(dataset.classes if self.keep is None else self.keep) - set(self.drop)
        return _keep_classes(dataset, training, np.array([name in wanted for name in dataset.classes], bool))


class RenameClasses(Filter, frozen=True):
    """Rename classes, and join those that get one name. All splits share the class list, so all are renamed."""

    names: dict[str, str]

    def apply(self, dataset: Dataset, training: Mask) -> tuple[Dataset, Mask]:
        _require_classes(list(self.names), dataset)
        if categories := (dataset.extra or {}).get(
            "categories"
        ):  # a class's fields go with it, or with the first of several
            moved = {self.names.get(name, name): categories.get(name) for name in reversed(dataset.classes)}
            dataset = replace(dataset, extra=(dataset.extra or {}) | {"categories": moved | categories})
        (dataset,) = with_one_layout([with_renamed_lists(dataset, self.names)], self.names)
        label, classes = factorize([self.names.get(name, name) for name in dataset.classes])
        first = np.unique(label, return_index=True)[1]
        ids = dataset.class_ids and tuple(dataset.class_ids[old] for old in first)
        regions = replace(dataset.regions, label=label[dataset.regions.label])
        return replace(dataset, classes=tuple(classes), class_ids=ids, regions=regions), training


class DropRepeatedBoxes(Filter, frozen=True):
    """Keep one of each box that is listed several times."""

    def apply(self, dataset: Dataset, training: Mask) -> tuple[Dataset, Mask]:
        return dataset.keep_regions(~(repeats(dataset.regions) & training[dataset.regions.item])), training
