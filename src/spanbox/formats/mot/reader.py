"""Read MOTChallenge's truth, detections and trackers' results."""

import io
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, distinct, objects, owners
from spanbox.core.dataset import UNNAMED_CLASS, Dataset, Items, Unaligned
from spanbox.core.errors import Note, Place, SpanboxError, some
from spanbox.core.frames import FRAME_LIMIT
from spanbox.core.regions import NO_TRACK, Regions
from spanbox.formats.mot.layout import CLASS_LIST, INFO, read_info, sequences_in, unsheeted
from spanbox.formats.records import CLASS_LIMIT, ReadJob, flags
from spanbox.io.class_list import read_class_list
from spanbox.io.files import read_utf8
from spanbox.io.numbers import parse_numbers
from spanbox.media.locate import locate

_NAMES = """pedestrian person_on_vehicle car bicycle motorbike non_mot_vehicle static_person distractor occluder
    occluder_on_ground occluder_full reflection crowd"""
CLASSES = dict(enumerate(_NAMES.split(), 1))  # since MOT16
_AS_SPACES_AND_LINES = bytes.maketrans(b",\r", b" \n")
_COLUMNS = 10
_ABSENT = -1  # also stands in for the columns that a line leaves out


def read(path: Path, job: ReadJob) -> Dataset:
    sequences = sequences_in(path, detections=job.detections)
    tables, lines = zip(*(_read_table(sequence.file, job) for sequence in sequences), strict=True)
    table, line, item = np.vstack(tables), np.concatenate(lines), owners(list(map(len, tables)))
    infos = [sequence.beside(INFO) for sequence in sequences]
    width, height, frames, fps, sample_rate = np.array(list(map(read_info, infos))).T

    def place(row: int) -> Place:
        return sequences[item[row]].file, int(line[row])

    frame, track, confidence = (table[:, column].copy() for column in (0, 1, 6))
    if frame.all():
        frame -= 1
    else:
        job.notes.append(Note("there is a frame 0, so the frames are counted from 0 and not from 1"))
    length = np.where(frames > 0, frames, FRAME_LIMIT)[item]
    bad = job.bad.among(frame >= length, lambda row: f"the frame is past the seqLength of {length[row]:g}", place)

    # In the truth the seventh column is a flag: 0 for a box that does not count.
    are_flags = np.isin(confidence, (0, 1, _ABSENT)).all()
    is_truth = not job.detections and are_flags and (track >= 0).all()
    has_class = _has_classes(table)
    class_lists = {file for sequence in sequences if (file := sequence.beside(CLASS_LIST))}
    numbers = np.where(has_class, table[:, 7], _ABSENT).astype(np.int64)
    label, classes, class_ids = _classes(numbers, sorted(class_lists), job, is_truth=bool(is_truth))
    columns: dict[str, Any] = {"frame": frame, "track": track.clip(NO_TRACK) if (track >= 0).any() else None}
    if is_truth:
        are_others = (numbers > 1) & (classes[:1] == (CLASSES[1],) and not class_lists and not job.classes)
        columns["difficult"] = flags((confidence == 0) | are_others)
    else:
        columns["score"] = np.ones(len(table)) if (confidence == _ABSENT).all() else confidence
    if job.details and has_class and (table[:, 8] != _ABSENT).any():
        shares, share = np.unique(table[:, 8], return_inverse=True)
        columns["extra"] = objects({"visibility": value} for value in shares.tolist())[share]
    elif job.details and not has_class and (unread := int((table[:, 7:] != _ABSENT).any(1).sum())):
        job.notes.append(Note("boxes with a position in the world, which is not read", unread))

    # The 1 comes off last, so that each side's length keeps the very bits that it has in other tools.
    low, high = table[:, 2:4] - 1, table[:, 2:4] + table[:, 4:6] - 1
    regions = job.usable(Regions(item, label, low, high, **columns), place, bad)
    names = [sequence.name for sequence in sequences]
    known: dict[str, Any] = {"size": np.column_stack([width, height]), "frames": frames, "fps": fps}
    known |= {"split": objects(s.split for s in sequences), "sample_rate": sample_rate if sample_rate.any() else None}
    if job.media:
        known["path"] = locate(names, path, job.media, videos=True)
    items = Items.of(names, 2, kind="video", **known)
    sources = tuple(str(file) for file in (*(s.file for s in sequences), *infos, *class_lists) if file)
    is_unnamed = path.is_file() and not sequences[0].folder
    dataset = Dataset(items, classes, regions, class_ids, "mot", sources=sources, is_unnamed=is_unnamed)
    return replace(dataset, unaligned=Unaligned("xywh", offset=-1)) if job.detections else dataset


