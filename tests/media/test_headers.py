import struct
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from inputs import photo, write
from PIL import Image

from spanbox import SpanboxError
from spanbox.media.headers import ImageFile
from spanbox.media.pixels import load_pixels


def jpeg_that_claims(width, height):
    photo(0).save("small.jpg")
    data = ImageFile("small.jpg").read()
    return ImageFile(
        str(write("large.jpg", data.replace(struct.pack(">2H", 64, 96), struct.pack(">2H", height, width))))
    )


@pytest.mark.parametrize("suffix", ["tif", "jpg", "webp", "png", "gif", "bmp"])
@pytest.mark.parametrize("pillows_limit", [1000, 5000])  # it refuses at twice its limit, and warns before
def test_pillows_limit_is_left_to_the_users_own_calls(suffix, pillows_limit, monkeypatch):
    photo(0).save(name := f"p.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows_limit)
    with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
        assert load_pixels(ImageFile(name)).shape == (64, 96, 3)
        with pytest.raises((Image.DecompressionBombError, Image.DecompressionBombWarning)):
            Image.open(name)
    assert pillows_limit == Image.MAX_IMAGE_PIXELS


def test_a_tiff_between_the_two_limits_is_read():
    Image.new("1", (14_000, 14_000)).save("large.tif", compression="group4")
    with ThreadPoolExecutor() as threads:
        assert threads.submit(ImageFile("large.tif").whole_header).result()[:2] == (14_000, 14_000)


def test_spanboxs_own_limit_is_named():
    assert jpeg_that_claims(16_000, 12_500).header()[:2] == (16_000, 12_500)
    with pytest.raises(SpanboxError, match="20000 x 20000 pixels, past the limit of 250,000,000"):
        jpeg_that_claims(20_000, 20_000).header()
