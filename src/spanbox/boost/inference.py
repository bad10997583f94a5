"""Score a saved classifier, or label new pictures with it."""

import numpy as np

from spanbox.boost.bin_file import StandardName, is_bin_file
from spanbox.boost.forest import normalised
from spanbox.boost.model import Model, image_hashes, load_model, probabilities, winners
from spanbox.boost.results import Accuracy, Predictions
from spanbox.boost.samples import Samples, Size, load_samples, parse_size, require_labels
from spanbox.boost.stumps import leading_split
from spanbox.core.arrays import Floats, Ints, Mask
from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.io.files import kind_of
from spanbox.runtime.progress import Progress, silent


def predict(
    model: Model | StrPath,
    data: StrPath,
    *,
    size: str | Size | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Predictions:
    """Label a `.vec` file, an `.npz` file, a folder or one picture. Pictures are prepared exactly as in training."""
    loaded, samples, scores = _applied(model, data, size, skip_bad, progress)
    best = winners(scores)
    sure = probabilities(scores * loaded.settings.sharpness)[np.arange(len(best)), best]
    classes = (0, 1) if samples.kind == "vec" and len(loaded.classes) == 2 else loaded.classes
    return Predictions([classes[label] for label in best], sure.tolist(), samples.names, samples.notes)


def evaluate(
    model: Model | StrPath,
    data: StrPath,
    *,
    size: str | Size | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Accuracy:
    """Score all of `data`, less the images that the model is known to have been trained on."""
    loaded, samples, scores = _applied(model, data, size, skip_bad, progress)
    predicted = winners(scores)
    labels = _in_model_terms(samples, require_labels(samples, data), loaded, data)
    if len(loaded.trained_on):
        seen = np.isin(image_hashes(samples.images), loaded.trained_on)
        part = "all of the data, none of which the model was trained on"
    else:
        name = None if isinstance(model, Model) else StandardName.of(model)
        seen = _recognised_training_part(loaded, name, labels, predicted)
        part = "all of the data; a .bin file does not record what it was trained on"
    if seen.any():
        part = f"the data less the {seen.sum():,} images that the model was trained on"
    return Accuracy.of(labels[~seen], predicted[~seen], loaded.classes, part, notes=samples.notes)


def _applied(
    model: Model | StrPath, data: StrPath, size: str | Size | None, skip_bad: bool, progress: Progress
) -> tuple[Model, Samples, Floats]:
    samples = None
    if not isinstance(model, Model):
        wanted = parse_size(size)
        if is_bin_file(model) and kind_of(data) in (".vec", ".npz") and wanted is None:
            wanted = (samples := load_samples(data)).size
        model = load_model(model, wanted, data=data)
    samples = samples or load_samples(data, model.size, skip_bad=skip_bad, progress=progress)
    images = normalised(samples.images, model.settings.picture_std) if samples.kind == "pictures" else samples.images
    return model, samples, model.scores(images)


def _in_model_terms(samples: Samples, labels: Ints, model: Model, source: StrPath) -> Ints:
    position = {str(name): label for label, name in enumerate(model.classes)}
    if all(str(name) in position for name in samples.classes):
        return np.array([position[str(name)] for name in samples.classes])[labels]
    if model.rounds is not None and len(samples.classes) == 2:  # a .bin file, which numbers classes by sorted name
        return labels
    raise SpanboxError(f"has the classes {some(samples.classes)}, but the model has {some(model.classes)}", source)


def _recognised_training_part(model: Model, name: StandardName | None, labels: Ints, predicted: Ints) -> Mask:
    """A `.bin` file records its last accuracies, and only the true split of its own data gives them again."""
    cells = np.eye(4, dtype=np.int64)[2 * labels + predicted]  # true 0 said 0, true 0 said 1, ...
    splits = [leading_split(labels, name.train_share, name.balanced)] if name else []
    first = np.vstack([*(cells[split].sum(0) for split in splits), cells.cumsum(0)])
    with np.errstate(invalid="ignore", divide="ignore"):
        sides = np.stack([first, cells.sum(0) - first], 1)
        accuracy = (sides[..., 0] + sides[..., 3]) / sides.sum(-1)
        as_bsip_has_it = (
            sides[..., 0] / (sides[..., 0] + sides[..., 2]) + sides[..., 3] / (sides[..., 1] + sides[..., 3])
        ) / 2
    fits = np.flatnonzero(
        np.isclose([accuracy, as_bsip_has_it], model.curve[-1], 0, 1e-9, equal_nan=True).all(-1).any(0)
    )
    if len(fits) and fits[0] < len(splits):
        return splits[0]
    # Several fit when the model is perfect on both sides, and then nothing is known.
    return np.arange(len(labels)) <= (fits[0] - len(splits) if len(fits) == 1 and model.curve[-1, 1] < 1 else -1)