def _read_table(file: Path, job: ReadJob) -> tuple[Floats, Ints]:
    """Ten numbers for each good line, and the number of that line."""
    data = unsheeted(read_utf8(file))
    table, rows, counts = _numbers(data.replace(b"\r\n", b"\n").translate(_AS_SPACES_AND_LINES))
    among = partial(job.bad.among, place=lambda row: (file, int(rows[row]) + 1))

    is_header: Mask = (rows == 0) & data[:6].lower().lstrip(b"# ").startswith(b"fram")
    usual = np.bincount(counts, minlength=1).argmax()  # an empty cell would move the later ones
    malformed = (counts < 6) | (counts > _COLUMNS + 1) | (counts != usual) | ~np.isfinite(table).all(1)
    expected = f"expected {np.clip(usual, 6, _COLUMNS)} numbers, starting with frame, id, left, top, width, height"
    bad = is_header | among(malformed & ~is_header, expected)
    table[bad] = 0
    frame, track = table[:, 0], table[:, 1]
    is_whole = (frame == np.rint(frame)) & (track == np.rint(track))
    in_range = (frame >= 0) & (frame < FRAME_LIMIT) & (np.abs(track) < 2**53)
    bad |= among(~(is_whole & in_range), "the frame and the id must be whole numbers, and the frame not negative")
    return (table[~bad], rows[~bad] + 1) if bad.any() else (table, rows + 1)


def _numbers(text: bytes) -> tuple[Floats, Ints, Ints]:
    """For each line that is not blank: its first ten numbers, its row in the text, and how many words it has."""
    lines = text.rstrip().count(b"\n") + 1
    with suppress(ValueError):  # NumPy is quick with the long decimals that trackers write, but stops at any flaw
        if text.strip() and len(plain := np.loadtxt(io.BytesIO(text), comments=None, ndmin=2)) == lines:
            table = np.full((lines, _COLUMNS), float(_ABSENT))
            table[:, : plain.shape[1]] = plain[:, :_COLUMNS]
            return table, np.arange(lines), np.full(lines, plain.shape[1])
    words = parse_numbers(text)
    rows = np.flatnonzero(words.counts)
    table = replace(words, values=np.append(words.values, np.zeros(_COLUMNS))).table(rows, _COLUMNS)
    table[np.arange(_COLUMNS) >= words.counts[rows, None]] = _ABSENT
    return table, rows, words.counts[rows]


def _has_classes(table: Floats) -> bool:
    """Since MOT16 the eighth column is a class. In MOT15 the last three are a position in the world."""
    number = table[:, 7]
    are_classes = (number >= 0) & (number < CLASS_LIMIT) & (number == np.rint(number)) & (table[:, 9] == _ABSENT)
    return bool(len(table) and are_classes.all())


def _classes(
    numbers: Ints, lists: list[Path], job: ReadJob, *, is_truth: bool
) -> tuple[Ints, tuple[str, ...], tuple[int, ...] | None]:
    """Each box's label, the classes' names, and their numbers. CVAT lists the names in `labels.txt`."""
    used = distinct(numbers).tolist()
    unnamed = np.zeros(len(numbers), np.int64), (UNNAMED_CLASS,), None
    if used in ([], [_ABSENT]):
        return unnamed
    if is_truth and job.classes:
        lists = [Path(job.classes)]
    if lists:
        names, *others = (read_class_list(file, used=used) for file in lists)
        if any(other != names for other in others):
            raise SpanboxError(f"the sequences' {CLASS_LIST} differ; name one list with --classes", lists[0])
        if unknown := sorted(set(used) - names.keys()):
            raise SpanboxError(f"has no name for the class numbers {some(unknown)}", lists[0])
    elif is_truth and used[0] == 1 and used[-1] in CLASSES:
        names = {number: CLASSES[number] for number in used}
    elif len(used) == 1:
        return unnamed
    else:
        names = {number: str(number) for number in used}
    ids = sorted(names)
    return np.searchsorted(ids, numbers), tuple(names[number] for number in ids), tuple(ids)
