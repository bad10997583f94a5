"""The library reports progress through a callback, and leaves the drawing to its caller."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
Progress = Callable[[str, float, float], None]
"""Called with the stage's name, the work done and the work in all."""


def silent(stage: str, done: float, total: float) -> None:
    """The default: tell nobody."""


def tracked(steps: Iterable[T], total: int, stage: str, progress: Progress) -> Iterator[T]:
    """Pass `steps` through, reporting each."""
    progress(stage, 0, total)
    for done, step in enumerate(steps, 1):
        progress(stage, done, total)
        yield step


def part_of(progress: Progress, stage: str, before: float, share: float, total: float) -> Progress:
    """Report a smaller job as the `share` of a stage's `total` that starts at `before`."""
    return lambda _, done, of: progress(stage, before + share * done / of, total)
