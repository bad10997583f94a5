"""Tables as people save them: a title above the header, columns in their usual spellings, units in the header."""

import math
import re
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress, islice
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats, Mask
from spanbox.core.bad_records import BadRecords
from spanbox.core.errors import Place, SpanboxError, some
from spanbox.io.files import kind_of, read_text
from spanbox.io.numbers import to_float
from spanbox.io.rows import CLOCK_CELL, SPREADSHEETS, readings, split_rows, unescaped

Spellings = Mapping[str, Sequence[str]]  # each column's usual names, likeliest first, as letters and digits alone
_HEADER_SEARCH = 50
_CLOCK = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):([0-5]?\d(?:[.,]\d+)?)")
_TIMECODE = re.compile(r"(\d{1,9}):(\d\d):(\d\d)([:;])(\d{1,3})")
# Beside a decimal mark, or as a space, a mark of thousands has only one meaning.
_THOUSANDS = re.compile(r"-?\d{1,3}(?:(?:(,)\d{3})+\.\d+|(?:(\.)\d{3})+,\d+|(?:(\s)\d{3})+(?:[.,]\d+)?)")
_POINTS_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
_UNIT_SPELLINGS = {
    "seconds": "s sec secs second seconds",
    "milliseconds": "ms msec msecs millis millisecond milliseconds",
    "minutes": "min mins minute minutes",
    "frames": "frame frames f",
    "shares": "norm normalized normalised rel relative",
    "percent": "percent pct",
    "pixels": "px pixel pixels",
    "hours:minutes:seconds": "hhmmss hmmss hhmmssms hhmmssfff hhmmsssss",
    "minutes:seconds": "mmss mss minsec",
}
_UNITS = {spelling: unit for unit, spellings in _UNIT_SPELLINGS.items() for spelling in spellings.split()}
_NOT_MEASURES = ("file", "class", "split", "id", "path", "name", "group", "difficult", "crowd", "proposal")
SECONDS_IN = {"seconds": 1.0, "milliseconds": 1e-3, "minutes": 60.0}


