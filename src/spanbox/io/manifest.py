"""`spanbox.json`: what a folder that spanbox wrote holds, and what its format has no place for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from spanbox.core.dataset import Id
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.io.files import parse_json, read_utf8
from spanbox.runtime.inventory import MANIFEST, inventory
from spanbox.runtime.outputs import write_whole

VERSION = 2  # 1 had no `files`


class _Versioned(msgspec.Struct):
    version: int


class ImageEntry(msgspec.Struct, omit_defaults=True, gc=False):
    file: str
    id: Id
    width: int = 0
    height: int = 0
    split: str = ""
    group: str = ""  # a digest of the photo that it was first made from
    source: str = ""  # the image that this build made it from
    angle: float | None = None  # degrees anticlockwise, quarter turns included


class Manifest(msgspec.Struct, omit_defaults=True):
    version: int
    format: str
    pixels: bool = True
    numbering: str = ""
    classes: list[str] = []
    class_ids: list[Id] | None = None
    made_by: dict[str, Any] = {}  # the recipe, the seed and the counts after each step
    images: list[ImageEntry] = []


def require_version(found: int, known: int, path: StrPath) -> None:
    if found > known:
        raise SpanboxError(f"has format version {found}, and this spanbox reads up to {known}; upgrade spanbox", path)


def read_manifest(folder: Path) -> Manifest | None:
    return read_manifest_as(Manifest, folder)


def read_manifest_as[T](shape: type[T], folder: Path) -> T | None:
    if not (path := folder / MANIFEST).is_file():
        return None
    data = read_utf8(path)
    require_version(parse_json(data, _Versioned, path).version, VERSION, path)
    return parse_json(data, shape, path)


def manifest_text(manifest: msgspec.Struct, files: Mapping[str, str]) -> bytes:
    """Any kind of manifest, with the checksums of the `files` that were written as its last key."""
    return b'%s,"files":%s}\n' % (msgspec.json.encode(manifest).removesuffix(b"}"), msgspec.json.encode(files))


def write_manifest(folder: Path, manifest: msgspec.Struct) -> None:
    """Comes last, since it lists all that the folder holds."""
    write_whole(folder / MANIFEST, manifest_text(manifest, inventory(folder)))
