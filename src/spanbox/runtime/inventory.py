"""Which of a folder's files spanbox wrote. Its manifest lists each with a checksum, so an edited one is the user's."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec

from spanbox.core.errors import Setback, StrPath, some
from spanbox.runtime.version_1 import Contents
from spanbox.runtime.workers import in_shares

MANIFEST = "spanbox.json"
SCRAP = ".spanbox-tmp"
# Our own marks and scraps, and what file browsers and git put in a folder. None holds anybody's work.
_LITTER = re.compile(r".*\.spanbox-(tmp|lock|job|names)|\._.*|\.DS_Store|\.gitkeep|Thumbs\.db|desktop\.ini")
# Folders with manifests of their own, which the one above them does not list.
_PARTS = {"study": re.compile(r"stages/[^/]+/"), "demo": re.compile(r"(signs|augmented|study)/")}
_PART_BYTES = 1 << 20


class _Listing(Contents):
    files: dict[str, str] | None = None


def _walk(folder: StrPath, *, litter: bool = False) -> Iterator[str]:
    waiting = [""] if Path(folder).is_dir() else []
    for below in waiting:
        with os.scandir(f"{folder}/{below}") as listed:
            for entry in listed:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{below}{entry.name}/")
                elif bool(_LITTER.fullmatch(entry.name)) == litter:
                    yield below + entry.name


def entries(folder: StrPath) -> list[str]:
    """The files and links below a folder, less the litter, by their sorted paths from it. No link is followed."""
    return sorted(_walk(folder))


def litter_in(folder: Path) -> list[str]:
    return list(_walk(folder, litter=True))


def is_empty(folder: Path) -> bool:
    return not any(_walk(folder))


def checksum(data: bytes) -> str:
    return f"{len(data)}-{zlib.crc32(data):08x}"


def file_checksum(path: str) -> str:
    """The size and the CRC-32: it is to notice an edit, and must cost little beside writing the file."""
    if os.path.islink(path) or not os.path.isfile(path):  # noqa: PTH113, PTH114
        return "link"
    size = crc = 0
    with open(path, "rb", 0) as file:  # noqa: PTH123
        while part := file.read(_PART_BYTES):
            size, crc = size + len(part), zlib.crc32(part, crc)
    return f"{size}-{crc:08x}"


def inventory(folder: Path) -> dict[str, str]:
    names = [name for name in entries(folder) if name != MANIFEST]
    shares = in_shares(lambda start, end: [file_checksum(f"{folder}/{n}") for n in names[start:end]], len(names), 100)
    return dict(zip(names, chain.from_iterable(shares), strict=True))


def users_files(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of the `names` in a folder that spanbox did not write, or that have changed since."""
    if not (folder / MANIFEST).is_file():
        return list(names)
    listing = _listing(folder)
    parts: dict[str, list[str]] = {}
    others = []
    for name in names:
        if name in (listing.files or ()):
            others.append(name)
        elif listing.format in _PARTS and (part := _PARTS[listing.format].match(name)):
            parts.setdefault(part[0], []).append(name[part.end() :])
        elif name != MANIFEST:
            others.append(name)
    if listing.files is None:
        own = listing.unchanged(folder / MANIFEST, others)
    else:
        listed = listing.files
        own = {name for name in others if name in listed and listed[name] == file_checksum(f"{folder}/{name}")}
    in_parts = [part + name for part, inside in parts.items() for name in users_files(folder / part, inside)]
    return [name for name in others if name not in own] + in_parts


def refuse_users_files(names: list[str], folder: StrPath) -> None:
    if names:
        cause = f"holds files that spanbox did not write, or that have changed since: {some(names)}"
        raise Setback(f"{cause}. Not even --force deletes those; move them, or choose another output", folder)


def remove(folder: Path, names: Iterable[str]) -> None:
    """Delete the named files, and the folders that this leaves empty. A manifest outlasts all that it lists."""
    manifests = []
    for name in names:
        if name.endswith(MANIFEST):
            manifests.append(name)
        else:
            os.unlink(f"{folder}/{name}")  # noqa: PTH108
    for name in sorted(manifests, key=len, reverse=True):
        (folder / name).unlink()
    for below, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            Path(below).rmdir()


def _listing(folder: Path) -> _Listing:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Listing)
    except msgspec.DecodeError, UnicodeDecodeError:  # a damaged manifest vouches for nothing
        return _Listing(files={})
