"""What every detector offers, and the list of them."""

import importlib
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from spanbox.core.errors import StrPath, optional_module
from spanbox.core.regions import Regions
from spanbox.core.thresholds import Thresholds
from spanbox.detectors.options import DetectOptions, TrainOptions

_EVERY_TRAINING = "minutes steps seed from_model validate"


@dataclass(frozen=True)
class Kind:
    """A package here, with `trainer.train(samples, monitor, start)` and `model.load`."""

    name: str
    axes: int
    train_options: str  # those of `TrainOptions` that apply, beside `_EVERY_TRAINING`
    find_options: str  # those of `DetectOptions` that its `find` takes
    holds_out: bool = False  # it keeps pictures back for validation where the data has no such split
    is_network: bool = True  # it needs PyTorch, which uses all cores for one picture

    def part(self, module: str) -> Any:
        if self.is_network:
            optional_module("timm", "torch")
        return importlib.import_module(f"spanbox.detectors.{self.name}.{module}")

    def check(self, options: TrainOptions | DetectOptions) -> None:
        own = f"{_EVERY_TRAINING} {self.train_options}" if isinstance(options, TrainOptions) else self.find_options
        applicable = own.split()
        if self.is_network or options.device == "cpu":
            applicable.append("device")
        if self.axes == 1:
            applicable.append("features")
        else:
            applicable.append("rate")
        options.require_only(applicable, f"the {self.name} detector")


KINDS = {
    kind.name: kind
    for kind in (
        Kind("cascade", 2, "backgrounds mirror", "min_size scale_step", is_network=False),
        Kind("dense", 2, "backbone image_size mirror", "tile", holds_out=True),
        Kind("ssn", 1, "mirror", "completeness regression"),
    )
}


class Detector(Protocol):
    """Its classes, and `find`, which takes one picture or one video's features."""

    kind: ClassVar[Kind]

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def thresholds(self) -> Thresholds | None:
        """Those of the best F1 on validation data, if it was validated."""

    def find(self, picture: Any, /, *args: Any, **options: Any) -> Regions: ...

    def save(self, path: StrPath) -> None: ...
