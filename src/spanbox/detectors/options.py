"""The options of `train` and `detect`. `KINDS` says which of them apply to each detector."""

import math
import time
from collections.abc import Sized
from dataclasses import dataclass, field

from spanbox.core.errors import StrPath, require
from spanbox.core.options import Options, option
from spanbox.runtime.progress import Progress, silent

Tile = str | int
USUAL_RATE = 5
_SMALLEST_TILE = 32
_DEVICE = "cpu, cuda, cuda:1 or mps. By default a GPU if there is one."
_FEATURES = "Snippet features: an .npz file or a folder of .npy files."


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Options):
    minutes: float | None = option(None, "Stop within this time.")
    steps: int | None = option(None, "Trees for each class of a cascade (1000), or a network's updates (dense: 3000).")
    seed: int = option(0, "The same seed gives the same result.")
    backgrounds: StrPath | None = option(
        None, "Pictures without the object. With these, a cascade can learn from crops."
    )
    features: StrPath | None = option(None, _FEATURES)
    backbone: str | None = option(None, "A timm model's name or folder, for dense. By default mobilenetv4_conv_small.")
    image_size: int | None = option(
        None, "The longer side of dense's pictures. By default 320, or more for small objects."
    )
    mirror: bool | None = option(
        None,
        "Also train on mirror images. By default, a cascade does with one class, dense for its boxes, and ssn in part.",
    )
    from_model: StrPath | None = option(None, "A model to go on from, with the same or other classes.", "--from")
    validate: bool = option(True, "Score on the validation split as training goes; without one, dense holds some out.")
    device: str | None = option(None, _DEVICE)
    tilt: bool = True  # a cascade also trains on copies turned by a few degrees
    checkpoint: StrPath | None = None  # where unfinished work is kept
    force: bool = False  # a checkpoint for other settings may be thrown away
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


@dataclass(frozen=True, kw_only=True)
class DetectOptions(Options):
    features: StrPath | None = option(None, _FEATURES)
    min_size: float | None = option(None, "A cascade's smallest window, in pixels.")
    scale_step: float = option(1.1, "Between a cascade's window sizes.")
    tile: Tile = option(
        "auto", "For dense: auto, off, or the side in pixels of the tiles that a large picture is cut into."
    )
    rate: float | None = option(None, f"The frames a second of a video to search for boxes. By default {USUAL_RATE}.")
    completeness: bool = option(True, "Let ssn judge whether a span is whole.")
    regression: bool = option(True, "Let ssn move a span's ends.")
    device: str | None = option(None, _DEVICE)
    progress: Progress = silent

    def __post_init__(self) -> None:
        require(self.rate is None or self.rate > 0, "--rate must be above 0")


def tile_side(tile: Tile) -> float | None:
    """In pixels: infinite for `off`, and `None` for `auto`."""
    text = str(tile).strip().lower()
    if text in ("auto", "off"):
        return None if text == "auto" else math.inf
    require(
        text.isdecimal() and int(text) >= _SMALLEST_TILE, f"--tile is auto, off, or at least {_SMALLEST_TILE} pixels"
    )
    return int(text)
