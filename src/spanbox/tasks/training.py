"""Train any detector."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, choose, some
from spanbox.core.options import refuse_options, with_help_of
from spanbox.core.results import Written
from spanbox.data.validation import clipped, ready
from spanbox.detectors.base import KINDS, Detector, Kind
from spanbox.detectors.options import TrainOptions
from spanbox.features.manifest import with_video_lengths
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.formats.recognition import is_bare
from spanbox.io.files import existing
from spanbox.io.names import IMAGE_SUFFIXES, files_below, skipped_files
from spanbox.runtime.outputs import claimed
from spanbox.runtime.progress import Progress, silent


@with_help_of(TrainOptions, ReadOptions)
def train(
    data: Data,
    output: StrPath,
    *,
    detector: str,
    subset: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    backgrounds: StrPath | None = None,
    features: StrPath | None = None,
    backbone: str | None = None,
    image_size: int | None = None,
    mirror: bool | None = None,
    device: str | None = None,
    force: bool = False,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Written:
    """Train a `cascade`, `dense` or `ssn` detector on the training split, or on `subset`, and save it."""
    training, reading = TrainOptions.among(locals()), ReadOptions.among(locals())
    return train_detector(data, output, KINDS[choose(detector, KINDS, "detector")], training, reading, subset)


def train_detector(
    data: Data,
    output: StrPath,
    kind: Kind,
    training: TrainOptions,
    reading: ReadOptions,
    subset: str | None,
) -> Written:
    kind.check(training)
    checkpoint = Path(f"{output}.partial")
    samples: Dataset | Path
    takes_crops = "backgrounds" in kind.train_options
    if takes_crops and not isinstance(data, Dataset) and is_bare(existing(data), (".npz", ".npy"), reading.format):
        reading.require_only((), "crops")
        refuse_options("crops", subset=subset)
        samples, inputs = Path(data), [str(data)]
    else:
        samples = read_dataset(data, reading)
        inputs = samples.files
    with claimed(output, force=training.force, inputs=[*inputs, training.features]):
        if isinstance(samples, Dataset):
            samples = _training_part(samples, kind, subset, training, reading)
        trained: Detector = kind.part("trainer").train(samples, replace(training, checkpoint=checkpoint))
        trained.save(output)
        if kind.is_network:
            checkpoint.unlink(missing_ok=True)
    notes = samples.notes if isinstance(samples, Dataset) else ()
    for folder in (samples, training.backgrounds):
        if isinstance(folder, str | PathLike):
            notes += skipped_files(folder, files_below(folder, IMAGE_SUFFIXES))
    return Written(str(output), f"{kind.name} detector of {some(trained.classes)}", notes)


def _training_part(
    dataset: Dataset, kind: Kind, subset: str | None, training: TrainOptions, reading: ReadOptions
) -> Dataset:
    if dataset.axes != kind.axes:
        raise SpanboxError(f"holds {dataset.nouns[1]}, which the {kind.name} detector does not find", dataset.source)
    dataset = dataset.keep_items(dataset.in_training_split(subset))
    if dataset.items.are_videos:
        dataset = clipped(with_video_lengths(dataset, training.features, training.progress))
    else:
        dataset = ready(dataset, skip_bad=reading.skip_bad, progress=training.progress)
    if dataset.regions.ignored.all():
        raise SpanboxError(f"has no {dataset.nouns[1]} to train on", dataset.source)
    return dataset
