from inputs import dataset

from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.polygons import Polygons
from spanbox.data import stats


def test_stats_count_by_class_size_and_split(shared):
    counts = stats(shared / "bccd")
    assert {name: c.items for name, c in counts.splits.items()} == {"train": 205, "val": 87, "test": 72}
    assert {name: c.regions for name, c in counts.classes.items()} == {"Platelets": 361, "RBC": 4155, "WBC": 372}
    assert sum(counts.sizes.values()) == counts.regions == 4888
    assert list(counts.to_json()) == ["items", "regions", "sizes", "backgrounds", "splits", "classes"]
    assert str(counts).endswith("without boxes")


def test_stats_count_the_regions_with_each_shape():
    shapes = {
        "polygons": Polygons.from_lists([[[0, 0, 9, 0, 9, 9]] * 2, [[0, 0, 9, 0, 9, 9]], []]),
        "keypoints": Keypoints.from_lists([[], [], [1, 1, 2, 2, 2, 1, 0, 0, 0]]),
        "masks": Masks.blank(3),
    }
    counts = stats(dataset([(0, "a", 0, 0, 9, 9)] * 3, **shapes))
    assert counts.to_json()["shapes"] == {"polygons": 2, "keypoints": 1}
    assert counts.to_json()["labelled_keypoints"] == 2
    assert str(counts).endswith("Of 3 boxes: 2 with polygons, 1 with keypoints (2 points labelled)")
