"""Find the labels that are likely wrong."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Mask, by_falling_score, objects
from spanbox.core.dataset import Dataset, split_role
from spanbox.core.error_kinds import KINDS
from spanbox.core.errors import Note, SpanboxError, StrPath, require, some, tally
from spanbox.core.options import refuse_options, with_help_of
from spanbox.core.regions import Regions
from spanbox.data.alignment import aligned
from spanbox.data.output_checks import claimed_for
from spanbox.data.validation import inspected
from spanbox.detectors.options import TrainOptions
from spanbox.formats.loader import Data
from spanbox.formats.options import PredOptions, ReadOptions, for_detections
from spanbox.formats.writer import detection_writer
from spanbox.io.files import kind_of, write_file
from spanbox.label_errors.results import Audit
from spanbox.label_errors.suspects import rank_suspects
from spanbox.metrics.federated import with_unchecked_excused
from spanbox.runtime.progress import Progress, silent
from spanbox.tasks.evaluation import read_truth, refuse_as_own_truth

_FOLDS = 3
_WEAK_RECALL = 0.5


@with_help_of(TrainOptions, PredOptions, ReadOptions)
def audit(
    truth: Data,
    found: Data | None = None,
    output: StrPath | None = None,
    *,
    html: StrPath | None = None,
    min_chance: float = 0.02,
    force: bool = False,
    detector: str | None = None,
    folds: int | None = None,
    groups: StrPath | None = None,
    save_detections: StrPath | None = None,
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
    subset: str | None = None,
    pred_format: str | None = None,
    skip_unknown: bool = False,
    pred_boxes: str | None = None,
    first_class: int | None = None,
    pred_classes: str | None = None,
    pred_ids: str | None = None,
    pred_time_unit: str | None = None,
    format: str | None = None,
    images: StrPath | None = None,
    videos: StrPath | None = None,
    durations: StrPath | None = None,
    columns: Sequence[str] | None = None,
    classes: StrPath | None = None,
    time_unit: str | None = None,
    skip_bad: bool = False,
    progress: Progress = silent,
) -> Audit:
    """Rank the labels of `truth` that are likely wrong or missing, by the detections of a model that has not seen them.

    Without `found`, a `detector` is trained in `folds` (3) that keep `groups` whole, within `minutes` (10) in all.
    `output` is a table of the suspects from `min_chance`, and `html` a page on which to review them.
    """
    training, pred, reading = TrainOptions.among(locals()), PredOptions.among(locals()), ReadOptions.among(locals())
    require(0 <= min_chance <= 1, "--min-chance must be from 0 to 1")
    for flag, path in (("--output", output), ("--save-detections", save_detections)):
        require(path is None or kind_of(path) == ".csv", f"{flag} names a .csv file")
    outputs = [Path(path).resolve() for path in (output, html, save_detections) if path is not None]
    require(len(set(outputs)) == len(outputs), "each output needs a file of its own")

    labels = read_truth(truth, reading, with_pixels=True)
    if labels.in_frames:
        raise SpanboxError("holds boxes in videos, and an audit is for boxes in images, or spans", labels.source)
    if found is None:
        pred.require_only(["subset"], "an audit without detections")
        detections, inputs = None, [groups, features, from_model]
    else:
        own = {"detector": detector, "folds": folds, "groups": groups, "save_detections": save_detections}
        refuse_options("an audit with detections", **own)
        training.require_only(["seed"], "an audit with detections")
        detections = aligned(found, labels, pred, for_detections(reading), shapes=False)
        refuse_as_own_truth(detections, labels)
        inputs = [*detections.sources]

    with (
        claimed_for(labels, output, *inputs, force=force),
        claimed_for(labels, html, *inputs, force=force),
        claimed_for(labels, save_detections, *inputs, force=force),
    ):
        audited, notes = _audited_items(labels, detections, subset)
        if detections is None:
            from spanbox.tasks.cross_detection import cross_detect, detector_for

            kind = detector_for(labels, detector, training)
            audited, skipped = _with_usable_pictures(labels, audited, reading)
            part = _judged_part(labels, audited)
            detections = cross_detect(part, kind, training, _FOLDS if folds is None else folds, groups).noting(skipped)
            if save_detections is not None:  # first, since they cost the most to make again
                write_file(save_detections, detection_writer(save_detections, detections)(detections))
        else:
            part, detections = _judged_part(labels, audited), detections.keep_items(audited)
        result = _ranked(labels.noting(notes), audited, part, detections, min_chance, seed)
        if output is not None:
            write_file(output, result.csv())
        if html is not None:
            from spanbox.report.review_page import review_page

            page, remarks = review_page(result, progress)
            write_file(html, page)
            result = replace(result, notes=result.notes + remarks)
    return result


def _audited_items(truth: Dataset, detections: Dataset | None, subset: str | None) -> tuple[Mask, list[Note]]:
    """Those of `subset`, or else of every split that has detections."""
    audited = truth.in_split(subset) if subset else np.ones(len(truth.items), bool)
    notes: list[Note] = []
    if detections is None:
        return audited, notes
    splits, counts = truth.items.split, detections.regions_per_item()
    covered = list(dict.fromkeys(splits[counts > 0].tolist()))
    if subset is None and 0 < len(covered) < len(truth.splits):
        audited = np.isin(splits, covered)
        notes.append(Note(f"auditing only the splits that have detections: {some(covered)}"))
    if outside := int(counts[~audited].sum()):
        notes.append(Note(f"detections outside the split {subset!r}, left out", outside))
    if any(split_role(split) == "train" for split in set(splits[audited].tolist())):
        notes.append(Note("a model that trained on these labels repeats their errors; without PRED, none has"))
    return audited, notes


def _with_usable_pictures(truth: Dataset, audited: Mask, reading: ReadOptions) -> tuple[Mask, tuple[Note, ...]]:
    if truth.items.are_videos:
        return audited, ()
    numbered = replace(truth, items=replace(truth.items, id=objects(range(len(audited)))), notes=())
    usable = inspected(numbered.keep_items(audited), skip_bad=reading.skip_bad, progress=reading.progress)
    return np.isin(np.arange(len(audited)), usable.items.id.tolist()), usable.notes


def _judged_part(truth: Dataset, audited: Mask) -> Dataset:
    part = truth.keep_items(audited)
    if not (~part.regions.ignored & (part.regions.size > 0).all(1)).any():
        raise SpanboxError(f"has no {truth.nouns[1]} to audit, beside crowds and difficult ones", truth.source)
    return part


def _ranked(truth: Dataset, audited: Mask, part: Dataset, detections: Dataset, min_chance: float, seed: int) -> Audit:
    """Rank the audited `part`, and name its items and labels by their rows in all of `truth`."""
    regions, notes = _comparable(part, detections)
    ranking = rank_suspects(part, regions, seed)
    if ranking.recall < _WEAK_RECALL:
        notes += (Note(f"the detector finds only {ranking.recall:.0%} of the labels, so many errors stay unseen"),)
    item_rows, label_rows = np.flatnonzero(audited), np.flatnonzero(audited[truth.regions.item])
    suspects = ranking.suspects[ranking.suspects.chance >= min_chance]
    suspects = replace(suspects, item=item_rows[suspects.item], row=np.append(label_rows, -1)[suspects.row])
    order = by_falling_score(ranking.item_chance)
    expected = dict(zip(KINDS, ranking.expected.tolist(), strict=True))
    return Audit(truth, suspects, item_rows[order], ranking.item_chance[order], expected, truth.notes + notes)


def _comparable(truth: Dataset, detections: Dataset) -> tuple[Regions, tuple[Note, ...]]:
    """The detections of the truth's classes, with scores."""
    detections = with_unchecked_excused(truth, detections)
    regions, notes = detections.regions, detections.notes
    known = regions.label < len(truth.classes)
    if not known.any():
        raise SpanboxError("there is no detection of the labels' classes to audit them with", detections.source)
    if not known.all():
        foreign = objects(detections.classes)[regions.label[~known]]
        notes += tally("detections of classes that the labels do not have, left out", foreign)
    regions = replace(regions, score=np.ones(len(regions))) if regions.score is None else regions
    undetected = (truth.regions_per_item() > 0) & (detections.regions_per_item() == 0)
    notes += tally(f"labelled {truth.nouns[0]} without any detection", truth.items.name[undetected])
    return regions[known], notes
