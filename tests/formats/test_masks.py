"""Instance masks as PNG files."""

from pathlib import Path

import numpy as np
import pytest
from inputs import boxes_of, coco_json, files, notes_of, voc_xml
from PIL import Image

from spanbox import SpanboxError, load
from spanbox.data import convert
from spanbox.formats.recognition import is_bare

BOXES = [[0, 0, 20, 10], [30, 20, 50, 60], [90, 70, 100, 80]]


def mask(name, *values, palette=False, size=(100, 80)):
    """Each value fills one of `BOXES`."""
    pixels = np.zeros(size[::-1], np.uint8 if max(values) < 256 else np.uint16)
    for value, (left, top, right, bottom) in zip(values, BOXES, strict=False):
        pixels[top:bottom, left:right] = value
    image = Image.fromarray(pixels)
    if palette:
        image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    image.save(name)


@pytest.mark.parametrize("values", [(1, 2), (300, 4000), (255,)])
def test_masks_without_a_side_file_are_of_one_class(values):
    files({"set/PNGImages/a.png": None})
    mask("set/PedMasks/a_mask.png", *values)
    data = load("set")
    assert boxes_of(data) == [("a", "object", box) for box in BOXES[: len(values)]]
    assert data.regions.masks.area.tolist() == [200, 800][: len(values)] and data.items.path[0].endswith("a.png")


def test_vocs_masks_get_their_classes_from_its_other_files_and_255_is_void():
    files({"set/JPEGImages/a.jpg": None, "set/JPEGImages/b.jpg": None, "set/classes.txt": "background\ncat\ndog\n"})
    mask("set/SegmentationObject/a.png", 1, 2, 255, palette=True)
    mask("set/SegmentationClass/a.png", 2, 1, 255, palette=True)
    data = load("set")
    assert boxes_of(data) == [("a", "cat", BOXES[1]), ("a", "dog", BOXES[0])] and len(data.items) == 1
    assert "void pixels" in notes_of(data)
    files({"set/Annotations/a.xml": voc_xml(("bird", 1, 1, 20, 10), ("cow", 31, 21, 50, 60))})
    for data in load("set", format="masks"), load("set/SegmentationObject"):
        assert boxes_of(data) == [("a", "bird", BOXES[0]), ("a", "cow", BOXES[1])]


def test_cityscapes_values_hold_the_class():
    files({f"set/leftImg8bit/{split}/ulm/{split}_leftImg8bit.png": None for split in ("train", "val")})
    for split in ("train", "val"):
        mask(f"set/gtFine/{split}/ulm/{split}_gtFine_instanceIds.png", 26000, 24, 7)
        mask(f"set/gtFine/{split}/ulm/{split}_gtFine_labelIds.png", 26, 24, 7)
    data = load("set").subset("val")
    assert [row[1:] for row in boxes_of(data)] == [("car", BOXES[0]), ("person", BOXES[1])] and all(data.items.path)
    assert data.regions.is_crowd.tolist() == [True, False] and "left out: 2 (class 7)" in notes_of(data)
    mask("other/masks/a.png", 1000, 2001)
    files({"names.txt": "cat\ndog\n"})
    assert load("other", classes="names.txt").classes == ("cat", "dog")


@pytest.mark.parametrize(
    ("table", "size", "cause"),
    [
        ("a.png,1,cat\na.png,2,dog", (99, 80), r"a\.png: the mask is 99 x 80, but its image is 100 x 80"),
        ("a.png,1,cat", (100, 80), r"a\.png, value 2: instances\.csv does not give its class"),
        ("a.png,1,cat\na.png,2,dog\na.png,3,dog", (100, 80), r"line 4: there is no mask 'a\.png' with the value 3"),
    ],
)
def test_a_mask_that_does_not_fit_is_a_bad_record(table, size, cause):
    files({"set/images/a.png": None, "set/masks/instances.csv": f"mask,value,class\n{table}\n"})
    mask("set/masks/a.png", 1, 2, size=size)
    with pytest.raises(SpanboxError, match=cause):
        load("set")
    assert "bad records, dropped: 1" in notes_of(load("set", skip_bad=True))


def test_masks_beside_other_labels_do_not_take_their_place():
    files({"set/labels.json": coco_json(["a.png"], [(1, 1, [1, 1, 9, 9])])})
    mask("set/masks/a.png", 1)
    assert load("set").format == "coco"
    files({"photos/masks/a.png": None})
    assert is_bare(Path("photos/masks"), [], None)


def test_overlaps_are_measured_and_the_smaller_mask_lies_on_top():
    boxes = [[10, 10, 10, 10], [10, 10, 40, 10], [60, 60, 5, 5], [60, 60, 5, 5]]
    files({"t.json": coco_json(["a_mask.png"], [(1, 1, box) for box in boxes]), "a_mask.png": None})
    notes = notes_of(convert("t.json", "out", to="masks"))
    assert "(mean IoU 0.750, worst 0.750): 1" in notes and "wholly covered by others, left out: 1" in notes
    data = load("out")
    assert data.regions.masks.area.tolist() == [100, 300, 25] and all(data.items.path)


@pytest.mark.parametrize("count", [254, 255, 1200])
def test_many_instances_come_back(count):
    rows = [(1, 1 + n % 2, [n % 100, n // 100, 1, 1]) for n in range(count)]
    files({"t.json": coco_json(["a.png"], rows)})
    convert("t.json", "out", to="masks")
    assert boxes_of(load("out")) == boxes_of(load("t.json"))
