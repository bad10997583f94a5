"""Plant errors of every kind in a copy of the labels, as examples of how they look beside this detector."""

from dataclasses import dataclass, replace

import numpy as np

from spanbox.core.arrays import Floats, Ints, distinct, grouped, ranges
from spanbox.core.error_kinds import BADLY_PLACED, KINDS, MISSING, ON_NOTHING, REPEATED, WRONG_CLASS
from spanbox.core.regions import Regions
from spanbox.label_errors.evidence import Evidence

_LABELS = 40_000  # in the copy: a small set is repeated, and a large one is sampled
_MOST_ROWS = 300_000  # of its labels and detections together
_SHARE = 0.35  # of its labels get an error; with more, errors would too often meet


@dataclass(frozen=True)
class Planted:
    evidence: Evidence
    source: Ints  # the real item that each of the copy's repeats
    spoilt: Ints  # the labels that are wrong
    kind: Ints  # of each one's error
    orphans: Ints  # the detections whose labels were taken away
    removed: int  # also those that had no detection


def plant(real: Evidence, canvas: Floats, random: np.random.Generator) -> Planted:
    """`canvas` is the size of each item."""
    source = _sample(real, len(canvas), random)
    labels, _ = _in_items(real.labels, source, len(canvas))
    detections, rows = _in_items(real.detections, source, len(canvas))
    copy = Evidence(labels, detections, real.sightings[rows], real.classes)

    judged = copy.judged
    drawn = np.full(len(labels), -1)
    chosen = judged[random.random(len(judged)) < _SHARE]
    drawn[chosen] = random.integers(len(KINDS), size=len(chosen))

    label, corners = labels.label.copy(), labels.corners
    label[drawn == WRONG_CLASS] = _some_class(labels, np.flatnonzero(drawn == WRONG_CLASS), judged, random)
    corners[drawn == BADLY_PLACED] = _moved(labels[drawn == BADLY_PLACED], canvas[source], 0.15, 0.75, random)
    low, high = np.hsplit(corners, 2)
    changed = replace(labels, label=label, low=low, high=high)
    kind = np.where((drawn == BADLY_PLACED) | (label != labels.label), drawn, -1)

    twins = labels[drawn == REPEATED]
    twins = Regions.from_corners(twins.item, twins.label, _moved(twins, canvas[source], 0.6, 1, random))
    strays = _strays(labels, np.flatnonzero(drawn == ON_NOTHING), judged, canvas[source], random)
    kept = drawn != MISSING
    planted = replace(copy, labels=Regions.join([changed[kept], strays, twins]))
    kind = np.concatenate([kind[kept], np.full(len(strays), ON_NOTHING), np.full(len(twins), -1)])
    # Of two twins, the wrong one is the one that fits worse.
    first, second = np.flatnonzero(drawn[kept] == REPEATED), np.arange(len(kind) - len(twins), len(kind))
    kind[np.where(planted.twin_iou[first] > planted.twin_iou[second], first, second)] = REPEATED
    orphans = planted.unlabelled[np.isin(planted.unlabelled, copy.match[~kept])]
    return Planted(planted, source, np.flatnonzero(kind >= 0), kind[kind >= 0], orphans, int((~kept).sum()))


def _sample(real: Evidence, items: int, random: np.random.Generator) -> Ints:
    """Items with labels, each about equally often."""
    labels = np.bincount(real.labels.item[real.judged], minlength=items)
    usable = random.permutation(np.flatnonzero(labels))
    rows = np.bincount(real.detections.item, minlength=items)[usable].sum() + len(real.labels)
    rounds = min(_LABELS / labels.sum(), _MOST_ROWS / rows)
    return np.resize(usable, int(np.ceil(rounds * len(usable))))


def _in_items(regions: Regions, source: Ints, items: int) -> tuple[Regions, Ints]:
    """The regions of the `source` items, numbered anew, and their rows."""
    order, starts = grouped(regions.item, items)
    counts = np.diff(starts)[source]
    rows = order[ranges(starts[source], counts)]
    return replace(regions[rows], item=np.arange(len(source)).repeat(counts)), rows


def _some_class(labels: Regions, rows: Ints, judged: Ints, random: np.random.Generator) -> Ints:
    """Any class that is in use, a common one, or that of a label close by in the list, which is mostly in the item."""
    beside = (np.searchsorted(judged, rows) + random.choice([-1, 1], len(rows))) % len(judged)
    used = labels.label[judged]
    choices = random.choice(distinct(used), len(rows)), random.choice(used, len(rows)), used[beside]
    return np.choose(random.choice(3, len(rows), p=[0.5, 0.2, 0.3]), choices)


def _moved(regions: Regions, canvas: Floats, least: float, most: float, random: np.random.Generator) -> Floats:
    """Corners whose IoU with the old ones is about evenly between `least` and `most`. Each side slips by itself."""
    tries, axes = 12, regions.axes
    size = np.tile(regions.size, 2)[:, None]
    direction = random.normal(size=(len(regions), 1, 2 * axes))
    direction += np.tile(random.normal(size=(len(regions), 1, axes)), 2)  # often both sides slip together
    direction /= np.abs(direction).max(2, keepdims=True)
    corners = regions.corners[:, None] + direction * size * np.geomspace(0.01, 1.5, tries)[:, None]
    low, high = (side.clip(0, canvas[regions.item, None]) for side in np.split(corners, 2, axis=2))
    volume = (high - low).clip(0).prod(2)
    shared = (np.minimum(high, regions.high[:, None]) - np.maximum(low, regions.low[:, None])).clip(0).prod(2)
    iou = shared / np.maximum(volume + regions.volume[:, None] - shared, 1e-12)
    miss = np.abs(iou - random.uniform(least, most, (len(regions), 1)))
    best = np.arange(len(regions)), np.where(volume > 0, miss, np.inf).argmin(1)
    return np.hstack([low[best], np.maximum(high[best], low[best])])


def _strays(labels: Regions, rows: Ints, judged: Ints, canvas: Floats, random: np.random.Generator) -> Regions:
    """Regions anywhere in the items of `rows`, each with the size of some other label."""
    item, model = labels.item[rows], labels[random.choice(judged, len(rows))]
    size = (model.size / canvas[model.item]).clip(0, 1) * canvas[item]
    low = random.random(size.shape) * (canvas[item] - size)
    return Regions(item, _some_class(labels, rows, judged, random), low, low + size)
