"""The matcher's result at chosen IoUs, and at one as a table for users."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Objects, objects
from spanbox.core.regions import CORNER_NAMES, Regions
from spanbox.core.table import Table, column
from spanbox.metrics.curve import pooled_curves
from spanbox.metrics.matcher import Matching


@dataclass(frozen=True, eq=False, repr=False)
class Matches(Table):
    """A row for each detection, in their order, and then one for each missed truth.

    `outcome` is `true_positive`, `false_positive`, `false_negative` (a missed truth), or `ignored`: a detection that
    the protocol counts neither way, such as one on a crowd or past the cap.
    """

    image: Objects = column(object, required=True)  # the name of the image or video
    class_name: Objects = column(object, required=True)
    corners: Floats = column(np.float64, required=True)
    score: Floats = column(np.float64, required=True)  # NaN for a missed truth
    outcome: Objects = column(object, required=True)
    id: Objects = column(object, required=True)  # a truth's annotation id, or else the row's number from 1 on its side
    partner: Objects = column(object, required=True)  # that `id` of the truth that it matched, or `None`
    partner_corners: Floats = column(np.float64, required=True)
    iou: Floats = column(np.float64, required=True)  # with the partner, or NaN
    iou_threshold: float = 0.5
    kind: str = "image"

    def flat_columns(self) -> dict[str, Any]:
        names = CORNER_NAMES[self.corners.shape[1] // 2]
        return {
            self.kind: self.image,
            "class": self.class_name,
            **dict(zip(names, self.corners.T, strict=True)),
            **{name: getattr(self, name) for name in ("score", "outcome", "iou", "id", "partner")},
            **{f"partner_{name}": side for name, side in zip(names, self.partner_corners.T, strict=True)},
        }


def at_ious(matching: Matching, bits: Sequence[int]) -> Matching:
    """The matching at only the IoUs in these positions, so that no curve is made for the others."""

    def picked(flags: Ints) -> Ints:
        return np.asarray(sum((flags >> bit & 1) << place for place, bit in enumerate(bits)))

    outcomes = {name: picked(getattr(matching, name)) for name in ("taken", "true_positive", "matched", "granted")}
    return replace(matching, ious=tuple(matching.ious[bit] for bit in bits), **outcomes)  # type: ignore[arg-type]


def matches_of(matching: Matching, bit: int) -> Matches:
    """`bit` is the position of the IoU."""
    truths, detections = matching.truth.regions, matching.detections.regions
    granted = matching.granted >> bit & 1 > 0
    partner, iou = np.full(len(detections), -1), np.full(len(detections), np.nan)
    partner[matching.offers.query[granted]] = matching.offers.target[granted]
    iou[matching.offers.query[granted]] = matching.offers.iou[granted]
    (curve,) = pooled_curves(at_ious(matching, [bit]))
    outcome = np.full(len(detections), "ignored", object)
    outcome[curve.row] = objects(["false_positive", "true_positive"])[curve.true_positive.astype(int)]
    missed = np.flatnonzero(matching.truth_counts[0] & (matching.taken[0] >> bit & 1 == 0))

    def both(of_detections: Array, of_missed: object) -> Array:
        rest = np.full((len(missed), *of_detections.shape[1:]), of_missed, of_detections.dtype)
        return np.concatenate([of_detections, rest])

    truth_ids = _ids(truths)
    partner = both(partner, -1)  # which selects the row that is appended below
    return Matches(
        image=matching.truth.items.name[both(detections.item, truths.item[missed])],
        class_name=objects(matching.detections.classes)[both(detections.label, truths.label[missed])],
        corners=both(detections.corners, truths.corners[missed]).round(10),  # less the noise of x + width
        score=both(matching.scores, np.nan),
        outcome=both(outcome, "false_negative"),
        id=both(_ids(detections), truth_ids[missed]),
        partner=objects([*truth_ids, None])[partner],
        partner_corners=np.vstack([truths.corners, np.full(2 * truths.axes, np.nan)])[partner].round(10),
        iou=both(iou, np.nan),
        iou_threshold=round(matching.ious[bit], 12),
        kind=matching.truth.items.kind,
    )


def _ids(regions: Regions) -> Objects:
    has_ids = regions.id is not None and None not in regions.id
    return cast(Objects, regions.id) if has_ids else objects(range(1, len(regions) + 1))
