"""A protocol is a handful of choices for the one matcher and the one curve. `--help` imports this, so no NumPy."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from spanbox.core.errors import choose, require


@dataclass(frozen=True)
class Protocol:
    name: str
    ious: tuple[float, ...]
    # best: a detection tries its best truth only. free: it takes the best free one. truth: each truth chooses in turn.
    matching: Literal["best", "free", "truth"]
    strict: bool  # a match needs more than the IoU, not just as much
    envelope: bool  # each precision is raised to the best at any higher recall
    recall_points: tuple[float, ...] = ()  # where the envelope is sampled; without any, AP is an area
    ties_are_one_point: bool = False
    ties_by_item: bool = False  # equal scores fall by the item's id, before file order
    ties_by_quicksort: bool = False  # they fall as NumPy's default sort leaves them within each class
    cap: int = 0  # detections that count in an item and class; 0 for all
    ignored: Literal["absorb", "crowd", "ambiguous", "drop"] = "absorb"  # what difficult truths and crowds do
    item_cap: int = 0  # the same in an item, over all classes; regions without an area then count for nothing too
    iou_type: str = "bbox"  # a key of `IOU_TYPES`; a span is a box with one axis
    sigmas: tuple[tuple[float, ...], ...] = ()  # of each class's keypoints
    summary: Literal["", "coco", "keypoints", "lvis"] = ""  # the usual figures, which need the size groups
    table_alone: bool = False  # its result is the precision table, with no line below it


# These keep the rounding of the references' `linspace` and `arange`: exact tenths move an AP by 1.5e-3.
_HALF_TO_95 = (*(0.5 + step * ((0.95 - 0.5) / 9) for step in range(9)), 0.95)
_ELEVEN = tuple(step * 0.1 for step in range(11))
_HUNDRED_AND_ONE = tuple(step * 0.01 for step in range(101))

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(
            "deteval", (0.3, 0.4, 0.5), "best", strict=True, envelope=False, ties_are_one_point=True, table_alone=True
        ),
        Protocol("voc", (0.5,), "best", strict=False, envelope=True),
        Protocol("voc07", (0.5,), "best", strict=False, envelope=True, recall_points=_ELEVEN),
        Protocol(
            "coco",
            _HALF_TO_95,
            "free",
            strict=False,
            envelope=True,
            recall_points=_HUNDRED_AND_ONE,
            ties_by_item=True,
            cap=100,
            ignored="crowd",
            summary="coco",
        ),
        Protocol(
            "lvis",
            _HALF_TO_95,
            "free",
            strict=False,
            envelope=True,
            recall_points=_HUNDRED_AND_ONE,
            ties_by_item=True,
            item_cap=300,
            ignored="crowd",
            summary="lvis",
        ),
        Protocol(
            "dota",
            (0.5,),
            "best",
            strict=True,
            envelope=True,
            recall_points=_ELEVEN,
            ties_by_quicksort=True,
            iou_type="obb",
        ),
        Protocol("activitynet", _HALF_TO_95, "free", strict=False, envelope=True, ignored="drop"),
        Protocol(
            "thumos",
            (0.3, 0.4, 0.5, 0.6, 0.7),
            "truth",
            strict=True,
            envelope=False,
            ties_by_item=True,
            ignored="ambiguous",
        ),
    )
}

FOR_TRACKS = "mot"  # the protocol that has a matcher of its own, since it follows objects through time
IOU_TYPES = {"bbox": "boxes", "segm": "masks", "keypoints": "keypoints", "obb": "oriented boxes"}
_USUAL_FOR = {"bbox": "deteval", "segm": "coco", "keypoints": "coco", "obb": "dota"}
SIZE_GROUPS = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}


def protocol_named(name: str | None, axes: int, iou_type: str | None = None) -> Protocol:
    """The named protocol, or the default for spans or for the kind of IoU."""
    iou_type = iou_type and choose(iou_type, IOU_TYPES, "--iou-type")
    usual = _USUAL_FOR[iou_type or "bbox"] if axes == 2 else "activitynet"
    name = choose(name or usual, (*PROTOCOLS, FOR_TRACKS), "protocol")
    require(name != FOR_TRACKS, f"the protocol {FOR_TRACKS} is for `eval` and `compare` on tracks")
    protocol = PROTOCOLS[name]
    if iou_type == "keypoints" and protocol.summary == "coco":
        protocol = replace(protocol, cap=20, summary="keypoints")
    return replace(protocol, iou_type=iou_type) if iou_type else protocol
