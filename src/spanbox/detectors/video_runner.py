"""Run a box detector over the frames of a video. The caller's thread decodes while others detect."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import batched, chain
from typing import Any, NamedTuple

from spanbox.core.arrays import Ints, Pixels
from spanbox.core.regions import Regions
from spanbox.detectors.base import Detector
from spanbox.detectors.options import DetectOptions, Tile, tile_side
from spanbox.detectors.runner import detector_threads, prepared
from spanbox.media.cuts import CutFinder
from spanbox.media.footage import Footage
from spanbox.runtime.workers import cores

_WAITING_BYTES = 200 << 20  # of decoded frames, unless a few are more than that
_VAST = 4  # `auto` tiles a frame from this many times the training pictures' size


class Searched(NamedTuple):
    frame: int
    change: float  # how unlike the frame searched before it this one is
    found: Regions


def search_frames(
    detector: Detector, video: Footage, frames: Ints, done: int, options: DetectOptions
) -> Iterator[Searched]:
    """What each of the rising `frames` shows, but for the first `done` of them."""
    if done >= len(frames):
        return
    model: Any = detector
    own = prepared(detector, options)
    if "tile" in own:
        own["tile"] = _tile_for_video(model, video, own["tile"])

    def decoded() -> Iterator[tuple[int, float, Pixels]]:
        again = min(done, 1)  # the last one that is done, to see a cut after it
        finder, wanted = CutFinder(), frames[done - again :]
        for at, (frame, pixels) in enumerate(zip(wanted, video.pictures(wanted), strict=True)):
            change = finder.add(video.timeline.starts[frame], pixels)
            if at >= again:
                yield int(frame), change, pixels

    def search(batch: Sequence[tuple[int, float, Pixels]]) -> list[Searched]:
        numbers, changes, pictures = zip(*batch, strict=True)
        found = model.find_each(pictures, **own) if len(batch) > 1 else [detector.find(pictures[0], **own)]
        return list(map(Searched, numbers, changes, found, strict=False))

    room = _WAITING_BYTES // (3 * video.size[0] * video.size[1])
    batch = max(min(getattr(detector, "batch", 1), room // 5), 1)
    with detector_threads(model, max(min(cores(), room // 2), min(cores(), 2))) as pool, closing(decoded()) as source:  # type: ignore[type-var]
        yield from chain.from_iterable(pool.map(search, batched(source, batch, strict=False)))


def _tile_for_video(dense: Any, video: Footage, tile: Tile) -> Tile:
    """A large frame mostly shows the same scene finer, and not more of it."""
    is_vast = max(video.size) > _VAST * dense.settings.usual_side
    return "off" if tile_side(tile) is None and not is_vast else tile
