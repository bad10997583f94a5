"""Labels with known errors, and a made-up detector that sees the objects behind them."""

from dataclasses import replace

import numpy as np

from spanbox import Dataset, Items, Regions

ERRORS = {0: "missing", 1: "wrong class", 2: "badly placed", 3: "on nothing", 4: "repeated"}  # by item


def scene(items=60, classes=3, axes=2, seed=0, noise=0.02):
    """Sound labels, three in a row in each item of 400 x 300, and their detections among faint false alarms."""
    random, count = np.random.default_rng(seed), 3 * items
    item, label = np.arange(items).repeat(3), random.integers(classes, size=count)
    low = (np.tile([[10, 10], [110, 10], [210, 10]], (items, 1)) + random.integers(20, size=(count, 2)))[:, :axes]
    size = random.integers(40, 70, (count, axes))
    labels = Regions(item, label, low, low + size)
    seen = labels.corners + random.normal(0, noise, (count, 2 * axes)) * np.tile(size, 2)
    hits = Regions.from_corners(item, label, seen, score=random.uniform(0.5, 1, count))
    anywhere = random.random((count, axes)) * [340, 240][:axes]
    alarms = Regions(item, random.permutation(label), anywhere, anywhere + 30, random.uniform(0, 0.3, count))
    listed = Items.of(range(100, 100 + items), axes, size=np.tile([400, 300][:axes], (items, 1)))
    names = tuple(f"c{number}" for number in range(classes))
    return Dataset(listed, names, labels), Dataset(listed, names, Regions.join([hits, alarms]))


def spoilt(truth):
    """With `ERRORS`, each of which concerns its item's first label."""
    regions, axes = truth.regions, truth.axes
    label, corners = regions.label.copy(), regions.corners
    label[3] = (label[3] + 1) % len(truth.classes)
    corners[6, ::axes] += 0.45 * regions.size[6, 0]
    stray = Regions.from_corners([3], [0], [[330, 220, 390, 290] if axes == 2 else [330, 390]])
    twin = Regions.from_corners([4], label[[12]], corners[[12]] + 3)
    return replace(truth, regions=Regions.join([Regions.from_corners(regions.item, label, corners)[1:], stray, twin]))
