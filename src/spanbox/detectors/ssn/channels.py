"""What training knows of the channels of `spanbox features`: their weights, and their mirror image."""

from dataclasses import dataclass

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints
from spanbox.core.regions import Regions
from spanbox.features.actor import ACTOR_CHANNELS, WHOLE_CHANNELS, actor_mirror_order
from spanbox.features.manifest import Extraction
from spanbox.features.scene import MOTION_CHANNELS, scene_mirror_order

_SCENE_WEIGHTS = (0.1, 0.5, 1.0, 2.0)
_WHOLE_WEIGHT = 4  # speed and size differ less from one person to the next than the details do
_SAMPLE, _PARTS = 1200, 4
_RIDGE = 0.3
_AS_GOOD = 1.1  # times the least error; a greater weight must do clearly better


@dataclass(frozen=True)
class Layout:
    """How many channels show the appearance, the scene's motion and the actor's, in that order."""

    appearance: int = 0
    motion: int = 0
    actor: int = 0

    @classmethod
    def of(cls, extraction: Extraction | None, channels: int) -> Layout:
        if extraction is None:
            return cls()
        actor = ACTOR_CHANNELS if extraction.follows_actor else 0
        return cls(channels - MOTION_CHANNELS - actor, MOTION_CHANNELS, actor)

    @property
    def scene(self) -> int:
        return self.appearance + self.motion

    @property
    def mirror_order(self) -> Ints:
        """A backbone sees much the same in a mirror."""
        motion, actor = self.appearance + scene_mirror_order(), self.scene + actor_mirror_order()
        return np.concatenate([np.arange(self.appearance), motion, actor])


def normalisation(features: list[Array], truths: Regions, layout: Layout) -> tuple[Floats, Floats]:
    """Each channel's mean, and what to divide it by. The appearance's channels share one divisor."""
    count = sum(map(len, features))
    mean = np.sum([values.sum(0, np.float64) for values in features], 0) / count
    if layout.actor:  # mirror images share both, so that standardised features can be mirrored
        mean = (mean + mean[layout.mirror_order]) / 2
    variance = np.sum([((values - mean) ** 2).sum(0) for values in features], 0) / count
    if layout.actor:
        variance = (variance + variance[layout.mirror_order]) / 2
    std = np.sqrt(variance)
    std = np.maximum(std, 0.02 * std.mean() * (len(std) > 100) + 1e-9)
    appearance = std[: layout.appearance]
    appearance[:] = np.sqrt((appearance**2).sum() * 4 / MOTION_CHANNELS)  # half of the scene's motion's weight in all
    if layout.actor:
        std[-WHOLE_CHANNELS:] /= _WHOLE_WEIGHT
        snippets, labels, folds = _sample(features, truths)
        std[: layout.scene] /= _scene_weight((snippets - mean) / std, labels, folds, layout)
    return mean, std


def _sample(features: list[Array], truths: Regions) -> tuple[Array, Ints, Ints]:
    """Snippets from all over the videos, with their classes and folds. A fold is a video, or part of the only one."""
    ends = np.cumsum(list(map(len, features)))
    starts = np.append(0, ends[:-1])
    labels = np.zeros(ends[-1], np.int64)
    corners = np.rint(truths.corners).astype(int) + starts[truths.item, None]
    for label, (first, last) in zip(truths.label, corners, strict=True):
        labels[first:last] = label
    # Rare classes are drawn as often as common ones.
    turn = np.random.default_rng(0).random(len(labels)) * np.bincount(labels)[labels]
    rows = np.sort(turn.argsort()[:_SAMPLE])
    videos = np.searchsorted(ends, rows, "right")
    snippets = np.array([features[video][row - starts[video]] for video, row in zip(videos, rows, strict=True)])
    folds = videos if len(features) > 1 else np.arange(len(rows)) * _PARTS // len(rows)
    return snippets, labels[rows], folds


def _scene_weight(snippets: Array, labels: Ints, folds: Ints, layout: Layout) -> float:
    """The least one with which kernel ridge regression is near its best on the videos that it has not seen.

    A few videos are told apart by their looks, which then say nothing of the next one.
    """
    scene, actor = (_squared_distances(part) for part in np.hsplit(snippets, [layout.scene]))
    targets = np.eye(labels.max() + 1)[labels]
    errors = np.zeros(len(_SCENE_WEIGHTS))
    groups = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    learnable = [np.isin(labels[rows], np.delete(labels, rows)) for rows in groups]
    for at, weight in enumerate(_SCENE_WEIGHTS):
        distances = actor + weight**2 * scene
        kernel = np.exp(-distances / (distances.mean() + 1e-9))
        inverse = np.linalg.inv(kernel + _RIDGE * np.eye(len(kernel)))
        for rows, counts in zip(groups, learnable, strict=True):
            # This is what a fit without the fold would miss on it, so one inverse serves every fold.
            misses = np.linalg.solve(inverse[np.ix_(rows, rows)], inverse[rows] @ targets)
            errors[at] += (misses[counts] ** 2).sum()
    return _SCENE_WEIGHTS[np.argmax(errors <= _AS_GOOD * errors.min())]


def _squared_distances(points: Array) -> Array:
    squares = (points**2).sum(1)
    return np.asarray(squares[:, None] + squares - 2 * points @ points.T)
