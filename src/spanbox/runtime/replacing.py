"""Put a finished output on the disk and in the old one's place, so that a kill at any point loses neither."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from spanbox.core.errors import SpanboxError
from spanbox.runtime.inventory import MANIFEST, entries, litter_in, refuse_users_files, remove, users_files

_FEW_FILES = 200  # up to here each is flushed by itself, so that a small job never waits for other programs' writes


def _replaced(output: Path) -> Path:
    """Where the old output waits until the new one stands."""
    return output.with_name(f".{output.name}.replaced")


def swap_files(paths: list[Path], scraps: Mapping[Path, Path]) -> None:
    """Several renames are not one step. So the old files leave, from the last to the second, before a new one comes."""
    old = [path for path in paths if os.path.lexists(path)]
    aside, placed = [], []
    try:
        for path in reversed(old):
            if path == paths[0] and path in scraps:
                _replaced(path).unlink(missing_ok=True)
                shutil.copy2(path, _replaced(path), follow_symlinks=False)
            else:
                path.replace(_replaced(path))
            aside.append(path)
        for path, scrap in scraps.items():
            scrap.replace(path)
            placed.append(path)
    except BaseException:
        for path in reversed(placed):
            path.unlink()
        for path in reversed(aside):
            _replaced(path).replace(path)
        raise
    for path in paths:
        _replaced(path).unlink(missing_ok=True)


def swap_folder(partial: Path, output: Path) -> None:
    """Folders cannot be swapped in one step, so the old one stays whole under another name."""
    old = _replaced(output)
    if output.exists():
        output.rename(old)
    try:
        partial.rename(output)
    except BaseException:
        if old.exists() and not output.exists():
            old.rename(output)
        raise
    flush_names(output.parent)


def remove_replaced(output: Path, names: list[str]) -> None:
    """Delete the old folder's files by the `names` that were checked, so that no other can go with them."""
    old = _replaced(output)
    remove(old, [*litter_in(old), *names])


def settle_replaced(output: Path) -> bool:
    """Finish or undo the two renames of a run that was killed. Says whether the old folder has come back."""
    old = _replaced(output)
    if old.is_symlink() or old.is_file():
        raise SpanboxError("is in the way, and spanbox did not write it", old)
    if (old / MANIFEST).is_file() and not output.exists():
        old.rename(output)
        return True
    refuse_users_files(users_files(old, names := entries(old)), old)
    remove_replaced(output, names)
    return False


def flush_folder(folder: Path) -> None:
    names = entries(folder)
    if len(names) > _FEW_FILES and os.name == "posix":
        os.sync()
        return
    for name in names:
        if (folder / name).is_file():
            _flush(folder / name)
    for below, _, _ in os.walk(folder):
        flush_names(Path(below))


def flush_names(folder: Path) -> None:
    with suppress(OSError):  # some network file systems cannot flush a folder
        _flush(folder)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
