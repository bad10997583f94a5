"""SSN's proposal lists. A record is `# index`, id, units, fps, the truths' count and rows, the proposals' likewise."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, owners, ranges
from spanbox.core.dataset import Dataset, Items, Unit
from spanbox.core.errors import Note, Place, SpanboxError, StrPath, refuse
from spanbox.core.notebook import Tabular
from spanbox.core.regions import Regions
from spanbox.core.results import counted
from spanbox.formats.records import CLASS_LIMIT, ReadJob
from spanbox.io.class_list import read_class_list
from spanbox.io.files import as_text, read_utf8
from spanbox.io.numbers import NumberLines, Printed, format_rows, parse_numbers

DECIMALS = 4
_VALUE_LIMIT = 1e11
_FRAMES_WITH_FPS = (
    "an fps other than 1 means seconds, but the units and all times are whole numbers, and look like frames. "
    "For frames write 1 as the fps; for seconds write the units with a decimal point"
)
_TRUTH_ROW = "class start end"
_PROPOSAL_ROW = "class max_iou max_overlap start end"


@dataclass(frozen=True, eq=False)
class ProposalList(Tabular):
    """Videos with their truths and proposals, in each video's own unit. A label is the class number; 0 is none."""

    ids: tuple[str, ...]
    units: Floats  # each video's length: 1 if normalised, else its frames or seconds
    fps: Floats  # 1 unless the unit is seconds
    truths: Regions
    proposals: Regions
    names: tuple[str, ...] | None = None  # of the classes from 1, where they are known
    source: str | None = None
    notes: tuple[Note, ...] = ()

    def __repr__(self) -> str:
        return f"ProposalList({self.summary})"

    def __bool__(self) -> bool:
        return True  # also without proposals

    def flat_columns(self) -> dict[str, Any]:
        """A row for each proposal."""
        return self.as_dataset(self.proposals).flat_columns()

    @property
    def summary(self) -> str:
        return counted({"videos": len(self.ids), "truths": len(self.truths), "proposals": len(self.proposals)})

    @property
    def normalized(self) -> Mask:
        """Which videos have normalised times."""
        return np.equal(self.units, 1) & ~self.in_seconds

    @property
    def in_seconds(self) -> Mask:
        return np.not_equal(self.fps, 1)

    @property
    def in_frames(self) -> Mask:
        return ~self.normalized & ~self.in_seconds

    @property
    def frame_counts(self) -> Floats:
        """As SSN reads them, or 0 where the times are normalised."""
        return np.where(self.normalized, 0, np.trunc(self.units * self.fps))

    def keep_videos(self, keep: Mask) -> ProposalList:
        position = np.cumsum(keep) - 1
        truths, proposals = (regions[keep[regions.item]] for regions in (self.truths, self.proposals))
        return replace(
            self,
            ids=tuple(self.ids[row] for row in np.flatnonzero(keep)),
            units=self.units[keep],
            fps=self.fps[keep],
            truths=replace(truths, item=position[truths.item]),
            proposals=replace(proposals, item=position[proposals.item]),
        )

    def as_dataset(self, regions: Regions) -> Dataset:
        """The truths or the proposals as a data set, still in the list's units."""
        highest = int(max(self.truths.label.max(initial=0), self.proposals.label.max(initial=0)))
        names = self.names or ()
        classes = ("background", *names, *map(str, range(len(names) + 1, highest + 1)))
        items = Items.of(self.ids, 1, size=self.units, frames=self.frame_counts, fps=self.fps * self.in_seconds)
        sources = (self.source,) if self.source else ()
        unit: Unit = "natural" if self.in_seconds.all() else "listed"
        dataset = Dataset(items, classes, regions, numbering="ssn", format="ssn", sources=sources, unit=unit)
        return dataset.keep_classes((np.arange(len(classes)) > 0) | (dataset.regions_per_class() > 0))


