"""Score detections against their truth."""

from dataclasses import replace
from functools import partial

import numpy as np

from spanbox.core.arrays import Floats
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, require, some, tally
from spanbox.core.options import refuse_options
from spanbox.core.thresholds import Thresholds
from spanbox.metrics.average_precision import average_precision, mean_of_known
from spanbox.metrics.class_thresholds import notes_on_lost_classes, score_at
from spanbox.metrics.comparable import comparable
from spanbox.metrics.curve import Curve, class_curves, pooled_curves
from spanbox.metrics.federated import with_unchecked_excused
from spanbox.metrics.matcher import Matching, match
from spanbox.metrics.mistakes import break_down
from spanbox.metrics.operating_points import Cutter
from spanbox.metrics.options import ScoreOptions
from spanbox.metrics.protocols import SIZE_GROUPS
from spanbox.metrics.scores import CocoSummary, KeypointSummary, LvisSummary, Point, PrecisionTable, Row, Scores
from spanbox.runtime.workers import together


def match_by_options(truth: Dataset, detections: Dataset, scoring: ScoreOptions) -> Matching:
    """Match aligned detections, after the checks that keep a mismatched pair from scoring 0 silently."""
    if detections.regions.score is None:
        raise SpanboxError("the detections have no scores; does the truth come first?", detections.source)
    if truth.regions.ignored.all():
        raise SpanboxError(f"has no truth to find ({truth.summary})", truth.source)
    if len(detections) and detections.regions.label.min() >= len(truth.classes):
        raise SpanboxError(
            f"no class name is in common: the detections have {some(detections.classes[len(truth.classes) :])}, "
            f"and the truth has {some(truth.classes)}",
            detections.source,
        )
    truth, detections, protocol = comparable(truth, detections, scoring)
    sizes = scoring.sizes or bool(protocol.summary)
    require(truth.axes == 2 or not sizes, "sizes and `coco` are for boxes")
    return match(truth, with_unchecked_excused(truth, detections), protocol, scoring.ious or protocol.ious, sizes=sizes)


def summarise(matching: Matching, scoring: ScoreOptions, thresholds: Thresholds | None = None) -> Scores:
    """`thresholds` add the counts at them. All else covers every detection."""
    if matching.truth.items.kind == "frame":  # they repeat each other, so they promise far less than as many images
        refuse_options("the frames of videos", recall=scoring.recalls)
        scoring = replace(scoring, confidence=None)
    truth, detections, protocol = matching.truth, matching.detections, matching.protocol
    durations = truth.items.size[:, 0]
    hours = float(durations.sum() / 3600) if truth.axes == 1 and durations.all() else None
    confidence = scoring.confidence or (0.95 if scoring.recalls else None)
    cutter = Cutter(len(truth.items), confidence, hours)

    def points_of(group: int) -> list[tuple[Point, ...]]:
        objects = int(matching.truth_counts[group].sum())
        curves = pooled_curves(matching, group, min(scoring.targets))
        found = (int(np.count_nonzero(matching.true_positive[group] & 1 << bit)) for bit in range(len(curves)))
        return [cutter.for_precision(curve, objects, scoring.targets, next(found)) for curve in curves]

    groups = range(len(matching.true_positive))
    results = together(
        *(partial(points_of, group) for group in groups[: None if scoring.sizes else 1]),
        *(partial(average_precision, matching, group) for group in groups),
    )
    points = results[: -len(groups)]
    ap, recall = np.stack(results[-len(groups) :], axis=1)
    overall, *by_size = (_table(matching, group, ap[group], cuts) for group, cuts in enumerate(points))
    objects = matching.objects_per_class().astype(int).tolist()
    rows = overall.rows
    if scoring.per_class or scoring.recalls:
        curves = zip(rows, pooled_curves(matching), strict=True)
        rows = tuple(_with_more_points(row, curve, matching, cutter, scoring) for row, curve in curves)
    notes = truth.notes + detections.notes
    if truth.axes == 1 and hours is None and confidence is not None:
        notes += (Note("false positives per hour need every video's duration; give --durations"),)
    notes += tally("classes that only the detections have, all false", detections.classes[len(truth.classes) :])
    notes += _notes_on_cap(matching)
    at_threshold = None
    if thresholds is None:
        notes += notes_on_lost_classes(matching, rows[matching.main_iou])
    else:
        at_threshold, own_notes = score_at(matching, thresholds, scoring)
        notes += own_notes
    return Scores(
        overall.objects,
        overall.map,
        rows,
        protocol=protocol.name,
        confidence=confidence,
        hours=hours,
        class_objects={name: count for name, count in zip(detections.classes, objects, strict=True) if count},
        sizes=dict(zip(SIZE_GROUPS, by_size, strict=False)),
        iou_type=protocol.iou_type,
        coco=_coco_summary(matching, ap, recall) if protocol.summary in ("coco", "keypoints") else None,
        lvis=_lvis_summary(matching, ap, recall) if protocol.summary == "lvis" else None,
        mistakes=break_down(matching).summary if scoring.mistakes else None,
        at_threshold=at_threshold,
        table_alone=protocol.table_alone and confidence is None and protocol.iou_type == "bbox",
        notes=notes,
    )


