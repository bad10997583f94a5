"""Score one detector, or compare several."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from spanbox.core.arrays import Array, Floats
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note, SpanboxError, StrPath, require
from spanbox.core.frames import frames_as_images
from spanbox.core.options import refuse_options, with_help_of
from spanbox.core.regions import Regions
from spanbox.core.thresholds import Thresholds
from spanbox.data.alignment import aligned, in_one_split
from spanbox.data.frame_alignment import in_searched_frames
from spanbox.data.output_checks import claimed_for
from spanbox.data.validation import refuse_frames_as_seconds
from spanbox.formats.loader import Data, read_dataset
from spanbox.formats.options import PredOptions, ReadOptions, for_detections
from spanbox.io.files import kind_of, write_file
from spanbox.io.rows import csv_text
from spanbox.io.threshold_file import Threshold, read_thresholds, write_thresholds
from spanbox.media.durations import measured
from spanbox.metrics.class_thresholds import OWN_THRESHOLDS, choose_thresholds
from spanbox.metrics.comparison import Comparison, compare_matchings
from spanbox.metrics.evaluation import match_by_options, summarise
from spanbox.metrics.matcher import Matching
from spanbox.metrics.matches import matches_of
from spanbox.metrics.mistakes import break_down
from spanbox.metrics.options import Numbers, ScoreOptions
from spanbox.metrics.scores import Scores
from spanbox.runtime.outputs import write_whole
from spanbox.runtime.progress import Progress, silent

if TYPE_CHECKING:
    from spanbox.metrics.tracking.scores import TrackScores


@with_help_of(ScoreOptions, PredOptions, ReadOptions)
def evaluate(
    truth: Data,
    found: Data,
    *,
    matches: bool | StrPath = False,
    threshold: Threshold | None = None,
    save_thresholds: bool | StrPath = False,
    protocol: str | None = None,
    iou_type: str | None = None,
    sigmas: Numbers | None = None,
    iou: Numbers | None = None,
    precision: Numbers = ScoreOptions.precision,
    recall: Numbers | None = None,
    confidence: float | None = None,
    sizes: bool = False,
    per_class: bool = False,
    mistakes: bool = False,
    subset: str | None = None,
    pred_format: str | None = None,
    skip_unknown: bool = False,
    pred_boxes: str | None = None,
    first_class: int | None = None,
    pred_classes: str | None = None,
    pred_ids: str | None = None,
    pred_time_unit: str | None = None,
    html: StrPath | None = None,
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
) -> "Scores | TrackScores":  # noqa: UP037  # `help` would fail on a name that is not imported
    """Score the detections `found` against their `truth`, each a data set or a path in any format.

    `matches=True` adds the table `Matches`, and a path also writes it as CSV. `html` is a page to write.
    `save_thresholds=True` adds a threshold for each class, and a path also writes them as JSON.
    `threshold` adds the counts at such a file or value, at one number, or at a number for each class.
    """
    scoring, pred, reading = _option_groups(locals())
    if scoring.is_for_tracks:
        from spanbox.tasks.track_evaluation import TARGET, evaluate_tracks

        refuse_options(
            TARGET, html=html, matches=matches, threshold=threshold is not None, save_thresholds=save_thresholds
        )
        return evaluate_tracks(truth, found, scoring, pred, reading)
    matches_file = None if isinstance(matches, bool) else matches
    require(matches_file is None or kind_of(matches_file) == ".csv", "--matches names a .csv file")
    thresholds_file = None if isinstance(save_thresholds, bool) else save_thresholds
    require(thresholds_file is None or kind_of(thresholds_file) == ".json", "--save-thresholds names a .json file")
    require(
        threshold is None or not save_thresholds, "--save-thresholds chooses thresholds, so it takes no --threshold"
    )
    outputs = [path for path in (matches_file, thresholds_file) if path is not None]
    require(html is None or Path(html) not in map(Path, outputs), "--html needs a file of its own")
    given = None if threshold is None else read_thresholds(threshold)
    inputs = [given.source] if given and given.source else []
    with _matched(truth, [found], scoring, pred, reading, force, html, outputs, inputs) as (matching,):
        if matching.truth.items.kind == "frame":
            refuse_options("the frames of videos", save_thresholds=save_thresholds)
        if html is None:
            scores = summarise(matching, scoring, given)
        else:
            scores = _scores_with_page(matching, scoring, given, html)
        if save_thresholds:
            scores = _with_thresholds(scores, matching, scoring, thresholds_file)
        if matches:
            scores = replace(scores, matches=(table := matches_of(matching, matching.main_iou)))
        if matches_file is not None:
            write_file(matches_file, csv_text({name: _cells(values) for name, values in table.flat_columns().items()}))
            note = Note(f"wrote the matches at IoU {table.iou_threshold:g} to {matches_file}")
            scores = replace(scores, notes=(*scores.notes, note))
    return scores


def _with_thresholds(scores: Scores, matching: Matching, scoring: ScoreOptions, file: StrPath | None) -> Scores:
    thresholds, notes = choose_thresholds(matching, scoring)
    if file is not None and (promise := thresholds.chosen_for):
        write_thresholds(file, thresholds)
        safe = f"safe for {len(promise.classes):,} of {len(thresholds.by_class):,} classes"
        others = "; --precision or --recall chooses another target" * (len(scoring.recalls or scoring.targets) > 1)
        notes = (Note(f"wrote each class's threshold for {promise} to {file}, {safe}{others}"), *notes)
    earlier = (note for note in scores.notes if note != OWN_THRESHOLDS)
    return replace(scores, thresholds=thresholds, notes=(*earlier, *notes))


def _cells(values: Array) -> list[Any]:
    """Scores keep every digit, since thresholds are compared with them. NaN is an empty cell."""
    if values.dtype == object:
        return list(values)
    return ["" if math.isnan(cell) else int(cell) if cell.is_integer() else cell for cell in values.tolist()]


def _scores_with_page(matching: Matching, scoring: ScoreOptions, given: Thresholds | None, html: StrPath) -> Scores:
    """The page shows every class and the mistakes, and the result has only what was asked for."""
    from spanbox.report.score_pages import scores_page

    scores = summarise(matching, replace(scoring, per_class=True, mistakes=False), given)
    mistakes = break_down(matching)
    write_whole(html, scores_page(matching, scores, mistakes, given).html())
    rows = scores.rows
    if not scoring.per_class:
        rows = tuple(replace(row, class_points={}, class_recall_points={}) for row in rows)
    return replace(scores, rows=rows, mistakes=mistakes.summary if scoring.mistakes else None)


@with_help_of(ScoreOptions, PredOptions, ReadOptions)
def compare(
    truth: Data,
    found: Sequence[Data] | Mapping[str, Data],
    *,
    resamples: int = 1000,
    seed: int = 0,
    protocol: str | None = None,
    iou_type: str | None = None,
    sigmas: Numbers | None = None,
    iou: Numbers | None = None,
    precision: Numbers = ScoreOptions.precision,
    recall: Numbers | None = None,
    confidence: float | None = None,
    sizes: bool = False,
    per_class: bool = False,
    mistakes: bool = False,
    subset: str | None = None,
    pred_format: str | None = None,
    skip_unknown: bool = False,
    pred_boxes: str | None = None,
    first_class: int | None = None,
    pred_classes: str | None = None,
    pred_ids: str | None = None,
    pred_time_unit: str | None = None,
    html: StrPath | None = None,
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
) -> Comparison:
    """Score several detectors as `evaluate` does, and test each against the first with a paired bootstrap."""
    scoring, pred, reading = _option_groups(locals())
    require(not isinstance(found, str | PathLike | Dataset), "a comparison needs a list of at least two detectors")
    named = found if isinstance(found, Mapping) else dict(zip(_names(found), found, strict=True))
    if scoring.is_for_tracks:
        from spanbox.tasks.track_evaluation import TARGET, compare_tracks

        refuse_options(TARGET, html=html)
        return compare_tracks(truth, named, scoring, pred, reading, resamples, seed)
    with _matched(truth, list(named.values()), scoring, pred, reading, force, html) as matched:
        matchings = dict(zip(named, matched, strict=True))
        comparison = compare_matchings(matchings, scoring, resamples, seed, progress)
        if html is not None:
            from spanbox.report.score_pages import comparison_page

            write_whole(html, comparison_page(matchings, comparison).html())
    return comparison


def _option_groups(arguments: Mapping[str, Any]) -> tuple[ScoreOptions, PredOptions, ReadOptions]:
    return ScoreOptions.among(arguments), PredOptions.among(arguments), ReadOptions.among(arguments)


def read_truth(truth: Data, reading: ReadOptions, *, shapes: bool = False, with_pixels: bool = False) -> Dataset:
    details = with_pixels or reading.media is not None
    dataset = read_dataset(truth, reading, details=details, shapes=shapes, for_scoring=True, in_frames=True)
    dataset = measured(dataset, reading.progress) if reading.videos else dataset
    if dataset.axes == 1:
        refuse_frames_as_seconds(dataset)
    return dataset


@contextmanager
def _matched(
    truth: Data,
    sources: Sequence[Data],
    scoring: ScoreOptions,
    pred: PredOptions,
    reading: ReadOptions,
    force: bool,
    html: StrPath | None,
    other_outputs: Sequence[StrPath] = (),
    other_inputs: Sequence[StrPath] = (),
) -> Iterator[list[Matching]]:
    """Load the truth and each detector's detections, align them, claim the outputs, and match in the wanted split."""
    in_folders = any(not isinstance(source, Dataset) and Path(source).is_dir() for source in sources)
    shapes, with_pixels = scoring.needs_shapes, html is not None or in_folders or bool(pred.pred_boxes)
    labels = read_truth(truth, reading, shapes=shapes, with_pixels=with_pixels)
    detectors = [aligned(source, labels, pred, for_detections(reading), shapes=shapes) for source in sources]
    if not scoring.iou_type and len({detections.boxes_from for detections in detectors}) > 1:
        raise SpanboxError("only some of the detectors have boxes; choose what to compare with --iou-type")
    if not (shapes or with_pixels or scoring.iou_type) and detectors[0].boxes_from:
        labels = read_truth(truth, reading, shapes=True)
    for detections in detectors:
        refuse_as_own_truth(detections, labels)
    files = [file for detections in detectors for file in detections.sources]
    scored = labels
    if labels.in_frames:
        scored, *detectors = frames_as_images([in_searched_frames(labels, detectors), *detectors])
    with ExitStack() as claims:
        for output in (html, *other_outputs):
            claims.enter_context(claimed_for(labels, output, *files, *other_inputs, force=force))
        yield [match_by_options(*in_one_split(scored, detections, pred.subset), scoring) for detections in detectors]


