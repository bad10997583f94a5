"""Detections above a threshold become labels to correct, and never truth by accident."""

from pathlib import Path

import pytest
from inputs import boxes_of, coco_json, files, notes_of, read_json, write

import spanbox
from spanbox import SpanboxError, load
from spanbox.data import convert

KEPT = [("b", "dog", [10, 20, 40, 60])]


def results(image, cat, dog):
    rows = ((dog, [10, 20, 30, 40], 0.9), (cat, [1, 1, 9, 9], 0.3))
    return [{"image_id": image, "category_id": label, "bbox": box, "score": score} for label, box, score in rows]


@pytest.fixture(autouse=True)
def detections():
    table = (
        "filename,class,xmin,ymin,xmax,ymax,score\na.png,,,,,,\nb.png,dog,10,20,40,60,0.9\nb.png,cat,1,1,10,10,0.3\n"
    )
    files(
        {"set/a.png": None, "set/b.png": None, "truth.json": coco_json(["set/a.png", "set/b.png"], [(1, 1, [5] * 4)])}
    )
    files({"ids.json": results(2, 1, 2), "names.json": results("b.png", "cat", "dog"), "found.csv": table})
    files({"yolo/b.txt": "1 .25 .5 .3 .5 .9\n0 .1 .1 .1 .1 .3\n", "names.txt": "cat\ndog\n"})


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("ids.json", ["--detected-on", "truth.json"]),
        ("names.json", ["--detected-on", "set"]),
        ("names.json", ["--images", "set"]),
        ("found.csv", []),
        ("found.csv", ["--detected-on", "truth.json"]),
        ("yolo", ["--detected-on", "set", "--classes", "names.txt"]),
    ],
)
@pytest.mark.parametrize("to", ["cvat", "labelme", "yolo"])
def test_detections_find_their_pictures_and_classes(source, options, to, command):
    command("data", "convert", source, "-o", "out", "--to", to, "--threshold", 0.5, *options)
    data = load("out")
    assert boxes_of(data) == KEPT and len(data.items) == 2 and all(data.items.path)
    assert "pre-labels that nobody has corrected" in notes_of(data)


def test_ids_are_taken_for_file_names_only_when_the_user_says_so():
    files({"numbered/0001.png": None, "numbered/0002.png": None, "r.json": results(2, "cat", "dog")})
    with pytest.raises(SpanboxError, match="--pred-ids names"):
        convert("r.json", "out", threshold=0.5, detected_on="numbered")
    convert("r.json", "out", threshold=0.5, detected_on="numbered", pred_ids="names")
    assert boxes_of(load("out")) == [("0002", "dog", [10, 20, 40, 60])]


def test_each_class_may_have_its_own_threshold():
    files({"t.json": {"cat": 0.3, "dog": 0.95}})
    convert("found.csv", "out", to="coco", threshold="t.json")
    assert boxes_of(load("out")) == [("b", "cat", [1, 1, 10, 10])]


def test_label_studio_gets_predictions_which_are_read_only_as_detections():
    convert("ids.json", "out", to="label-studio", threshold=0.5, detected_on="truth.json")
    empty, task = read_json("out/tasks.json")
    assert "annotations" not in task and empty["predictions"][0]["result"] == []
    (result,) = task["predictions"][0]["result"]
    assert (result["score"], result["value"]["y"], result["value"]["height"]) == (0.9, 25, 50)
    with pytest.raises(SpanboxError, match="holds detections"):
        load("out")
    assert boxes_of(spanbox.load_detections("out/tasks.json", load("truth.json"))) == KEPT


def test_pre_labels_are_truth_only_once_they_are_edited_or_converted_again():
    convert("names.json", "out", to="cvat", threshold=0.5, images="set")
    text = Path("out/annotations.xml").read_text()
    assert 'source="auto"' in text
    for truth in ("out", "out/annotations.xml"):
        with pytest.raises(SpanboxError, match="pre-labels that nobody has corrected"):
            spanbox.evaluate(truth, "names.json")
    convert("out", "accepted", to="voc")
    assert spanbox.evaluate(write("out/export.xml", text.replace('"auto"', '"file"')), "names.json").objects == 1
    Path("out/export.xml").unlink()
    write("out/annotations.xml", text.replace('source="auto"', 'source="manual"'))
    assert [spanbox.evaluate(truth, "names.json").objects for truth in ("out", "accepted")] == [1, 1]


def test_what_is_missing_is_named():
    with pytest.raises(SpanboxError, match="--threshold"):
        convert("ids.json", "out", to="cvat")
    with pytest.raises(SpanboxError, match="--detected-on"):
        convert("ids.json", "out", to="cvat", threshold=0.5)
    with pytest.raises(SpanboxError, match="--classes"):
        convert("yolo", "out", to="cvat", threshold=0.5, detected_on="set")
    with pytest.raises(SpanboxError, match="scores"):
        convert("truth.json", "out", to="cvat", threshold=0.5)


@pytest.mark.parametrize("to", ["elan", "audacity", "activitynet", "csv"])
def test_spans_become_pre_labels(to):
    spans = [{"label": "run", "score": score, "segment": [start, 9]} for score, start in ((0.9, 1), (0.1, 2))]
    files({"spans.json": {"results": {"v": spans}}})
    convert("spans.json", "out", to=to, threshold=0.5)
    assert boxes_of(load("out")) == [("v", "run", [1, 9])]


def test_tracks_become_pre_labels():
    write("v.txt", "1,4,11,11,20,20,0.9,-1,-1,-1\n2,4,12,11,20,20,0.2,-1,-1,-1\n3,4,13,11,20,20,0.8,-1,-1,-1\n")
    convert("v.txt", "out", to="cvat", threshold=0.5)
    regions = load("out").regions
    assert (regions.frame.tolist(), regions.track.tolist(), regions.score.tolist()) == ([0, 2], [4, 4], [0.9, 0.8])


@pytest.mark.parametrize("source", ["more.csv", "more.json"])
@pytest.mark.parametrize("where", [{"images": "set"}, {"detected_on": "set"}, {"detected_on": "truth.json"}])
def test_further_fields_of_detections_are_carried_or_counted(source, where):
    write("more.csv", "filename,class,xmin,ymin,xmax,ymax,score,camera\nb.png,dog,10,20,40,60,0.9,north\n")
    files({"more.json": [own | {"camera": "north"} for own in results("b.png", "cat", "dog")]})
    convert(source, "out", to="labelme", threshold=0.5, **where)
    assert load("out").regions.extra.tolist() == [{"camera": "north"}]
    assert "camera" in notes_of(convert(source, "plain", to="yolo", threshold=0.5, **where))
