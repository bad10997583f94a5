"""`OUT.partial`, where a folder is made. Hidden marks say which job it is for, and which files are that job's."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spanbox.core.errors import SpanboxError
from spanbox.runtime.inventory import SCRAP, entries, is_empty, litter_in, refuse_users_files, remove

LOCK = ".spanbox-lock"
_JOB, _NAMES = ".spanbox-job", ".spanbox-names"


def partial_of(output: Path) -> Path:
    return output.with_name(output.name + ".partial")


def is_unfinished(folder: Path) -> bool:
    return folder.suffix == ".partial" and ((folder / _JOB).exists() or (folder / LOCK).exists())


def refuse_in_the_way(partial: Path) -> None:
    if partial.is_symlink() or partial.is_file() or (not is_unfinished(partial) and not is_empty(partial)):
        raise SpanboxError("is in the way, and spanbox did not write it as this output's work", partial)


def begin(partial: Path, job: str, force: bool) -> None:
    """Keep what the same job left, and nothing else. The job's name is blank while another's files are removed."""
    refuse_users_files(_users_files(partial), partial)
    marker = partial / _JOB
    earlier = marker.read_text() if marker.is_file() else ""
    if not job or earlier != job:
        if earlier and not force and not is_empty(partial):
            cause = "is unfinished work for other settings or inputs. The command that began it resumes it"
            raise SpanboxError(f"{cause}; --force throws it away", partial)
        marker.write_text("")
        remove(partial, entries(partial))
        marker.write_text(job)
    (partial / _NAMES).unlink(missing_ok=True)


@contextmanager
def only_writing(partial: Path, names: Iterable[str]) -> Iterator[None]:
    """Name a long stage's files in advance. Any other that appears is the user's, even if the run is killed."""
    _record(partial, [*entries(partial), *names])
    yield
    refuse_users_files(_users_files(partial), partial)
    (partial / _NAMES).unlink()


def pause(partial: Path) -> None:
    """Whatever comes into the folder from now on is the user's."""
    if not (partial / _NAMES).exists():
        with suppress(OSError):  # the disk may be full
            _record(partial, entries(partial))


def discard(partial: Path) -> None:
    remove(partial, set(entries(partial)).difference(_users_files(partial)))


def sweep(partial: Path) -> None:
    """Remove the scraps of a run that was killed."""
    for name in litter_in(partial):
        if name.endswith(SCRAP):
            (partial / name).unlink()


def release(lock: Path) -> None:
    """Remove a file's lock. A folder's lock marks it as unfinished, so it goes only with an empty folder."""
    if lock.name != LOCK:
        lock.unlink()
    elif is_empty(lock.parent):
        remove(lock.parent, litter_in(lock.parent))


def unmark(folder: Path) -> None:
    for mark in (_NAMES, _JOB, LOCK):
        (folder / mark).unlink(missing_ok=True)


def _record(partial: Path, names: list[str]) -> None:
    scrap = partial / f"{_NAMES}{SCRAP}"
    scrap.write_bytes(os.fsencode("\0".join(names)))
    scrap.replace(partial / _NAMES)


def _users_files(partial: Path) -> list[str]:
    if not (partial / _NAMES).is_file():
        return []
    own = set(os.fsdecode((partial / _NAMES).read_bytes()).split("\0"))
    return [name for name in entries(partial) if name not in own]
