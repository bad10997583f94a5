"""Merge what a large picture shows at several scales, from the whole to the finest tiles.

A level at the wrong scale sees clusters or parts of objects. It is less sure than the right one, and is discounted.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, owners
from spanbox.core.iou import best_iou, overlapping_pairs
from spanbox.core.nms import nms
from spanbox.core.regions import Regions

_SAME_OBJECT = 0.4
_WHOLE_LEADS = 1.4  # on what it alone sees, since such an object is too large for the tiles
_PART = 0.3  # the share of its score that a part of an object keeps


def across_levels(levels: list[Regions]) -> Regions:
    level = owners([len(regions) for regions in levels])
    joined = Regions.join(levels)
    joined = replace(joined, score=_scores(joined) * _trust(levels)[level])
    joined = replace(joined, score=(_scores(joined) * np.where(_are_parts(joined, level), _PART, 1)).round(6))
    return joined[nms(joined, _SAME_OBJECT)]


def _trust(levels: list[Regions]) -> Floats:
    """Each level's factor. The best has 1."""
    sureness = np.array([_sureness(_scores(regions)) for regions in levels])
    trust = (sureness / sureness.max()) ** 2
    for level, tiles in enumerate(levels[1:], 1):
        rival = _WHOLE_LEADS * _sureness(_unconfirmed(levels[0], tiles))
        trust[level] = min(trust[level], (sureness[level] / rival) ** 4)
    return np.asarray(trust / trust.max())


def _sureness(scores: Floats) -> float:
    """A little over the best score, and more where many are as good."""
    return max(float(np.linalg.norm(scores, 8)), 1e-6) if len(scores) else 1e-6


def _unconfirmed(whole: Regions, tiles: Regions) -> Floats:
    """The scores of the whole picture's boxes that the tiles do not find nearly as surely."""
    partner, iou = best_iou(tiles, whole)
    in_tiles = np.zeros(len(whole))
    np.maximum.at(in_tiles, partner[iou > 0.5], _scores(tiles)[iou > 0.5])
    return _scores(whole)[in_tiles < 0.6 * _scores(whole)]


def _are_parts(regions: Regions, level: Ints) -> Mask:
    """Whether each lies within a much larger and better box of a coarser level."""
    pairs = overlapping_pairs(regions, regions)
    inner, outer, area, score = pairs.query, pairs.target, regions.volume, _scores(regions)
    shared = pairs.iou * (area[inner] + area[outer]) / (1 + pairs.iou)
    within = (shared > 0.7 * area[inner]) & (area[outer] > 2.5 * area[inner])
    parts = inner[within & (level[outer] < level[inner]) & (score[outer] > score[inner])]
    return np.isin(np.arange(len(regions)), parts)


def _scores(regions: Regions) -> Floats:
    return cast(Floats, regions.score)
