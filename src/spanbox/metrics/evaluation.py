"""Score detections against their truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spanbox.core.arrays import Floats, Ints, grouped, pieces
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, SpanboxError, require, some, tally
from spanbox.formats.align import align
from spanbox.metrics.curve import Curve, pooled_curves
from spanbox.metrics.matching import IOU_LIMIT, Matching, match
from spanbox.metrics.mistakes import break_down
from spanbox.metrics.precision import average_precision, mean_of_known
from spanbox.metrics.protocols import SIZE_GROUPS, protocol_named
from spanbox.metrics.safety import safe_points
from spanbox.metrics.scores import Point, Row, Scores, Table
from spanbox.runtime.workers import together

Numbers = float | Sequence[float]


@dataclass(frozen=True)
class Scoring:
    """The options of `evaluate`."""

    protocol: str | None = None
    iou: Numbers | None = None
    precision: Numbers = (0.8, 0.9, 0.95)
    confidence: float | None = None
    sizes: bool = False
    per_class: bool = False
    mistakes: bool = False
    subset: str | None = None

    def __post_init__(self) -> None:
        ious = (0.5,) if self.iou is None else _floats(self.iou)
        require(all(0 < iou <= 1 for iou in ious), "each IoU must be above 0 and at most 1")
        require(0 < len(ious) <= IOU_LIMIT, f"give from 1 to {IOU_LIMIT} IoUs")
        require(self.targets and all(0 < p < 1 for p in self.targets), "each precision must lie between 0 and 1")
        require(self.confidence is None or 0 < self.confidence < 1, "the confidence must lie between 0 and 1")

    @property
    def targets(self) -> tuple[float, ...]:
        return _floats(self.precision)

    def match(self, truth: Dataset, found: Dataset) -> Matching:
        """Match in the wanted split, after the checks that keep a mismatched pair from scoring 0 silently."""
        protocol = protocol_named(self.protocol, truth.axes)
        require(truth.axes == 2 or not (self.sizes or protocol.name == "coco"), "sizes and `coco` are for boxes")
        if found.regions.score is None:
            raise SpanboxError("the detections have no scores; does the truth come first?", found.source)
        truth, found = in_one_split(truth, align(found, truth), self.subset)
        if truth.regions.ignored.all():
            raise SpanboxError(f"has no truth to find ({truth.summary})", truth.source)
        if len(found.regions) and found.regions.label.min() >= len(truth.classes):
            raise SpanboxError(
                f"no class name is in common: the detections have {some(found.classes[len(truth.classes) :])}, "
                f"and the truth has {some(truth.classes)}",
                found.source,
            )
        ious = protocol.ious if self.iou is None else _floats(self.iou)
        return match(truth, found, protocol, ious, sizes=self.sizes or protocol.name == "coco")


def _floats(values: Numbers) -> tuple[float, ...]:
    return tuple(map(float, np.atleast_1d(values)))


def in_one_split(truth: Dataset, found: Dataset, subset: str | None) -> tuple[Dataset, Dataset]:
    """Both in the named split, or in the only one that has detections."""
    if subset is None:
        if len(truth.splits) <= 1:
            return truth, found
        named = set(truth.items.split[found.regions_per_item() > 0])
        if len(named) != 1:
            raise truth.choose_a_split()
        keep = truth.items.split == (subset := named.pop())
        truth = truth.noting([Note(f"scoring the split {subset!r}, the only one with detections")])
    else:
        keep = truth.in_split(subset)
    if outside := int(found.regions_per_item()[~keep].sum()):
        found = found.noting([Note(f"detections outside the split {subset!r}, left out", outside)])
    truth = truth.keep_items(keep)
    return truth, replace(found.keep_items(keep), items=truth.items)


def summarise(matching: Matching, scoring: Scoring) -> Scores:
    truth, found = matching.truth, matching.found
    durations = truth.items.size[:, 0]
    hours = float(durations.sum() / 3600) if truth.axes == 1 and durations.all() else None
    cut = partial(_points, scoring=scoring, weights=np.ones(len(truth.items), np.int64), hours=hours)

    def points_of(group: int) -> list[tuple[Point, ...]]:
        objects = int(matching.truth_counts[group].sum())
        return [cut(curve, objects) for curve in pooled_curves(matching, group, min(scoring.targets))]

    groups = range(len(matching.hit))
    results = together(
        *(partial(points_of, group) for group in groups[: None if scoring.sizes else 1]),
        *(partial(average_precision, matching, group) for group in groups),
    )
    points = results[: -len(groups)]
    ap, recall = np.stack(results[-len(groups) :], axis=1)
    overall, *by_size = (_table(matching, group, ap[group], cuts) for group, cuts in enumerate(points))
    objects = matching.objects_per_class().astype(int).tolist()
    rows = overall.rows
    if scoring.per_class:
        curves = zip(rows, pooled_curves(matching), strict=True)
        rows = tuple(replace(row, class_points=_class_points(curve, found, objects, cut)) for row, curve in curves)
    notes = truth.notes + found.notes
    if truth.axes == 1 and hours is None and scoring.confidence is not None:
        notes += (Note("false alarms per hour need every video's duration; give --durations"),)
    notes += tally("classes that only the detections have, all false", found.classes[len(truth.classes) :])
    return Scores(
        overall.objects,
        overall.map,
        rows,
        protocol=matching.protocol.name,
        confidence=scoring.confidence,
        hours=hours,
        class_objects={name: count for name, count in zip(found.classes, objects, strict=True) if count},
        sizes=dict(zip(SIZE_GROUPS, by_size, strict=False)),
        coco=_coco_summary(matching, ap, recall) if matching.protocol.name == "coco" else None,
        mistakes=break_down(matching).summary if scoring.mistakes else None,
        notes=notes,
    )


def _class_points(
    curve: Curve, found: Dataset, objects: list[int], cut: Callable[[Curve, int], tuple[Point, ...]]
) -> dict[str, tuple[Point, ...]]:
    order, starts = grouped(found.regions.label[curve.row], len(found.classes))
    by_class = zip(found.classes, pieces(order, starts), objects, strict=True)
    return {name: cut(curve[rows].until_last_hit(), count) for name, rows, count in by_class if count}


def _points(curve: Curve, objects: int, *, scoring: Scoring, weights: Ints, hours: float | None) -> tuple[Point, ...]:
    def at(last: int) -> tuple[float | None, float | None, float | None, float | None]:
        """The threshold, precision, recall and false alarms per hour."""
        if last < 0:
            return None, None, None, None
        hits = int(np.count_nonzero(curve.hit[: last + 1]))
        return float(curve.score[last]), hits / (last + 1), hits / objects, hours and (last + 1 - hits) / hours

    best = curve.best_points(np.array(scoring.targets), weights)[0].tolist()
    safe = [-1] * len(best)
    if scoring.confidence is not None and max(best) >= 0:
        safe = safe_points(curve[: max(best) + 1], len(weights), scoring.targets, scoring.confidence)
    points = []
    for target, tuned, held in zip(scoring.targets, map(at, best), map(at, safe), strict=True):
        points.append(Point(target, *tuned[:3], held[0], held[2], tuned[3], held[3]))
    return tuple(points)


def _table(matching: Matching, group: int, ap: Floats, points: list[tuple[Point, ...]]) -> Table:
    known = np.flatnonzero(~np.isnan(ap[0]))
    names = [matching.found.classes[label] for label in known]
    rows = tuple(
        Row(round(iou, 12), mean_of_known(values), dict(zip(names, values[known].tolist(), strict=True)), cuts)
        for iou, values, cuts in zip(matching.ious, ap, points, strict=True)
    )
    return Table(int(matching.truth_counts[group].sum()), mean_of_known(ap), rows)


def _coco_summary(matching: Matching, ap: Floats, recall: Floats) -> tuple[float | None, ...]:
    objects = matching.objects_per_class()
    ious = np.array(matching.ious)
    label = np.repeat(np.arange(len(objects)), np.diff(matching.class_starts))
    share_of_ious = np.bitwise_count(matching.hit[0]) / len(ious)

    def recall_within(cap: int) -> Floats:
        hits = np.bincount(label, share_of_ious * (matching.rank_in_cell < cap), len(objects))
        return np.divide(hits[objects > 0], objects[objects > 0])

    values = ap[0], ap[0, ious == 0.5], ap[0, ious == 0.75], *ap[1:], recall_within(1), recall_within(10), *recall
    return tuple(map(mean_of_known, values))
