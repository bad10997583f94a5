from pathlib import Path

import pytest
from inputs import boxes_of, coco, edit_json, notes_of, photo, read_json, write

from spanbox import load
from spanbox.data import check, convert, merge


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


def with_splits(path, *splits):
    return edit_json(path, lambda c: [image.update(split=s) for image, s in zip(c["images"], splits, strict=True)])


@pytest.mark.parametrize("to", ["coco", "yolo"])
@pytest.mark.parametrize("scored_first", [True, False])
def test_merge_trains_on_no_copy_of_a_scored_image(scored_first, to):
    scored = with_splits(coco("a", {f"a{n}.png": photo(n) for n in range(3)}, []), "train", "val", "test")
    images = {"crop.jpg": photo(1).crop((7, 0, 96, 60)), "same.png": photo(2), "new.png": photo(3), "t.jpg": photo(0)}
    parts = [scored, coco("b", images, [(2, 1, [1, 1, 9, 9])])]
    notes = notes_of(merge(parts if scored_first else parts[::-1], "out", to=to))
    made = load("out")
    assert {Path(name).stem: split for name, split in zip(made.items.name, made.items.split, strict=True)} == {
        "a0": "train", "a1": "val", "a2": "test", "crop": "", "same": "", "new": "train", "t": "train",
    }  # fmt: skip
    assert len(made.regions) == 1
    assert "written with no split" in notes and "same.png of data set" in notes
    assert not [fault for fault in check("out").faults if fault.text.startswith("leaks")]


def test_merge_reports_a_leak_that_one_part_had_and_leaves_its_splits():
    leaky = with_splits(coco("a", {"a.png": photo(0), "b.jpg": photo(0)}, []), "train", "test")
    assert "leaks: images" in notes_of(merge([leaky, coco("b", {"c.png": photo(1)}, [])], "out"))
    assert load("out").items.split.tolist() == ["train", "test", "train"]


def test_merge_trains_on_no_video_that_is_scored():
    header = "video,start,end,label,video_duration,split\n"
    first = write("a.csv", header + "v,1,2,a,10,test\nw,1,2,a,10,test\n")
    merge([first, write("b.csv", header + "v,3,4,a,10,train\nw,1,2,a,30,train\n")], "out")
    assert load("out").items.split.tolist() == ["test", "test", "", "train"]


def test_merge_keeps_each_images_licence_and_each_classs_fields():
    def part(seed, numbers, licences, category):
        def change(content):
            content["licenses"] = [{"id": id_, "name": name} for id_, name in licences.items()]
            content["categories"] = [{"id": 1} | category]
            for image, number in zip(content["images"], numbers, strict=True):
                image["license"] = number

        return edit_json(coco(str(seed), {f"{seed}{n}.png": photo(seed + n) for n in range(len(numbers))}, []), change)

    person = {"name": "person", "keypoints": ["a", "b"], "skeleton": [[1, 2]]}
    parts = [
        part(10, [1, 3], {1: "open"}, {"name": "cat", "supercategory": "animal"}),
        part(20, [1, 2, 3], {1: "closed", 2: "open", 3: "shared alike"}, person),
        part(30, [1], {}, {"name": "cat", "supercategory": "pet", "colour": "red"}),
    ]
    notes = notes_of(merge(parts, "out"))
    made = read_json("out/annotations.json")
    names = {licence["id"]: licence["name"] for licence in made["licenses"]}
    assert len(made["licenses"]) == 3
    expected = ["open", None, "closed", "open", "shared alike", None]
    assert [names.get(image["license"]) for image in made["images"]] == expected
    assert made["categories"] == [
        {"id": 1, "name": "cat", "supercategory": "animal", "colour": "red"},
        {"id": 2} | person,
    ]
    assert "the first is kept: 1 (categories.cat.supercategory)" in notes
