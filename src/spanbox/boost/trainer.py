"""From arrays to a model, by either method. The commands and the estimator both come here."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from spanbox.boost.forest import Forest, normalised
from spanbox.boost.model import STD_LIMIT, Model, Settings, image_hashes, probabilities, winners
from spanbox.boost.samples import SIDE_LIMIT, Label
from spanbox.boost.stumps import StumpTrainer
from spanbox.boost.tree_grower import Views
from spanbox.boost.trees import TreeSettings, boosted_trees
from spanbox.core.arrays import Array, Floats, Ints, Mask, Pixels
from spanbox.core.errors import Note, choose, require
from spanbox.runtime.progress import Progress, silent, tracked
from spanbox.runtime.workers import together

ROUNDS = 1000
_CALIBRATION_SHARE = 0.2


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the model of the rounds that were finished."""

    def __init__(self, model: Model) -> None:
        super().__init__(f"stopped after {len(model.forest)} rounds")
        self.model = model


@dataclass(frozen=True)
class Trainer:
    method: str = "trees"
    rounds: int = ROUNDS
    std: int = 0
    trees: TreeSettings = TreeSettings()
    search_share: float = 1.0
    memory: float = 2.0

    def fit(
        self,
        images: Pixels,
        labels: Ints,
        classes: tuple[Label, ...],
        training: Mask,
        group: Ints | None = None,
        progress: Progress = silent,
    ) -> tuple[Model, tuple[Note, ...]]:
        """Learn from the `training` images. The others only draw the held-out learning curve."""
        require(1 <= self.rounds <= 100_000, "the rounds must be from 1 to 100,000")
        require(0 <= self.std <= STD_LIMIT, f"the standard deviation must be from 0 to {STD_LIMIT}")
        require(max(images.shape[1:]) <= SIDE_LIMIT, f"images may be at most {SIDE_LIMIT} pixels a side")
        require(len(classes) >= 2, "training needs at least two classes, and there is only one class")
        absent = [classes[label] for label in np.setdiff1d(np.arange(len(classes)), labels[training])]
        require(not absent, f"the training part has no sample of {absent}; is the data sorted by class?")
        known = np.unique(image_hashes(images[training]))
        images = normalised(images, self.std)
        if choose(self.method, ("trees", "stumps"), "method") == "stumps":
            model, notes, stopped = self._stumps(images, labels, classes, training, progress)
        else:
            model, stopped = self._trees(images, labels, classes, training, group, progress)
            notes = ()
        model = replace(model, trained_on=known)
        if stopped:
            raise Interrupted(model)
        return model, notes

    def _stumps(
        self, images: Pixels, labels: Ints, classes: tuple[Label, ...], training: Mask, progress: Progress
    ) -> tuple[Model, tuple[Note, ...], bool]:
        require(len(classes) == 2, f"stumps tell two classes apart, not {len(classes)}; use the method `trees`")
        if self.trees.mirror:
            images = np.concatenate([images, images[training, :, ::-1]])
            labels = np.append(labels, labels[training])
            training = np.append(training, training[training])
        trainer = StumpTrainer(self.search_share, self.trees.seed, self.memory)
        stopped = False
        try:
            trainer.run(images, labels, training, self.rounds, progress)
        except KeyboardInterrupt:
            if not (stopped := bool(len(trainer.rounds))):
                raise
        model = Model.of_rounds(trainer.rounds, (images.shape[2], images.shape[1]), classes, self.std)
        return model, trainer.notes, stopped

    def _trees(
        self,
        images: Pixels,
        labels: Ints,
        classes: tuple[Label, ...],
        training: Mask,
        group: Ints | None,
        progress: Progress,
    ) -> tuple[Model, bool]:
        """A second model, trained meanwhile without a fifth of the training part, shows how sure to be."""
        from spanbox.boost.holdout import sample_groups, training_part

        own, own_labels = images[training], labels[training]
        group = sample_groups(own) if group is None else np.unique(group[training], return_inverse=True)[1]
        inner = training_part(own_labels, group, 1 - _CALIBRATION_SHARE, self.trees.seed)
        trees: list[tuple[Array, Floats]] = []
        twin: list[tuple[Array, Floats]] = []
        stop = threading.Event()

        def boosted(rows: Mask | slice) -> Iterator[tuple[Array, Floats]]:
            return islice(boosted_trees(own[rows], own_labels[rows], len(classes), self.trees), self.rounds)

        def train(into: list[tuple[Array, Floats]], steps: Iterator[tuple[Array, Floats]]) -> None:
            try:
                for tree in steps:
                    into.append(tree)
                    if stop.is_set():
                        break
            except BaseException:
                stop.set()
                raise

        try:
            together(
                lambda: train(trees, tracked(boosted(slice(None)), self.rounds, "Boosting", progress)),
                lambda: train(twin, iter(()) if inner.all() else boosted(inner)),
            )
        except KeyboardInterrupt:
            stop.set()
            if not trees:
                raise
        sharpness = 1.0
        if twin:
            sharpness = _sharpness(Forest.of_trees(twin[: len(trees)]).scores(own[~inner]), own_labels[~inner])
        settings = Settings("trees", images.shape[2], images.shape[1], classes, self.std, sharpness)
        return Model(settings, Forest.of_trees(trees), _learning_curve(trees, images, labels, training)), stop.is_set()


def _sharpness(scores: Floats, labels: Ints) -> float:
    """Temperature scaling. As in Platt's method the labels are softened, so a few perfect scores promise little."""
    factors = np.geomspace(0.01, 10, 121)
    doubt, rows = 1 / (len(labels) + 2), np.arange(len(labels))

    def loss(factor: float) -> float:
        surprise = -np.log(np.maximum(probabilities(scores * factor), 1e-300))
        return float((1 - doubt) * surprise[rows, labels].mean() + doubt * surprise.mean())

    return float(min(factors, key=loss))


def _learning_curve(trees: list[tuple[Array, Floats]], images: Pixels, labels: Ints, training: Mask) -> Floats:
    every = len(images) // 10_000 + 1  # plenty for a picture
    views = Views.of(images[::every])
    labels = labels[::every]
    training = training[::every]
    scores = np.zeros((len(labels), trees[0][1].shape[1]))
    curve = np.full((len(trees), 2), np.nan)
    for row, (nodes, leaves) in enumerate(trees):
        scores += leaves[views.leaves(nodes)]
        right = winners(scores) == labels
        curve[row] = [right[part].mean() if part.any() else np.nan for part in (training, ~training)]
    return curve
