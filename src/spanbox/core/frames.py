"""Boxes in the frames of videos: which frames were searched, and those frames as images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, distinct, objects, owners, ranges
from spanbox.core.dataset import Dataset, Items
from spanbox.core.errors import Note

FRAME_LIMIT = 1 << 32  # a video's row and a frame's number share an int64
FROM_0_ASSUMED = Note(
    "the table has no frame 0, but is taken to count from 0; the heading `frame (from 1)` changes that"
)


def frame_keys(dataset: Dataset) -> Ints:
    """A number for each box that is equal within one frame of one video, and rises with both."""
    return dataset.regions.item * FRAME_LIMIT + dataset.frame


def box_times(dataset: Dataset) -> Floats:
    """Each box's second: by its frame's own stamp, or else by the frame rate. NaN without either."""
    regions = dataset.regions
    fps = dataset.items.fps[regions.item]
    by_rate = dataset.frame / np.where(fps > 0, fps, np.nan)
    return by_rate if regions.time is None else np.where(np.isnan(regions.time), by_rate, regions.time)


def rates_by_times(item: Ints, frame: Floats | Ints, time: Floats, videos: int) -> Floats:
    """Each video's frames a second from its first timed box to its last, or 0 where those show none."""
    timed = ~np.isnan(time)
    values = np.column_stack([frame, time])[timed]
    low, high = np.full((videos, 2), np.inf), np.full((videos, 2), -np.inf)
    np.minimum.at(low, item[timed], values)
    np.maximum.at(high, item[timed], values)
    frames, seconds = (high - low).T
    return np.asarray(np.divide(frames, seconds, out=np.zeros(videos), where=seconds > 0))


def stated_steps(items: Items) -> Floats:
    """The frames from one searched frame to the next in each video, or 0 where nothing says."""
    rate = np.zeros(len(items)) if items.sample_rate is None else items.sample_rate
    steps = np.divide(items.fps, rate, out=np.zeros(len(items)), where=rate > 0)
    return np.where(steps > 0, steps.clip(1), 0)


def usual_step(frames: Ints) -> float:
    """The step that the rising numbers of the frames with boxes show. A few stray frames show none."""
    steps = np.diff(frames)
    shortest = steps[steps <= steps.min(initial=FRAME_LIMIT) + 1]
    is_regular = len(shortest) >= max(len(steps) / 2, 2) and shortest.min() > 1
    return float(shortest.mean()) if is_regular else 1.0


def searched_frames(frames: Ints, step: float, longest: float = FRAME_LIMIT) -> Ints:
    """The rising `frames` and, in gaps of up to `longest`, those between them that lie about `step` apart."""
    gaps = np.diff(frames)
    parts = np.where(gaps <= longest, np.rint(gaps / step).clip(1), 1).astype(np.int64)
    gap, part = owners(parts), ranges(0 * parts, parts)
    return np.append(frames[gap] + np.rint(part * gaps[gap] / parts[gap]).astype(np.int64), frames[-1:])


def repeated_in_frame(dataset: Dataset) -> Mask:
    """The boxes whose track already has one of their class in the same frame."""
    regions, repeated = dataset.regions, np.zeros(len(dataset), bool)
    if regions.track is not None:
        keys = regions.label, regions.track, frame_keys(dataset)
        order = np.lexsort(keys)
        repeated[order[1:]] = np.all([np.diff(key[order]) == 0 for key in keys], 0)
    return repeated & regions.is_tracked


def frames_as_images(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Data sets on the same videos, with an image for each frame in which any has a box. A video is their group."""
    keys = distinct(np.concatenate([frame_keys(dataset) for dataset in datasets]))
    video, frame = np.divmod(keys, FRAME_LIMIT)
    videos = datasets[0].items
    names = objects(f"{name}#{number}" for name, number in zip(videos.id[video], frame.tolist(), strict=True))
    groups = objects(group or f"video {row}" for row, group in enumerate(videos.group))
    images = Items.of(names, 2, kind="frame", size=videos.size[video], split=videos.split[video], group=groups[video])

    def in_images(dataset: Dataset) -> Dataset:
        regions = replace(dataset.regions, item=np.searchsorted(keys, frame_keys(dataset)), frame=None)
        return replace(dataset, items=images, regions=regions)

    return list(map(in_images, datasets))
