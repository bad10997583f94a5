"""The ways in which files give a region's numbers. Each is a linear map to the corners."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spanbox.core.arrays import Floats
from spanbox.core.dataset import Unaligned
from spanbox.core.errors import SpanboxError
from spanbox.core.regions import Regions

_TO_CORNERS = {
    "xyxy": np.eye(4),
    "xywh": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1.0]]),
    "cxcywh": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]),
    "yxyx": np.eye(4)[[1, 0, 3, 2]],
    "start-end": np.eye(2),
    "start-length": np.array([[1, 1], [0, 1.0]]),
}
_LAYOUT_WORDS = {
    "xywh": "x, y, width and height",
    "xyxy": "corners x1, y1, x2, y2",
    "cxcywh": "a centre, a width and a height",
    "yxyx": "corners with y first",
    "start-end": "a start and an end",
    "start-length": "a start and a length",
}
_FROM_CORNERS = {name: np.linalg.inv(matrix) for name, matrix in _TO_CORNERS.items()}


def layouts_for(axes: int) -> list[str]:
    return [name for name, matrix in _TO_CORNERS.items() if len(matrix) == 2 * axes]


def to_corners(numbers: Floats, layout: str) -> Floats:
    return np.asarray(numbers @ _TO_CORNERS[layout])


def from_corners(corners: Floats, layout: str) -> Floats:
    return corners @ _FROM_CORNERS[layout]


@dataclass(frozen=True)
class Layout:
    """A value of `--pred-boxes`."""

    numbers: str
    shares: bool = False
    score: Literal["", "first", "last"] = ""  # empty where the file names its score

    @classmethod
    def parse(cls, text: str, axes: int) -> Layout:
        parts = re.fullmatch(rf"(score-)?({'|'.join(layouts_for(axes))})(-shares)?(-score)?", text.lower())
        if parts is None:
            choices = f"{', '.join(layouts_for(axes))}, perhaps with -shares after it or score- in front"
            raise SpanboxError(f"unknown --pred-boxes {text!r}; choose from {choices}")
        return cls(parts[2], bool(parts[3]), "first" if parts[1] else "last" if parts[4] else "")

    def option(self, usual: Layout) -> str:
        moved = self.score != usual.score
        before, after = "score-" * (moved and self.score == "first"), "-score" * (moved and self.score == "last")
        return f"--pred-boxes {before}{self.numbers}{'-shares' * self.shares}{after}"

    def words(self, usual: Layout) -> str:
        unit = " as shares of the size (normalised)" if self.shares else " in pixels" * usual.shares
        moved = {"first": ", with the score in the second column", "last": ", with the score last", "": ""}[self.score]
        return _LAYOUT_WORDS[self.numbers] + unit + moved * (self.score != usual.score)


def reread(regions: Regions, unaligned: Unaligned, layout: Layout) -> tuple[Floats, Floats | None]:
    """The corners and scores of detections, had their file been read with another layout."""
    usual = Layout.parse(unaligned.layout, regions.axes)
    numbers, score = from_corners(regions.corners - unaligned.offset, usual.numbers), regions.score
    if layout.score != usual.score and score is not None:
        line = np.column_stack([score, numbers] if usual.score == "first" else [numbers, score])
        score, numbers = (line[:, 0], line[:, 1:]) if layout.score == "first" else (line[:, -1], line[:, :-1])
    keeps_offset = layout.numbers == usual.numbers and not layout.shares
    corners = to_corners(numbers, layout.numbers) + np.multiply(unaligned.offset, keeps_offset)
    return corners.round(10), None if score is None else score.round(10)
