"""The trained action detector: propose, pool, classify, judge completeness, regress, and apply NMS."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import msgspec
import numpy as np
import torch

from spanbox.core.arrays import Array, Floats
from spanbox.core.errors import StrPath, require
from spanbox.core.nms import nms
from spanbox.core.regions import Regions
from spanbox.core.thresholds import Thresholds
from spanbox.detectors.base import KINDS, Kind
from spanbox.detectors.ssn.network import Network, course_means, running_sums
from spanbox.detectors.training_loop import loaded_network, weights_of
from spanbox.features.backbones import exact_convolutions
from spanbox.features.manifest import FEATURES_VERSION, Extraction
from spanbox.io.manifest import require_version
from spanbox.io.model_file import ModelFile, write_model_file
from spanbox.proposals.actionness import grouped_spans
from spanbox.proposals.windows import sliding_windows

_CHUNK = 8192
_CLASSES_PER_SPAN = 2
_SAME_ACTION = 0.2


class Settings(msgspec.Struct, frozen=True):
    classes: tuple[str, ...]
    channels: int
    levels: int
    rate: float  # snippets a second; features at another rate are resampled
    windows: tuple[float, ...]  # lengths in snippets, from the training spans
    extraction: Extraction | None  # how to make features from a bare video, if spanbox made the training ones
    vote_share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0  # the snippets' say in which class an action has


@dataclass(frozen=True, eq=False)
class ActionDetector:
    settings: Settings
    network: Network
    thresholds: Thresholds | None = None
    kind: ClassVar[Kind] = KINDS["ssn"]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.settings.classes

    @torch.inference_mode()
    def find(self, features: Array, *, completeness: bool = True, regression: bool = True) -> Regions:
        """The actions in one video's float32 features, in snippets."""
        features = np.asarray(features, np.float32)
        fits = features.shape[1:] == (self.settings.channels,) and len(features) and np.isfinite(features).all()
        require(fits, f"features are finite numbers of shape (snippets, {self.settings.channels})")
        network = self.network
        count = len(features)
        device = self.network.mean.device
        lengths = torch.tensor([count], device=device)
        standardised = ((torch.from_numpy(features).to(device) - network.mean) / network.std)[None]
        with exact_convolutions(device):
            hidden = network.embed(standardised, lengths)
        sums, parts = running_sums(hidden), []
        votes = running_sums(network.voter(standardised).softmax(2)) if network.voter else None
        proposals = self._proposals(network.snippet(hidden[0]).softmax(1).cpu().double().numpy())
        for spans in torch.from_numpy(proposals).split(_CHUNK):  # float64, which mps lacks, so they stay on the CPU
            places = lengths, lengths.new_zeros(len(spans)), spans.to(sums.dtype).to(device)
            activity, whole, corrections = (values.cpu() for values in network.judge(sums, *places))
            chances = activity.softmax(1)[:, 1:]
            if votes is not None:
                chances = self._with_votes(chances, course_means(votes, *places)[:, 1:].cpu())
            best = chances.topk(min(_CLASSES_PER_SPAN, len(self.classes)))
            row, rank = (best.values > 0.01).nonzero(as_tuple=True)
            label = best.indices[row, rank]
            score = best.values[row, rank]
            spans = spans[row]
            if completeness:
                score = score * whole[row, label + 1].clamp(max=30).exp()
            if regression:
                shift, stretch = (corrections[row, label + 1] * network.target_std.cpu()).clamp(-1, 1).T
                size = spans.diff()[:, 0]
                centre = spans.mean(1) + shift * size
                half = size * stretch.exp() / 2
                spans = torch.stack([centre - half, centre + half], 1)
            odds, classes = score.double().numpy(), label.numpy()
            corners = spans.clamp(0, count).numpy()
            parts.append(Regions.from_corners(0 * classes, classes, corners, score=odds / (1 + odds)))
        detections = Regions.join(parts)
        detections = detections[detections.volume > 0.1]
        return detections[nms(detections, _SAME_ACTION)]

    def _with_votes(self, chances: torch.Tensor, votes: torch.Tensor) -> torch.Tensor:
        """The network says whether a span is an action, and shares with its snippets' votes the say in which one."""
        decided = (2 * votes.clamp(min=1e-6).log()).softmax(1)  # many snippets are surer than their mean
        return chances.lerp(decided * chances.sum(1, keepdim=True), self.settings.vote_share)

    def _proposals(self, snippets: Floats) -> Floats:
        """Groups of actionness, groups of each class that shows (actions may touch), and sliding windows."""
        signals = [1 - snippets[:, 0], *snippets.T[1:][snippets.max(0)[1:] > 0.2]]
        windows = sliding_windows(np.array([len(snippets) + 0.0]), self.settings.windows, 0.75)
        spans = np.concatenate([windows.corners, *(grouped_spans(signal, sigma=1).corners for signal in signals)])
        return np.unique(spans.clip(0, len(snippets)), axis=0)

    def save(self, path: StrPath) -> None:
        write_model_file(path, self.kind.name, self.settings, weights_of(self.network), self.thresholds)


def load(file: ModelFile) -> ActionDetector:
    settings = file.settings(Settings)
    if settings.extraction:
        require_version(settings.extraction.version, FEATURES_VERSION, file.path)
    file.require(settings.classes and 1 <= settings.levels <= 16 and 1e-6 < settings.rate < 1e6, "its settings")
    file.require(0 < len(settings.windows) <= 200 and all(1 <= size < 1e9 for size in settings.windows), "its windows")
    std = file.array("std", np.float32, 1)
    file.require(0 < settings.channels == len(std) and std.min() > 0, "its normalisation")
    make = partial(Network, settings.channels, len(settings.classes), settings.levels, settings.vote_share > 0)
    return ActionDetector(settings, loaded_network(make, file), file.thresholds)
