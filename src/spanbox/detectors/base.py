"""What every detector offers, and the list of them."""

import importlib
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from spanbox.core.errors import StrPath, optional_module
from spanbox.core.regions import Regions
from spanbox.detectors.options import DetectOptions, TrainOptions


@dataclass(frozen=True)
class Kind:
    """A package here, with `trainer.train` and `model.load`."""

    name: str
    axes: int
    train_options: str  # those of `TrainOptions` that apply, beside `minutes`, `steps` and `seed`
    find_options: str  # those of `DetectOptions` that its `find` takes
    is_network: bool = True  # it needs PyTorch, which uses all cores for one picture

    def part(self, module: str) -> Any:
        if self.is_network:
            optional_module("timm", "torch")
        return importlib.import_module(f"spanbox.detectors.{self.name}.{module}")

    def check(self, options: TrainOptions | DetectOptions) -> None:
        own = f"minutes steps seed {self.train_options}" if isinstance(options, TrainOptions) else self.find_options
        applicable = own.split()
        if self.is_network or options.device == "cpu":
            applicable.append("device")
        if self.axes == 1:
            applicable.append("features")
        options.require_only(applicable, f"the {self.name} detector")


KINDS = {
    kind.name: kind
    for kind in (
        Kind("cascade", 2, "backgrounds mirror", "min_size scale_step", is_network=False),
        Kind("dense", 2, "backbone image_size mirror", ""),
        Kind("ssn", 1, "", "completeness regression"),
    )
}


class Detector(Protocol):
    """Its classes, and `find`, which takes one picture or one video's features."""

    kind: ClassVar[Kind]

    @property
    def classes(self) -> tuple[str, ...]: ...

    def find(self, picture: Any, /, *args: Any, **options: Any) -> Regions: ...

    def save(self, path: StrPath) -> None: ...
