import json
from dataclasses import replace

import pytest
from inputs import FAR, A, dataset, notes_of, write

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
