"""Tell a format from its path and content."""

import re
from collections.abc import Collection
from pathlib import Path

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, some
from spanbox.formats import sheet, thumos, tsv, voc
from spanbox.formats.files import checked_start, kind_of, opened, read_utf8
from spanbox.formats.manifest import read_manifest
from spanbox.formats.tables import SPREADSHEETS
from spanbox.formats.yolo import layout as yolo
from spanbox.media.names import files_below, folded, stem

_BY_EXTENSION = {".yaml": "yolo", ".yml": "yolo", ".xml": "voc", ".csv": "csv"} | dict.fromkeys(SPREADSHEETS, "csv")


def of_file(path: Path) -> str:
    if kind_of(path) in _BY_EXTENSION:
        return _BY_EXTENSION[kind_of(path)]
    with opened(path) as file:
        start = checked_start(file.read(1 << 16), path).lstrip()
    if not start:
        if kind_of(path) == ".json":
            raise SpanboxError("is empty; a result without detections is `[]`", path)
        return "tsv"
    if start.startswith(b"["):
        return "coco"
    if start.startswith(b"{"):
        telling = re.compile(rb'"(images|categories|image_id|database|results)"\s*:')
        if not (key := telling.search(start) or telling.search(read_utf8(path))):
            raise SpanboxError("is neither COCO JSON (`images`) nor ActivityNet JSON (`database` or `results`)", path)
        return "activitynet" if key[1] in (b"database", b"results") else "coco"
    if re.match(rb"#\s*\d+\s*[\r\n]", start):
        return "ssn"
    if re.search(rb'(?m)^[^\t\n]*\t *("?\[|\t[\w+/]{40})', start) or re.fullmatch(rb"([^\t\n]*\t\s*\n)+", start):
        return "tsv"
    return "thumos" if re.match(rb"\S+([ \t]+[-\d.e]+){2}[ \t]+\S+[ \t]+[-+\d.e]+\s*(\n|$)", start) else "csv"


def of_folder(folder: Path, truth: Dataset | None) -> tuple[str, Path]:
    """The format, and the folder or the one file in it to read."""
    if truth is not None and truth.axes == 2 and (texts := files_below(folder, [".txt"])):
        images = {folded(stem(name)) for name in truth.items.name}
        per_image = sum(folded(Path(text).stem) in images for text in texts)
        per_class = sum(voc.class_of_results(Path(text), truth.classes) is not None for text in texts[:2000])
        return "voc" if per_class > per_image else "yolo", folder
    if yolo.description_in(folder):
        return "yolo", folder
    if tsv.files_in(folder):
        return "tsv", folder
    if files_below(voc.child(folder, "Annotations") or folder, [".xml"]):
        return "voc", folder
    if thumos.class_files(folder):
        return "thumos", folder
    places = [folder, *filter(None, [voc.child(folder, "annotations")])]
    files = sorted(f for place in places for f in place.iterdir() if kind_of(f) in (".json", ".csv", *SPREADSHEETS))
    if len(files) == 1:
        return of_file(files[0]), files[0]
    if files:
        raise SpanboxError(f"holds several label files ({some([file.name for file in files])}); name one", folder)
    if (truth is not None and not any(folder.iterdir())) or (folder / "labels").is_dir():
        return "yolo", folder
    raise SpanboxError("holds no labels in a format that spanbox reads; --format names one", folder)


def _holds_labels(folder: Path) -> bool:
    """Whether a folder is a data set, and not just pictures."""
    if manifest := read_manifest(folder):
        return manifest.format not in ("features", "pictures")
    try:
        format, path = of_folder(folder, None)
    except SpanboxError:
        return False
    return format != "csv" or path.name == sheet.LABELS  # a stray table, of groups say, does not make it one


def is_bare(path: Path, suffixes: Collection[str], format: str | None) -> bool:
    """Whether `path` is pictures, videos or arrays with no labels: a folder of such, or a file with such a suffix."""
    return not format and (not _holds_labels(path) if path.is_dir() else kind_of(path) in suffixes)
