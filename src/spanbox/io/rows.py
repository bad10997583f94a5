"""The rows of a table as text: from any usual separator, or from each sheet of a workbook."""

import csv
import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from spanbox.core.errors import SpanboxError
from spanbox.io.files import SIZE_LIMIT, kind_of, read_binary, read_text

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
CELL_LIMIT = 20_000_000  # of a sheet, from A1 to its last filled row and column
CLOCK_CELL = "\0"  # marks what a spreadsheet stored as a time of day
Rows = Iterator[tuple[int, list[str]]]  # each row's line, and its cells
_SEPARATORS = ("\t", ";", ",", "|", " ")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def readings(path: Path) -> Iterator[tuple[str, Rows]]:
    """The rows that are not empty, for each separator or for each sheet of a workbook."""
    if kind_of(path) not in SPREADSHEETS:
        text = read_text(path)
        yield from ((mark, split_rows(text, mark, path)) for mark in _SEPARATORS if mark in text[:65536])
        return
    from python_calamine import CalamineError, CalamineWorkbook

    data = io.BytesIO(read_binary(path))
    try:
        _refuse_vast_sheets(data, path)
        data.seek(0)
        workbook = CalamineWorkbook.from_filelike(data)
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            rows = enumerate(sheet.iter_rows() if sheet.height else (), 1)
            yield name, ((line, list(map(_cell_text, row))) for line, row in rows if row.count("") < len(row))
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise SpanboxError(f"is not a readable spreadsheet ({error})", path) from error


def _refuse_vast_sheets(data: io.BytesIO, path: Path) -> None:
    """The library sets memory aside for every cell up to the last, so one stray cell can ask for gigabytes."""
    if not zipfile.is_zipfile(data):
        return
    with zipfile.ZipFile(data) as archive:
        for entry in archive.infolist():
            if entry.file_size > SIZE_LIMIT:
                raise SpanboxError(f"is larger than the limit of {SIZE_LIMIT >> 30} GiB", path)
            if "worksheets/" not in entry.filename:
                continue
            if cells := re.findall(rb'[<:]c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>/]*>', archive.read(entry)):
                letters = max({column for column, _ in cells}, key=lambda column: (len(column), column))
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
                height = int(cells[-1][1])
                if width * height > CELL_LIMIT:
                    cause = f"a sheet reaches {letters.decode()}{height}, past the limit of {CELL_LIMIT:,} cells"
                    raise SpanboxError(f"{cause}; is a stray cell filled there?", path)


def split_rows(text: str, separator: str, path: Path) -> Rows:
    if separator == " ":
        yield from ((number, words) for number, line in enumerate(text.splitlines(), 1) if (words := line.split()))
        return
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    last_line = 0
    try:
        for row in reader:
            if reader.line_num > last_line + 1 and _holds_rows(row, separator):
                raise SpanboxError("a cell holds the rows below it; is a quote left open?", path, last_line + 1)
            if any(row) and not "".join(row).isspace():
                yield last_line + 1, row
            last_line = reader.line_num
    except csv.Error as error:
        raise SpanboxError(f"{error}; is a quote left open?", path, last_line + 1) from error


def _holds_rows(row: list[str], separator: str) -> bool:
    """A cell may have several lines, but not one with the separators of a whole row and a number between them."""
    lines = (line.split(separator) for cell in row for line in cell.splitlines()[1:])
    return any(
        len(cells) >= max(min(len(row), 4), 3) and any(re.fullmatch(r"[\d.:, -]+", c) for c in cells) for cells in lines
    )


def _cell_text(value: object) -> str:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}{CLOCK_CELL}"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def csv_text(columns: Mapping[str, Sequence[object]]) -> bytes:
    """A table whose text stays text: a spreadsheet would run a cell that starts like a formula."""
    safe = [
        [f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in (name, *cells)]
        for name, cells in columns.items()
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*safe, strict=True))
    return text.getvalue().encode()


def unescaped(cell: str) -> str:
    """Undo what `csv_text` does to a cell that starts like a formula."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