def refuse_as_own_truth(detections: Dataset, truth: Dataset) -> None:
    """Detections that were taken for labels would find themselves, for a MAP of 1."""
    ours, theirs = detections.regions, truth.regions
    if (
        not (detections.source and truth.source)
        or ours.score is None
        or theirs.score is None
        or len(ours) != len(theirs)
    ):
        return
    tables = [np.sort(np.column_stack([side.corners, cast(Floats, side.score)]), 0) for side in (ours, theirs)]
    if len(ours) and theirs.score.min() < 1 and np.allclose(tables[0], tables[1]):
        raise SpanboxError(f"has the very regions and scores of the truth, {truth.source}", detections.source)


def _names(found: Sequence[Data]) -> list[str]:
    """File names where those tell the detectors apart, else paths, else numbered."""
    paths = [(each.source or "detector") if isinstance(each, Dataset) else str(each) for each in found]
    numbered = [f"{path} ({number})" for number, path in enumerate(paths, 1)]
    return next(
        names for names in ([Path(path).name for path in paths], paths, numbered) if len(set(names)) == len(names)
    )


def load_kernels() -> None:
    """Score one box, so that the kernels are in memory before the real detections are."""
    box = Regions.from_corners(np.zeros(1), np.zeros(1), np.array([[0, 0, 1, 1]]), score=np.ones(1))
    one = Dataset(Items.of([1], 2), ("box",), box)
    evaluate(one, one, confidence=0.95)
