"""Tables as people save them: any usual separator or a spreadsheet, a title above the header, empty rows."""

import csv
import datetime
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Floats
from spanbox.core.errors import Place, SpanboxError, refuse, some
from spanbox.io.files import kind_of, read_binary, read_text
from spanbox.io.numbers import to_float

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
Spellings = Mapping[str, Sequence[str]]  # each column's usual names, likeliest first, as letters and digits alone
_Rows = Iterator[tuple[int, list[str]]]
_SEPARATORS = ("\t", ";", ",", "|", " ")
_HEADER_SEARCH = 50
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
# Beside a decimal mark, or as a space, a mark of thousands has only one meaning.
_THOUSANDS = re.compile(r"-?\d{1,3}(?:(?:(,)\d{3})+\.\d+|(?:(\.)\d{3})+,\d+|(?:(\s)\d{3})+(?:[.,]\d+)?)")
_CLOCK_CELL = "\0"  # marks what a spreadsheet stored as a time of day
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Sheet:
    """The known columns of a table, as text."""

    path: Path
    cells: dict[str, list[str]]
    lines: list[int]

    @classmethod
    def read(
        cls,
        path: Path,
        spellings: Spellings,
        enough: Callable[[Set[str]], bool],
        wanted: str,
        columns: Sequence[str] | None = None,
    ) -> "Sheet":
        """Find the header that has `enough` columns, or use `columns` for a table without one."""
        seen: list[str] = []
        tables: dict[str, Sheet] = {}
        for name, rows in _readings(path):
            top = list(islice(rows, _HEADER_SEARCH))
            seen = max([seen, *(row for _, row in top[:1])], key=len)
            for index, (_, row) in enumerate(top):
                found = _positions(row if columns is None else columns, spellings)
                if columns is None and enough(found.keys()):
                    tables[name] = cls._of_rows(path, row, found, [*top[index + 1 :], *rows])
                    break
                if columns is not None and len(row) >= len(columns):
                    if not enough(found.keys()):
                        raise SpanboxError(f"--columns must name {wanted}", path)
                    has_header = not any(re.fullmatch(r"[-\d.,:\s]+", row[at]) for at in found.values())
                    tables[name] = cls._of_rows(path, columns, found, [*top[index + 1 if has_header else 0 :], *rows])
                    break
            if tables and kind_of(path) not in SPREADSHEETS:
                break
        if len(filled := [name for name, table in tables.items() if table.lines]) > 1:
            raise SpanboxError(f"the sheets {some(filled)} all hold such a table; keep one, or join them", path)
        if tables:
            return tables[(filled or list(tables))[0]]
        if columns is not None:
            raise SpanboxError(f"no row has the {len(columns)} columns that --columns names", path)
        cause = f"found no header with {wanted}; the first row is {some(seen)}. Without a header, use --columns"
        raise SpanboxError(cause, path)

    @classmethod
    def of_words(cls, path: Path, columns: Sequence[str]) -> "Sheet":
        """A file without a header, of words between white space."""
        rows = list(_split(read_text(path), " ", path))
        for line, row in rows:
            if len(row) != len(columns):
                raise SpanboxError(f"expected `{' '.join(columns)}`, found {' '.join(row)[:80]!r}", path, line)
        cells = {name: [row[at] for _, row in rows] for at, name in enumerate(columns)}
        return cls(path, cells, [line for line, _ in rows])

    @classmethod
    def _of_rows(
        cls, path: Path, header: Sequence[str], found: dict[str, int], rows: list[tuple[int, list[str]]]
    ) -> "Sheet":
        width = len(header)
        rows = [(line, row) for line, row in rows if row != header]  # files joined end to end repeat the header
        for line, row in rows:
            if len(row) != width:
                if any(cell.strip() for cell in row[width:]):
                    raise SpanboxError(f"has {len(row)} values for {width} columns", path, line)
                row += [""] * (width - len(row))
        cells = {name: [row[at].strip() for _, row in rows] for name, at in found.items()}
        return cls(path, cells, [line for line, _ in rows])

    def __contains__(self, name: str) -> bool:
        return name in self.cells

    def place(self, row: int) -> Place:
        return self.path, self.lines[row]

    def rows(self, keep: Iterable[int]) -> "Sheet":
        kept = list(keep)
        cells = {name: [column[row] for row in kept] for name, column in self.cells.items()}
        return Sheet(self.path, cells, [self.lines[row] for row in kept])

    def text(self, name: str, *, required: bool = True) -> list[str]:
        column = self.cells.get(name, [""] * len(self.lines))
        if required and not all(column):
            raise SpanboxError(f"the `{name}` cell is empty", *self.place(column.index("")))
        return [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in column]

    def numbers(self, name: str, blank: float | None = None) -> Floats:
        """A column of numbers. Empty cells, and a missing column, are `blank` if that is given."""
        column = self.cells.get(name, [""] * len(self.lines))
        try:
            values = np.fromiter(map(float, column), np.float64, len(column))
        except ValueError:
            values = np.array([self._number(cell, row, blank) for row, cell in enumerate(column)], np.float64)
        refuse(~np.isfinite(values), lambda row: f"the {name} is {column[row]!r}, not a number", self.place)
        return values

    def _number(self, cell: str, row: int, blank: float | None) -> float:
        if not cell and blank is not None:
            return blank
        if clock := _CLOCK.fullmatch(cell.removesuffix(_CLOCK_CELL)):
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) and not self._has_decimal_commas:
            raise SpanboxError(f"the comma in {cell!r} may mark decimals or thousands; use a point", *self.place(row))
        if thousands := _THOUSANDS.fullmatch(cell):
            cell = cell.replace(thousands[1] or thousands[2] or thousands[3], "")
        return {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}.get(cell.lower(), to_float(cell.replace(",", ".")))

    @cached_property
    def _has_decimal_commas(self) -> bool:
        sure = re.compile(r"-?(\d+,(\d{1,2}|\d{4,})|0,\d+|\d{4,},\d+)")
        return any(sure.fullmatch(cell) for column in self.cells.values() for cell in column)

    def times(self, *names: str) -> Floats:
        """Columns of seconds, `mm:ss` or `hh:mm:ss.f`, side by side."""
        clocks = [cell for name in names for cell in self.cells[name] if cell.endswith(_CLOCK_CELL)]
        if clocks and all(cell.endswith(f":00.000{_CLOCK_CELL}") for cell in clocks):
            raise SpanboxError(
                "every time is a whole number of minutes: a spreadsheet reads a typed 1:30 as an hour and a half. "
                "Write 0:01:30, or seconds, or format the cells as text",
                self.path,
            )
        return np.column_stack([self.numbers(name) for name in names])


