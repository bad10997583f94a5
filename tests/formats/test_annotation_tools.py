"""CVAT, Label Studio and LabelMe, and what holds for every tool's files."""

import base64
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from inputs import (
    boxes_of,
    coco_json,
    counted,
    files,
    needs,
    notes_of,
    photo,
    read_json,
    spans_of,
    splits_of,
    video,
    write,
)

from spanbox import SpanboxError, load
from spanbox.core.masks import Masks
from spanbox.data import convert
from spanbox.formats.drawings.key_frames import key_frames
from spanbox.formats.label_studio import brush

TOOLS = ["cvat", "label-studio", "labelme"]


def cvat(*shapes, meta=""):
    picture = f'<image id="0" name="a.png" width="100" height="80">{"".join(shapes)}</image>'
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{picture}</annotations>"


def result(kind, id_=None, label="cat", **value):
    about = {"id": id_, "from_name": "f", "to_name": "image", "original_width": 200, "original_height": 100}
    return about | {"type": kind, "value": value | {kind: [label]}}


def rectangle(x, label="cat", **more):
    return result("rectanglelabels", None, label, x=x, y=10, width=10, height=20, **more)


def labelme(*shapes, **more):
    keys = ("label", "shape_type", "points", "group_id")
    listed = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return {"shapes": listed, "imagePath": "a.png", "imageWidth": 100, "imageHeight": 80} | more


def test_real_exports_have_their_counts_or_name_what_is_left_out(shared):
    answers = read_json(shared / "exports/answers.json")
    for name, counts in answers.items():
        if name.startswith(("boris", "elan")) or name.endswith(("webhook.json", "prediction.json")):
            continue
        data = load(shared / "exports" / name)
        others = ("image", "track", "tasks", "tag", "rotated", "shapes_outside", "keypointlabels")
        shapes = sum(count for kind, count in counts.items() if kind not in others)
        left_out = sum(counted(data, words) for words in ("shapes of the", "shapes marked", "__ignore__", "results in"))
        further_rings = (data.regions.polygons.ring_counts - 1).clip(0).sum() if data.regions.polygons else 0
        assert len(data) + further_rings + left_out == shapes, name
        assert len(data.items) == counts.get("image", counts.get("tasks", 1))
        assert "rotated" not in counts or data.regions.has("oriented").sum() == counts["rotated"]
    elan = load(shared / "exports/elan/example.eaf")
    tiers = Counter(own["tier"] for own in elan.regions.extra if own)
    for tier, answer in answers["elan/example.eaf"]["tiers"].items():
        assert tiers[tier] == answer.get("annotations", tiers[tier])
        for start, end, text in answer.get("first", ()):
            assert ("elan-example1", " ".join(text.split()), start / 1000, end / 1000) in spans_of(elan)
    boris = load(shared / "exports/boris/aggregated.tsv")
    assert 2 * len(boris) + counted(boris, "point events") == answers["boris/test.boris"]["observation #2"]
    assert spans_of(load(shared / "exports/boris/tabular.csv"))[0] == ("video_test_25fps_360s", "s", 3.3, 7.75)


def test_real_exports_equal_their_coco_twins(shared):
    exports = shared / "exports"
    assert boxes_of(load(exports / "cvat/boxes.xml")) == boxes_of(load(exports / "cvat/boxes.coco.json"))

    def outlines(data):
        rows = zip(data.regions.item, data.regions.label, data.regions.polygons.to_lists(), strict=True)
        return sorted((Path(data.items.name[item]).name, data.classes[label], rings) for item, label, rings in rows)

    own = load(exports / "labelme")
    assert outlines(own.keep_items(own.items.name != "primitives.jpg")) == outlines(
        load(exports / "labelme_as_coco.json")
    )


