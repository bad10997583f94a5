"""Train the dense detector."""

import sys
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spanbox.core.dataset import Dataset
from spanbox.core.errors import require
from spanbox.detectors.base import Training
from spanbox.detectors.dense.batches import BACKGROUND, IGNORED, Mosaics
from spanbox.detectors.dense.model import SIZE_LIMIT, DenseDetector, Settings
from spanbox.detectors.dense.network import Network
from spanbox.detectors.learning import Batch, Batches, job_digest, learn
from spanbox.features.backbones import DEFAULT_BACKBONE, device_named, pretrained, standardised

STEPS = 3000
_BATCH, _SIDE = 8, 256
_USUAL_SIZE, _SMALL_OBJECT = 320, 14
_FROZEN_STRIDE = 4
_BACKBONE_RATE, _HEAD_RATE = 6e-4, 2e-3
_HARD_NEGATIVES = 12


def image_size_for(dataset: Dataset) -> int:
    """Large enough that all but the smallest tenth of the objects keep some pixels."""
    regions = dataset.regions
    small = np.quantile(np.sqrt(regions.volume) / dataset.items.size.max(1)[regions.item], 0.1)
    return int(np.clip(np.ceil(_SMALL_OBJECT / small / 32) * 32, _USUAL_SIZE, 2048))


def train(dataset: Dataset, options: Training) -> DenseDetector:
    device = device_named(options.device)
    image_size = options.image_size or image_size_for(dataset)
    require(32 <= image_size <= SIZE_LIMIT, f"--image-size must be from 32 to {SIZE_LIMIT}")
    dataset = dataset.keep_classes(dataset.regions_per_class() > 0)
    torch.manual_seed(options.seed)
    backbone = pretrained(options.backbone or DEFAULT_BACKBONE, features_only=True)
    config = backbone.pretrained_cfg
    settings = Settings(
        dataset.classes, config["architecture"], image_size, tuple(config["mean"]), tuple(config["std"])
    )
    frozen = _early_layers(backbone)
    network = Network(backbone, len(dataset.classes))
    network.to(device).to(memory_format=torch.channels_last).train()
    for layer in frozen:
        layer.eval().requires_grad_(False)

    # The training view must hold a typical large object, and need not hold a whole large photo.
    shares = dataset.regions.size.max(1) / dataset.items.size.max(1)[dataset.regions.item]
    large = np.quantile(shares, 0.75) * image_size
    side = int(np.clip(large // 32 * 32, max(min(_SIDE, image_size // 32 * 32), 64), 640))
    mosaics = Mosaics(dataset, image_size, side, _BATCH, options.mirrors(dataset.classes), options.progress)
    own = [values for name, values in network.named_parameters() if not name.startswith("backbone.")]
    groups = [
        {"params": [p for p in backbone.parameters() if p.requires_grad], "lr": _BACKBONE_RATE},
        {"params": own, "lr": _HEAD_RATE},
    ]
    learn(
        network,
        partial(_loss, network, settings, torch.from_numpy(mosaics.grid).to(device)),
        Batches(mosaics, options.seed),
        groups,
        options,
        steps=options.steps or (STEPS if options.minutes is None else sys.maxsize),
        device=device,
        job=job_digest(options, (settings, options.backbone, mosaics.files), mosaics.boxes, mosaics.labels),
    )
    return DenseDetector(settings, network)


def _early_layers(backbone: Any) -> list[nn.Module]:
    """The layers that work on the largest maps: they cost the most to train, and hold only edges and colours."""
    sizes: list[int] = []
    layers: list[nn.Module] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        sizes.append(inputs[0].shape[-1] if inputs[0].ndim == 4 else 0)
        layers.append(layer)

    hooks = [layer.register_forward_hook(note) for layer in backbone.modules() if list(layer.parameters(False))]
    with torch.no_grad():
        backbone.eval()(torch.zeros(1, 3, 256, 256))
    for hook in hooks:
        hook.remove()
    return layers[: max((at + 1 for at, size in enumerate(sizes) if size >= 256 // _FROZEN_STRIDE), default=0)]


def _overlaps(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU, with gradients."""
    shared = (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0).prod(-1)
    hull = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    sizes = a[..., 2:] - a[..., :2], b[..., 2:] - b[..., :2]
    union = sizes[0][..., 0] * sizes[0][..., 1] + sizes[1][..., 0] * sizes[1][..., 1] - shared + 1e-6
    return shared / union, shared / union - 1 + union / (hull[..., 0] * hull[..., 1] + 1e-6)


def _loss(network: Network, settings: Settings, grid: Tensor, batch: Batch) -> Tensor:
    logits, boxes, maps = network(standardised(batch["pictures"], settings.mean, settings.std), grid)
    labels = batch["cell_labels"]
    answers = labels >= 0
    iou, generalised = _overlaps(boxes, batch["cell_boxes"])
    # Objectness learns the IoU that the cell's box has, so the best-placed box wins.
    quality = iou.detach() * answers
    missed = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    focal = missed * (logits.sigmoid() - quality) ** 2
    placing = (2 * focal * (labels != IGNORED) + 2 * (1 - generalised) * answers).sum() / answers.sum().clamp(min=8)

    # The classifier sees the predicted boxes of some objects, and the most confident boxes on nothing.
    boxes, chosen = boxes.detach(), batch["chosen"]
    top = (logits.detach() - 1e3 * (labels != BACKGROUND)).topk(min(128, len(grid))).indices
    confident = boxes.gather(1, top[..., None].expand(-1, -1, 4))
    empty = _overlaps(confident[:, :, None], batch["boxes"][:, None])[0].amax(2) < 0.35
    wrong = top.gather(1, (~empty).byte().argsort(stable=True)[:, : 2 * _HARD_NEGATIVES : 2])
    rows = torch.cat([chosen, wrong], 1)[..., None].expand(-1, -1, 4)
    seen = torch.where((quality > 0.5)[..., None] | ~answers[..., None], boxes, batch["cell_boxes"]).gather(1, rows)
    truth = torch.cat([labels.gather(1, chosen), torch.full_like(wrong, len(settings.classes))], 1)
    surprise = functional.cross_entropy(
        network.classes(maps, seen).transpose(1, 2),
        truth.clamp(min=-1),
        ignore_index=-1,
        label_smoothing=0.05,
        reduction="none",
    )
    loss: Tensor = placing + surprise[:, : chosen.shape[1]].mean() + 0.3 * surprise[:, chosen.shape[1] :].mean()
    return loss
