"""The trained action detector: propose, pool, classify, judge completeness, regress and suppress."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np
import torch

from spanbox.core.arrays import Array, Floats
from spanbox.core.dataset import Items
from spanbox.core.errors import SpanboxError, StrPath, some
from spanbox.core.overlap import suppress
from spanbox.core.regions import Regions
from spanbox.detectors.base import Detecting
from spanbox.detectors.learning import loaded_network, weights_of
from spanbox.detectors.ssn.network import Network, running_sums
from spanbox.features.backbones import device_named
from spanbox.formats.model_file import ModelFile, write_model_file
from spanbox.formats.npz import ArrayStore
from spanbox.formats.snippets import Extraction, read_feature_manifest, snippet_arrays
from spanbox.media.video import probe
from spanbox.proposals.grouping import grouped_spans
from spanbox.proposals.windows import sliding_windows
from spanbox.runtime.progress import tracked

KIND = "ssn"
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


def resampled(features: Array, count: int) -> Array:
    """`count` snippets over the same duration, as float32."""
    if count == len(features):
        return features.astype(np.float32)
    places = ((np.arange(count) + 0.5) * len(features) / count - 0.5).clip(0, len(features) - 1)
    below = places.astype(int)
    share = (places % 1).astype(np.float32)[:, None]
    return np.asarray(
        features[below] * (1 - share) + features[np.minimum(below + 1, len(features) - 1)] * share, np.float32
    )


def at_rate(features: Array, duration: float, rate: float, id_: object) -> Array:
    count = max(round(duration * rate), 1)
    if not 1 / 8 < (count + 2) / (len(features) + 2) < 8:
        cause = f"{len(features):,} snippets in {duration:g} s is far from the usual {rate:.3g} a second"
        raise SpanboxError(cause, f"video {id_}")
    return resampled(features, count if abs(count - len(features)) > 1 + 0.05 * count else len(features))


@dataclass(frozen=True, eq=False)
class ActionDetector:
    settings: Settings
    network: Network
    axes = 1

    @property
    def classes(self) -> tuple[str, ...]:
        return self.settings.classes

    def detect(self, items: Items, options: Detecting) -> Regions:
        self.network.to(device_named(options.device))
        videos = tracked(self._features(items, options), len(items), "Detecting", options.progress)
        found = map(partial(self._in_seconds, options), videos, items.id, items.size[:, 0])
        return Regions.found_in_turn(found, self.axes)

    def _in_seconds(self, options: Detecting, features: Array, id_: object, duration: float) -> Regions:
        settings = self.settings
        if features.shape[1] != settings.channels:
            cause = f"its features have {features.shape[1]} channels, but the model takes {settings.channels}"
            raise SpanboxError(cause, options.features, f"video {id_}")
        duration = duration or len(features) / settings.rate
        features = at_rate(features, duration, settings.rate, id_)
        found = self.find(features, completeness=options.completeness, regression=options.regression)
        low, high = ((ends * duration / len(features)).round(3).clip(0, duration) for ends in (found.low, found.high))
        return found.moved(low, high)

    def _features(self, items: Items, options: Detecting) -> Iterator[Array]:
        extraction = self.settings.extraction
        if options.features is not None:
            made = read_feature_manifest(options.features)
            if made and extraction and made.extraction != extraction:
                raise SpanboxError(
                    f"was made with {made.extraction}, but the model needs {extraction}", options.features
                )
            return snippet_arrays(items, ArrayStore(options.features), "features")
        if extraction is None:
            raise SpanboxError("this model was not trained on the output of `spanbox features`, so it needs --features")
        if not all(items.path):
            raise SpanboxError(
                f"the videos {some(items.id[items.path == ''].tolist())} are missing; give --videos or --features"
            )
        from spanbox.features.extraction import Extractor

        extractor = Extractor(extraction, options.device)
        return (extractor.features(path, probe(path)) for path in items.path)

    @torch.inference_mode()
    def find(self, features: Array, *, completeness: bool = True, regression: bool = True) -> Regions:
        """The actions in one video's float32 features, in snippets."""
        network = self.network
        count = len(features)
        device = self.network.mean.device
        lengths = torch.tensor([count], device=device)
        hidden = network.embed(((torch.from_numpy(features).to(device) - network.mean) / network.std)[None], lengths)
        sums, parts = running_sums(hidden), []
        proposals = self._proposals(network.snippet(hidden[0]).softmax(1).double().cpu().numpy())
        for spans in torch.from_numpy(proposals).to(device).split(_CHUNK):
            activity, whole, corrections = network.judge(sums, lengths, lengths.new_zeros(len(spans)), spans)
            best = activity.softmax(1)[:, 1:].topk(min(_CLASSES_PER_SPAN, len(self.classes)))
            row, rank = (best.values > 0.01).nonzero(as_tuple=True)
            label = best.indices[row, rank]
            score = best.values[row, rank]
            spans = spans[row]
            if completeness:
                score = score * whole[row, label + 1].clamp(max=30).exp()
            if regression:
                shift, stretch = (corrections[row, label + 1] * network.target_std).clamp(-1, 1).T
                size = spans.diff()[:, 0]
                centre = spans.mean(1) + shift * size
                half = size * stretch.exp() / 2
                spans = torch.stack([centre - half, centre + half], 1)
            odds, classes = score.double().cpu().numpy(), label.cpu().numpy()
            corners = spans.clamp(0, count).cpu().numpy()
            parts.append(Regions.from_corners(0 * classes, classes, corners, score=odds / (1 + odds)))
        found = Regions.join(parts)
        found = found[found.volume > 0.1]
        return found[suppress(found, _SAME_ACTION)]

    def _proposals(self, snippets: Floats) -> Floats:
        """Groups of actionness, groups of each class that shows (actions may touch), and sliding windows."""
        signals = [1 - snippets[:, 0], *snippets.T[1:][snippets.max(0)[1:] > 0.2]]
        windows = sliding_windows(np.array([len(snippets) + 0.0]), self.settings.windows, 0.75)
        spans = np.concatenate([windows.corners, *(grouped_spans(signal, sigma=1).corners for signal in signals)])
        return np.unique(spans.clip(0, len(snippets)), axis=0)

    def save(self, path: StrPath) -> None:
        write_model_file(path, KIND, self.settings, weights_of(self.network))


def load(file: ModelFile) -> ActionDetector:
    settings = file.settings(Settings)
    file.require(settings.classes and 1 <= settings.levels <= 16 and 1e-6 < settings.rate < 1e6, "its settings")
    file.require(0 < len(settings.windows) <= 200 and all(1 <= size < 1e9 for size in settings.windows), "its windows")
    std = file.array("std", np.float32, 1)
    file.require(0 < settings.channels == len(std) and std.min() > 0, "its normalisation")
    make = partial(Network, settings.channels, len(settings.classes), settings.levels)
    return ActionDetector(settings, loaded_network(make, file))
