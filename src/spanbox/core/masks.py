"""Run-length masks. They stay in COCO's compressed text, which takes about a byte and a half for each run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask, Pixels, offsets
from spanbox.core.polygons import Polygons
from spanbox.core.raster import cut, rasterise, warp
from spanbox.core.rle import edges_of_text, measure, painted, text_of_pixels, text_of_runs
from spanbox.core.shapes import Shapes

_ROW_COLUMNS = ("extent", "size", "area", "box")


@dataclass(frozen=True, eq=False)
class Masks(Shapes):
    """Runs go down the columns, and start with the background."""

    text: Pixels  # shared by all selections of rows
    extent: Ints  # (rows, 2): where each mask's text starts and ends
    size: Ints  # (rows, 2): the width and height of its picture, or 0 for a region without a mask
    area: Ints  # its pixels, or -1 if its runs do not fit its picture
    box: Ints  # (rows, 4): its tight corners, or 0 if it is empty

    @classmethod
    def from_text(cls, text: Pixels, lengths: Ints, size: Ints) -> Masks:
        """From all masks' texts, end to end. A reader refuses those that are not `sound`."""
        bounds = offsets(lengths)
        extent = np.column_stack([bounds[:-1], bounds[1:]])
        size = np.ascontiguousarray(size, np.int64).reshape(-1, 2)
        text = text if text.flags.writeable else text.copy()  # or each kernel would compile twice
        return cls(text, extent, size, *measure(text, extent, size))

    @classmethod
    def from_counts(cls, counts: Sequence[str | bytes | Sequence[int]], size: Ints) -> Masks:
        """From COCO's `counts` of either kind, which are empty for a region without a mask."""

        def as_text(own: str | bytes | Sequence[int]) -> bytes:
            if isinstance(own, str | bytes):
                return own.encode(errors="replace") if isinstance(own, str) else own
            return text_of_runs(np.array(own, np.int64).clip(-1, 1 << 40)).tobytes()

        texts: Sequence[Any] = counts
        if set(map(type, texts)) == {str} and (joined := "".join(texts)).isascii():
            text = bytearray(joined, "ascii")
        else:
            text = bytearray().join(texts := list(map(as_text, counts)))
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        return cls.from_text(np.frombuffer(text, np.uint8), lengths, size)

    @classmethod
    def from_pixels(cls, pixels: Array, size: Sequence[int] | None = None, origin: Sequence[int] = (0, 0)) -> Masks:
        """From `(masks, height, width)` of flags. With a `size`, they are the picture's part from `origin`."""
        width, height = size or pixels.shape[:0:-1]
        left, top = origin
        texts = [
            text_of_pixels(np.ascontiguousarray(own.T, bool), left, top, width, height).tobytes() for own in pixels
        ]
        return cls.from_counts(texts, np.tile([width, height], (len(pixels), 1)))

    @classmethod
    def from_polygons(cls, polygons: Polygons, size: Ints | Floats, rows: Ints | None = None) -> Masks:
        """The very pixels that pycocotools gives the rings of each region, or of `rows`, in a picture of its `size`."""
        rows = np.arange(len(polygons)) if rows is None else rows
        size = (size * polygons.present[rows, None]).astype(np.int64)
        rings = offsets(polygons.ring_counts)
        points = np.ascontiguousarray(polygons.points, np.float64).view()
        points.flags.writeable = False  # or the kernel would compile twice
        return cls.from_text(*rasterise(points, offsets(polygons.ring_sizes), rings[rows], rings[rows + 1], size), size)

    @classmethod
    def blank(cls, rows: int) -> Masks:
        zeros = (np.zeros(shape, np.int64) for shape in ((rows, 2), (rows, 2), rows, (rows, 4)))
        return cls(np.empty(0, np.uint8), *zeros)

    @classmethod
    def join(cls, parts: Sequence[Masks]) -> Masks:
        texts = {id(part.text): part.text for part in parts if len(part.text)} or {0: parts[0].text}
        start = dict(zip(texts, offsets(list(map(len, texts.values()))), strict=False))
        moved = [replace(part, extent=part.extent + start.get(id(part.text), 0)) for part in parts]
        columns = (np.concatenate([getattr(part, name) for part in moved]) for name in _ROW_COLUMNS)
        first, *others = texts.values()
        return cls(np.concatenate([first, *others]) if others else first, *columns)

    def __len__(self) -> int:
        return len(self.area)

    def __getitem__(self, rows: Array | slice) -> Masks:
        return Masks(self.text, *(np.ascontiguousarray(getattr(self, name)[rows]) for name in _ROW_COLUMNS))

    @property
    def present(self) -> Mask:
        return self.size[:, 0] > 0

    @property
    def sound(self) -> Mask:
        return self.area >= 0

    def texts(self) -> list[str]:
        """COCO's compressed `counts` of each mask."""
        whole = self.text.data
        return [str(whole[start:end], "ascii") for start, end in self.extent.tolist()]

    def runs(self, row: int) -> list[int]:
        """COCO's uncompressed `counts` of one mask."""
        edges = edges_of_text(self.text, *self.extent[row])
        runs: list[int] = np.diff(edges, prepend=0, append=self.size[row].prod()).tolist()
        return runs[:-1] if runs[-1] == 0 else runs

    def pixels(self, row: int) -> Mask:
        """One mask's flags inside its tight `box`, as `(height, width)`."""
        return painted(edges_of_text(self.text, *self.extent[row]), self.size[row, 1], self.box[row]).T > 0

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Each mask's tight box, and the given corners for regions without one."""
        present = self.present[:, None]
        return np.where(present, self.box[:, :2], low), np.where(present, self.box[:, 2:], high)

    def within(self, sides: Floats) -> Masks:
        """The pixels whose centres have `a x + b y + c >= 0` for all of their row's `sides`: `(rows, sides, 3)`."""
        return self.from_text(*cut(self.text, self.extent, self.size, np.array(sides, np.float64)), self.size)

    def transformed(self, matrices: Floats, canvases: Floats) -> Masks:
        """Each mask through its row's matrix, onto its canvas. Only one's box is in pixels at a time."""
        size = (canvases * self.present[:, None]).astype(np.int64)
        forth, back = (np.array(own, np.float64) for own in (matrices, np.linalg.inv(matrices)))
        return self.from_text(*warp(self.text, self.extent, self.size, self.box, forth, back, size), size)
