from pathlib import Path

import pytest
from inputs import boxes_of, coco, edit_json, notes_of, photo, read_json, write

from spanbox import SpanboxError, load
from spanbox.data import convert


def test_odd_ids_stay_and_invented_ones_start_at_1():
    def change(content):
        content["images"][0]["id"] = content["annotations"][0]["image_id"] = "first"
        content["annotations"][0]["id"] = 0

    source = edit_json(coco("in", {"a.png": photo(0)}, [(1, 0, [1, 1, 9, 9])], {0: "x", 7: "y", 90: "z"}), change)
    convert(source, "out")
    out = read_json("out/annotations.json")
    assert [c["id"] for c in out["categories"]] == [0, 7, 90]
    assert (out["images"][0]["id"], out["annotations"][0]["id"]) == ("first", 0)
    convert(yolo("0 .5 .5 .2 .2"), "invented", to="coco")
    out = read_json("invented/annotations.json")
    assert out["images"][0]["id"] == out["annotations"][0]["id"] == out["categories"][0]["id"] == 1


def yolo(labels, name="a.jpg"):
    Path("y/images/train").mkdir(parents=True, exist_ok=True)
    photo(0, (100, 100)).save(f"y/images/train/{name}", "png")
    write(f"y/labels/train/{Path(name).stem}.txt", labels)
    return write("y/data.yaml", "train: ../images/train\nnames: [no, 007]\n").parent


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 50 50 20 20", "not pixels"),
        ("0 nan .5 .1 .1", "not a finite number"),
        ("0 .5 .5 -.1 .1", "negative width"),
        ("2 .5 .5 .1 .1", "class 2 is not declared"),
        ("0 .5 .5 .1", "expected"),
    ],
)
def test_bad_yolo_rows_name_file_and_line(line, cause):
    with pytest.raises(SpanboxError, match=rf"a\.txt, line 3: .*{cause}"):
        load(yolo(f"0 .5 .5 .1 .1\n\n{line}\n"))


def test_a_yolo_set_as_people_save_it_reads_like_a_clean_one():
    data = load(yolo("\ufeff\r\n1.0  0.5\t0.5 0.2 0.2 \r\n\r\n", "größe.JPG"))
    assert boxes_of(data) == [("größe", "007", [40, 40, 60, 60])]
    assert data.classes == ("no", "007")


def test_empty_and_missing_label_files_are_backgrounds_and_orphans_are_errors():
    folder = yolo("")
    photo(1).save("y/images/train/b.png")
    assert "kept as background: 2" in notes_of(convert(folder, "out", to="voc"))
    Path("out/Annotations/b.xml").unlink()
    assert len(load("out").items) == 2
    write("y/labels/train/gone.txt", "0 .5 .5 .1 .1")
    with pytest.raises(SpanboxError, match=r"gone\.txt"):
        load(folder)
