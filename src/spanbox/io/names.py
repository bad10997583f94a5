"""File names: their parts, safe spellings, and the files below a folder."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from spanbox.core.errors import Note, StrPath, tally
from spanbox.runtime.inventory import MANIFEST
from spanbox.runtime.unfinished import is_unfinished

IMAGE_SUFFIXES = frozenset((".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm"))
VIDEO_SUFFIXES = frozenset(
    ".mp4 .avi .mov .mkv .webm .m4v .mpg .mpeg .wmv .flv .mts .m2ts .ts .3gp .ogv .mxf .vob .asf .y4m".split()  # noqa: SIM905
)
_MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
# What systems, trainers and people leave in any folder.
_CLUTTER = re.compile(
    r"(?i)(readme|licen[cs]e|notice|source)\b.*|thumbs\.db|desktop\.ini|spanbox\.json|.*\.(cache|lineidx)"
)
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029<>:"|?*]|^[. ]+|[. ]+$')


def base_name(name: str) -> str:
    """The last part of a path from any system."""
    return name.replace("\\", "/").rstrip("/").rpartition("/")[2]


def suffix(name: str) -> str:
    """The extension in lower case, with its dot."""
    return name[name.rfind(".") :].lower() if "." in name else ""


def without_suffix(name: str) -> str:
    """A name less its image or video extension. Other dots belong to the name."""
    return name[: name.rfind(".")] if suffix(name) in _MEDIA_SUFFIXES else name


def stem(name: str) -> str:
    return without_suffix(base_name(name))


def folded(name: str) -> str:
    """A name as file systems that ignore case and Unicode form compare it."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def safe_name(name: str) -> str:
    return _UNSAFE.sub("_", name).encode(errors="replace")[:200].decode(errors="ignore") or "_"


def unique_stems(names: Iterable[str]) -> list[str]:
    """Stems that are safe in one folder: none leaves it, and repeats get a number."""
    stems = [safe_name(stem(name)) for name in names]
    taken = set(map(folded, stems))
    next_number: dict[str, int] = {}
    for row, wanted in enumerate(stems):
        key = folded(wanted)
        number = next_number.get(key, 1)
        if number > 1:
            while f"{key}-{number}" in taken:
                number += 1
            stems[row] = f"{wanted}-{number}"
            taken.add(f"{key}-{number}")
        next_number[key] = number + 1
    return stems


def files_below(folder: StrPath, suffixes: Iterable[str] | None = None) -> list[str]:
    """The files of the given kinds in a folder and its subfolders, sorted.

    Hidden files are passed over, and so are subfolders that spanbox wrote: its output is never part of an input.
    """
    kinds = None if suffixes is None else frozenset(suffixes)
    return sorted(
        f"{parent}{os.sep}{name}"
        for parent, names, is_output in _walk(folder)
        if not is_output
        for name in names
        if name[0] != "." and (kinds is None or suffix(name) in kinds)
    )


def _walk(folder: StrPath) -> Iterator[tuple[str, list[str], bool]]:
    """Each folder, its files, and whether spanbox wrote it. Such a folder is not entered."""
    top = os.fspath(folder).rstrip(os.sep) or os.sep
    for parent, folders, files in os.walk(top, followlinks=True):
        is_output = parent != top and (MANIFEST in files or is_unfinished(Path(parent)))
        here = os.path.realpath(parent) + os.sep
        folders[:] = [
            name
            for name in folders
            if not (is_output or name.startswith((".", "__MACOSX")))
            and not here.startswith(os.path.realpath(f"{parent}{os.sep}{name}") + os.sep)  # a link back up
        ]
        yield parent, files, is_output


def unread_files(folder: StrPath, read: Iterable[str]) -> list[str]:
    """The files below a folder that are not among those `read`, and the folders that spanbox wrote there."""
    known, unread = set(read), []
    for parent, names, is_output in _walk(os.path.abspath(folder)):  # noqa: PTH100
        paths = [parent + os.sep] if is_output else (f"{parent}{os.sep}{name}" for name in names if name[0] != ".")
        unread += [path for path in paths if path not in known]
    if unread := [path for path in unread if not _CLUTTER.fullmatch(base_name(path))]:
        known = set(map(os.path.abspath, filter(None, known)))
    return sorted(path for path in unread if path not in known)


def skipped_files(folder: StrPath, read: Iterable[str]) -> tuple[Note, ...]:
    """A note that counts `unread_files`, if `folder` is one."""
    unread = unread_files(folder, read) if Path(folder).is_dir() else []
    return tally("files in the folder that were not read", (os.path.relpath(path, folder) for path in unread))


def distinct_names(paths: Sequence[str]) -> list[str]:
    """File names, with their folders below the common one if the names alone would repeat."""
    names = list(map(base_name, paths))
    if len({folded(without_suffix(name)) for name in names}) == len(names):
        return names
    parts = [path.replace("\\", "/").split("/") for path in paths]
    shared = shared_depth([own[:-1] for own in parts])
    return ["/".join(own[shared:]) for own in parts]


def shared_depth(folders: Sequence[Sequence[str]]) -> int:
    """How many first parts all these folders have in common."""
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False)))


def files_by_name(source: Path, suffixes: Iterable[str]) -> dict[str, str]:
    """The files below a folder by their paths from it, or a single file by its name."""
    if not source.is_dir():
        return {source.name: str(source)}
    return {Path(file).relative_to(source).as_posix(): file for file in files_below(source, suffixes)}


def encoded_suffix(source_suffix: str) -> str:
    """What a changed picture is saved as: JPEG stays JPEG, and all else is lossless."""
    return source_suffix if source_suffix in (".jpg", ".tif") else ".png"


def loose_stem(name: str) -> str:
    """What all spellings of a name share. ActivityNet's files add a `v_` to the video's id."""
    return folded(stem(name)).removeprefix("v_")


def child(folder: Path, *names: str) -> Path | None:
    """The first of the named entries that a folder has, in any letter case."""
    entries = {name.lower(): name for name in os.listdir(folder)} if folder.is_dir() else {}  # noqa: PTH208
    return next((folder / entries[name.lower()] for name in names if name.lower() in entries), None)
