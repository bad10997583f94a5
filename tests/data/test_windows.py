"""Each shape is painted into its picture, and must be found on its paint after every step."""

import numpy as np
import pytest
from inputs import coco, edit_json, notes_of
from PIL import Image
from scipy.ndimage import binary_dilation

from spanbox import load
from spanbox.core.masks import Masks
from spanbox.core.polygons import Polygons
from spanbox.data import build

SIZE = (400, 300)
Y, X = np.indices(SIZE[::-1]) + 0.5
ARROW = [[30, 40, 250, 20, 180, 130, 330, 260, 60, 240, 110, 140], [300, 30, 400, 30, 400, 150]]
RING = (np.hypot(X - 210, Y - 150) < 140) & (np.hypot(X - 230, Y - 150) > 50)
SLANTED = [100, 40, 340, 130, 295, 250, 55, 160]
POINTS = [[201.3, 112.1], [152.6, 181.4], [288.2, 172.7]]
CROP, TILT = {"step": "crop", "share": [0.6, 0.8], "visible": 0.1}, {"step": "rotate", "degrees": 50}
TILE = {"step": "tile", "size": [260, 200], "visible": 0.1}
RECIPES = {
    "rotate": [TILT],
    "turn": [{"step": "turn"}],
    "flip": [{"step": "flip", "vertical": 0.5}],
    "scale": [{"step": "scale", "factor": [0.4, 2]}],
    "resize": [{"step": "resize", "size": [250, 330]}],
    "shear": [{"step": "shear", "degrees": 25}],
    "perspective": [{"step": "perspective", "shift": 0.12}],
    "crop": [CROP],
    "tile": [TILE],
    "crop-rotate": [CROP, TILT, {"step": "flip"}],
    "rotate-crop-rotate": [TILT, CROP, TILT, CROP],
    "shrink-crop-grow": [{"step": "scale", "factor": 0.2}, CROP, {"step": "scale", "factor": 6}, TILT],
    "tile-perspective": [{"step": "shear"}, TILE, {"step": "perspective", "shift": 0.2}, {"step": "flip"}],
}
every_recipe = pytest.mark.parametrize("steps", RECIPES.values(), ids=RECIPES)


def whole(masks, row):
    flags, (left, top, right, bottom) = np.zeros(masks.size[row, ::-1], bool), masks.box[row]
    flags[top:bottom, left:right] = masks.pixels(row)
    return flags


def filled(polygons, size):
    return whole(Masks.from_polygons(polygons, np.array([size])), 0)


def as_rle(flags):
    return {"size": list(flags.shape), "counts": Masks.from_pixels(flags[None]).texts()[0]}


def built(paint, box, fields, steps, **more):
    """Each output's paint, with its regions."""
    source = coco("in", {"a.png": Image.fromarray((paint * 255).astype(np.uint8))}, [(1, 1, box, fields)])
    edit_json(source, lambda c: c["categories"][0].update(keypoints=["nose", "left_ear", "right_ear"]))
    result = build(source, "out", {"steps": [{"step": "copy", "count": 5}, *steps], **more})
    made = load("out")
    assert result.steps[-1].boxes == len(made.regions) >= 4
    for item in made.regions.item:
        yield np.asarray(Image.open(made.items.path[item])) / 255, made.regions[made.regions.item == item]


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def assert_tight(region, paint, slack=3):
    bright = np.argwhere(paint > 0.5)[:, ::-1]
    assert region.corners[0] == pytest.approx([*bright.min(0), *(bright.max(0) + 1)], abs=slack)


@every_recipe
def test_polygons_lie_on_their_paint(steps):
    polygons = Polygons.from_lists([ARROW])
    fields = {"segmentation": ARROW, "area": polygons.areas()[0]}
    for paint, region in built(filled(polygons, SIZE), [30, 20, 370, 240], fields, steps):
        points, size = region.polygons.points, paint.shape[::-1]
        assert iou(filled(region.polygons, size), paint > 0.5) >= 0.95
        assert (points >= 0).all() and (points <= size).all()
        assert region.corners[0] == pytest.approx([*points.min(0), *points.max(0)], abs=0.002)
        assert region.area[0] == pytest.approx(paint.sum(), rel=0.15 if "perspective" in str(steps) else 0.02)


