"""When a player shows each frame of a video. This is arithmetic on time stamps, and opens no file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask, grouped
from spanbox.core.regions import Regions

_LONGEST_PAUSE = 10  # seconds; in a broadcast stream, FFmpeg too takes a longer one for a change of clock
_COARSEST_STAMP = 1e-3  # seconds
_STRETCH = 20  # frames; stamps may be rounded to a millisecond, so a rate only shows over several


@dataclass(frozen=True)
class Timeline:
    """Seconds on a player's clock, which starts with the file's earliest stream, be that the picture or the sound."""

    starts: Floats  # of each frame that can be shown, rising
    end: float  # of the last frame
    duration: float  # later than `end` where the sound goes on

    @classmethod
    def steady(cls, frames: int, fps: float) -> Timeline:
        return cls((np.arange(frames) / fps).round(6), frames / fps, frames / fps)

    @property
    def frames(self) -> int:
        return len(self.starts)

    @property
    def mean_rate(self) -> float:
        """Frames a second while there is a picture."""
        return self.frames / (self.end - float(self.starts[0]))

    @property
    def is_steady(self) -> bool:
        """Whether the frames are spread evenly over the whole duration, to the millisecond of the coarsest stamps."""
        return np.allclose(self.starts, np.linspace(0, self.duration, self.frames, endpoint=False), 0, 2e-3)

    def seconds(self, numbers: Floats) -> Floats:
        """When the frames start, counted from 0. Numbers beyond the video go on at its mean rate."""
        inside = np.clip(numbers, 0, self.frames)
        times = np.interp(inside, np.arange(self.frames + 1), np.append(self.starts, self.end))
        return np.asarray(times + (numbers - inside) / self.mean_rate)

    def numbers(self, seconds: Floats) -> Floats:
        """The frame on screen at each time, or the frame count after the last. Lists round times to four places."""
        return np.searchsorted(np.append(self.starts[1:], self.end), seconds + 0.501e-4).astype(np.float64)

    def sampled(self, rate: float) -> Ints:
        """The frames that are on screen when a clock ticks `rate` times a second, from the first frame on."""
        edges = np.append(self.starts, self.end) - self.starts[0]
        ticks_before = np.ceil((edges - _COARSEST_STAMP / 2) * min(rate, 1e9))
        return np.flatnonzero(np.diff(ticks_before) > 0)

    def fits(self, frames: int, fps: float) -> bool:
        """Whether labels that state this frame count and rate, or 0, count the video's own frames."""
        if not frames:
            return not fps or self._has_rate(fps)
        if abs(frames - self.frames) <= 2:  # tools that go by the header are a frame or two out
            return not fps or self._has_rate(fps) or abs(frames / fps - self.duration) <= 0.5
        return abs(frames - self.frames) <= fps and self._has_rate(fps)  # a count made from a duration in whole seconds

    def _has_rate(self, fps: float) -> bool:
        """Tools report a variable rate as its mean, or as the rate of some stretch."""
        edges = np.append(self.starts, self.end)
        count = min(_STRETCH, self.frames)
        frame_lengths = [*(edges[count:] - edges[:-count]) / count, 1 / self.mean_rate, self.duration / self.frames]
        return bool(np.isclose(np.multiply(frame_lengths, fps), 1, atol=0.005).any())


def by_stamps(
    spans: Regions, timelines: Mapping[int, Timeline], convert: Callable[[Timeline, Floats], Floats], by_rate: Regions
) -> Regions:
    """The spans, converted by their video's timeline. Where it has none they are as in `by_rate`."""
    given, corners = spans.corners, by_rate.corners.copy()
    order, starts = grouped(spans.item, max([int(spans.item.max(initial=0)), *timelines]) + 1)
    for item, timeline in timelines.items():
        rows = order[starts[item] : starts[item + 1]]
        corners[rows] = convert(timeline, given[rows])
    return by_rate.moved(corners[:, :1], corners[:, 1:])


def restarts(decoded_at: Floats, lengths: Floats, is_key: Mask, *, broadcast: bool) -> Mask:
    """The packets at which another clock takes over, as where two recordings were joined.

    A `broadcast` stream may change its clock anywhere and in both directions. Other files go back only at a key frame.
    """
    step = np.diff(decoded_at, prepend=np.nan)
    if broadcast:
        return np.asarray((step < 0) | (step > np.roll(lengths, 1) + _LONGEST_PAUSE))
    return (step < 0) & is_key


def on_one_clock(stamps: Floats, lengths: Floats, restart: Mask) -> Floats:
    """The stamps, with each part moved to follow the one before it."""
    times = stamps.copy()
    bounds = [0, *np.flatnonzero(restart), len(stamps)]
    for before, part in pairwise(slice(*ends) for ends in pairwise(bounds)):
        times[part] += (times[before] + lengths[before]).max() - stamps[part].min()
    return times
