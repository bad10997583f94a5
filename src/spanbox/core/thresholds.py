"""The least score that is kept in each class."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Literal

import numpy as np

from spanbox.core.arrays import Floats, Mask
from spanbox.core.errors import Note, SpanboxError, require, some, tally
from spanbox.core.regions import Regions

OTHERS = "*"  # stands for every class that is not named


@dataclass(frozen=True)
class Promise:
    """What thresholds were chosen for."""

    measure: Literal["precision", "recall"]
    target: float
    confidence: float
    iou: float
    protocol: str
    iou_type: str
    classes: tuple[str, ...]  # those whose threshold is safe; the others had too little data

    def __str__(self) -> str:
        return f"{self.measure} {self.target:g} at IoU {self.iou:g}"


@dataclass(frozen=True)
class Thresholds:
    """A detection is kept when its score is at least its class's threshold. A class with `None` keeps nothing.

    The name `*` stands for all other classes. Without it, a class that is not named is an error.
    """

    by_class: Mapping[str, float | None]
    chosen_for: Promise | None = None
    source: str | None = field(default=None, compare=False)  # the file, for messages

    def __post_init__(self) -> None:
        if not self.by_class:
            raise SpanboxError("the thresholds name no class", self.source)
        for name, value in self.by_class.items():
            if value is not None and not _is_finite_number(value):
                whose = "a threshold" if name == OTHERS else f"the threshold of {name!r}"
                raise SpanboxError(f"{whose} must be a finite number, not {value!r}", self.source)
        plain = {str(name): None if value is None else float(value) for name, value in self.by_class.items()}
        object.__setattr__(self, "by_class", plain)

    @classmethod
    def of(cls, value: float | Mapping[str, float | None] | Thresholds) -> Thresholds:
        """From one number for all classes, or from a number for each class's name."""
        if isinstance(value, Thresholds):
            return value
        require(value is not None, "a threshold must be a number, or a number for each class")
        return cls(value if isinstance(value, Mapping) else {OTHERS: value})

    def of_class(self, name: str) -> float | None:
        return self.by_class.get(name, self.by_class.get(OTHERS))

    def for_classes(self, classes: Sequence[str]) -> Floats:
        """Each class's threshold, with infinity where nothing is kept."""
        if OTHERS not in self.by_class and (missing := [name for name in classes if name not in self.by_class]):
            cause = f"no threshold for {some(missing)}, only for {some(list(self.by_class))}"
            remedy = f'give each a number, or null to drop it; "{OTHERS}" names all other classes'
            raise SpanboxError(f"{cause}; {remedy}", self.source)
        return np.array([math.inf if value is None else value for value in map(self.of_class, classes)])

    def spelt_out(self, classes: Sequence[str]) -> Thresholds:
        """The same, with each of `classes` named and no other."""
        values = [value if math.isfinite(value) else None for value in self.for_classes(classes).tolist()]
        return replace(self, by_class=dict(zip(classes, values, strict=True)))

    def keeps(self, classes: Sequence[str], regions: Regions) -> Mask:
        """The regions that reach their threshold. `classes` names their labels."""
        if regions.score is None:
            raise SpanboxError("a threshold needs detections with scores")
        used = np.flatnonzero(np.bincount(regions.label))
        least = np.full(len(classes), np.inf)
        least[used] = self.for_classes([classes[label] for label in used.tolist()])
        return regions.score >= least[regions.label]

    def notes(self, classes: Sequence[str]) -> tuple[Note, ...]:
        """What a user should hear when these are applied to `classes`."""
        known = {*classes, OTHERS}
        unused = [name for name in self.by_class if name not in known]
        dropped = [name for name in classes if self.by_class.get(name, self.by_class.get(OTHERS, 0)) is None]
        notes = tally("thresholds for classes that are not there", unused)
        return notes + tally("classes whose threshold is null, so that nothing is kept", dropped)

    def __str__(self) -> str:
        if list(self.by_class) == [OTHERS]:
            return str(self.by_class[OTHERS])
        return ", ".join(f"{name} {'none' if value is None else f'{value:g}'}" for name, value in self.by_class.items())


def _is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
