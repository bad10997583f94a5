"""Where MOTChallenge keeps a sequence's files, and what its `seqinfo.ini` says."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from spanbox.core.dataset import SPLIT_ROLES, split_role
from spanbox.core.errors import SpanboxError
from spanbox.core.frames import FRAME_LIMIT
from spanbox.io.files import bare_name, file_start, kind_of, read_lines
from spanbox.io.numbers import to_float
from spanbox.runtime.inventory import MANIFEST

INFO, CLASS_LIST = "seqinfo.ini", "labels.txt"
INFO_KEYS = ("imWidth", "imHeight", "seqLength", "frameRate", "sampleRate")  # the last is spanbox's own
_NUMBER = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_WITH_COMMAS = re.compile(rb"(?:%s[ \t]*,[ \t]*){5,10}%s[ \t,]*(?:[\r\n]|$)" % (_NUMBER, _NUMBER))
_HEADER = re.compile(
    rb"(?i)[#\s]*frame\W+id\W+bb_left\W+bb_top\W+bb_width\W+bb_height(?:\W+conf\w*(?:\W+x\W+y\W+z)?)?[ \t]*[\r\n]+"
)
# Between spaces, YOLO's lines are numbers too, but their second is a share.
_WITH_SPACES = re.compile(rb"\d+(?:\.0*)?[ \t]+-?\d+(?:\.0*)?((?:[ \t]+%s){4,8})[ \t]*(?:[\r\n]|$)" % _NUMBER)


@dataclass(frozen=True)
class Sequence:
    name: str
    file: Path
    folder: Path | None = None  # if the file is `gt/gt.txt` or `det/det.txt` in one
    split: str = ""

    def beside(self, name: str) -> Path | None:
        """A file of that name, next to the boxes or in the sequence's folder."""
        places = (self.file.parent, self.folder) if self.folder else ()
        return next((place / name for place in places if (place / name).is_file()), None)


def unsheeted(text: bytes) -> bytes:
    """Less what a spreadsheet does to it: quotes, or semicolons between numbers with decimal commas."""
    text = text.translate(bytes.maketrans(b";,", b",.")) if re.match(rb"[^,\r\n]*;", text) else text
    return re.sub(rb'"([^",]*)"', rb"\1", text) if b'"' in text else text


def recognise(start: bytes, path: Path) -> bool:
    if kind_of(path) == ".txt" and bare_name(path) == path.absolute().parent.name in ("gt", "det"):
        return True
    start = unsheeted(start)
    if header := _HEADER.match(start):
        start = start[header.end() :]
    spaced = _WITH_SPACES.match(start)
    return bool(_WITH_COMMAS.match(start) or (spaced and min(map(to_float, spaced[1].split()[2:4])) > 2))


def is_label_file(path: str) -> bool:
    """A sequence's detections and a tracker's results lie beside the truth, and are no labels."""
    return Path(path).parts[-2:] == ("gt", "gt.txt")


def recognise_folder(folder: Path) -> bool:
    return bool(_in_sequence_folders(folder, ("gt", "det"))) or any(map(_holds_boxes, islice(_texts(folder), 20)))


def sequences_in(path: Path, *, detections: bool) -> list[Sequence]:
    """Those of a file, a sequence's folder, a folder of such (perhaps one for each split), or a tracker's folder."""
    path = path.absolute()
    if not path.is_dir():
        return [_of_file(path)]
    if found := _in_sequence_folders(path, ("det", "gt") if detections else ("gt", "det")):
        return found
    if files := [file for file in _texts(path) if _holds_boxes(file) or not file_start(file)]:
        return list(map(_of_file, files))
    raise SpanboxError("holds no gt/gt.txt, det/det.txt or SEQUENCE.txt in MOTChallenge's format", path)


def _holds_boxes(file: Path) -> bool:
    return recognise(file_start(file), file)


def _texts(folder: Path) -> list[Path]:
    """TrackEval keeps a tracker's files in `data`."""
    files = [*folder.glob("[!.]*.txt*"), *folder.glob("data/[!.]*.txt*")]
    return sorted(file for file in files if kind_of(file) == ".txt" and file.is_file())


def _of_file(file: Path, split: str = "") -> Sequence:
    if file.parent.name in ("gt", "det") and bare_name(file).startswith(file.parent.name):
        return Sequence(file.parent.parent.name, file, file.parent.parent, split)
    if (file.parent / INFO).is_file() and bare_name(file) in ("gt", "det"):
        return Sequence(file.parent.name, file, file.parent, split)
    return Sequence(bare_name(file), file)


def _in_sequence_folders(folder: Path, kinds: tuple[str, str]) -> list[Sequence]:
    """The files of the first kind that there is."""
    for kind in kinds:
        for above in ("", "[!.]*/", "[!.]*/[!.]*/"):
            found = []
            for file in sorted(folder.glob(f"{above}{kind}/{kind}.txt")):
                parts = file.relative_to(folder).parts[:-2]
                split = parts[0] if len(parts) == 2 else ""
                is_output = bool(parts) and (folder / parts[0] / MANIFEST).is_file()
                if not is_output and (not split or split_role(split.rpartition("-")[2]) in SPLIT_ROLES):
                    found.append(_of_file(file, split))
            if found:
                return found
    return []


def read_info(path: Path | None) -> list[float]:
    """The values of `INFO_KEYS`, with 0 for those that are not stated."""
    values = dict.fromkeys((key.lower() for key in INFO_KEYS), 0.0)
    for line, text in read_lines(path) if path else ():
        key, _, value = (part.strip() for part in text.partition("="))
        if key.lower() in values and value:
            number = values[key.lower()] = to_float(value)
            if not 0 <= number < FRAME_LIMIT or (key.lower() == "seqlength" and number % 1):
                raise SpanboxError(f"{key} cannot be {value!r}", path, line)
    return list(values.values())
