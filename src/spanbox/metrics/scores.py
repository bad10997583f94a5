"""The result of scoring a detector, as values, text and JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from spanbox.core.errors import Note
from spanbox.core.results import Result, markdown_table, rounded
from spanbox.core.thresholds import Promise, Thresholds
from spanbox.metrics.matches import Matches
from spanbox.metrics.protocols import IOU_TYPES

MISTAKE_KINDS = ("wrong class", "loose region", "duplicate", "background", "missed")
RECALL_DASH = "A dash under Th: the recall is never reached. Under SafeTh alone: too little data to promise it."


class CocoSummary(NamedTuple):
    """COCO's twelve numbers in their usual order: `coco[1]`, `coco.AP50` and `coco["AP50"]` are one."""

    AP: float | None
    AP50: float | None
    AP75: float | None
    APs: float | None
    APm: float | None
    APl: float | None
    AR1: float | None
    AR10: float | None
    AR100: float | None
    ARs: float | None
    ARm: float | None
    ARl: float | None

    def __getitem__(self, key: Any) -> Any:
        return self._asdict()[key] if isinstance(key, str) else tuple.__getitem__(self, key)

    def cells(self) -> tuple[Sequence[str], list[list[str]]]:
        return self._fields, [list(map(rounded, self))]


class KeypointSummary(NamedTuple):
    """COCO's ten numbers for keypoints."""

    AP: float | None
    AP50: float | None
    AP75: float | None
    APm: float | None
    APl: float | None
    AR: float | None
    AR50: float | None
    AR75: float | None
    ARm: float | None
    ARl: float | None

    __getitem__ = CocoSummary.__getitem__  # type: ignore[misc]

    def cells(self) -> tuple[Sequence[str], list[list[str]]]:
        return self._fields, [list(map(rounded, self))]


class LvisSummary(dict[str, float | None]):
    """The figures of lvis-api, under its keys."""

    def cells(self) -> tuple[Sequence[str], list[list[str]]]:
        return list(self), [list(map(rounded, self.values()))]


@dataclass(frozen=True)
class Point:
    """Where to cut for a wanted precision or recall. A detection is kept when its score is at least the threshold."""

    target: float
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None
    safe_threshold: float | None = None
    safe_recall: float | None = None
    false_alarms_per_hour: float | None = None
    safe_false_alarms_per_hour: float | None = None
    safe_precision: float | None = None

    def cells(self) -> list[str]:
        return [rounded(self.threshold), rounded(self.precision), rounded(self.recall)]

    def safe_cells(self, per_hour: bool) -> list[str]:
        cells = [_unrounded(self.safe_threshold), rounded(self.safe_recall)]
        return [*cells, rounded(self.safe_false_alarms_per_hour)] if per_hour else cells


@dataclass(frozen=True)
class Row:
    """The scores at one IoU."""

    iou: float
    map: float | None
    ap: dict[str, float]
    points: tuple[Point, ...]
    class_points: dict[str, tuple[Point, ...]] = field(default_factory=dict)
    recall_points: tuple[Point, ...] = ()
    class_recall_points: dict[str, tuple[Point, ...]] = field(default_factory=dict)

    @property
    def by_measure(self) -> list[tuple[str, tuple[Point, ...]]]:
        return [("precision", self.points), ("recall", self.recall_points)]


@dataclass(frozen=True)
class Counts:
    """What a threshold keeps of one class, or of all."""

    objects: int
    true_positives: int
    false_positives: int
    false_negatives: int
    precision: float | None
    recall: float | None
    held: bool | None = None  # whether the target that the thresholds were chosen for is reached here
    promised: bool = False  # whether they were safe for it
    threshold: float | None = None

    def cells(self) -> list[Any]:
        counts = self.objects, self.true_positives, self.false_positives, self.false_negatives
        return [*counts, rounded(self.precision), rounded(self.recall)]

    @property
    def verdict(self) -> str:
        if self.held is None:
            return "-"
        return ("yes" if self.held else "no") + ("" if self.promised else " (not promised)")


