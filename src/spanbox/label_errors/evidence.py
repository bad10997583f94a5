"""What the detections say of each label, and the labels of each detection that has none.

All cues are overlaps, ranks and shares, so they mean the same for boxes and spans, and for any scale of scores.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, distinct
from spanbox.core.iou import Pairs, overlapping_pairs
from spanbox.core.nms import nms
from spanbox.core.regions import Regions
from spanbox.core.table import Table, column

MATCH = 0.5  # the IoU from which a detection and a label are of one object
_SAME_PLACE = 0.7  # and that from which not even a throng has two objects
_NEAR = 0.05
_DETECTIONS_PER_LABEL = 8  # weaker ones only cost time

Cues = dict[str, Array]


@dataclass(frozen=True, eq=False, repr=False)
class Sightings(Table):
    """What is known of each detection whatever the labels are."""

    may_be_missing: Mask = column(np.bool_, required=True)  # the best on its object, and of a class that is labelled
    votes: Floats = column(np.float64, required=True)  # the confidence of the other detections of it
    rival: Floats = column(np.float64, required=True)  # that of the best on it of another class
    part: Floats = column(np.float64, required=True)  # its share inside a better one of its class
    whole: Floats = column(np.float64, required=True)  # the share of a better one of its class inside it


def sighted(detections: Regions, labels: int) -> tuple[Regions, Sightings]:
    """The detections that matter, with a confidence for a score: 1 for the best, and a half at the rank `labels`."""
    assert detections.score is not None
    usable = np.flatnonzero((detections.size > 0).all(1))
    usable = usable[np.argsort(detections.item[usable], kind="stable")]  # pairs are found faster item by item
    _, level, ties = np.unique(-detections.score[usable], return_inverse=True, return_counts=True)
    better = (ties.cumsum() - ties)[level]
    strong = better < max(_DETECTIONS_PER_LABEL * labels, 1000)
    rows, rank = usable[strong], (better + ties[level] / 2)[strong]
    confidence = labels / (labels + rank)
    kept = Regions(
        detections.item[rows], detections.label[rows], detections.low[rows], detections.high[rows], confidence
    )

    peaks = np.sort(nms(kept, MATCH))
    peaks = np.sort(peaks[nms(kept[peaks], _SAME_PLACE, same_class=False)])
    if detections.excused is not None:
        peaks = peaks[~detections.excused[rows[peaks]]]
    best = np.zeros(len(kept), bool)
    best[peaks] = True

    pairs = _Overlaps(kept[peaks], kept)
    own, other = peaks[pairs.query], pairs.target
    kin = pairs.same_class & (own != other)
    above = kin & (confidence[other] > confidence[own])
    return kept, Sightings(
        best,
        np.bincount(own, confidence[other] * (kin & (pairs.iou > 0.3)), len(kept)).astype(np.float64),
        _highest(own, confidence[other] * (~pairs.same_class & (pairs.iou >= MATCH)), len(kept)),
        _highest(own, pairs.of_query * above, len(kept)),
        _highest(own, pairs.of_target * above, len(kept)),
    )


class _Overlaps:
    """The pairs that overlap, with their IoU and the share of each side that the other covers."""

    def __init__(self, queries: Regions, targets: Regions) -> None:
        pairs = overlapping_pairs(queries, targets, floor=_NEAR)
        self.query, self.target, self.iou = pairs.query, pairs.target, pairs.iou
        self.same_class = queries.label[pairs.query] == targets.label[pairs.target]
        first, second = queries.volume[pairs.query], targets.volume[pairs.target]
        shared = (first + second) * pairs.iou / (1 + pairs.iou)
        self.of_query, self.of_target = shared / first, shared / second


def _highest(row: Ints, values: Floats, rows: int) -> Floats:
    highest = np.zeros(rows)
    np.maximum.at(highest, row, values)
    return highest


def _best(row: Ints, partner: Ints, values: Floats, rows: int) -> Ints:
    """Each row's partner of the highest value above 0, or -1."""
    return Pairs(row, partner, values).best(rows)[0]


def _at(values: Array, rows: Ints) -> Array:
    """0 for the row -1."""
    return np.append(values, 0)[rows]


