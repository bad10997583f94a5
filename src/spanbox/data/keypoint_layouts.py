"""The order of each class's keypoints: in a mirror image, and where classes or data sets are joined."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Mask
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, some
from spanbox.core.keypoint_names import mirror_order
from spanbox.core.regions import Regions

Orders = Mapping[int, Sequence[int]]  # for each class, which old keypoint each new one is
_LAYOUT = ("keypoints", "skeleton", "flip_idx")  # the fields of a class that describe its keypoints


def reordered(regions: Regions, orders: Orders, rows: Mask) -> Regions:
    """The given rows with their keypoints in their class's order."""
    if not (regions.keypoints and orders):
        return regions
    points = regions.keypoints.points.copy()
    for label, order in orders.items():
        if (own := rows & (regions.label == label) & (regions.keypoints.counts == len(order))).any():
            points[own, : len(order)] = points[own][:, order]
    return replace(regions, keypoints=replace(regions.keypoints, points=points))


def mirror_orders(dataset: Dataset, items: Mask, given: Sequence[int] | Mapping[str, Sequence[int]] | None) -> Orders:
    """For the classes that have keypoints in `items`: the `given` order, or `flip_idx`, or that of their names.

    An empty order says that nothing swaps.
    """
    regions, orders = dataset.regions, {}
    if isinstance(given, Mapping) and (unknown := [name for name in given if name not in dataset.classes]):
        raise SpanboxError(f"the recipe names classes {some(unknown)}, but the data has {some(dataset.classes)}")
    if not regions.keypoints:
        return {}
    rows = items[regions.item] & regions.keypoints.points.any((1, 2))
    for label, count in np.unique(np.column_stack([regions.label, regions.keypoints.counts])[rows], axis=0).tolist():
        name = dataset.classes[label]
        layout = _layout(dataset, name)
        order = given.get(name) if isinstance(given, Mapping) else given
        if order is None:
            order = layout.get("flip_idx") or mirror_order(list(map(str, layout.get("keypoints", ()))))
        if order is None and count > 1:
            names = some(layout["keypoints"]) if "keypoints" in layout else "they have no names"
            raise SpanboxError(
                f"a flip must swap left and right keypoints, but nothing tells which those of {name!r} are ({names}). "
                "Give the `flip` step each keypoint's mirror image, counted from 0, as in `flip_idx = [0, 2, 1]`, "
                "or `flip_idx = []` if nothing swaps",
                dataset.source,
            )
        if order and order[count:] == list(range(count, len(order))):  # YOLO pads a class to the longest
            order = order[:count]
        if order and not _is_mirror_order(order, count):
            cause = f"{name!r} has {count} keypoints, so `flip_idx` must pair up the numbers from 0 to {count - 1}"
            raise SpanboxError(f"{cause}, but it is {order}", dataset.source)
        if order:
            orders[label] = order
    return orders


def _is_mirror_order(order: Sequence[Any], count: int) -> bool:
    """Mirrored twice, each keypoint is itself again."""
    numbers = list(range(count))
    return all(type(n) is int for n in order) and sorted(order) == numbers and [order[n] for n in order] == numbers


def _layout(dataset: Dataset, name: str) -> dict[str, Any]:
    """What the data set says of a class's keypoints. YOLO's one `flip_idx` holds for every class."""
    about = dataset.extra or {}
    fields = {"flip_idx": about.get("flip_idx")} | ((about.get("categories") or {}).get(name) or {})
    return {key: fields[key] for key in _LAYOUT if fields.get(key)}


def with_one_layout(parts: Sequence[Dataset], new_names: Mapping[str, str]) -> list[Dataset]:
    """Get classes ready to be joined under their names, or their `new_names`: all take the first one's order.

    Each part then has the layouts under the new names. A `flip_idx` that does not hold for all moves to its classes.
    """
    layouts: dict[str, dict[str, Any]] = {}
    counts: dict[str, int] = {}
    ordered = []
    for part in parts:
        regions, orders = part.regions, {}
        for label, old in enumerate(part.classes):
            name, own = new_names.get(old, old), _layout(part, old)
            count = int(regions.keypoints.counts[regions.label == label].max(initial=0)) if regions.keypoints else 0
            if name in counts and not count:
                continue
            if count and name not in counts:
                layouts[name], counts[name] = own, count
            first = layouts.setdefault(name, own)
            if count and (order := _order_in(own, first, count == counts[name], name, part)):
                orders[label] = order
            elif count:
                layouts[name] = own | first
        ordered.append(replace(part, regions=reordered(regions, orders, np.ones(len(regions), bool))))
    return [_with_layouts(part, layouts, counts, new_names) for part in ordered]


def _order_in(own: dict[str, Any], first: dict[str, Any], as_many: bool, name: str, part: Dataset) -> list[int] | None:
    """Where the `first` layout's keypoints are in the `own` one, unless they are in the same places."""
    names, wanted = own.get("keypoints"), first.get("keypoints")
    if names and wanted:
        if names == wanted:
            return None
        if len(set(names)) == len(names) and sorted(names) == sorted(wanted):
            return list(map(names.index, wanted))
    elif as_many:
        flips = [each.get("flip_idx") or mirror_order(each.get("keypoints", ())) for each in (own, first)]
        if None in flips or flips[0] == flips[1]:
            return None
    cause = f"the classes that would be joined as {name!r} have different keypoints; give them different names"
    raise SpanboxError(cause, part.source)


def _with_layouts(
    part: Dataset, layouts: dict[str, dict[str, Any]], counts: dict[str, int], new_names: Mapping[str, str]
) -> Dataset:
    about = dict(part.extra or {})
    flips = [layouts[name].get("flip_idx") for name in counts]
    one_flip = all(flip == flips[0] for flip in flips)
    if counts:
        about.pop("flip_idx", None)
        about |= {"flip_idx": flips[0]} if one_flip and flips[0] else {}
    if len(set(counts.values())) > 1:
        about.pop("kpt_shape", None)
    categories = dict(about.get("categories") or {})
    for name in (new_names.get(old, old) for old in part.classes):
        layout = {k: v for k, v in layouts[name].items() if k != "flip_idx" or (name in counts and not one_flip)}
        others = {key: value for key, value in (categories.get(name) or {}).items() if key not in _LAYOUT}
        if layout or _layout(part, name).keys() - {"flip_idx"}:
            categories[name] = others | layout
    return replace(part, extra=(about | ({"categories": categories} if categories else {})) or part.extra)
