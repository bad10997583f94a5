from dataclasses import replace

import numpy as np
import pytest
from inputs import dataset
from PIL import Image, ImageColor

from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.report.annotated_images import save_drawn
from spanbox.report.drawing import SIDE_COLOURS, marked
from spanbox.report.marks import PALETTE, marks_of, sides_of
from spanbox.report.pictures import close_up
from spanbox.runtime.progress import silent

BLACK = np.zeros((200, 300, 3), np.uint8)
RED, LEFT, RIGHT = map(ImageColor.getrgb, (PALETTE[0], SIDE_COLOURS["l"], SIDE_COLOURS["r"]))
TINT, NOTHING = (58, 6, 19), (0, 0, 0)
BODY = {"keypoints": ["nose", "left_paw", "right_paw", "tail"], "skeleton": [[1, 2], [1, 4], [1, 9], ["a", 2]]}


def marks(box=(100, 60, 180, 140), *score, **shapes):
    data = dataset([(0, "a", *box, *score)], **shapes)
    data = replace(data, extra={"categories": {"a": BODY}})
    return [mark._replace(text="") for mark in marks_of(data.regions, data)]


def frame():
    """A square from (100, 60) to (180, 140) with a hole of half its side."""
    flags = np.zeros((1, 200, 300), bool)
    flags[0, 60:140, 100:180] = True
    flags[0, 80:120, 120:160] = False
    return Masks.from_pixels(flags)


@pytest.mark.parametrize("zoom", [0.5, 1, 3])
def test_a_mask_is_tinted_within_its_outline_and_its_hole_shows(zoom):
    picture = marked(BLACK, marks(masks=frame()), round(300 * zoom))
    across = [picture.getpixel((round(x * zoom), round(100 * zoom))) for x in (90, 110, 140, 160, 170, 190)]
    assert across == [NOTHING, TINT, NOTHING, RED, TINT, NOTHING]
    assert picture.getbbox() == tuple(value * zoom for value in (100, 60, 180, 140))


@pytest.mark.parametrize("seed", range(5))
def test_a_polygon_and_its_mask_are_drawn_alike_on_any_crop(seed):
    random = np.random.default_rng(seed)
    angle = np.linspace(0, 2 * np.pi, 9)[:-1]
    ring = [150, 100] + random.uniform(30, 130, (8, 1)) * np.column_stack([np.cos(angle), np.sin(angle)])
    polygons, (left, top) = Polygons.from_corners(ring[None]), random.integers(0, 80, 2)
    masks = Masks.from_polygons(polygons, np.array([[300, 200]]))
    first, second = (
        np.asarray(marked(BLACK[top:160, left:220], marks((0, 0, 1, 1), **shape), 400, (left, top))).any(2)
        for shape in ({"polygons": polygons}, {"masks": masks})
    )
    assert (first & second).sum() / (first | second).sum() > 0.97


def test_a_close_up_moves_shapes_with_the_crop_and_outlines_none_at_its_edge():
    wide = Polygons.from_lists([[[-1e9, 0, 140, 0, 140, 200, -1e9, 200]]])
    picture = close_up(BLACK, marks((120, 80, 160, 120)) + marks((0, 0, 1, 1), polygons=wide), 112)
    assert [picture.getpixel((x, 0)) for x in (0, 50, 60)] == [TINT, TINT, NOTHING]
    far_away = marks((0, 0, 9, 9), masks=frame(), polygons=Polygons.from_lists([[[0, 0, 9, 0, 9, 9]]]))
    assert marked(BLACK[150:, 200:], far_away, origin=(200, 150)).getbbox() is None


def test_parts_of_a_polygon_that_overlap_leave_no_hole():
    parts = Polygons.from_lists([[[100, 60, 160, 60, 160, 140, 100, 140], [120, 60, 180, 60, 180, 140, 120, 140]]])
    assert marked(BLACK, marks(polygons=parts)).getpixel((140, 100)) == TINT


def test_an_oriented_box_has_its_four_sides_and_no_upright_ones():
    diamond = OrientedBoxes(np.array([[[140.0, 60], [180, 100], [140, 140], [100, 100]]]))
    picture = marked(BLACK, marks(oriented=diamond), 600)
    assert {picture.getpixel((x, y)) for x in (240, 320) for y in (160, 240)} == {RED}
    assert picture.getpixel((200, 120)) == picture.getpixel((280, 200)) == NOTHING


def test_keypoints_show_their_side_their_visibility_and_their_skeleton():
    points = Keypoints.from_lists([[140, 80, 2, 110, 80, 2, 170, 80, 1, 140, 130, 0]])
    picture = marked(BLACK, marks(keypoints=points), 600)
    assert [picture.getpixel((x, 160)) for x in (280, 250, 220)] == [RED, RED, LEFT]
    assert [picture.getpixel((x, 160)) for x in (310, 340, 343)] == [NOTHING, NOTHING, RIGHT]
    assert picture.getpixel((280, 260)) == picture.getpixel((280, 210)) == NOTHING


def test_a_detected_keypoint_is_filled_whatever_its_confidence():
    points = Keypoints.from_lists([[0, 0, 0, 110, 80, 0, 170, 80, 1]])
    picture = marked(BLACK, marks((100, 60, 180, 140), 0.9, keypoints=points))
    assert [picture.getpixel(at) for at in ((0, 0), (110, 80), (170, 80))] == [NOTHING, LEFT, RIGHT]


def test_sides_are_read_from_names():
    names = ("left_eye", "leftear", "LHip", "paw_L", "lknee", "rknee", "R wrist", "frontRight", "lip", "rear", "")
    assert sides_of(names) == [*"lllllrrr", "", "", ""]


def test_a_name_is_not_repeated_over_another_region():
    def names_over_the_first(second):
        data = dataset([(0, "a", 100, 60, 180, 140), (0, second, 120, 100, 160, 130)])
        return marked(BLACK, marks_of(data.regions, data)).crop((110, 70, 170, 99)).getbbox() is not None

    assert names_over_the_first("b") and not names_over_the_first("a")
    assert marked(BLACK, []).getbbox() is None


def test_drawn_detections_show_their_masks():
    detections = dataset([(0, "a", 100, 60, 180, 140, 0.9)], masks=frame())
    save_drawn(detections, [BLACK], "drawn", silent)
    picture = Image.open("drawn/0.jpg")
    assert np.allclose([picture.getpixel((x, 100)) for x in (110, 140)], [TINT, NOTHING], atol=8)