def names_path(path: StrPath) -> Path:
    """Where a list's class names are kept, since the list has only numbers."""
    return Path(f"{path}.classes.txt")


def read_list(path: StrPath, classes: StrPath | None = None) -> ProposalList:
    data = read_utf8(path)
    lines = parse_numbers(data.replace(b"\r", b"\n") if b"\n" not in data[:4096] else data)
    filled = np.flatnonzero(lines.counts)
    ids, heads = _walk(lines, filled, path)
    start, truth_count, proposal_count = heads.T
    units = lines.table(filled[start + 2], 1)[:, 0]
    fps = lines.table(filled[start + 3], 1)[:, 0]
    for offset, valid, limit, what in ((2, units >= 0, _VALUE_LIMIT, "units"), (3, fps >= 1e-4, 1e6, "fps")):
        rows = filled[start + offset]
        bad = ~valid | (lines.counts[rows] != 1) | ~(lines.table(rows, 1)[:, 0] < limit)
        if bad.any():
            raise SpanboxError(f"expected the video's {what}, a positive number", path, int(rows[bad.argmax()]) + 1)
    truths = _rows(lines, filled[ranges(start + 5, truth_count)], truth_count, _TRUTH_ROW, path)
    proposals = _rows(
        lines, filled[ranges(start + 6 + truth_count, proposal_count)], proposal_count, _PROPOSAL_ROW, path
    )
    if classes is None and names_path(path).is_file():
        classes = names_path(path)
    names = None if classes is None else tuple(read_class_list(classes).values())
    listed = ProposalList(tuple(ids), units, fps, truths, proposals, names, str(path))
    whole = all(lines.line(row).isdigit() for row in filled[start + 2][fps > 5])
    return replace(listed, notes=(Note(_FRAMES_WITH_FPS, fault=True),)) if whole and _counts_frames(listed) else listed


def _counts_frames(listed: ProposalList) -> bool:
    """A frame rate means seconds, but some tools write it beside frame numbers. Real times have fractions."""
    if not (listed.fps > 5).all() or np.median(listed.units / listed.fps) < 4:
        return False
    return len(listed.truths) > 0 and not any((part.corners % 1).any() for part in (listed.truths, listed.proposals))


def _walk(lines: NumberLines, filled: Ints, path: StrPath) -> tuple[list[str], Ints]:
    """Each record's id, and its first line among those that are not blank with its two counts."""
    widths = lines.counts[filled]
    # Rows of a kind lie in one run of lines of equal width, so a run's end shows a wrong count at once.
    changes = np.append(np.flatnonzero(np.diff(widths)) + 1, len(widths))
    # The loop below reads single values, which a memoryview gives several times as fast as an array.
    run_end = np.repeat(changes, np.diff(changes, prepend=0)).data
    words, row, first, total = widths.data, filled.data, lines.first.data, len(filled)
    values: Any = lines.values.data

    def fail(at: int, expected: str) -> SpanboxError:
        if at >= len(filled):
            return SpanboxError(f"the file is cut off; expected {expected}", path, len(lines.line_ends))
        found = lines.line(filled[at])[:60].decode(errors="replace")
        return SpanboxError(f"expected {expected}, found {found!r}", path, int(filled[at]) + 1)

    def rows_after(at: int, kind: str, shape: str, width: int) -> int:
        value = values[first[row[at]]] if at < total else -1.0
        if not (value >= 0 and value.is_integer() and words[at] == 1):
            raise fail(at, f"the number of {kind} of {ids[-1]}")
        present = run_end[at + 1] - at - 1 if at + 1 < total and words[at + 1] == width else 0
        if present < value:
            raise fail(at + 1 + present, f"row {present + 1} of the {value:.0f} {kind} of {ids[-1]} (`{shape}`)")
        if present > value:
            raise fail(at + 1 + int(value), f"no more than the {value:.0f} {kind} that {ids[-1]} declares")
        return present

    ids: list[str] = []
    heads, at = [], 0
    while at < total or not ids:
        if at >= total or not lines.line(row[at]).startswith(b"#"):
            raise fail(at, "a record that starts with `# index`")
        if at + 1 >= total:
            raise fail(at + 1, "a video id")
        ids.append(as_text(lines.line(row[at + 1]), path, row[at + 1] + 1))
        truths = rows_after(at + 4, "truths", _TRUTH_ROW, 3)
        proposals = rows_after(at + 5 + truths, "proposals", _PROPOSAL_ROW, 5)
        heads.append((at, truths, proposals))
        at += 6 + truths + proposals
    return ids, np.array(heads, np.int64)


