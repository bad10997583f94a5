"""A study's TOML file. Its paths are relative to the file."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from spanbox.core.errors import SpanboxError
from spanbox.io.toml import converted, read_toml
from spanbox.metrics.options import Numbers, ScoreOptions

_Natural = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class DetectorSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Literal["cascade", "dense", "command"]
    steps: Annotated[int, msgspec.Meta(ge=1)]  # the same in every arm, so that more data does not mean more training
    backbone: str | None = None
    image_size: int | None = None
    mirror: bool | None = None
    device: str | None = None
    # The user's own detector.
    train: tuple[str, ...] = ()
    detect: tuple[str, ...] = ()
    format: str = "coco"
    predictions: str = "predictions.json"  # the name that {predictions} ends in
    inputs: tuple[str, ...] = ()  # files that the commands depend on, beside those that their arguments name

    def __post_init__(self) -> None:
        if not bool(self.train) == bool(self.detect) == (self.name == "command"):
            raise ValueError('`train` and `detect` go together with name = "command"')
        if Path(self.predictions).name != self.predictions or self.predictions in ("", ".."):
            raise ValueError("`predictions` is a plain file or folder name")


class StudySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    train: str
    test: str
    recipes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    detector: DetectorSettings
    seeds: Annotated[tuple[_Natural, ...], msgspec.Meta(min_length=1)] = (0, 1)
    images: str | None = None
    protocol: str | None = None
    iou: Numbers | None = None
    precision: Numbers = ScoreOptions.precision
    confidence: float = 0.95


def read_study(path: Path) -> StudySettings:
    settings = converted(read_toml(path), StudySettings, path)
    names = [Path(recipe).stem for recipe in settings.recipes]
    if len(set(names)) < len(names) or len(set(settings.seeds)) < len(settings.seeds):
        raise SpanboxError("a recipe's name or a seed is listed twice", path)
    return settings
