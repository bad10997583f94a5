"""One bad record is one fault: an error with its place or, with `--skip-bad`, a line in a note."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from spanbox.core.arrays import Mask
from spanbox.core.errors import Note, Place, SpanboxError, StrPath, refuse, tally

_LISTED = 100


class BadRecords:
    def __init__(self, skip: bool = False) -> None:
        self.skip = skip
        self._causes: dict[Place, str] = {}

    def add(self, cause: str, path: StrPath, where: int | str | None = None) -> None:
        """Unless this raises, the caller goes on without the record."""
        self.among(np.ones(1, bool), cause, lambda _: (path, where))

    def among(self, bad: Mask, cause: str | Callable[[int], str], place: Callable[[int], Place]) -> Mask:
        """`add` for each of the `bad` rows, which it returns."""
        if not self.skip:
            refuse(bad, cause, place, "; --skip-bad goes on without")
        for row in np.flatnonzero(bad).tolist():
            self._causes.setdefault(place(row), cause if isinstance(cause, str) else cause(row))
        return bad

    @contextmanager
    def one(self) -> Iterator[None]:
        """The block reads one record. Its error, which names the place, is that record's fault."""
        try:
            yield
        except SpanboxError as error:
            if not self.skip:
                raise SpanboxError(f"{error}; --skip-bad goes on without") from error
            self._causes[str(error), None] = ""

    @property
    def notes(self) -> tuple[Note, ...]:
        faults = [SpanboxError(cause, *place) if cause else place[0] for place, cause in self._causes.items()]
        return tally("bad records, dropped", faults, fault=True, shown=_LISTED)
