"""What the library tells its user: one error type, and notes on what it found along the way."""

import importlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` imports this module, and must not wait for NumPy
    import numpy as np

    from spanbox.core.arrays import Mask

StrPath = str | os.PathLike[str]
Place = tuple[StrPath, int | str | None]  # a file, and a line or record in it
EXAMPLES = 5


class SpanboxError(ValueError):
    """Unusable input or options. The message names the file, the line or record, and the cause."""

    def __init__(self, cause: str, path: StrPath | None = None, where: int | str | None = None) -> None:
        place = [os.fspath(path)] if path is not None else []
        if where is not None:
            place.append(where if isinstance(where, str) else f"line {where}")
        super().__init__(f"{', '.join(place)}: {cause}" if place else cause)


class Setback(SpanboxError):
    """A failure of the machine and not of the input, such as a full disk. Running again may succeed."""


@dataclass(frozen=True)
class Note:
    """Something that the user should know, with how often it occurred. A fault makes `check` fail."""

    text: str
    count: int | None = None
    examples: tuple[str, ...] = ()
    fault: bool = False

    def __str__(self) -> str:
        if self.count is None:
            return self.text
        more = ", ..." if self.count > len(self.examples) >= EXAMPLES else ""
        return f"{self.text}: {self.count:,}" + (f" ({', '.join(self.examples)}{more})" if self.examples else "")


def tally(text: str, cases: Iterable[object], *, fault: bool = False, shown: int | None = EXAMPLES) -> tuple[Note, ...]:
    """A note that counts `cases` and shows the first few, or no note when there are none."""
    names = list(map(str, cases))
    return (Note(text, len(names), tuple(dict.fromkeys(names))[:shown], fault),) if names else ()


def some(values: Sequence[object]) -> str:
    """The first few values, for a message."""
    more = f", ... ({len(values):,} in all)" if len(values) > EXAMPLES else ""
    return ", ".join(repr(value) for value in values[:EXAMPLES]) + more if len(values) else "none"


def choose(name: str, known: Iterable[str], what: str) -> str:
    """`name` in lower case, or an error that lists the choices."""
    choices = list(known)
    if name.lower() not in choices:
        raise SpanboxError(f"unknown {what} {name!r}; choose from {', '.join(choices)}")
    return name.lower()


def require(condition: object, cause: str) -> None:
    """Refuse an option or argument unless `condition` holds."""
    if not condition:
        raise SpanboxError(cause)


def optional_module(name: str, extra: str) -> ModuleType:
    """Import a package that only one of spanbox's extras installs."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        cause = f"this needs an extra ({error}); add it with: pip install 'spanbox[{extra}]'"
        raise SpanboxError(cause) from error


def skip_or_refuse(what: str, cases: Sequence[object], path: StrPath | None, skip_bad: bool) -> tuple[Note, ...]:
    """An error that lists all the bad cases or, with `skip_bad`, a note that does."""
    if cases and not skip_bad:
        listed = "".join(f"\n  {case}" for case in dict.fromkeys(cases))
        raise SpanboxError(f"{what}: {len(cases):,} (--skip-bad goes on without them){listed}", path)
    return tally(what, cases, fault=True, shown=None)


def refuse(
    bad: Mask | np.bool_, cause: str | Callable[[int], str], place: Callable[[int], Place], hint: str = ""
) -> None:
    """Raise for the first bad row."""
    if bad.any():
        row, count = int(bad.argmax()), int(bad.sum())
        others = f" ({count - 1:,} more like it)" if count > 1 else ""
        raise SpanboxError((cause if isinstance(cause, str) else cause(row)) + others + hint, *place(row))
