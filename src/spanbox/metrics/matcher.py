"""The one matcher.

Overlaps are computed once, and kept only where they reach the lowest IoU. Every rule is then a greedy pass over those
pairs in the rule's own order, with a bit for each IoU, so that all IoUs are matched at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spanbox.core.arrays import Array, Floats, Ints, Mask, by_falling_score, grouped, pieces, ranks_in_groups
from spanbox.core.dataset import Dataset, Items
from spanbox.core.iou import Pairs, overlapping_pairs
from spanbox.core.jit import kernel
from spanbox.core.regions import Regions
from spanbox.metrics.iou_types import pairs_of
from spanbox.metrics.protocols import SIZE_GROUPS, Protocol
from spanbox.runtime.workers import together

Bits = NDArray[np.uint8]  # a bit for each size group; group 0 is all sizes
_CANDIDATE = 128  # beside those bits while ranking


@dataclass(frozen=True, eq=False)
class Matching:
    """Who matched at which IoU. A *candidate* is a detection that reaches the lowest IoU with some truth."""

    protocol: Protocol
    ious: tuple[float, ...]
    truth: Dataset
    detections: Dataset
    truth_counts: Mask  # (groups, truths): whether it is one to find
    taken: Ints  # (groups, truths): the IoUs at which it was found
    ranked: Ints  # the detections by falling score
    ranked_counts: Bits  # the groups in which each of those is false if unmatched
    # The detections again, by class and then by falling score.
    class_item: NDArray[np.int32]
    class_counts: Bits
    # The candidates, in that order too.
    class_starts: Ints  # each class's first candidate
    first_of_class: Ints  # each class's first detection
    position: Ints  # among the detections by class
    closes: Ints  # the position after the last detection that shares its point on the curve
    rank: Ints  # among the detections by score
    rank_in_cell: Ints  # among those of its item and class
    true_positive: Ints  # (groups, candidates): the IoUs at which it matched a truth that counts
    matched: Ints  # (groups, candidates): the IoUs at which it matched any truth
    offers: Pairs  # of a detection and a truth
    granted: Ints  # the IoUs at which each offer became a match, among all sizes

    @property
    def main_iou(self) -> int:
        """The position of the IoU nearest to 0.5."""
        return int(np.abs(np.array(self.ious) - 0.5).argmin())

    @property
    def scores(self) -> Floats:
        assert self.detections.regions.score is not None
        return self.detections.regions.score

    def object_items(self, group: int = 0) -> Ints:
        """The item of each truth to find."""
        return self.truth.regions.item.compress(self.truth_counts[group])

    def objects_per_class(self, group: int = 0, weights: Ints | None = None) -> Floats:
        truths = self.truth.regions
        weights = np.ones(len(self.truth.items), np.int64) if weights is None else weights
        return _weighted_counts(
            truths.label, truths.item, self.truth_counts[group], weights, len(self.detections.classes)
        )


def match(
    truth: Dataset, detections: Dataset, protocol: Protocol, ious: Sequence[float], *, sizes: bool = False
) -> Matching:
    """Match aligned detections to their truth at each IoU, for all sizes and optionally in each size group."""
    truths, regions = truth.regions, detections.regions
    ignored = truths.ignored
    if protocol.ignored == "ambiguous":
        ignored |= np.array([name.lower() == "ambiguous" for name in truth.classes], bool)[truths.label]
    void = _void(regions, truths, protocol.item_cap) if protocol.item_cap else None
    unwanted = ignored if void is None else ignored | void[1]
    if protocol.iou_type == "keypoints" and truths.keypoints:  # such a truth excuses one detection, and a crowd all
        unwanted = unwanted | ~truths.keypoints.labelled.any(1)

    def rank() -> tuple[Ints, Bits]:
        counts = _size_bits(regions, protocol, sizes)
        if regions.excused is not None:
            counts[regions.excused] = 0
        if void is not None:
            counts[void[0]] = 0
        if protocol.ignored == "ambiguous":
            counts[overlapping_pairs(regions, truths[ignored]).query] = 0
        return _ranked(regions, truth.items, protocol), counts

    (ranked, counts), (pairs, reach) = together(rank, lambda: _pairs(regions, truths, ignored, protocol, ious, void))
    counts[pairs.query] |= _CANDIDATE
    first_of_class, class_item, class_counts, ranked_counts, position, rank_, rank_in_cell, class_rank = _by_class(
        ranked, regions.item, regions.label, counts, len(detections.classes), len(truth.items), protocol.cap
    )

    candidate_of = np.full(len(regions), -1, np.int32)
    candidate_of[ranked[rank_]] = np.arange(len(rank_))
    candidate = candidate_of[pairs.query].astype(np.int64)
    order = _offers(candidate, pairs, protocol)
    groups = 1 + sizes * len(SIZE_GROUPS)
    in_group = _size_bits(truths, protocol, sizes) >> np.arange(groups, dtype=np.uint8)[:, None] & 1 > 0
    truth_counts = in_group & ~unwanted
    true_positive, matched = np.zeros((2, groups, len(rank_)), np.int64)
    taken = np.zeros((groups, len(truths)), np.int64)
    offers, granted = Pairs(pairs.query[order], pairs.target[order], pairs.iou[order]), np.zeros(len(order), np.int64)
    outcomes = true_positive, matched, taken, granted
    _greedy(candidate[order], offers.target, reach[order], truth_counts, ignored, *outcomes)

    closes = position + 1
    if protocol.ties_are_one_point:
        assert regions.score is not None
        ends_point = np.diff(regions.score[ranked[class_rank]], prepend=np.nan, append=np.nan) != 0
        ends_point[first_of_class] = True
        ends = np.flatnonzero(ends_point)
        closes = ends[np.searchsorted(ends, closes)]
    return Matching(
        protocol,
        tuple(ious),
        truth,
        detections,
        truth_counts=truth_counts,
        taken=taken,
        ranked=ranked,
        ranked_counts=ranked_counts,
        class_item=class_item,
        class_counts=class_counts,
        class_starts=np.searchsorted(position, first_of_class),
        first_of_class=first_of_class,
        position=position,
        closes=closes,
        rank=rank_,
        rank_in_cell=rank_in_cell,
        true_positive=true_positive,
        matched=matched,
        offers=offers,
        granted=granted,
    )


def _void(regions: Regions, truths: Regions, cap: int) -> tuple[Mask, Mask]:
    """The detections and the truths that LVIS leaves out: those without an area, and all past the cap of their item."""
    assert regions.score is not None
    void, per_item = regions.object_area <= 0, np.bincount(regions.item)
    crowded = np.flatnonzero((per_item > cap)[regions.item])
    crowded = crowded[by_falling_score(regions.score[crowded])]
    void[crowded[ranks_in_groups(regions.item[crowded], len(per_item)) >= cap]] = True
    return void, truths.object_area <= 0


def _offers(candidate: Ints, pairs: Pairs, protocol: Protocol) -> Ints:
    """The pairs that the protocol's rule considers, in the order in which it does."""
    order = np.flatnonzero(candidate >= 0)  # less those past the cap
    order = order[_stable_order(candidate[order])]
    if protocol.matching == "truth":
        order = order[by_falling_score(pairs.iou[order])]
        return order[_stable_order(pairs.target[order])]
    if protocol.matching == "best":
        return order[np.diff(candidate[order], prepend=-1) > 0]
    return order


