"""A tool stores a track by its key frames, and draws the boxes between them on a straight line."""

from collections.abc import Iterator, Sequence

import numpy as np

from spanbox.core.arrays import Floats, Mask, owners, ranges
from spanbox.core.errors import require
from spanbox.core.frames import FRAME_LIMIT

TRACK_LIMIT = 1_000_000  # frames
_SLACK = 0.011  # pixels; CVAT prints two decimals


def interpolated(
    frames: Sequence[int], boxes: Sequence[Sequence[float]], goes_on: Sequence[bool], last: int, step: int = 1
) -> Iterator[tuple[int, int, list[float]]]:
    """For each frame of a track: the key frame at or before it, its number, and its four numbers and angle.

    A key frame that `goes_on` leads to the next one; the final one stays where it is up to the frame `last`.
    """
    require(all(0 <= frame < FRAME_LIMIT for frame in frames), "a frame's number is negative or far too large")
    if not frames:
        return
    starts, values = np.array(frames), np.array(boxes, np.float64)
    gaps = np.diff(starts, append=max(min(last, FRAME_LIMIT - 1), frames[-1]) + 1)
    require(gaps.all(), "the track has two shapes in one frame")
    counts = np.where(goes_on, -(-gaps // step), 1)
    require(counts.sum() <= TRACK_LIMIT, f"the track is past the limit of {TRACK_LIMIT:,} frames")
    changes = np.diff(values, axis=0, append=values[-1:])
    changes[:, 4] = (changes[:, 4] + 180) % 360 - 180  # it turns the shorter way
    key, passed = owners(counts), ranges(0 * counts, counts) * step
    between = values[key] + changes[key] * (passed / gaps[key])[:, None]
    yield from zip(key.tolist(), (starts[key] + passed).tolist(), between.round(10).tolist(), strict=True)


def key_frames(boxes: Floats, needed: Mask) -> Mask:
    """Of boxes in consecutive frames, enough for interpolation to give all the others."""
    keys, rows = needed.copy(), np.arange(len(boxes))
    keys[[0, -1]] = True
    keys[1:-1] |= (np.abs(np.diff(boxes, 2, axis=0)) > 2 * _SLACK).any(1)
    while True:
        drawn = np.column_stack([np.interp(rows, rows[keys], column[keys]) for column in boxes.T])
        if not (off := (np.abs(drawn - boxes) > _SLACK).any(1) & ~keys).any():
            return keys
        keys |= off
