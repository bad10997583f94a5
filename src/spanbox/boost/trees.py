"""Gradient boosting of comparison trees, for any number of classes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spanbox.boost.forest import DEPTH_LIMIT
from spanbox.boost.tree_grower import Views, grow
from spanbox.core.arrays import Array, Floats, Ints, Pixels
from spanbox.core.errors import require
from spanbox.core.jit import kernel


@dataclass(frozen=True)
class TreeSettings:
    depth: int = 5
    shrinkage: float = 0.7
    shift: int = 1  # copies moved by up to this many pixels
    mirror: bool = False
    candidates: int = 300
    samples: int = 8000
    seed: int = 0

    def __post_init__(self) -> None:
        require(1 <= self.depth <= DEPTH_LIMIT, f"the depth must be from 1 to {DEPTH_LIMIT}")
        require(0 < self.shrinkage <= 1, "the shrinkage must be above 0 and at most 1")
        require(0 <= self.shift <= 4, "the shift must be from 0 to 4")


def boosted_trees(images: Pixels, labels: Ints, classes: int, settings: TreeSettings) -> Iterator[tuple[Array, Floats]]:
    """The nodes and leaves of one tree after another, each a Newton step on the softmax loss."""
    if settings.mirror:
        images = np.concatenate([images, images[:, :, ::-1]])
        labels = np.tile(labels, 2)
    shift = settings.shift if min(images.shape[1:3]) >= 8 else 0  # in a tiny image, place is everything
    views = Views.of(images, shift)
    labels = labels.repeat(len(views.origins) // len(labels))
    random = np.random.default_rng(settings.seed % 2**64)
    outputs = classes if classes > 2 else 1
    # Odds are kept in place of scores: a tree multiplies them by its leaves' exponentials, so no sample needs its own.
    odds, gradient = np.ones((2, len(labels), outputs), np.float32)
    weight = np.empty(len(labels), np.float32)
    leaf = np.zeros(len(labels), np.int64)
    values = np.zeros((1, outputs))
    while True:
        _update(odds, labels, leaf, np.exp(values).astype(np.float32), gradient, weight)
        nodes = grow(views, gradient, weight, settings.depth, random, settings.samples, settings.candidates)
        leaf = views.leaves(nodes)
        pull, curvature = _leaf_sums(gradient, leaf, len(nodes) + 1)
        # The damping shrinks with the loss, so that late trees still move but a leaf of few samples does not.
        newton = pull / (curvature + 2e-3 * curvature.sum() / outputs + 1e-30)
        values = (settings.shrinkage * newton.clip(-2, 2)).astype(np.float32).astype(np.float64)
        yield nodes, values


@kernel
def _update(odds: Array, labels: Ints, leaf: Ints, factors: Array, gradient: Array, weight: Array) -> None:
    if odds.shape[1] == 1:
        for row in range(len(labels)):
            ratio = odds[row, 0] = min(max(odds[row, 0] * factors[leaf[row], 0], 1e-25), 1e25)
            gradient[row, 0] = (1 if labels[row] else -ratio) / (1 + ratio)
            weight[row] = abs(gradient[row, 0])
        return
    for row in range(len(labels)):
        others, label, reached = np.float32(0), labels[row], leaf[row]
        own = max(odds[row, label] * factors[reached, label], np.float32(1e-25))
        odds[row, label] = 0
        for output in range(odds.shape[1]):
            odds[row, output] = max(odds[row, output] * factors[reached, output], np.float32(1e-25))
            others += odds[row, output]
        share = np.float32(1) / (own + others)
        for output in range(odds.shape[1]):
            odds[row, output] *= share
            gradient[row, output] = -odds[row, output]
        odds[row, label] = own * share
        weight[row] = gradient[row, label] = others * share  # 1 - p would round to 0 long before this does


@kernel
def _leaf_sums(gradient: Array, leaf: Ints, leaves: int) -> tuple[Floats, Floats]:
    pull = np.zeros((leaves, gradient.shape[1]))
    curvature = np.zeros((leaves, gradient.shape[1]))
    for row in range(len(leaf)):
        reached = np.uint64(leaf[row])
        for output in range(gradient.shape[1]):
            size = abs(gradient[row, output])
            pull[reached, output] += gradient[row, output]
            curvature[reached, output] += size * (1 - size)
    return pull, curvature
