"""The MAP that a detector would gain if some of its mistakes were mended."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from spanbox.core.arrays import Array, Ints, Mask
from spanbox.core.regions import Regions
from spanbox.metrics.average_precision import average_precision, mean_of_known
from spanbox.metrics.curve import Curve, pooled_curves
from spanbox.metrics.matcher import Matching, match

_RANK_BITS = 32  # a key is a detection's class and then its rank


class Mender:
    """Scores a matching at one IoU again, without some of its false positives or with them moved onto truths.

    A false positive took no truth, so the others match as before when it goes. Only an item in which one moves, or
    in which a cap then admits another, is matched again.
    """

    def __init__(self, matching: Matching, curve: Curve) -> None:
        regions, protocol = matching.detections.regions, matching.protocol
        self._matching = matching
        self._before = mean_of_known(average_precision(matching)[0][0]) or 0.0
        self._rank = np.empty(len(regions), np.int32)
        self._rank[matching.ranked] = np.arange(len(regions), dtype=np.int32)
        self._counts = np.zeros(len(regions), bool)
        self._counts[curve.row] = True
        self._true_positives = curve.row[curve.true_positive]
        items, cap = len(matching.truth.items), min(protocol.cap or np.inf, protocol.item_cap or np.inf)
        leaves_some_out = np.bincount(regions.item[~self._counts], minlength=items) > 0
        self._capped = leaves_some_out & (np.bincount(regions.item, minlength=items) > cap)

    def gain_of(self, mended: Matching) -> float:
        ap = average_precision(mended)[0][0, self._matching.objects_per_class() > 0]
        # A class whose every truth was missed has nothing left to miss.
        return max(float(np.nan_to_num(ap, nan=1.0).mean()) - self._before, 0.0)

    def gain(self, gone: Ints, moved: Ints, onto: Ints) -> float:
        """The MAP that is won without the detections `gone`, of which the `moved` come back as the truths `onto`."""
        regions = self._matching.detections.regions
        stays = np.ones(len(regions), bool)
        stays[gone] = False
        changes = self._capped.copy()
        changes[regions.item[moved]] = True
        again = changes[regions.item]
        rows, label, is_true = self._matched_again(np.flatnonzero(stays & again), moved, onto)
        new_keys = label << _RANK_BITS | self._rank[rows]
        keys = regions.label << _RANK_BITS
        keys |= self._rank
        as_before = self._true_positives[~again[self._true_positives]]
        true_keys = np.concatenate([keys[as_before], new_keys[is_true]])
        keys = np.concatenate([keys[stays & self._counts & ~again], new_keys])
        keys.sort()
        return self.gain_of(self._with_outcomes(keys, np.sort(true_keys)))

    def _matched_again(self, unmoved: Ints, moved: Ints, onto: Ints) -> tuple[Ints, Ints, Mask]:
        """Those of these detections that count, their classes, and which are true positives."""
        matching = self._matching
        in_place, on_truths = matching.detections.regions[unmoved], matching.truth.regions[onto]
        joined = Regions.join([replace(own, id=None, extra=None, polygons=None) for own in (in_place, on_truths)])
        rows = np.concatenate([unmoved, moved])
        order = np.argsort(self._rank[rows])  # so that equal scores fall as they did
        rows, protocol = rows[order], replace(matching.protocol, ties_by_quicksort=False)
        mended = replace(joined[order], score=matching.scores[rows])
        detections = replace(matching.detections, regions=mended)
        (curve,) = pooled_curves(match(matching.truth, detections, protocol, matching.ious))
        return rows[curve.row], mended.label[curve.row], curve.true_positive

    def _with_outcomes(self, keys: Ints, true_keys: Ints) -> Matching:
        """All that an AP needs, from the sorted keys of the detections that count and of the true positives."""
        matching = self._matching
        label, rank = np.divmod(true_keys, 1 << _RANK_BITS)
        last_rank = self._last_of_point[rank] if matching.protocol.ties_are_one_point else rank
        class_keys = np.arange(len(matching.detections.classes) + 1) << _RANK_BITS
        return replace(
            matching,
            class_item=np.zeros(len(keys), np.int32),
            class_counts=np.ones(len(keys), np.uint8),
            class_starts=np.searchsorted(true_keys, class_keys),
            first_of_class=np.searchsorted(keys, class_keys),
            position=np.searchsorted(keys, true_keys),
            closes=np.searchsorted(keys, label << _RANK_BITS | last_rank, "right"),
            true_positive=(found := np.ones((1, len(true_keys)), np.int64)),
            matched=found,
        )

    @cached_property
    def _last_of_point(self) -> Array:
        """For each rank, the last one with the same score."""
        ends = np.flatnonzero(np.diff(self._matching.scores[self._matching.ranked], append=-np.inf))
        return ends.astype(np.int32).repeat(np.diff(ends, prepend=-1))
