"""Run a study: for each recipe and seed, build, train, detect and score."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from spanbox.core.arrays import objects
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import SpanboxError, StrPath, optional_module, require, tally
from spanbox.data.cleaning import inspected, ready
from spanbox.data.kinship import kinship
from spanbox.data.recipes import BUILT_IN, Recipe, load_recipe
from spanbox.data.rendering import content_digest
from spanbox.formats.loading import load, load_detections
from spanbox.formats.manifest import VERSION, Manifest, read_manifest, write_manifest
from spanbox.media.headers import image_files
from spanbox.media.names import unique_stems
from spanbox.metrics.comparison import resampled, sampling_units
from spanbox.metrics.evaluation import Scoring, summarise
from spanbox.metrics.protocols import protocol_named
from spanbox.report.page import embedded
from spanbox.report.pictures import encoded
from spanbox.runtime.outputs import check_output, write_whole
from spanbox.runtime.progress import Progress, silent, tracked
from spanbox.runtime.workers import pool
from spanbox.study.arms import Arm, data_digest, digest
from spanbox.study.ranking import rank
from spanbox.study.results import Outcome, Study
from spanbox.study.settings import DetectorSettings, StudySettings, read_study
from spanbox.tasks.viewing import sample_sheet

_RESAMPLES = 1000


def run_study(file: StrPath, output: StrPath, *, cluster: str | None = None, progress: Progress = silent) -> Study:
    """Run the study in a TOML file, and write `report.html` and `report.md`. A rerun does only what is new."""
    settings, home, folder = read_study(Path(file)), Path(file).absolute().parent, Path(output).absolute()
    scoring = Scoring(settings.protocol, settings.iou, settings.precision, settings.confidence)
    protocol_named(settings.protocol, 2)
    recipes = {Path(name).stem: load_recipe(name if name in BUILT_IN else home / name) for name in settings.recipes}
    training, test, left_out = _data(settings, home, progress)
    manifest = read_manifest(folder)
    require(manifest is None or manifest.format == "study", f"{output} holds something other than a study")
    check_output(output, force=manifest is not None, inputs=[file, *training.sources, *test.sources], folder=True)
    (folder / "stages").mkdir(parents=True, exist_ok=True)
    write_manifest(folder, Manifest(VERSION, "study"))

    detector, detector_key = _detector(settings.detector, training, home)
    contents = [[content_digest(file.read()) for file in image_files(part.items)] for part in (training, test)]
    keys = data_digest(training, contents[0]), detector_key, digest(contents[1], test.items.id)
    arms = [
        Arm(name, recipe, seed, detector, training, test, keys, folder / "stages", home)
        for name, recipe in recipes.items()
        for seed in settings.seeds
    ]
    builds = list({arm.data_folder: arm for arm in arms}.values())
    unbuilt = dict(zip((arm.data_folder for arm in builds), _each(Arm.build, builds, cluster, progress), strict=True))
    built = [arm for arm in arms if not unbuilt[arm.data_folder]]
    causes = dict(zip(map(_title, built), _each(Arm.train_and_detect, built, cluster, progress), strict=True))
    failures = {_title(arm): cause for arm in arms if (cause := unbuilt[arm.data_folder] or causes[_title(arm)])}
    if len(failures) == len(arms):
        raise SpanboxError("every arm failed; the first was {}: {}".format(*next(iter(failures.items()))), file)

    done = [arm for arm in arms if _title(arm) not in failures]
    study, pictures = _summary(done, scoring, left_out, failures, Path(output), progress)
    page = study.page(pictures)
    write_whole(folder / "report.md", page.markdown())
    write_whole(folder / "report.html", page.html())
    return study


def _title(arm: Arm) -> str:
    return f"{arm.name}, seed {arm.seed}"


def _data(settings: StudySettings, home: Path, progress: Progress) -> tuple[Dataset, Dataset, list[str]]:
    """The training data without copies of test images, the test data as it is, and the names left out."""
    training, test = (
        load(home / path, images=settings.images and home / settings.images) for path in (settings.train, settings.test)
    )
    require(training.axes == test.axes == 2, "a study is for data sets of boxes")
    training = ready(training.keep_items(training.in_training_split()), progress=progress)
    test = inspected(test.subset("test") if len(test.splits) > 1 else test, progress=progress)
    family = kinship(Items.join([training.items, test.items]), progress=progress).families()
    leaks = np.isin(family[: len(training.items)], family[len(training.items) :])
    require(not leaks.all(), "every training image has a copy in the test set")
    require(not test.regions.ignored.all(), "the test set has no boxes")
    # Stored detections name test images by these ids, which every format can hold.
    stems = unique_stems(test.items.name)
    names = objects(stem + header.suffix for stem, header in zip(stems, test.items.header, strict=True))  # type: ignore[arg-type]
    test = replace(test, items=replace(test.items, id=objects(stems), name=names), numbering="named")
    kept, test = (d.forgetting("split") for d in (training.keep_items(~leaks), test))
    return kept, test, training.items.name[leaks].tolist()


def _detector(settings: DetectorSettings, training: Dataset, home: Path) -> tuple[DetectorSettings, str]:
    """Fix what a detector would else choose from each arm's own data, and digest all that it depends on."""
    fixed: dict[str, object] = {"mirror": len(training.classes) == 1 if settings.mirror is None else settings.mirror}
    if settings.name == "dense":
        optional_module("timm", "torch")
        from spanbox.detectors.dense.training import image_size_for

        fixed["image_size"] = settings.image_size or image_size_for(training)
    settings = msgspec.structs.replace(settings, **fixed)
    named = [home / name for name in (*settings.train, *settings.detect) if os.path.isfile(home / name)]  # noqa: PTH113
    folders = [home / name for name in (*settings.inputs, *filter(None, [settings.backbone]))]
    require(all((home / name).exists() for name in settings.inputs), "a file in the detector's `inputs` is missing")
    files = [*named, *(file for place in folders for file in (place, *sorted(place.rglob("*"))) if file.is_file())]
    key = digest(msgspec.structs.replace(settings, device=None), [content_digest(file.read_bytes()) for file in files])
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


