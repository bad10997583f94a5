"""The pages of `eval` and `compare`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, ranks_in_groups
from spanbox.core.errors import SpanboxError
from spanbox.core.notebook import embedded
from spanbox.core.regions import SHAPES, Regions
from spanbox.core.results import counted, rounded
from spanbox.core.thresholds import Thresholds
from spanbox.io.names import base_name
from spanbox.media.headers import image_files
from spanbox.media.pixels import load_pixels
from spanbox.metrics.class_thresholds import rematched
from spanbox.metrics.comparison import Comparison
from spanbox.metrics.confusion import NOTHING, confusion_counts
from spanbox.metrics.curve import Curve, class_curves, pooled_curves
from spanbox.metrics.matcher import Matching
from spanbox.metrics.matches import at_ious
from spanbox.metrics.mistakes import Mistakes
from spanbox.metrics.protocols import IOU_TYPES
from spanbox.metrics.scores import MISTAKE_KINDS, RECALL_DASH, Scores, precision_cells, recall_cells
from spanbox.report.curve_plots import Cut, cuts_of, line_of
from spanbox.report.marks import Mark, colour_of, marks_of
from spanbox.report.page import Bar, Card, Line, Matrix, Page, Section
from spanbox.report.pictures import close_up, encoded
from spanbox.runtime.workers import together

_SHOWN = 24
_MATRIX_CLASSES, _CONFUSED_PAIRS = 24, 1000
_MARKS = "A dot is the threshold for a target, and a diamond the one that holds. Point at one for its values."
_DETECTION_COLOUR, _TRUTH_COLOUR = "#e6194b", "#2e9e44"
_SCORED_SHAPES = {"bbox": (), "segm": ("polygons", "masks"), "keypoints": ("keypoints",), "obb": ("oriented",)}


def _curves(results: Mapping[str, tuple[Curve, int, Scores]]) -> Section:
    lines = []
    for number, (name, (curve, bit, scores)) in enumerate(results.items()):
        cuts = [cut for measure, points in scores.rows[bit].by_measure for cut in cuts_of(measure, points)]
        lines.append(line_of(name, colour_of(number + 2), curve, scores.objects, cuts, 400))
    return Section("Precision and recall", [f"All classes pooled. {_MARKS}"], curves=lines)


def _classes(matching: Matching, pooled: Curve, scores: Scores, given: Thresholds | None, measure: str) -> Section:
    row = scores.rows[matching.main_iou]
    header, rows = scores.class_cells(row)
    more = [scores.safe_cells("", list(row.class_points.items()))] if scores.confidence is not None else []
    more += [recall_cells("", list(row.class_recall_points.items()))] if row.class_recall_points else []
    for more_header, more_rows in more:
        header = header + more_header[1:]
        rows = [cells + others[1:] for cells, others in zip(rows, more_rows, strict=True)]
    plots: list[tuple[Line, str]] = []
    for name, curve, object_items in class_curves(matching, pooled):
        if objects := len(object_items):
            cuts = cuts_of("precision", row.class_points[name])
            cuts += cuts_of("recall", row.class_recall_points.get(name, ()))
            if given and (threshold := given.of_class(name)) is not None:
                cuts.append(Cut(threshold, "square", "Given"))
            line = line_of(name, colour_of(2), curve, objects, cuts, 40)
            plots.append((line, f"AP {row.ap[name]:.3f}, {counted({'objects': objects})}"))
    curves = f"Below the table is each class's precision against its recall, both from 0 to 1. {_MARKS}"
    texts = ["Click a heading to sort.", curves + " A square is the given threshold." * bool(given)]
    return Section(f"Classes at {measure} {row.iou:g}", texts, [(header, rows)], sortable=True, small_curves=plots)


def _confusion(above: Matching, where: str) -> Section:
    """With many classes, those that are confused most have rows of their own, and a list has the pairs."""
    counts, classes = confusion_counts(above), above.detections.classes
    pairs = [
        (true, given, n) for (true, given), n in counts.most_common() if NOTHING not in (true, given) and true != given
    ]
    confused: Counter[int] = Counter()
    wrong: Counter[int] = Counter()
    for (true, given), count in counts.items():
        for label in {true, given} - {NOTHING}:
            wrong[label] += count * (true != given)
            confused[label] += count * (true != given and NOTHING not in (true, given))
    shown = sorted(sorted(wrong, key=lambda label: (-confused[label], -wrong[label], label))[:_MATRIX_CLASSES])
    others = len(wrong) - len(shown)
    names = [*(classes[label] for label in shown), *[f"({others:,} others)"] * bool(others), "(background)"]
    place = {label: at for at, label in enumerate(shown)} | {NOTHING: len(names) - 1}
    cells = np.zeros((len(names), len(names)), int)
    for (true, given), count in counts.items():
        cells[place.get(true, len(shown)), place.get(given, len(shown))] += count
    text = f"Counted at {where}. Each object and each detection counts once."
    if others:
        text += f" These are the {len(shown)} classes that are confused most."
        text += " The others' own cell has their hits and their confusions with each other."
    listed = [[classes[true], classes[given], count] for true, given, count in pairs[:_CONFUSED_PAIRS]]
    tables = [(["Truth", "Taken for", "Times"], listed)] if others and listed else []
    return Section("Confusion matrix", [text], tables, matrix=Matrix(names, cells.tolist()))


def _summaries(scores: Scores, suffix: str = "") -> list[Section]:
    usual = {"COCO": scores.coco, "LVIS": scores.lvis}
    return [Section(f"{name} summary{suffix}", tables=[figures.cells()]) for name, figures in usual.items() if figures]


def _method(matching: Matching) -> str:
    protocol = matching.protocol
    compared = f" on {IOU_TYPES[protocol.iou_type]}" * (matching.truth.axes == 2)
    return f"protocol {protocol.name}{compared}"


def scores_page(matching: Matching, scores: Scores, mistakes: Mistakes, given: Thresholds | None = None) -> Page:
    """`scores` must hold the results for each class at the main IoU."""
    truth, main = matching.truth, matching.main_iou
    measure = "OKS" if scores.iou_type == "keypoints" else "IoU"
    sections = [Section("Precision table", [str(note) for note in scores.notes], [precision_cells(scores)])]
    if scores.confidence is not None:
        text = f"Each reaches its precision on new data with confidence {scores.confidence:g}. A dash: too little data."
        sections.append(Section("Thresholds that hold", [text], [scores.safe_cells("IOU", scores.points_by_iou)]))
    if scores.rows[0].recall_points:
        text = f"SafeTh holds its recall on new data with confidence {scores.confidence:g}. {RECALL_DASH}"
        sections.append(Section("Thresholds for a recall", [text], [recall_cells("IOU", scores.recall_points_by_iou)]))
    if counts := scores.at_threshold:
        sections.append(Section(counts.heading, [counts.verdict], [counts.cells()]))
    sections += _summaries(scores)
    drawn = sorted({0, main, len(scores.rows) // 2, len(scores.rows) - 1})
    curves = dict(zip(drawn, pooled_curves(at_ious(matching, drawn)), strict=True))
    sections.append(_curves({f"{measure} {scores.rows[at].iou:g}": (curves[at], at, scores) for at in drawn}))
    sections += [
        Section(f"{name.capitalize()} objects ({table.objects:,})", tables=[precision_cells(table)])
        for name, table in scores.sizes.items()
    ]
    sections.append(_classes(matching, curves[main], scores, given, measure))
    if given and counts:
        above, where = rematched(matching, given, counts.iou), "the given thresholds"
    else:
        above, where = mistakes.above, f"the threshold of best F1 ({rounded(mistakes.summary.threshold)})"
    sections.append(_confusion(above, f"{where} and {measure} {above.ious[0]:g}"))
    sections.append(Section("Why it fails", [mistakes.summary.heading], mistakes.summary.cells()))

    sections += _galleries(matching, mistakes)
    scored = f"{scores.objects:,} objects in {len(truth.items):,} {truth.nouns[0]}"
    lead = f"Mean MAP {rounded(scores.map)} {scores.over_ious}, on {scored}, {_method(matching)}."
    return Page(f"Scores of {base_name(matching.detections.source or 'a detector')}", lead, sections)


def _galleries(matching: Matching, mistakes: Mistakes) -> Iterator[Section]:
    truths = matching.truth.regions
    # The largest misses of each class in turn: they are the hardest to excuse.
    order = np.argsort(-truths.volume[mistakes.misses], kind="stable")
    labels = truths.label[mistakes.misses[order]]
    misses = order[np.lexsort([labels, ranks_in_groups(labels, len(matching.detections.classes))])][:_SHOWN]
    false_positives = matching.detections.regions[mistakes.false_positives[:_SHOWN]]
    missed, kept = truths[mistakes.misses[misses]], mistakes.above.detections.regions
    galleries = {
        "Most confident false alarms": _cards(matching, false_positives, mistakes.false_positive_kinds, truths, False),
        "Misses": _cards(matching, missed, mistakes.miss_kinds[misses], kept, True),
    }
    for title, cards in galleries.items():
        if any(card.picture or card.bars for card in cards):
            text = "Red is a detection, green is the truth."
            if matching.protocol.iou_type == "keypoints":
                text += " Left points are blue, right ones yellow, and hidden ones hollow."
        else:
            text = "The images are not at hand; --images names their folder." if cards else "None."
        yield Section(title, [text], gallery=cards)


def _cards(matching: Matching, shown: Regions, kinds: Array, other_side: Regions, are_truths: bool) -> list[Card]:
    truth = matching.truth
    detections = matching.detections
    files = image_files(matching.truth.items[shown.item])
    neighbours = 7 if matching.protocol.iou_type == "bbox" else 3  # finer shapes soon hide each other
    pixels_of = lru_cache(2)(load_pixels)
    other_side = other_side[np.isin(other_side.item, shown.item)]

    def card(row: int) -> Card:
        item, corners = shown.item[row], shown.corners[row]
        others = other_side[other_side.item == item]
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
            return Card(title, text, bars=_bars(marks, are_truths))
        try:
            picture = close_up(pixels_of(files[row]), [marks[0]._replace(text=""), *marks[1:]], 170)
            return Card(title, text, embedded(encoded(picture), "jpeg"))
        except SpanboxError:
            return Card(title, f"{text} at {', '.join(f'{value:.0f}' for value in corners)}")

    return together(*(partial(card, row) for row in range(len(shown))))


def _marks(matching: Matching, regions: Regions, colour: str) -> list[Mark]:
    """With only the shapes that were scored, since those explain the mistake."""
    scored = _SCORED_SHAPES[matching.protocol.iou_type]
    unscored: dict[str, Any] = {name: None for name in SHAPES if name not in scored}
    named = replace(matching.detections, regions=regions, extra=matching.truth.extra)  # only the truth has skeletons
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
    curves = {name: (pooled_curves(at_ious(m, [m.main_iou]))[0], m.main_iou) for name, m in matchings.items()}
    sections.append(_curves({name: (*curves[name], comparison.detectors[name]) for name in matchings}))
    for name, scores in comparison.detectors.items():
        sections.append(Section(f"Precision table of {name}", tables=[precision_cells(scores)]))
        sections += _summaries(scores, f" of {name}")
    verdicts = " ".join(c.verdict for c in comparison.challengers)
    return Page(f"Comparison, {_method(next(iter(matchings.values())))}", verdicts, sections)