@dataclass(frozen=True)
class AtThreshold:
    """The counts at given thresholds, pooled and for each class."""

    iou: float
    pooled: Counts
    classes: dict[str, Counts]
    chosen_for: Promise | None = None

    @property
    def heading(self) -> str:
        return f"Results at the given thresholds, at IoU {rounded(self.iou)}"

    @property
    def verdict(self) -> str:
        if not (promise := self.chosen_for):
            return ""
        held = [own.held for own in self.classes.values() if own.promised and own.held is not None]
        if not held:
            return f"The thresholds were chosen for {promise}, and promise it for no class that is here."
        return (
            f"The promise of {promise} held for {sum(held):,} of {len(held):,} classes. It was made for each with "
            f"confidence {promise.confidence:g}, and a small test set can miss it by chance."
        )

    def cells(self) -> tuple[list[str], list[list[Any]]]:
        header = ["Class", "Th", "Objects", "Hits", "False alarms", "Misses", "Prec", "Rec", "Held"]
        rows = [["All classes", "", *self.pooled.cells(), self.pooled.verdict]]
        rows += [[name, rounded(own.threshold), *own.cells(), own.verdict] for name, own in self.classes.items()]
        shown = slice(None if self.chosen_for else -1)
        return header[shown], [row[shown] for row in rows]

    def __str__(self) -> str:
        return f"{self.heading}\n{markdown_table(*self.cells())}\n{self.verdict}".rstrip()


@dataclass(frozen=True)
class PrecisionTable:
    """The scores on all objects, or on those of one size."""

    objects: int
    map: float | None
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class Mistake:
    """One kind of mistake: how many there are at the threshold, and the MAP that mending them all would add."""

    kind: str
    false_alarms: int
    misses: int
    map_cost: float


@dataclass(frozen=True)
class Breakdown:
    iou: float
    threshold: float | None
    kinds: tuple[Mistake, ...]
    confusions: tuple[tuple[str, str, int], ...]  # the true class, the class given instead, and how often

    @property
    def heading(self) -> str:
        return f"Mistakes at IoU {rounded(self.iou)}, counted at the threshold of best F1 ({rounded(self.threshold)})"

    def cells(self) -> list[tuple[list[str], list[list[Any]]]]:
        rows = [[kind.kind, kind.false_alarms, kind.misses, rounded(kind.map_cost)] for kind in self.kinds]
        confusions = ["Most confused: truth", "Taken for", "Times"], list(map(list, self.confusions))
        return [(["Kind", "False alarms", "Misses", "MAP lost"], rows), *([confusions] if self.confusions else [])]

    def __str__(self) -> str:
        return f"{self.heading}\n" + "\n\n".join(markdown_table(*table) for table in self.cells())