@dataclass(frozen=True)
class Sheet:
    """A table's cells as text. A row that cannot be read goes to `bad_records`, and is marked in `bad`."""

    path: Path
    cells: dict[str, list[str]]  # the known columns
    lines: list[int]
    bad_records: BadRecords
    units: dict[str, str] = field(default_factory=dict)  # what the header states beside a known column's name
    others: dict[str, list[str]] = field(default_factory=dict)  # the other columns, by their headings
    headings: dict[str, str] = field(default_factory=dict)  # of the known columns
    separator: str = ""

    @classmethod
    def read(
        cls,
        path: Path,
        spellings: Spellings,
        enough: Callable[[Set[str]], bool],
        wanted: str,
        columns: Sequence[str] | None = None,
        bad_records: BadRecords | None = None,
    ) -> Sheet:
        """Find the header that has `enough` columns, or use `columns` for a table without one."""
        of_rows = partial(cls._of_rows, path, spellings, bad_records or BadRecords())
        if columns is not None and not enough(_positions(columns, spellings).keys()):
            raise SpanboxError(f"--columns must name {wanted}", path)
        likeliest: list[str] = []
        tables: dict[str, Sheet] = {}
        for name, rows in readings(path):
            top = list(islice(rows, _HEADER_SEARCH))
            for index, (_, row) in enumerate(top):
                known = _positions(row if columns is None else columns, spellings)
                if columns is None and enough(known.keys()):
                    tables[name] = of_rows(row, [*top[index + 1 :], *rows], name)
                    break
                if columns is not None and len(row) >= len(columns):
                    has_header = not any(re.fullmatch(r"[-\d.,:\s]+", row[at]) for at, _ in known.values())
                    tables[name] = of_rows(columns, [*top[index + 1 if has_header else 0 :], *rows], name)
                    break
                likeliest = max(likeliest, row, key=lambda cells: (len(_positions(cells, spellings)), len(cells)))
            if tables and kind_of(path) not in SPREADSHEETS:
                break
        if len(filled := [name for name, table in tables.items() if table.lines]) > 1:
            raise SpanboxError(f"the sheets {some(filled)} all hold such a table; keep one, or join them", path)
        if tables:
            return tables[(filled or list(tables))[0]]
        if columns is not None:
            raise SpanboxError(f"no row has the {len(columns)} columns that --columns names", path)
        if len(known := _positions(likeliest, spellings)) > 1:
            unknown = [cell for at, cell in enumerate(likeliest) if at not in {at for at, _ in known.values()}]
            cause = f"the header needs {wanted}. It has columns for {', '.join(known)}; not recognised: {some(unknown)}"
            raise SpanboxError(f"{cause}. Rename the missing one, or name them all with --columns", path)
        raise SpanboxError(
            f"found no header with {wanted}; a row is {some(likeliest)}. Without a header, use --columns", path
        )

    @classmethod
    def of_words(cls, path: Path, columns: Sequence[str], bad_records: BadRecords) -> Sheet:
        """A file without a header, of words between white space. The first column is a name, which may hold spaces."""
        rows, rest = [], len(columns) - 1
        for line, words in split_rows(read_text(path), " ", path):
            name = words[:-rest]
            if not name or (len(name) > 1 and not math.isnan(to_float(name[-1])) and "." in name[-1]):
                bad_records.add(f"expected `{' '.join(columns)}`, found {' '.join(words)[:80]!r}", path, line)
            else:
                rows.append((line, [" ".join(name), *words[-rest:]]))
        cells = {name: [row[at] for _, row in rows] for at, name in enumerate(columns)}
        return cls(path, cells, [line for line, _ in rows], bad_records)

    @classmethod
    def _of_rows(
        cls,
        path: Path,
        spellings: Spellings,
        bad_records: BadRecords,
        header: Sequence[str],
        rows: list[tuple[int, list[str]]],
        separator: str,
    ) -> Sheet:
        width, kept = len(header), []
        for line, row in rows:
            if len(row) != width:
                if any(cell.strip() for cell in row[width:]):
                    bad_records.add(f"has {len(row)} values for {width} columns", path, line)
                    continue
                row += [""] * (width - len(row))
            if row != header:  # files joined end to end repeat the header
                kept.append((line, row))

        def column(at: int) -> list[str]:
            return [row[at].strip() for _, row in kept]

        known = _positions(header, spellings)
        others: dict[str, list[str]] = {}
        for at in sorted(set(range(width)) - {at for at, _ in known.values()}):
            heading = unescaped(header[at].strip())
            others[heading if heading and heading not in others else f"{heading} (column {at + 1})".strip()] = column(
                at
            )
        cells = {name: column(at) for name, (at, _) in known.items()}
        units = {name: unit for name, (_, unit) in known.items() if unit}
        headings = {name: header[at].strip() for name, (at, _) in known.items()}
        return cls(path, cells, [line for line, _ in kept], bad_records, units, others, headings, separator)

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    @cached_property
    def bad(self) -> Mask:
        return np.zeros(len(self.lines), bool)

    def place(self, row: int) -> Place:
        return self.path, self.lines[row]

    def refuse(self, rows: Mask, cause: str | Callable[[int], str]) -> None:
        self.bad[self.bad_records.among(rows, cause, self.place)] = True

    def rows(self, keep: Mask) -> Sheet:
        def kept(columns: dict[str, list[str]]) -> dict[str, list[str]]:
            return {name: list(compress(cells, keep)) for name, cells in columns.items()}

        if keep.all():
            return self
        return replace(self, cells=kept(self.cells), others=kept(self.others), lines=list(compress(self.lines, keep)))

    def filled(self, *names: str) -> Mask:
        """The rows with something in any of these columns."""
        return np.array(list(map(any, zip(*(self.cells[name] for name in names), strict=True))), bool)

    def text(self, name: str, *, required: bool = True) -> list[str]:
        column = self.cells.get(name, [""] * len(self.lines))
        if required and not all(column):
            self.refuse(np.array([not cell for cell in column]), f"the `{name}` cell is empty")
        return [unescaped(cell) if cell[:1] == "'" else cell for cell in column]

    def numbers(self, name: str, blank: float | None = None) -> Floats:
        """A column of numbers, 0 in bad rows. Empty cells, and a missing column, are `blank` if that is given."""
        column = self.cells.get(name, [""] * len(self.lines))
        try:
            values = np.fromiter(map(float, column), np.float64, len(column))
        except ValueError:
            values = np.array([self._number(cell, row, blank) for row, cell in enumerate(column)], np.float64)
        if self.separator != "," and (self._has_decimal_commas or self.separator == ";"):
            for row in (row for row, cell in enumerate(column) if _POINTS_OR_THOUSANDS.fullmatch(cell)):
                values[row] = self._grouped_by_points(column[row], row)
        unreadable = ~np.isfinite(values)
        self.refuse(unreadable, lambda row: f"the {name} is {column[row]!r}, not a number")
        return np.where(unreadable, 0, values)

    def _number(self, cell: str, row: int, blank: float | None) -> float:
        if not cell and blank is not None:
            return blank
        if clock := _CLOCK.fullmatch(cell.removesuffix(CLOCK_CELL)):
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
        if timecode := _TIMECODE.fullmatch(cell):
            rate = to_float(self.cells.get("fps", self._no_cells)[row].replace(",", "."))
            if timecode[4] == ";" or not int(timecode[5]) < rate < 1e6:
                cause = "a timecode, hh:mm:ss:ff. That needs an fps column, and must not be drop-frame"
                raise SpanboxError(f"{cell!r} is {cause}", *self.place(row))
            seconds = int(timecode[1]) * 3600 + int(timecode[2]) * 60 + int(timecode[3])
            return (seconds * round(rate) + int(timecode[5])) / rate
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) and not self._has_decimal_commas:
            raise SpanboxError(f"the comma in {cell!r} may mark decimals or thousands; use a point", *self.place(row))
        if thousands := _THOUSANDS.fullmatch(cell):
            cell = cell.replace(thousands[1] or thousands[2] or thousands[3], "")
        return {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}.get(cell.lower(), to_float(cell.replace(",", ".")))

    def _grouped_by_points(self, cell: str, row: int) -> float:
        """`1.100` is eleven hundred beside decimal commas, and a little over one beside decimal points."""
        if cell.count(".") > 1 or (self._has_decimal_commas and not self._has_decimal_points):
            return float(cell.replace(".", ""))
        if self._has_decimal_points and not self._has_decimal_commas:
            return float(cell)
        cause = f"the point in {cell!r} may mark decimals or thousands; write {cell}0 or {cell.replace('.', '')}"
        raise SpanboxError(cause, *self.place(row))

    @cached_property
    def _no_cells(self) -> list[str]:
        return [""] * len(self.lines)

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return self._has_cell(r"-?(\d+,(\d{1,2}|\d{4,})|0,\d+|\d{4,},\d+|\d{1,3}(\.\d{3})+,\d+)")

    @cached_property
    def _has_decimal_points(self) -> bool:
        """Whole numbers never have three zeros for decimals, so a table in which all have three is in decimals."""
        sure = self._has_cell(r"-?(\d+\.(\d{1,2}|\d{4,})|0\.\d+|\d{4,}(\.\d+)?)")
        return sure or not self._has_cell(r"-?\d+(,\d+)?")

    def _has_cell(self, pattern: str) -> bool:
        """Among the columns of numbers."""
        columns = (cells for name, cells in self.cells.items() if name not in _NOT_MEASURES)
        return any(re.search(f"(?m)^(?:{pattern})$", "\n".join(cells)) for cells in columns)

    def times(self, *names: str, stated: bool = False) -> Floats:
        """Columns of numbers, `mm:ss` or `hh:mm:ss.f`, side by side. With `stated`, whole minutes are believed."""
        units = {self.units.get(name) for name in names}
        clocks = [cell for name in names for cell in self.cells[name] if ":" in cell]
        if not stated and "hours:minutes:seconds" not in units and (slip := _typed_as_minutes(clocks)):
            raise SpanboxError(
                f"times such as {slip} are whole minutes: a spreadsheet reads a typed 1:30 as an hour and a half. "
                "Write 0:01:30, or seconds, or format the cells as text. If they are right, give --time-unit seconds",
                self.path,
            )
        return np.column_stack([self.numbers(name) for name in names])


