"""How each kind of IoU finds the pairs of regions that overlap."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, grouped, owners, ranges
from spanbox.core.iou import Pairs, overlapping_pairs
from spanbox.core.regions import Regions
from spanbox.metrics.protocols import Protocol
from spanbox.runtime.workers import in_shares

_PAIRS_FOR_A_THREAD = 2000


def pairs_of(
    queries: Regions,
    targets: Regions,
    protocol: Protocol,
    *,
    floor: float = 0.0,
    same_class: bool = False,
    crowd: Mask | None = None,
) -> Pairs:
    """`overlapping_pairs` by the protocol's kind of IoU. Every region has the shape for it; see `comparable`."""
    if protocol.iou_type == "bbox":
        return overlapping_pairs(queries, targets, floor=floor, same_class=same_class, crowd=crowd)
    from spanbox.core import shape_iou

    crowd = np.zeros(len(targets), bool) if crowd is None else crowd
    kernel: Callable[..., None]
    arguments: list[Any]
    if protocol.iou_type == "segm":
        assert queries.masks and targets.masks
        query, target = _touching(_boxed_tightly(queries), _boxed_tightly(targets), same_class)
        by_target = grouped(target, len(targets))[0]  # a truth mostly has more partners than a detection
        query, target = query[by_target], target[by_target]
        arguments = [(own.text, own.extent, own.area, own.box) for own in (queries.masks, targets.masks)]
        kernel, arguments = shape_iou.mask_ious, [*arguments, crowd, float(floor)]
    elif protocol.iou_type == "obb":
        assert queries.oriented and targets.oriented
        query, target = _touching(queries, targets, same_class)
        kernel, arguments = (
            shape_iou.oriented_ious,
            [queries.oriented.corners, targets.oriented.corners, crowd, float(floor)],
        )
    else:
        assert queries.keypoints and targets.keypoints
        query, target = _in_one_item(queries, targets, same_class)
        truths = targets.keypoints.points, targets.keypoints.counts, targets.object_area, targets.corners, targets.label
        kernel, arguments = (
            shape_iou.keypoint_similarities,
            [queries.keypoints.points, truths, 1 / (8 * np.square(protocol.sigmas))],
        )
    iou: Floats = np.zeros(len(query))

    def measure(start: int, end: int) -> None:
        own: list[Any] = [query[start:end], target[start:end], *arguments, iou[start:end]]
        kernel(*own)

    in_shares(measure, len(query), _PAIRS_FOR_A_THREAD)
    kept = np.flatnonzero((iou > 0) & (iou >= floor))
    kept = kept[np.argsort(query[kept], kind="stable")] if protocol.iou_type == "segm" else kept
    return Pairs(query[kept], target[kept], iou[kept])


def _boxed_tightly(regions: Regions) -> Regions:
    """By their masks, since the boxes that a file states may be anything."""
    assert regions.masks
    return Regions.unchecked(regions.item, regions.label, cast(Floats, regions.masks.box))


def _touching(queries: Regions, targets: Regions, same_class: bool) -> tuple[Ints, Ints]:
    pairs = overlapping_pairs(queries, targets, same_class=same_class)
    return pairs.query, pairs.target


def _in_one_item(queries: Regions, targets: Regions, same_class: bool) -> tuple[Ints, Ints]:
    order, starts = grouped(targets.item, int(max(queries.item.max(initial=0), targets.item.max(initial=0))) + 1)
    counts = np.diff(starts)[queries.item]
    query, target = owners(counts), order[ranges(starts[queries.item], counts)]
    if same_class and not (alike := queries.label[query] == targets.label[target]).all():
        return query[alike], target[alike]
    return query, target
