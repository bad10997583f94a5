"""Train the dense detector."""

import math
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spanbox.core.arrays import Floats
from spanbox.core.dataset import Dataset
from spanbox.core.errors import SpanboxError, require
from spanbox.core.options import refuse_options
from spanbox.detectors.checkpoints import job_digest
from spanbox.detectors.dense.depthwise import speed_up_depthwise
from spanbox.detectors.dense.loss import dense_loss
from spanbox.detectors.dense.model import DenseDetector, load
from spanbox.detectors.dense.mosaics import Mosaics
from spanbox.detectors.dense.network import Network, cells
from spanbox.detectors.dense.settings import SIZE_LIMIT, Colour, Settings
from spanbox.detectors.monitor import Monitor
from spanbox.detectors.options import TrainOptions
from spanbox.detectors.training_loop import Batches, train_network, weights_of, with_outputs
from spanbox.features.backbones import DEFAULT_BACKBONE, blaming_backbone, device_named, pretrained
from spanbox.io.model_file import read_model_file

STEPS = 3000
_USUAL_SIZE = 320
_SMALL_OBJECTS = ((0.1, 14), (0.2, 27))  # no more than this share of the objects has fewer pixels a side
_CLOSE_VIEW, _OTHER_VIEWS = (1.3, 1.8), (1.0, 0.6, 0.35)
_CLOSE_PIXELS = 36  # what the closest view gives the small objects, within those bounds
_CONTINUED_PACE = 0.5  # of the learning rates, when a model goes on with classes that it knows
_FROZEN_STRIDE = 4
_TRIAL_SIZES = ((32, 32), (96, 160), (224, 64))  # `detect` pads a picture to any multiple of 32
_BACKBONE_RATE, _HEAD_RATE = 2e-4, 3e-3


def image_size_for(dataset: Dataset) -> int:
    """Large enough that the small objects keep some pixels."""
    shares = _sides_in_picture(dataset)
    needed = max(pixels / np.quantile(shares, smaller) for smaller, pixels in _SMALL_OBJECTS)
    return int(np.clip(round(needed / 32) * 32, _USUAL_SIZE, 2048))


def train(dataset: Dataset, monitor: Monitor, start: DenseDetector | None = None) -> DenseDetector:
    options = monitor.options
    device = device_named(options.device)
    dataset = dataset.keep_classes(dataset.regions_per_class() > 0)
    torch.manual_seed(options.seed)
    detector = _untrained(dataset, options) if start is None else _continued(start, dataset, options)
    settings, network = detector.settings, detector.network
    frozen = _early_layers(network.backbone)
    speed_up_depthwise(network)
    network.to(device).train().requires_grad_(True)
    for layer in frozen:
        layer.eval().requires_grad_(False)

    side, batch = _batch_shape(dataset, settings.image_size)
    mosaics = Mosaics(dataset, settings.image_size, side, batch, options.mirror, options.progress)
    same_classes = start is not None and set(dataset.classes) <= set(start.classes)
    pace = _CONTINUED_PACE if same_classes else 1
    own = [values for name, values in network.named_parameters() if not name.startswith("backbone.")]
    groups = [
        {"params": [p for p in network.backbone.parameters() if p.requires_grad], "lr": pace * _BACKBONE_RATE},
        {"params": own, "lr": pace * _HEAD_RATE},
    ]
    first_weights = weights_of(network).values()
    best = train_network(
        network,
        partial(dense_loss, network, settings, torch.from_numpy(mosaics.grid).to(device)),
        Batches(mosaics, options.seed),
        groups,
        partial(DenseDetector, settings),
        monitor,
        steps=options.steps or (STEPS if options.minutes is None else sys.maxsize),
        device=device,
        job=job_digest(options, (settings, mosaics.files), mosaics.boxes, mosaics.labels, *first_weights),
        check_first=same_classes,
    )
    return DenseDetector(settings, best)


