"""Train a cascade in stages: gentle boosting on the objects against the hard negatives that the last stage left."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from spanbox.boost.forest import Forest, normalised
from spanbox.boost.model import USUAL_STD
from spanbox.boost.tree_grower import Views, grow
from spanbox.core.arrays import Array, Floats, Pixels, factorize
from spanbox.core.dataset import Dataset
from spanbox.core.errors import require
from spanbox.detectors.cascade.hard_negatives import hard_negatives, worth_mining
from spanbox.detectors.cascade.model import CascadeDetector
from spanbox.detectors.cascade.samples import (
    TrainingSamples,
    backgrounds,
    jittered,
    samples_of_crops,
    samples_of_dataset,
)
from spanbox.detectors.cascade.sliding_window import Cascade
from spanbox.detectors.cascade.stage import MOST_POSITIVES, Stage
from spanbox.detectors.checkpoints import Checkpoint, job_digest
from spanbox.detectors.monitor import Monitor
from spanbox.detectors.options import TrainOptions
from spanbox.runtime.workers import Pool, pool

TREES = 1000  # for each class, unless the time runs out first
_DEPTH = 4
_SHRINKAGE = 0.5
_HELD_OUT = 0.1  # of the objects: they set the thresholds, since trees know their own examples too well
_LOSS = 0.02
_VALIDATION_SHARE = 0.05  # of the minutes
_FAIR_TRIAL = 5000  # windows to try before mining gives up; a look at a crop tries only a few
_LOOKS_PER_SCENE = 60  # in one round of mining; more would mostly find the same places again


def train(data: Dataset | Path, monitor: Monitor, start: CascadeDetector | None = None) -> CascadeDetector:
    """`data` is a data set of boxes, or crops. The classes that `start` has go on from its windows and trees."""
    options = monitor.options
    samples = _samples(data, options, start)
    classes = len(samples.classes)
    stage = Stage()
    job = job_digest(options, (samples.digest(), options.tilt))
    checkpoint = Checkpoint(options, job, lambda: stage.work(monitor.state()))
    if resumed := checkpoint.resumed():
        file, _, seconds = resumed
        stage = Stage.of_checkpoint(file, samples)
        if "monitor" in file.arrays:
            monitor.resume(file.arrays["monitor"].tobytes(), seconds)
    with pool() as workers, checkpoint.saved_on_interrupt():
        end = options.deadline - sum(stage.seconds)
        if monitor.validation is not None and options.minutes:
            end -= _VALIDATION_SHARE * 60 * options.minutes
        for label in range(stage.finished, classes):
            # The classes share what is left equally, counting what this one had before an interruption.
            now, spent = time.monotonic(), sum(stage.seconds[label:])
            allowed = (end - now + spent) / (classes - label)
            trainer = _Trainer(samples, label, options, workers, now - spent, now - spent + allowed)
            for stage in trainer.stages(stage):  # noqa: B020
                checkpoint.save_if_due()
                done = max(label + trainer.done, stage.finished) / classes
                monitor.add_loss(trainer.loss)
                if monitor.is_due(done):  # an unfinished cascade passes too many windows to be scored quickly
                    monitor.check(_trees_in(stage), done, None)
                monitor.report(done)
    detector = CascadeDetector(samples.classes, samples.colour, stage.cascades)
    monitor.check(_trees_in(stage), 1, detector)
    monitor.report(1)
    return detector


def _trees_in(stage: Stage) -> int:
    return sum(len(cascade.forest) for cascade in stage.cascades)


def _samples(data: Dataset | Path, options: TrainOptions, start: CascadeDetector | None) -> TrainingSamples:
    if isinstance(data, Dataset):
        samples = samples_of_dataset(data, start, options.progress)
    else:
        require(options.backgrounds, "crops need --backgrounds: pictures without the object")
        samples = samples_of_crops(data, start, options.progress)
    if options.backgrounds is not None:
        samples.scenes += backgrounds(options.backgrounds, samples.colour, options.progress)
    return samples


@dataclass
class _Trainer:
    """Trains one class. A stage's random draws depend on the seed and the trees before it, so resuming changes none."""

    samples: TrainingSamples
    label: int
    options: TrainOptions
    workers: Pool
    started: float
    deadline: float

    def __post_init__(self) -> None:
        self.name = self.samples.classes[self.label]
        self.window = self.samples.windows[self.label]
        self.scenes = worth_mining(self.samples.scenes, self.label)
        self.mirror = self.options.mirrors(self.samples.classes)
        inherited = self.samples.inherited.get(self.name)
        self.trees = _trees_of(inherited) if inherited else []
        self.depth = inherited.forest.depth if inherited else _DEPTH
        self.old_thresholds = inherited.thresholds if inherited else np.empty(0)
        self.wanted = len(self.trees) + (self.options.steps or TREES)
        self.thresholds: list[float] = []
        self.loss = 0.0  # the logistic loss on the last stage's windows

    @property
    def cascade(self) -> Cascade:
        """The trees so far. Before the first, every window passes."""
        trees = self.trees or [(np.zeros((1, 3)), np.zeros((2, 1)))]
        return Cascade(self.window, Forest.of_trees(trees), np.array(self.thresholds or [-1.0]))

    @property
    def done(self) -> float:
        """The share of the new trees or of the time, whichever is greater."""
        old = len(self.old_thresholds)
        of_time = (time.monotonic() - self.started) / max(self.deadline - self.started, 1e-3)
        return min(max((len(self.trees) - old) / (self.wanted - old), of_time), 1)

    def stages(self, last: Stage) -> Iterator[Stage]:
        """Each stage after `last`, which may have left this class unfinished."""
        count = last.positives or self._affordable()
        positives, held_out = self._positives(count)
        held_scores = np.zeros(len(held_out))
        if last.positives:
            self.trees, negatives, stride = _trees_of(last.cascades[-1]), last.negatives, last.stride
        else:
            negatives, stride = positives[:0], 2 if self.trees else 8
        self._set_thresholds(held_out, held_scores)

        def so_far() -> Stage:
            seconds = time.monotonic() - self.started
            return Stage((*last.cascades[: self.label], self.cascade), (*last.seconds[: self.label], seconds))

        while len(self.trees) < self.wanted and (not self.trees or time.monotonic() < self.deadline):
            mined, pass_rate = self._mine(len(positives) - len(negatives), stride)
            negatives = np.concatenate([negatives, mined])
            stride = 8 if pass_rate > 0.02 else 2
            if not len(negatives):
                require(self.trees, f"found no background to learn from for {self.name!r}; add --backgrounds")
                break
            size = min(int(np.clip(len(self.trees) * 0.6, 3, 128)), self.wanted - len(self.trees))
            scores = self._boost(np.concatenate([positives, negatives]), len(positives), size)
            self._set_thresholds(held_out, held_scores)
            still_pass = scores[len(positives) :] >= self.thresholds[-1]
            negatives = negatives[still_pass][-len(positives) // 2 :]
            yield replace(so_far(), positives=count, negatives=negatives, stride=stride)
        self.window = msgspec.structs.replace(self.window, typical=float(np.median(held_scores) - self.thresholds[-1]))
        yield so_far()

    def _set_thresholds(self, held_out: Pixels, scores: Floats) -> None:
        """Give a threshold to each tree that lacks one, and bring the held-out windows' `scores` up to date."""
        views = Views.of(held_out)
        # Each threshold gives up a few held-out windows, most of them early, where rejection saves the most.
        numbers = np.arange(len(self.trees))
        may_lose = np.cumsum(_LOSS / (numbers + 4) / (1 + numbers / 40) * len(scores)).astype(int)
        for number in range(len(self.thresholds), len(self.trees)):
            nodes, leaves = self.trees[number]
            scores += leaves[views.leaves(nodes), 0]
            alive = np.sort(scores[scores > -np.inf])
            lost = len(scores) - len(alive)
            threshold = alive[max(may_lose[number] - lost, 0)] - 1e-3
            if number < len(self.old_thresholds):  # an inherited tree may know these windows, so it gets no stricter
                threshold = min(threshold, self.old_thresholds[number])
            self.thresholds.append(threshold)
            scores[scores < threshold] = -np.inf

    def _affordable(self) -> int:
        """How many jittered windows to train on. A short run gets fewer."""
        most = min(len(self.samples.examples[self.label]) * 100, self.wanted * 100)
        return int(np.clip(min(most, (self.deadline - time.monotonic()) * 400), 1000, MOST_POSITIVES))

    def _positives(self, count: int) -> tuple[Pixels, Pixels]:
        """`count` jittered windows to train on, and some to hold out."""
        random = np.random.default_rng([self.options.seed, self.label])
        examples = self.samples.examples[self.label]
        group, groups = factorize([example.group for example in examples])
        held = random.permutation(len(groups))[group] < max(_HELD_OUT * len(groups), 1)
        order = random.permutation(len(examples))
        sides = [[examples[row] for row in order if held[row] == side] or examples for side in (False, True)]
        cuts = (
            jittered(side, self.window, n, self.mirror, self.options.tilt, random)
            for side, n in zip(sides, (count, count // 6), strict=True)
        )
        return normalised(next(cuts), USUAL_STD), normalised(next(cuts), USUAL_STD)

    def _mine(self, wanted: int, stride: int) -> tuple[Pixels, float]:
        """New hard negatives, spread over many scenes, and the share of windows that were such."""
        scenes = self.scenes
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
            fair_trial = look >= looks / 10 and tried >= _FAIR_TRIAL
            hopeless = fair_trial and total / look * looks < wanted / 5
            if total >= wanted or hopeless or late:
                break
        return normalised(np.concatenate(mined), USUAL_STD), total / max(tried, 1)

    def _boost(self, images: Pixels, positives: int, trees: int) -> Floats:
        """Add trees, and return the images' scores. Objects and hard negatives each carry half the weight."""
        random = np.random.default_rng([self.options.seed, self.label, len(self.trees)]).spawn(1)[0]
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
                views, sign[:, None], weight, self.depth, random, 8000 if early else 4000, 6000 if early else 2000
            )
            leaf = views.leaves(nodes)
            pull, mass = (np.bincount(leaf, values, len(nodes) + 1) for values in (weight * sign, weight))
            leaves = (_SHRINKAGE * pull / (mass + 2e-3)).astype(np.float32).astype(np.float64)
            scores += leaves[leaf]
            self.trees.append((nodes, leaves[:, None]))
            if time.monotonic() > self.deadline:
                break
        self.loss = float(np.logaddexp(0, -2 * sign * scores).mean())
        return scores


def _trees_of(cascade: Cascade) -> list[tuple[Array, Floats]]:
    return list(zip(cascade.forest.nodes, cascade.forest.leaves, strict=True))
