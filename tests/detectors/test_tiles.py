from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbox import SpanboxError
from spanbox.detectors.dense.levels import across_levels
from spanbox.detectors.dense.settings import Settings
from spanbox.detectors.dense.tiles import TiledDetector, _windows, as_regions


@dataclass
class Squares(TiledDetector):
    """Finds what is white, whole or cut off, if it is from 8 to 200 pixels wide at the size that it is seen at."""

    settings = Settings(("square",), "", 320, (0.5,) * 3, (0.5,) * 3, picture_size=640, object_size=120)

    def find_in_tiles(self, tiles, sizes):
        found = []
        for tile, size in zip(tiles, sizes, strict=True):
            x, y, width, height, _ = cv2.connectedComponentsWithStats(tile[..., 0] // 128)[2][1:].T
            seen = np.abs(width * size / max(tile.shape) - 104) <= 96
            boxes = np.column_stack([x, y, x + width, y + height])[seen]
            found.append(as_regions(boxes, np.zeros(len(boxes), int), np.full(len(boxes), 0.9)))
        return found


@pytest.mark.parametrize("tile", ["auto", 640, "500"])
def test_each_object_of_a_large_picture_is_found_once(tile):
    random, picture = np.random.default_rng(0), np.zeros((4000, 5200, 3), np.uint8)
    low = np.mgrid[0:5000:160, 0:3800:160].reshape(2, -1).T + random.integers(0, 30, (32 * 24, 2))
    boxes = np.hstack([low, low + random.integers(20, 90, (len(low), 1))])
    for x1, y1, x2, y2 in boxes:
        picture[y1:y2, x1:x2] = 255
    found = Squares().find(picture, tile)
    assert len(found) == len(boxes) and not len(Squares().find(picture, "off"))
    assert np.abs(found.corners[:, None] - boxes).max(2).min(0).max() <= 4


def test_an_object_larger_than_a_tile_is_found_whole():
    picture = np.zeros((4000, 5200, 3), np.uint8)
    picture[500:3000, 1000:3500] = 255
    assert np.allclose(Squares().find(picture).corners[0], [1000, 500, 3500, 3000], atol=17)


def merged(whole, tiles, scale_is_known=False):
    """Rows of `x, side, score`, at two levels where a large object has 300 and 100 pixels."""
    levels = []
    for x, side, score in (np.reshape(rows, (-1, 3)).T for rows in (whole, tiles)):
        levels.append(as_regions(np.column_stack([x, 0 * x, x + side, side]), np.zeros(len(x), int), score))
    found = across_levels(levels, np.array([300.0, 100.0]), scale_is_known)
    return np.column_stack([found.low[:, 0], found.size[:, 0], found.score]).tolist()


def test_in_a_finer_picture_a_part_does_not_beat_its_object_though_it_scores_more():
    part, clutter = (10, 60, 0.7), (500, 50, 0.6)
    assert merged([(0, 200, 0.65)], [part, clutter]) == [[0, 200, 0.65], [500, 50, 0.3], [10, 60, 0.105]]


def test_in_a_picture_of_many_small_objects_the_tiles_place_them_and_a_cluster_is_discounted():
    small = [[x, 50, 0.6] for x in range(0, 600, 60)]
    assert merged([(3, 55, 0.7), (60, 170, 0.5)], small) == [*small, [60, 170, 0.25]]


def test_a_lone_small_object_keeps_its_score():
    assert merged([(0, 200, 0.2)], [(500, 50, 0.6)])[0] == [500, 50, 0.6]
    assert merged([], [(500, 50, 0.3)]) == [[500, 50, 0.3]] and merged([], []) == []


def test_a_stated_tile_is_trusted_beside_a_large_object():
    assert merged([(0, 200, 0.9)], [(500, 50, 0.6)], scale_is_known=True) == [[0, 200, 0.9], [500, 50, 0.6]]


def test_a_picture_like_the_training_pictures_is_not_tiled():
    assert len(_windows(np.array([960, 700]), Squares.settings, "auto")) == 1


@pytest.mark.parametrize("tile", ["yes", 5, -1, "1.5"])
def test_an_impossible_tile_is_refused(tile):
    with pytest.raises(SpanboxError, match="--tile is auto, off, or at least 32"):
        Squares().find(np.zeros((9, 9, 3), np.uint8), tile)


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(20, 700), st.sampled_from(["auto", 200, "3000"]))
def test_every_place_has_one_window_that_holds_a_large_object_there(width, height, object_size, tile):

    settings = Settings(("a",), "", 320, (0.5,) * 3, (0.5,) * 3, picture_size=640, object_size=object_size)
    windows = _windows(np.array([width, height]), settings, tile)
    finest = [window for window in windows if window.level == windows[-1].level]
    reach = min(object_size, 640) / 2 * 320 / 640 / finest[0].zoom - 1
    for point in np.random.default_rng(0).random((20, 2)) * (width, height):
        (owner,) = [window for window in finest if (window.core[:2] <= point).all() and (point < window.core[2:]).all()]
        assert (owner.corners[:2] <= np.maximum(point - reach, 0)).all()
        assert (owner.corners[2:] >= np.minimum(point + reach, (width, height))).all()
