"""The library reports progress through a callback, and leaves the drawing to its caller."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

Progress = Callable[[str, float, float], None]
"""Called with the stage's name, the work done and the work in all."""


@dataclass(frozen=True)
class Check:
    """A training's figures at one step. The scores are on validation data, and `None` without it."""

    step: int
    seconds: float
    loss: float | None  # the mean since the check before
    map: float | None = None  # the mean over the IoUs from 0.5 to 0.95
    map50: float | None = None
    best: bool = False  # so far; the last of these is the model that is saved

    def __str__(self) -> str:
        figures = [] if self.loss is None else [f"loss {self.loss:.3f}"]
        if self.map is not None:
            figures += [f"validation MAP {self.map50:.3f} at IoU 0.5", f"{self.map:.3f} at 0.5 to 0.95"]
        kept = " (kept)" if self.best and self.map is not None else ""
        return f"Step {self.step:,} ({self.seconds:.0f} s): {', '.join(figures)}{kept}"


class Stage(str):
    """The name of a stage that trains, with its figures."""

    loss: float | None  # the mean of the last few steps
    checks: tuple[Check, ...]

    def __new__(cls, name: str, loss: float | None = None, checks: tuple[Check, ...] = ()) -> Self:
        stage = super().__new__(cls, name)
        stage.loss, stage.checks = loss, checks
        return stage


def silent(stage: str, done: float, total: float) -> None:
    """The default: tell nobody."""


def tracked[T](steps: Iterable[T], total: int, stage: str, progress: Progress) -> Iterator[T]:
    """Pass `steps` through, reporting each."""
    progress(stage, 0, total)
    for done, step in enumerate(steps, 1):
        progress(stage, done, total)
        yield step


def part_of(progress: Progress, stage: str, before: float, share: float, total: float) -> Progress:
    """Report a smaller job as the `share` of a stage's `total` that starts at `before`."""
    return lambda _, done, of: progress(stage, before + share * done / of, total)
