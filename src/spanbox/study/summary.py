"""Score a study's arms, rank its recipes and write its report."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from spanbox.core.dataset import Dataset
from spanbox.core.errors import tally
from spanbox.core.notebook import embedded
from spanbox.data.alignment import load_detections
from spanbox.data.recipes import Recipe
from spanbox.formats.loader import load
from spanbox.io.manifest import read_manifest
from spanbox.metrics.comparison import resampled, sampling_units
from spanbox.metrics.evaluation import match_by_options, summarise
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.scores import Scores
from spanbox.report.pictures import encoded
from spanbox.runtime.progress import Progress, tracked
from spanbox.study.arms import Arm
from spanbox.study.folder import PAGE, write_report
from spanbox.study.ranking import rank
from spanbox.study.results import Outcome, Study
from spanbox.tasks.previews import sample_sheet

_RESAMPLES = 1000


def reported(
    arms: Sequence[Arm],
    scoring: ScoreOptions,
    left_out: list[str],
    failures: dict[str, str],
    output: Path,
    progress: Progress,
) -> Study:
    """`arms` are those that finished."""
    test = arms[0].test
    detector = arms[0].detector
    confidence = scoring.confidence or 0.95
    detections = (load_detections(arm.detections_file, test) for arm in tracked(arms, len(arms), "Scoring", progress))
    matchings = [match_by_options(test, each, scoring) for each in detections]
    maps = resampled(matchings, (), _RESAMPLES, 0, progress)[..., 0].mean(2)
    outcomes, by_recipe, pictures, files = {}, {}, {}, {}
    for number, name in enumerate(dict.fromkeys(arm.name for arm in arms), 1):
        rows = [row for row, arm in enumerate(arms) if arm.name == name]
        data = load(arms[rows[0]].data_folder)
        picture_file = f"samples-{number}.jpg"
        scores = {arms[row].seed: summarise(matchings[row], scoring) for row in rows}
        outcomes[name] = _outcome(arms[rows[0]], data, scores)
        by_recipe[name] = maps[:, rows]
        files[picture_file] = sheet = encoded(sample_sheet(data, Recipe(), 10, 0)[0])
        pictures[name] = embedded(sheet, "jpeg"), picture_file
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
    study = Study(str(output / PAGE), method, verdict, ranking, gaps, outcomes, left_out, failures, notes)
    page = study.page(pictures)
    write_report(output, files | {"report.md": page.markdown(), PAGE: page.html()})
    return study


def _outcome(arm: Arm, data: Dataset, scores: dict[int, Scores]) -> Outcome:
    manifest = read_manifest(arm.data_folder)
    assert manifest is not None
    known = {data.classes[label] for label in np.unique(data.regions.label)}
    dropped = [name for name in scores[arm.seed].class_objects if name not in known]
    whole = [{"step": "input", "images": len(data.items), "boxes": len(data.regions), "classes": len(known)}]
    return Outcome(list(msgspec.to_builtins(arm.recipe.steps)), manifest.made_by.get("counts", whole), dropped, scores)
