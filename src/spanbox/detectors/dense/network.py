"""The network: a backbone, a light feature pyramid, and an objectness and a box for every cell.

Classes are read only where they are needed, from features averaged over a cell's box, so a thousand cost little.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from spanbox.core.errors import require

STRIDES = (8, 16, 32)
_WIDTH = 96


def cells(height: int, width: int) -> Tensor:
    """The centre `x, y` and the stride of every cell, in the order of the network's outputs."""
    levels = []
    for stride in STRIDES:
        y, x = torch.meshgrid(torch.arange(height // stride), torch.arange(width // stride), indexing="ij")
        levels.append(torch.stack([x + 0.5, y + 0.5, torch.ones_like(x).float()], 2).reshape(-1, 3) * stride)
    return torch.cat(levels)


def _block(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    spatial = [nn.Conv2d(inputs, inputs, kernel, padding=kernel // 2, groups=inputs, bias=False)] * (kernel > 1)
    return nn.Sequential(*spatial, nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


class Network(nn.Module):
    def __init__(self, backbone: Any, classes: int) -> None:
        super().__init__()
        reductions = backbone.feature_info.reduction()
        require(set(STRIDES) <= set(reductions), "the backbone must have feature maps at strides 8, 16 and 32")
        self.backbone, self.taps = backbone, [reductions.index(stride) for stride in STRIDES]
        channels = [backbone.feature_info.channels()[tap] for tap in self.taps]
        self.lateral = nn.ModuleList(_block(count, _WIDTH, 1) for count in channels)
        self.mix = nn.ModuleList(nn.Sequential(_block(_WIDTH, _WIDTH, 3), _block(_WIDTH, _WIDTH, 3)) for _ in STRIDES)
        self.head = nn.Conv2d(_WIDTH, 5, 1)
        assert self.head.bias is not None
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias.data = torch.tensor([-4.0, 1, 1, 1, 1])
        # Fine maps keep a 2 x 2 layout within the box; the coarsest is averaged whole.
        self.norms = nn.ModuleList(nn.LayerNorm(count) for count in (4 * channels[0], 4 * channels[1], channels[2]))
        self.classify = nn.Sequential(nn.Dropout(0.2), nn.Linear(4 * sum(channels[:2]) + channels[2], classes + 1))

    def forward(self, pictures: Tensor, grid: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Objectness logits `(n, cells)`, boxes `(n, cells, 4)`, and the feature maps for `classes`."""
        every = self.backbone(pictures)
        maps, outputs, above = [every[tap] for tap in self.taps], [], None
        for level in reversed(range(len(STRIDES))):
            merged = self.lateral[level](maps[level])
            above = self.mix[level](merged if above is None else merged + functional.interpolate(above, scale_factor=2))
            with torch.autocast(above.device.type, enabled=False):  # bfloat16 is too coarse for a box's edges
                outputs.append(self.head(above.float()).flatten(2))
        raw = torch.cat(outputs[::-1], 2).float().transpose(1, 2)
        reach = raw[..., 1:].clamp(max=4).exp() * grid[:, 2:]
        return raw[..., 0], torch.cat([grid[:, :2] - reach[..., :2], grid[:, :2] + reach[..., 2:]], 2), maps

    def classes(self, maps: list[Tensor], boxes: Tensor) -> Tensor:
        """Logits `(n, boxes, classes + 1)` for `(n, boxes, 4)`; the last is the background."""
        pooled = []
        for features, stride, norm, parts in zip(maps, STRIDES, self.norms, (2, 2, 1), strict=True):
            down, across = (
                _averaging(boxes[..., axis] / stride, boxes[..., axis + 2] / stride, features.shape[3 - axis], parts)
                for axis in (1, 0)
            )
            pooled.append(norm(_means(features.permute(0, 2, 3, 1), down, across, parts)))
        return self.classify(torch.cat(pooled, 2)).float()  # type: ignore[no-any-return]


def _means(features: Tensor, down: Tensor, across: Tensor, parts: int) -> Tensor:
    """`(n, height, width, channels)` averaged over each part of each box, with the shares of `_averaging`."""
    if parts == 1:  # the same sums in one product, which spares the coarsest map's many channels their strips
        return (down.transpose(2, 3) * across).flatten(2) @ features.flatten(1, 2)
    strips = down.flatten(1, 2) @ features.flatten(2)
    strips = strips.reshape(*down.shape[:3], features.shape[2], -1)  # (n, boxes, parts, width, channels)
    return (across[:, :, None] @ strips).flatten(2)


def _averaging(low: Tensor, high: Tensor, size: int, parts: int) -> Tensor:
    """The share of each of `size` cells in each of `parts` equal pieces of `low` to `high`."""
    edges = low[..., None] + (high - low)[..., None] * torch.arange(parts + 1, device=low.device) / parts
    before = (edges[..., None] - torch.arange(size, device=low.device)).clamp(0, 1)
    inside = before[..., 1:, :] - before[..., :-1, :]
    return inside / inside.sum(-1, keepdim=True).clamp(min=1e-6)
