"""The trained dense detector, on PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import timm
import torch

from spanbox.core.arrays import Pixels, batches
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.core.regions import Regions
from spanbox.core.thresholds import Thresholds
from spanbox.detectors.base import KINDS, Kind
from spanbox.detectors.dense.network import Network
from spanbox.detectors.dense.pipeline import Pipeline
from spanbox.detectors.dense.settings import Settings
from spanbox.detectors.dense.tiles import TiledDetector, as_regions
from spanbox.detectors.training_loop import loaded_network, weights_of
from spanbox.features.backbones import exact_convolutions
from spanbox.io.model_file import ModelFile, write_model_file

_GPU_BATCH = 16


@dataclass(frozen=True, eq=False)
class DenseDetector(TiledDetector):
    settings: Settings
    network: Network
    thresholds: Thresholds | None = None
    kind: ClassVar[Kind] = KINDS["dense"]

    @property
    def batch(self) -> int:
        return 1 if self.network.head.weight.device.type == "cpu" else _GPU_BATCH

    @torch.inference_mode()
    def find_in_tiles(self, tiles: Sequence[Pixels], sizes: Sequence[float]) -> list[Regions]:
        device, pipeline = self.network.head.weight.device, Pipeline(self.network, self.settings)
        found = []
        for some in batches(range(len(tiles)), self.batch):
            pictures = [torch.from_numpy(tiles[at]).to(device) for at in some]
            with exact_convolutions(device):
                in_batch = pipeline.batch(pictures, [torch.tensor(float(sizes[at])) for at in some])
            for detections in in_batch:
                found.append(as_regions(*(column.cpu().numpy() for column in detections)))
        return found

    def save(self, path: StrPath) -> None:
        write_model_file(path, self.kind.name, self.settings, weights_of(self.network), self.thresholds)


def load(file: ModelFile) -> DenseDetector:
    """The file holds every weight, so nothing is downloaded."""
    settings = file.settings(Settings)
    file.require(settings.are_sound and settings.architecture in timm.list_models(), "its settings")

    def make() -> Network:
        try:
            backbone = timm.create_model(settings.architecture, features_only=True)
        except RuntimeError as error:  # not every architecture has feature maps
            raise SpanboxError(f"the model is damaged: {error}", file.path) from error
        return Network(backbone, len(settings.classes))

    return DenseDetector(settings, loaded_network(make, file).to(memory_format=torch.channels_last), file.thresholds)
