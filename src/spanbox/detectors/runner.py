"""Run any detector over images, or over the features of videos. `video_runner.py` does the same for frames."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import batched, chain
from typing import Any, cast

from spanbox.core.arrays import Pixels
from spanbox.core.dataset import Items
from spanbox.core.regions import Regions
from spanbox.detectors.base import Detector
from spanbox.detectors.options import DetectOptions
from spanbox.media.headers import image_files
from spanbox.media.pixels import Picture, pixels_of
from spanbox.runtime.progress import tracked
from spanbox.runtime.workers import Pool, cores, in_threads


def prepared(detector: Detector, options: DetectOptions) -> dict[str, Any]:
    """Put a network on its device, and give the options that the detector's `find` takes."""
    if detector.kind.is_network:
        from spanbox.features.backbones import device_named

        cast(Any, detector).network.to(device_named(options.device))
    return {name: getattr(options, name) for name in detector.kind.find_options.split()}


def run_detector(detector: Detector, items: Items, options: DetectOptions, pictures: Sequence[Picture] = ()) -> Regions:
    """`pictures` stands in for the items' files, where some are in memory."""
    kind = detector.kind
    own = prepared(detector, options)
    find = partial(detector.find, **own)
    if items.are_videos:
        from spanbox.detectors.ssn.snippets import in_seconds_of_video, video_features

        settings = cast(Any, detector).settings
        videos = tracked(video_features(items, settings, options), len(items), "Detecting", options.progress)
        parts = map(partial(in_seconds_of_video, find, settings), videos, items.id, items.size[:, 0], strict=False)
        return Regions.join_by_item(parts, kind.axes)

    sources = pictures or image_files(items)
    grey = not getattr(detector, "colour", True)

    def decode(item: int) -> Pixels:
        return pixels_of(sources[item], items.name[item], grey=grey)

    if (batch := getattr(detector, "batch", 1)) > 1:
        decoded = in_threads(decode, range(len(items)), "Detecting", options.progress)
        found = (cast(Any, detector).find_each(some, **own) for some in batched(decoded, batch, strict=False))
        return Regions.join_by_item(chain.from_iterable(found), kind.axes)
    with detector_threads(detector, max(min(cores(), len(items)), 1)) as threads:
        in_images = threads.map(lambda item: find(decode(item)), range(len(items)))
        return Regions.join_by_item(tracked(in_images, len(items), "Detecting", options.progress), kind.axes)


@contextmanager
def detector_threads(model: Any, most: int) -> Iterator[Pool]:
    """A picture for each core is quicker than all cores for one. A GPU is fed by one thread."""
    if not model.kind.is_network:
        with ThreadPoolExecutor(most) as threads:
            yield Pool(threads, max(most // 2, 1))
        return
    import torch

    # Some backbones collect their feature maps through hooks, in a place that threads would share.
    has_hooks = any(module._forward_hooks or module._forward_pre_hooks for module in model.network.modules())
    count, before = 1 if model.batch > 1 or has_hooks else most, torch.get_num_threads()
    torch.set_num_threads(max(before // count, 1))
    try:
        with ThreadPoolExecutor(count) as threads:
            yield Pool(threads, max(count // 2, 1))
    finally:
        torch.set_num_threads(before)
