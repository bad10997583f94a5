import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from inputs import FAR, A, coco_json, dataset, files, notes_of, voc_xml, write

import spanbox
from spanbox import SpanboxError, evaluate


def test_detections_on_unknown_items_are_an_error_unless_skipped():
    truth, found = dataset([(0, "a", *A)]), dataset([(0, "a", *A, 0.5), (1, "a", *A, 0.9)])
    with pytest.raises(SpanboxError, match=r"1 images with detections are not in the truth: 1\. The truth has 0"):
        evaluate(truth, found)
    scores = evaluate(truth, found, skip_unknown=True)
    assert scores.map == 1 and "left out" in notes_of(scores)


def test_nothing_in_common_is_an_error():
    with pytest.raises(SpanboxError, match=r"no class name is in common.*'x'.*'a'"):
        evaluate(dataset([(0, "a", *A)]), dataset([(0, "x", *A, 1)], "x"))
    with pytest.raises(SpanboxError, match="no truth"):
        evaluate(dataset([]), dataset([(0, "a", *A, 1)]))


def test_splits_need_a_subset_unless_the_detections_name_one():
    truth = dataset([(0, "a", *A), (1, "a", *A)])
    truth = replace(truth, items=replace(truth.items, split=["train", "test"]))
    assert evaluate(truth, dataset([(1, "a", *A, 1)])).map == 1
    both = dataset([(0, "a", *FAR, 1), (1, "a", *A, 0.5)])
    with pytest.raises(SpanboxError, match="--subset"):
        evaluate(truth, both)
    assert evaluate(truth, both, subset="testing").map == 1


@pytest.mark.parametrize(
    "files",
    [
        {"p.tsv": 'x\t[{"class": "Dog", "rect": [10, 20, 39, 59], "conf": 0.5}]\n'},
        {"p.json": '[{"image_id": 5, "category_id": 9, "bbox": [10, 20, 30, 40], "score": 0.5}]'},
        {"p.csv": "Image;Label;Confidence;x1;y1;x2;y2\nx.jpg;dog;0,5;10;20;40;60\n"},
        {"p/x.txt": "1 0.25 0.2 0.3 0.2 0.5\n"},
        {"p/comp4_det_test_dog.txt": "x 0.5 11 21 40 60\n", "p/comp4_det_test_cat.txt": ""},
    ],
)
def test_every_detection_format_lands_on_the_same_box(files):
    truth = {
        "images": [{"id": 5, "file_name": "x.jpg", "width": 100, "height": 200}],
        "categories": [{"id": 3, "name": "cat"}, {"id": 9, "name": "dog"}],
        "annotations": [{"image_id": 5, "category_id": 9, "bbox": [10, 20, 30, 40]}],
    }
    paths = [write(name, text) for name, text in files.items()]
    row = evaluate(write("t.json", json.dumps(truth)), paths[0].parts[0], iou=0.999).rows[0]
    assert (row.ap, row.points[0].threshold) == ({"dog": 1}, 0.5)


def test_results_with_nested_fields_survive_being_read_in_chunks():
    row = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1], "score": 1, "more": [{"a": "},{"}, {"b": 1}] * 5}
    truth = {"images": [{"id": 1}], "categories": [{"id": 1, "name": "a"}]}
    found = spanbox.load_detections(
        write("p.json", json.dumps([row] * 4000)), spanbox.load(write("t.json", json.dumps(truth)))
    )
    assert len(found.regions) == 4000


def test_detections_in_subfolders_go_to_the_pictures_of_those_folders():
    files({"t.json": coco_json(["day/1.png", "night/1.png"], [(1, 1, [10, 10, 20, 20]), (2, 1, [50, 10, 20, 20])])})
    files({"found/day/1.txt": "0 .2 .25 .2 .25 .9\n", "found/night/1.txt": "0 .6 .25 .2 .25 .9\n"})
    assert evaluate("t.json", "found").map == 1
    with pytest.raises(SpanboxError, match="only their folders can tell"):
        evaluate("t.json", "found/day")


def test_a_name_that_two_splits_have_is_settled_by_the_subset():
    for split, x in (("train", 0.2), ("val", 0.6)):
        files({f"set/images/{split}/1.png": None, f"set/labels/{split}/1.txt": f"0 {x} .5 .2 .2\n"})
    files(
        {"set/data.yaml": "train: images/train\nval: images/val\nnames: [cat]\n", "found/1.txt": "0 .6 .5 .2 .2 .9\n"}
    )
    assert [evaluate("set", "found", subset=subset).map for subset in ("train", "val")] == [0, 1]
    with pytest.raises(SpanboxError, match="--subset"):
        evaluate("set", "found")


def test_voc_results_may_name_pictures_with_spaces_and_an_iou_of_a_half_counts():
    files({"set/car (1).xml": voc_xml(("car", 1, 1, 20, 10)), "found/det_test_car.txt": "car (1) 0.9 1 1 10 10\n"})
    scores = [evaluate("set", "found", protocol=protocol, iou=0.5).map for protocol in ("voc", "voc07", "deteval")]
    assert scores == pytest.approx([1, 1, 0])


def test_the_last_line_names_the_ious_and_other_files_among_the_detections_are_counted(command):
    files({"t.json": coco_json(["a.png"], [(1, 1, [10, 10, 20, 20])]), "found/a.txt": "0 .2 .25 .2 .25 .9\n"})
    write("found/b.txt.bak", "")
    ran = command("eval", "t.json", "found")
    assert ran.out.endswith("mean MAP 1.0 over IoU 0.3, 0.4, 0.5\n") and "not read: 1 (b.txt.bak)" in ran.err


def test_json_is_utf8_whatever_the_terminal():
    files({"t.json": coco_json(["a.png"], [(1, 1, [1, 1, 9, 9])], {1: "café"})})
    files({"p.json": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9], "score": 1}]})
    arguments = [sys.executable, "-m", "spanbox", "eval", "t.json", "p.json", "--json"]
    out = subprocess.check_output(arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert json.loads(out.decode("utf-8"))["rows"][0]["ap"] == {"café": 1}
