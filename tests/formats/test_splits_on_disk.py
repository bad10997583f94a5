"""Data sets as other tools lay them out. No validation picture may land in training."""

from pathlib import Path

import pytest
from inputs import boxes_of, coco_json, files, notes_of, read_json, splits_of, voc_xml

import spanbox
from spanbox import load
from spanbox.core.dataset import split_role
from spanbox.data import convert, merge

ROW, BOX = "0 .2 .25 .2 .25\n", [10, 10, 20, 20]
XML = voc_xml(("cat", 11, 11, 30, 30))
ROBOFLOW = {"a": "train", "b": "valid", "c": "test"}
USUAL = {"a": "train", "b": "val", "c": "test"}


def each(splits, layout):
    return {f"set/{path}": text for name, split in splits.items() for path, text in layout(name, split).items()}


def one_image(name):
    return coco_json([f"{name}.jpg"], [(1, 1, BOX)], {1: "cat"})


def yolo(name, split):
    return {f"images/{split}/{name}.jpg": None, f"labels/{split}/{name}.txt": ROW}


def roboflow_yolo(name, split):
    return {f"{split}/images/{name}.jpg": None, f"{split}/labels/{name}.txt": ROW}


def table(name):
    return f"filename,width,height,class,xmin,ymin,xmax,ymax\n{name}.jpg,100,80,cat,10,10,30,30\n"


