"""Outputs appear whole or not at all. Unfinished work lives in `OUT.partial`."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from spanbox.core.errors import Setback, SpanboxError, StrPath

MANIFEST = "spanbox.json"
_JOB, _LOCK, _SCRAP = ".spanbox-job", ".spanbox-lock", ".spanbox-tmp"
_being_written: set[Path] = set()  # a job may read back what it has written itself


def check_output(path: StrPath, *, force: bool, inputs: Iterable[StrPath | None] = (), folder: bool = False) -> Path:
    """Refuse an output that would destroy something. Long jobs call this before they start."""
    output = Path(path)
    real = output.resolve()
    for source in filter(None, inputs):
        if Path(source).resolve().is_relative_to(real):
            raise SpanboxError(f"the output is or contains the input {source}; choose another", path)
    if output.is_dir():
        if not folder:
            raise SpanboxError("is a folder, but this command writes a file", path)
        if not any(output.iterdir()):
            return output
        if not (output / MANIFEST).is_file():
            raise SpanboxError("is a folder that spanbox did not write, so it is never replaced", path)
    elif output.exists() and not output.is_file():
        raise SpanboxError("is not a regular file", path)
    if output.exists() and not force:
        raise SpanboxError("already exists; --force replaces it", path)
    return output


def write_whole(path: StrPath, *chunks: bytes | memoryview, durable: bool = True) -> None:
    """Write a file under another name and rename it, so that it is never seen in part."""
    output = Path(path)
    scrap = output.with_name(f".{uuid.uuid4().hex}{_SCRAP}")
    try:
        if durable:
            output.parent.mkdir(parents=True, exist_ok=True)
        with scrap.open("wb") as file:
            file.writelines(chunks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        scrap.replace(output)
    except BaseException as error:
        scrap.unlink(missing_ok=True)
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
        if partial.is_dir() and any(partial.iterdir()) and not any((partial / n).exists() for n in (_JOB, _LOCK)):
            raise SpanboxError("is in the way, and spanbox did not write it", partial)
        partial.mkdir(parents=True, exist_ok=True)
        with FileLock(partial / _LOCK, timeout=0):
            if not job or not (partial / _JOB).is_file() or (partial / _JOB).read_text() != job:
                (partial / _JOB).write_text("")
                for entry in partial.iterdir():
                    if entry.name not in (_JOB, _LOCK):
                        _remove(entry)
                (partial / _JOB).write_text(job)
            try:
                _being_written.add(partial)
                yield partial
            except BaseException as error:
                if not job or (isinstance(error, SpanboxError) and not isinstance(error, Setback)):
                    shutil.rmtree(partial, ignore_errors=True)
                raise
            finally:
                _being_written.discard(partial)
            for scrap in list(partial.rglob(f"*{_SCRAP}")):
                scrap.unlink()
        replaced = output.with_name(f".{uuid.uuid4().hex}{_SCRAP}")
        if output.exists():
            output.rename(replaced)
        partial.rename(output)
        for leftover in (output / _JOB, output / _LOCK, replaced):
            _remove(leftover)
    except Timeout as error:
        raise SpanboxError("another run is writing it", path) from error
    except OSError as error:
        raise Setback(f"cannot be written: {error}", path) from error


def is_unfinished(path: Path) -> bool:
    """Whether `path` is, or lies directly in, the folder of a run that has not ended."""
    folder = (path if path.is_dir() else path.parent).resolve()
    return folder.suffix == ".partial" and (folder / _JOB).exists() and folder not in _being_written


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