def _summary(
    arms: Sequence[Arm],
    scoring: Scoring,
    left_out: list[str],
    failures: dict[str, str],
    output: Path,
    progress: Progress,
) -> tuple[Study, dict[str, tuple[str, str]]]:
    test, detector, confidence = arms[0].test, arms[0].detector, scoring.confidence or 0.95
    matchings = [
        scoring.match(test, load_detections(arm.found_file, test))
        for arm in tracked(arms, len(arms), "Scoring", progress)
    ]
    maps = resampled(matchings, (), _RESAMPLES, 0)[..., 0].mean(2)
    outcomes, pictures, by_recipe = {}, {}, {}
    for number, name in enumerate(dict.fromkeys(arm.name for arm in arms), 1):
        rows = [row for row, arm in enumerate(arms) if arm.name == name]
        data, manifest = load(arms[rows[0]].data_folder), read_manifest(arms[rows[0]].data_folder)
        assert manifest is not None
        scores = {arms[row].seed: summarise(matchings[row], scoring) for row in rows}
        known = {data.classes[label] for label in np.unique(data.regions.label)}
        dropped = [each for each in scores[arms[rows[0]].seed].class_objects if each not in known]
        whole = [{"step": "input", "images": len(data.items), "boxes": len(data.regions), "classes": len(known)}]
        steps = msgspec.to_builtins(arms[rows[0]].recipe.steps)
        outcomes[name], by_recipe[name] = (
            Outcome(list(steps), manifest.made_by.get("counts", whole), dropped, scores),
            maps[:, rows],
        )
        write_whole(output / f"samples-{number}.jpg", sheet := encoded(sample_sheet(data, Recipe(), 10, 0)[0]))
        pictures[name] = embedded(sheet, "jpeg"), f"samples-{number}.jpg"

    ranking, gaps, verdict = rank(by_recipe, sampling_units(test.items)[1], confidence)
    ious = ", ".join(f"{iou:g}" for iou in matchings[0].ious)
    method = [
        f"Detector: {detector.name}, {detector.steps:,} steps. Test set: {test.summary}. Both hold in every arm.",
        "Every test box counts in every arm. A class that a recipe dropped has an AP of 0 there.",
        f"MAP is the mean over IoU {ious} ({matchings[0].protocol.name}) and over the seeds. "
        f"The intervals, at confidence {confidence:g}, add the variance of {_RESAMPLES:,} paired resamples "
        "of the test images to that between seeds.",
    ]
    notes = tally("training images left out, since the test set has a copy", left_out)
    return Study(
        str(output / "report.html"), method, verdict, ranking, gaps, outcomes, left_out, failures, notes
    ), pictures
