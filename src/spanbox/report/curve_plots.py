"""Precision-recall curves as plain values, which the page draws as SVG. A thousand of them take no time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanbox.metrics.curve import Curve
from spanbox.metrics.scores import Point
from spanbox.report.page import Dot, Line


@dataclass(frozen=True)
class Cut:
    """A threshold to mark on a curve."""

    threshold: float
    shape: str  # `dot`, `diamond` or `square`
    text: str


def cuts_of(measure: str, points: Sequence[Point]) -> list[Cut]:
    return [
        Cut(threshold, shape, f"{name} for {measure} {point.target:g}")
        for point in points
        for threshold, shape, name in ((point.threshold, "dot", "Tuned"), (point.safe_threshold, "diamond", "Safe"))
        if threshold is not None
    ]


def line_of(name: str, colour: str, curve: Curve, objects: int, cuts: Sequence[Cut], steps: int) -> Line:
    """About `steps` steps of the curve. Each cut is one of its vertices, so that its dot lies on the line."""
    if not len(curve.row):
        return Line(name, colour, [], [])
    tp = np.cumsum(curve.true_positive)
    places = np.column_stack([tp / objects, tp / np.arange(1, len(tp) + 1)])
    marked = [(cut, last) for cut in cuts if (last := curve.last_kept(cut.threshold)) >= 0]
    ends = curve.points()
    rises = np.searchsorted(tp[ends], np.linspace(0, tp[-1], steps))
    shown = ends[np.concatenate([rises, (rises - 1).clip(0)])]  # with the point before each, where precision is lowest
    vertices = places[np.unique([*shown, *(last for _, last in marked)])].round(4).tolist()
    dots = []
    for cut, last in marked:
        recall, precision = places[last].round(4).tolist()
        text = f"{cut.text}: threshold {cut.threshold:.4g}, precision {precision:.3f}, recall {recall:.3f}"
        dots.append(Dot(recall, precision, cut.shape, text, f"{cut.threshold:.3g}"))
    return Line(name, colour, [(0, vertices[0][1]), *vertices], dots)
