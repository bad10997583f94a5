"""An output file that is too large to be held in memory."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spanbox.core.errors import StrPath
from spanbox.runtime.inventory import SCRAP
from spanbox.runtime.outputs import _as_setback, _refuse_newcomers, _remove_scraps_of, _scrap_prefix
from spanbox.runtime.replacing import flush_names


@contextmanager
def output_file(output: StrPath) -> Iterator[Path]:
    """Yield a hidden file to write, and rename it when the block ends. The caller has `claimed` the output."""
    path = Path(output)
    scrap = path.with_name(f"{_scrap_prefix(path)}{uuid.uuid4().hex}{SCRAP}")
    try:
        with _as_setback(path):
            _remove_scraps_of(path)
            yield scrap
            with scrap.open("r+b") as file:
                os.fsync(file.fileno())
            _refuse_newcomers([path], {path: scrap})
            scrap.replace(path)
            flush_names(path.parent)
    finally:
        scrap.unlink(missing_ok=True)
