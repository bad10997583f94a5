"""A trained classifier, apart from its trainer."""

import hashlib
import shlex
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from spanbox.boost.bin_file import StandardName, is_bin_file, read_rounds, write_rounds
from spanbox.boost.forest import Forest
from spanbox.boost.samples import SIDE_LIMIT, Label, Size, as_images, fitted
from spanbox.core.arrays import Array, Floats, Ints, Pixels
from spanbox.core.errors import SpanboxError, StrPath, require
from spanbox.io.files import kind_of
from spanbox.io.model_file import read_model_file, write_model_file
from spanbox.io.names import IMAGE_SUFFIXES

KIND = "classifier"
ONLY_STUMPS = "a .bin file holds only stumps; name the model .safetensors"
STD_LIMIT = 127
USUAL_STD = 48  # that of BSIP's own samples


class Settings(msgspec.Struct, frozen=True):
    method: str
    width: int
    height: int
    classes: tuple[Label, ...]
    std: int  # pictures are normalised to mean 128 and this standard deviation; 0 leaves them as they are
    sharpness: float = 1.0  # the factor on scores that calibrates the probabilities
    picture_std: int = 0  # trained on a `.vec` file, whose samples were normalised to this: picture files are too


@dataclass(frozen=True, eq=False)
class Model:
    """Boosted pixel comparisons. It reproduces its training labels on similar pictures, and knows nothing else."""

    settings: Settings
    forest: Forest
    curve: Floats = field(default_factory=lambda: np.empty((0, 2)))  # training and held-out accuracy by round
    trained_on: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # a short hash of each training image
    rounds: Array | None = None  # of stumps, as a `.bin` file holds them

    @property
    def size(self) -> Size:
        return self.settings.width, self.settings.height

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.settings.classes

    @classmethod
    def of_rounds(cls, rounds: Array, size: Size, classes: tuple[Label, ...] = (0, 1), std: int = 0) -> Model:
        curve = np.column_stack([rounds["train_accuracy"], rounds["test_accuracy"]])
        return cls(Settings("stumps", *size, classes, std), Forest.of_rounds(rounds, size[0]), curve, rounds=rounds)

    def trained_on_normalised(self, std: int) -> Model:
        return replace(self, settings=msgspec.structs.replace(self.settings, picture_std=std))

    def scores(self, images: Any) -> Floats:
        """For uint8 images of shape `(n, height, width)`. Other sizes are resized, and RGB is made grey."""
        images = as_images(np.asarray(images))
        require(images.ndim in (3, 4), f"images must have the shape (n, height, width), not {images.shape}")
        return self.forest.scores(fitted(images, self.size), self.settings.std)

    def predict(self, images: Any) -> Array:
        return np.array(self.classes)[winners(self.scores(images))]

    def predict_proba(self, images: Any) -> Floats:
        """A column for each of `classes`."""
        return probabilities(self.scores(images) * self.settings.sharpness)

    def save(self, path: StrPath) -> None:
        if kind_of(path) == ".bin":
            if self.rounds is None:
                raise SpanboxError(ONLY_STUMPS, path)
            write_rounds(path, self.rounds)
        else:
            arrays = {"curve": self.curve.astype(np.float32), "trained_on": self.trained_on}
            write_model_file(path, KIND, self.settings, self.forest.arrays() | arrays)


def winners(scores: Floats) -> Ints:
    return (scores[:, 0] >= 0).astype(np.int64) if scores.shape[1] == 1 else np.asarray(scores.argmax(1), np.int64)


def probabilities(scores: Floats) -> Floats:
    logits = np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True))


def image_hashes(images: Pixels) -> Array:
    return np.frombuffer(b"".join(hashlib.blake2b(image.tobytes(), digest_size=8).digest() for image in images), "<u8")


def load_model(path: StrPath, size: Size | None = None, *, data: StrPath | None = None) -> Model:
    """A spanbox model or a `.bin` file. The latter needs `size`, unless it has BSIP's standard name.

    `data` is what the model was to be run on, for the command that a detector's owner is shown.
    """
    if is_bin_file(path):
        return _load_bin(path, size)
    file = read_model_file(path)
    file.refuse_checkpoint()
    if file.kind != KIND:
        raise _not_a_classifier(path, file.kind, data)
    settings = file.settings(Settings)
    sides = (settings.width, settings.height)
    classes = len(settings.classes)
    file.require(1 <= min(sides) <= max(sides) <= SIDE_LIMIT and classes >= 2, "its size or classes")
    file.require(all(0 <= std <= STD_LIMIT for std in (settings.std, settings.picture_std)), "its normalisation")
    file.require(0 < settings.sharpness < 1e6, "its calibration")
    forest = Forest.from_file(file, settings.width * settings.height, classes if classes > 2 else 1)
    curve = file.array("curve", np.float64, 2)
    file.require(curve.shape[1] == 2, "its learning curve")
    return Model(settings, forest, curve, file.array("trained_on", np.uint64, 1))


def _not_a_classifier(path: StrPath, kind: str, data: StrPath | None) -> SpanboxError:
    wanted, unusable = ("FEATURES", IMAGE_SUFFIXES) if kind == "ssn" else ("PICTURES", {".npz", ".npy"})
    inputs = [wanted] if data is None or kind_of(data) in {".vec", *unusable} else [str(data), "--subset", "all"]
    command = shlex.join(["spanbox", "detect", str(path), *inputs, "-o", "found.csv"])
    return SpanboxError(
        f"is a detector ({kind}), and `spanbox boost` takes only classifiers. A detector cannot be exported or drawn. "
        f"It can be run, and `spanbox eval` scores what it finds: {command}",
        path,
    )


def _load_bin(path: StrPath, size: Size | None) -> Model:
    rounds, name = read_rounds(path), StandardName.of(path)
    named = name and (name.width, name.height)
    if named and size and named != size:
        raise SpanboxError(
            f"is named as a model of {named[0]} x {named[1]}, but the images are {size[0]} x {size[1]}", path
        )
    if (size := named or size) is None:
        raise SpanboxError("a .bin file does not record its image size; give --size WIDTHxHEIGHT", path)
    if max(size) > SIDE_LIMIT:
        raise SpanboxError(f"is named as a model of more than {SIDE_LIMIT} pixels a side", path)
    outside = (np.maximum(rounds["a"], rounds["b"]) >= size[::-1]).any(1)
    if outside.any():
        raise SpanboxError(
            f"compares a pixel outside images of {size[0]} x {size[1]}", path, f"round {outside.argmax() + 1}"
        )
    return Model.of_rounds(rounds, size).trained_on_normalised(USUAL_STD)
