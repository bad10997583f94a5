"""The result of an audit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, objects
from spanbox.core.dataset import Dataset
from spanbox.core.error_kinds import KINDS, ON_NOTHING, REPEATED
from spanbox.core.errors import Note
from spanbox.core.regions import CORNER_NAMES
from spanbox.core.results import Result, counted, markdown_table
from spanbox.data.decisions import table_stamp
from spanbox.io.rows import csv_text
from spanbox.label_errors.suspects import Suspects

_SHOWN = 10
_FIXES = ("add", "rename", "move", "remove", "remove")  # for each of `KINDS`


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result):
    """As a table it has a row for each suspect, worst first. Rows and items are those of all of `truth`."""

    truth: Dataset
    suspects: Suspects
    item_rows: Ints  # those that were audited, worst first
    item_chances: Floats  # that a label in each of them is wrong or missing
    expected: dict[str, float]  # the errors of each kind that the detections bear out, listed or not
    notes: tuple[Note, ...] = ()

    @property
    def estimated_errors(self) -> float:
        return sum(self.expected.values())

    @property
    def items(self) -> list[dict[str, Any]]:
        """Every audited image or video, worst first."""
        items = self.truth.items[self.item_rows]
        rows = zip(items.id.tolist(), items.name.tolist(), self.item_chances.tolist(), strict=True)
        return [{"id": id_, "name": name, "score": chance} for id_, name, chance in rows]

    def flat_columns(self) -> dict[str, Array]:
        truth, suspects = self.truth, self.suspects
        names, classes, is_label = CORNER_NAMES[truth.axes], objects(truth.classes), suspects.row >= 0
        labels = truth.regions[suspects.row]  # the last one stands in where there is none

        def of_label(values: Array) -> Array:
            return np.where(is_label, values, np.array(None))

        return {
            truth.items.kind: truth.items.name[suspects.item],
            "id": truth.items.id[suspects.item],
            "kind": objects(KINDS)[suspects.kind],
            "chance": suspects.chance,
            "fix": objects(_FIXES)[suspects.kind],
            "class": of_label(classes[labels.label]),
            **{name: of_label(side) for name, side in zip(names, labels.corners.round(6).T, strict=True)},
            "suggested_class": classes[suspects.label],
            **{f"suggested_{name}": side for name, side in zip(names, suspects.corners.round(6).T, strict=True)},
            "annotation_id": of_label(np.array(None) if labels.id is None else labels.id),
            "item_number": suspects.item + 1,
            "label_number": of_label(suspects.row + 1),
        }

    def records(self) -> list[dict[str, Any]]:
        columns = {name: values.tolist() for name, values in self.flat_columns().items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def csv(self) -> bytes:
        """With an empty column for decisions, so that `data fix` can take the table back."""
        columns = {name: values.tolist() for name, values in self.flat_columns().items()}
        count = len(self.suspects)
        return csv_text({"decision": [""] * count} | columns | {"labels": [table_stamp(self.truth)] * count})

    def to_json(self) -> dict[str, Any]:
        totals = {"estimated_errors": self.estimated_errors, "estimated_by_kind": self.expected}
        return totals | {"items": self.items, "suspects": self.records()}

    @property
    def summary(self) -> str:
        items, _ = self.truth.nouns
        return (
            f"The detections point to about {counted({'errors': round(self.estimated_errors)})} in "
            f"{counted({items: len(self.item_rows)})}, and cannot show what the detector overlooks too; "
            f"{counted({'suspects': len(self.suspects)})} to review."
        )

    def __repr__(self) -> str:
        return f"Audit({self.summary})"

    def __str__(self) -> str:
        kinds, likely = self.suspects.kind, self.suspects.chance >= 0.5
        rows = [
            (name, f"{self.expected[name]:,.0f}", f"{(kinds == kind).sum():,}", f"{(likely & (kinds == kind)).sum():,}")
            for kind, name in enumerate(KINDS)
        ]
        parts = [self.summary, markdown_table(("Kind", "Estimated", "Suspects", "From 0.5"), rows)]
        if len(self.suspects):
            header = self.truth.items.kind.title(), "Chance", "Kind", "Fix"
            parts.append(markdown_table(header, map(self._line, range(min(_SHOWN, len(self.suspects))))))
        return "\n\n".join(parts)

    def _line(self, position: int) -> tuple[str, str, str, str]:
        truth, one = self.truth, self.suspects[position]
        kind, name = one.kind[0], truth.classes[one.label[0]]
        if one.row[0] >= 0 and kind not in (ON_NOTHING, REPEATED):
            own = truth.classes[truth.regions.label[one.row[0]]]
            name = f"{own} to" if own == name else f"{own} to {name}"
        place = " ".join(f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}" for value in one.corners[0])
        return truth.items.name[one.item[0]], f"{one.chance[0]:.2f}", KINDS[kind], f"{_FIXES[kind]} {name} [{place}]"
