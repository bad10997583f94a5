"""Train the action detector on stretches of video, with SSN's pools and losses."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spanbox.core.arrays import Array
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, StrPath, require, some
from spanbox.detectors.checkpoints import job_digest
from spanbox.detectors.monitor import Monitor
from spanbox.detectors.ssn.batches import STRETCHES, TARGET_STD, Stretches
from spanbox.detectors.ssn.channels import Layout, normalisation
from spanbox.detectors.ssn.model import ActionDetector, Settings
from spanbox.detectors.ssn.network import Network, running_sums
from spanbox.detectors.ssn.snippets import at_rate, stored_features
from spanbox.detectors.training_loop import Batch, Batches, train_network, weights_of, with_outputs
from spanbox.features.backbones import device_named
from spanbox.features.manifest import read_feature_manifest
from spanbox.proposals.pools import PER_VIDEO

_MOST_STEPS = 1500
_EVEN_SAY = 10  # with this many examples of a class, the network and the snippets' votes count the same
# The share of stretches that are mirrored. Below a half, two classes that mirror each other are still told apart.
_MIRRORED = {None: 0.25, True: 0.5, False: 0.0}


def train(dataset: Dataset, monitor: Monitor, start: ActionDetector | None = None) -> ActionDetector:
    options = monitor.options
    require(options.features, "the ssn detector needs --features; `spanbox features VIDEOS -o DIR` makes them")
    assert options.features is not None
    device = device_named(options.device)
    made = read_feature_manifest(options.features)
    extraction = made.extraction if made else None
    if extraction and start and start.settings.extraction:  # `stored_features` checks that they fit
        extraction = start.settings.extraction
    dataset = dataset.keep_regions(~dataset.regions.ignored)
    dataset = dataset.keep_classes(dataset.regions_per_class() > 0)
    features, rate = _at_one_rate(dataset, options.features, start.settings if start else None)
    lengths = np.array(list(map(len, features)))
    channels = features[0].shape[1]
    truths = replace(dataset.regions.scaled(lengths / dataset.items.size[:, 0]), label=dataset.regions.label + 1)
    shortest, longest = np.maximum(np.quantile(truths.volume, [0.01, 0.99]), 1)
    windows = np.geomspace(shortest, longest, int(np.log(longest / shortest) / np.log(1.3)) + 2).round(2)
    levels = start.settings.levels if start else int(np.clip(np.ceil(np.log2(longest / 2)), 3, 9))
    layout = Layout.of(extraction, channels)
    require(layout.actor or not options.mirror, "--mirror needs the actor's motion; `spanbox features` describes it")
    examples = float(np.median(dataset.regions_per_class()))
    vote_share = _EVEN_SAY / (_EVEN_SAY + examples) if layout.actor else 0.0
    sizes = tuple(np.unique(windows).tolist())
    settings = Settings(dataset.classes, channels, levels, rate, sizes, extraction, vote_share)

    torch.manual_seed(options.seed)
    network = Network(channels, len(dataset.classes), levels, vote_share > 0)
    if start is None:
        mean, std = normalisation(features, truths, layout)
        for buffer, values in ((network.mean, mean), (network.std, std), (network.target_std, np.array(TARGET_STD))):
            buffer.copy_(torch.tensor(values))
    else:
        network = _continued(start, settings, options.features)
        mean, std = network.mean.numpy(), network.std.numpy()
    for values in features:
        values -= mean
        values /= std
    size = int(min(lengths.max(), np.clip(3 * longest, 128, 4096)))
    stretches = Stretches(features, lengths, truths, windows, size, layout, _MIRRORED[options.mirror])
    steps = options.steps or int(np.clip(150 * lengths.sum() / stretches.size / STRETCHES, 300, _MOST_STEPS))
    job = job_digest(options, settings, truths.corners, truths.label, *features, *weights_of(network).values())
    best = train_network(
        network.to(device),
        partial(_loss, network),
        Batches(stretches, options.seed),
        [{"params": list(network.parameters()), "lr": 3e-3}],
        partial(ActionDetector, settings),
        monitor,
        steps=steps,
        device=device,
        job=job,
        check_first=start is not None and set(dataset.classes) <= set(start.classes),
    )
    return ActionDetector(settings, best)


def _continued(start: ActionDetector, settings: Settings, source: StrPath) -> Network:
    """The model's weights, with the new classes. Those that it knows by name keep what it has learnt of them."""
    old, network = start.settings, start.network
    if (old.channels, old.extraction) != (settings.channels, settings.extraction):
        raise SpanboxError("holds features of another kind than the model of --from was trained on", source)
    rows = [0, *(old.classes.index(name) + 1 if name in old.classes else -1 for name in settings.classes)]
    network.snippet, network.activity = with_outputs(network.snippet, rows), with_outputs(network.activity, rows)
    if network.voter:
        network.voter = with_outputs(network.voter, rows)
    network.completeness[-1] = with_outputs(network.completeness[-1], rows)
    pairs = [2 * row + end if row >= 0 else -1 for row in rows for end in (0, 1)]
    network.regression[-1] = with_outputs(network.regression[-1], pairs)
    return network.train()


def _at_one_rate(dataset: Dataset, source: StrPath, start: Settings | None) -> tuple[list[Array], float]:
    """Each video's features at one number of snippets a second, and that number: that of `start`, or the median."""
    items, durations = dataset.items, dataset.items.size[:, 0]
    features = list(stored_features(items, source, start))
    if unknown := items.id[durations == 0].tolist():
        raise SpanboxError(f"the duration of {some(unknown)} is unknown; give --durations", dataset.source)
    rate = start.rate if start else float(np.median(list(map(len, features)) / durations))
    channels = features[0].shape[1]
    for item, values in enumerate(features):
        if values.shape[1] != channels:
            cause = f"its features have {values.shape[1]} channels, but those of {items.id[0]} have {channels}"
            raise SpanboxError(cause, source, f"video {items.id[item]}")
        features[item] = at_rate(values, durations[item], rate, items.id[item])
    return features, rate


def _snippet_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=-1, label_smoothing=0.02)


def _loss(network: Network, batch: Batch) -> Tensor:
    hidden = network.embed(batch["features"], batch["lengths"])
    loss = _snippet_loss(network.snippet(hidden), batch["labels"])
    if network.voter:
        loss = loss + _snippet_loss(network.voter(batch["features"]), batch["labels"])
    activity, completeness, corrections = network.judge(
        running_sums(hidden), batch["lengths"], batch["video"], batch["spans"]
    )
    foreground, incomplete, background = (batch["pool"] == pool for pool in range(3))
    classes = batch["classes"] * ~background
    rows = torch.arange(len(activity), device=activity.device)
    whole = completeness[rows, classes]
    hardest = whole[incomplete].topk(int(incomplete.sum()) // PER_VIDEO[1]).values
    naming = functional.cross_entropy(activity[~incomplete], classes[~incomplete], reduction="none")
    hinge = torch.cat([1 - whole[foreground], 1 + hardest]).relu()
    placing = functional.smooth_l1_loss(corrections[rows, classes][foreground], batch["targets"], reduction="none")
    parts = (1.0, naming), (0.1, hinge), (0.1, placing.sum(1))
    return loss + sum(weight * values.sum() / max(len(values), 1) for weight, values in parts)
