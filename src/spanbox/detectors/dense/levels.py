"""Merge what a large picture shows at several scales, from the whole to the finest tiles.

A level at the wrong scale takes clusters or parts for objects, and may be sure of them. So the sizes of the picture's
best boxes decide which level is at the scale of the training pictures, and the others are discounted.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, owners
from spanbox.core.iou import overlapping_pairs
from spanbox.core.nms import nms
from spanbox.core.regions import Regions

_SAME_OBJECT = 0.4
_TOO_LARGE = 1.15  # times a large object of the training pictures
_POWER = 4  # of the scores that add up to a level's evidence, so that one sure box outweighs many long shots
_NO_EVIDENCE = 0.1**_POWER
_CHANCE = 1.7  # a level that is n times finer has more room for false alarms: its evidence is divided by n**_CHANCE
_LEAST_TRUST = 0.5  # since a picture may hold objects of very different sizes
_PART = 0.3  # the share of its score that a part of an object keeps


def across_levels(levels: list[Regions], large: Floats, scale_is_known: bool) -> Regions:
    """`large` is the side of a large object at each level's scale. A known scale is that of the last level."""
    level = owners([len(regions) for regions in levels])
    joined = Regions.join(levels)
    evidence = _evidence(joined, large)
    trust = (evidence / (evidence[-1] if scale_is_known else evidence.max())).clip(_LEAST_TRUST, 1)
    joined = replace(joined, score=_scores(joined) * trust[level])
    joined = replace(joined, score=(_scores(joined) * np.where(_are_parts(joined, level), _PART, 1)).round(6))
    return joined[nms(joined, _SAME_OBJECT)]


def _evidence(regions: Regions, large: Floats) -> Floats:
    """For each level. Whichever level saw it, an object speaks for the finest one that it is not too large for."""
    objects = regions[nms(regions, _SAME_OBJECT, same_class=False)]
    fits = objects.size.max(1)[:, None] <= _TOO_LARGE * large[1:]
    support = np.bincount(fits.sum(1), _scores(objects) ** _POWER, len(large)) + _NO_EVIDENCE
    return np.asarray(support / (large[0] / large) ** _CHANCE)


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
