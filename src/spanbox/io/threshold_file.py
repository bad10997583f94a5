"""Thresholds as JSON: `{"version", "thresholds": {class: number}, "chosen_for"}`, or just `{class: number}`."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec

from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.core.thresholds import Promise, Thresholds
from spanbox.io.files import existing, parse_json, read_utf8, write_file
from spanbox.io.manifest import require_version

VERSION = 1
VALIDATED = "model"  # as a threshold, it stands for those that a model validated
_OTHER_JSON = "holds no thresholds; `eval --save-thresholds` writes such a file"
Threshold = float | StrPath | Mapping[str, float | None] | Thresholds


class _Stored(msgspec.Struct, kw_only=True):
    version: int = VERSION
    thresholds: dict[str, Any]
    chosen_for: Promise | None = None


def read_thresholds(value: Threshold) -> Thresholds:
    """From a number, a mapping or a file. Text that spells a number is that number."""
    if not isinstance(value, str | os.PathLike):
        return Thresholds.of(value)
    try:
        number = float(value) if isinstance(value, str) else None
    except ValueError:
        number = None
    return _read(value) if number is None else Thresholds.of(number)


def _read(path: StrPath) -> Thresholds:
    if not os.path.lexists(path):
        raise SpanboxError("is neither a number nor a file of thresholds", path)
    data = read_utf8(existing(path))
    content = parse_json(data, object, path)
    if not isinstance(content, dict):
        raise SpanboxError(_OTHER_JSON, path)
    _refuse_repeated_names(data, path)
    if not isinstance(content.get("thresholds"), dict):
        if any(isinstance(value, dict | list) for value in content.values()):
            raise SpanboxError(_OTHER_JSON, path)
        return Thresholds(content, source=os.fspath(path))
    if isinstance(version := content.get("version"), int):
        require_version(version, VERSION, path)
    stored = parse_json(data, _Stored, path)
    return Thresholds(stored.thresholds, stored.chosen_for, os.fspath(path))


def _refuse_repeated_names(data: bytes, path: StrPath) -> None:
    """JSON readers let the last of two equal keys win."""

    def check(pairs: list[tuple[str, Any]]) -> None:
        counts = Counter(name for name, _ in pairs)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise SpanboxError(f"names {some(repeated)} more than once; keep one", path)

    json.loads(data, object_pairs_hook=check)


def write_thresholds(path: StrPath, thresholds: Thresholds) -> None:
    stored = _Stored(thresholds=dict(thresholds.by_class), chosen_for=thresholds.chosen_for)
    write_file(path, msgspec.json.format(msgspec.json.encode(stored)) + b"\n")
