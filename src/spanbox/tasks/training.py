"""Train any detector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import cast

from spanbox.core.dataset import Dataset, split_role
from spanbox.core.errors import Note, SpanboxError, StrPath, choose, require, some, tally
from spanbox.core.options import refuse_options, with_help_of
from spanbox.core.results import Written
from spanbox.detectors.base import KINDS, Detector, Kind
from spanbox.detectors.loading import load_detector
from spanbox.detectors.monitor import Monitor
from spanbox.detectors.options import TrainOptions
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import ReadOptions
from spanbox.formats.recognition import is_bare
from spanbox.io.files import existing, file_start
from spanbox.io.model_file import is_model_file
from spanbox.io.names import IMAGE_SUFFIXES, files_below, skipped_files
from spanbox.runtime.outputs import claimed, write_whole
from spanbox.runtime.progress import Check, Progress, silent
from spanbox.tasks.training_parts import training_parts

_LOG_TITLE = "spanbox training log"
_FLATTERED = Note(
    "the --from model was not validated, so it may have learnt the held-out pictures, which would flatter the scores "
    "and thresholds. The last weights are kept; a validation split of new pictures gives fair figures"
)


@dataclass(frozen=True)
class Trained(Written):
    """A saved model, with the figures of its training."""

    checks: tuple[Check, ...] = ()
    thresholds: dict[str, float | None] | None = None  # those of the best F1 on the validation data
    log: str | None = None

    @property
    def kept(self) -> Check | None:
        """The check whose model was saved."""
        return next((check for check in reversed(self.checks) if check.best), None)

    def __str__(self) -> str:
        lines = [super().__str__()]
        if (kept := self.kept) and kept.map is not None:
            saved = f"step {kept.step:,}" if kept.step else "the weights of --from, which training did not better"
            lines.append(f"Saved {saved}, with a validation MAP of {kept.map50:.3f} at IoU 0.5.")
        if self.thresholds:
            values = [value for value in self.thresholds.values() if value is not None]
            low, high = f"{min(values):.3g}", f"{max(values):.3g}"
            lines.append(f"Its threshold of best F1 is {low if low == high else f'{low} to {high}, by class'}.")
        return "\n".join([*lines, f"Log: {self.log}"] if self.log else lines)


@with_help_of(TrainOptions, ReadOptions)
def train(
    data: Data,
    output: StrPath,
    *,
    detector: str | None = None,
    subset: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    backgrounds: StrPath | None = None,
    features: StrPath | None = None,
    backbone: str | None = None,
    image_size: int | None = None,
    mirror: bool | None = None,
    from_model: StrPath | None = None,
    validate: bool = True,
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
) -> Trained:
    """Train a `cascade`, `dense` or `ssn` detector on the training split, or on `subset`, and save it.

    `OUTPUT.log.html` gets the loss and the validation scores. While it trains, `progress` gets a `Stage` with them.
    """
    training, reading = TrainOptions.among(locals()), ReadOptions.among(locals())
    require(detector or from_model, f"choose a --detector ({', '.join(KINDS)}), or go on --from a model")
    kind = KINDS[choose(detector, KINDS, "detector")] if detector else _start(cast(StrPath, from_model)).kind
    log = Path(f"{output}.log.html")
    if log.exists() and _LOG_TITLE.encode() not in file_start(log):
        raise SpanboxError("is in the way, and is no training log", log)
    with claimed(output, force=force, inputs=[from_model]), claimed(log, force=True):
        trained = train_detector(data, output, kind, training, reading, subset)
        from spanbox.report.training_log import training_log

        lead, *outcome = str(trained).splitlines()
        texts = [*outcome, *(f"Note: {note}" for note in trained.notes)]
        write_whole(log, training_log(_LOG_TITLE, lead, texts, trained.checks, trained.kept).html())
    return replace(trained, log=str(log))


def train_detector(
    data: Data,
    output: StrPath,
    kind: Kind,
    training: TrainOptions,
    reading: ReadOptions,
    subset: str | None,
) -> Trained:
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
    with claimed(output, force=training.force, inputs=[*inputs, training.features, training.from_model]):
        start = None if training.from_model is None else _start(training.from_model, kind)
        validation = None
        notes: tuple[Note, ...] = ()
        if isinstance(samples, Dataset):
            samples, validation = training_parts(samples, kind, subset, training, reading)
            notes = samples.notes + (_class_changes(start.classes, samples) if start else ())
        flattered = _may_have_learnt(start, validation)
        notes += (_FLATTERED,) if flattered else ()
        monitor = Monitor(replace(training, checkpoint=checkpoint), validation, keeps_last=flattered)
        trained = kind.part("trainer").train(samples, monitor, start)
        replace(trained, thresholds=monitor.thresholds).save(output)
        if is_model_file(checkpoint):
            checkpoint.unlink()
    for folder in (samples, training.backgrounds):
        if isinstance(folder, str | PathLike):
            notes += skipped_files(folder, files_below(folder, IMAGE_SUFFIXES))
    summary = f"{kind.name} detector of {some(trained.classes)}"
    thresholds = dict(monitor.thresholds.by_class) if monitor.thresholds else None
    return Trained(str(output), summary, notes, tuple(monitor.checks), thresholds)


def _start(path: StrPath, kind: Kind | None = None) -> Detector:
    start = load_detector(path)
    if start.kind.name not in KINDS:
        raise SpanboxError("is an exported file, which cannot learn; go on --from the model that it was made of", path)
    if kind and start.kind != kind:
        raise SpanboxError(f"is a {start.kind.name} model, from which the {kind.name} detector cannot go on", path)
    return start


def _may_have_learnt(start: Detector | None, validation: Dataset | None) -> bool:
    """A model without thresholds was not validated, so it held out none of the pictures that are held out now."""
    if start is None or validation is None or start.thresholds is not None:
        return False
    return split_role(validation.items.split[0]) != "val" and not set(start.classes).isdisjoint(validation.classes)


def _class_changes(known: Sequence[str], dataset: Dataset) -> tuple[Note, ...]:
    classes = [name for name, count in zip(dataset.classes, dataset.regions_per_class(), strict=True) if count]
    new = tally("classes that are new to the model", (name for name in classes if name not in known))
    return new + tally("classes that the data lack, so the model loses", (n for n in known if n not in classes))
