from pathlib import Path

import numpy as np
import pytest
from inputs import coco, edit_json, pets, photo, write
from PIL import Image

from spanbox import Regions, load
from spanbox.core.iou import overlapping_pairs
from spanbox.data import build, check, split, stats
from spanbox.data.doubtful_regions import doubles

AUGMENT = {"steps": [{"step": "copy"}, {"step": "rotate", "degrees": 30}, {"step": "add-originals"}]}
SPECKS, DOUBLES = "boxes only a pixel or two wide or high", "boxes with an IoU above 0.9 with another of their class"


def found(checkup):
    return {finding.text: finding.count for finding in checkup.findings}


def test_check_finds_the_logos_repeated_rows_and_copied_photos(shared, command):
    columns = "--columns", "filename,class,subset,xmin,ymin,xmax,ymax"
    findings = command("data", "check", shared / "logos/published_annotation.txt", *columns, "--json", status=1).json[
        "findings"
    ]
    counts = {finding["text"]: finding["count"] for finding in findings}
    assert (counts["repeated boxes"], counts["identical images"]) == (4536 - 1261, 11)


def test_check_finds_the_blood_smears_slips_and_fields_photographed_twice(shared):
    checkup = check(shared / "bccd")
    assert found(checkup)[SPECKS] == 2
    assert found(checkup)[DOUBLES] == 7
    (leaks,) = checkup.faults
    assert "BloodImage_00037.jpg (val) ~ BloodImage_00038.jpg (train)" in leaks.examples
    assert leaks.count <= 6


def test_check_notes_specks_and_doubles_of_one_class():
    boxes = [(1, [5, 5, 2, 30]), (1, [5, 5, 3, 3]), (1, [20, 9, 40, 40]), (1, [21, 9, 40, 40]), (2, [20, 9, 40, 40])]
    checkup = check(coco("in", {"a.png": photo(0)}, [(1, *box) for box in boxes]))
    assert found(checkup) == {SPECKS: 1, DOUBLES: 1}
    assert not checkup.faults


def test_check_notes_spans_of_one_class_that_touch_or_overlap():
    rows = "v,0,9,a\nv,1,2,a\nv,9,10,a\nv,10.5,11,a\nv,10,12,b\nw,11,12,a\n"
    checkup = check(write("spans.csv", f"video,start,end,label\n{rows}"), labels_only=True)
    assert found(checkup) == {"spans that touch or overlap another of their class": 2}


@pytest.mark.parametrize("count", [20, 600])
def test_doubles_are_those_that_comparing_all_pairs_finds(count):
    random = np.random.default_rng(count)
    low, size = random.uniform(0, 300, (count, 2)), 2 ** random.uniform(0, 8, (count, 2))
    corners = np.hstack([low, low + size])
    corners = np.vstack([corners, corners + random.normal(0, 0.025, (count, 4)) * np.tile(size, 2)])
    boxes = Regions.from_corners(np.zeros(2 * count), np.tile(random.integers(0, 2, count), 2), corners)
    pairs = overlapping_pairs(boxes, boxes, floor=0.9, same_class=True)
    expected = np.unique(pairs.query[pairs.query > pairs.target])
    assert 0 < len(expected) < count
    assert np.flatnonzero(doubles(boxes, 0.9)).tolist() == expected.tolist()


def test_check_counts_each_kind_of_trouble():
    images = {
        "a.png": photo(0),
        "small.jpg": photo(0).resize((60, 40)),
        "grey.png": photo(1).convert("L"),
        "gone.png": photo(2),
        "=x.png": photo(3),
    }
    source = coco("in", images, [(1, 1, [90, 0, 50, 9]), (1, 1, [5, 5, 0, 0]), (9, 1, [0, 0, 9, 9])])
    Path("in/images/gone.png").unlink()
    counts = found(check(edit_json(source, lambda c: c["images"][0].update(width=0, height=0))))
    for text in (
        "annotations of an image that is not listed", "unusable images", "boxes of no size", "images declared as 0 x 0",
        "boxes partly outside their image", "near-identical images", "images that are not plain RGB",
        "names that look like a formula or leave their folder", "classes without boxes",
    ):  # fmt: skip
        assert counts[text] == 1, text


def test_check_reports_the_leaks_of_a_plain_split():
    build(pets(count=10), "out", AUGMENT)
    edit_json(
        "out/annotations.json",
        lambda c: [image.update(split="train" if n % 4 else "test") for n, image in enumerate(c["images"])],
    )
    assert found(check("out"))["leaks: images with a copy or sibling in another split"] == 10


def test_span_sets_are_checked_counted_split_and_drawn(shared, command):
    hapt = shared / "sequences/hapt_truth.json"
    assert not check(hapt).faults
    assert stats(hapt).regions == 1214
    split(hapt, "out", groups=r"user\d+", to="csv")
    made = load("out")
    assert len({(id_[-6:], s) for id_, s in zip(made.items.id, made.items.split, strict=True)}) == 30
    assert (len(made.regions), made.items.size.sum()) == (1214, pytest.approx(load(hapt).items.size.sum()))
    command("proposals", "generate", hapt, "-o", "list.txt")
    command("data", "preview", hapt, "--proposals", "list.txt", "-o", "lines.png", "--count", 2)
    assert np.asarray(Image.open("lines.png").convert("L")).std() > 20
    late = write("late.csv", "video,start,end,label,video_duration\nv,1,2,a,10\nv,3,4,a,10\nw,12,15,a,10\n")
    assert "spans wholly past their video's end: 1 (w)" in command("data", "check", late, status=1).out
