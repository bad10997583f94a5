"""Where an image's bytes are, and what they say about it without being decoded."""

import base64
import binascii
import importlib
import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import IO, Any, NamedTuple

from spanbox.core.dataset import Items
from spanbox.core.errors import SpanboxError

PIXEL_LIMIT = 250_000_000  # above the 200 megapixels of phone cameras
_ORIENTATION_TAG = 0x0112
_reading = ContextVar("spanbox is reading an image", default=False)

# Pillow's readers by first bytes. `Image.open` would also try those of kinds that OpenCV cannot decode.
_KINDS = (
    (b"\xff\xd8\xff", ".jpg", "Jpeg"),
    (b"\x89PNG", ".png", "Png"),
    (b"BM", ".bmp", "Bmp"),
    ((b"II", b"MM"), ".tif", "Tiff"),
    (b"RIFF", ".webp", "WebP"),
    (b"GIF8", ".gif", "Gif"),
    ((b"P2", b"P5"), ".pgm", "Ppm"),
    ((b"P3", b"P6"), ".ppm", "Ppm"),
)


class Header(NamedTuple):
    width: int  # of the upright picture
    height: int
    orientation: int  # the EXIF value; 1 is upright
    suffix: str  # by content, whatever the file is called
    mode: str  # Pillow's name for the colour mode


class ImageFile(NamedTuple):
    """A file, or a stretch of base64 text in one. Its errors give the cause; the caller names the image."""

    path: str
    offset: int = 0
    length: int = 0

    def read(self) -> bytes:
        with self._open() as file:
            return file.read()

    def header(self) -> Header:
        with self._open() as file:
            return _parse(file)[1]

    def whole_header(self) -> Header:
        """The header of an image that is not cut off."""
        with self._open() as file:
            return _whole(file)

    def _open(self) -> IO[bytes]:
        try:
            file = open(self.path, "rb")  # noqa: PTH123, SIM115
        except (OSError, ValueError) as error:
            missing = not isinstance(error, OSError) or isinstance(error, FileNotFoundError)
            raise SpanboxError("the image is missing" if missing else f"the image cannot be read: {error}") from error
        if not self.length:
            return file
        with file:
            file.seek(self.offset)
            try:
                return io.BytesIO(base64.b64decode(file.read(self.length)))
            except binascii.Error as error:
                raise SpanboxError("the image's base64 text is cut off or damaged") from error


def image_files(items: Items) -> list[ImageFile]:
    return list(map(ImageFile, items.path.tolist(), *items.extent.T.tolist(), strict=True))


def whole_header(data: bytes) -> Header:
    return _whole(io.BytesIO(data))


def _whole(file: IO[bytes]) -> Header:
    """Only files that do not end as usual are decoded to find out whether they are cut off."""
    file.seek(max(file.seek(0, io.SEEK_END) - 8, 0))
    ending = file.read()
    file.seek(0)
    image, header = _parse(file)
    if not ending.endswith({".jpg": b"\xff\xd9", ".png": b"IEND\xaeB`\x82"}.get(header.suffix, ())):
        with _in_pillow("the image is cut off or damaged"):
            image.load()
    return header


def _parse(file: IO[bytes]) -> tuple[Any, Header]:
    start = file.read(4)
    file.seek(0)
    for magic, suffix, plugin in _KINDS:
        if start.startswith(magic):
            reader = getattr(importlib.import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
            with _in_pillow("the image's header is cut off or damaged"):
                image = reader(file)
            width, height = image.size
            _check_size(width, height)
            if suffix == ".tif":  # Pillow and OpenCV both turn a TIFF upright themselves
                return image, Header(width, height, int(image.tag_v2.get(_ORIENTATION_TAG, 1)), suffix, image.mode)
            orientation = _orientation(image.info["exif"]) if image.info.get("exif") else 1
            if orientation > 4:
                width, height = height, width
            return image, Header(width, height, orientation, suffix, image.mode)
    raise SpanboxError("the file is not a JPEG, PNG, BMP, TIFF, WebP, GIF, PGM or PPM image")


def _check_size(width: int, height: int) -> None:
    if width * height > PIXEL_LIMIT:
        raise SpanboxError(f"the image has {width} x {height} pixels, past the limit of {PIXEL_LIMIT:,}")


@contextmanager
def _in_pillow(failure: str) -> Iterator[None]:
    """Call Pillow under spanbox's pixel limit, and give `failure` as the cause of any other error."""
    _hook_size_check()
    token = _reading.set(True)
    try:
        yield
    except SpanboxError:
        raise
    except Exception as error:  # Pillow's readers raise many kinds
        raise SpanboxError(failure) from error
    finally:
        _reading.reset(token)


@cache
def _hook_size_check() -> None:
    """Pillow's readers check a lower limit, which is one setting for the whole process and so the user's to keep.

    The hook passes every call on to that check, except those made for spanbox in this very thread.
    """
    pillow: Any = importlib.import_module("PIL.Image")
    pillows_check = pillow._decompression_bomb_check

    def check(size: tuple[int, int], *args: Any, **options: Any) -> Any:
        return _check_size(*size) if _reading.get() else pillows_check(size, *args, **options)

    pillow._decompression_bomb_check = check


def _orientation(exif_block: bytes) -> int:
    from PIL import Image

    exif = Image.Exif()
    try:
        exif.load(exif_block)
        value = exif.get(_ORIENTATION_TAG)
    except SyntaxError, ValueError, OSError, struct.error:  # viewers ignore a damaged block too
        return 1
    return int(value) if value is not None and value in range(1, 9) else 1


warnings.filterwarnings("ignore", message=".*(EXIF|Metadata Warning|Truncated File Read)", module="PIL")
