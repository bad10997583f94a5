"""Detections seldom state their convention, so rival readings are tried on a sample of them.

A rival that fits the truth far better is an error that names its option. It is never taken silently, since that would
choose a reading by its score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, by_falling_score, owners, ranks_in_groups
from spanbox.core.dataset import Dataset, Unaligned
from spanbox.core.errors import SpanboxError
from spanbox.core.iou import overlapping_pairs
from spanbox.core.layouts import reread
from spanbox.core.regions import Regions
from spanbox.data.rivals import Rival, Rivals

_SAMPLE_ITEMS, _SAMPLE_ROWS, _ROWS_OF_AN_ITEM = 150, 400, 8
_LISTED = "--classes FILE with the model's class names"
_IOUS = (0.5, 0.75, 0.9)  # the last only tells rivals apart


@dataclass(frozen=True)
class _Fit:
    rivals: tuple[Rival, Rival, Rival]  # of the items, the classes and the coordinates
    changes: int
    found: Mask  # (ious, truths)
    tried: int


def check_conventions(detections: Dataset, truth: Dataset, rivals: Rivals) -> None:
    if len(rivals.items) == len(rivals.classes) == len(rivals.coordinates) == 1:
        return
    truths, (usual, *others) = _fits(detections, truth, rivals)
    better = [fit for fit in others if _is_far_better(fit, usual, truths, rivals.doubted)]
    better += [fit for fit in others if fit.rivals[1].option == _LISTED and fit.found.sum() > usual.found.sum()]
    if not better:
        return
    most = max(fit.found.sum() for fit in better)
    best = min(
        (fit for fit in better if fit.found.sum() >= 0.85 * most), key=lambda fit: (fit.changes, -fit.found.sum())
    )
    changed = [(new, old) for new, old in zip(best.rivals, usual.rivals, strict=True) if new is not old]
    level = int((best.found.sum(1) - usual.found.sum(1))[:2].argmax())
    raise SpanboxError(
        f"the detections seem to be in another convention: {'; '.join(new.words for new, _ in changed)}. "
        f"Read so, {best.found[level].sum()} of a sample of {best.tried} fit the truth at IoU {_IOUS[level]}, "
        f"against {usual.found[level].sum()} as they are. Give {' '.join(new.option for new, _ in changed)}; "
        f"or, if they are right as they are, {' '.join(old.option for _, old in changed)}",
        detections.source,
    )


def _is_far_better(fit: _Fit, usual: _Fit, truths: Regions, doubted: bool) -> bool:
    """A sign test on the truths that only one of two readings finds. The smaller the gain, the surer it must be."""
    for theirs, ours in zip(fit.found[:2], usual.found[:2], strict=True):
        gained, lost = np.count_nonzero(theirs & ~ours), np.count_nonzero(ours & ~theirs)
        if gained < 4 * lost + (1 if doubted else 2) or theirs.sum() < 1.5 * ours.sum():
            continue
        # A weak model that always names one class gains from the shift that takes it to the commonest.
        if fit.rivals[1] is not usual.rivals[1] and not doubted and len(set(truths.label[theirs & ~ours])) < 2:
            continue
        share, sureness = gained / fit.tried, (gained - lost) / np.sqrt(gained + lost)
        if share >= 0.5 or (share >= 0.25 and sureness >= 2.2) or (share >= 0.08 and sureness >= 4):
            return True
    return False


def _sample(detections: Dataset, truth: Dataset, items: Sequence[Rival]) -> tuple[Regions, Regions, Ints]:
    """The detections and truths of some items, and how many detections of each item are worth trying."""
    truths_in = np.append(truth.regions_per_item(), 0)
    wanted = np.max([truths_in[rival.values] for rival in items], 0).clip(max=_ROWS_OF_AN_ITEM)
    offered = np.flatnonzero((wanted > 0) & (detections.regions_per_item() > 0))
    step = max(len(offered) // _SAMPLE_ITEMS, int(wanted[offered].sum()) // _SAMPLE_ROWS) + 1
    chosen, in_sample = np.zeros(len(wanted), bool), np.zeros(len(truths_in), bool)
    chosen[offered[::step]] = True
    for rival in items:
        in_sample[rival.values[chosen]] = True
    return detections.regions[chosen[detections.regions.item]], truth.regions[in_sample[truth.regions.item]], wanted


def _read_each_way(
    sample: Regions, unaligned: Unaligned, coordinates: Sequence[Rival], wanted: Ints
) -> tuple[Ints, Ints, Floats]:
    """Each item's most confident detections in every layout, end to end: the rival, the sample's row, the corners."""
    tops: dict[str, tuple[Ints, Regions]] = {}  # by where the score is
    rows, corners = [], []
    for layout in (rival.layout for rival in coordinates):
        if layout.score not in tops:
            ranked = by_falling_score(
                cast(Floats, reread(sample, unaligned, layout)[1] if layout.score else sample.score)
            )
            item = sample.item[ranked]
            top = ranked[ranks_in_groups(item, len(wanted)) < wanted[item]]
            tops[layout.score] = top, sample[top]
        rows.append(tops[layout.score][0])
        corners.append(reread(tops[layout.score][1], unaligned, layout)[0])
    return owners(list(map(len, rows))), np.concatenate(rows), np.concatenate(corners)


def _fits(detections: Dataset, truth: Dataset, rivals: Rivals) -> tuple[Regions, list[_Fit]]:
    """The truths of the sample, and which of them each combination of readings finds. The first is that in force."""
    assert detections.unaligned is not None
    sample, truths, wanted = _sample(detections, truth, rivals.items)
    reading, rows, corners = _read_each_way(sample, detections.unaligned, rivals.coordinates, wanted)
    tried = len(rows) // len(rivals.coordinates)
    label = sample.label[rows]
    fits: list[_Fit] = []
    for item_change, item_rival in enumerate(rivals.items):
        item = item_rival.values[sample.item[rows]]
        own_items = item.reshape(len(rivals.coordinates), tried)
        factors = np.concatenate([rival.values[own] for rival, own in zip(rivals.coordinates, own_items, strict=True)])
        placed = Regions.unchecked(item.clip(0), label, corners * np.tile(factors, 2) * (item >= 0)[:, None])
        pairs = overlapping_pairs(placed, truths, floor=_IOUS[0])
        classes = rivals.classes
        if rivals.class_order != "settled" and not item_change and len(pairs.query):
            fitting = reading[pairs.query] == np.bincount(reading[pairs.query], pairs.iou).argmax()
            numbers = label[pairs.query[fitting]]
            classes = classes + _other_order(numbers, truths.label[pairs.target[fitting]], detections, truth, rivals)
        for class_change, class_rival in enumerate(classes):
            same = class_rival.values[label[pairs.query]] == truths.label[pairs.target]
            highest = np.zeros((len(rivals.coordinates), len(truths)))
            np.maximum.at(highest, (reading[pairs.query[same]], pairs.target[same]), pairs.iou[same])
            for change in np.flatnonzero(highest.any(1) | (not fits)).tolist():
                changes = bool(item_change) + bool(class_change) + bool(change)
                combination = item_rival, class_rival, rivals.coordinates[change]
                fits.append(_Fit(combination, changes, highest[change] >= np.array(_IOUS)[:, None], tried))
        if 2 * fits[0].found[0].sum() > tried:  # other images cannot fit half as well again
            break
    return truths, fits


def _other_order(numbers: Ints, labels: Ints, detections: Dataset, truth: Dataset, rivals: Rivals) -> list[Rival]:
    """The rival in which classes change places, if some numbers nearly always lie on one class that is not theirs.

    `numbers` and `labels` are the classes of the detections and truths that overlap.
    """
    usual = rivals.classes[0].values
    (number, label), together = np.unique([numbers, labels], axis=1, return_counts=True)
    as_usual = np.bincount(labels[usual[numbers] == labels], minlength=len(truth.classes))
    moved = (together >= 0.8 * np.bincount(numbers)[number]) & (4 * as_usual[label] < together)
    repeats = (together[moved] - 1).sum()
    if 2 * together[moved].sum() < len(numbers) or (rivals.class_order == "stated" and repeats < 4):
        moved &= together >= 6  # a few classes among many need more evidence each
    if not 2 <= len(set(label[moved])) == moved.sum():
        return []
    values = usual.copy()
    values[number[moved]] = label[moved]
    if any(np.array_equal(rival.values[numbers], values[numbers]) for rival in rivals.classes):
        return []
    pairs = zip(number[moved][:3], label[moved], strict=False)
    seen = ", ".join(f"{detections.classes[own]} lies on {truth.classes[other]!r}" for own, other in pairs)
    return [Rival(_LISTED, f"class numbers in another order ({seen})", values)]