@dataclass(frozen=True)
class Evidence:
    """Labels beside detections. Crowds and difficult labels are among them, but are never judged."""

    labels: Regions
    detections: Regions
    sightings: Sightings
    classes: int

    @cached_property
    def judged(self) -> Ints:
        return np.flatnonzero(~self.labels.ignored)

    @cached_property
    def _pairs(self) -> _Overlaps:
        return _Overlaps(self.detections, self.labels)

    @property
    def confidence(self) -> Floats:
        assert self.detections.score is not None
        return self.detections.score

    @cached_property
    def _owner(self) -> Ints:
        """The label of its class that each detection matches best."""
        pairs = self._pairs
        matches = pairs.same_class & (pairs.iou >= MATCH)
        return _best(pairs.query, pairs.target, pairs.iou * matches, len(self.detections))

    def _best_for_labels(self, values: Floats) -> Ints:
        """Each label's pair of the highest value."""
        return _best(self._pairs.target, np.arange(len(values)), values, len(self.labels))

    def _detection_in(self, pair: Ints) -> Ints:
        return np.append(self._pairs.query, -1)[pair]

    @cached_property
    def _free(self) -> Mask:
        """The pairs whose detection is not that of another label."""
        owner = self._owner[self._pairs.query]
        return np.asarray((owner < 0) | (owner == self._pairs.target))

    @cached_property
    def match(self) -> Ints:
        """Each label's own detection, or -1."""
        pairs = self._pairs
        owned = self._owner[pairs.query] == pairs.target
        return self._detection_in(self._best_for_labels(self.confidence[pairs.query] * pairs.iou * owned))

    @property
    def recall(self) -> float:
        return float(np.mean(self.match[self.judged] >= 0))

    @cached_property
    def _placing(self) -> Ints:
        pairs = self._pairs
        nearness = np.minimum(pairs.iou, MATCH) ** 0.5
        return self._best_for_labels(self.confidence[pairs.query] * nearness * (pairs.same_class & self._free))

    @property
    def better_place(self) -> Ints:
        """The detection of its class that each label is likeliest meant for, or -1."""
        return self._detection_in(self._placing)

    @cached_property
    def _naming(self) -> Ints:
        pairs = self._pairs
        offered = ~pairs.same_class & self._free & (pairs.iou >= MATCH)
        return self._best_for_labels(self.confidence[pairs.query] * pairs.iou * offered)

    @property
    def other_class(self) -> Ints:
        """The best detection of another class on each label, or -1."""
        return self._detection_in(self._naming)

    @cached_property
    def _neighbours(self) -> _Overlaps:
        return _Overlaps(self.labels, self.labels)

    @cached_property
    def twin_iou(self) -> Floats:
        """Each label's IoU with a better one of its class: one with a detection, or else an earlier one."""
        pairs, count = self._neighbours, len(self.labels)
        merit = _at(self.confidence, self.match) - np.arange(count) * 1e-9 / max(count, 1)
        better = pairs.same_class & (merit[pairs.target] > merit[pairs.query]) & ~self.labels.is_crowd[pairs.target]
        return _highest(pairs.query, pairs.iou * better, count)

    @cached_property
    def _crowd_share(self) -> Floats:
        """Of each detection. A class that is only ever ignored, such as `DontCare`, stands for all."""
        labels = self.labels
        is_judged = np.bincount(labels.label[self.judged], minlength=self.classes) > 0
        crowds = labels[labels.is_crowd | ~is_judged[labels.label]]
        pairs = overlapping_pairs(self.detections, crowds, crowd=np.ones(len(crowds), bool))
        label = crowds.label[pairs.target]
        applies = (label == self.detections.label[pairs.query]) | ~is_judged[label]
        return _highest(pairs.query, pairs.iou * applies, len(self.detections))

    @cached_property
    def unlabelled(self) -> Ints:
        """The detections that may be of an object without a label."""
        pairs = self._pairs
        excuses = pairs.iou >= np.where(self.labels.ignored[pairs.target], MATCH, _SAME_PLACE)
        open_ = self.sightings.may_be_missing & (self._crowd_share < MATCH)
        open_[pairs.query[pairs.same_class & excuses]] = False
        open_[self.match[self.match >= 0]] = False
        return np.flatnonzero(open_)

    def _same_class_in_item(self, asked: Regions, others: Regions, values: Floats) -> Floats:
        """The sum of the `values` of the `others` in each one's item and class."""
        cell, wanted = others.item * self.classes + others.label, asked.item * self.classes + asked.label
        cells = np.append(distinct(cell), np.iinfo(np.int64).max)
        place = np.searchsorted(cells, wanted)
        sums = np.bincount(np.searchsorted(cells, cell), values, len(cells))
        return np.where(cells[place] == wanted, sums[place], 0)

    def of_labels(self, rows: Ints) -> Cues:
        """Each cue is from 0 to 1. A label's place is its `better_place`."""
        pairs, labels, count = self._pairs, self.labels, len(self.labels)
        confidence, own = self.confidence[pairs.query], pairs.same_class & self._free

        def strongest(among: Mask) -> Floats:
            return _highest(pairs.target[among], confidence[among], count)

        neighbours = self._neighbours
        others = neighbours.query != neighbours.target
        placed, named = _at(confidence, self._placing), _at(confidence, self._naming)
        support = strongest(own & (pairs.iou >= MATCH))
        cues = {f"support at {iou}": strongest(own & (pairs.iou >= iou)) for iou in (0.35, 0.65, 0.8)}
        cues |= {
            "support": support,
            "unseen": placed == 0,
            "closest": _highest(pairs.target, pairs.iou * own, count),
            "shared support": strongest(pairs.same_class & (pairs.iou >= MATCH)),
            "inside a detection": strongest(pairs.same_class & (pairs.of_target > 0.7)),
            "place's confidence": placed,
            "place's IoU": _at(pairs.iou, self._placing),
            "place's share": _at(pairs.of_query, self._placing),
            "share in place": _at(pairs.of_target, self._placing),
            "misfit": placed * (1 - _at(pairs.iou, self._placing)),
            "other class's confidence": named,
            "other class's IoU": _at(pairs.iou, self._naming),
            "other class's lead": (named - support).clip(0),
            "anything there": _highest(pairs.target, pairs.iou, count),
            "twin": self.twin_iou,
            "close twin": (self.twin_iou - MATCH).clip(0),
            "covered": _highest(neighbours.query, neighbours.of_query * others, count),
        }
        asked = labels[rows]
        seen = self._same_class_in_item(asked, self.detections, self.confidence**2)
        return {name: values[rows] for name, values in cues.items()} | {
            "nothing seen in item": ~np.isin(asked.item, self.detections.item),
            "class seen in item": seen / (seen + 0.2),
            "class's labels in item": 1 / self._same_class_in_item(asked, labels, np.ones(count)),
        }

    def of_unlabelled(self, rows: Ints) -> Cues:
        """The cues of detections."""
        pairs, count, seen = self._pairs, len(self.detections), self.sightings
        same, orphan = pairs.same_class, self.match[pairs.target] < 0
        overlaps = {
            "IoU with its class": pairs.iou * same,
            "IoU with another class": pairs.iou * ~same,
            "IoU with an undetected label": pairs.iou * orphan,
            "inside an undetected label": np.maximum(pairs.of_query, pairs.of_target) * (orphan & same),
            "inside its class": pairs.of_query * same,
            "around its class": pairs.of_target * same,
        }
        cues = {name: _highest(pairs.query, values, count) for name, values in overlaps.items()}
        cues |= {
            "confidence": self.confidence,
            "log confidence": np.log(self.confidence),
            "alone": self.confidence * (1 - _highest(pairs.query, pairs.iou, count)),
            "in a crowd": self._crowd_share,
            "votes": seen.votes / (1 + seen.votes),
            "rival": seen.rival,
            "part": seen.part,
            "whole": seen.whole,
        }
        kin = self._same_class_in_item(self.detections[rows], self.labels, np.ones(len(self.labels)))
        return {name: values[rows] for name, values in cues.items()} | {"class's labels in item": 1 / (1 + kin)}
