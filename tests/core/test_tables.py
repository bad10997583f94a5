from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbox import Dataset, Items, Regions, SpanboxError
from spanbox.core.arrays import by_falling_score
from spanbox.core.geometry import linear
from spanbox.core.polygons import Polygons
from spanbox.runtime.digests import digest


@given(st.lists(st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0, 1 + 2e-16, 1 + 5e-16])))
def test_ranking_is_a_stable_sort(scores):
    scores = np.array(scores, float)
    assert np.array_equal(by_falling_score(scores), np.argsort(-scores, kind="stable"))


def test_one_mask_slices_every_column_and_joins_fill_the_gaps():
    rings = [[[0, 0, 1, 0, 1, 1]], [], [[2, 2, 3, 2, 3, 3], [5, 5, 6, 5, 6, 6, 5, 6]]]
    outlined = Regions.from_corners(
        [0, 1, 2], [0, 0, 0], np.tile([0, 0, 2, 3], (3, 1)), polygons=Polygons.from_lists(rings), area=[1, 2, 3]
    )
    joined = Regions.join([outlined[np.array([2, 0])], Regions.from_corners([5], [0], np.array([[0, 0, 4, 4]]))])
    assert joined.polygons.to_lists() == [rings[2], rings[0], []]
    assert joined.area.tolist() == [3, 1, 16]
    with pytest.raises(ValueError, match="read-only"):
        joined.low[0] = 1


def test_no_index_reaches_a_kernel_unchecked():
    with pytest.raises(SpanboxError, match="item is out of range"):
        Dataset(Items.of([1], 1), ("a",), Regions.from_corners([1], [0], np.array([[0, 1]])))


def test_regions_take_lists_and_single_rows():
    regions = Regions.from_corners([0, 1], [1, 0], [[1, 2, 3, 4], [5, 6, 7, 9]], score=[0.5, 0.25])
    assert regions[-1].corners.tolist() == regions[[1]].corners.tolist() == [[5, 6, 7, 9]]
    assert [row.score.item() for row in regions] == [0.5, 0.25] and not len(regions[[]])
    assert not len(Regions.from_corners([], [], []))


@pytest.mark.parametrize(
    ("label", "corners", "cause"),
    [
        ([0], [1, 2, 3, 4], "their shape is"),
        ([0], [[1, 2, 3, 4, 0.9]], "their shape is"),
        ([0], [[1, 2, 3, np.nan]], "NaN"),
        ([0], [["a", "b"]], "corners must be rows"),
        (["cat"], [[1, 2, 3, 4]], "label must hold numbers"),
        ([0.9], [[1, 2, 3, 4]], "label must hold a whole number"),
        ([0, 1], [[1, 2, 3, 4]], "label has 2 rows"),
    ],
)
def test_regions_refuse_what_they_would_misread(label, corners, cause):
    with pytest.raises(SpanboxError, match=cause):
        Regions.from_corners([0], label, corners)


def triangle(**columns):
    return Regions.from_corners(
        [0], [0], [[0, 0, 4, 2]], polygons=Polygons.from_lists([[[0, 0, 4, 0, 4, 2]]]), **columns
    )


def test_moving_a_region_moves_all_of_it():
    scaled = triangle(area=[4]).scaled(np.array([[2.0, 3]]))
    assert (scaled.polygons.to_lists(), scaled.area.tolist()) == ([[[0, 0, 8, 0, 8, 6]]], [24])
    assert triangle().transformed(linear(0, 1, 1, 0), np.ones((1, 2))).polygons.to_lists() == [[[0, 0, 0, 4, 2, 4]]]
    assert triangle().clipped(np.array([[3.0, 9]]), np.array([True])).polygons.points.max() == 3


def test_a_digest_covers_every_column():
    regions = triangle(score=[1], difficult=[True], crowd=[True], area=[4], id=["a"], extra=[{"a": 1}], iou=[1])
    digests = {digest(replace(regions, **{name: None})) for name in list(regions.columns())[4:]}
    assert len(digests | {digest(regions), digest(regions.scaled(np.ones(1) * 2)), digest(regions[:])}) == 10


def test_a_video_can_hold_boxes():
    data = Dataset(Items.of(["clip"], 2, kind="video"), ("a",), replace(triangle(), frame=[0]))
    assert data.take_items(np.array([0, 0])).summary == "2 videos, 2 boxes, 1 class"
