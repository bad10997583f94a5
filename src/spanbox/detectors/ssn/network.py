"""A small temporal network over snippet features, structured pooling, and SSN's three heads."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH = 64
# Each stage's two ends, in proposal lengths from its start: starting, course, the course's halves, and ending.
_STAGES = ((-0.5, 0.0), (0.0, 1.0), (0.0, 0.5), (0.5, 1.0), (1.0, 1.5))
_COURSE = 1


def running_sums(features: Tensor) -> Tensor:
    """For `(videos, snippets, channels)`, the sum up to each snippet boundary. Long videos need float64 here."""
    wide = features.double() if features.shape[1] > 4096 and features.device.type != "mps" else features.float()
    return functional.pad(wide.cumsum(1), (0, 0, 1, 0))


def pooled(sums: Tensor, lengths: Tensor, video: Tensor, spans: Tensor) -> Tensor:
    """Each stage's mean, shaped `(spans, 5, channels)`, at a cost that does not depend on a span's length.

    The part of a stage outside its video adds nothing, which scales the stage down by the share that is left.
    """
    spans = spans.to(sums.dtype)
    size = (spans[:, 1] - spans[:, 0])[:, None, None]
    edges = spans[:, 0, None, None] + size * spans.new_tensor(_STAGES)
    inside = torch.minimum(edges.clamp(min=0), lengths[video, None, None])
    below = inside.long().clamp(max=sums.shape[1] - 2)
    rows = below + video[:, None, None] * sums.shape[1]
    flat = sums.flatten(0, 1)
    reached = torch.lerp(
        functional.embedding(rows, flat), functional.embedding(rows + 1, flat), (inside - below)[..., None]
    )
    return (reached.diff(dim=2)[:, :, 0] / edges.diff(dim=2)).float()


def course_means(sums: Tensor, lengths: Tensor, video: Tensor, spans: Tensor) -> Tensor:
    return pooled(sums, lengths, video, spans)[:, _COURSE]


def _head(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 2 * _WIDTH), nn.GELU(), nn.Linear(2 * _WIDTH, outputs))


class Network(nn.Module):
    """Class 0 is the background. `levels` dilated layers see `2 ** levels` snippets to each side.

    With `votes`, a linear `voter` also classifies each snippet alone. It cannot learn a few examples by heart.
    """

    mean: Tensor
    std: Tensor
    target_std: Tensor

    def __init__(self, channels: int, classes: int, levels: int, votes: bool = False) -> None:
        super().__init__()
        for name, size in (("mean", channels), ("std", channels), ("target_std", 2)):
            self.register_buffer(name, torch.ones(size))
        self.entry = nn.Sequential(nn.Dropout(0.3 if channels > 100 else 0), nn.Linear(channels, _WIDTH))
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(_WIDTH, _WIDTH, 3, padding=2**level, dilation=2**level),
                nn.ReLU(),
                nn.Conv1d(_WIDTH, _WIDTH, 1),
            )
            for level in (0, *range(levels))
        )
        self.norm = nn.LayerNorm(_WIDTH)
        self.snippet = nn.Linear(_WIDTH, classes + 1)
        self.activity = nn.Linear(_WIDTH, classes + 1)
        self.completeness = _head(len(_STAGES) * _WIDTH + 1, classes + 1)
        self.regression = _head(len(_STAGES) * _WIDTH + 1, 2 * (classes + 1))
        self.voter = nn.Linear(channels, classes + 1) if votes else None
        if self.voter:  # random weights would stay in the directions that a few examples say nothing about
            nn.init.zeros_(self.voter.weight)

    def embed(self, features: Tensor, lengths: Tensor) -> Tensor:
        """`(videos, snippets, width)` for standardised features. Padding stays zero, as it is past a video's end."""
        real = (torch.arange(features.shape[1], device=features.device) < lengths[:, None])[:, None]
        hidden = self.entry(features).transpose(1, 2) * real
        for layer in self.layers:
            hidden = (hidden + layer(hidden)) * real
        return self.norm(hidden.transpose(1, 2))  # type: ignore[no-any-return]

    def judge(self, sums: Tensor, lengths: Tensor, video: Tensor, spans: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each span's activity logits and, for each class, its completeness and its standardised correction."""
        stages = pooled(sums, lengths, video, spans)
        pyramid = torch.cat([stages.flatten(1), spans.diff().float().log() - 3], 1)
        corrections = self.regression(pyramid).unflatten(1, (-1, 2))
        return self.activity(stages[:, _COURSE]).float(), self.completeness(pyramid).float(), corrections.float()
