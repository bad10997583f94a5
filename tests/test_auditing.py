"""check, stats, split, merge and preview."""

from pathlib import Path

import numpy as np
import pytest
from making import boxes_of, coco, edit_json, pets, photo, write
from PIL import Image, ImageEnhance, ImageOps

import spanbox
from spanbox import SpanboxError, load
from spanbox.data import build, check, convert, merge, split, stats

AUGMENT = {"steps": [{"step": "copy"}, {"step": "rotate", "degrees": 30}, {"step": "add-originals"}]}


def found(checkup):
    return {finding.text: finding.count for finding in checkup.findings}


def test_check_finds_the_logos_repeated_rows_and_copied_photos(shared, command):
    columns = "--columns", "filename,class,subset,xmin,ymin,xmax,ymax"
    findings = command("data", "check", shared / "logos/published_annotation.txt", *columns, "--json", status=1).json[
        "findings"
    ]
    counts = {finding["text"]: finding["count"] for finding in findings}
    assert (counts["repeated boxes"], counts["identical images"]) == (4536 - 1261, 11)
    assert "No faults" in command("data", "check", shared / "bccd").out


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


@pytest.mark.parametrize("to", ["coco", "tsv", "voc", "yolo", "csv"])
def test_split_keeps_augmented_siblings_together_through_every_format(to):
    build(pets(count=40), "augmented", AUGMENT, to=to)
    split("augmented", "out", val=0.1, test=0.2)
    made = load("out")
    assert (
        len({(Path(n).stem.partition("-")[0], s) for n, s in zip(made.items.name, made.items.split, strict=True)}) == 40
    )
    assert {name: part.regions_per_class().tolist() for name in made.splits for part in [made.subset(name)]} == {
        "train": [56, 56],
        "val": [8, 8],
        "test": [16, 16],
    }
    assert not check("out").faults


def test_check_reports_the_leaks_of_a_plain_split():
    build(pets(count=10), "out", AUGMENT)
    edit_json(
        "out/annotations.json",
        lambda c: [image.update(split="train" if n % 4 else "test") for n, image in enumerate(c["images"])],
    )
    assert found(check("out"))["leaks: images with a copy or sibling in another split"] == 10


def test_split_keeps_near_copies_and_named_groups_together():
    images = {}
    for n in range(20):
        picture = photo(n, (160, 120))
        images |= {
            f"{n}_a.png": picture,
            f"{n}_b.jpg": picture.resize((80, 60)),
            f"{n}_c.jpg": ImageOps.mirror(picture),
            f"{n}_d.jpg": ImageEnhance.Brightness(picture).enhance(0.9),
        }
    split(coco("in", images, []), "out")
    made = load("out")
    assert (
        len({(Path(n).name.partition("_")[0], s) for n, s in zip(made.items.name, made.items.split, strict=True)}) == 20
    )
    split(pets(count=30), "grouped", groups=r"(\d)\.jpg")
    made = load("grouped")
    assert len({(n[-5], s) for n, s in zip(made.items.name, made.items.split, strict=True)}) == 10
    with pytest.raises(SpanboxError, match="leave a split empty"):
        split("pets", "one", groups="jpg")


def test_split_gives_each_class_its_share_of_a_real_set(shared):
    split(shared / "logos/train.json", "out", val=0, test=0.2, labels_only=True)
    made = load("out")
    shares = made.subset("test").regions_per_class() / made.regions_per_class()
    assert shares.min() > 0.1 and shares.max() < 0.3
    assert len(made.subset("test").items) == pytest.approx(118, abs=6)


def test_merge_loses_nothing():
    first = coco("a", {"a.jpg": photo(0)}, [(1, 1, [1, 1, 9, 9])], {1: "cat", 7: "dog"})
    convert(
        coco("b", {"a.jpg": photo(1)}, [(1, 1, [2, 2, 9, 9]), (1, 2, [3, 3, 9, 9])], {1: "dog", 2: "eel"}),
        "voc",
        to="voc",
    )
    merge([first, "voc"], "out")
    made = load("out")
    assert boxes_of(made) == [
        ("a", "cat", [1, 1, 10, 10]),
        ("a-2", "dog", [2, 2, 11, 11]),
        ("a-2", "eel", [3, 3, 12, 12]),
    ]
    assert made.class_ids == (1, 7, 8)
    assert [Path(path).read_bytes() for path in made.items.path] == [
        Path(f"{n}/images/a.jpg").read_bytes() for n in "ab"
    ]


def test_stats_count_by_class_size_and_split(shared):
    counts = stats(shared / "bccd")
    assert {name: c.items for name, c in counts.splits.items()} == {"train": 205, "val": 87, "test": 72}
    assert {name: c.regions for name, c in counts.classes.items()} == {"Platelets": 361, "RBC": 4155, "WBC": 372}
    assert sum(counts.sizes.values()) == counts.regions == 4888


def test_preview_draws_the_boxes(command):
    source = coco("in", {"a.png": Image.new("RGB", (300, 300), "black")}, [(1, 1, [100, 100, 50, 80])])
    command("data", "preview", source, "-o", "sheet.png")
    red = np.argwhere((np.asarray(Image.open("sheet.png")) == (0xE6, 0x19, 0x4B)).all(2)) - 8
    assert red.max(0).tolist() == [179, 149]
    result = spanbox.preview(pets(), "recipe.jpg", recipe=AUGMENT, count=7)
    assert result.summary.startswith("7 images, 7 boxes") and Image.open("recipe.jpg").width > 1500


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
