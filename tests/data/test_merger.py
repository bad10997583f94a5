from pathlib import Path

from inputs import boxes_of, coco, photo

from spanbox import load
from spanbox.data import convert, merge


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
