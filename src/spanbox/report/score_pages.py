"""The pages of `eval` and `compare`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from spanbox.core.arrays import Ints, ranks_in_groups
from spanbox.core.errors import SpanboxError
from spanbox.core.notebook import embedded
from spanbox.core.regions import SHAPES, Regions
from spanbox.core.results import rounded
from spanbox.io.names import base_name
from spanbox.media.headers import image_files
from spanbox.media.pixels import load_pixels
from spanbox.metrics.comparison import Comparison
from spanbox.metrics.curve import pooled_curves
from spanbox.metrics.matcher import Matching
from spanbox.metrics.mistakes import Mistakes
from spanbox.metrics.protocols import IOU_TYPES
from spanbox.metrics.scores import MISTAKE_KINDS, Scores, precision_cells
from spanbox.report.charts import precision_recall
from spanbox.report.marks import Mark, marks_of
from spanbox.report.page import Bar, Card, Page, Section
from spanbox.report.pictures import close_up, encoded

_SHOWN = 24
_DETECTION_COLOUR, _TRUTH_COLOUR = "#e6194b", "#2e9e44"
_SCORED_SHAPES = {"bbox": (), "segm": ("polygons", "masks"), "keypoints": ("keypoints",), "obb": ("oriented",)}


def _curves(results: Mapping[str, tuple[Matching, int, Scores]]) -> Section:
    curves = {name: (pooled_curves(m)[row], scores.rows[row].points) for name, (m, row, scores) in results.items()}
    chart = precision_recall(curves, next(iter(results.values()))[2].objects)
    text = "All classes pooled. A dot is the threshold for a wanted precision, and a diamond the one that holds."
    return Section("Precision and recall", [text], picture=embedded(chart, "svg+xml"))


def _summaries(scores: Scores, suffix: str = "") -> list[Section]:
    usual = {"COCO": scores.coco, "LVIS": scores.lvis}
    return [Section(f"{name} summary{suffix}", tables=[figures.cells()]) for name, figures in usual.items() if figures]


def _method(matching: Matching) -> str:
    protocol = matching.protocol
    compared = f" on {IOU_TYPES[protocol.iou_type]}" * (matching.truth.axes == 2)
    return f"protocol {protocol.name}{compared}"


def scores_page(matching: Matching, scores: Scores, mistakes: Mistakes) -> Page:
    """`scores` must hold the results for each class."""
    truth, main = matching.truth, matching.main_iou
    row, measure = scores.rows[main], "OKS" if scores.iou_type == "keypoints" else "IoU"
    sections = [Section("Precision table", [str(note) for note in scores.notes], [precision_cells(scores)])]
    if scores.confidence is not None:
        text = f"Each reaches its precision on new data with confidence {scores.confidence:g}. A dash: too little data."
        sections.append(Section("Thresholds that hold", [text], [scores.safe_cells("IOU", scores.points_by_iou)]))
    sections += _summaries(scores)
    drawn = sorted({0, main, len(scores.rows) // 2, len(scores.rows) - 1})
    sections.append(_curves({f"{measure} {scores.rows[at].iou:g}": (matching, at, scores) for at in drawn}))
    sections += [
        Section(f"{name.capitalize()} objects ({table.objects:,})", tables=[precision_cells(table)])
        for name, table in scores.sizes.items()
    ]
    header, rows = scores.class_cells(row)
    if scores.confidence is not None:
        safe_header, safe_rows = scores.safe_cells("", list(row.class_points.items()))
        header = header + safe_header[1:]
        rows = [cells + safe[1:] for cells, safe in zip(rows, safe_rows, strict=True)]
    sections.append(
        Section(f"Classes at {measure} {row.iou:g}", ["Click a heading to sort."], [(header, rows)], sortable=True)
    )
    sections.append(Section("Why it fails", [mistakes.summary.heading], mistakes.summary.cells()))

    sections += _galleries(matching, mistakes)
    scored = f"{scores.objects:,} objects in {len(truth.items):,} {truth.nouns[0]}"
    lead = f"Mean MAP {rounded(scores.map)} {scores.over_ious}, on {scored}, {_method(matching)}."
    return Page(f"Scores of {base_name(matching.detections.source or 'a detector')}", lead, sections)


def _galleries(matching: Matching, mistakes: Mistakes) -> Iterator[Section]:
    truths, threshold = matching.truth.regions, mistakes.summary.threshold
    # The largest misses of each class in turn: they are the hardest to excuse.
    order = np.argsort(-truths.volume[mistakes.misses], kind="stable")
    labels = truths.label[mistakes.misses[order]]
    misses = order[np.lexsort([labels, ranks_in_groups(labels, len(matching.detections.classes))])][:_SHOWN]
    false_positives = matching.detections.regions[mistakes.false_positives[:_SHOWN]]
    galleries = {
        "Most confident false alarms": list(
            _cards(matching, false_positives, mistakes.false_positive_kinds, False, threshold)
        ),
        "Misses": list(_cards(matching, truths[mistakes.misses[misses]], mistakes.miss_kinds[misses], True, threshold)),
    }
    for title, cards in galleries.items():
        if any(card.picture or card.bars for card in cards):
            text = "Red is a detection, green is the truth."
            if matching.protocol.iou_type == "keypoints":
                text += " Left points are blue, right ones yellow, and hidden ones hollow."
        else:
            text = "The images are not at hand; --images names their folder." if cards else "None."
        yield Section(title, [text], gallery=cards)


def _cards(
    matching: Matching, shown: Regions, kinds: Ints, are_truths: bool, threshold: float | None
) -> Iterator[Card]:
    truth = matching.truth
    detections = matching.detections
    files = image_files(matching.truth.items[shown.item])
    neighbours = 7 if matching.protocol.iou_type == "bbox" else 3  # finer shapes soon hide each other
    pixels_of = lru_cache(2)(load_pixels)
    for row, (item, corners, file) in enumerate(zip(shown.item, shown.corners, files, strict=True)):
        others = (
            detections.regions[(detections.regions.item == item) & (matching.scores >= (threshold or 0))]
            if are_truths
            else truth.regions[truth.regions.item == item]
        )
        score = "" if are_truths or shown.score is None else f" {shown.score[row]:.3g}"
        name = detections.classes[shown.label[row]] + score
        own, other = (_TRUTH_COLOUR, _DETECTION_COLOUR) if are_truths else (_DETECTION_COLOUR, _TRUTH_COLOUR)
        near = _most_overlapping(others, shown[row], neighbours) if truth.axes == 2 else others
        marks = [*_marks(matching, shown[row], own), *_marks(matching, near, other)]
        marks[0] = marks[0]._replace(text=name)
        place = " to ".join(f"{value:.1f} s" for value in corners) if truth.axes == 1 else ""
        title = f"{name}: {MISTAKE_KINDS[kinds[row]]}"
        text = f"{truth.items.name[item]} {place}"
        if truth.axes == 1:
            yield Card(title, text, bars=_bars(marks, are_truths))
            continue
        try:
            picture = close_up(pixels_of(file), [marks[0]._replace(text=""), *marks[1:]], 170)
            yield Card(title, text, embedded(encoded(picture), "jpeg"))
        except SpanboxError:
            yield Card(title, f"{text} at {', '.join(f'{value:.0f}' for value in corners)}")


def _marks(matching: Matching, regions: Regions, colour: str) -> list[Mark]:
    """With only the shapes that were scored, since those explain the mistake."""
    scored = _SCORED_SHAPES[matching.protocol.iou_type]
    unscored: dict[str, Any] = {name: None for name in SHAPES if name not in scored}
    named = replace(matching.detections, extra=matching.truth.extra)  # only the truth has skeletons
    marks = zip(marks_of(replace(regions, **unscored), named), regions.label, strict=True)
    return [mark._replace(text=named.classes[label], colour=colour) for mark, label in marks]


def _most_overlapping(others: Regions, one: Regions, count: int) -> Regions:
    """The few whose boxes fit best, so that in a throng the one that explains the mistake is drawn."""
    shared = (np.minimum(others.high, one.high) - np.maximum(others.low, one.low)).clip(0).prod(1)
    touching = np.flatnonzero(((others.low < one.high) & (others.high > one.low)).all(1))
    iou = shared / np.maximum(others.volume + one.volume - shared, 1e-9)
    return others[touching[np.argsort(-iou[touching], kind="stable")[:count]]]


def _bars(marks: list[Mark], first_is_truth: bool) -> list[Bar]:
    """The first span with as much again on each side. Truths lie in the upper lane."""
    length = max(marks[0].box[1] - marks[0].box[0], 1e-6)
    bars = []
    for number, mark in enumerate(marks):
        left, right = np.clip((mark.box - marks[0].box[0] + length) / (3 * length) * 100, 0, 100).round(2).tolist()
        if right > left:
            bars.append(Bar(int((number == 0) != first_is_truth), left, round(right - left, 2), mark.colour, mark.text))
    return bars


def comparison_page(matchings: Mapping[str, Matching], comparison: Comparison) -> Page:
    method = f"Paired bootstrap, {comparison.resamples:,} resamples, confidence {comparison.confidence:g}."
    sections = [Section(c.name, [c.verdict, method], [comparison.table(c)]) for c in comparison.challengers]
    sections.append(_curves({name: (m, m.main_iou, comparison.detectors[name]) for name, m in matchings.items()}))
    for name, scores in comparison.detectors.items():
        sections.append(Section(f"Precision table of {name}", tables=[precision_cells(scores)]))
        sections += _summaries(scores, f" of {name}")
    verdicts = " ".join(c.verdict for c in comparison.challengers)
    return Page(f"Comparison, {_method(next(iter(matchings.values())))}", verdicts, sections)
