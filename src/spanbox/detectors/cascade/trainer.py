"""Train a cascade in stages: gentle boosting on the objects against the hard negatives that the last stage left."""

import time
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from spanbox.boost.forest import Forest, normalised
from spanbox.boost.model import USUAL_STD
from spanbox.boost.tree_grower import Views, grow
from spanbox.core.arrays import Array, Floats, Pixels, factorize
from spanbox.core.dataset import Dataset
from spanbox.core.errors import require
from spanbox.detectors.cascade.hard_negatives import hard_negatives
from spanbox.detectors.cascade.model import CascadeDetector
from spanbox.detectors.cascade.samples import (
    TrainingSamples,
    backgrounds,
    jittered,
    samples_of_crops,
    samples_of_dataset,
)
from spanbox.detectors.cascade.sliding_window import Cascade
from spanbox.detectors.options import TrainOptions
from spanbox.runtime.workers import Pool, pool

TREES = 1000  # for each class, unless the time runs out first
_DEPTH = 4
_SHRINKAGE = 0.5
_HELD_OUT = 0.1  # of the objects: they set the thresholds, since trees know their own examples too well
_LOSS = 0.02
_MOST_EXAMPLES = 80_000
_LOOKS_PER_SCENE = 60  # in one round of mining; more would mostly find the same places again


def train(data: Dataset | Path, options: TrainOptions) -> CascadeDetector:
    """`data` is a data set of boxes, or crops."""
    progress = options.progress
    require(isinstance(data, Dataset) or options.backgrounds, "crops need --backgrounds: pictures without the object")
    samples = samples_of_dataset(data, progress) if isinstance(data, Dataset) else samples_of_crops(data, progress)
    if options.backgrounds is not None:
        samples.scenes += backgrounds(options.backgrounds, samples.colour, progress)
    cascades, classes = [], len(samples.classes)
    with pool() as workers:
        for label in range(classes):
            deadline = time.monotonic() + (options.deadline - time.monotonic()) / (classes - label)
            cascades.append(_Trainer(samples, label, options, workers, deadline).run())
    return CascadeDetector(samples.classes, samples.colour, tuple(cascades))


