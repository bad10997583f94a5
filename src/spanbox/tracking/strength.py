"""Scores on any scale as strengths, from 0 to 1."""

from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.iou import best_iou
from spanbox.core.regions import Regions

STRONG = 1 / 3  # the strength that a track must reach
FAINT = 0.1  # weaker boxes are not even linked
_MODEST = 0.6  # probabilities that are all lower mean a video without objects, and not a modest detector
_BEST, _WIDENING = 100, 0.3  # bands of ranks: the first has a third of so many boxes, and each is wider than the last
_ENOUGH = 200  # boxes, to show how steady each band is


def against(score: Floats, min_score: Floats | float, zero: float = 0) -> Floats:
    """A box is strong from `min_score` on."""
    return np.asarray((score - zero) / (min_score - zero) * STRONG * (1 + 1e-12)).clip(max=1)


def strengths(boxes: Regions, frame: Ints, min_score: float | None) -> Floats:
    """`frame` rises with the rows, and by 1 from each frame that has boxes to the next."""
    score = np.asarray(boxes.score)
    zero = float(score.min(initial=0))
    if min_score is not None:
        return against(score, min_score, zero if zero < min_score else min_score - 1)
    if not len(score):
        return score
    best_in_frame = np.maximum.reduceat(score, np.flatnonzero(np.diff(frame, prepend=-1)))
    top = float(np.quantile(best_in_frame, 0.99))
    if top == zero:  # the scores say nothing
        return np.ones(len(score))
    if zero == 0 and score.max() <= 1:
        return np.asarray(score / max(top, _MODEST)).clip(max=1)
    # A few huge scores would make all others look weak, so the order of the scores sets a floor.
    linear = ((score - zero) / (top - zero)).clip(max=1)
    floor = _steadiness(boxes, frame) if len(score) >= _ENOUGH else np.searchsorted(np.sort(score), score) / len(score)
    return np.asarray(np.maximum(linear, floor))


def _steadiness(boxes: Regions, frame: Ints) -> Floats:
    """How well boxes of about each one's rank fit one in the next frame, against how well the best do."""
    fit = best_iou(replace(boxes, item=frame + 1), replace(boxes, item=frame), same_class=True)[1]
    _, level, ties = np.unique(np.asarray(boxes.score), return_inverse=True, return_counts=True)
    rank = (len(boxes) - ties.cumsum() + ties / 2)[level]
    band = np.unique(np.log1p(rank / _BEST) // _WIDENING, return_inverse=True)[1]
    mean_rank, mean_fit = (np.bincount(band, values) / np.bincount(band) for values in (rank, fit))
    falling = np.maximum.accumulate(mean_fit[::-1])[::-1]
    # False boxes linger too, so a band that fits half as well is far less than half as good.
    return np.asarray(np.interp(rank, mean_rank, falling / max(falling[0], 1e-9)) ** 2)
