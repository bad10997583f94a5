"""All that training knows between two stages, which is what a checkpoint holds."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from spanbox.core.arrays import Pixels
from spanbox.detectors.cascade.model import arrays_of, read_cascade
from spanbox.detectors.cascade.samples import TrainingSamples
from spanbox.detectors.cascade.sliding_window import Cascade
from spanbox.detectors.checkpoints import Work
from spanbox.io.model_file import ModelFile

MOST_POSITIVES = 80_000


@dataclass(frozen=True, eq=False)
class Stage:
    """It never changes, so Ctrl-C at any moment finds a whole one to save."""

    cascades: tuple[Cascade, ...] = ()  # of the classes begun so far
    seconds: tuple[float, ...] = ()  # spent on each
    # While the last class is unfinished: its number of jittered windows, its hard negatives, and the stride of mining.
    positives: int = 0
    negatives: Pixels = field(default_factory=lambda: np.empty((0, 0, 0, 0), np.uint8))
    stride: int = 1

    @property
    def finished(self) -> int:
        """The number of classes that are done."""
        return len(self.cascades) - bool(self.positives)

    def work(self, monitor: bytes) -> Work:
        arrays = arrays_of(self.cascades) | {
            "monitor": np.frombuffer(monitor, np.uint8),
            "typical": np.array([cascade.window.typical for cascade in self.cascades]),
            "seconds": np.array(self.seconds),
            "positives": np.array(self.positives),
            "negatives": self.negatives,
            "stride": np.array(self.stride),
        }
        return Work(sum(len(cascade.forest) for cascade in self.cascades), sum(self.seconds), arrays)

    @classmethod
    def of_checkpoint(cls, file: ModelFile, samples: TrainingSamples) -> Stage:
        file.require_finite()
        typical, seconds = (file.array(name, np.float64, 1).tolist() for name in ("typical", "seconds"))
        file.require(0 < len(typical) == len(seconds) <= len(samples.classes), "its classes")
        windows = [replace(window, typical=value) for window, value in zip(samples.windows, typical, strict=False)]
        cascades = tuple(read_cascade(file, label, window, samples.colour) for label, window in enumerate(windows))
        positives, stride = (file.array(name, np.int64, 0).item() for name in ("positives", "stride"))
        negatives = file.array("negatives", np.uint8, 4)
        shape = (windows[-1].height, windows[-1].width, 3 if samples.colour else 1)
        fits = negatives.shape[1:] == shape and len(negatives) < positives <= MOST_POSITIVES and 0 < stride <= 8
        file.require(fits or not positives, "its hard negatives")
        return cls(cascades, tuple(seconds), positives, negatives, stride)
