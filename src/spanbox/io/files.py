"""Bytes, text and JSON in a file that may be compressed, with errors that name the place."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, cast

import msgspec

from spanbox.core.errors import SpanboxError, StrPath
from spanbox.runtime.outputs import refuse_unfinished, write_whole

SIZE_LIMIT = 4 << 30  # for a file that is read whole, after decompression
_PART_BYTES = 1 << 20
_NOT_TEXT = "is not UTF-8 text. If it is the file that you mean, save it as UTF-8 (in Excel, as `CSV UTF-8`)"
JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
BOM = b"\xef\xbb\xbf"


def kind_of(path: StrPath) -> str:
    """The extension in lower case, less any `.gz`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def bare_name(path: StrPath) -> str:
    """The file name less its extension and any `.gz`."""
    return Path(re.sub(r"(?i)\.gz$", "", str(path))).stem


@contextmanager
def opened(path: StrPath) -> Iterator[IO[bytes]]:
    try:
        with (gzip.open if str(path).lower().endswith(".gz") else open)(path, "rb") as file:
            yield cast(IO[bytes], file)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SpanboxError(f"the compressed file is cut off or damaged ({error})", path) from error
    except OSError as error:
        raise SpanboxError(f"cannot be read: {error.strerror}", path) from error


def existing(path: StrPath) -> Path:
    """An input that is there, and is no part of unfinished work."""
    if not Path(path).exists():
        raise SpanboxError("no such file or folder", path)
    refuse_unfinished(path)
    return Path(path)


def read_binary(path: StrPath) -> bytes:
    too_large = SpanboxError(f"is larger than the limit of {SIZE_LIMIT >> 30} GiB", path)
    with opened(path) as file:
        if not isinstance(file, gzip.GzipFile):
            if os.fstat(file.fileno()).st_size > SIZE_LIMIT:
                raise too_large
            return file.read()
        unpacked = io.BytesIO()
        while part := file.read(_PART_BYTES):
            if unpacked.tell() + unpacked.write(part) > SIZE_LIMIT:
                raise too_large
        return unpacked.getvalue()


def read_utf8(path: StrPath) -> bytes:
    """A text file's bytes, less the byte-order mark."""
    return checked_start(read_binary(path), path)


def file_start(path: StrPath) -> bytes:
    """Enough of a file to tell its format, less the byte-order mark and white space."""
    with opened(path) as file:
        return file.read(1 << 16).removeprefix(BOM).lstrip()


def checked_start(data: bytes, path: StrPath) -> bytes:
    if b"\0" in data[:64]:
        raise SpanboxError(_NOT_TEXT, path, 1)
    return data.removeprefix(BOM)


def as_text(data: bytes, path: StrPath, first_line: int = 1) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise SpanboxError(_NOT_TEXT, path, line) from error


def read_text(path: StrPath) -> str:
    return as_text(read_utf8(path), path)


def read_lines(path: StrPath) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    return [(number, text) for number, line in enumerate(read_text(path).splitlines(), 1) if (text := line.strip())]


@cache
def decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape, strict=False)  # numbers may be written as strings


def parse_json[T](data: bytes, shape: type[T], path: StrPath, line: int | str | None = None) -> T:
    try:
        return cast(T, decoder(shape).decode(data))  # type: ignore[arg-type]
    except msgspec.ValidationError as error:
        raise SpanboxError(str(error), path, line) from error
    except JSON_ERRORS as error:
        as_text(data, path, line if isinstance(line, int) else 1)
        at = int(found[1]) if (found := re.search(r"\(byte (\d+)\)", str(error))) else len(data)
        near = data[max(at - 30, 0) : at + 20].decode(errors="replace")
        cause = "the JSON is cut off" if "truncated" in str(error) else f"{error}, near {near!r}"
        raise SpanboxError(cause, path, line or data.count(b"\n", 0, at) + 1) from error


def write_file(path: StrPath, data: bytes) -> None:
    write_whole(path, packed(path, data))


def packed(path: StrPath, data: bytes) -> bytes:
    """Compressed if the name ends in `.gz`."""
    return gzip.compress(data, 6, mtime=0) if str(path).lower().endswith(".gz") else data
