"""One PNG file of instances, from and to run-length masks."""

import io

import numpy as np

from spanbox.core.arrays import Array, Ints
from spanbox.core.errors import SpanboxError
from spanbox.core.masks import Masks
from spanbox.io.files import read_binary
from spanbox.media.headers import whole_header

VOID = 255  # of an 8-bit file: the pixels that VOC and DAVIS leave undecided
MOST_INSTANCES = 65535


def values_of(file: str) -> Array:
    """Each pixel's number, which is its index where there is a palette."""
    from PIL.PngImagePlugin import PngImageFile

    data = read_binary(file)
    try:
        whole_header(data)  # which holds the size against the limit
        values = np.asarray(PngImageFile(io.BytesIO(data)))
    except SpanboxError as error:
        raise SpanboxError(str(error), file) from error
    except Exception as error:  # Pillow's readers raise many kinds
        raise SpanboxError("is damaged, or is no PNG file", file) from error
    if values.ndim == 3 and values.shape[2] > 2 and (values[..., 1:3] != values[..., :1]).any():
        raise SpanboxError("has colours; a mask's values must be grey or a palette's indices", file)
    return np.atleast_3d(values)[..., 0].astype(np.uint16)


def instances_in(file: str) -> tuple[list[int], Masks, tuple[int, int]]:
    """The values other than 0, the mask of each, and the file's width and height."""
    from scipy.ndimage import find_objects

    values = values_of(file)
    height, width = values.shape
    boxes = {value: box for value, box in enumerate(find_objects(values), 1) if box}
    parts = [
        Masks.from_pixels(values[None, rows, columns] == value, (width, height), (columns.start, rows.start))
        for value, (rows, columns) in boxes.items()
    ]
    return list(boxes), Masks.join([Masks.blank(0), *parts]), (width, height)


def box_of(masks: Masks, row: int) -> tuple[slice, slice]:
    """Where `masks.pixels(row)` lies in its picture."""
    left, top, right, bottom = masks.box[row].tolist()
    return slice(top, bottom), slice(left, right)


def png_of(masks: Masks, width: int, height: int) -> tuple[bytes, Ints]:
    """The file with the value `row + 1` for each mask, and how many pixels of each it shows.

    Where masks overlap the smaller one lies on top, so that the fewest vanish.
    """
    from spanbox.media.pixels import encode

    values = np.zeros((height, width), np.uint8 if len(masks) < VOID else np.uint16)
    for row in np.argsort(-masks.area, kind="stable").tolist():
        values[box_of(masks, row)][masks.pixels(row)] = row + 1
    shown = [np.count_nonzero(values[box_of(masks, row)] == row + 1) for row in range(len(masks))]
    return encode(values, ".png"), np.array(shown, np.int64)