@every_recipe
def test_masks_lie_on_their_paint(steps):
    for paint, region in built(
        RING, [70, 10, 280, 280], {"segmentation": as_rle(RING), "area": int(RING.sum())}, steps
    ):
        mask = whole(region.masks, 0)
        assert iou(mask, paint > 0.5) >= 0.98 and region.area[0] == mask.sum()
        assert_tight(region, mask, slack=0)


@every_recipe
@pytest.mark.parametrize("stated", [True, False])
def test_oriented_boxes_stay_rectangles_around_their_paint(steps, stated):
    quad = SLANTED if stated else [55, 40, 340, 40, 340, 250, 55, 250]
    source = filled(Polygons.from_lists([[quad]]), SIZE)
    for paint, region in built(source, [55, 40, 285, 210], {"obb": quad} if stated else {}, steps, boxes="oriented"):
        corners = region.oriented.corners[0]
        assert corners[0] + corners[2] == pytest.approx(corners[1] + corners[3], abs=0.01)
        assert np.hypot(*(corners[0] - corners[2])) == pytest.approx(np.hypot(*(corners[1] - corners[3])), abs=0.01)
        inside, bright = filled(region.oriented.as_polygons(), paint.shape[::-1]), paint > 0.5
        assert (inside & bright).sum() >= 0.985 * bright.sum()
        if steps[0]["step"] in ("rotate", "turn", "flip", "scale") and len(steps) == 1:
            assert iou(inside, bright) >= 0.98
        assert_tight(region, paint, slack=5)


@every_recipe
def test_plain_boxes_are_tight_around_what_is_left_of_their_paint(steps):
    for paint, region in built((abs(X - 200) < 120) & (abs(Y - 140) < 90), [80, 50, 240, 180], {}, steps):
        assert_tight(region, paint, slack=5)


@every_recipe
def test_keypoints_lie_on_their_paint_or_are_unlabelled(steps):
    source = np.dstack([np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 18) for x, y in POINTS])
    fields = {"keypoints": [value for point in POINTS for value in (*point, 2)]}
    for paint, region in built(source, [100, 60, 240, 180], fields, steps):
        points = region.keypoints.points[0]
        y, x = np.indices(paint.shape[:2]) + 0.5
        colours = []
        for across, down, _ in points[points[:, 2] > 0]:
            colours.append(paint[int(down), int(across)].argmax())
            assert paint[int(down), int(across), colours[-1]] > 0.75
            blob = np.pad(paint[..., colours[-1]], 1)
            if blob[binary_dilation(blob > 0.5)].all():  # one that a cut runs through has its centre elsewhere
                peak = blob[1:-1, 1:-1].clip(0.5) - 0.5
                assert np.hypot(np.average(x, weights=peak) - across, np.average(y, weights=peak) - down) < 0.5
        assert set(np.flatnonzero(paint.max((0, 1)) > 0.99)) <= set(colours) and not points[points[:, 2] == 0].any()
        if (points[:, 2] > 0).all():  # seen from the nose, left is on the same hand as before
            (a, b), (c, d) = points[1:, :2] - points[0, :2]
            assert a * d - b * c < 0


@pytest.mark.parametrize("before", [[], [{"step": "rotate", "degrees": [30, 30]}]])
def test_what_a_crop_cut_off_does_not_come_back(before):
    """Black is painted where the crop looks, and white just beyond."""
    crop = {"step": "crop", "size": [120, 90]}
    ramp = np.dstack([X * 0.6, Y * 0.8, 255 + 0 * X]).astype(np.uint8)
    source = coco("in", {"a.png": Image.fromarray(ramp)}, [])
    build(source, "cropped", {"steps": [*before, crop]}, seed=7)
    seen = np.asarray(Image.open("cropped/images/a.png"), float)
    assert seen[..., 2].min() == 255
    corners = seen[[0, 0, -1, -1], [0, -1, -1, 0], :2] / (0.6, 0.8)
    grown = corners.mean(0) + (corners - corners.mean(0)) * 1.12
    Image.fromarray(~filled(Polygons.from_corners(grown[None]), SIZE) * np.uint8(255)).save("in/images/a.png")
    after = [{"step": "rotate", "degrees": [-30, -30]}, {"step": "blur", "sigma": [8, 8]}]
    build(source, "out", {"steps": [*before, crop, *after]}, seed=7)
    assert not np.asarray(Image.open("out/images/a.png")).any()


