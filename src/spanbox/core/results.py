"""What results have in common: plain text, JSON and notes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

from spanbox.core.errors import Note


class Result(Protocol):
    """`str(result)` is what a command prints, and `result.to_json()` what it prints with `--json`."""

    @property
    def notes(self) -> tuple[Note, ...]: ...

    def to_json(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Written:
    """The result of a command whose work is a file."""

    path: str
    summary: str
    notes: tuple[Note, ...] = ()

    def __str__(self) -> str:
        return f"Wrote {self.path}: {self.summary}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Checkup:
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
        return {"summary": self.summary, "ok": not self.faults, "findings": [asdict(note) for note in self.findings]}


def json_fields(result: Any, *left_out: str) -> dict[str, Any]:
    """A result's fields, less its notes, which go to standard error."""
    return {key: value for key, value in asdict(result).items() if key not in ("notes", *left_out)}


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