def _batch_shape(dataset: Dataset, image_size: int) -> tuple[int, int]:
    """The side of a training picture, which must hold a typical large object, and the number in a batch."""
    large = np.quantile(_shares_of_picture(dataset), 0.75) * image_size
    side, count = (192, 12) if large < 96 else (256, 8)
    least = max(min(side, image_size // 32 * 32), 64)
    return int(np.clip(large // 32 * 32, least, 640)), count if side == least else 8


def _sides_in_picture(dataset: Dataset) -> Floats:
    """The side of a square of each object's area, as a share of its picture's longer side."""
    return np.asarray(np.sqrt(dataset.regions.volume) / dataset.items.size.max(1)[dataset.regions.item])


def _shares_of_picture(dataset: Dataset) -> Floats:
    """Each object's longer side, as a share of its picture's."""
    return np.asarray(dataset.regions.size.max(1) / dataset.items.size.max(1)[dataset.regions.item])


def _settings(dataset: Dataset, architecture: str, image_size: int, mean: Colour, std: Colour) -> Settings:
    require(32 <= image_size <= SIZE_LIMIT, f"--image-size must be from 32 to {SIZE_LIMIT}")
    picture_size = round(np.median(dataset.items.size.max(1)))
    object_size = math.ceil(np.quantile(_shares_of_picture(dataset), 0.95) * picture_size)
    small = np.quantile(_sides_in_picture(dataset), 0.1) * image_size
    views = (round(float(np.clip(_CLOSE_PIXELS / small, *_CLOSE_VIEW)), 1), *_OTHER_VIEWS)
    return Settings(dataset.classes, architecture, image_size, mean, std, views, True, picture_size, object_size)


def _untrained(dataset: Dataset, options: TrainOptions) -> DenseDetector:
    name = options.backbone or DEFAULT_BACKBONE
    backbone = pretrained(name, features_only=True)
    config = backbone.pretrained_cfg
    image_size = options.image_size or image_size_for(dataset)
    settings = _settings(dataset, config["architecture"], image_size, tuple(config["mean"]), tuple(config["std"]))
    advice = f"choose a plain convolutional --backbone, such as {DEFAULT_BACKBONE} or resnet18"
    with blaming_backbone(name, "does not suit the dense detector", advice):
        network = Network(backbone, len(dataset.classes))
        detector = DenseDetector(settings, network.to(memory_format=torch.channels_last).eval())
        _rehearse(detector)
    return detector


def _continued(start: DenseDetector, dataset: Dataset, options: TrainOptions) -> DenseDetector:
    """The model's weights, with the data's classes. Those that it knows by name keep what it has learnt of them."""
    refuse_options("--from, whose model has its backbone", backbone=options.backbone)
    old, network = start.settings, start.network
    same_task = not set(old.classes).isdisjoint(dataset.classes)
    image_size = options.image_size or (old.image_size if same_task else image_size_for(dataset))
    rows = [old.classes.index(name) if name in old.classes else -1 for name in dataset.classes]
    network.classify[1] = with_outputs(network.classify[1], [*rows, len(old.classes)])  # the last is the background
    return DenseDetector(_settings(dataset, old.architecture, image_size, old.mean, old.std), network)


@torch.no_grad()
def _rehearse(detector: DenseDetector) -> None:
    """Save, load and run the untrained detector, so that no training is spent on one that `detect` cannot use."""
    try:
        maps = _trial_maps(detector.network)
    except (AssertionError, RuntimeError) as error:
        raise SpanboxError(f"it does not take pictures of every size ({error})") from error
    changed = f"it is a changed {detector.settings.architecture}, and a model file holds only timm's own architectures"
    with TemporaryDirectory() as folder:
        detector.save(path := Path(folder, "model"))
        try:
            maps_after_loading = _trial_maps(load(read_model_file(path)).network)
        except (AssertionError, RuntimeError, SpanboxError) as error:
            raise SpanboxError(changed) from error
    for before, after in zip(maps, maps_after_loading, strict=True):
        require((before - after).abs().max() <= 1e-3 * before.abs().max(), changed)


def _trial_maps(network: Network) -> list[Tensor]:
    """The feature maps of random pictures of several sizes."""
    maps = []
    for size in _TRIAL_SIZES:
        picture = torch.randn(1, *size, 3, generator=torch.Generator().manual_seed(0)).permute(0, 3, 1, 2)
        maps += network(picture, cells(*size))[2]
    return maps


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
    on_large_maps = [at for at, size in enumerate(sizes, 1) if size >= 256 // _FROZEN_STRIDE]
    return layers[: max(on_large_maps, default=0)]
