"""Close-ups and contact sheets of photos with their regions drawn on."""

import io
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw

from spanbox.core.arrays import Pixels
from spanbox.core.dataset import Dataset
from spanbox.report.drawing import font, marked
from spanbox.report.marks import Mark, marks_of

_TILE, _CAPTION, _GAP, _COLUMNS = 300, 20, 8, 5


def close_up(pixels: Pixels, marks: Sequence[Mark], side: int = 160) -> Image.Image:
    """The surroundings of the first mark, which is drawn on top."""
    box, size = marks[0].box, np.array(pixels.shape[1::-1])
    reach = max((box[2:] - box[:2]).max() * 0.7, 16)
    centre = (box[:2] + box[2:]) / 2
    low = np.clip(centre - reach, 0, size - 1).astype(int)
    high = np.clip(centre + reach, low + 1, size).astype(int)
    return marked(pixels[low[1] : high[1], low[0] : high[0]], marks[::-1], side, low)


def tiles_of(dataset: Dataset, pictures: Iterable[Pixels]) -> list[tuple[Image.Image, str]]:
    """A captioned tile for each item. `pictures` may be lazy, so that only one is large at a time."""
    regions = dataset.regions
    return [
        (marked(pixels, marks_of(regions[regions.item == item], dataset), _TILE), dataset.items.name[item])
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
        pen.text((x + _TILE / 2, y + _TILE + 3), " ".join(caption.split())[-40:], "#222", font(12), "ma")
    return sheet


def encoded(picture: Image.Image, format: str = "jpeg") -> bytes:
    picture.save(buffer := io.BytesIO(), format, quality=88, subsampling=0)  # keeps the colour of thin lines
    return buffer.getvalue()
