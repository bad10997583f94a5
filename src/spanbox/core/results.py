"""What results have in common: plain text, JSON and notes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

from spanbox.core.errors import Note
from spanbox.core.notebook import Tabular, embedded, text_as_html


class Result(Tabular):
    """`str(result)` is what a command prints, and `result.to_json()` what it prints with `--json`."""

    notes: tuple[Note, ...]

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(cast(Any, self)).items() if key != "notes"}

    def records(self) -> list[dict[str, Any]]:
        """The rows of the result's main table."""
        raise NotImplementedError

    def flat_columns(self) -> dict[str, Any]:
        records = self.records()
        return {name: [record[name] for record in records] for name in (records[0] if records else ())}

    def to_dict(self) -> dict[str, Any]:
        """All values, as `--json` gives them."""
        return self.to_json()

    def __bool__(self) -> bool:
        return True  # also without rows

    def _repr_html_(self) -> str:
        return text_as_html("\n".join([str(self), *(f"note: {note}" for note in self.notes)]))


@dataclass(frozen=True)
class Written(Result):
    """The result of a command whose work is a file."""

    path: str
    summary: str
    notes: tuple[Note, ...] = ()

    def __str__(self) -> str:
        return f"Wrote {self.path}: {self.summary}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def records(self) -> list[dict[str, Any]]:
        return [{"path": self.path, "summary": self.summary}]

    def _repr_html_(self) -> str:
        kind = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg"}.get(Path(self.path).suffix.lower())
        if kind is None or not Path(self.path).is_file():
            return super()._repr_html_()
        return f'<img src="{embedded(Path(self.path).read_bytes(), kind)}">{super()._repr_html_()}'


@dataclass(frozen=True)
class Checkup(Result):
    """The result of a `check`."""

    summary: str
    findings: tuple[Note, ...]
    notes: tuple[Note, ...] = ()

    @property
    def faults(self) -> list[Note]:
        return [finding for finding in self.findings if finding.fault]

    def __str__(self) -> str:
        lines = [f"fault: {finding}" for finding in self.faults]
        lines += [f"note: {finding}" for finding in self.findings if not finding.fault]
        return "\n".join([self.summary, *lines, f"Kinds of fault: {len(self.faults)}" if self.faults else "No faults."])

    def to_json(self) -> dict[str, Any]:
        return {"summary": self.summary, "ok": not self.faults, "findings": self.records()}

    def records(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.findings))


def counted(counts: Mapping[str, int]) -> str:
    """`2 images, 1 box` from counts by their plural nouns."""
    return ", ".join(f"{n:,} {re.sub('(?<=[sx])es$|s$', '', noun) if n == 1 else noun}" for noun, n in counts.items())


def rounded(value: float | None) -> str:
    """Four places without trailing zeros, or a dash where there is no value."""
    return "-" if value is None else str(round(float(value), 4))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The first column is left-aligned, and the rest are centred with the odd space on the right."""
    cells = [[" ".join(str(cell).replace("|", r"\|").split()) for cell in row] for row in (header, *rows)]
    first, *rest = (max(3, *map(len, column)) for column in zip(*cells, strict=True))
    lines = [
        [row[0].ljust(first), *(f"{cell:^{width}}" for cell, width in zip(row[1:], rest, strict=True))] for row in cells
    ]
    lines.insert(1, [":".ljust(first, "-"), *(f":{'-' * (width - 2)}:" for width in rest)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
