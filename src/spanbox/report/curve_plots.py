"""Precision-recall curves as plain values, which the page draws as SVG. A thousand of them take no time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spanbox.core.arrays import Floats, Ints, distinct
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
    hits, rising = np.flatnonzero(curve.true_positive), curve.score[::-1]

    def last_kept(threshold: Floats, side: Literal["left", "right"] = "left") -> Ints:
        return len(rising) - 1 - np.searchsorted(rising, threshold, side)

    def places(lasts: Ints) -> list[list[float]]:
        tp = np.searchsorted(hits, lasts, "right")
        return list(np.column_stack([tp / objects, tp / (lasts + 1)]).round(4).tolist())

    at_cuts = last_kept(np.array([cut.threshold for cut in cuts]))
    marked = [cut for cut, last in zip(cuts, at_cuts, strict=True) if last >= 0]
    at_cuts = at_cuts[at_cuts >= 0]
    rises = curve.score[np.append(0, hits)[np.ceil(np.linspace(0, len(hits), steps)).astype(int)]]
    # With the point before each rise, where precision is lowest.
    shown = np.concatenate([last_kept(rises), last_kept(rises, "right"), at_cuts])
    vertices = places(distinct(shown[shown >= 0]))
    dots = []
    for cut, (recall, precision) in zip(marked, places(at_cuts), strict=True):
        text = f"{cut.text}: threshold {cut.threshold:.4g}, precision {precision:.3f}, recall {recall:.3f}"
        dots.append(Dot(recall, precision, cut.shape, text, f"{cut.threshold:.3g}"))
    return Line(name, colour, [(0, vertices[0][1]), *vertices], dots)