def _typed_as_minutes(clocks: list[str]) -> str | None:
    """A time that a spreadsheet made of a typed `mm:ss`. It takes that for `hh:mm`, unless there is a fraction."""
    typed = [cell.removesuffix(f".000{CLOCK_CELL}") for cell in clocks]
    whole = [cell for cell in typed if re.fullmatch(r"\d+(:\d\d?){1,2}", cell)]
    with_hours = [cell for cell in whole if cell.count(":") == 2]
    slips = [cell for cell in with_hours if cell.strip("0:")]
    if not slips or not all(cell.endswith(":00") for cell in with_hours):
        return None
    past_a_day = any(int(cell.partition(":")[0]) >= 24 for cell in slips)
    alone = len(with_hours) == len(whole) and (len(with_hours) >= 2 or len(whole) == len(typed))
    return slips[0] if past_a_day or alone else None


def _bare(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower().replace("%", "percent"))


def unit_named(text: str) -> str:
    return _UNITS.get(_bare(text), _bare(text))


def _positions(header: Sequence[str], spellings: Spellings) -> dict[str, tuple[int, str]]:
    """Where each known column is, and its unit. Case, spaces and punctuation make no difference."""
    names: dict[str, tuple[int, str]] = {}
    for at, cell in enumerate(header):
        bracket = re.search(r"\((.*?)\)|\[(.*?)\]", cell)
        stated = unit_named(bracket[0]) if bracket else ""
        names.setdefault(_bare(cell.replace(bracket[0], "") if bracket else cell), (at, stated))
    for at, cell in enumerate(header):  # `start_ms`, `Start in minutes`, `startMs`
        ending = re.fullmatch(r"(.+?)(?:[\W_]+in)?(?:[\W_]+|(?<=[a-z])(?=[A-Z]))([A-Za-z]+|%)", cell.strip())
        if ending and (unit := _UNITS.get(_bare(ending[2]))) and not any(_bare(cell) in s for s in spellings.values()):
            names.setdefault(_bare(ending[1]), (at, unit))
    return {
        name: names[spelling]
        for name, usual in spellings.items()
        if (spelling := next((spelling for spelling in usual if spelling in names), None))
    }


def known_columns(header: Sequence[str], spellings: Spellings) -> Set[str]:
    return _positions(header, spellings).keys()
