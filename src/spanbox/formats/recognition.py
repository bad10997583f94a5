"""Tell a format from its path and content, by asking each one in the registry."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import msgspec

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, some
from spanbox.formats.registry import READABLE, Format
from spanbox.formats.splits import split_folders_in, split_in_name
from spanbox.io.files import bare_name, checked_start, kind_of, opened, parse_json, read_utf8
from spanbox.io.manifest import read_manifest
from spanbox.io.names import child, files_below
from spanbox.io.rows import SPREADSHEETS
from spanbox.runtime.inventory import MANIFEST

_OTHER_TOOLS = {
    "Create ML's own JSON": (b'"annotations"', b'"coordinates"', b'"label"'),
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")


def format_of_file(path: Path) -> Format:
    """An extension that only one format has decides, and else the content does."""
    if kind_of(path) in _ARCHIVES:
        raise SpanboxError("is an archive; unpack it, and name the folder that it gives", path)
    if kind_of(path) == ".boris":
        raise SpanboxError("is a project of BORIS; export its aggregated or tabular events, and name that file", path)
    if borrower := next((format for format in READABLE.values() if format.claims(str(path))), None):
        return borrower
    claimants = [format for format in READABLE.values() if kind_of(path) in format.suffixes.split()]
    if len(claimants) == 1:
        return claimants[0]
    with opened(path) as file:
        start = checked_start(file.read(1 << 16), path).lstrip()
    if not start and kind_of(path) == ".json":
        raise SpanboxError("is empty; a result without detections is `[]`", path)
    for tool, telling in _OTHER_TOOLS.items():
        if start.startswith((b"[", b"{", b"<")) and all(key in start for key in telling):
            raise SpanboxError(f"is {tool}, which spanbox does not read; export boxes as COCO, spans as CSV", path)
    for format in claimants or READABLE.values():
        if (recognise := format.part("recognise")) and recognise(start, path):
            return format
    if kind_of(path) == ".json":
        parse_json(read_utf8(path), msgspec.Raw, path)  # if it is no JSON at all, that is the cause
    raise SpanboxError(f"is in none of the formats that spanbox reads ({', '.join(READABLE)})", path)


def format_of_folder(folder: Path, truth: Dataset | None = None) -> tuple[Format, Path]:
    """The format, and the folder or the one file in it to read. With a `truth`, the folder holds detections."""
    if truth is not None and truth.axes == 2 and not truth.in_frames:
        texts = files_below(folder, [".txt"])
        if texts or not any(folder.iterdir()):
            offers = [format for format in READABLE.values() if format.part("count_detection_files")]
            return max(offers, key=lambda format: format.part("count_detection_files")(texts, truth)), folder
    if format := _format_of_whole_folder(folder):
        return format, folder
    if file := label_file_in(folder, of_detections=truth is not None):
        return format_of_file(file), file
    if (labels := child(folder, "labels")) and files_below(labels, [".txt"]):  # its reader asks for the class names
        return READABLE["yolo"], folder
    for format in READABLE.values():
        if (may_hold_labels := format.part("may_hold_labels")) and may_hold_labels(folder):
            return format, folder
    hint = (
        "unpack its archives" if any(kind_of(file) in _ARCHIVES for file in folder.iterdir()) else "--format names one"
    )
    raise SpanboxError(f"holds no labels in a format that spanbox reads; {hint}", folder)


def _format_of_whole_folder(folder: Path) -> Format | None:
    return next((f for f in READABLE.values() if (recognise := f.part("recognise_folder")) and recognise(folder)), None)


def _label_files(folder: Path, *, of_detections: bool = False) -> list[Path]:
    """The files, of formats that keep all their labels in one, in a folder or in its `annotations` or `labels`."""
    suffixes = {kind for format in READABLE.values() if format.part("LABELS") for kind in format.suffixes.split()}
    places = [
        folder,
        *(place for place in map(partial(child, folder), ("annotations", "labels")) if place and place.is_dir()),
    ]
    files = [file for place in places for file in place.iterdir() if kind_of(file) in suffixes and file.is_file()]
    files = sorted(file for file in files if not file.name.startswith((".", "~$")) and file.name != MANIFEST)
    # Detections, groups and notes often lie beside the labels.
    sure = [] if of_detections or len(files) < 2 else [file for file in files if _may_hold_labels(file)]
    return sure or files


def _may_hold_labels(file: Path) -> bool:
    """By its content, or by an extension whose format has no test for that."""
    own = [format for format in READABLE.values() if kind_of(file) in f"{format.suffixes} {format.borrowed}".split()]
    return kind_of(file) in SPREADSHEETS or any(format.is_label_file(str(file)) for format in own)


def label_file_in(folder: Path, *, of_detections: bool = False) -> Path | None:
    if len(files := _label_files(folder, of_detections=of_detections)) > 1:
        raise SpanboxError(f"holds several label files ({some([file.name for file in files])}); name one", folder)
    return files[0] if files else None


def parts_by_split(folder: Path, format: str | None = None) -> dict[str, Path]:
    """The labels of each split, if a folder has a file for each, or a subfolder that is a data set of its own."""
    if (folder / MANIFEST).is_file() or (not format and _format_of_whole_folder(folder)):
        return {}
    files = _label_files(folder)
    by_split = {split_in_name(bare_name(file)): file for file in files}
    if files:
        return by_split if len(by_split) == len(files) > 1 and "" not in by_split else {}
    return {split: part for split, part in split_folders_in(folder).items() if _holds_labels(part, any_table=True)}


def _holds_labels(folder: Path, *, any_table: bool = False) -> bool:
    """Whether a folder is a data set, and not just pictures."""
    if manifest := read_manifest(folder):
        return manifest.format not in ("features", "pictures")
    try:
        format, path = format_of_folder(folder)
    except SpanboxError:
        return any_table and len(_label_files(folder)) > 1
    # A stray table, of groups say, does not make it one.
    return format.name != "csv" or any_table or format.is_label_file(str(path))


def is_bare(path: Path, suffixes: Collection[str], format: str | None) -> bool:
    """Whether `path` is pictures, videos or arrays with no labels: a folder of such, or a file with such a suffix."""
    return not format and (
        not (parts_by_split(path) or _holds_labels(path)) if path.is_dir() else kind_of(path) in suffixes
    )