LAYOUTS = {
    "Roboflow COCO": each(ROBOFLOW, lambda n, s: {f"{s}/{n}.jpg": None, f"{s}/_annotations.coco.json": one_image(n)}),
    "Roboflow VOC": each(ROBOFLOW, lambda n, s: {f"{s}/{n}.jpg": None, f"{s}/{n}.xml": XML}),
    "Roboflow CSV": each(ROBOFLOW, lambda n, s: {f"{s}/{n}.jpg": None, f"{s}/_annotations.csv": table(n)}),
    "Roboflow Darknet": each(
        ROBOFLOW, lambda n, s: {f"{s}/{n}.jpg": None, f"{s}/{n}.txt": ROW, f"{s}/_darknet.labels": "cat"}
    ),
    "Roboflow YOLO": each(ROBOFLOW, roboflow_yolo)
    | {
        "set/data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [cat]\n",
        "set/README.roboflow.txt": "Three pictures.\n",
    },
    "COCO's own": each(
        USUAL, lambda n, s: {f"{s}2017/{n}.jpg": None, f"annotations/instances_{s}2017.json": one_image(n)}
    ),
    "the key `validation`": each(USUAL, yolo)
    | {"set/data.yaml": "train: images/train\nvalidation: images/val\ntest: images/test\nnames: [cat]\n"},
    "from a Mac": each(USUAL, yolo)
    | {
        "set/data.yaml": "train: images/train\nval: images/val\ntest: images/test\nnames: [cat]\n",
        "set/._data.yaml": b"\0\5\x16\7\xff",
        "set/labels/val/._b.txt": b"\0\5\x16\7\xff",
        "set/__MACOSX/data.yaml": b"\0\5\x16\7\xff",
    },
    "CVAT's lists": each(USUAL, lambda n, s: yolo(n, s) | {f"{s}.txt": f"data/images/{s}/{n}.jpg\n"})
    | {"set/data.yaml": "path: .\ntrain: train.txt\nval: val.txt\ntest: test.txt\nnames: {0: cat}\n"},
    "Darknet": each(ROBOFLOW, lambda n, s: {f"obj/{n}.jpg": None, f"obj/{n}.txt": ROW, f"{s}.txt": f"data/obj/{n}.jpg"})
    | {
        "set/obj.data": "".join(f"{key} = data/{key}.txt\n" for key in ROBOFLOW.values()) + "names = data/obj.names",
        "set/obj.names": "cat\n",
    },
    "Roboflow RetinaNet": each(
        ROBOFLOW, lambda n, s: {f"{s}/{n}.jpg": None, f"{s}/_annotations.csv": f"{n}.jpg,10,10,30,30,cat\n"}
    ),
    "autosplit": each(USUAL, lambda n, s: yolo(n, "all") | {f"autosplit_{s}.txt": f"./images/all/{n}.jpg\n"})
    | {"set/classes.txt": "cat\n"},
    "lists beside VOC": each(
        USUAL, lambda n, s: {f"JPEGImages/{n}.jpg": None, f"Annotations/{n}.xml": XML, f"{s}.txt": f"{n}\n"}
    ),
    "folders such as `valset`": each(USUAL, lambda n, s: {f"{s}set/{n}.jpg": None, f"{s}set/{n}.xml": XML}),
    "folders such as `ValData`": each(
        USUAL, lambda n, s: {f"{s.title()}Data/{n}.jpg": None, f"{s.title()}Data/labels.json": one_image(n)}
    ),
    "a column of any name, and Windows' paths": each(USUAL, lambda n, s: {f"images/{s}/{n}.jpg": None})
    | {
        "set/t.csv": "file,class,x1,y1,x2,y2,Usage\n"
        + "".join(f"C:\\old\\{name}.jpg,cat,10,10,30,30,{split}\n" for name, split in USUAL.items())
    },
    "VOC with a list for each class": each(
        USUAL,
        lambda n, s: {
            f"JPEGImages/{n}.jpg": None,
            f"Annotations/{n}.xml": XML,
            f"ImageSets/Main/cat_{s}.txt": f"{n}  1\n",
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("to", ["coco", "yolo", "voc"])
def test_a_whole_export_keeps_its_splits(layout, to):
    files(LAYOUTS[layout])
    convert("set", "out", to=to)
    for data in (load("set"), load("out")):
        assert {name: split_role(split) for name, split in splits_of(data).items()} == USUAL
        assert boxes_of(data) == [(name, "cat", pytest.approx([10, 10, 30, 30])) for name in "abc"]
        assert all(data.items.path)
    assert len(set(load("out").items.id)) == 3


def test_merged_parts_are_the_splits_that_they_are_named_after():
    files(LAYOUTS["Roboflow COCO"])
    merge(["set/train", "set/valid", "set/test/_annotations.coco.json"], "out")
    assert splits_of(load("out")) == ROBOFLOW


def test_naming_the_images_folder_keeps_the_splits():
    files(LAYOUTS["from a Mac"])
    assert splits_of(load("set/data.yaml", images="set/images")) == USUAL


def test_pictures_that_are_both_val_and_test_answer_to_either_name():
    yaml = "train: images/train\nval: images/test\ntest: images/test\nnames: [cat]\n"
    files(each({"a": "train", "c": "test"}, yolo) | {"set/data.yaml": yaml, "found/c.txt": ROW[:-1] + " .9"})
    assert [spanbox.evaluate("set", "found", subset=subset).map for subset in ("val", "test")] == [1, 1]
    convert("set", "out")
    assert "val: images/test" in Path("out/data.yaml").read_text()


def test_a_class_that_is_only_the_parent_of_the_others_is_left_out():
    labels = coco_json(["a.jpg"], [(1, 1, BOX), (1, 2, [50, 10, 20, 20])], {0: "pets", 1: "cat", 2: "dog"})
    for category in labels["categories"]:
        category["supercategory"] = "pets" if category["id"] else "none"
    files({"t.json": labels, "found/a.txt": "0 .2 .25 .2 .25 .9\n1 .6 .25 .2 .25 .8\n"})
    scores = spanbox.evaluate("t.json", "found")
    assert scores.map == 1 and "placeholder" in notes_of(scores)
    convert("t.json", "out")
    assert [annotation["category_id"] for annotation in read_json("out/annotations.json")["annotations"]] == [1, 2]


def test_other_words_for_a_split_are_understood():
    labels = coco_json(["a.jpg", "b.jpg"], [])
    for image, split in zip(labels["images"], ("train", "val"), strict=True):
        image["subset"] = split
    files({"t.json": labels, "t.csv": "video,start,end,label,is_valid\na,1,2,run,False\nb,1,2,run,True\n"})
    assert splits_of(load("t.json")) == splits_of(load("t.csv")) == {"a": "train", "b": "val"}


def test_a_list_that_contradicts_the_splits_is_an_error():
    files(LAYOUTS["Roboflow COCO"] | {"set/my_val.txt": "a.jpg\n"})
    with pytest.raises(spanbox.SpanboxError, match="contradict"):
        load("set")


def test_each_folder_of_labels_goes_by_its_own_list_of_classes():
    files(each({"a": "train", "b": "val"}, yolo))
    files({"set/labels/train/classes.txt": "cat\ndog\n", "set/labels/val/classes.txt": "dog\n"})
    assert [row[:2] for row in boxes_of(load("set"))] == [("a", "cat"), ("b", "dog")]