@pytest.mark.parametrize("to", TOOLS)
def test_every_shape_reads_back_equal(to):
    name = '<a & "b">'
    two_rings = {"segmentation": [[10, 10, 30, 10, 30, 30], [50, 50, 60, 50, 60, 70]], "occluded": 1, "tone": "a\r\nb"}
    holed = {"segmentation": {"size": [80, 100], "counts": [81, 3, 77, 1, 1, 1, 77, 3, 7756]}, "iscrowd": 1}
    turned, skewed = {"obb": [20, 10, 40, 30, 30, 40, 10, 20]}, {"obb": [20, 10, 45, 30, 30, 40, 10, 20]}
    posed = {"keypoints": [0, 0, 0, 12, 14, 1, 90, 20, 2], "difficult": 1}
    rows = [
        ([10, 10, 50, 60], two_rings),
        ([1, 1, 3, 3], holed),
        ([10, 10, 30, 30], turned),
        ([10, 10, 35, 30], skewed),
    ]
    rows += [([5.25, 5, 20, 20], posed), ([1, 1, 5, 5], {"group_id": 1}), ([2, 2, 5, 5], {"group_id": 1})]
    content = coco_json(["a.png", "é b.png"], [(1, 1, *row) for row in rows], {1: name, 2: "unused"})
    content["categories"][0] |= {"keypoints": ["nose", "left <eye>", "tail"], "skeleton": [[1, 3]]}
    content["images"][0]["split"], content["images"][1]["split"] = "val", "train"
    files({"in.json": content, "a.png": None, "é b.png": None})
    convert("in.json", "tool", to=to)
    before, after = load("in.json"), load("tool")
    assert not after.notes and after.classes == before.classes and splits_of(after) == splits_of(before)
    assert all(after.items.path) and after.items.id.tolist() == [1, 2]
    old, new = before.regions, after.regions
    assert new.corners == pytest.approx(old.corners) and new.masks.texts() == old.masks.texts()
    assert new.polygons.to_lists() == old.polygons.to_lists()
    assert new.oriented.corners == pytest.approx(old.oriented.corners, nan_ok=True, abs=1e-5)
    assert new.keypoints.points == pytest.approx(old.keypoints.points) and new.extra.tolist() == old.extra.tolist()
    assert (new.crowd == old.crowd).all() and (new.difficult == old.difficult).all()
    about = after.extra["categories"][name]
    assert about["keypoints"] == ["nose", "left <eye>", "tail"] and (to != "cvat" or about["skeleton"] == [[1, 3]])


def test_cvat_turns_a_box_about_its_centre_and_runs_masks_along_rows():
    attributes = '<attribute name="occluded">no</attribute><attribute name="plate">007</attribute>'
    box = f'<box label="cat" occluded="1" xtl="20" ytl="35" xbr="80" ybr="45" rotation="90">{attributes}</box>'
    mask = '<mask label="cat" rle="1, 3, 2" left="5" top="7" width="3" height="2"/>'
    regions = load(write("a.xml", cvat(box, mask))).regions
    assert regions.corners.tolist() == [[45, 10, 55, 70], [5, 7, 8, 9]]
    assert regions.masks.pixels(1).tolist() == [[False, True, True], [True, False, False]]
    assert regions.extra[0] == {"occluded": 1, "occluded_attribute": "no", "plate": "007"}
    convert("a.xml", "out")
    assert load("out").regions.extra[0] == regions.extra[0]


def track(id_, *boxes, more=""):
    box = '<box frame="{}" outside="{}" keyframe="1" xtl="{}" ytl="0" xbr="90" ybr="9"/>'
    return f'<track id="{id_}" label="car" {more}>{"".join(box.format(*own) for own in boxes)}</track>'


def test_cvat_tracks_are_interpolated_and_written_with_their_key_frames():
    meta = "<meta><task><stop_frame>9</stop_frame><source>v.mp4</source></task></meta>"
    data = load(write("a.xml", f"<annotations>{meta}{track(7, (0, 0, 0), (4, 1, 40), (8, 0, 5))}</annotations>"))
    expected = [(0, 0), (1, 10), (2, 20), (3, 30), (8, 5), (9, 5)]
    convert("a.xml", "out")
    for own in (data, load("out")):
        assert list(zip(own.frame, own.regions.low[:, 0], strict=True)) == expected
        assert set(own.regions.track) == {7} and own.items.id.tolist() == ["v"] and own.items.frames[0] == 10
    keys = [box for box in ElementTree.parse("out/annotations.xml").iter("box") if box.get("keyframe") == "1"]
    assert [box.get("frame") + "x" * int(box.get("outside")) for box in keys] == ["0", "3", "4x", "8", "9"]


def test_a_cvat_project_has_a_video_for_each_task():
    task = "<task><id>{0}</id><subset>train</subset><stop_frame>4</stop_frame><source>v{0}.mp4</source></task>"
    meta = f"<meta><project><tasks>{task.format(1)}{task.format(2)}</tasks></project></meta>"
    tracks = track(0, (3, 0, 0), more='task_id="1"') + track(1, (9, 0, 0), more='task_id="2"')
    convert(write("a.xml", f"<annotations>{meta}{tracks}</annotations>"), "out")
    data = load("out")
    assert list(zip(data.items.id[data.regions.item], data.frame, strict=True)) == [("v1", 3), ("v1", 4), ("v2", 4)]
    assert data.splits == ["train"]


