"""A reviewer's decisions on an audit's suspects: the file that the review page saves, or the audit's own table.

Either names labels and items by their numbers from 1, and is tied by a digest to the labels that it was made for.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.dataset import Dataset
from spanbox.core.error_kinds import BADLY_PLACED, KINDS, MISSING
from spanbox.core.errors import SpanboxError, StrPath, choose, require
from spanbox.core.regions import COORDINATE_LIMIT, CORNER_NAMES
from spanbox.core.table import Table, column
from spanbox.io.files import existing, kind_of, parse_json, read_utf8
from spanbox.io.manifest import require_version
from spanbox.io.names import stem
from spanbox.io.numbers import to_float
from spanbox.io.rows import readings, unescaped
from spanbox.runtime.digests import digest

FORMAT, VERSION = "spanbox decisions", 1
_HEADER_SEARCH = 50
_ACCEPTED = ("accept", "accepted", "a", "yes", "y", "x", "1", "true")
_NOT_ACCEPTED = ("reject", "rejected", "r", "no", "n", "0", "false", "")


@dataclass(frozen=True, eq=False, repr=False)
class Fixes(Table):
    """A row for each. `label` and `corners` are what the label should be, or its own where it should go."""

    item: Ints = column(np.int64, required=True)
    row: Ints = column(np.int64, required=True)  # of the label among the regions, or -1 for a missing one
    kind: Ints = column(np.int64, required=True)  # in `KINDS`
    label: Ints = column(np.int64, required=True)
    corners: Floats = column(np.float64, required=True)


class _Decision(msgspec.Struct, rename={"class_name": "class"}):
    decision: str
    kind: str
    item: int
    label: int | None
    class_name: str
    corners: list[float]


class _Header(msgspec.Struct):
    format: str = ""
    version: int = 0
    labels: str = ""


class _File(msgspec.Struct):
    decisions: list[_Decision]


def labels_digest(dataset: Dataset) -> str:
    """Of all that decisions rest on, in its order. Decision files store it, so it must never change."""
    regions = dataset.regions
    names = [stem(name) for name in dataset.items.name.tolist()]
    columns = regions.item, regions.label, regions.corners.round(6) + 0.0, regions.is_crowd, regions.is_difficult
    return digest(names, list(map(str, dataset.classes)), *columns)


def table_stamp(dataset: Dataset) -> str:
    """The version and the digest, for each row of a table. No spreadsheet takes it for a number."""
    return f"v{VERSION}-{labels_digest(dataset)}"


def accepted_fixes(path: StrPath, dataset: Dataset) -> tuple[Fixes, int]:
    """The accepted ones, and how many rows the file has in all."""
    read = _from_json if kind_of(path) == ".json" else _from_table
    decisions = list(read(existing(path), dataset))
    label_of = {name: label for label, name in enumerate(dataset.classes)}
    accepted: dict[object, tuple[int, int, int, int, list[float]]] = {}
    for where, decision in decisions:
        try:
            if _is_accepted(decision.decision):
                fix = _checked(decision, dataset, label_of)
                earlier = accepted.setdefault(decision.label or f"new in {where}", fix)
                require(earlier == fix, f"another accepted fix is for the same label, number {decision.label}")
        except SpanboxError as error:
            raise SpanboxError(str(error), path, where) from error
    item, row, kind, label = np.reshape([fix[:4] for fix in accepted.values()], (-1, 4)).T
    corners = np.reshape([fix[4] for fix in accepted.values()], (-1, 2 * dataset.axes))
    return Fixes(item, row, kind, label, corners), len(decisions)


def _is_accepted(word: str) -> bool:
    known = word.strip().lower()
    require(known in _ACCEPTED + _NOT_ACCEPTED, f"the decision is {word!r}; write accept or reject, or nothing")
    return known in _ACCEPTED


def _checked(decision: _Decision, dataset: Dataset, label_of: dict[str, int]) -> tuple[int, int, int, int, list[float]]:
    kind = KINDS.index(choose(decision.kind.strip(), KINDS, "kind"))
    item, row = decision.item - 1, (decision.label or 0) - 1
    require(0 <= item < len(dataset.items), f"there is no item number {decision.item}")
    if kind == MISSING:
        require(decision.label is None, "a missing label has no number")
    else:
        is_there = 0 <= row < len(dataset) and dataset.regions.item[row] == item
        require(is_there, f"{dataset.items.name[item]} has no label number {decision.label}")
    require(decision.class_name in label_of, f"the labels have no class {decision.class_name!r}")
    corners, axes = np.array(decision.corners), dataset.axes
    usable = len(corners) == 2 * axes and (np.abs(corners) < COORDINATE_LIMIT).all()
    if usable and kind in (MISSING, BADLY_PLACED):  # a label that keeps its place may have no size
        usable = (corners[axes:] > corners[:axes]).all()
    require(usable, f"{decision.corners} is no {', '.join(CORNER_NAMES[axes])}")
    return item, row, kind, label_of[decision.class_name], decision.corners


def _require_same_labels(found: str, own: str, dataset: Dataset, path: Path, line: int | None = None) -> None:
    if found != own:
        cause = f"these decisions were made for other labels than those of {dataset.source or 'this data set'}"
        raise SpanboxError(f"{cause}; name the data and reading options that `audit` had, or audit anew", path, line)


def _from_json(path: Path, dataset: Dataset) -> Iterator[tuple[int | str, _Decision]]:
    data = read_utf8(path)
    header = parse_json(data, _Header, path) if data.lstrip().startswith(b"{") else _Header()
    if header.format != FORMAT:
        raise SpanboxError("holds no decisions; the page of `spanbox audit --html` saves them", path)
    require_version(header.version, VERSION, path)
    _require_same_labels(header.labels, labels_digest(dataset), dataset, path)
    for number, decision in enumerate(parse_json(data, _File, path).decisions, 1):
        yield f"decision {number}", decision


def _from_table(path: Path, dataset: Dataset) -> Iterator[tuple[int | str, _Decision]]:
    """The table may have been sorted, cut short and saved by a spreadsheet, with any separator and decimal mark."""
    corner_names = [f"suggested_{name}" for name in CORNER_NAMES[dataset.axes]]
    needed = ["decision", "kind", "item_number", "label_number", "suggested_class", *corner_names, "labels"]
    for _, rows in readings(path):
        top = ([cell.strip().lower().replace(" ", "_") for cell in row] for _, row in islice(rows, _HEADER_SEARCH))
        if header := next((names for names in top if set(needed) <= set(names)), None):
            break
    else:
        raise SpanboxError(f"is not a table that `spanbox audit -o` wrote, with the columns {', '.join(needed)}", path)
    own = labels_digest(dataset)
    for line, row in rows:
        cells = dict.fromkeys(needed, "") | dict(zip(header, map(unescaped, row), strict=False))
        stamp = re.fullmatch(r"v(\d{1,9})-(\w+)", cells["labels"].strip())
        item, label = (re.sub(r"[.,]0+$", "", cells[name].strip()) for name in ("item_number", "label_number"))
        if not (stamp and re.fullmatch(r"\d{1,18},\d{0,18}", f"{item},{label}")):
            raise SpanboxError("`labels`, `item_number` and `label_number` must stay as they were written", path, line)
        require_version(int(stamp[1]), VERSION, path)
        _require_same_labels(stamp[2], own, dataset, path, line)
        corners = [to_float(cells[name].replace(",", ".")) for name in corner_names]
        number = int(label) if label else None
        yield line, _Decision(cells["decision"], cells["kind"], int(item), number, cells["suggested_class"], corners)
