"""Rank the labels that are likely wrong, each with its fix, and the items that hold them."""

from dataclasses import dataclass, replace

import numpy as np

from spanbox.core.arrays import Floats, Ints, by_falling_score
from spanbox.core.dataset import Dataset
from spanbox.core.error_kinds import BADLY_PLACED, KINDS, MISSING, OF_LABELS, REPEATED, WRONG_CLASS
from spanbox.core.regions import Regions
from spanbox.core.table import column
from spanbox.data.decisions import Fixes
from spanbox.data.doubtful_regions import repeats
from spanbox.label_errors.chances import chances
from spanbox.label_errors.evidence import Evidence, sighted

_TWIN = 0.3  # the least IoU of a label with one that it repeats


@dataclass(frozen=True, eq=False, repr=False)
class Suspects(Fixes):
    """Suggested fixes, each with the chance that there is an error to fix."""

    chance: Floats = column(np.float64, required=True)


@dataclass(frozen=True)
class Ranking:
    suspects: Suspects  # worst first
    item_chance: Floats  # that a label in it is wrong or missing
    expected: Floats  # the errors of each kind that the detections bear out
    recall: float  # the share of the labels that some detection matches


def rank_suspects(truth: Dataset, detections: Regions, seed: int = 0) -> Ranking:
    """`detections` have the truth's items and classes. The truth needs a label that is neither crowd nor difficult."""
    regions, items = truth.regions, len(truth.items)
    repeated = repeats(regions) & ~regions.ignored
    rows = np.flatnonzero(~repeated & (regions.size > 0).all(1))
    flags = {"difficult": regions.difficult, "crowd": regions.crowd}
    labels = Regions.unchecked(regions.item, regions.label, regions.corners, **flags)[rows]
    judged = np.flatnonzero(~labels.ignored)
    limit = np.where(truth.items.size > 0, truth.items.size, np.inf)[detections.item]
    detections = detections[np.minimum(detections.high, limit - detections.low).min(1) > 0]
    evidence = Evidence(labels, *sighted(detections, len(judged)), len(truth.classes))
    chance = chances(evidence, _canvas(truth, evidence.detections), seed)

    of_labels, offered = _with_fixes(evidence, judged, chance.of_labels, rows[judged], truth.items.size)
    unlabelled = evidence.detections[evidence.unlabelled]
    missing = _suspects(unlabelled, -1, MISSING, chance.of_unlabelled)
    missing = replace(missing, corners=_suggested(unlabelled, truth.items.size))
    exact = _suspects(regions[repeated], np.flatnonzero(repeated), REPEATED, 1)
    offered = np.concatenate([offered, evidence.unlabelled, np.full(len(exact), -1)])
    suspects = Suspects.join([of_labels, missing, exact])
    kept = _one_for_each_detection(suspects, offered)
    evident = np.concatenate([chance.evident_of_labels, chance.evident_of_unlabelled, exact.chance])[kept]
    suspects = suspects[kept]

    with np.errstate(divide="ignore"):  # a chance of 1
        log_sound = np.bincount(suspects.item, np.log1p(-suspects.chance), items) - chance.unseen
    expected = np.bincount(suspects.kind, evident, len(KINDS)).astype(np.float64)
    expected[MISSING] += chance.unseen.sum()
    return Ranking(suspects, 0.0 - np.expm1(log_sound), expected, evidence.recall)


def _canvas(truth: Dataset, detections: Regions) -> Floats:
    """Each item's size or, where that is unknown, how far its regions reach."""
    reach = np.full_like(truth.items.size, 1e-9)
    for regions in (truth.regions, detections):
        for axis in range(truth.axes):
            np.maximum.at(reach[:, axis], regions.item, regions.high[:, axis])
    return np.where(truth.items.size > 0, truth.items.size, reach)


def _suspects(regions: Regions, row: Ints | int, kind: Ints | int, chance: Floats | float) -> Suspects:
    rows, kinds, chances = (np.broadcast_to(values, len(regions)) for values in (row, kind, chance))
    return Suspects(regions.item, rows, kinds, regions.label, regions.corners, chances)


def _suggested(detections: Regions, sizes: Floats) -> Floats:
    """Their corners within their items, to about a thousandth of their size."""
    limit = np.tile(np.where(sizes > 0, sizes, np.inf)[detections.item], 2)
    scale = 10 ** np.ceil(3 - np.log10(detections.size.max(1, keepdims=True))).clip(0, 9)
    return np.asarray(((detections.corners * scale).round() / scale).clip(0, limit))


def _with_fixes(evidence: Evidence, judged: Ints, chance: Floats, rows: Ints, sizes: Floats) -> tuple[Suspects, Ints]:
    """Each label as the likeliest kind that has a fix, and the detection that the fix takes, or -1."""
    other_class, place = evidence.other_class[judged], evidence.better_place[judged]
    can_be = np.column_stack(
        [other_class >= 0, place >= 0, evidence.match[judged] < 0, evidence.twin_iou[judged] > _TWIN]
    )
    kind = np.take(OF_LABELS, np.where(can_be, chance, -1).argmax(1))
    suspects = _suspects(evidence.labels[judged], rows, kind, chance.sum(1))
    label, corners = suspects.label.copy(), suspects.corners.copy()
    renamed, moved = kind == WRONG_CLASS, kind == BADLY_PLACED
    label[renamed] = evidence.detections.label[other_class[renamed]]
    corners[moved] = _suggested(evidence.detections[place[moved]], sizes)
    return replace(suspects, label=label, corners=corners), np.select([renamed, moved], [other_class, place], -1)


def _one_for_each_detection(suspects: Suspects, offered: Ints) -> Ints:
    """The rows, worst first. Of two fixes that take one detection the likelier stays, or it would be labelled twice."""
    # Where it is close the label's own fix wins, since adding a second label would leave the wrong one in place.
    order = by_falling_score(suspects.chance * np.where(suspects.kind == MISSING, 0.4, 1))
    keep = offered[order] < 0
    keep[np.unique(offered[order], return_index=True)[1]] = True
    kept = order[keep]
    return kept[by_falling_score(suspects.chance[kept])]
