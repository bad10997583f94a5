"""Train the action detector on stretches of video, with SSN's pools and losses."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spanbox.core.arrays import Array, Floats, Ints
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, require, some
from spanbox.core.overlap import best_overlap
from spanbox.core.regions import Regions
from spanbox.detectors.base import Training
from spanbox.detectors.learning import Batch, Batches, job_digest, learn
from spanbox.detectors.ssn.model import ActionDetector, Settings, at_rate, resampled
from spanbox.detectors.ssn.network import Network, running_sums
from spanbox.features.backbones import device_named
from spanbox.formats.npz import ArrayStore
from spanbox.formats.snippets import MOTION_CHANNELS, read_feature_manifest, snippet_arrays
from spanbox.proposals.labelling import labelled
from spanbox.proposals.pools import PER_VIDEO, pool_masks, regression_targets

_MOST_STEPS = 1500
_STRETCHES = 8  # in a batch
_DRAWS = 48  # of one foreground, six incomplete and one background proposal
_TARGET_STD = (0.07, 0.14)  # of the foreground's shift and log length ratio; much the same on any data
_NOISE = 0.15


def train(dataset: Dataset, options: Training) -> ActionDetector:
    require(options.features, "the ssn detector needs --features; `spanbox features VIDEOS -o DIR` makes them")
    assert options.features is not None
    device, made = device_named(options.device), read_feature_manifest(options.features)
    dataset = dataset.keep_regions(~dataset.regions.ignored)
    dataset = dataset.keep_classes(dataset.regions_per_class() > 0)
    items, durations = dataset.items, dataset.items.size[:, 0]
    features = list(snippet_arrays(items, ArrayStore(options.features), "features"))
    if not durations.all():
        raise SpanboxError(
            f"the duration of {some(items.id[durations == 0].tolist())} is unknown; give --durations", dataset.source
        )
    rate, channels = float(np.median(list(map(len, features)) / durations)), features[0].shape[1]
    for item, values in enumerate(features):
        if values.shape[1] != channels:
            cause = f"its features have {values.shape[1]} channels, but those of {items.id[0]} have {channels}"
            raise SpanboxError(cause, options.features, f"video {items.id[item]}")
        features[item] = at_rate(values, durations[item], rate, items.id[item])

    lengths = np.array(list(map(len, features)))
    per_second = (lengths / durations)[dataset.regions.item, None]
    truths = dataset.regions.moved(
        dataset.regions.low * per_second, dataset.regions.high * per_second, label=dataset.regions.label + 1
    )
    shortest, longest = np.maximum(np.quantile(truths.volume, [0.01, 0.99]), 1)
    windows = np.geomspace(shortest, longest, int(np.log(longest / shortest) / np.log(1.3)) + 2).round(2)
    levels = int(np.clip(np.ceil(np.log2(longest / 2)), 3, 9))
    settings = Settings(
        dataset.classes, channels, levels, rate, tuple(np.unique(windows).tolist()), made.extraction if made else None
    )

    torch.manual_seed(options.seed)
    network = Network(channels, len(dataset.classes), levels)
    mean = sum(values.sum(0, np.float64) for values in features) / lengths.sum()
    std = np.sqrt(sum(((values - mean) ** 2).sum(0) for values in features) / lengths.sum())
    std = np.maximum(std, 0.02 * std.mean() * (channels > 100) + 1e-9)
    appearance = channels - MOTION_CHANNELS if made else 0
    std[:appearance] = np.sqrt((std[:appearance] ** 2).sum() * 4 / MOTION_CHANNELS)  # half of motion's weight in all
    for buffer, values in ((network.mean, mean), (network.std, std), (network.target_std, np.array(_TARGET_STD))):
        buffer.copy_(torch.tensor(values))
    for values in features:
        values -= mean
        values /= std
    size = int(min(lengths.max(), np.clip(3 * longest, 128, 4096)))
    stretches = _Stretches(features, lengths, truths, windows, size, appearance)
    steps = options.steps or int(np.clip(150 * lengths.sum() / stretches.size / _STRETCHES, 300, _MOST_STEPS))
    learn(
        network.to(device),
        partial(_loss, network),
        Batches(stretches, options.seed),
        [{"params": list(network.parameters()), "lr": 3e-3}],
        options,
        steps=steps,
        device=device,
        job=job_digest(options, settings, truths.corners, truths.label, *features),
    )
    return ActionDetector(settings, network)


@dataclass(frozen=True)
class _Stretches:
    """Random stretches of video, a little faster or slower, with proposals drawn from the three pools."""

    features: list[Array]
    lengths: Ints
    truths: Regions
    windows: Floats
    size: int
    appearance: int  # how many of the first channels show what a frame looks like

    def __call__(self, random: np.random.Generator) -> dict[str, Array]:
        channels = self.features[0].shape[1]
        features, labels = np.zeros((_STRETCHES, self.size, channels), np.float32), np.full((_STRETCHES, self.size), -1)
        lengths, parts = np.empty(_STRETCHES, np.int64), []
        for row, video in enumerate(random.choice(len(self.lengths), _STRETCHES, p=self.lengths / self.lengths.sum())):
            speed = np.exp(random.uniform(-0.2, 0.2))
            taken = int(np.clip(self.size * speed, 1, self.lengths[video]))
            # Starts beyond the ends are pulled in, so that the ends are seen as often as the middle.
            start = int(
                np.clip(random.integers(-taken // 2, self.lengths[video] - taken // 2), 0, self.lengths[video] - taken)
            )
            count = lengths[row] = np.clip(round(taken / speed), 1, self.size)
            gain, offset = random.normal(0, _NOISE, (2, channels)).astype(np.float32)
            features[row, :count] = resampled(self.features[video][start : start + taken], count) * (1 + gain) + offset
            if random.random() < 0.5:  # a few videos are told apart by their looks, so motion must also do alone
                features[row, :, : self.appearance] = 0
            own = self.truths[self.truths.item == video]
            corners = (own.corners - start) * count / taken
            shown = (corners[:, 1] > 0) & (corners[:, 0] < count)
            parts.append(Regions.from_corners(np.full(shown.sum(), row), own.label[shown], corners[shown]))
            labels[row, :count] = 0
            for label, (first, last) in zip(
                own.label[shown], np.rint(corners[shown]).clip(0, count).astype(int), strict=True
            ):
                labels[row, first:last] = label
        snippets: dict[str, Array] = {"features": features, "lengths": lengths, "labels": labels}
        return snippets | self._proposals(Regions.join(parts), lengths, random)

    def _proposals(self, truths: Regions, lengths: Ints, random: np.random.Generator) -> dict[str, Array]:
        near = truths[np.arange(len(truths)).repeat(max(1500 // max(len(truths), 1), 2))]
        jitter = random.normal(0, 1, (len(near), 2)) * random.choice([0.05, 0.15, 0.5], (len(near), 1)) * near.size
        anywhere, size = (
            random.integers(len(lengths), size=600),
            random.choice(self.windows, (600, 1)) * random.uniform(0.5, 1.2, (600, 1)),
        )
        windows = random.random((600, 1)) * lengths[anywhere, None] + size * [-0.5, 0.5]
        video = np.concatenate([near.item, anywhere])
        spans = np.sort(np.concatenate([near.corners + jitter, windows]), 1).clip(0, lengths[video, None])
        proposals = Regions.from_corners(video, 0 * video, spans)
        proposals = labelled(proposals[proposals.volume >= 0.25], truths)
        assert proposals.iou is not None
        foreground, incomplete, background = pool_masks(proposals, lengths.astype(np.float64), 0.01)
        incomplete |= (proposals.iou >= 0.3) & (proposals.iou < 0.55)  # near misses teach the most about the ends
        pools = [np.flatnonzero(rows) for rows in (foreground, incomplete, background)]
        drawn = [
            random.choice(rows, _DRAWS * share) if len(rows) else rows
            for rows, share in zip(pools, PER_VIDEO, strict=True)
        ]
        chosen = proposals[np.concatenate(drawn)]
        targets = regression_targets(
            proposals.corners[drawn[0]], truths.corners[best_overlap(proposals[drawn[0]], truths)[0]]
        )
        return {
            "video": chosen.item.copy(),
            "spans": chosen.corners.astype(np.float32),
            "classes": chosen.label.copy(),
            "pool": np.repeat(np.arange(3), list(map(len, drawn))),
            "targets": (targets / _TARGET_STD).astype(np.float32),
        }


def _loss(network: Network, batch: Batch) -> Tensor:
    hidden = network.embed(batch["features"], batch["lengths"])
    loss = functional.cross_entropy(
        network.snippet(hidden).flatten(0, 1), batch["labels"].flatten(), ignore_index=-1, label_smoothing=0.02
    )
    activity, completeness, corrections = network.judge(
        running_sums(hidden), batch["lengths"], batch["video"], batch["spans"]
    )
    foreground, incomplete, background = (batch["pool"] == pool for pool in range(3))
    classes, rows = batch["classes"] * ~background, torch.arange(len(activity), device=activity.device)
    whole = completeness[rows, classes]
    hardest = whole[incomplete].topk(int(incomplete.sum()) // PER_VIDEO[1]).values
    parts = (
        (1.0, functional.cross_entropy(activity[~incomplete], classes[~incomplete], reduction="none")),
        (0.1, torch.cat([1 - whole[foreground], 1 + hardest]).relu()),
        (
            0.1,
            functional.smooth_l1_loss(corrections[rows, classes][foreground], batch["targets"], reduction="none").sum(
                1
            ),
        ),
    )
    return loss + sum(weight * values.sum() / max(len(values), 1) for weight, values in parts)
