"""Sliding windows."""

from collections.abc import Sequence

import numpy as np

from spanbox.core.arrays import Floats, owners, ranges
from spanbox.core.errors import require
from spanbox.core.regions import Regions

LENGTHS = tuple(2.0**power for power in range(8))
OVERLAP = 0.7
WINDOW_LIMIT = 200_000_000


def sliding_windows(
    durations: Floats, lengths: Sequence[float] = LENGTHS, overlap: float = OVERLAP, grain: float = 1.0
) -> Regions:
    """Windows by video, length and start. Ends are not clipped.

    Strides are whole multiples of `grain`, and a window stays when at least `grain` of it is inside the video.
    """
    require(0 <= overlap < 1, "the overlap must be at least 0 and below 1")
    require(len(lengths) and min(lengths) > 0, "window lengths must be above 0")
    sizes = np.array(lengths, np.float64)
    strides = np.maximum(np.ceil((sizes * (1 - overlap) / grain).round(9)), 1) * grain
    counts = (np.floor((durations[:, None] - grain) / strides) + 1).clip(0)
    require(counts.sum() <= WINDOW_LIMIT, f"that makes over {WINDOW_LIMIT:,} windows; are the durations in seconds?")
    flat = counts.astype(np.int64).ravel()
    starts = ranges(np.zeros_like(flat), flat) * np.tile(strides, len(durations)).repeat(flat)
    ends = starts + np.tile(sizes, len(durations)).repeat(flat)
    return Regions(owners(counts.sum(1)), np.zeros(len(starts), np.int64), starts[:, None], ends[:, None])
