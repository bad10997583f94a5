import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import read_json
from pycocotools import mask as coco_masks

from spanbox import Regions
from spanbox.core.geometry import linear
from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SEEDS = st.integers(0, 2**32)


def whole(masks, row=0):
    pixels = np.zeros(masks.size[row, ::-1], bool)
    left, top, right, bottom = masks.box[row]
    pixels[top:bottom, left:right] = masks.pixels(row)
    return pixels


def test_every_real_polygon_gives_the_pixels_of_pycocotools(shared):
    for name in ("masks/gt.json", "lvis/gt.json", "aerial/train.json"):
        truth = read_json(shared / name)
        size_of = {image["id"]: (image["width"], image["height"]) for image in truth["images"]}
        rows = [row for row in truth["annotations"] if isinstance(row["segmentation"], list)]
        sizes = np.array([size_of[row["image_id"]] for row in rows])
        masks = Masks.from_polygons(Polygons.from_lists([row["segmentation"] for row in rows]), sizes)
        pairs = zip(rows, sizes.tolist(), strict=True)
        theirs = [coco_masks.merge(coco_masks.frPyObjects(row["segmentation"], h, w)) for row, (w, h) in pairs]
        assert masks.texts() == [rle["counts"].decode() for rle in theirs]
        assert masks.area.tolist() == [coco_masks.area(rle) for rle in theirs]


@given(SEEDS, st.sampled_from([0, 1, 6]))
def test_tangled_polygons_over_the_edge_do_too(seed, decimals):
    random = np.random.default_rng(seed)
    width, height = random.integers(1, 40, 2).tolist()
    regions = [
        [
            random.uniform(-15, 50, 2 * random.integers(3, 9)).round(decimals).tolist()
            for _ in range(random.integers(1, 4))
        ]
        for _ in range(40)
    ]
    masks = Masks.from_polygons(Polygons.from_lists(regions), np.tile([width, height], (40, 1)))
    theirs = [coco_masks.merge(coco_masks.frPyObjects(rings, height, width)) for rings in regions]
    assert masks.texts() == [rle["counts"].decode() for rle in theirs]
    assert (
        np.hstack([masks.box[:, :2], masks.box[:, 2:] - masks.box[:, :2]]).tolist()
        == coco_masks.toBbox(theirs).tolist()
    )


@given(SEEDS, st.sampled_from([0, 0.05, 0.5, 1]))
def test_pixels_runs_and_text_are_one_mask(seed, density):
    random = np.random.default_rng(seed)
    pixels = random.random((3, *random.integers(1, 30, 2))) < density
    masks = Masks.from_pixels(pixels)
    assert masks.texts() == [coco_masks.encode(np.asfortranarray(own))["counts"].decode() for own in pixels]
    again = Masks.join([Masks.blank(1), masks[:1], Masks.from_counts([masks.runs(2)], masks.size[2])])
    assert (whole(again, 1) == pixels[0]).all() and (whole(again, 2) == pixels[2]).all()
    assert again.present.tolist() == [False, True, True] and masks.area.tolist() == pixels.sum((1, 2)).tolist()


@pytest.mark.parametrize("counts", [[5, 8], [5, 6], [13, -1], "", "5~", "o" * 40, "é"])
def test_runs_that_do_not_fit_their_picture_are_unsound(counts):
    assert Masks.from_counts([counts, [5, 7]], np.array([[4, 3], [4, 3]])).sound.tolist() == [False, True]


@given(SEEDS)
def test_a_quarter_turn_and_a_mirror_move_a_mask_exactly(seed):
    pixels = np.random.default_rng(seed).random((2, 7, 11)) < 0.4
    matrices = np.array([[[0, 1, 0], [-1, 0, 11], [0, 0, 1]], [[-1, 0, 11], [0, 1, 0], [0, 0, 1]]], float)
    moved = Masks.from_pixels(pixels).transformed(matrices, np.array([[7, 11], [11, 7]]))
    assert (whole(moved, 0) == np.rot90(pixels[0])).all() and (whole(moved, 1) == pixels[1, :, ::-1]).all()


def test_a_polygon_is_cut_at_the_edge_and_its_box_follows():
    triangles = Polygons.from_lists([[[-10, 0, 10, 0, -10, 20]], [[-9, 5, 5, -9, -9, -9]], [[-5, 0, 5, 0, 5, 5]]])
    regions = Regions.from_corners(
        [0] * 3, [0] * 3, np.hstack(triangles.bounds(*np.zeros((2, 3, 2)))), polygons=triangles
    )
    cut = regions.clipped(np.full((3, 2), 50.0), np.array([True, True, False]))
    assert cut.polygons.to_lists() == [[[0, 0, 10, 0, 0, 10]], [], [[-5, 0, 5, 0, 5, 5]]]
    assert cut.corners[0].tolist() == [0, 0, 10, 10] and cut.volume[1] == 0


@given(SEEDS)
def test_a_cut_polygon_covers_what_the_whole_one_did_inside_the_picture(seed):
    random = np.random.default_rng(seed)
    angles = np.sort(random.uniform(0, 2 * np.pi, (5, 12)))
    stars = random.uniform(0, 400, (5, 1, 2)) + random.uniform(50, 300, (5, 12, 1)) * np.dstack(
        [np.cos(angles), np.sin(angles)]
    )
    polygons, sizes = Polygons.from_corners(stars), np.full((5, 2), 400.0)
    cut = polygons.clipped(sizes, np.ones(5, bool))
    assert cut.points.min() >= 0 and cut.points.max() <= 400
    before, after = (Masks.from_polygons(own, sizes).area for own in (polygons, cut))
    assert after == pytest.approx(before, abs=150)


@given(SEEDS)
def test_an_oriented_box_stays_a_rectangle_around_its_object(seed):
    random = np.random.default_rng(seed)
    boxes = OrientedBoxes.from_angles(
        random.uniform(30, 70, (6, 2)), random.uniform(5, 90, (6, 2)), random.uniform(0, 7, 6)
    )
    regions = Regions.from_corners([0] * 6, [0] * 6, np.hstack(boxes.bounds(*np.zeros((2, 6, 2)))), oriented=boxes)
    shear = linear(1, *random.uniform(-0.3, 0.3, 2), 1)
    sheared = regions.transformed(shear, np.array([[100.0, 100]]))
    assert (sheared.oriented.areas() >= 0.99 * boxes.areas() * np.linalg.det(shear) - 2).all()
    cut = sheared.clipped(np.full((6, 2), 100.0), np.ones(6, bool))
    assert (cut.oriented.areas() <= 1.01 * sheared.oriented.areas() + 2).all()
    for corners in (sheared.oriented.corners, cut.oriented.corners):
        sides = np.roll(corners, 1, 1) - corners
        assert (sides * np.roll(sides, 1, 1)).sum(2) == pytest.approx(0, abs=0.5)


def test_a_keypoint_that_leaves_the_picture_is_unlabelled_and_an_unlabelled_one_stays_at_zero():
    points = Keypoints.from_lists([[1, 2, 2, 0, 0, 0, 8, 8, 1], []])
    regions = Regions.from_corners([0, 0], [0, 0], [[0, 0, 9, 9]] * 2, keypoints=points)
    moved = regions.transformed(np.array([[[1, 0, 5], [0, 1, 0], [0, 0, 1.0]]]), np.array([[10.0, 10]]))
    cut = moved.clipped(np.full((2, 2), 10.0), np.ones(2, bool)).keypoints
    assert cut.points[0].tolist() == [[6, 2, 2], [0, 0, 0], [0, 0, 0]] and cut.present.tolist() == [True, False]
