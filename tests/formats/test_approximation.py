"""A shape that the target cannot hold becomes the nearest that it can, and the loss is measured."""

import numpy as np
import pytest
from inputs import coco_json, files, notes_of
from scipy.ndimage import binary_fill_holes

from spanbox import load
from spanbox.core.masks import Masks
from spanbox.data import convert


def converted(to, box, **shape):
    files({"t.json": coco_json(["a.png"], [(1, 1, box, shape)]), "a.png": None})
    notes = notes_of(convert("t.json", "out", to=to, force=True))
    return load("out").regions, notes


def rle(pixels):
    return {"size": [80, 100], "counts": Masks.from_pixels(pixels[None]).texts()[0]}


def test_a_mask_with_a_hole_says_what_yolo_loses():
    pixels = np.zeros((80, 100), bool)
    pixels[10:30, 20:40], pixels[15:25, 25:35] = True, False
    regions, notes = converted("yolo", [20, 10, 20, 20], segmentation=rle(pixels))
    assert regions.polygons.areas() == pytest.approx([400]) and "(mean IoU 0.750, worst 0.750): 1" in notes


@pytest.mark.parametrize("seed", range(5))
def test_a_mask_without_holes_keeps_every_pixel_as_a_polygon(seed):
    pixels = binary_fill_holes(np.random.default_rng(seed).random((80, 100)) < 0.3)
    regions, notes = converted("yolo", [0, 0, 100, 80], segmentation=rle(pixels))
    assert Masks.from_polygons(regions.polygons, np.array([[100, 80]])).texts() == [rle(pixels)["counts"]]
    assert "IoU" not in notes and "several parts" in notes


@pytest.mark.parametrize("to", ["dota", "yolo-obb"])
def test_an_outline_becomes_its_smallest_oriented_box(to):
    """Half of one corner of a rectangle of 1,200 is cut off."""
    regions, notes = converted(to, [30, 10, 50, 50], segmentation=[[50, 10, 80, 40, 60, 60, 40, 40, 40, 20]])
    assert np.array(sorted(regions.oriented.corners[0].tolist())) == pytest.approx(
        np.array([[30, 30], [50, 10], [60, 60], [80, 40]]), abs=0.01
    )
    assert "(mean IoU 0.916, worst 0.916): 1" in notes
    pixels = np.zeros((80, 100), bool)
    pixels[10:30, 20:60], pixels[10:20, 30:50] = True, False
    regions, notes = converted(to, [20, 10, 40, 20], segmentation=rle(pixels))
    assert regions.corners[0] == pytest.approx([20, 10, 60, 30]) and "worst 0.750" in notes


def test_a_rotation_is_an_oriented_box_and_goes_to_yolo_as_its_polygon():
    regions, _ = converted("yolo", [20, 35, 60, 10], attributes={"rotation": 90})
    corners = [[55, 10], [55, 70], [45, 70], [45, 10]]
    assert load("t.json").regions.oriented.corners.tolist() == [corners]
    assert regions.polygons.points == pytest.approx(np.array(corners))
    assert "cannot hold oriented boxes: 1" in converted("csv", [20, 35, 60, 10], attributes={"rotation": 90})[1]


@pytest.mark.parametrize("to", ["csv", "tsv", "voc"])
def test_keypoints_pass_through_a_format_as_a_field(to):
    converted(to, [1, 1, 20, 20], keypoints=[5, 6.5, 2, 0, 0, 0])
    convert("out", "back", to="coco")
    assert load("back").regions.keypoints.points.tolist() == [[[5, 6.5, 2], [0, 0, 0]]]
    assert "cannot hold keypoints: 1" in notes_of(convert("back", "dota", to="dota"))
