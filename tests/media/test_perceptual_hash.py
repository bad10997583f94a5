import cv2
import numpy as np
import pytest

from spanbox.media.headers import whole_header
from spanbox.media.perceptual_hash import near_copies, shrunk, thumbnail
from spanbox.media.pixels import encode


@pytest.mark.parametrize("size", [(640, 480), (641, 481), (448, 448), (1025, 1025), (1920, 1080), (2049, 2049)])
def test_a_jpeg_decoded_at_a_fraction_of_its_size_gives_nearly_the_same_thumbnail(size):
    coarse = np.random.default_rng(0).integers(0, 256, (12, 12), np.uint8)
    picture = cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)
    data = encode(picture, ".jpg")
    quick, whole = thumbnail(data, whole_header(data), 32), shrunk(picture, 32)
    assert np.abs(quick.astype(int) - whole).mean() < 2
    assert near_copies(np.array([shrunk(quick), shrunk(whole)])).tolist() == [[0, 1]]
