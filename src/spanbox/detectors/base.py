"""What all detectors are told and what they offer."""

import math
import time
from collections.abc import Sized
from dataclasses import dataclass, field
from typing import Protocol

from spanbox.core.dataset import Items
from spanbox.core.errors import StrPath, require
from spanbox.core.regions import Regions
from spanbox.runtime.progress import Progress, silent


@dataclass(frozen=True)
class Training:
    """The options of `train`. Each detector uses those that apply to it."""

    minutes: float | None = None
    steps: int | None = None  # updates of a network, or trees of a cascade
    seed: int = 0
    device: str | None = None
    backbone: str | None = None
    image_size: int | None = None
    mirror: bool | None = None
    tilt: bool = True  # a cascade also trains on copies turned by a few degrees
    backgrounds: StrPath | None = None
    features: StrPath | None = None
    checkpoint: StrPath | None = None  # where unfinished work is kept
    progress: Progress = silent
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        require(self.minutes is None or 0 < self.minutes < math.inf, "--minutes must be above 0")
        require(self.steps is None or self.steps >= 1, "--steps must be at least 1")
        require(self.seed >= 0, "--seed must not be negative")

    @property
    def deadline(self) -> float:
        """When learning must end, a little early so that saving fits too."""
        return math.inf if self.minutes is None else self.started + self.minutes * 60 - min(4, self.minutes * 6)

    def mirrors(self, classes: Sized) -> bool:
        """With several classes, one may be the mirror image of another."""
        return len(classes) == 1 if self.mirror is None else self.mirror


@dataclass(frozen=True)
class Detecting:
    """The options of `detect`."""

    device: str | None = None
    features: StrPath | None = None
    min_size: float | None = None  # of a cascade's window, in pixels
    scale_step: float = 1.1
    completeness: bool = True
    regression: bool = True
    progress: Progress = silent


class Detector(Protocol):
    @property
    def axes(self) -> int: ...

    @property
    def classes(self) -> tuple[str, ...]: ...

    def detect(self, items: Items, options: Detecting) -> Regions: ...

    def save(self, path: StrPath) -> None: ...
