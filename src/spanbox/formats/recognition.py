"""Tell a format from its path and content, by asking each one in the registry."""

from collections.abc import Collection
from pathlib import Path

from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, some
from spanbox.formats.registry import READABLE, Format
from spanbox.io.files import checked_start, kind_of, opened
from spanbox.io.manifest import read_manifest
from spanbox.io.names import child, files_below


def format_of_file(path: Path) -> Format:
    """An extension that only one format has decides, and else the content does."""
    claimants = [format for format in READABLE.values() if kind_of(path) in format.suffixes.split()]
    if len(claimants) == 1:
        return claimants[0]
    with opened(path) as file:
        start = checked_start(file.read(1 << 16), path).lstrip()
    if not start and kind_of(path) == ".json":
        raise SpanboxError("is empty; a result without detections is `[]`", path)
    for format in READABLE.values():
        if (recognise := format.part("recognise")) and recognise(start, path):
            return format
    raise SpanboxError(f"is in none of the formats that spanbox reads ({', '.join(READABLE)})", path)


def format_of_folder(folder: Path, truth: Dataset | None = None) -> tuple[Format, Path]:
    """The format, and the folder or the one file in it to read. With a `truth`, the folder holds detections."""
    if truth is not None and truth.axes == 2:
        texts = files_below(folder, [".txt"])
        if texts or not any(folder.iterdir()):
            offers = [format for format in READABLE.values() if format.part("count_detection_files")]
            return max(offers, key=lambda format: format.part("count_detection_files")(texts, truth)), folder
    for format in READABLE.values():
        if (recognise := format.part("recognise_folder")) and recognise(folder):
            return format, folder
    if file := label_file_in(folder):
        return format_of_file(file), file
    if (folder / "labels").is_dir():  # its reader asks for the class names
        return READABLE["yolo"], folder
    raise SpanboxError("holds no labels in a format that spanbox reads; --format names one", folder)


def label_file_in(folder: Path) -> Path | None:
    """The one file, of a format that keeps all its labels in one, in a folder or in its `annotations`."""
    suffixes = {kind for format in READABLE.values() if format.part("LABELS") for kind in format.suffixes.split()}
    places = [folder, *filter(None, [child(folder, "annotations")])]
    files = sorted(file for place in places for file in place.iterdir() if kind_of(file) in suffixes)
    if len(files) > 1:
        raise SpanboxError(f"holds several label files ({some([file.name for file in files])}); name one", folder)
    return files[0] if files else None


def _holds_labels(folder: Path) -> bool:
    """Whether a folder is a data set, and not just pictures."""
    if manifest := read_manifest(folder):
        return manifest.format not in ("features", "pictures")
    try:
        format, path = format_of_folder(folder)
    except SpanboxError:
        return False
    return format.name != "csv" or path.name == format.part("LABELS")  # a stray table, of groups say, is none


def is_bare(path: Path, suffixes: Collection[str], format: str | None) -> bool:
    """Whether `path` is pictures, videos or arrays with no labels: a folder of such, or a file with such a suffix."""
    return not format and (not _holds_labels(path) if path.is_dir() else kind_of(path) in suffixes)
