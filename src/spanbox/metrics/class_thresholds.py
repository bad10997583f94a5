"""Choose a threshold for each class, score at given thresholds, and name the classes that a threshold nearly loses."""

from collections import defaultdict
from dataclasses import replace
from typing import Literal

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.errors import Note, tally
from spanbox.core.thresholds import Promise, Thresholds
from spanbox.metrics.curve import Curve, class_curves, pooled_curves
from spanbox.metrics.matcher import Matching, match
from spanbox.metrics.operating_points import Cutter
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.scores import AtThreshold, Counts, Point, Row

OWN_THRESHOLDS = Note("--save-thresholds gives each class a threshold of its own")
_FEWEST_LOST = 5  # fewer may be chance


def choose_thresholds(matching: Matching, scoring: ScoreOptions) -> tuple[Thresholds, tuple[Note, ...]]:
    """Each class's safe threshold at the IoU nearest 0.5, with notes on the classes that have none.

    The target is the wanted recall if there is one, or else the wanted precision; of several, the middle one.
    """
    measure: Literal["precision", "recall"] = "recall" if scoring.recalls else "precision"
    targets = sorted(scoring.recalls or scoring.targets)
    target, confidence = targets[len(targets) // 2], scoring.confidence or 0.95
    cutter, bit = Cutter(len(matching.truth.items), confidence), matching.main_iou

    def choice(curve: Curve, object_items: Ints, for_all: float | None = None) -> tuple[float, str]:
        """The threshold of a curve that has a true positive, and what it is instead if it is not safe."""
        curve = curve.until_last_true_positive()
        if measure == "recall":
            (point,) = cutter.for_recall(curve, object_items, [target])
        else:
            (point,) = cutter.for_precision(curve, len(object_items), [target])
        if point.safe_threshold is not None:
            return point.safe_threshold, ""
        why = "that never reach it" if point.threshold is None else "with too little data to promise it"
        if measure == "recall" and point.threshold is not None and for_all is not None:
            # Keeping all its hits would bring a flood of false alarms. Other classes tell how much room to leave.
            return min(point.threshold, for_all), f"{why} get the pooled threshold, or a lower one that reaches it"
        if measure == "recall":
            return float(curve.score[-1]), f"{why} get the highest threshold that keeps all their hits"
        if point.threshold is not None:
            return point.threshold, f"{why} get the threshold that reaches it on this data"
        return float(curve.score[curve.best_f1(len(object_items)) - 1]), f"{why} get their threshold of best F1"

    pooled = pooled_curves(matching)[bit]
    for_all = choice(pooled, matching.object_items())[0] if pooled.true_positive.any() else None
    values: dict[str, float | None] = {}
    names: dict[str, list[str]] = defaultdict(list)
    for name, curve, object_items in class_curves(matching, pooled):
        if curve.true_positive.any():
            values[name], instead = choice(curve, object_items, for_all)
        elif for_all is None or (len(curve.row) and len(object_items)):
            values[name], instead = None, "without a hit get null, which keeps nothing"
        else:
            values[name], instead = for_all, "without objects or without detections get the pooled threshold"
        names[instead].append(name)
    protocol, iou = matching.protocol, round(matching.ious[bit], 12)
    promise = Promise(measure, target, confidence, iou, protocol.name, protocol.iou_type, tuple(names.pop("", ())))
    thresholds = Thresholds(values, promise)
    notes = [note for instead, own in names.items() for note in tally(f"{promise}: classes {instead}", own)]
    above = rematched(matching, thresholds, iou)
    (kept,), hits = pooled_curves(above), _hits(above)[0]
    if len(hits):  # a class without a safe threshold for a recall may bring very many false alarms
        figures = f"precision {len(hits) / len(kept.row):.3f} and recall {len(hits) / len(above.object_items()):.3f}"
        notes.append(Note(f"on this data, the chosen thresholds together have {figures}"))
    lost = _nearly_lost(matching, hits)
    return thresholds, (*notes, *tally(f"{promise}: classes that their own threshold nearly loses", lost.values()))


def rematched(matching: Matching, thresholds: Thresholds, iou: float) -> Matching:
    """Only the detections that are kept, matched afresh: under some protocols a dropped one frees its truth."""
    detections = matching.detections
    kept = detections.keep_regions(thresholds.keeps(detections.classes, detections.regions))
    return match(matching.truth, kept, matching.protocol, [iou])


def score_at(matching: Matching, thresholds: Thresholds, scoring: ScoreOptions) -> tuple[AtThreshold, tuple[Note, ...]]:
    """Count at the IoU that the thresholds were chosen for, unless other IoUs were asked for."""
    promise, protocol, classes = thresholds.chosen_for, matching.protocol, matching.detections.classes
    iou, notes = round(matching.ious[matching.main_iou], 12), thresholds.notes(classes)
    if promise and promise.iou in (scoring.ious or [promise.iou]):
        iou = promise.iou
    if promise and (promise.iou, promise.protocol, promise.iou_type) != (iou, protocol.name, protocol.iou_type):
        options = f"--iou {promise.iou:g} --protocol {promise.protocol}"
        options += f" --iou-type {promise.iou_type}" * (promise.iou_type != protocol.iou_type)
        notes += (Note(f"the thresholds were chosen under other rules; to check their promise, give {options}"),)
        promise = None

    def counted(tp: int, kept: int, objects: int) -> Counts:
        precision, recall = tp / kept if kept else None, tp / objects if objects else None
        value = precision if promise and promise.measure == "precision" else recall
        held = None if promise is None or value is None else value >= promise.target
        return Counts(objects, tp, kept - tp, objects - tp, precision, recall, held)

    above = rematched(matching, thresholds, iou)
    (pooled,) = pooled_curves(above)
    by_class = {
        name: replace(
            counted(int(curve.true_positive.sum()), len(curve.row), len(object_items)),
            threshold=thresholds.of_class(name),
            promised=promise is not None and name in promise.classes,
        )
        for name, curve, object_items in class_curves(above, pooled)
        if len(curve.row) or len(object_items)
    }
    overall = counted(int(pooled.true_positive.sum()), len(pooled.row), len(above.object_items()))
    overall = replace(overall, promised=all(own.promised for own in by_class.values()))
    lost = _nearly_lost(matching, _hits(above)[0])
    notes += tally("classes that --threshold nearly loses", lost.values())
    return AtThreshold(iou, overall, by_class, promise), notes


def notes_on_lost_classes(matching: Matching, row: Row) -> tuple[Note, ...]:
    """Each class is named once, at the lowest of the row's pooled thresholds that nearly loses it."""
    label, score = _hits(matching)
    cuts = [cut for measure, points in row.by_measure for point in points for cut in _cuts(measure, point)]
    notes: tuple[Note, ...] = ()
    named: set[int] = set()
    for threshold, wanted in sorted(cuts):
        lost = _nearly_lost(matching, label[score >= threshold])
        text = f"classes that the pooled threshold {threshold:.4g} ({wanted}, IoU {row.iou:g}) nearly loses"
        notes += tally(text, [own for at, own in lost.items() if at not in named])
        named.update(lost)
    return (*notes, OWN_THRESHOLDS) if notes else ()


def _cuts(measure: str, point: Point) -> list[tuple[float, str]]:
    """The threshold that a user would take."""
    threshold = point.threshold if point.safe_threshold is None else point.safe_threshold
    return [] if threshold is None else [(threshold, f"{measure} {point.target:g}")]


def _hits(matching: Matching) -> tuple[Ints, Floats]:
    """The classes and scores of the true positives at the main IoU."""
    rows = matching.ranked[matching.rank[matching.true_positive[0] >> matching.main_iou & 1 > 0]]
    return matching.detections.regions.label[rows], matching.scores[rows]


def _nearly_lost(matching: Matching, kept_labels: Ints) -> dict[int, str]:
    """The classes that keep under a third of the others' recall, and under half of what the detector finds."""
    objects = matching.objects_per_class()
    kept, found = (np.bincount(labels, minlength=len(objects)) for labels in (kept_labels, _hits(matching)[0]))
    others_recall = (kept.sum() - kept) / np.maximum(objects.sum() - objects, 1)
    lost = np.flatnonzero((3 * kept < others_recall * objects) & (2 * kept < found) & (found - kept >= _FEWEST_LOST))
    worst_first = lost[np.argsort((kept - found)[lost], kind="stable")].tolist()
    return {at: f"{matching.detections.classes[at]} keeps {kept[at]:,} of {objects[at]:,.0f}" for at in worst_first}
