"""The dense detector's loss: quality focal loss on objectness, GIoU on boxes, and cross-entropy on classes."""

import torch
from torch import Tensor
from torch.nn import functional

from spanbox.detectors.dense.iou import intersection_and_union
from spanbox.detectors.dense.network import Network
from spanbox.detectors.dense.settings import Settings
from spanbox.detectors.dense.targets import BACKGROUND
from spanbox.detectors.training_loop import Batch
from spanbox.features.backbones import mixed_precision, standardised

_BOX_WEIGHT = 3
_HARD_NEGATIVES = 12
_CONFIDENT_CELLS = 128  # among which they are looked for


def dense_loss(network: Network, settings: Settings, grid: Tensor, batch: Batch) -> Tensor:
    with mixed_precision(grid.device):
        return _loss(network, settings, grid, batch)


def _loss(network: Network, settings: Settings, grid: Tensor, batch: Batch) -> Tensor:
    logits, boxes, maps = network(standardised(batch["pictures"], settings.mean, settings.std), grid)
    labels = batch["cell_labels"]
    positive = labels >= 0
    iou, giou = _iou_and_giou(boxes, batch["cell_boxes"])
    # Objectness learns the IoU that the cell's box has, so the best-placed box wins.
    quality = iou.detach() * positive
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    focal = cross_entropy * (logits.sigmoid() - quality) ** 2
    weights = batch["cell_weights"]
    weights = weights * positive.sum() / weights.sum().clamp(min=1e-6)  # a mean of 1 on the objects
    per_cell = 2 * focal * (weights + (labels == BACKGROUND)) + _BOX_WEIGHT * (1 - giou) * weights
    localisation = per_cell.sum() / positive.sum().clamp(min=8)

    # The classifier sees the predicted boxes of some objects, or the true box where that is poor; and hard negatives.
    boxes, objects = boxes.detach(), batch["chosen"]
    negatives = _hard_negatives(logits.detach(), boxes, batch)
    good_enough = (quality > 0.5) | ~positive
    shown = _boxes_at(
        torch.where(good_enough[..., None], boxes, batch["cell_boxes"]), torch.cat([objects, negatives], 1)
    )
    targets = torch.cat([batch["chosen_labels"], torch.full_like(negatives, len(settings.classes))], 1)
    class_logits = network.classes(maps, shown).transpose(1, 2)
    per_box = functional.cross_entropy(
        class_logits, targets, ignore_index=BACKGROUND, label_smoothing=0.05, reduction="none"
    )
    on_objects, on_negatives = per_box.split([objects.shape[1], negatives.shape[1]], 1)
    loss: Tensor = localisation + on_objects.mean() + 0.3 * on_negatives.mean()
    return loss


def _hard_negatives(logits: Tensor, boxes: Tensor, batch: Batch) -> Tensor:
    """The most confident background cells whose boxes lie on no object. Every second one, since neighbours agree."""
    on_background = logits - 1e3 * (batch["cell_labels"] != BACKGROUND)
    confident = on_background.topk(min(_CONFIDENT_CELLS, logits.shape[1])).indices
    iou, _ = _iou_and_giou(_boxes_at(boxes, confident)[:, :, None], batch["boxes"][:, None])
    on_object = iou.amax(2) >= 0.35
    empty_first = on_object.byte().argsort(stable=True)
    return confident.gather(1, empty_first[:, : 2 * _HARD_NEGATIVES : 2])


def _boxes_at(boxes: Tensor, cells: Tensor) -> Tensor:
    return boxes.gather(1, cells[..., None].expand(-1, -1, 4))


def _iou_and_giou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU, with gradients."""
    shared, union = intersection_and_union(a, b)
    union = union + 1e-6
    hull = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    return shared / union, shared / union - 1 + union / (hull[..., 0] * hull[..., 1] + 1e-6)
