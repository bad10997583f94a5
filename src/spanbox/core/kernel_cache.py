"""Where compiled kernels are kept: in NUMBA_CACHE_DIR or beside their source, or else in the user's cache folder."""

import functools
import os
import pickle
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from importlib.util import source_hash
from pathlib import Path
from typing import Any

import numpy as np

from spanbox.core.machine_code import MachineCode, numba_folder

_NOT_KEPT = "The kernels cannot be saved, so every run compiles; set NUMBA_CACHE_DIR to a folder that can be written."
_HASH_BYTES = 8


class Entry:
    """The file for one kernel, signature and machine. It starts with a hash of the source and of its own content."""

    def __init__(self, function: Callable[..., Any], signature: Hashable, source_hashes: Sequence[bytes]) -> None:
        variant = source_hash(repr((signature, _machine())).encode()).hex()
        name = f"{function.__module__}.{function.__name__}.{variant}.kernel"
        self._files = [folder / name for folder in _folders(Path(function.__code__.co_filename).parent)]
        self._sources = b"".join(source_hashes)

    def load(self) -> MachineCode | None:
        for file in self._files:
            with suppress(OSError):
                data = file.read_bytes()
                if data[:_HASH_BYTES] == source_hash(self._sources + data[_HASH_BYTES:]):
                    return MachineCode(*pickle.loads(data[_HASH_BYTES:]))
        return None

    def save(self, code: MachineCode) -> None:
        """A file that is cut short or written twice at once fails its hash, and is compiled again."""
        data = pickle.dumps(tuple(code))
        for file in self._files:
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(source_hash(self._sources + data) + data)
                return
        tell(_NOT_KEPT)


@functools.cache
def tell(notice: str) -> None:
    """Once in a run."""
    import logging

    logging.getLogger("spanbox").warning(notice)


def _folders(package: Path) -> list[Path]:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  # there may be no home
    return [Path(chosen) if chosen else package / "__pycache__", Path(users, "spanbox")]


def file_hash(file: str) -> bytes:
    return source_hash(Path(file).read_bytes())


@functools.cache
def _machine() -> tuple[object, ...]:
    """All but its source and signature that a kernel's code depends on."""
    import llvmlite
    from llvmlite import binding

    settings = [pair for pair in os.environ.items() if pair[0].startswith("NUMBA_") and pair[0] != "NUMBA_CACHE_DIR"]
    releases = sys.version, np.__version__, llvmlite.__version__, file_hash(f"{numba_folder()}/_version.py")
    recipe = [file_hash(str(Path(__file__).with_name(name))) for name in ("jit.py", "machine_code.py")]
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), sorted(settings), releases, recipe
