"""Audacity's labels: a file for each recording, of `start end label` between tabs."""

import re
from pathlib import Path

from spanbox.core.dataset import Dataset
from spanbox.core.errors import Note, require
from spanbox.formats.drawings.reading import Drawings, items_of, label_files
from spanbox.formats.drawings.shape import Shape, finite
from spanbox.formats.drawings.videos import file_names, recording_id, with_videos, write_videos
from spanbox.formats.drawings.writing import shapes_by_item
from spanbox.formats.records import ReadJob
from spanbox.io.files import bare_name, file_start, kind_of, read_text
from spanbox.io.numbers import to_float

_FREQUENCIES = ("low_frequency", "high_frequency")  # on a line of their own, after a backslash
_TIME = rb' *"?-?\d+([.,]\d+)?([eE][-+]?\d+)?"? *'
_LABEL = re.compile(rb"%s\t%s(\t[^\t]*)?\t*" % (_TIME, _TIME))
_QUOTED = re.compile(r'^"(.*)"$')
_LIKE_A_LABEL = re.compile(rb"(?m)^%s(\t|[ ,;]%s([\t ,;\r]|$))" % (_TIME, _TIME))


def is_label_file(path: str) -> bool:
    """By its first line. If that is damaged, and is no header of some other table, by half of its lines."""
    lines = file_start(path).splitlines()[:100] if kind_of(path) == ".txt" else []
    sound = [bool(_LABEL.fullmatch(line)) for line in lines if line.strip() and not line.startswith((b"\\", b'"\\'))]
    return any(sound) and (sound[0] or (bool(re.search(rb"\d", lines[0])) and 2 * sum(sound) >= len(sound)))


def _is_meant_as_labels(path: str) -> bool:
    """Among Audacity's files, one with any line like a label is read, so that its faults are named."""
    return bool(_LIKE_A_LABEL.search(file_start(path)))


def recognise_folder(folder: Path) -> bool:
    return any(is_label_file(str(file)) for file in sorted(folder.glob("[!.]*.txt"))[:5] if file.is_file())


def holds_field(level: str, name: str, value: object) -> bool:
    return level == "region" and name in _FREQUENCIES and type(value) in (int, float)


def read(path: Path, job: ReadJob) -> Dataset:
    files, drawings = label_files(path, "audacity", _is_meant_as_labels), Drawings(job)
    for item, file in enumerate(files):
        spans: list[Shape] = []
        for number, line in enumerate(read_text(file).splitlines(), 1):
            first, second, third = [*_cells(line), "", ""][:3]
            with drawings.record(file, number):
                if first == "\\":
                    require(spans, "frequencies must follow their label")
                    stated = zip(_FREQUENCIES, _numbers(second, third), strict=True)
                    spans[-1].fields = {name: hertz for name, hertz in stated if hertz >= 0}
                elif line.strip():
                    spans.append(Shape("box", third, _numbers(first, second), place=(file, number)))
        drawings.add_each(item, spans)
    names = [recording_id(re.sub(r"(?i)\.(audacity|labels?)$", "", bare_name(file))) for file in files]
    return with_videos(drawings.dataset(items_of([{"id": name} for name in names], 1), files), files, path, job)


def _cells(line: str) -> list[str]:
    """Audacity takes quotes as they are. But a quoted time shows that another program has quoted the whole line."""
    cells = line.split("\t", 2)
    return [_QUOTED.sub(r"\1", cell).replace('""', '"') for cell in cells] if line.startswith('"') else cells


def _numbers(*words: str) -> list[float]:
    return finite(to_float(word.replace(",", ".")) for word in words)  # some versions write the user's decimal mark


def write(dataset: Dataset, folder: Path) -> tuple[Note, ...]:
    texts = ["".join(map(_lines, spans)) for spans in shapes_by_item(dataset)]
    write_videos(dataset.items, folder, file_names(dataset.items, ".txt"), texts)
    return ()


def _lines(span: Shape) -> str:
    start, end = span.numbers
    low, high = (span.fields.get(name, -1) for name in _FREQUENCIES)
    return f"{start:.6f}\t{end:.6f}\t{span.label}\n" + (f"\\\t{low:.6f}\t{high:.6f}\n" if span.fields else "")
