"""The classifier as a scikit-learn estimator."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from spanbox.boost.holdout import sample_groups
from spanbox.boost.model import USUAL_STD, probabilities, winners
from spanbox.boost.samples import as_images
from spanbox.boost.trainer import ROUNDS, Trainer
from spanbox.boost.trees import TreeSettings
from spanbox.core.arrays import Array, Floats, Pixels
from spanbox.core.errors import SpanboxError, require


class ComparisonBoostClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Boosted pixel comparisons on grey images of shape `(n, height, width)`, with values from 0 to 255.

    Flat rows work too: they are images of `image_shape`, or square ones. `method` is `trees` or `stumps`. `std` is the
    standard deviation that each image is normalised to: 48 for trees by default, and 0 (no change) for stumps.
    After `fit`, `model_` can be saved and exported.
    """

    def __init__(
        self,
        method: str = "trees",
        rounds: int = ROUNDS,
        *,
        depth: int = TreeSettings.depth,
        shrinkage: float = TreeSettings.shrinkage,
        shift: int = TreeSettings.shift,
        mirror: bool = False,
        std: int | None = None,
        image_shape: tuple[int, int] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.rounds = rounds
        self.depth = depth
        self.shrinkage = shrinkage
        self.shift = shift
        self.mirror = mirror
        self.std = std
        self.image_shape = image_shape
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """`groups` keeps related images together in the part that calibrates the probabilities."""
        images, y = _images(X, self.image_shape), column_or_1d(y, warn=True)
        check_classification_targets(y)
        require(len(images) == len(y), f"there are {len(images)} images and {len(y)} labels")
        self.classes_, labels = np.unique(y, return_inverse=True)
        seed = int(np.random.default_rng().integers(2**31)) if self.random_state is None else self.random_state
        settings = TreeSettings(self.depth, self.shrinkage, self.shift, self.mirror, seed=seed)
        std = USUAL_STD * (self.method == "trees") if self.std is None else self.std
        group = None if groups is None else sample_groups(images, np.asarray(groups))
        names = tuple(name if isinstance(name, str) else int(name) for name in self.classes_.tolist())
        trainer = Trainer(self.method, self.rounds, std, settings)
        self.model_, _ = trainer.fit(images, labels, names, np.ones(len(y), bool), group)
        self.n_features_in_ = images[0].size
        return self

    def decision_function(self, X: Any) -> Floats:
        scores = self._scores(X) * self.model_.settings.sharpness
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        best = winners(self._scores(X))
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        return probabilities(self._scores(X) * self.model_.settings.sharpness)

    def _scores(self, X: Any) -> Floats:
        if not hasattr(self, "model_"):
            raise NotFittedError("call fit first")
        shape = self.model_.size[::-1]
        images = _images(X, shape)
        if images.shape[1:] != shape:
            raise SpanboxError(f"the model was trained on images of shape {shape}, not {images.shape[1:]}")
        return self.model_.forest.scores(images, self.model_.settings.std)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.positive_only = True
        tags.classifier_tags.multi_class = self.method == "trees"
        return tags


def _images(X: Any, shape: tuple[int, int] | None) -> Pixels:
    images = as_images(np.asarray(X))
    if images.ndim == 2:
        pixels = images.shape[1]
        shape = shape or ((side, side) if (side := math.isqrt(pixels)) ** 2 == pixels else (1, pixels))
        require(math.prod(shape) == pixels, f"rows of {pixels} values are not images of shape {shape}")
        return images.reshape(len(images), *shape)
    if images.ndim != 3:
        raise SpanboxError(f"images must be grey, of shape (n, height, width), not {images.shape}")
    return images
