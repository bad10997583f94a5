"""TOML files that users write."""

import tomllib
from typing import Any

import msgspec

from spanbox.core.errors import SpanboxError, StrPath
from spanbox.io.files import read_text


def read_toml(path: StrPath) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SpanboxError(f"malformed TOML: {error}", path) from error


def converted[T](values: Any, shape: type[T], path: StrPath | None, where: str | None = None) -> T:
    """Typed settings. A misspelt key or a value out of range is an error that names it."""
    try:
        return msgspec.convert(values, shape)
    except msgspec.ValidationError as error:
        cause = str(error)
        if "unknown field" in cause and " - at " not in cause:
            cause += f"; the fields are {', '.join(getattr(shape, '__struct_fields__', ())) or 'none'}"
        raise SpanboxError(cause, path, where) from error
