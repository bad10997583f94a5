"""The trained detector: a cascade for each class, run over an image pyramid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import cv2
import msgspec
import numpy as np

from spanbox.boost.forest import Forest
from spanbox.boost.samples import SIDE_LIMIT
from spanbox.core.arrays import Array, Pixels
from spanbox.core.errors import StrPath, require
from spanbox.core.nms import box_voting, nms
from spanbox.core.regions import Regions
from spanbox.core.thresholds import Thresholds
from spanbox.detectors.base import KINDS, Kind
from spanbox.detectors.cascade.sliding_window import Cascade, Window
from spanbox.io.model_file import ModelFile, write_model_file
from spanbox.media.pixels import Picture, pixels_of, resized

SMALLEST_ZOOM = 0.25
SCALE_STEP = 1.1
SAME_OBJECT = 0.3
VOTER = 0.45  # a window that overlaps a peak by more than this moves it and adds to its score


class Settings(msgspec.Struct, frozen=True):
    classes: tuple[str, ...]
    colour: bool
    windows: tuple[Window, ...]


class Pyramid:
    """A picture at any smaller size, each made from the nearest halving of it."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels
        self._octaves = {0: pixels}

    def level(self, zoom: float) -> tuple[Pixels, np.ndarray]:
        """The picture made smaller by about `zoom`, shaped `(h, w, channels)`, and the exact zoom on each axis."""
        full = np.array(self.pixels.shape[1::-1])
        width, height = np.maximum(np.rint(full / zoom), 1).astype(int).tolist()
        octave = max(int(math.log2(zoom) + 0.3), 0)
        for halving in range(len(self._octaves), octave + 1):  # threads that race here store the same picture
            last = self._octaves[halving - 1]
            self._octaves[halving] = resized(last, max(last.shape[1] // 2, 1), max(last.shape[0] // 2, 1))
        level = cv2.resize(self._octaves[octave], (width, height), interpolation=cv2.INTER_LINEAR)
        return np.asarray(level, np.uint8).reshape(height, width, -1), full / (width, height)


@dataclass(frozen=True, eq=False)
class CascadeDetector:
    classes: tuple[str, ...]
    colour: bool
    cascades: tuple[Cascade, ...]
    thresholds: Thresholds | None = None
    kind: ClassVar[Kind] = KINDS["cascade"]

    def find(self, pixels: Picture, min_size: float | None = None, scale_step: float = SCALE_STEP) -> Regions:
        """The objects in one BGR or grey array, PIL image or file. `min_size` is the smallest window's short side."""
        require(1.01 <= scale_step <= 4, "--scale-step must be from 1.01 to 4")
        pixels = pixels_of(pixels, grey=not self.colour)
        windows = [cascade.window for cascade in self.cascades]
        least = [min_size / min(w.width, w.height) if min_size else w.smallest for w in windows]
        require(min(least) >= SMALLEST_ZOOM, "--min-size is too small for this model's window")
        most = [min(w.largest, w.fit(*pixels.shape[1::-1])) for w in windows]
        pyramid, zoom = Pyramid(pixels), min(least)
        rows = [np.empty((0, 6))]
        while zoom <= max(most):
            level, exact = pyramid.level(zoom)
            for label, cascade in enumerate(self.cascades):
                if least[label] / scale_step < zoom <= most[label]:
                    corners, scores = cascade.scan(level)
                    strength = (scores - cascade.thresholds[-1]).clip(1e-6) / cascade.window.typical
                    rows.append(np.column_stack([cascade.window.boxes(corners, exact), strength, 0 * scores + label]))
            zoom *= scale_step
        table = np.concatenate(rows)
        return _merged(Regions.from_corners(np.zeros(len(table)), table[:, 5], table[:, :4], score=table[:, 4]))

    def save(self, path: StrPath) -> None:
        windows = tuple(cascade.window for cascade in self.cascades)
        write_model_file(
            path,
            self.kind.name,
            Settings(self.classes, self.colour, windows),
            arrays_of(self.cascades),
            self.thresholds,
        )


def _merged(windows: Regions) -> Regions:
    """Each best window absorbs those around it. True objects pass at many places and scales, so strengths add up."""
    peaks, strength = box_voting(windows, SAME_OBJECT, VOTER)
    detections = replace(peaks, score=(strength / (strength + 2)).round(6))
    return detections[nms(detections, SAME_OBJECT)]


def load(file: ModelFile) -> CascadeDetector:
    settings = file.settings(Settings)
    file.require(len(settings.windows) == len(settings.classes) > 0, "its classes")
    cascades = (read_cascade(file, label, window, settings.colour) for label, window in enumerate(settings.windows))
    return CascadeDetector(settings.classes, settings.colour, tuple(cascades), file.thresholds)


def arrays_of(cascades: Sequence[Cascade]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for label, cascade in enumerate(cascades):
        arrays |= cascade.forest.arrays(f"{label}.") | {f"{label}.thresholds": cascade.thresholds}
    return arrays


def read_cascade(file: ModelFile, label: int, w: Window, colour: bool) -> Cascade:
    file.require(2 <= min(w.width, w.height) <= max(w.width, w.height) <= SIDE_LIMIT, "a window's size")
    file.require(0 <= w.margin < 0.5 and w.smallest >= SMALLEST_ZOOM and 1e-9 < w.typical < 1e9, "a window")
    forest = Forest.from_file(file, w.width * w.height * (3 if colour else 1), 1, f"{label}.")
    thresholds = file.array(f"{label}.thresholds", np.float64, 1)
    file.require(len(thresholds) == len(forest) and (np.abs(thresholds) < 1e9).all(), "the thresholds")
    file.require((np.abs(forest.leaves) < 1e9).all(), "the leaves")
    return Cascade(w, forest, thresholds)
