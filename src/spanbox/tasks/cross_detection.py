"""Detections for every item of a data set, each from a model that saw neither it nor its copies."""

import time
from dataclasses import fields, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, StrPath, choose, require
from spanbox.core.regions import Regions
from spanbox.data.splits import folds
from spanbox.detectors.base import KINDS, Kind
from spanbox.detectors.options import TrainOptions
from spanbox.runtime.progress import Progress
from spanbox.tasks.detection import detect
from spanbox.tasks.training import train

MINUTES = 10
_FIRST_DETECTION_SHARE = 0.15  # of a fold's time, until one has been timed
_LEAST_MINUTES = 0.02


def detector_for(dataset: Dataset, name: str | None, training: TrainOptions) -> Kind:
    """The named one, or else the best that is installed. What it lacks is refused before any work."""
    usual = "ssn" if dataset.axes == 1 else "dense" if find_spec("timm") else "cascade"
    kind = KINDS[choose(name or usual, KINDS, "detector")]
    kind.check(training)
    lacks = "--features" if dataset.axes == 1 and training.features is None else ""
    lacks = "--images" if dataset.axes == 2 and not any(dataset.items.path) else lacks
    if lacks:
        raise SpanboxError(f"without detections, an audit trains its own, which needs {lacks}", dataset.source)
    return kind


def cross_detect(dataset: Dataset, kind: Kind, training: TrainOptions, count: int, groups: StrPath | None) -> Dataset:
    """`training.minutes` are for all folds together, and its `steps` for each. Scores are ranks within the fold."""
    require(count >= 2, "--folds must be at least 2")
    minutes = MINUTES if training.minutes is None and training.steps is None else training.minutes
    options = {spec.name: getattr(training, spec.name) for spec in fields(training) if spec.metadata}
    dataset = dataset.forgetting("split")
    parts = folds(dataset, count, training.seed, groups, training.progress)
    found, detecting = [], None
    for done, (held, learnt) in enumerate(parts):
        progress = _in_fold(training.progress, f"Fold {done + 1} of {len(parts)}")
        if minutes is not None:
            share = (minutes - (time.monotonic() - training.started) / 60) / (len(parts) - done)
            options["minutes"] = max(share - (detecting or _FIRST_DETECTION_SHARE * share), _LEAST_MINUTES)
        with TemporaryDirectory() as folder:
            model = Path(folder) / "model.safetensors"
            train(dataset.keep_items(learnt), model, detector=kind.name, progress=progress, **options)
            started, part = time.monotonic(), dataset.keep_items(held)
            detections = detect(model, part, features=training.features, device=training.device, progress=progress)
            detecting = (time.monotonic() - started) / 60
        regions = detections.with_classes(dataset.classes).regions
        found.append(_by_rank(replace(regions, item=np.flatnonzero(held)[regions.item]), len(part)))
    note = Note(f"trained the {kind.name} detector in {len(parts)} folds")
    return Dataset(dataset.items, dataset.classes, Regions.join(found), notes=(note,))


def _in_fold(progress: Progress, fold: str) -> Progress:
    return lambda stage, done, total: progress(f"{fold}: {stage}", done, total)


def _by_rank(detections: Regions, labels: int) -> Regions:
    """Each model has its own scale. This one falls from 1, and is a half at the rank of the fold's last label."""
    assert detections.score is not None
    better = np.searchsorted(np.sort(-detections.score), -detections.score)
    return replace(detections, score=(labels + 1) / (labels + 1 + better))
