"""Run a study: for each recipe and seed, build, train, detect and score."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import msgspec
import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError, StrPath, optional_module, require
from spanbox.data.duplicates import find_duplicates
from spanbox.data.output_checks import refuse_read_back
from spanbox.data.recipes import BUILT_IN, load_recipe
from spanbox.data.validation import inspected, ready
from spanbox.detectors.options import TrainOptions
from spanbox.formats.loader import load
from spanbox.io.names import unique_stems
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.protocols import protocol_named
from spanbox.runtime.digests import content_digest
from spanbox.runtime.progress import Progress, silent, tracked
from spanbox.runtime.workers import pool
from spanbox.study.arms import Arm, data_key, stage_key
from spanbox.study.folder import claimed_study
from spanbox.study.migration import rename_stages, version_1_key
from spanbox.study.results import Study
from spanbox.study.settings import DetectorSettings, read_study
from spanbox.study.summary import reported


def run_study(file: StrPath, output: StrPath, *, cluster: str | None = None, progress: Progress = silent) -> Study:
    """Run the study in a TOML file, and write `report.html` and `report.md`. A rerun does only what is new."""
    settings = read_study(Path(file))
    home = Path(file).absolute().parent
    folder = Path(output).absolute()
    scoring = ScoreOptions.among(msgspec.structs.asdict(settings))
    protocol_named(settings.protocol, 2)
    recipes = {Path(name).stem: load_recipe(name if name in BUILT_IN else home / name) for name in settings.recipes}
    training, test = (
        load(home / path, images=settings.images and home / settings.images, progress=progress)
        for path in (settings.train, settings.test)
    )
    for dataset in (training, test):
        if dataset.in_frames:
            raise SpanboxError("holds boxes in videos, and a study is of boxes in images", dataset.source)
        refuse_read_back(output, dataset)
    with claimed_study(Path(output), [file, *training.sources, *test.sources]):
        training, test, left_out, contents, test_key = _data(training, test, progress)
        detector, detector_key = _detector(settings.detector, training, home, folder)
        keys = data_key(training, contents), detector_key, test_key
        arms = [
            Arm(name, recipe, seed, detector, training, test, keys, folder / "stages", home)
            for name, recipe in recipes.items()
            for seed in settings.seeds
        ]
        old_key = version_1_key(training, contents)
        for arm in arms:
            rename_stages(arm, old_key)
        failures = _run_arms(arms, cluster, progress)
        if len(failures) == len(arms):
            raise SpanboxError("every arm failed; the first was {}: {}".format(*next(iter(failures.items()))), file)
        done = [arm for arm in arms if _title(arm) not in failures]
        return reported(done, scoring, left_out, failures, Path(output), progress)


def _run_arms(arms: list[Arm], cluster: str | None, progress: Progress) -> dict[str, str]:
    """Why each arm that failed did so. Arms with the same data share one build."""
    builds = list({arm.data_folder: arm for arm in arms}.values())
    unbuilt = dict(zip((arm.data_folder for arm in builds), _each(Arm.build, builds, cluster, progress), strict=True))
    built = [arm for arm in arms if not unbuilt[arm.data_folder]]
    causes = dict(zip(map(_title, built), _each(Arm.train_and_detect, built, cluster, progress), strict=True))
    return {_title(arm): cause for arm in arms if (cause := unbuilt[arm.data_folder] or causes[_title(arm)])}


def _title(arm: Arm) -> str:
    return f"{arm.name}, seed {arm.seed}"


def _data(training: Dataset, test: Dataset, progress: Progress) -> tuple[Dataset, Dataset, list[str], list[str], str]:
    """The training data without copies of test images, the test data, the names left out, and digests of the pixels."""
    require(training.axes == test.axes == 2, "a study is for data sets of boxes")
    training = ready(training.keep_items(training.in_training_split()), progress=progress)
    test = inspected(test.subset("test") if len(test.splits) > 1 else test, progress=progress)
    duplicates = find_duplicates(Items.join([training.items, test.items]), progress=progress)
    count = len(training.items)
    leaks = duplicates.beside(np.arange(duplicates.count) >= count)[:count]
    require(not leaks.all(), "every training image has a copy in the test set")
    require(not test.regions.ignored.all(), "the test set has no boxes")
    # Stored detections name test images by these ids, which every format can hold.
    stems = unique_stems(test.items.name)
    names = objects(stem + header.suffix for stem, header in zip(stems, test.items.header, strict=True))  # type: ignore[arg-type]
    test = replace(test, items=replace(test.items, id=objects(stems), name=names), numbering="")
    kept, test = (d.forgetting("split") for d in (training.keep_items(~leaks), test))
    test_key = stage_key(list(duplicates.digests[count:]), test.items.id)
    return kept, test, training.items.name[leaks].tolist(), list(compress(duplicates.digests, ~leaks)), test_key


def _detector(settings: DetectorSettings, training: Dataset, home: Path, output: Path) -> tuple[DetectorSettings, str]:
    """Fix what a detector would else choose from each arm's own data, and digest all that it depends on."""
    fixed: dict[str, object] = {"mirror": TrainOptions(mirror=settings.mirror).mirrors(training.classes)}
    if settings.name == "dense":
        optional_module("timm", "torch")
        from spanbox.detectors.dense.trainer import image_size_for

        fixed["image_size"] = settings.image_size or image_size_for(training)
    settings = msgspec.structs.replace(settings, **fixed)
    named = [home / name for name in (*settings.train, *settings.detect) if os.path.isfile(home / name)]  # noqa: PTH113
    folders = [home / name for name in (*settings.inputs, *filter(None, [settings.backbone]))]
    require(all((home / name).exists() for name in settings.inputs), "a file in the detector's `inputs` is missing")
    files = [*named, *(file for place in folders for file in (place, *sorted(place.rglob("*"))) if file.is_file())]
    files = [file for file in files if not file.resolve().is_relative_to(output.resolve())]  # `inputs` may hold it
    key = stage_key(
        msgspec.structs.replace(settings, device=None), [content_digest(file.read_bytes()) for file in files]
    )
    if settings.backbone and (home / settings.backbone).is_dir():
        settings = msgspec.structs.replace(settings, backbone=str(home / settings.backbone))
    return settings, key


def _attempt(stage: Callable[[Arm, Progress], None], progress: Progress, arm: Arm) -> str:
    """Why the stage failed, or nothing. One arm's failure, of whatever kind, must not lose the others."""
    try:
        stage(arm, lambda name, done, total: progress(f"{_title(arm)}: {name}", done, total))
    except Exception as error:
        return str(error) if isinstance(error, SpanboxError) else repr(error)
    return ""


def _each(
    stage: Callable[[Arm, Progress], None], arms: Sequence[Arm], cluster: str | None, progress: Progress
) -> list[str]:
    if cluster is None:  # an arm uses every core by itself
        return [_attempt(stage, progress, arm) for arm in arms]
    with pool(cluster=cluster) as workers:
        return list(tracked(workers.map(partial(_attempt, stage, silent), arms), len(arms), "Running arms", progress))
