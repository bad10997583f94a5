"""Short names for contents and jobs, by which finished work is recognised."""

import hashlib
import os
from collections.abc import Iterable

import numpy as np

from spanbox.core.shapes import Shapes
from spanbox.core.table import Table


def content_digest(data: bytes) -> str:
    """Manifests store this as an image's group, so it must never change."""
    return hashlib.sha256(data).hexdigest()[:20]


def digest(*inputs: object, salt: str = "") -> str:
    """Of arrays, of tables by all the columns that they have, and of values whose `repr` says all about them."""
    sha = hashlib.sha256(salt.encode())
    for value in inputs:
        if isinstance(value, Table | Shapes):
            columns = value.columns() if isinstance(value, Table) else vars(value)
            value = [(name, digest(values)) for name, values in sorted(columns.items())]
        elif isinstance(value, np.ndarray):
            value = value.tolist() if value.dtype == object else hashlib.sha256(value.tobytes()).digest()
        sha.update(hashlib.sha256(repr(value).encode()).digest())
    return sha.hexdigest()[:16]


def stamps(paths: Iterable[str]) -> list[tuple[str, int, int]]:
    """What changes when a file does, without reading it."""
    return [(path, (status := os.stat(path)).st_size, status.st_mtime_ns) for path in paths]  # noqa: PTH116