def _rows(lines: NumberLines, rows: Ints, counts: Ints, shape: str, path: StrPath) -> Regions:
    table = lines.table(rows, len(shape.split()))

    def place(row: int) -> Place:
        return path, int(rows[row]) + 1

    def cause(row: int) -> str:
        return f"expected the numbers `{shape}`, found {lines.line(rows[row])[:60].decode(errors='replace')!r}"

    if len(table) and not -_VALUE_LIMIT < table.min() <= table.max() < _VALUE_LIMIT:
        refuse(~(np.abs(table) < _VALUE_LIMIT).all(1), cause, place)
    label = table[:, 0].astype(np.int64)
    bad_class = (label != table[:, 0]) | (label < 0) | (label > CLASS_LIMIT)
    refuse(bad_class, f"the class must be a whole number from 0 to {CLASS_LIMIT:,}", place)
    stored = {"iou": table[:, 1], "overlap": table[:, 2]} if shape == _PROPOSAL_ROW else {}
    return Regions.from_corners(owners(counts), label, table[:, -2:], **stored)


def recognise(start: bytes, path: Path) -> bool:
    return bool(re.match(rb"#\s*\d+\s*[\r\n]", start))


def read(path: Path, job: ReadJob) -> Dataset:
    """A list's truths, or its proposals where detections are asked for."""
    listed = read_list(path, job.classes)
    if listed.notes:
        raise SpanboxError(listed.notes[0].text, path)
    return listed.as_dataset(listed.proposals if job.detections else listed.truths)


def list_text(listed: ProposalList) -> bytes:
    truths, truth_counts = _row_texts(listed.truths, listed)
    proposals, proposal_counts = _row_texts(listed.proposals, listed)
    units = [
        f"{value:.{DECIMALS}f}" if seconds and round(value, DECIMALS) == value else _shortest(value)
        for value, seconds in zip(listed.units.tolist(), listed.in_seconds.tolist(), strict=True)
    ]
    parts = []
    for row, (id_, fps) in enumerate(zip(listed.ids, listed.fps.tolist(), strict=True)):
        if not id_.strip() or "\n" in id_:
            raise SpanboxError(f"the video id {id_!r} cannot stand on a line of its own")
        head = f"# {row + 1}\n{id_}\n{units[row]}\n{_shortest(fps)}\n{truth_counts[row]}\n"
        parts += [head.encode(), truths[row], b"%d\n" % proposal_counts[row], proposals[row]]
    return b"".join(parts)


def _shortest(value: float) -> str:
    return repr(value).removesuffix(".0")


def _row_texts(regions: Regions, listed: ProposalList) -> tuple[list[bytes], list[int]]:
    regions, starts = regions.by_item(len(listed.ids))
    in_frames = listed.in_frames[regions.item]
    columns = [Printed(regions.label)]
    columns += [Printed(values, DECIMALS) for values in (regions.iou, regions.overlap) if values is not None]
    for times in (regions.low[:, 0], regions.high[:, 0]):
        whole = in_frames & (times == np.trunc(times))
        columns.append(Printed(times) if whole.all() else Printed(times, DECIMALS, whole))
    return format_rows(columns, starts), np.diff(starts).tolist()
