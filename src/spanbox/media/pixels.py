"""Decoding and encoding. Pixels are upright, in OpenCV's channel order, at the file's own depth."""

from os import PathLike

import cv2
import numpy as np
from PIL import Image, ImageOps

from spanbox.core.arrays import Array, Pixels
from spanbox.core.errors import SpanboxError, StrPath, require
from spanbox.media.headers import Header, ImageFile, whole_header

JPEG_QUALITY = 95
Picture = Array | Image.Image | StrPath | ImageFile


def decode(data: bytes, header: Header, flags: int = cv2.IMREAD_UNCHANGED) -> Array:
    if flags != cv2.IMREAD_UNCHANGED:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION  # so that the header alone decides
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise SpanboxError("the image is damaged and cannot be decoded")
    return pixels if header.suffix == ".tif" else upright(pixels, header.orientation)


def upright(pixels: Array, orientation: int) -> Array:
    """Undo an EXIF orientation."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def load_pixels(file: ImageFile, name: str | None = None, *, grey: bool = False) -> Pixels:
    """An image as 8-bit BGR or grey, for a model or a report. Errors name the image."""
    try:
        data = file.read()
        pixels = decode(data, whole_header(data), cv2.IMREAD_ANYCOLOR if grey else cv2.IMREAD_COLOR)
        return greyed(pixels) if grey else pixels
    except SpanboxError as error:
        raise SpanboxError(str(error), name or file.path) from error


def pixels_of(picture: Picture, name: str | None = None, *, grey: bool = False) -> Pixels:
    """`load_pixels` for a file, a PIL image, or an array that is grey, BGR or BGRA."""
    if isinstance(picture, str | PathLike | ImageFile):
        return load_pixels(picture if isinstance(picture, ImageFile) else ImageFile(str(picture)), name, grey=grey)
    if isinstance(picture, Image.Image):
        upright_image = ImageOps.exif_transpose(picture)
        if upright_image.mode.startswith("I;16"):  # `convert` would clip it
            picture = np.asarray(upright_image) >> 8
        else:
            require(upright_image.mode not in ("I", "F"), f"a PIL image of mode {picture.mode} has no known range")
            picture = np.asarray(upright_image.convert("RGB"))[..., ::-1]
    pixels = np.asarray(picture)
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise SpanboxError(f"a picture has the shape (height, width) or (height, width, 3), not {pixels.shape}", name)
    if pixels.dtype != np.uint8 and not (pixels.dtype.kind in "iu" and 0 <= pixels.min() <= pixels.max() <= 255):
        cause = f"pixels must be uint8, from 0 to 255, not {pixels.dtype}; multiply shares of white by 255 first"
        raise SpanboxError(cause, name)
    pixels = np.atleast_3d(pixels).astype(np.uint8, copy=False)
    if pixels.shape[2] == 1:
        return np.ascontiguousarray(pixels[..., 0] if grey else pixels.repeat(3, 2))
    return greyed(pixels) if grey else np.ascontiguousarray(pixels[..., :3])


def encode(pixels: Array, suffix: str, quality: int = JPEG_QUALITY) -> bytes:
    done, data = cv2.imencode(suffix, pixels, [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else [])
    if not done:
        raise SpanboxError(f"a picture of {pixels.shape[1]} x {pixels.shape[0]} cannot be saved as {suffix}")
    return data.tobytes()


def resized(pixels: Array, width: int, height: int) -> Array:
    """Averages when it shrinks and interpolates when it grows."""
    shrinks = width <= pixels.shape[1] and height <= pixels.shape[0]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def greyed(pixels: Array, *, rgb: bool = False) -> Array:
    """Grey from any channels. The sum is rounded the same way whether a picture comes from a file or an array."""
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(np.ascontiguousarray(pixels[..., :3]), cv2.COLOR_RGB2GRAY if rgb else cv2.COLOR_BGR2GRAY)
