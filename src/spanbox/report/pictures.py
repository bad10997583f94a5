"""Photos with boxes drawn on them."""

import io
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from spanbox.core.arrays import Floats, Pixels
from spanbox.core.dataset import Dataset
from spanbox.core.regions import Regions
from spanbox.media.pixels import resized

PALETTE = (
    "#e6194b",
    "#2e9e44",
    "#4363d8",
    "#f58231",
    "#911eb4",
    "#0f9bb3",
    "#d420c9",
    "#7a8f00",
    "#9a6324",
    "#1b7f79",
    "#800000",
    "#000075",
    "#e07aa8",
    "#5f5f5f",
    "#c9a400",
    "#5aa0f0",
    "#4b2a70",
    "#6fbf73",
    "#ff7f6b",
    "#2f4f2f",
)
_TILE, _CAPTION, _GAP, _COLUMNS = 300, 20, 8, 5


class Mark(NamedTuple):
    box: Floats
    text: str
    colour: str
    rings: Sequence[Sequence[float]] = ()


def colour_of(label: int) -> str:
    return PALETTE[label % len(PALETTE)]


def marks_of(regions: Regions, classes: Sequence[str]) -> list[Mark]:
    scores = [""] * len(regions) if regions.score is None else [f" {score:.2f}" for score in regions.score]
    rings = [[]] * len(regions) if regions.polygons is None else regions.polygons.to_lists()
    rows = zip(regions.corners, regions.label, scores, regions.is_crowd, rings, strict=True)
    return [
        Mark(box, f"{classes[c]}{score}{' (crowd)' * int(crowd)}", colour_of(c), ring)
        for box, c, score, crowd, ring in rows
    ]


@cache
def _font(size: int) -> Any:
    import matplotlib  # its DejaVu covers far more scripts than Pillow's own font

    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", size)


def marked(pixels: Pixels, marks: Sequence[Mark], longest: int | None = None) -> Image.Image:
    """BGR pixels with the marks on top, resized first so that the lines stay sharp."""
    zoom = 1.0 if longest is None else longest / max(pixels.shape[:2])
    size = [max(round(side * zoom), 1) for side in pixels.shape[1::-1]]
    picture = Image.fromarray(resized(pixels, *size)[..., ::-1])
    pen, line = ImageDraw.Draw(picture), max(round(max(size) / 400), 2)
    font = _font(5 * line + 1)
    for mark in marks:
        for ring in mark.rings:
            pen.polygon([value * zoom for value in ring], outline=mark.colour)
        x1, y1, x2, y2 = (mark.box * zoom).tolist()
        pen.rectangle((x1, y1, max(x2 - 1, x1), max(y2 - 1, y1)), outline=mark.colour, width=line)
    for mark in marks[:40]:  # more names would hide the picture
        if text := " ".join(mark.text.split())[:40]:
            place = (
                max(min(mark.box[0] * zoom, size[0] - pen.textlength(text, font)), 0),
                max(mark.box[1] * zoom - font.size - 2, 0),
            )
            pen.rectangle(pen.textbbox(place, text, font), mark.colour)
            pen.text(place, text, "white", font)
    return picture


def close_up(pixels: Pixels, marks: Sequence[Mark], side: int = 160) -> Image.Image:
    """The surroundings of the first mark."""
    box, size = marks[0].box, np.array(pixels.shape[1::-1])
    reach = max((box[2:] - box[:2]).max() * 0.7, 16)
    centre = (box[:2] + box[2:]) / 2
    low = np.clip(centre - reach, 0, size - 1).astype(int)
    high = np.clip(centre + reach, low + 1, size).astype(int)
    shifted = [mark._replace(box=mark.box - np.tile(low, 2)) for mark in marks]
    return marked(pixels[low[1] : high[1], low[0] : high[0]], shifted, side)


def tiles_of(dataset: Dataset, pictures: Iterable[Pixels]) -> list[tuple[Image.Image, str]]:
    """A captioned tile for each item. `pictures` may be lazy, so that only one is large at a time."""
    regions = dataset.regions
    return [
        (marked(pixels, marks_of(regions[regions.item == item], dataset.classes), _TILE), dataset.items.name[item])
        for item, pixels in enumerate(pictures)
    ]


def contact_sheet(tiles: Sequence[tuple[Image.Image, str]], columns: int = _COLUMNS) -> Image.Image:
    columns = min(columns, len(tiles))
    across, down = _TILE + _GAP, _TILE + _CAPTION + _GAP
    sheet = Image.new("RGB", (columns * across + _GAP, -(-len(tiles) // columns) * down + _GAP), "#f2f2f2")
    pen = ImageDraw.Draw(sheet)
    for number, (tile, caption) in enumerate(tiles):
        x = _GAP + number % columns * across
        y = _GAP + number // columns * down
        sheet.paste(tile, (x + (_TILE - tile.width) // 2, y + (_TILE - tile.height) // 2))
        pen.text((x + _TILE / 2, y + _TILE + 3), " ".join(caption.split())[-40:], "#222", _font(12), "ma")
    return sheet


def encoded(picture: Image.Image, format: str = "jpeg") -> bytes:
    picture.save(buffer := io.BytesIO(), format, quality=88)
    return buffer.getvalue()
