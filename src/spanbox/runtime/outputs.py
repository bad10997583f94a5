"""Outputs appear whole or not at all. Unfinished work lives in `OUT.partial`."""

import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from stat import S_ISDIR

from spanbox.core.errors import Setback, SpanboxError, StrPath

MANIFEST = "spanbox.json"
_JOB, _LOCK, _SCRAP = ".spanbox-job", ".spanbox-lock", ".spanbox-tmp"
_being_written: set[Path] = set()  # a job may read back what it has written itself


def check_output(path: StrPath, *, force: bool, inputs: Iterable[StrPath | None] = (), folder: bool = False) -> None:
    """Refuse an output that would destroy something. Long jobs call this before they start."""
    output = Path(path)
    if not output.exists():
        return
    if source := _input_within(output, inputs):
        raise SpanboxError(f"the output is or contains the input {source}; choose another", path)
    if output.is_dir():
        if not folder:
            raise SpanboxError("is a folder, but this command writes a file", path)
        if all(entry.name.endswith(_SCRAP) for entry in output.iterdir()):
            return
        if not (output / MANIFEST).is_file():
            raise SpanboxError("is a folder that spanbox did not write, so it is never replaced", path)
    elif not output.is_file():
        raise SpanboxError("is not a regular file", path)
    if not force:
        raise SpanboxError("already exists; --force replaces it", path)


def write_whole(path: StrPath, data: bytes | memoryview, *, durable: bool = True) -> None:
    """Write a file under another name and rename it, so that it is never seen in part."""
    write_together({Path(path): data}, durable=durable)


def write_together(files: Mapping[Path, bytes | memoryview], *, durable: bool = True) -> None:
    """Write files that belong together. None changes until all are on the disk, and they appear in their order."""
    scraps = {path: path.with_name(f"{_scrap_prefix(path)}{uuid.uuid4().hex}{_SCRAP}") for path in files}
    try:
        for path, data in files.items():
            if durable:
                path.parent.mkdir(parents=True, exist_ok=True)
                _remove_scraps_of(path)
            with scraps[path].open("wb") as file:
                file.write(data)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        for path, scrap in scraps.items():
            scrap.replace(path)
    except BaseException as error:
        for scrap in scraps.values():
            with suppress(OSError):
                scrap.unlink()
        if isinstance(error, OSError):
            raise Setback(f"cannot be written: {error.strerror}", path) from error
        raise


@contextmanager
def output_folder(path: StrPath, job: str = "") -> Iterator[Path]:
    """Yield `OUT.partial` to fill, and rename it when the block ends. The block must write the manifest, last.

    What an interrupted run of the same `job`, a digest of all its inputs, left there is kept for the block to reuse.
    Unusable input leaves nothing, since running again would not mend it.
    """
    from filelock import FileLock, Timeout  # slow to import, and light commands write no folder

    output = Path(path).resolve()
    partial = output.with_name(output.name + ".partial")
    try:
        if partial.is_dir() and any(partial.iterdir()) and not _is_marked(partial):
            raise SpanboxError("is in the way, and spanbox did not write it", partial)
        partial.mkdir(parents=True, exist_ok=True)
        with FileLock(partial / _LOCK, timeout=0):
            try:
                _being_written.add(partial)
                _begin(partial, job)
                yield partial
            except BaseException as error:
                if not job or (isinstance(error, SpanboxError) and not isinstance(error, Setback)):
                    _empty(partial)
                    shutil.rmtree(partial, ignore_errors=True)
                elif isinstance(error, KeyboardInterrupt) and not error.args:
                    error.args = ("interrupted; the same command resumes",)
                raise
            finally:
                _being_written.discard(partial)
            for scrap in list(partial.rglob(f"*{_SCRAP}")):
                scrap.unlink()
        _publish(partial, output)
    except Timeout as error:
        raise SpanboxError("another run is writing it", path) from error
    except OSError as error:
        raise Setback(f"cannot be written: {error.strerror or error}", path) from error


def refuse_unfinished(path: StrPath) -> None:
    """Nothing in the folder of a run that has not ended is read as if it were whole."""
    real = Path(path).resolve()
    for folder in (real, *real.parents):
        if folder.suffix == ".partial" and _is_marked(folder) and folder not in _being_written:
            raise SpanboxError("is the work of a run that has not ended; run that command again to finish it", path)
        if (folder / MANIFEST).is_file():  # a finished part, such as the test images that a study hands to a program
            return


def _input_within(output: Path, inputs: Iterable[StrPath | None]) -> Path | None:
    """There may be a hundred thousand inputs, so each costs a `stat` or two, and each folder is resolved once."""
    real, status = output.resolve(), output.stat()
    holds = cache(lambda folder: folder.resolve().is_relative_to(real))
    for source in map(Path, dict.fromkeys(filter(None, inputs))):
        with suppress(OSError, ValueError):  # whoever reads a missing input reports it
            if os.path.samestat(source.stat(), status):
                return source
            if S_ISDIR(status.st_mode) and (holds(source.parent) or (source.is_symlink() and holds(source))):
                return source
    return None


def _scrap_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}"


def _remove_scraps_of(path: Path) -> None:
    """Those of a run that was killed. A folder in the making is swept once at its end, and not for each file."""
    if _being_written.isdisjoint(path.parents):
        for scrap in path.parent.glob(f"{_scrap_prefix(path)}*{_SCRAP}"):
            scrap.unlink(missing_ok=True)


def _is_marked(partial: Path) -> bool:
    return (partial / _JOB).exists() or (partial / _LOCK).exists()


def _begin(partial: Path, job: str) -> None:
    """Keep what the same job left, and nothing else. The job's name is blank while another's files are removed."""
    marker = partial / _JOB
    if not job or not marker.is_file() or marker.read_text() != job:
        marker.write_text("")
        _empty(partial)
        marker.write_text(job)


def _empty(partial: Path) -> None:
    """The marks stay, so that a folder that is only half removed is still known to be unfinished."""
    for entry in list(partial.iterdir()):
        if entry.name not in (_JOB, _LOCK):
            _remove(entry)


def _publish(partial: Path, output: Path) -> None:
    """Folders cannot be swapped in one step, so the old one stays whole as `.OUT.replaced` until the new stands."""
    old, trash = (output.with_name(f".{output.name}{ending}") for ending in (".replaced", _SCRAP))
    _remove(trash)
    if output.exists():
        _remove(old)
        output.rename(old)
    try:
        partial.rename(output)
    except BaseException:
        if old.exists() and not output.exists():
            old.rename(output)
        raise
    if old.exists():
        old.rename(trash)
    for leftover in (output / _JOB, output / _LOCK, trash):
        _remove(leftover)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