def _stable_order(keys: Ints) -> Ints:
    row_bits = max(len(keys), 1).bit_length()
    return np.sort(keys << row_bits | np.arange(len(keys))) & ((1 << row_bits) - 1)


def _ranked(regions: Regions, items: Items, protocol: Protocol) -> Ints:
    assert regions.score is not None
    if protocol.ties_by_quicksort:
        by_class = pieces(*grouped(regions.label, int(regions.label.max(initial=0)) + 1))
        order = np.concatenate([rows[np.argsort(-regions.score[rows])] for rows in by_class])
        return order[by_falling_score(regions.score[order])]
    if protocol.ties_by_item:
        ids = items.id.tolist()
        keys = ids if set(map(type, ids)) <= {int} else list(map(str, ids))
        tie: Array = regions.item
        if keys != sorted(keys):
            tie = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[tie]
        if (tie[1:] < tie[:-1]).any():
            by_item = grouped(tie, len(items))[0]
            return by_item[by_falling_score(regions.score[by_item])]
    return by_falling_score(regions.score)


def _size_bits(regions: Regions, protocol: Protocol, sizes: bool) -> Bits:
    bits = np.ones(len(regions), np.uint8)
    if sizes or protocol.ignored == "crowd":
        area = regions.object_area
        for group, (least, most) in enumerate(SIZE_GROUPS.values() if sizes else (), 1):
            # COCO puts an area of exactly 32 x 32 in both of its neighbours.
            inside = (area >= least) & (area <= most if protocol.ignored == "crowd" else area < most)
            bits |= inside.view(np.uint8) << np.uint8(group)
        if protocol.ignored == "crowd":
            bits *= area >= 0
    return bits


