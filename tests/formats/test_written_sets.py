"""What is written loads, whole, in the tool that its format is for."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from inputs import boxes_of, coco_json, contents, files, needs, notes_of, photo, read_json, voc_xml, write
from PIL import Image

from spanbox import SpanboxError, load
from spanbox.data import convert

KINDS = {
    "a.png": "PNG",
    "b.jfif": "JPEG",
    "c.ppm": "PPM",
    "d.gif": "GIF",
    "e.JPG": "JPEG",
    "f.bmp": "BMP",
    "g.jpg": "GIF",
}


@pytest.fixture
def odd_set():
    """Pictures of every kind, a background, a box over the edge, and no validation split."""
    Path("in").mkdir()
    for seed, (name, kind) in enumerate(KINDS.items()):
        photo(seed, (100, 80)).save(f"in/{name}", kind)
    labels = coco_json(KINDS, [(image, 1 + image % 2, [14 * image, 10, 30, 30]) for image in range(1, 7)])
    for image in labels["images"]:
        image["split"] = "test" if image["id"] > 5 else "train"
    files({"in/labels.json": labels})
    return "in/labels.json"


def test_a_yolo_set_meets_the_rules_of_ultralytics(odd_set):
    assert "no validation split" in notes_of(convert(odd_set, "out", to="yolo"))
    about = yaml.safe_load(Path("out/data.yaml").read_text())
    assert about["val"] == about["train"] != about["test"] and list(about["names"]) == [0, 1] and about["nc"] == 2
    found = [file for key in ("train", "test") for file in Path("out", about[key]).iterdir()]
    assert len(found) == len(KINDS)
    rows = []
    for file in found:
        assert {file.suffix[1:].lower(), Image.open(file).format.lower()} <= {"png", "jpg", "jpeg", "bmp"}
        (source,) = Path("in").glob(f"{file.stem}.*")
        assert Image.open(file).convert("RGB").tobytes() == Image.open(source).convert("RGB").tobytes()
        rows += Path(str(file.with_suffix(".txt")).replace("/images/", "/labels/")).read_text().splitlines()
    values = np.loadtxt(rows)
    assert values.shape == (6, 5) and values.min() >= 0 and values.max() <= 1


@needs("torchvision")
def test_torchvision_loads_coco_and_voc(odd_set):
    from torchvision.datasets import CocoDetection, VOCDetection

    convert(odd_set, "coco", to="coco")
    assert [len(boxes) for _, boxes in CocoDetection("coco", "coco/annotations.json")] == [1] * 6 + [0]
    convert(odd_set, "VOCdevkit/VOC2007", to="voc")
    for name, counts in (("trainval", [1] * 5), ("test", [1, 0])):
        loaded = VOCDetection(".", "2007", name)
        assert [len(labels["annotation"]["object"]) for _, labels in loaded] == counts


def test_pictures_come_back_from_voc_as_they_were(odd_set):
    convert(odd_set, "voc", to="voc")
    assert {file.suffix for file in Path("voc/JPEGImages").iterdir()} == {".jpg"}
    convert("voc", "back", to="coco")
    assert contents("back/images")["a.png"] == Path("in/a.png").read_bytes()


@pytest.mark.parametrize("to", ["voc", "csv", "tsv", "yolo"])
def test_control_characters_give_a_set_that_reads_back_or_a_refusal(to):
    files({"a.jpg": None, "t.json": coco_json(["a.jpg"], [(1, 1, [1, 1, 9, 9], {"remark": "x\x0by"})], {1: "a\x0bb"})})
    convert("t.json", "out", to=to)
    assert boxes_of(load("out")) == [("a", "a b", pytest.approx([1, 1, 10, 10]))]
    with pytest.raises(SpanboxError, match="cannot hold the class names"):
        convert(replace(load("t.json"), classes=("a\x01b",)), "other", to=to)


@pytest.mark.parametrize("to", ["yolo", "voc", "coco", "csv", "tsv"])
def test_labels_alone_keep_the_folders_that_tell_their_pictures_apart(to):
    files({"t.json": coco_json(["all/day/1.png", "all/night/1.png"], [(1, 1, [1, 1, 9, 9]), (2, 2, [2, 2, 9, 9])])})
    convert("t.json", "out", to=to, labels_only=True)
    result = load("out")
    names = [name.removeprefix("images/") for name in result.items.name[result.regions.item]]
    assert dict(zip(names, result.regions.label.tolist(), strict=True)) == {"day/1.png": 0, "night/1.png": 1}
    assert to != "yolo" or Path("out/labels/train/night/1.txt").read_text().startswith("1 ")


def test_labels_alone_are_never_written_under_a_name_that_no_picture_has():
    files({"t.json": coco_json(["1.png", "1.jpg"], [(1, 1, [1, 1, 9, 9])])})
    with pytest.raises(SpanboxError, match="several images are called '1'"):
        convert("t.json", "out", to="yolo")
    convert("t.json", "out")
    assert load("out").items.name.tolist() == ["images/1.png", "images/1.jpg"]


def test_an_xml_file_picks_its_picture_by_the_name_inside_it():
    files({"in/a.png": None, "in/a.jpg": None, "in/a.xml": voc_xml(("cat", 1, 1, 9, 9), filename="a.jpg")})
    data = load("in")
    assert sorted(data.items.name) == ["a.jpg", "a.png"] and data.items.name[data.regions.item].tolist() == ["a.jpg"]


def test_ambiguous_spans_are_no_class_for_activitynet():
    write("truth/Dive_test.txt", "v 1 3\n"), write("truth/Ambiguous_test.txt", "v 5 7\n")
    convert("truth", "out", to="activitynet")
    assert read_json("out/annotations.json")["database"]["v"]["annotations"] == [{"label": "Dive", "segment": [1, 3]}]
    assert load("out").regions.ignored.sum() == 1
