"""BORIS's exports: aggregated events with a start and a stop, or tabular events with a row for each of those."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Place, SpanboxError, require
from spanbox.formats.drawings.reading import Drawings, items_of, label_files
from spanbox.formats.drawings.shape import Shape, finite
from spanbox.formats.drawings.videos import recording_id, with_videos
from spanbox.formats.records import ReadJob
from spanbox.io.files import file_start, kind_of
from spanbox.io.names import base_name
from spanbox.io.numbers import to_float, typed_value
from spanbox.io.rows import SPREADSHEETS, readings
from spanbox.media.durations import LENGTH_LIMIT

_ID, _OFFSET, _START, _STOP = "Observation id", "Time offset (s)", "Start (s)", "Stop (s)"
# What the versions of BORIS call each thing.
_MEDIA = ("Media file name", "Media file path", "Media file")
_LENGTH = ("Media duration (s)", "Total length")
_RATE = ("FPS", "FPS (frame/s)")
_STATUS = ("Status", "Behavior type")
_SPLIT = ("Split", "Subset")  # an independent variable of the user's
_USED = {_ID, _OFFSET, _START, _STOP, "Time", "Behavior", "Duration (s)", "Source"}
_USED |= {*_MEDIA, *_LENGTH, *_RATE, *_STATUS, *_SPLIT}
_HEADINGS = {heading.lower(): heading for heading in (*_USED, "Subject")}
_NOTHING = ("", "NA", "NaN", "nan", "Not found", "Not defined", "No focal subject")
_Row = dict[str, str]


@dataclass
class _Observation:
    file: str
    place: Place  # of its first event
    first: _Row
    media: dict[str, None] = field(default_factory=dict)  # those that its events name
    spans: list[Shape] = field(default_factory=list)


def is_label_file(path: str) -> bool:
    if kind_of(path) not in SPREADSHEETS and _ID.lower().encode() not in file_start(path).lower():
        return False
    with suppress(SpanboxError):  # the reader of tables says what is wrong with it
        for _, rows in readings(Path(path)):
            top = [_headings(cells) for _, cells in islice(rows, 200)]
            if any(_ID in cells for cells in top) and any(map(_is_header, top)):
                return True
    return False


def recognise_folder(folder: Path) -> bool:
    tables = (file for file in sorted(folder.glob("[!.~]*")) if kind_of(file) in (".csv", ".tsv", *SPREADSHEETS))
    return any(is_label_file(str(file)) for file in islice(tables, 3) if file.is_file())


def _headings(cells: list[str]) -> list[str]:
    """With those that are known spelt as BORIS spells them."""
    return [_HEADINGS.get(cell.strip().lower(), cell.strip()) for cell in cells]


def _is_header(cells: list[str]) -> bool:
    has_times = {_START, _STOP} <= set(cells) or ("Time" in cells and not set(cells).isdisjoint(_STATUS))
    return has_times and "Behavior" in cells


def read(path: Path, job: ReadJob) -> Dataset:
    files, drawings = label_files(path, "boris"), Drawings(job)
    observations: dict[tuple[str, str], _Observation] = {}
    for file in files:
        started: dict[tuple[str, ...], Shape] = {}
        for place, row in _events(file):
            own = observations.setdefault((file, row.get(_ID, "")), _Observation(file, place, row))
            own.media |= dict.fromkeys(filter(None, [_cell(row, _MEDIA)]))
            with drawings.record(*place):
                own.spans += _span(row, place, started)
        for span in started.values():
            job.bad.add(f"{span.label!r} starts and never stops", *span.place)
    rows: list[dict[str, Any]] = []
    origins = []
    for own in observations.values():
        videos, starts = _videos(own, drawings)
        for span in own.spans:
            at = max(bisect_right(starts, span.numbers[0]) - 1, 0)
            span.numbers = [round(time - starts[at], 6) for time in span.numbers]
            drawings.add_each(len(rows) + at, [span])
        rows += videos
        origins += [own.file] * len(videos)
    uses = Counter(row["id"] for row in rows)
    for video in [row for row in rows if uses[row["id"]] > 1 and row["id"] != row["extra"][_ID]]:
        drawings.count("videos with several observations, kept apart by the observation's id", video["name"])
        video["id"] = f"{video['id']} ({video['extra'][_ID]})"
    return with_videos(drawings.dataset(items_of(rows, 1), files), origins, path, job)


def _events(file: str) -> Iterator[tuple[Place, _Row]]:
    """Older tabular exports state the observation above the header, a name and a value on each line."""
    is_read = False
    for sheet, rows in readings(Path(file)):
        above: _Row = {}
        header = None
        for line, cells in rows:
            if header and _headings(cells) != header:
                where = f"{sheet}, line {line}" if kind_of(file) in SPREADSHEETS else line
                yield (file, where), above | dict(zip(header, map(str.strip, cells), strict=False))
            elif _is_header(_headings(cells)):
                header, is_read = _headings(cells), True
            elif len(cells) > 1 and cells[0] != "variable":
                name = _headings(cells)[0]
                is_another_file = name.startswith("Player #") and name in above
                above[name] = f"{above[name]};{cells[1]}" if is_another_file else cells[1]
        if is_read and kind_of(file) not in SPREADSHEETS:
            return
    if not is_read:
        raise SpanboxError(f"is no export of BORIS: no header has Behavior, and {_START} and {_STOP} or Time", file)


def _cell(row: _Row, headings: tuple[str, ...]) -> str:
    return next((row[heading] for heading in headings if row.get(heading, "") not in _NOTHING), "")


def _seconds(*cells: str) -> list[float]:
    return finite(to_float(cell.replace(",", ".")) for cell in cells)


def _span(row: _Row, place: Place, started: dict[tuple[str, ...], Shape]) -> list[Shape]:
    """The span that this row completes, if any. `started` holds the states that have not stopped yet."""
    said = {name: cell for name, cell in row.items() if name and cell not in _NOTHING}
    fields = {name: typed_value(cell) for name, cell in said.items() if name not in _USED and "Player #" not in name}
    span = Shape("box", row.get("Behavior", ""), fields=fields, place=place)
    require(span.label, "the event has no behaviour")
    status = _cell(row, _STATUS).upper()
    if _START in row:
        span.numbers = _seconds(row[_START], row.get(_START if status == "POINT" else _STOP, ""))
        return [span]
    span.numbers = _seconds(row.get("Time", "")) * 2
    modifiers = (cell for name, cell in row.items() if name.startswith("Modifier"))
    key = (row.get(_ID, ""), row.get("Subject", ""), span.label, *modifiers)
    require(status in ("START", "STOP", "POINT"), f"the event is {status!r}, not START, STOP or POINT")
    if status == "START":
        require(key not in started, f"{span.label!r} starts again before it stops")
        started[key] = span
        return []
    if status == "STOP":
        require(key in started, f"{span.label!r} stops without a start")
        start = started.pop(key)
        changed = {f"{name} stop": value for name, value in fields.items() if value != start.fields.get(name)}
        span.numbers[0], span.fields = start.numbers[0], start.fields | changed
    return [span]


def _videos(own: _Observation, drawings: Drawings) -> tuple[list[dict[str, Any]], list[float]]:
    """An observation plays its files one after the other. Each is an item, which starts at a time on its clock."""
    row, id_ = own.first, own.first.get(_ID, "")

    def of_first_player(cell: str) -> list[str]:
        return list(filter(None, cell.partition("|")[0].removeprefix("player #1:").split(";")))

    def numbers(headings: tuple[str, ...]) -> list[float]:
        cells = of_first_player(_cell(row, headings))
        values = [0 if cell.strip() in _NOTHING else to_float(cell.replace(",", ".")) for cell in cells]
        with drawings.record(*own.place):
            heading = next((name for name in headings if row.get(name, "") not in _NOTHING), "")
            require(all(0 <= value < LENGTH_LIMIT for value in values), f"`{heading}` cannot be {row.get(heading)!r}")
        return [value if 0 < value < LENGTH_LIMIT else 0 for value in values] or [0]

    names = of_first_player(_cell(row, ("Source", "Player #1"))) or list(own.media) or [id_]
    lengths, rates, offset = numbers(_LENGTH), numbers(_RATE), 0.0
    with drawings.record(own.file, f"the time offset of {id_!r}"):
        (offset,) = _seconds(_cell(row, (_OFFSET,)) or "0")
    if offset:
        drawings.count("observations whose time offset was taken off their times", id_)
    if len(names) > 1 and (len(lengths) != len(names) or not all(lengths)):
        text = "observations of several files whose lengths the export lacks, each read as one video under its id"
        drawings.count(text, id_)
        names = [id_]
    videos = [
        {"id": id_ if name == id_ else recording_id(name), "name": name if name == id_ else base_name(name)}
        | {"size": [length], "fps": rates[min(at, len(rates) - 1)], "extra": {_ID: id_}}
        | {"split": _cell(row, _SPLIT)}
        for at, (name, length) in enumerate(zip(names, lengths, strict=False))
    ]
    return videos, list(accumulate(lengths[: len(videos) - 1], initial=offset))