def _pairs(
    regions: Regions,
    truths: Regions,
    ignored: Mask,
    protocol: Protocol,
    ious: Sequence[float],
    void: tuple[Mask, Mask] | None,
) -> tuple[Pairs, Ints]:
    """The pairs that can match, best first, and the IoUs that each reaches."""
    limits = [iou if protocol.strict else min(iou, 1 - 1e-10) for iou in ious]
    crowd = ignored if protocol.ignored == "crowd" else None
    pairs = pairs_of(regions, truths, protocol, floor=min(limits), same_class=True, crowd=crowd)
    order = _stable_order(pairs.target)
    if void is not None:
        order = order[~void[0][pairs.query[order]] & ~void[1][pairs.target[order]]]
    if protocol.ignored == "crowd":  # of truths with equal IoU, COCO takes the last
        order = order[::-1]
    elif protocol.ignored != "absorb":
        order = order[~ignored[pairs.target[order]]]
    order = order[by_falling_score(pairs.iou[order])]
    iou, reach = pairs.iou[order], np.zeros(len(order), np.int64)
    for bit, count in enumerate(np.searchsorted(-iou, np.negative(limits), "left" if protocol.strict else "right")):
        reach[:count] |= 1 << bit
    return Pairs(pairs.query[order], pairs.target[order], iou), reach


@kernel
def _weighted_counts(label: Ints, item: Ints, counts: Mask, weights: Ints, classes: int) -> Floats:
    totals = np.zeros(classes, np.int64)
    for row in range(len(label)):
        totals[np.uint64(label[row])] += weights[np.uint64(item[row])] * counts[row]
    return totals.astype(np.float64)


@kernel
def _by_class(
    ranked: Ints, item: Ints, label: Ints, counts: Bits, classes: int, items: int, cap: int
) -> tuple[Ints, NDArray[np.int32], Bits, Bits, Ints, Ints, Ints, NDArray[np.int32]]:
    """Sort the ranked detections by class, and list the candidates. Those past the cap count nowhere."""
    first = np.zeros(classes + 1, np.int64)
    candidates = 0
    # One word for each detection, so that visiting them by score misses the cache once, not three times.
    packed = np.empty(len(ranked), np.int64)
    for row in range(len(ranked)):
        first[label[row] + 1] += 1
        candidates += counts[row] >> 7
        packed[row] = item[row] << 32 | label[row] << 8 | counts[row]
    for class_ in range(classes):
        first[class_ + 1] += first[class_]
    cursor = first.copy()
    class_item = np.empty(len(ranked), np.int32)
    class_rank = np.empty(len(ranked), np.int32)
    class_counts = np.empty(len(ranked), np.uint8)
    ranked_counts = np.empty(len(ranked), np.uint8)
    for rank in range(len(ranked)):
        word = packed[ranked[rank]]
        at = cursor[word >> 8 & 0xFFFFFF]
        cursor[word >> 8 & 0xFFFFFF] = at + 1
        class_item[at], class_rank[at], class_counts[at], ranked_counts[rank] = word >> 32, rank, word & 255, word & 127

    position, rank_of, rank_in_cell = np.empty((3, candidates + 1), np.int64)
    in_cell, listed = np.zeros(items, np.int32), 0
    for class_ in range(classes):
        for at in range(first[class_], first[class_ + 1]):
            before = in_cell[class_item[at]]
            in_cell[class_item[at]] = before + 1
            if cap and before >= cap:
                class_counts[at] = ranked_counts[class_rank[at]] = 0
            position[listed], rank_of[listed], rank_in_cell[listed] = at, class_rank[at], before
            listed += class_counts[at] >> 7
        for at in range(first[class_], first[class_ + 1]):
            in_cell[class_item[at]] = 0
    return (
        first,
        class_item,
        class_counts,
        ranked_counts,
        position[:listed],
        rank_of[:listed],
        rank_in_cell[:listed],
        class_rank,
    )


@kernel
def _greedy(
    candidate: Ints,
    target: Ints,
    reach: Ints,
    counts: Mask,
    reusable: Mask,
    true_positive: Ints,
    matched: Ints,
    taken: Ints,
    granted_overall: Ints,
) -> None:
    """Grant each pair the IoUs at which both sides are still free. Truths that count are offered first."""
    for group in range(len(counts)):
        for wanted in (True, False):
            for pair in range(len(candidate)):
                c, t = candidate[pair], target[pair]
                granted = (reach[pair] & ~matched[group, c] & ~taken[group, t]) * (counts[group, t] == wanted)
                matched[group, c] |= granted
                true_positive[group, c] |= granted * wanted
                taken[group, t] |= granted * (not reusable[t])
                granted_overall[pair] |= granted * (group == 0)