def _notes_on_cap(matching: Matching) -> tuple[Note, ...]:
    """No detector can find more objects than the protocol counts detections."""
    protocol, truth = matching.protocol, matching.truth
    cap, item = protocol.cap or protocol.item_cap, matching.object_items()
    if not cap or np.bincount(item).max(initial=0) <= cap:
        return ()
    label = truth.regions.label[matching.truth_counts[0]] * bool(protocol.cap)
    cells, objects = np.unique(item * len(truth.classes) + label, return_counts=True)
    crowded = np.unique(cells[objects > cap] // len(truth.classes))
    whose = "objects of one class" if protocol.cap else "objects"
    what = f"images with more {whose} than the {cap} detections that `{protocol.name}` counts, which lowers its figures"
    return tally(what, truth.items.name[crowded])


def _with_more_points(row: Row, pooled: Curve, matching: Matching, cutter: Cutter, scoring: ScoreOptions) -> Row:
    """With the points for the wanted recalls, and those of each class."""
    for_precision, for_recall = {}, {}
    for name, curve, object_items in class_curves(matching, pooled) if scoring.per_class else ():
        if len(object_items):
            useful = curve.until_last_true_positive()
            for_precision[name] = cutter.for_precision(useful, len(object_items), scoring.targets)
            if scoring.recalls:
                for_recall[name] = cutter.for_recall(useful, object_items, scoring.recalls)
    recall_points = cutter.for_recall(pooled, matching.object_items(), scoring.recalls)
    return replace(row, class_points=for_precision, recall_points=recall_points, class_recall_points=for_recall)


def _table(matching: Matching, group: int, ap: Floats, points: list[tuple[Point, ...]]) -> PrecisionTable:
    known = np.flatnonzero(~np.isnan(ap[0]))
    names = [matching.detections.classes[label] for label in known]
    rows = tuple(
        Row(round(iou, 12), mean_of_known(values), dict(zip(names, values[known].tolist(), strict=True)), cuts)
        for iou, values, cuts in zip(matching.ious, ap, points, strict=True)
    )
    return PrecisionTable(int(matching.truth_counts[group].sum()), mean_of_known(ap), rows)


def _coco_summary(matching: Matching, ap: Floats, recall: Floats) -> CocoSummary | KeypointSummary:
    objects = matching.objects_per_class()
    ious = np.array(matching.ious)
    if matching.protocol.summary == "keypoints":
        figures = (
            own for kind in (ap, recall) for own in (kind[0], kind[0, ious == 0.5], kind[0, ious == 0.75], *kind[2:])
        )
        return KeypointSummary(*map(mean_of_known, figures))
    label = np.repeat(np.arange(len(objects)), np.diff(matching.class_starts))
    share_of_ious = np.bitwise_count(matching.true_positive[0]) / len(ious)

    def recall_within(cap: int) -> Floats:
        tp = np.bincount(label, share_of_ious * (matching.rank_in_cell < cap), len(objects))
        return np.divide(tp[objects > 0], objects[objects > 0])

    values = ap[0], ap[0, ious == 0.5], ap[0, ious == 0.75], *ap[1:], recall_within(1), recall_within(10), *recall
    return CocoSummary(*map(mean_of_known, values))


def _lvis_summary(matching: Matching, ap: Floats, recall: Floats) -> LvisSummary:
    ious, about = np.array(matching.ious), (matching.truth.extra or {}).get("categories", {})
    frequency = np.array([str((about.get(name) or {}).get("frequency")) for name in matching.detections.classes])
    figures = {"AP": ap[0], "AP50": ap[0, ious == 0.5], "AP75": ap[0, ious == 0.75]}
    figures |= {f"AP{size}": own for size, own in zip("sml", ap[1:], strict=True)}
    figures |= {f"AP{group}": ap[0][:, frequency == group] for group in "rcf"}
    figures |= {f"AR{size}@{matching.protocol.item_cap}": own for size, own in zip(("", *"sml"), recall, strict=True)}
    return LvisSummary({name: mean_of_known(values) for name, values in figures.items()})