@dataclass
class _Trainer:
    samples: TrainingSamples
    label: int
    options: TrainOptions
    workers: Pool
    deadline: float

    def __post_init__(self) -> None:
        self.window = self.samples.windows[self.label]
        self.random = np.random.default_rng([self.options.seed, self.label])
        self.mirror = self.options.mirrors(self.samples.classes)
        self.trees: list[tuple[Array, Floats]] = []
        self.thresholds: list[float] = []

    @property
    def cascade(self) -> Cascade:
        """The trees so far. Before the first, every window passes."""
        trees = self.trees or [(np.zeros((1, 3)), np.zeros((2, 1)))]
        return Cascade(self.window, Forest.of_trees(trees), np.array(self.thresholds or [-1.0]))

    def run(self) -> Cascade:
        wanted = self.options.steps or TREES
        name = self.samples.classes[self.label]
        started = time.monotonic()
        positives, held_out = self._positives()
        held_scores = np.zeros(len(held_out))
        lost = 0.0
        negatives = positives[:0]
        stride = 8
        while len(self.trees) < wanted and (not self.trees or time.monotonic() < self.deadline):
            mined, pass_rate = self._mine(len(positives) - len(negatives), stride)
            negatives = np.concatenate([negatives, mined])
            stride = 8 if pass_rate > 0.02 else 2
            require(len(negatives) or self.trees, f"found no background to learn from for {name!r}; add --backgrounds")
            if not len(negatives):
                break
            first = len(self.trees)
            images = np.concatenate([positives, negatives])
            size = min(int(np.clip(first * 0.6, 3, 128)), wanted - first)
            scores = self._boost(images, len(positives), size)

            views = Views.of(held_out)
            for number, (nodes, leaves) in enumerate(self.trees[first:], first):
                held_scores += leaves[views.leaves(nodes), 0]
                # Each threshold gives up a few held-out windows, most of them early, where rejection saves the most.
                alive = np.sort(held_scores[held_scores > -np.inf])
                lost += _LOSS / (number + 4) / (1 + number / 40) * len(held_scores)
                lost_before = len(held_scores) - len(alive)
                self.thresholds.append(alive[max(int(lost) - lost_before, 0)] - 1e-3)
                held_scores[held_scores < self.thresholds[-1]] = -np.inf
            still_pass = scores[len(positives) :] >= self.thresholds[-1]
            negatives = negatives[still_pass][-len(positives) // 2 :]
            done = max(len(self.trees) / wanted, (time.monotonic() - started) / max(self.deadline - started, 1e-3))
            self.options.progress("Training", self.label + min(done, 1), len(self.samples.classes))
        self.window = msgspec.structs.replace(self.window, typical=float(np.median(held_scores) - self.thresholds[-1]))
        self.options.progress("Training", self.label + 1, len(self.samples.classes))
        return self.cascade

    def _positives(self) -> tuple[Pixels, Pixels]:
        """Jittered windows to train on and to hold out. A short run gets fewer."""
        examples = self.samples.examples[self.label]
        group, groups = factorize([example.group for example in examples])
        held = self.random.permutation(len(groups))[group] < max(_HELD_OUT * len(groups), 1)
        order = self.random.permutation(len(examples))
        sides = [[examples[row] for row in order if held[row] == side] or examples for side in (False, True)]
        affordable = min((self.deadline - time.monotonic()) * 400, (self.options.steps or TREES) * 100)
        total = int(np.clip(min(len(examples) * 100, affordable), 1000, _MOST_EXAMPLES))
        cuts = (
            jittered(side, self.window, n, self.mirror, self.options.tilt, self.random)
            for side, n in zip(sides, (total, total // 6), strict=True)
        )
        return normalised(next(cuts), USUAL_STD), normalised(next(cuts), USUAL_STD)

    def _mine(self, wanted: int, stride: int) -> tuple[Pixels, float]:
        """New hard negatives, spread over many scenes, and the share of windows that were such."""
        scenes = self.samples.scenes
        cascade = self.cascade
        seed = [self.options.seed, self.label, len(self.trees)]
        limit = time.monotonic() + (self.deadline - time.monotonic()) / 4

        def search(job: int) -> tuple[Pixels, int]:
            random = np.random.default_rng([*seed, job])
            scene = scenes[random.integers(len(scenes))]
            return hard_negatives(scene, cascade, self.label, self.mirror, stride, wanted // 300 + 5, random)

        mined, total, tried = [], 0, 0
        effort = min(4 + len(self.trees) // 6, _LOOKS_PER_SCENE)  # a short cascade is not worth a long search
        looks = min(max(effort * len(scenes), 500), 8 * wanted)
        for look, (cuts, windows) in enumerate(self.workers.map(search, range(looks)), 1):
            mined.append(cuts)
            total, tried = total + len(cuts), tried + windows
            late = time.monotonic() > limit and (total or self.trees)
            hopeless = look >= looks / 10 and total / look * looks < wanted / 5
            if total >= wanted or hopeless or late:
                break
        return normalised(np.concatenate(mined), USUAL_STD), total / max(tried, 1)

    def _boost(self, images: Pixels, positives: int, trees: int) -> Floats:
        """Add trees, and return the images' scores. Objects and hard negatives each carry half the weight."""
        views = Views.of(images)
        sign = np.where(np.arange(len(images)) < positives, 1.0, -1.0)
        scores = self.cascade.forest.scores(images)[:, 0]
        for _ in range(trees):
            weight = np.empty(len(images))
            for side in (slice(positives), slice(positives, None)):
                loss = -sign[side] * scores[side]
                # Capped, so that a few wrong labels cannot take all the weight.
                weight[side] = np.exp(np.minimum(loss - np.quantile(loss[::7], 0.99), 1))
                weight[side] /= weight[side].sum()
            early = len(self.trees) < 32  # the first trees decide the speed, so they get a wider search
            nodes = grow(
                views, sign[:, None], weight, _DEPTH, self.random, 8000 if early else 4000, 6000 if early else 2000
            )
            leaf = views.leaves(nodes)
            pull, mass = (np.bincount(leaf, values, len(nodes) + 1) for values in (weight * sign, weight))
            leaves = (_SHRINKAGE * pull / (mass + 2e-3)).astype(np.float32).astype(np.float64)
            scores += leaves[leaf]
            self.trees.append((nodes, leaves[:, None]))
            if time.monotonic() > self.deadline:
                break
        return scores
