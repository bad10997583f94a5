"""From a picture to its detections, in tensor operations alone.

`detect` runs these lines and `export` traces them, so an ONNX file cannot drift from its model. While they are traced,
sizes are tensors: nothing here may branch on one, or turn one into a Python number.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import nms

from spanbox.detectors.dense.iou import intersection_and_union
from spanbox.detectors.dense.network import STRIDES, Network, cells
from spanbox.detectors.dense.settings import Settings
from spanbox.features.backbones import standardised

_CLASSES_PER_BOX = 3
_LEAST_OBJECTNESS, _LEAST_SCORE = 0.02, 1e-3
# All that scores `_PLAUSIBLE` is kept, however much it is. Long shots only fill the room that is left in a picture.
_PLAUSIBLE = 0.1
_ROOM = 300
_SAME_CELL, _VOTER, _SAME_OBJECT = 0.6, 0.45, 0.4  # IoUs
_LARGE_BOX, _BEST_SIZE = 96, 64  # in a view's pixels


class Detections(NamedTuple):
    boxes: Tensor  # corners, in the picture's own pixels
    labels: Tensor
    scores: Tensor


class _View(NamedTuple):
    pixels: Tensor  # `(3, height, width)`, padded to whole cells
    scale: Tensor  # from the picture's corners to the view's


class _Seen(NamedTuple):
    logits: Tensor
    boxes: Tensor
    maps: list[Tensor]
    scale: Tensor


class Pipeline(nn.Module):
    def __init__(self, network: Network, settings: Settings) -> None:
        super().__init__()
        self.network, self.settings = network, settings

    def forward(self, picture: Tensor, size: Tensor) -> Detections:
        """The objects in uint8 RGB of shape `(height, width, 3)`, whose longer side is brought to `size`."""
        seen = [self._seen([view])[0] for view in self._views(picture, size)]
        return self._detections(picture, size, seen)

    def batch(self, pictures: Sequence[Tensor], sizes: Sequence[Tensor]) -> list[Detections]:
        """`forward` for each picture. Views of one shape pass through the network together, which suits a GPU."""
        views = [view for picture, size in zip(pictures, sizes, strict=True) for view in self._views(picture, size)]
        by_shape = defaultdict(list)
        for at, view in enumerate(views):
            by_shape[view.pixels.shape].append(at)
        seen: dict[int, _Seen] = {}
        for rows in by_shape.values():
            seen.update(zip(rows, self._seen([views[at] for at in rows]), strict=True))
        each = len(self.settings.views)
        return [
            self._detections(picture, size, [seen[number * each + at] for at in range(each)])
            for number, (picture, size) in enumerate(zip(pictures, sizes, strict=True))
        ]

    def _views(self, picture: Tensor, size: Tensor) -> list[_View]:
        full = _sides(picture).double()  # sizes stay on the CPU, since not every device has float64
        rows, views = picture.flatten(1).float(), []
        for share in self.settings.views:
            sides = (full * share * size / full.max()).round().clamp(min=1)
            width, height = sides.long()[0], sides.long()[1]
            # Whole rows resample quickly, and two plain transposes also put the colours first.
            columns = _resampled(rows, height).T.reshape(picture.shape[1], -1)
            pixels = _resampled(columns, width).T.reshape(3, height, width).round()  # type: ignore[call-overload]
            spare = ((sides / STRIDES[-1]).ceil() * STRIDES[-1] - sides).long()
            padded = functional.pad(pixels, (0, spare[0], 0, spare[1]))  # type: ignore[arg-type]
            views.append(_View(padded, (sides / full).repeat(2).float().to(picture.device)))
        return views

    def _seen(self, views: list[_View]) -> list[_Seen]:
        pictures = torch.stack([view.pixels for view in views]).permute(0, 2, 3, 1)
        grid = cells(pictures.shape[1], pictures.shape[2]).to(pictures.device)
        logits, boxes, maps = self.network(standardised(pictures, self.settings.mean, self.settings.std), grid)
        return [
            _Seen(logits[at], boxes[at], [level[at : at + 1] for level in maps], view.scale)
            for at, view in enumerate(views)
        ]

    def _detections(self, picture: Tensor, size: Tensor, seen: list[_Seen]) -> Detections:
        weighs = self.settings.weighs_views
        per_box = min(_CLASSES_PER_BOX, len(self.settings.classes))
        room = (_ROOM * (size / self.settings.image_size) ** 2).to(picture.device)  # a tile may hold several pictures
        corners, objectness = _voted(*_candidates(picture, seen, room, weighs), room / per_box, weighs)
        in_views = torch.stack([corners * view.scale for view in seen])
        logits = torch.cat([self.network.classes(view.maps, in_views[at, None]) for at, view in enumerate(seen)])
        trust = _trust_for_class(in_views) if weighs else 1 / len(seen)
        chances = (logits * trust).sum(0).softmax(1)[:, :-1]  # the last is the background
        chances, labels = chances.topk(per_box)
        scores = (objectness[:, None] * chances.sqrt()).flatten()
        boxes = corners.repeat(1, per_box).reshape(-1, 4)
        detections = _rows(Detections(boxes, labels.flatten(), scores), _where(scores >= _LEAST_SCORE))

        # Each class moves to a stretch of its own, so that one NMS serves all.
        apart = detections.labels[:, None] * _sides(picture).max().float().to(picture.device)
        detections = _rows(detections, nms(detections.boxes + apart, detections.scores, _SAME_OBJECT))
        return _rows(detections, _worth_keeping(detections.scores, room))


def _candidates(picture: Tensor, seen: list[_Seen], room: Tensor, weighs: bool) -> tuple[Tensor, Tensor]:
    """The boxes of the best cells in all views, within the picture, and their objectness."""
    boxes, scores = [], []
    for view in seen:
        objectness = view.logits.sigmoid()
        if weighs and view is not seen[-1]:  # a large box is often a part of an object, which a smaller view sees whole
            longer = (view.boxes[:, 2:] - view.boxes[:, :2]).amax(1)
            objectness = objectness * (_LARGE_BOX / longer).clamp(max=1)
        rows = _where(objectness > _LEAST_OBJECTNESS)
        rows = rows[objectness[rows].argsort(descending=True)]
        rows = rows[_worth_keeping(objectness[rows], room)]
        boxes.append(view.boxes[rows] / view.scale)
        scores.append(objectness[rows])
    limits = _sides(picture).repeat(2).float().to(picture.device)
    corners = torch.minimum(torch.cat(boxes).clamp(min=0), limits)
    inside = _where((corners[:, 2] > corners[:, 0]) & (corners[:, 3] > corners[:, 1]))
    # One box that scores nothing spares every later step the case of none.
    nothing = torch.cat([0 * limits[:2], limits[2:]])[None]
    return torch.cat([corners[inside], nothing]), functional.pad(torch.cat(scores)[inside], (0, 1), value=1e-6)


def _voted(corners: Tensor, objectness: Tensor, room: Tensor, weighs: bool) -> tuple[Tensor, Tensor]:
    """Box voting: the survivors of NMS, each moved to the weighted mean of the boxes around it."""
    peaks = nms(corners, objectness, _SAME_CELL)
    kept = _worth_keeping(objectness[peaks], room)
    if weighs:  # a box votes for every survivor near it, so that the views' survivors of one object meet
        iou = _iou(corners[peaks[kept]], corners)
        votes = iou * (iou > 0.5)
    else:
        closeness, closest = _iou(corners[peaks], corners).max(0)
        votes = (closest == kept[:, None]) & (closeness > _VOTER)
    weights = votes * objectness**2
    return weights @ corners / weights.sum(1, keepdim=True), objectness[peaks[kept]]


def _iou(some: Tensor, others: Tensor) -> Tensor:
    """Of every pair."""
    shared, union = intersection_and_union(some[:, None], others)
    return shared / union


def _trust_for_class(in_views: Tensor) -> Tensor:
    """Each view's share in each box's class. It is greatest where the box has the size that is read best."""
    sides = in_views[..., 2:] - in_views[..., :2]
    size = (sides[..., :1] * sides[..., 1:]).sqrt().clamp(min=1e-3)
    return (-(size / _BEST_SIZE).log().square()).softmax(0)


def _worth_keeping(falling_scores: Tensor, room: Tensor) -> Tensor:
    """Every plausible row, and then others while there is `room`."""
    rank = torch.arange(falling_scores.shape[0], device=falling_scores.device)
    return _where((falling_scores >= _PLAUSIBLE) | (rank < room))


def _resampled(table: Tensor, count: Tensor) -> Tensor:
    """`count` rows, each the mean of the stretch that it covers. To grow, that interpolates linearly."""
    rows = torch.as_tensor(table.shape[0])
    step = rows.double() / count
    reach = step.clamp(min=1)
    low = torch.arange(0.5, count, dtype=torch.float64)[:, None] * step - reach / 2  # type: ignore[call-overload]
    sources = low.floor() + torch.arange(reach.ceil() + 1, dtype=torch.float64)  # type: ignore[call-overload]
    shares = (torch.minimum(sources + 1, low + reach) - torch.maximum(sources, low)).clamp(min=0) / reach
    within = torch.minimum(sources.long().clamp(min=0), rows - 1)
    taps = functional.embedding(within.to(table.device), table)
    return (shares.float().to(table.device)[:, None] @ taps).flatten(1)


def _sides(picture: Tensor) -> Tensor:
    """Width and height."""
    return torch.stack([torch.as_tensor(picture.shape[1]), torch.as_tensor(picture.shape[0])])


def _where(mask: Tensor) -> Tensor:
    return mask.nonzero()[:, 0]


def _rows(detections: Detections, rows: Tensor) -> Detections:
    return Detections(*(column[rows] for column in detections))