@pytest.mark.parametrize("seed", range(5))
def test_key_frames_give_back_every_box(seed):
    random, frames = np.random.default_rng(seed), np.arange(200)
    boxes = (random.normal(0, 0.005, (200, 4)) * (random.random((200, 1)) < 0.3)).cumsum(0).cumsum(0)
    keys = key_frames(boxes, np.zeros(200, bool))
    assert np.transpose([np.interp(frames, frames[keys], own[keys]) for own in boxes.T]) == pytest.approx(
        boxes, abs=0.011
    )


def test_label_studio_turns_a_box_about_its_corner_in_pixels():
    data = {"image": "a.png", "video_id": "v", "width": 200}
    files({"t.json": [{"data": data, "annotations": [{"result": [rectangle(50, rotation=90)]}]}]})
    assert load("t.json").regions.oriented.corners[0].tolist() == [[100, 10], [100, 30], [80, 30], [80, 10]]


def test_label_studio_takes_one_annotation_of_each_task_and_no_prediction():
    def annotation(x, day, **more):
        return {"result": [rectangle(x)], "updated_at": f"2024-01-0{day}", **more}

    tasks = {
        "/data/upload/3/0a1b2c3d-a.png": [annotation(1, 2), annotation(2, 1), annotation(3, 3, was_cancelled=True)],
        "/data/local-files/?d=some/b%20c.png": [annotation(4, 1, ground_truth=True), annotation(5, 2)],
        "s3://bucket/d.png": [{"result": []}],
        "https://example.org/e.png?key=1": [],
    }
    listed = [
        {"data": {"photo": key}, "annotations": own, "predictions": [annotation(9, 9)]} for key, own in tasks.items()
    ]
    files({"t.json": listed, "pictures/a.png": None})
    data = load("t.json")
    assert boxes_of(data) == [("a", "cat", [2, 10, 22, 30]), ("b c", "cat", [8, 10, 28, 30])]
    assert data.items.name.tolist() == ["a.png", "some/b c.png", "d.png"] and data.items.path[0].endswith("a.png")
    counts = [counted(data, words) for words in ("no truth", "cancelled annot", "other annot", "tasks without")]
    assert counts == [4, 1, 2, 1]


def test_label_studio_joins_the_results_of_one_region_and_reads_json_min():
    shape = rectangle(5) | {"id": "r", "value": {"x": 5, "y": 10, "width": 10, "height": 20}}
    answers = [
        {"id": id_, "from_name": name, "value": {"choices": ["dark"]}} for id_, name in (("r", "fur"), ("s", "sky"))
    ]
    full = [{"data": {"image": "a.png"}, "annotations": [{"result": [shape, result("labels", "r"), *answers]}]}]
    value = rectangle(5)["value"] | {"original_width": 200, "original_height": 100}
    short = [{"image": "a.png", "id": 1, "label": [value], "annotator": n, "annotation_id": n} for n in (1, 2)]
    files({"full.json": full, "min.json": short})
    assert boxes_of(data := load("full.json")) == boxes_of(load("min.json")) == [("a", "cat", [10, 10, 30, 30])]
    assert (data.regions.extra[0], data.items.extra[0]) == ({"fur": "dark"}, {"sky": "dark"})


def test_brush_masks_are_unpacked_from_single_values_and_from_runs():
    pixels = np.random.default_rng(0).random((3, 5)) < 0.5
    values = np.dstack([np.full((3, 5, 3), 77), np.where(pixels, 255, 20)]).ravel()
    bits = f"{60:032b}00111" + "0010" * 4
    bits += "".join("000101" + "".join(f"{value:08b}" for value in six) for six in values.reshape(-1, 6))
    assert (brush.unpacked(np.packbits(list(map(int, bits))).tolist(), 5, 3) == pixels).all()
    large = np.zeros((300, 200), bool)
    large[250:, 3:], large[252, 7] = True, False
    assert (brush.unpacked(brush.packed(Masks.from_pixels(large[None])), 200, 300) == large).all()


@needs("av")
def test_label_studio_videos_count_frames_from_one():
    video("v.mp4", np.arange(10) / 25)
    keys = [{"frame": f, "enabled": f == 2, "x": x, "y": 0, "width": 25, "height": 50} for f, x in ((2, 0), (4, 50))]
    values = {"boxes.json": {"framesCount": 10, "sequence": keys}, "spans.json": {"ranges": [{"start": 1, "end": 5}]}}
    for name, value in values.items():
        files({name: [{"data": {"video": "v.mp4"}, "annotations": [{"result": [result("labels", **value)]}]}]})
    assert spans_of(load("spans.json")) == [("v", "cat", 0, 0.2)]
    convert("boxes.json", "out")
    for data in (load("boxes.json"), load("out")):
        assert data.frame.tolist() == [1, 2, 3]
        assert data.regions.corners.tolist() == [[0, 0, 16, 24], [16, 0, 32, 24], [32, 0, 48, 24]]


