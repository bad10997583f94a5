"""Boxes in videos, for tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import numpy as np

from spanbox import Dataset, Items, Regions
from spanbox.core.thresholds import Thresholds
from spanbox.detectors.base import KINDS


def boxes_in_video(rows, classes=("a",), fps=10, scored=True, **known):
    """From rows of frame, track, label, x, y and perhaps score. A box is 40 pixels square."""
    table = np.array([[*row, 1][:6] for row in rows], float).reshape(-1, 6)
    frame, track, label, x, y, score = table.T
    columns = {"frame": frame, "track": track, "score": score if scored else None}
    regions = Regions.from_corners(0 * frame, label, np.column_stack([x, y, x + 40, y + 40]), **columns)
    return Dataset(Items.of(["v"], 2, kind="video", fps=[fps], **known), tuple(classes), regions)


def frames_by_track(tracks):
    return [tracks.frame[tracks.regions.track == track].tolist() for track in np.unique(tracks.regions.track)]


def scene(seed, size=(320, 180)):
    """A smooth, colourful picture."""
    import cv2

    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (size[1] // 20, size[0] // 20, 3), np.uint8), size)


def film(name, pictures, fps=10, times=None, rotation=0, pixel_aspect=1):
    """RGB pictures at a steady rate, or at their own `times`."""
    import av

    with av.open(name, "w") as container:
        stream = container.add_stream("mpeg4", fps, width=pictures[0].shape[1], height=pictures[0].shape[0])
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            if times is not None:
                frame.pts, frame.time_base = round(times[number] * 1000), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return name


def square_at(x, y=16, size=(160, 96), background=0):
    """A white square of 32 pixels on a scene without red, or the scene alone for an `x` of `None`."""
    pixels = scene(background, size)
    pixels[..., 0] = 0
    if x is not None:
        pixels[y : y + 32, x : x + 32] = 255
    return pixels


@dataclass
class SquareFinder:
    """A detector of the white square, whose score is set by where it is. It also gives a box that scores next to 0."""

    score: Callable[[int], float] = lambda x: 0.9
    thresholds: Thresholds | None = None
    stop_after: float = np.inf  # frames, as if by Ctrl-C
    seen: list = field(default_factory=list)
    classes = ("square",)
    kind = KINDS["cascade"]

    def find(self, pixels, **options):
        if len(self.seen) >= self.stop_after:
            raise KeyboardInterrupt
        self.seen.append(pixels.shape)
        white = pixels.min(2) > 190
        xs, ys = (np.flatnonzero(white.sum(axis) > 8) for axis in (0, 1))
        rows = [[0, 0, 9, 9, 0.01]]
        if len(xs) and len(ys):
            rows.append([xs[0], ys[0], xs[-1] + 1, ys[-1] + 1, self.score(xs[0])])
        table = np.array(rows, float)
        return Regions.from_corners(0 * table[:, 0], 0 * table[:, 0], table[:, :4], score=table[:, 4])

    def save(self, path):
        Path(path).write_text(repr(self.thresholds))
