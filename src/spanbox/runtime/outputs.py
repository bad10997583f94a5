"""Outputs are claimed before the work starts, appear whole or not at all, and replace only what spanbox wrote."""

import os
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from stat import S_ISDIR

from spanbox.core.errors import Setback, SpanboxError, StrPath
from spanbox.runtime import unfinished
from spanbox.runtime.inventory import MANIFEST as MANIFEST
from spanbox.runtime.inventory import SCRAP, entries, is_empty, refuse_users_files, users_files
from spanbox.runtime.replacing import (
    flush_folder,
    flush_names,
    remove_replaced,
    settle_replaced,
    swap_files,
    swap_folder,
)

_being_written: set[Path] = set()  # a job may read back what it has written itself


@dataclass(frozen=True)
class _Claim:
    output: Path
    force: bool
    checked: list[tuple[str, int, int]]  # a folder's files as they were when it was checked


_claims: ContextVar[tuple[_Claim, ...]] = ContextVar("claims", default=())


def check_output(path: StrPath, *, force: bool, inputs: Iterable[StrPath | None] = (), folder: bool = False) -> None:
    """Refuse an output that cannot be written, or that would destroy something."""
    output = Path(path)
    refuse_input_within(path, inputs)
    place = _real(output, folder).parent
    nearest = next(each for each in (place, *place.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise SpanboxError(f"cannot be written: {nearest} is {'read-only' if nearest.is_dir() else 'a file'}", path)
    if output.is_dir():
        if not folder:
            raise SpanboxError("is a folder, but this command writes a file", path)
        if is_empty(output):
            return
        if not (output / MANIFEST).is_file():
            raise SpanboxError("is a folder that spanbox did not write, so it is never replaced", path)
        if force:
            refuse_users_files(users_files(output, entries(output)), path)
    elif output.exists() and not output.is_file():
        raise SpanboxError("is not a regular file", path)
    elif folder and output.exists():
        raise SpanboxError("is a file, but this command writes a folder", path)
    if not force and os.path.lexists(_real(output, folder)):
        raise SpanboxError("already exists; --force replaces it", path)


@contextmanager
def claimed(
    path: StrPath | None, *, force: bool, inputs: Iterable[StrPath | None] = (), folder: bool = False
) -> Iterator[None]:
    """Check an output, and keep other runs from it until the block ends. It is checked again when it is written."""
    if path is None:
        yield
        return
    output, inputs = _real(Path(path), folder), list(inputs)
    if _claim_on(output):
        refuse_input_within(path, inputs)
        yield
        return
    with ExitStack() as stack:
        with _as_setback(path):
            checked = _stamps(output)
            check_output(path, force=force, inputs=inputs, folder=folder)
            lock = output.with_name(_scrap_prefix(output) + unfinished.LOCK)
            if folder:
                unfinished.refuse_in_the_way(partial := unfinished.partial_of(output))
                refuse_input_within(partial, inputs)
                lock = partial / unfinished.LOCK
            stack.enter_context(_locked(lock, path))
            if folder and settle_replaced(output):
                checked = _stamps(output)
                check_output(path, force=force, inputs=inputs, folder=True)
        stack.callback(_claims.reset, _claims.set((*_claims.get(), _Claim(output, force, checked))))
        yield


def write_whole(path: StrPath, data: bytes | memoryview, *, durable: bool = True) -> None:
    """Write a file under another name and rename it, so that it is never seen in part."""
    write_together({Path(path): data}, durable=durable)


def write_together(files: Mapping[Path, bytes | memoryview | None], *, durable: bool = True) -> None:
    """Write files that belong together, and remove those without data.

    None changes until all are on the disk. A file never stands beside another run's version of those before it.
    """
    new = {path: data for path, data in files.items() if data is not None}
    scraps = {path: path.with_name(f"{_scrap_prefix(path)}{uuid.uuid4().hex}{SCRAP}") for path in new}
    last = list(files)[-1]
    try:
        with _as_setback(last):
            for path, data in new.items():
                if durable:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    _remove_scraps_of(path)
                with scraps[path].open("wb") as file:
                    file.write(data)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
            if durable:
                _refuse_newcomers(list(files), scraps)
            if len(files) == 1:
                scraps[last].replace(last)
            else:
                swap_files(list(files), scraps)
            if durable:
                flush_names(last.parent)
    except BaseException:
        for scrap in scraps.values():
            with suppress(OSError):
                scrap.unlink()
        raise


@contextmanager
def output_file(output: StrPath) -> Iterator[Path]:
    """For a file too large to hold in memory: yield a hidden one to write, and rename it when the block ends."""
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


@contextmanager
def output_folder(path: StrPath, job: str = "") -> Iterator[Path]:
    """Yield `OUT.partial` to fill, and rename it when the block ends. The block must write the manifest, last.

    What an interrupted run of the same `job`, a digest of all its inputs, left there is kept for the block to reuse.
    Unusable input leaves nothing, since running again would not mend it.
    A folder that the caller has not `claimed` is claimed here, as with `--force`.
    """
    output = Path(path).resolve()
    with claimed(path, force=True, folder=True), _as_setback(path):
        claim, partial = _claim_on(output), unfinished.partial_of(output)
        assert claim is not None
        unfinished.begin(partial, job, claim.force)
        try:
            _being_written.add(partial)
            yield partial
            replaced = _publish(partial, path, claim)
        except BaseException as error:
            if not job or (isinstance(error, SpanboxError) and not isinstance(error, Setback)):
                unfinished.discard(partial)
            else:
                unfinished.pause(partial)
                if isinstance(error, KeyboardInterrupt) and not error.args:
                    error.args = ("interrupted; the same command resumes",)
            raise
        finally:
            _being_written.discard(partial)
        unfinished.unmark(output)
        remove_replaced(output, replaced)


def refuse_unfinished(path: StrPath) -> None:
    """Nothing in the folder of a run that has not ended is read as if it were whole."""
    real = Path(path).resolve()
    for folder in (real, *real.parents):
        if unfinished.is_unfinished(folder) and folder not in _being_written:
            raise SpanboxError("is the work of a run that has not ended; run that command again to finish it", path)
        if (folder / MANIFEST).is_file():  # a finished part, such as the test images that a study hands to a program
            return


@contextmanager
def _as_setback(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Setback(f"cannot be written: {error.strerror or error}", path) from error


@contextmanager
def _locked(lock: Path, output: StrPath) -> Iterator[None]:
    """Hold a lock file. It goes afterwards, with the folders that were made for it and have stayed empty."""
    from filelock import FileLock, Timeout  # slow to import, and light commands write nothing

    made = [folder for folder in lock.parents if not folder.exists()]
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock, timeout=0):
            held = lock.stat()
            try:
                yield
            finally:
                with suppress(OSError):
                    if os.path.samestat(held, lock.stat()):  # a published folder has taken its lock along
                        unfinished.release(lock)
    except Timeout as error:
        raise SpanboxError("another run is writing it", output) from error
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()


def _real(output: Path, folder: bool) -> Path:
    """A link to a folder leads to the output. A link to a file is the output, and what it points at stays."""
    return output.resolve() if folder else output.parent.resolve() / output.name


def _claim_on(output: Path) -> _Claim | None:
    return next((claim for claim in _claims.get() if claim.output == output), None)


def _stamps(folder: Path) -> list[tuple[str, int, int]]:
    """Enough to see that a folder of ours has not changed, without reading its files again."""
    names = entries(folder) if (folder / MANIFEST).is_file() else []
    return [(name, (status := os.lstat(f"{folder}/{name}")).st_size, status.st_ctime_ns) for name in names]


def refuse_input_within(path: StrPath, inputs: Iterable[StrPath | None]) -> None:
    """There may be a hundred thousand inputs, so each costs a `stat` or two, and each folder is resolved once."""
    if not (output := Path(path)).exists():
        return
    real, status = output.resolve(), output.stat()
    holds = cache(lambda folder: folder.resolve().is_relative_to(real))
    for source in map(Path, dict.fromkeys(filter(None, inputs))):
        within = False
        with suppress(OSError, ValueError):  # whoever reads a missing input reports it
            within = os.path.samestat(source.stat(), status) or (
                S_ISDIR(status.st_mode) and (holds(source.parent) or (source.is_symlink() and holds(source)))
            )
        if within:
            raise SpanboxError(f"the output is or contains the input {source}; choose another", path)


def _refuse_newcomers(paths: list[Path], scraps: Mapping[Path, Path]) -> None:
    """A file that appeared during the work stays, and so does the work, under another name."""
    for path in paths:
        claim = _claim_on(_real(path, folder=False))
        if claim and not claim.force and os.path.lexists(path):
            prefix = f"new-{uuid.uuid4().hex[:6]}-"
            kept = [scrap.rename(own.with_name(prefix + own.name)) for own, scrap in scraps.items()]
            raise SpanboxError(f"appeared during the work, and is not replaced; the result is in {kept[-1]}", path)


def _scrap_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}"


def _remove_scraps_of(path: Path) -> None:
    """Those of a run that was killed. A folder in the making is swept once at its end, and not for each file."""
    if _being_written.isdisjoint(path.parents):
        for scrap in path.parent.glob(f"{_scrap_prefix(path)}*{SCRAP}"):
            scrap.unlink(missing_ok=True)


def _publish(partial: Path, path: StrPath, claim: _Claim) -> list[str]:
    """Put the new folder on the disk and in the old one's place. Gives the old one's files, which are ours."""
    unfinished.sweep(partial)
    flush_folder(partial)
    present = _stamps(claim.output)
    if not present or present != claim.checked:
        try:
            check_output(path, force=claim.force, folder=True)
        except SpanboxError as error:
            raise Setback(f"{error} (it changed during the work)") from error
    swap_folder(partial, claim.output)
    return [name for name, _, _ in present]
