"""BSIP's `.vec`: a byte of width, a byte of height, then records of pixels, bottom row first, and a label byte."""

import numpy as np

from spanbox.core.arrays import Array, Ints, Pixels
from spanbox.core.errors import SpanboxError, StrPath, refuse, require
from spanbox.io.files import read_binary, write_file

LABEL_BYTES = (255, 1)  # of class 0 and class 1
_OPENCV_HEADER = 12


def read_vec(path: StrPath) -> tuple[Pixels, Ints]:
    """Upright images of shape `(n, height, width)`, and labels of 0 and 1."""
    data = read_binary(path)
    count, area = (int.from_bytes(data[at : at + 4], "little") for at in (0, 4))
    if count and area and len(data) == _OPENCV_HEADER + count * (1 + 2 * area):
        raise SpanboxError("is OpenCV's .vec format, which is unrelated to BSIP's and holds no labels", path)
    if len(data) <= 2 or data[0] * data[1] < 2:
        raise SpanboxError("is not a .vec file: it needs a width, a height and records of two or more pixels", path)
    width, height = data[:2]
    records, rest = divmod(len(data) - 2, width * height + 1)
    if rest:
        cause = f"is cut off: it has {rest} of the {width * height + 1} bytes of a {width} x {height} record"
        raise SpanboxError(cause, path, f"record {records + 1}")
    table = np.frombuffer(data, np.uint8, offset=2).reshape(records, -1)
    labels = table[:, -1]
    refuse(
        ~np.isin(labels, LABEL_BYTES),
        lambda row: f"the label byte is {labels[row]}, not 1 or 255",
        lambda row: (path, f"record {row + 1}"),
    )
    return table[:, :-1].reshape(records, height, width)[:, ::-1].copy(), (labels == 1).astype(np.int64)


def write_vec(path: StrPath, images: Pixels, labels: Array) -> None:
    require(images.ndim == 3 and images.dtype == np.uint8, "images must be uint8, of shape (n, height, width)")
    require(max(images.shape[1:]) <= 255, "a .vec file holds images of at most 255 x 255")
    require(len(labels) == len(images) and np.isin(labels, (0, 1)).all(), "each image needs a label of 0 or 1")
    marks = np.array(LABEL_BYTES, np.uint8)[np.asarray(labels, np.int64)]
    records = np.column_stack([images[:, ::-1].reshape(len(images), -1), marks])
    write_file(path, bytes([images.shape[2], images.shape[1]]) + records.tobytes())
