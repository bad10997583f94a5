"""The exposure table: how long, how often and how large each class is on screen in each video."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Mask
from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note
from spanbox.core.regions import Regions
from spanbox.core.results import Result, counted, markdown_table
from spanbox.tracking.screen_time import Appearances, covered_seconds

_PRINTED_ROWS = 50
_ERRORS = {
    "true_seconds": "True seconds",
    "error_seconds": "Error",
    "missed_seconds": "Missed",
    "false_seconds": "False",
}


@dataclass(frozen=True)
class ClassExposure:
    """One class in one video. A video in which nothing is seen has one row, whose `name` is empty."""

    video: str
    name: str
    seconds: float = 0.0
    appearances: int = 0
    mean_share: float | None = None  # of the screen, while the class is on it
    largest_share: float | None = None
    true_seconds: float | None = None
    error_seconds: float | None = None  # `seconds` less the true ones
    missed_seconds: float | None = None
    false_seconds: float | None = None


@dataclass(frozen=True)
class Exposure(Result):
    """`rows` go video by video, the longest first. `spans` are the appearances, as detections that `evaluate` takes."""

    rows: tuple[ClassExposure, ...]
    spans: Dataset = field(repr=False)
    has_truth: bool = False
    notes: tuple[Note, ...] = ()

    def total(self, column: str) -> float:
        return round(math.fsum(getattr(row, column) or 0 for row in self.rows), 6)

    @property
    def summary(self) -> str:
        seen = {row.name for row in self.rows if row.appearances}
        counts = counted({"videos": len(self.spans.items), "classes": len(seen), "appearances": len(self.spans)})
        text = f"{counts}, {self.total('seconds'):,.2f} s on screen."
        if not self.has_truth:
            return text
        true, _, missed, false = map(self.total, _ERRORS)
        return f"{text} The truth has {true:,.2f} s: {missed:,.2f} s are missed, and {false:,.2f} s are false."

    def cells(self) -> tuple[list[str], list[list[str]]]:
        """A header and rows, for people."""

        def shown(value: float | None, scale: float = 1) -> str:
            return "-" if value is None else f"{value * scale:z.2f}"

        errors = _ERRORS if self.has_truth else {}
        header = ["Class", "Video", "Seconds", "Appearances", "Mean share, %", "Largest share, %", *errors.values()]
        return header, [
            [
                *(row.name or "(nothing)", row.video, shown(row.seconds), str(row.appearances)),
                *(shown(share, 100) for share in (row.mean_share, row.largest_share)),
                *(shown(getattr(row, column)) for column in errors),
            ]
            for row in self.rows
        ]

    def __str__(self) -> str:
        header, rows = self.cells()
        more = f"and {len(rows) - _PRINTED_ROWS:,} more rows\n" if len(rows) > _PRINTED_ROWS else ""
        return f"{markdown_table(header, rows[:_PRINTED_ROWS])}\n{more}\n{self.summary}"

    def records(self) -> list[dict[str, Any]]:
        names = [name for name in ClassExposure.__annotations__ if self.has_truth or name not in _ERRORS]
        return [{"class" if name == "name" else name: getattr(row, name) for name in names} for row in self.rows]

    def to_json(self) -> dict[str, Any]:
        errors = {column: self.total(column) if self.has_truth else None for column in _ERRORS}
        return {"seconds": self.total("seconds"), "appearances": len(self.spans), **errors, "rows": self.records()}


def tabulate(appearances: Appearances, truth: Regions | None = None, judged: Mask | None = None) -> Exposure:
    """`truth` has the items and classes of the appearances, and covers the videos that are `judged`."""
    spans, videos, classes = appearances.spans.regions, appearances.spans.items.id, appearances.spans.classes
    pairs, covered = covered_seconds(spans, Regions.empty(1) if truth is None else truth, len(classes))
    bounds = np.searchsorted(spans.item * len(classes) + spans.label, [pairs, pairs + 1]).T
    lengths = spans.volume
    rows: list[list[ClassExposure]] = [[] for _ in videos]
    for pair, (first, last), (both, missed, false) in zip(pairs.tolist(), bounds.tolist(), covered, strict=True):
        (item, label), own = divmod(pair, len(classes)), slice(first, last)
        row = ClassExposure(str(videos[item]), classes[label], _rounded(both + false), last - first)
        if last > first and not np.isnan(largest := appearances.largest_share[own].max()):
            mean = np.average(appearances.mean_share[own], weights=lengths[own] + 1e-12)
            row = replace(row, mean_share=_rounded(mean, 12), largest_share=_rounded(largest, 12))
        rows[item].append(_with_errors(row, missed, false) if judged is not None and judged[item] else row)
    for item, own_rows in enumerate(rows):
        own_rows.sort(key=lambda row: -row.seconds)
        if not own_rows:
            row = ClassExposure(str(videos[item]), "")
            own_rows.append(_with_errors(row, 0, 0) if judged is not None and judged[item] else row)
    return Exposure(tuple(row for own_rows in rows for row in own_rows), appearances.spans, truth is not None)


def _with_errors(row: ClassExposure, missed: float, false: float) -> ClassExposure:
    true, error, missed, false = map(_rounded, (row.seconds + missed - false, false - missed, missed, false))
    return replace(row, true_seconds=true, error_seconds=error, missed_seconds=missed, false_seconds=false)


def _rounded(value: float, places: int = 6) -> float:
    """Without the noise of sums, and without -0."""
    return round(float(value), places) + 0.0