@dataclass(frozen=True)
class Scores(PrecisionTable, Result):
    """What `evaluate` returns. `map` is the mean over the rows."""

    protocol: str
    confidence: float | None = None
    hours: float | None = None
    class_objects: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, PrecisionTable] = field(default_factory=dict)
    iou_type: str = "bbox"
    coco: CocoSummary | KeypointSummary | None = None
    lvis: LvisSummary | None = None
    mistakes: Breakdown | None = None
    matches: Matches | None = field(default=None, compare=False)
    at_threshold: AtThreshold | None = None
    thresholds: Thresholds | None = None  # those that were chosen for each class
    table_alone: bool = False  # the text has no line below the tables
    notes: tuple[Note, ...] = ()

    def to_json(self) -> dict[str, Any]:
        always = ("protocol", "objects", "map", "rows")
        values = msgspec.to_builtins(replace(self, matches=None, thresholds=None, table_alone=False))
        values["notes"] = [str(note) for note in self.notes]
        if self.thresholds:
            values["thresholds"] = dict(self.thresholds.by_class)
            values["chosen_for"] = msgspec.to_builtins(self.thresholds.chosen_for)
        return {key: values[key] for key in always} | {key: value for key, value in values.items() if value}

    def records(self) -> list[dict[str, Any]]:
        """A row for each IoU, with columns such as `threshold@0.9`."""
        names = ["threshold", "precision", "recall"]
        names += [] if self.confidence is None else ["safe_threshold", "safe_recall"]
        names += [] if self.hours is None else ["false_alarms_per_hour"]

        def cells(point: Point) -> dict[str, float | None]:
            return {f"{name}@{point.target:g}": getattr(point, name) for name in names}

        records: list[dict[str, Any]] = [{"iou": row.iou, "map": row.map} for row in self.rows]
        for record, row in zip(records, self.rows, strict=True):
            for point in row.points:
                record |= cells(point)
            for point in row.recall_points:
                record[f"safe_threshold@recall{point.target:g}"] = point.safe_threshold
                record[f"safe_precision@recall{point.target:g}"] = point.safe_precision
        return records

    def __str__(self) -> str:
        parts = [precision_table("overall", self)]
        if self.confidence is not None:
            parts.append(self._safe_table("IOU", self.points_by_iou))
        if self.rows[0].recall_points:
            parts.append(self._recall_table("IOU", self.recall_points_by_iou))
        parts += [precision_table(name, table) for name, table in self.sizes.items()]
        for row in self.rows:
            if row.class_points:
                parts.append(f"Results per class at IOU {rounded(row.iou)}\n{markdown_table(*self.class_cells(row))}")
                if self.confidence is not None:
                    parts.append(self._safe_table("Class", list(row.class_points.items())))
            if row.class_recall_points:
                parts.append(self._recall_table("Class", list(row.class_recall_points.items())))
        if self.at_threshold:
            parts.append(str(self.at_threshold))
        if self.mistakes:
            parts.append(str(self.mistakes))
        for name, summary in (("COCO", self.coco), ("LVIS", self.lvis)):
            if summary:
                parts.append(f"{name} summary\n{markdown_table(*summary.cells())}")
        if not self.table_alone:
            shapes = f" on {IOU_TYPES[self.iou_type]}" * (self.iou_type != "bbox")
            parts.append(f"Protocol {self.protocol}{shapes}; mean MAP {rounded(self.map)} {self.over_ious}")
        return "\n\n".join(parts)

    @property
    def over_ious(self) -> str:
        """A mean is easily taken for COCO's AP, so it is never shown without this."""
        ious = [rounded(row.iou) for row in self.rows]
        steps = {round(b.iou - a.iou, 9) for a, b in pairwise(self.rows)}
        measure = "OKS" if self.iou_type == "keypoints" else "IoU"
        if len(ious) > 5 and len(steps) == 1:
            return f"over {measure} {ious[0]} to {ious[-1]} in steps of {steps.pop():g}"
        return f"{'over' if len(ious) > 1 else 'at'} {measure} {', '.join(ious)}"

    @property
    def points_by_iou(self) -> list[tuple[str, tuple[Point, ...]]]:
        return [(rounded(row.iou), row.points) for row in self.rows]

    @property
    def recall_points_by_iou(self) -> list[tuple[str, tuple[Point, ...]]]:
        return [(rounded(row.iou), row.recall_points) for row in self.rows]

    def _recall_table(self, first: str, rows: list[tuple[str, tuple[Point, ...]]]) -> str:
        text = f"Thresholds for a recall; SafeTh holds it on new data (confidence {self.confidence:g})\n"
        text += markdown_table(*recall_cells(first, rows))
        if any(point.safe_threshold is None for _, points in rows for point in points):
            text += f"\n{RECALL_DASH}"
        return text

    def class_cells(self, row: Row) -> tuple[list[str], list[list[Any]]]:
        return ["Class", "Objects", "AP", *point_header(row.points)], [
            [name, self.class_objects[name], rounded(row.ap[name]), *(cell for p in points for cell in p.cells())]
            for name, points in row.class_points.items()
        ]

    def safe_cells(self, first: str, rows: list[tuple[str, tuple[Point, ...]]]) -> tuple[list[str], list[list[Any]]]:
        per_hour = self.hours is not None
        names = ("SafeTh", "SafeRec", "FA/h")[: 2 + per_hour]
        header = [first, *(f"{name}@{point.target:g}" for point in rows[0][1] for name in names)]
        return header, [[name, *(cell for p in points for cell in p.safe_cells(per_hour))] for name, points in rows]

    def _safe_table(self, first: str, rows: list[tuple[str, tuple[Point, ...]]]) -> str:
        text = f"Thresholds that hold on new data (confidence {self.confidence:g})\n"
        text += markdown_table(*self.safe_cells(first, rows))
        if any(point.safe_threshold is None and point.threshold is not None for _, points in rows for point in points):
            text += "\nA dash under a precision that is reached above: too little data to promise it."
        return text


def _unrounded(threshold: float | None) -> str:
    return "-" if threshold is None else repr(threshold)


def recall_cells(first: str, rows: list[tuple[str, tuple[Point, ...]]]) -> tuple[list[str], list[list[str]]]:
    """The header and rows of the thresholds for the wanted recalls."""

    def cells(point: Point) -> list[str]:
        return [
            *point.cells(),
            _unrounded(point.safe_threshold),
            *map(rounded, (point.safe_precision, point.safe_recall)),
        ]

    names = ("Th", "Prec", "Rec", "SafeTh", "SafePrec", "SafeRec")
    header = [first, *(f"{name}@R{point.target:g}" for point in rows[0][1] for name in names)]
    return header, [[name, *(cell for point in points for cell in cells(point))] for name, points in rows]


def point_header(points: tuple[Point, ...]) -> list[str]:
    return [f"{name}@{point.target:g}" for point in points for name in ("Th", "Prec", "Rec")]


def precision_cells(table: PrecisionTable) -> tuple[list[str], list[list[str]]]:
    """The precision table's header and rows."""
    rows = [[rounded(row.iou), rounded(row.map), *(c for p in row.points for c in p.cells())] for row in table.rows]
    return ["IOU", "MAP", *point_header(table.rows[0].points)], rows


def precision_table(name: str, table: PrecisionTable) -> str:
    return f"Results on {name} objects ({table.objects})\n{markdown_table(*precision_cells(table))}"