def test_labelme_shapes_and_groups():
    shapes = [("cat", "rectangle", [[30, 5], [10, 25]], 1), ("nose", "point", [[50, 50]], 1)]
    shapes += [("dog", "circle", [[50, 40], [53, 44]], 2), ("road", "line", [[0, 0], [9, 9]])]
    files({"a.json": labelme(*shapes)})
    data = load("a.json")
    assert boxes_of(data) == [("a", "cat", [10, 5, 30, 25]), ("a", "dog", [45, 35, 55, 45])]
    assert data.regions.keypoints.points[0].tolist() == [[50, 50, 2]] and data.regions.extra[1] == {"group_id": 2}
    assert counted(data, "`line`") == 1


def test_labelme_finds_pictures_by_windows_paths_by_its_own_name_or_inside_itself():
    photo(0, (100, 80)).save("inner.png")
    embedded = base64.b64encode(Path("inner.png").read_bytes()).decode()
    box = ("cat", "rectangle", [[1, 1], [9, 9]])
    files({"set/labels/a.json": labelme(box, imagePath="..\\shots\\a.png"), "set/shots/a.png": None})
    files({"set/labels/b.json": labelme(box, imagePath="C:\\old\\name.png"), "set/labels/b.png": None})
    files({"set/labels/c.json": labelme(box, imagePath="gone.png", imageData=embedded, imageWidth=None)})
    convert("set", "out", to="coco")
    assert load("out").items.name.tolist() == ["images/a.png", "images/b.png", "images/c.png"]
    assert Path("out/images/c.png").read_bytes() == Path("inner.png").read_bytes()


GOOD_BOX = '<box label="cat" xtl="1" ytl="1" xbr="9" ybr="9"/>'
GOOD_SHAPE = ("cat", "rectangle", [[1, 1], [9, 9]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", cvat(GOOD_BOX, '<box label="cat" xtl="1"/>'), "image a.png, shape 2: a number is missing"),
        ("a.xml", cvat(GOOD_BOX, '<mask rle="1, 2" left="0" top="0" width="9" height="9"/>'), "runs do not fill"),
        ("a.xml", cvat(GOOD_BOX, '<mask rle="1" left="0" top="0" width="99999" height="99999"/>'), "past the limit"),
        ("a.xml", f"<annotations>{track(0, (0, 0, 0))}{track(1, (0, 0, 0), (9**9, 0, 0))}</annotations>", "the limit"),
        ("a.json", labelme(GOOD_SHAPE, ("cat", "polygon", [[1, 1], [9, 9]])), "shape 2: .*three points"),
        ("a.json", [{"data": {"i": "a"}, "annotations": [{"result": [rectangle(1), rectangle(None)]}]}], "result 2"),
        ("a.txt", "1\t2\tcat\n5\t3\tcat\n", "line 2: the span ends before it starts"),
    ],
)
def test_a_bad_record_is_one_fault(name, content, message):
    files({name: content})
    with pytest.raises(SpanboxError, match=message):
        load(name)
    assert len(data := load(name, skip_bad=True)) == 1 and "bad records, dropped: 1" in notes_of(data)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "e">]>' + cvat("&e;"), "declares XML entities"),
        ("a.eaf", '<!DOCTYPE a [<!ENTITY e "e">]><ANNOTATION_DOCUMENT>&e;</ANNOTATION_DOCUMENT>', "XML entities"),
        ("export.zip", b"PK\3\4\0", "is an archive; unpack it"),
        ("study.boris", "{}", "export its aggregated or tabular events"),
    ],
)
def test_what_is_not_read_is_refused_by_name(name, content, message):
    with pytest.raises(SpanboxError, match=message):
        load(write(name, content))


def test_label_studios_config_has_a_control_and_a_label_for_each_result():
    rows = [
        (1, 1, [1, 1, 9, 9], {"keypoints": [2, 2, 2]}),
        (1, 2, [1, 1, 8, 8], {"segmentation": [[1, 1, 9, 1, 9, 9]]}),
    ]
    files({"in.json": coco_json(["a.png"], rows)})
    convert("in.json", "out", to="label-studio")
    config = ElementTree.parse("out/label_config.xml").getroot()
    offered = {(own.tag.lower(), own.get("name"), label.get("value")) for own in config for label in own}
    results = read_json("out/tasks.json")[0]["annotations"][0]["result"]
    assert len(results) == 3
    assert {(own["type"], own["from_name"], *own["value"][own["type"]]) for own in results} <= offered
