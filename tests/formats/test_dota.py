from pathlib import Path

import numpy as np
import pytest
from inputs import boxes_of, coco_json, files, notes_of, read_json, splits_of, write

import spanbox
from spanbox import SpanboxError, load
from spanbox.data import convert

LABELS = "imagesource:GoogleEarth\ngsd:0.5\n50 10 80 40 60 60 30 30.5 small-car 0\n1 1 9 1 9 9 1 9 ship 1\n"


@pytest.mark.parametrize("path", ["set", "set/labelTxt", "set/labelTxt/a.txt"])
def test_labels_are_taken_as_they_are_and_come_back_so(path):
    files({"set/labelTxt/a.txt": LABELS, "set/images/a.png": None})
    data = load(path)
    assert boxes_of(data) == [("a", "ship", [1, 1, 9, 9]), ("a", "small-car", [30, 10, 80, 60])]
    assert data.regions.difficult.tolist() == [False, True] and data.items.size.tolist() == [[100, 80]]
    assert not convert(path, "out").notes and Path("out/labelTxt/a.txt").read_text() == LABELS


def test_each_split_has_its_own_pictures_and_one_without_labels_is_no_background():
    files({"set/train/labelTxt/1.txt": LABELS, "set/val/labelTxt/1.txt": ""})
    files(dict.fromkeys(["set/train/images/1.png", "set/val/images/1.png", "set/val/images/2.png"]))
    data = load("set")
    assert [Path(path).parts[-3] for path in data.items.path] == data.items.split.tolist() == ["train", "val"]
    assert "without a label file, left out: 1 (2.png)" in notes_of(data)
    convert("set", "out")
    assert splits_of(load("out")) == {"1": "train", "1-2": "val"}


@pytest.mark.parametrize(
    "line", ["1 1 9 1 9 9 1 ship 0", "1 1 9 1 9 9 1 9 4 ship 0", "1 1 9 1 9 9 1 9 ship 0.7", "1 2"]
)
def test_a_bad_line_is_a_bad_record(line):
    files({"labelTxt/a.txt": f"{LABELS}{line}\n"})
    with pytest.raises(SpanboxError, match=r"a\.txt, line 5: expected eight numbers"):
        load("labelTxt")
    assert len(load("labelTxt", skip_bad=True)) == 2


def test_a_class_with_a_space_is_one_word_and_comes_back():
    files({"t.json": coco_json(["a.jpg"], [(1, 1, [1, 2, 8, 7])], {1: "big dog"})})
    convert("t.json", "out", to="dota")
    assert Path("out/labelTxt/a.txt").read_text() == "1 2 9 2 9 9 1 9 big-dog 0\n"
    assert load("out").items.name.tolist() == ["a.jpg"] and load("out").classes == ("big dog",)
    files({"found/Task1_big-dog.txt": "a 0.9 1 2 9 2 9 9 1 9\n"})
    assert spanbox.evaluate("out", "found").map == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "numbers", "is_oriented"),
    [
        ("Task1_small-car", "50 10 80 40 60 60 30 30", True),
        ("small-car", "50 10 80 40 60 60 30 30", True),
        ("Task2_small-car", "30 10 80 60", False),
        ("small-car", "30 10 80 60", False),
    ],
)
def test_results_have_no_plus_one(name, numbers, is_oriented):
    files({"labelTxt/a.txt": LABELS, f"found/{name}.txt": f"a 0.9 {numbers}\n"})
    detections = spanbox.load_detections("found", load("labelTxt"))
    assert boxes_of(detections) == [("a", "small-car", [30, 10, 80, 60])]
    assert detections.regions.has("oriented").tolist() == [is_oriented]


@pytest.mark.parametrize("truth", ["dota", "dota/labelTxt"])
def test_real_results_get_the_kits_score(shared, truth):
    """The kit leaves equal scores to NumPy's default sort, whose order depends on the processor."""
    scores, answers = spanbox.evaluate(shared / truth, shared / "dota/results"), read_json(shared / "dota/answers.json")
    assert scores.map == pytest.approx(answers["voc07@0.5"]["mAP"], abs=1e-4)
    for file in (shared / "dota/results").iterdir():
        lines = np.array(file.read_text().splitlines())
        write(f"sorted/{file.name}", "\n".join(lines[np.argsort([-float(line.split()[1]) for line in lines])]))
    assert scores.map == spanbox.evaluate(shared / truth, "sorted", protocol="voc07", iou_type="obb").map
    assert scores.objects == 332


def test_an_export_with_a_yaml_file_of_names_is_still_dota():
    for split in ("train", "valid"):
        files(
            {
                f"set/{split}/labelTxt/{split}.txt": "10 10 30 10 30 30 10 30 car 0\n",
                f"set/{split}/images/{split}.jpg": None,
            }
        )
    write("set/data.yaml", "train: train/images\nval: valid/images\nnames: [car]\n")
    data = load("set")
    assert data.regions.has("oriented").tolist() == [True, True] and data.splits == ["train", "valid"]
