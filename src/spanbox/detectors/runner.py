"""Run any detector over images, or over the features of videos. `video_runner.py` does the same for frames."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, cast

from spanbox.core.arrays import Pixels
from spanbox.core.dataset import Items
from spanbox.core.regions import Regions
from spanbox.detectors.base import Detector
from spanbox.detectors.options import DetectOptions
from spanbox.media.headers import image_files
from spanbox.media.pixels import Picture, pixels_of
from spanbox.runtime.progress import tracked
from spanbox.runtime.workers import in_threads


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
        parts = map(partial(in_seconds_of_video, find, settings), videos, items.id, items.size[:, 0])
        return Regions.join_by_item(parts, kind.axes)

    sources = pictures or image_files(items)
    grey = not getattr(detector, "colour", True)

    def decode(item: int) -> Pixels:
        return pixels_of(sources[item], items.name[item], grey=grey)

    in_turn = partial(in_threads, values=range(len(items)), stage="Detecting", progress=options.progress)
    if not kind.is_network:
        return Regions.join_by_item(in_turn(lambda item: find(decode(item))), kind.axes)
    dense, decoded = cast(Any, detector), in_turn(decode)
    in_batches = iter(lambda: list(islice(decoded, dense.batch)), [])
    return Regions.join_by_item(chain.from_iterable(dense.find_each(some, **own) for some in in_batches), kind.axes)