def test_the_fill_stays_black_after_a_crop_and_after_turning_back():
    source = coco("in", {"a.png": Image.new("RGB", (90, 90), (200, 90, 40))}, [])
    there, back = ({"step": "rotate", "degrees": [angle, angle]} for angle in (40, -40))
    looks = [{"step": "brightness-contrast"}, {"step": "hue-saturation"}, {"step": "blur"}]
    for name, steps, side in (("back", [there, back], 90), ("cut", [{"step": "crop", "size": 40}, there], 40)):
        build(source, name, {"steps": [*steps, *looks]})
        picture = np.asarray(Image.open(f"{name}/images/a.png"))
        assert not picture[0, 0].any() and picture.any(2).sum() == pytest.approx(side**2, rel=0.06)


def test_a_mask_that_shrinks_to_nothing_is_dropped_and_counted():
    dot = (X == 8.5) & (Y == 8.5)
    shapes = [
        (1, 1, [8, 8, 1, 1], {"segmentation": as_rle(dot)}),
        (1, 2, [70, 10, 280, 280], {"segmentation": as_rle(RING)}),
    ]
    result = build(
        coco("in", {"a.png": Image.new("L", SIZE)}, shapes), "out", {"steps": [{"step": "scale", "factor": 0.1}]}
    )
    assert "nothing is left of their shape: 1" in notes_of(result)
    assert (result.steps[-1].boxes, result.steps[-1].classes, load("out").regions.label.tolist()) == (1, 1, [1])


def test_shapes_outside_the_source_do_not_land_on_the_fill():
    fields = {"keypoints": [-4, 150, 2, 20, 150, 1, 0, 0, 0], "segmentation": [[-30, 100, 50, 100, 50, 200, -30, 200]]}
    source = coco("in", {"a.png": Image.new("L", SIZE)}, [(1, 1, [0, 100, 50, 100], fields)])
    build(source, "out", {"steps": [{"step": "rotate", "degrees": [45, 45]}]})
    regions = load("out").regions
    assert regions.keypoints.points[0, :, 2].tolist() == [0, 1, 0]
    assert regions.polygons.areas()[0] == pytest.approx(5000, abs=1)


@pytest.mark.parametrize("seed", range(12))
def test_any_steps_in_any_order_keep_labels_off_the_fill_and_the_counts_true(seed):
    choices = [step for steps in RECIPES.values() for step in steps if step.get("factor") != 6] + [CROP] * 3
    steps = [choices[number] for number in np.random.default_rng(seed).integers(len(choices), size=5)]
    everything = np.ones(SIZE[::-1], bool)
    shapes = [{"segmentation": as_rle(everything)}, {"segmentation": [[0, 0, 400, 0, 400, 300, 0, 300]]}, {}]
    source = coco(
        "in", {"a.png": Image.fromarray(everything * np.uint8(255))}, [(1, 1, [0, 0, *SIZE], s) for s in shapes]
    )
    steps = [step | {"visible": 0} if "visible" in step else step for step in steps]
    result = build(source, "out", {"steps": steps}, seed=seed)
    made = load("out")
    assert (result.steps[-1].images, result.steps[-1].boxes) == (len(made.items), len(made.regions))
    for item, path in enumerate(made.items.path):
        paint, regions = np.asarray(Image.open(path)) > 127, made.regions[made.regions.item == item]
        if paint.sum() > 1000:
            assert iou(whole(regions.masks, 0), paint) > 0.97
            assert iou(filled(regions.polygons[1:2], paint.shape[::-1]), paint) > 0.95
            assert regions.corners[2] == pytest.approx(regions.corners[1], abs=0.01)
