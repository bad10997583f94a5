"""The trained dense detector."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np
import timm
import torch
from torch import Tensor

from spanbox.core.arrays import Floats, Ints, Pixels, by_falling_score
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.core.nms import box_voting, nms
from spanbox.core.regions import Regions
from spanbox.detectors.base import KINDS, Kind
from spanbox.detectors.dense.network import STRIDES, Network, cells
from spanbox.detectors.training_loop import loaded_network, weights_of
from spanbox.features.backbones import standardised
from spanbox.io.model_file import ModelFile, write_model_file
from spanbox.media.pixels import Picture, pixels_of, resized

SIZE_LIMIT = 4096
_VIEWS = (1.0, 0.6)  # shares of the image size at which a picture is seen
_CLASSES_PER_BOX = 3
_LEAST_OBJECTNESS, _LEAST_SCORE = 0.02, 1e-3
# All that scores `_PLAUSIBLE` is kept, however much it is. Long shots only fill the room that is left in a picture.
_PLAUSIBLE = 0.1
_ROOM_FOR_CELLS, _ROOM_FOR_BOXES = 1000, 300
_CHUNK = 300  # boxes that are classified together; each takes the memory of a feature map


class Settings(msgspec.Struct, frozen=True):
    classes: tuple[str, ...]
    architecture: str
    image_size: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


class _View(NamedTuple):
    corners: Floats  # of the best cells' boxes, in the picture's own pixels
    objectness: Floats
    maps: list[Tensor]
    scale: Floats  # from the picture's corners to the view's


@dataclass(frozen=True, eq=False)
class DenseDetector:
    settings: Settings
    network: Network
    kind: ClassVar[Kind] = KINDS["dense"]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.settings.classes

    @torch.inference_mode()
    def find(self, pixels: Picture) -> Regions:
        """The objects in one BGR or grey array, PIL image or file."""
        pixels = pixels_of(pixels)
        views = [self._view(pixels, share) for share in _VIEWS]
        corners = np.concatenate([view.corners for view in views]).clip(0, np.tile(pixels.shape[1::-1], 2))
        objectness = np.concatenate([view.objectness for view in views])
        zeros = np.zeros(len(corners), np.int64)
        candidates = Regions.from_corners(zeros, zeros, corners, score=objectness)
        candidates = candidates[(objectness > _LEAST_OBJECTNESS) & (candidates.volume > 0)]
        objects = _without_long_shots(box_voting(candidates, 0.6)[0])
        if not len(objects):
            return objects
        detections = self._classified(objects, views)
        return _without_long_shots(detections[nms(detections, 0.4)])

    def _view(self, pixels: Pixels, share: float) -> _View:
        """Run the network on the picture at `share` of the model's image size."""
        device = self.network.head.weight.device
        full = np.array(pixels.shape[1::-1])
        size = np.maximum(np.rint(full * share * self.settings.image_size / full.max()), 1).astype(int)
        width, height = size.tolist()
        padded_width, padded_height = np.ceil(size / STRIDES[-1]).astype(int) * STRIDES[-1]
        padded = np.zeros((1, padded_height, padded_width, 3), np.uint8)
        padded[0, :height, :width] = resized(pixels, width, height)[..., ::-1]
        picture = standardised(torch.from_numpy(padded).to(device), self.settings.mean, self.settings.std)
        logits, boxes, maps = self.network(picture, torch.from_numpy(cells(padded_height, padded_width)).to(device))
        objectness = logits[0].sigmoid().cpu().numpy().astype(np.float64)
        best = _worth_keeping(objectness, _ROOM_FOR_CELLS)
        scale = np.tile(size / full, 2)
        return _View(boxes[0].cpu().numpy()[best] / scale, objectness[best], maps, scale)

    def _classified(self, objects: Regions, views: list[_View]) -> Regions:
        """A detection for each object's likeliest classes, by the mean of the views' logits."""
        assert objects.score is not None
        device = self.network.head.weight.device
        logits = []
        for view in views:
            boxes = torch.from_numpy(objects.corners * view.scale).float().to(device)
            logits.append(torch.cat([self.network.classes(view.maps, some[None]) for some in boxes.split(_CHUNK)], 1))
        chances = torch.cat(logits).mean(0).softmax(1)[:, :-1]  # the last is the background
        best = chances.topk(min(_CLASSES_PER_BOX, len(self.classes)))
        score = np.sqrt(objects.score[:, None] ** 2 * best.values.cpu().numpy()).ravel().round(6)
        repeated = objects[np.arange(len(objects)).repeat(best.indices.shape[1])]
        return replace(repeated, label=best.indices.cpu().numpy().ravel(), score=score)[score >= _LEAST_SCORE]

    def save(self, path: StrPath) -> None:
        write_model_file(path, self.kind.name, self.settings, weights_of(self.network))


def _worth_keeping(scores: Floats, room: int) -> Ints:
    """The rows by falling score: every plausible one, and then others while there is `room`."""
    return by_falling_score(scores)[: max(room, np.count_nonzero(scores >= _PLAUSIBLE))]


def _without_long_shots(boxes: Regions) -> Regions:
    assert boxes.score is not None
    return boxes[_worth_keeping(boxes.score, _ROOM_FOR_BOXES)]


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
