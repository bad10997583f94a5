from dataclasses import replace

import numpy as np
import pytest
from inputs import dataset

from spanbox import load
from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.core.regions import Regions
from spanbox.data import check
from spanbox.data.doubtful_shapes import misplaced_shapes, self_crossing, shape_findings

BOX = (20, 20, 60, 60)


def polygon(*ring):
    return {"polygons": Polygons.from_lists([[ring]])}


def quad(*ring):
    return {"oriented": OrientedBoxes(np.reshape(ring, (1, 4, 2)).astype(float))}


def points(*values):
    return {"keypoints": Keypoints.from_lists([values])}


def mask(x1, y1, x2, y2, size=(100, 80)):
    return {"masks": Masks.from_pixels(np.ones((1, y2 - y1, x2 - x1), bool), size, (x1, y1))}


def findings(*shapes, box=BOX):
    """Of regions that have one box in an image of 100 x 80, as whether each is a fault."""
    parts = [dataset([(0, "a", *box)], "a", **shape) for shape in shapes]
    items = replace(parts[0].items, size=[[100, 80]])
    data = replace(parts[0], items=items, regions=Regions.join([part.regions for part in parts]))
    return {finding.text: finding.fault for finding in check(data, labels_only=True).findings}


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (polygon(20, 20, 60, 20, 40, 61), {}),
        (polygon(20, 20, 40, 40, 60, 60), {"polygons without area": True}),
        (polygon(20, 20, 60, 60, 60, 20, 20, 60), {"polygons whose sides cross": False}),
        (polygon(20, 20, 75, 20, 40, 60), {"polygons that reach well outside their box": True}),
        (polygon(20, 20, 40, 20, 40, 60), {"polygons much smaller than their box": False}),
        (mask(20, 20, 61, 61), {}),
        (mask(0, 0, 0, 0), {"empty masks": True}),
        (mask(5, 20, 45, 60), {"masks that reach well outside their box": True}),
        (mask(30, 30, 50, 50), {"masks much smaller than their box": False}),
        (mask(*BOX, size=(80, 100)), {"masks of another size than their image": True}),
        (points(30, 30, 2, 75, 30, 1, 500, 500, 0), {}),
        (points(30, 30, 2, -5, 30, 1), {"regions with a labelled keypoint outside their image": True}),
        (quad(40, -5, 85, 40, 40, 85, -5, 40), {}),
        (quad(20, 20, 60, 20, 20, 60, 60, 60), {"oriented boxes whose sides cross": True}),
        (quad(20, 20, 60, 60, 60, 60, 20, 20), {"oriented boxes without area": True}),
        (quad(70, 20, 90, 20, 90, 60, 70, 60), {"oriented boxes that reach well outside their box": True}),
        (quad(170, 20, 190, 20, 190, 60, 170, 60), {"oriented boxes mostly outside their image": True}),
    ],
)
def test_each_slip_is_one_finding(shape, expected):
    assert findings(shape) == expected


def test_a_polygon_outside_its_image_still_fits_the_box_that_was_cut():
    found = findings(polygon(-30, 20, 60, 20, 60, 60), box=(0, 20, 60, 60))
    assert found == {"polygons that reach outside their image": True}


def test_a_keypoint_far_from_its_box_is_noted():
    found = findings(points(5, 5, 2, 90, 70, 2), box=(0, 0, 20, 20))
    assert found == {"regions with a keypoint further from their box than it is long": False}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (polygon(20, 20, 60, 20, 60, 60), polygon(20, 20, 20, 60, 60, 60)),
        (mask(*BOX), mask(20, 20, 60, 59)),
        (points(30, 30, 2), points(40, 30, 2)),
        (quad(25, 20, 60, 55, 55, 60, 20, 25), quad(55, 20, 60, 25, 25, 60, 20, 55)),
        (mask(*BOX), {}),
    ],
)
def test_equal_boxes_are_repeated_only_if_their_shapes_are(one, other):
    assert not any(findings(one, other).values())
    assert findings(one, other, other)["repeated boxes"]


def test_rings_cross_when_two_corners_change_places():
    random = np.random.default_rng(0)
    rings = []
    for corners in random.integers(4, 9, 100):
        angle = (np.arange(corners) + random.uniform(0, 0.2, corners)) * 2 * np.pi / corners * random.choice([-1, 1])
        rings.append(50 + 40 * np.column_stack([np.cos(angle), np.sin(angle)]))
    plain = [[(ring * random.uniform(0.5, 1)).repeat(2, 0).ravel()] for ring in rings]
    twisted = [[ring.ravel(), np.roll([*ring[1::-1], *ring[2:]], n, 0).ravel()] for n, ring in enumerate(rings)]
    assert self_crossing(Polygons.from_lists([*plain, [], *twisted])).tolist() == [False] * 101 + [True] * 100


def test_an_overshoot_and_a_hole_behind_a_cut_are_no_crossings():
    overshoot = [0, 1, 50, 1, 50, 50, 1, 50, 1, 0]
    keyhole = [0, 0, 9, 0, 9, 9, 0, 9, 0, 0, 3, 3, 3, 6, 6, 6, 6, 3, 3, 3]
    assert not self_crossing(Polygons.from_lists([[overshoot], [keyhole]])).any()


@pytest.mark.parametrize(
    "name", ["masks/gt.json", "keypoints/coco4.gt.json", "keypoints/mini_train.gt.json", "mouse", "aerial", "coco16"]
)
def test_real_shapes_raise_no_alarm(shared, name):
    data = load(shared / name)
    assert data.regions.polygons or data.regions.keypoints
    assert [*shape_findings(data), *misplaced_shapes(data)] == []


def test_check_finds_the_lvis_polygons_that_lie_elsewhere_than_their_boxes(shared):
    (fault,) = check(shared / "lvis/gt.json", labels_only=True).faults
    assert (fault.text, fault.count, len(fault.examples)) == ("polygons that reach well outside their box", 13, 3)