def _positions(header: Sequence[str], spellings: Spellings) -> dict[str, int]:
    """Where each known column is. A unit in brackets, case, spaces and punctuation make no difference."""
    bare = [re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", cell.lower()) for cell in header]
    found = {}
    for name, usual in spellings.items():
        if spelling := next((spelling for spelling in usual if spelling in bare), None):
            found[name] = bare.index(spelling)
    return found


def _readings(path: Path) -> Iterator[tuple[str, _Rows]]:
    """The rows that are not empty, for each separator or for each sheet of a workbook."""
    if kind_of(path) not in SPREADSHEETS:
        text = read_text(path)
        yield from ((mark, _split(text, mark, path)) for mark in _SEPARATORS if mark in text[:65536])
        return
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(read_binary(path)))
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names]
    except CalamineError as error:
        raise SpanboxError(f"is not a readable spreadsheet ({error})", path) from error
    for sheet in sheets:
        rows = enumerate(sheet.to_python(skip_empty_area=False), 1)
        yield sheet.name, ((line, cells) for line, row in rows if any(cells := list(map(_cell_text, row))))


def _split(text: str, separator: str, path: Path) -> _Rows:
    if separator == " ":
        yield from ((number, words) for number, line in enumerate(text.splitlines(), 1) if (words := line.split()))
        return
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        yield from ((reader.line_num, row) for row in reader if any(row) and not "".join(row).isspace())
    except csv.Error as error:
        raise SpanboxError(f"{error}; is a quote left open?", path, reader.line_num) from error


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        return f"{minutes:.0f}:{seconds:06.3f}{_CLOCK_CELL}"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def csv_text(columns: Mapping[str, Sequence[object]]) -> bytes:
    """A table whose text stays text: a spreadsheet would run a cell that starts like a formula."""
    safe = [[f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in cells] for cells in columns.values()]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([list(columns), *zip(*safe, strict=True)])
    return text.getvalue().encode()
