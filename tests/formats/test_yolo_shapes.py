"""YOLO's segment, pose and OBB sets, and their predictions."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from inputs import coco_json, files, needs, notes_of, read_json

import spanbox
from spanbox import SpanboxError, load
from spanbox.data import convert

POSE = "kpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\nkpt_names: {0: [nose, a, b]}\n"
POSE_ROW = (
    "0 0.500000 0.500000 0.400000 0.500000 0.500000 0.300000 2.000000 0.400000 0.600000 1.000000" + " 0.000000" * 3
)
OBB_ROW = "0 0.500000 0.125000 0.800000 0.500000 0.600000 0.750000 0.300000 0.375000"  # a rectangle only in pixels
OBB = [[50, 10], [80, 40], [60, 60], [30, 30]]
SEGMENT_ROW = "0 0.100000 0.100000 0.900000 0.100000 0.700000 0.900000 0.300000 0.900000"


def yolo(row, more=""):
    description = f"train: images\nnames: [cat]\n{more}"
    files({"set/images/a.png": None, "set/labels/a.txt": f"{row}\n", "set/data.yaml": description})
    return "set"


@pytest.mark.parametrize(
    ("row", "more", "kind"),
    [
        (POSE_ROW, POSE, "yolo-pose"),
        ("0 0.500000 0.500000 0.400000 0.500000 0.500000 0.300000", "kpt_shape: [1, 2]\nflip_idx: [0]", "yolo-pose"),
        (OBB_ROW, "", "yolo-obb"),
        (SEGMENT_ROW, "", "yolo"),
    ],
)
def test_a_set_comes_back_in_its_own_kind(row, more, kind):
    source = yolo(row, more)
    for output in ("first", "second"):
        assert "cannot hold" not in notes_of(convert(source, output))
        assert read_json(f"{output}/spanbox.json")["format"] == kind
        assert Path(output, "labels/train/a.txt").read_text() == f"{row}\n"
        assert (yaml.safe_load(more) or {}).items() <= yaml.safe_load(Path(output, "data.yaml").read_text()).items()
        source = output


def test_keypoints_are_in_pixels_and_have_their_names():
    data = load(yolo(POSE_ROW, POSE))
    assert data.regions.keypoints.points.tolist() == [[[50, 24, 2], [40, 48, 1], [0, 0, 0]]]
    names = {"cat": {"keypoints": ["nose", "a", "b"]}}
    assert data.extra == {"kpt_shape": [3, 3], "flip_idx": [0, 2, 1], "categories": names}


def test_four_corners_are_oriented_if_they_are_a_rectangle_in_pixels_or_the_user_says_so():
    regions = load(yolo(OBB_ROW)).regions
    assert regions.oriented.corners.tolist() == [OBB] and regions.polygons.points.tolist() == OBB
    assert load(yolo("0 .5 .1 .8 .4 .6 .6 .3 .3")).regions.oriented is None  # one only in shares
    assert load(yolo(f"{OBB_ROW}\n{SEGMENT_ROW}")).regions.oriented is None
    convert("set", "out", format="yolo-obb")
    assert load("out").regions.oriented.corners[1].tolist() == [[10, 8], [90, 8], [70, 72], [30, 72]]


@pytest.mark.parametrize(
    ("row", "more", "format", "cause"),
    [
        ("0 .1 .1 .2 .2 .3 .3 .4", "", None, "line 1: expected .* a polygon"),
        ("0 .5 .5 .2 .2 .1 .1 2", POSE, None, "line 1: expected .* 3 keypoints"),
        ("0 .5 .5 .2 .2 .1 .1 7", "kpt_shape: [1, 3]", None, "line 1: a keypoint's visibility"),
        ("0 .5 .5 .2 .2 40 30 2", "kpt_shape: [1, 3]", None, "line 1: .* not pixels"),
        (POSE_ROW, "kpt_shape: [3, 3]\nflip_idx: [1, 0]", None, "`flip_idx` must list each number from 0 to 2"),
        ("0 .1 .1 .2 .2 .1 .3", "", "yolo-obb", "line 1: expected a class and four corners"),
    ],
)
def test_a_bad_shape_is_a_bad_record(row, more, format, cause):
    with pytest.raises(SpanboxError, match=cause):
        load(yolo(row, more), format=format)
    assert "bad records, dropped: 1" in notes_of(load("set", format=format, skip_bad=True))


def posed(*names):
    """A class for each list of names, and an object of each. Its last point is outside the picture."""
    points = [[10, 10, 2] * (len(own) - 1) + [200, 10, 2] for own in names]
    rows = [(1, id_, [5, 5, 30, 30], {"keypoints": own}) for id_, own in enumerate(points, 1)]
    labels = coco_json(["a.png"], rows, {id_: f"c{id_}" for id_ in range(1, len(names) + 1)})
    for category, own in zip(labels["categories"], names, strict=True):
        category |= {"keypoints": own, "skeleton": [[1, 2]]}
    files({"t.json": labels, "a.png": None})
    notes = notes_of(convert("t.json", "out", to="yolo-pose"))
    return notes, yaml.safe_load(Path("out/data.yaml").read_text())


def test_flip_idx_comes_from_the_names_and_classes_keep_their_numbers_of_points():
    notes, about = posed(["left_eye", "right_eye", "nose"], ["l_fin", "r_fin"])
    assert (about["kpt_shape"], about["flip_idx"]) == ([3, 3], [1, 0, 2])
    assert "written as unlabelled: 2" in notes and "fields of classes: 2 (skeleton)" in notes
    keypoints = load("out").regions.keypoints
    assert keypoints.counts.tolist() == [3, 2] and keypoints.labelled.sum(1).tolist() == [2, 1]


@pytest.mark.parametrize("names", [[["a", "b"]], [["left", "right", "mid"], ["mid", "left", "right"]]])
def test_no_flip_idx_is_guessed(names):
    notes, about = posed(*names)
    assert "flip_idx" not in about and "no `flip_idx`" in notes


@pytest.mark.parametrize(
    ("row", "more", "wrong", "options"),
    [
        (SEGMENT_ROW, "", "0 .1 .1 .9 .1 .9 .12 .12 .12 .12 .9 .1 .9", {"iou_type": "segm"}),
        (OBB_ROW, "", "0 .3 .125 .31 .125 .8 .75 .79 .75", {}),
        (POSE_ROW, POSE, "0 .5 .5 .4 .5" + " .9 .9 1" * 3, {"iou_type": "keypoints", "sigmas": [0.05] * 3}),
    ],
)
def test_predictions_are_scored_by_their_shapes(row, more, wrong, options):
    """The wrong one has the right box."""
    files({"right/a.txt": f"{row} 0.9\n", "wrong/a.txt": f"{wrong} 0.9\n"})
    truth = yolo(row, more)
    assert spanbox.evaluate(truth, "right", **options).map == pytest.approx(1)
    assert spanbox.evaluate(truth, "wrong", **options).map == 0
    assert spanbox.evaluate(truth, "wrong", iou_type="bbox").map == pytest.approx(1)


def test_a_prediction_with_an_empty_mask_is_false():
    files({"found/a.txt": f"0 0.95\n{SEGMENT_ROW} 0.9\n"})
    assert spanbox.evaluate(yolo(SEGMENT_ROW), "found", iou_type="segm").map == pytest.approx(0.5)


def test_a_prediction_with_too_few_keypoints_is_a_bad_record():
    files({"found/a.txt": f"{POSE_ROW} .9\n{POSE_ROW} .8\n0 .5 .5 .2 .2 .1 .1 1 .7\n"})
    with pytest.raises(SpanboxError, match=r"line 3: expected .* 3 keypoints"):
        spanbox.evaluate(yolo(POSE_ROW, POSE), "found")


def test_a_last_keypoint_is_not_taken_for_a_score():
    files({"found/a.txt": f"{POSE_ROW}\n"})
    with pytest.raises(SpanboxError, match="has no scores"):
        spanbox.evaluate(yolo(POSE_ROW, POSE), "found")


@needs("supervision")
@pytest.mark.parametrize("to", ["yolo", "yolo-obb"])
def test_supervision_loads_what_is_written(to):
    import supervision

    files({"t.json": coco_json(["a.png"], [(1, 2, [30, 10, 50, 50], {"obb": np.ravel(OBB).tolist()})]), "a.png": None})
    convert("t.json", "out", to=to)
    folders = "out/images/train", "out/labels/train", "out/data.yaml"
    (labels,) = supervision.DetectionDataset.from_yolo(*folders, is_obb=to == "yolo-obb").annotations.values()
    assert labels.class_id.tolist() == [1] and labels.xyxy[0] == pytest.approx([30, 10, 80, 60], abs=0.01)
    if to == "yolo":
        assert labels.mask.sum() == pytest.approx(1200, rel=0.06)
    else:
        assert labels.data["xyxyxyxy"][0] == pytest.approx(np.array(OBB), abs=0.01)
