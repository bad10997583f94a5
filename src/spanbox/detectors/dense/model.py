"""The trained dense detector."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
import timm
import torch

from spanbox.core.arrays import Pixels
from spanbox.core.dataset import Items
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.core.overlap import suppress, voted
from spanbox.core.regions import Regions
from spanbox.detectors.base import Detecting
from spanbox.detectors.dense.network import STRIDES, Network, cells
from spanbox.detectors.learning import loaded_network, weights_of
from spanbox.features.backbones import device_named, standardised
from spanbox.formats.model_file import ModelFile, write_model_file
from spanbox.media.headers import image_files
from spanbox.media.pixels import load_pixels, resized
from spanbox.runtime.workers import in_threads

KIND = "dense"
SIZE_LIMIT = 4096
_VIEWS = (1.0, 0.6)  # shares of the image size at which a picture is seen
_CANDIDATES, _KEPT, _CLASSES_PER_BOX = 1000, 300, 3
_LEAST_SCORE = 1e-3


class Settings(msgspec.Struct, frozen=True):
    classes: tuple[str, ...]
    architecture: str
    image_size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class DenseDetector:
    settings: Settings
    network: Network
    axes = 2

    @property
    def classes(self) -> tuple[str, ...]:
        return self.settings.classes

    def detect(self, items: Items, options: Detecting) -> Regions:
        self.network.to(device_named(options.device))
        jobs = list(zip(image_files(items), items.name, strict=True))
        pictures = in_threads(lambda job: load_pixels(*job), jobs, "Detecting", options.progress)
        return Regions.found_in_turn(map(self.find, pictures), self.axes)

    @torch.inference_mode()
    def find(self, pixels: Pixels) -> Regions:
        """The objects in one upright BGR picture."""
        device = self.network.head.weight.device
        full = np.array(pixels.shape[1::-1])
        views, tables = [], []
        for share in _VIEWS:
            size = np.maximum(np.rint(full * share * self.settings.image_size / full.max()), 1).astype(int)
            padded = np.zeros((*(-(-size[::-1] // STRIDES[-1]) * STRIDES[-1]), 3), np.uint8)
            padded[: size[1], : size[0]] = resized(pixels, *size.tolist())[..., ::-1]
            picture = standardised(torch.from_numpy(padded)[None].to(device), self.settings.mean, self.settings.std)
            logits, boxes, maps = self.network(picture, torch.from_numpy(cells(*padded.shape[:2])).to(device))
            best = logits[0].topk(min(_CANDIDATES, logits.shape[1]))
            scale = np.tile(size / full, 2)
            tables.append(np.column_stack([boxes[0, best.indices].cpu().numpy() / scale, best.values.sigmoid().cpu()]))
            views.append((maps, scale))
        table = np.concatenate(tables)
        zeros, objectness = np.zeros(len(table)), table[:, 4]
        offered = Regions.from_corners(zeros, zeros, table[:, :4].clip(0, np.tile(full, 2)), score=objectness)
        objects = voted(offered[(objectness > 0.02) & (offered.volume > 0)], 0.6)[0][:_KEPT]
        assert objects.score is not None
        if not len(objects):
            return objects
        opinions = [
            self.network.classes(m, torch.from_numpy(objects.corners * s).float()[None].to(device)) for m, s in views
        ]
        best = torch.cat(opinions).mean(0).softmax(1)[:, :-1].topk(min(_CLASSES_PER_BOX, len(self.classes)))
        score = np.sqrt(objects.score[:, None] ** 2 * best.values.cpu().numpy()).ravel().round(6)
        rows = np.arange(len(objects)).repeat(best.indices.shape[1])
        found = replace(objects[rows], label=best.indices.cpu().numpy().ravel(), score=score)[score >= _LEAST_SCORE]
        return found[suppress(found, 0.4)[:_KEPT]]

    def save(self, path: StrPath) -> None:
        write_model_file(path, KIND, self.settings, weights_of(self.network))


def load(file: ModelFile) -> DenseDetector:
    """The file holds every weight, so nothing is downloaded."""
    settings = file.settings(Settings)
    known = settings.architecture in timm.list_models()
    file.require(known and settings.classes and 32 <= settings.image_size <= SIZE_LIMIT, "its settings")
    file.require(all(0 <= mean <= 1 for mean in settings.mean) and min(settings.std) > 1e-3, "its normalisation")

    def make() -> Network:
        try:
            backbone = timm.create_model(settings.architecture, features_only=True)
        except RuntimeError as error:  # not every architecture has feature maps
            raise SpanboxError(f"the model is damaged: {error}", file.path) from error
        return Network(backbone, len(settings.classes))

    return DenseDetector(settings, loaded_network(make, file).to(memory_format=torch.channels_last))
