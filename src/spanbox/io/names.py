"""File names: their parts, safe spellings, and the files below a folder."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from spanbox.core.errors import StrPath

IMAGE_SUFFIXES = frozenset((".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm"))
VIDEO_SUFFIXES = frozenset((".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv", ".flv", ".mts"))
_MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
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


def unique_stems(names: Iterable[str]) -> list[str]:
    """Stems that are safe in one folder: none leaves it, and repeats get a number."""
    stems = [_UNSAFE.sub("_", stem(name)).encode()[:200].decode(errors="ignore") or "_" for name in names]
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


def files_below(folder: StrPath, suffixes: Iterable[str]) -> list[str]:
    """The files of the given kinds in a folder and its subfolders, sorted, less the hidden ones."""
    kinds, found = frozenset(suffixes), []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = os.path.realpath(parent) + os.sep
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and not here.startswith(os.path.realpath(f"{parent}{os.sep}{name}") + os.sep)  # a link back up
        ]
        found += [f"{parent}{os.sep}{name}" for name in files if name[0] != "." and suffix(name) in kinds]
    return sorted(found)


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
