import shutil
from pathlib import Path

import pytest
from inputs import contents, pets, write
from parsers import STORED

import spanbox
from spanbox import SpanboxError
from spanbox.data import convert

CASCADE = STORED / "cascade.safetensors"


@pytest.mark.parametrize("to", ["coco", "voc", "yolo", "tsv"])
@pytest.mark.parametrize("labels_only", [False, True])
def test_force_keeps_the_only_copy_of_the_pictures_that_the_labels_name(to, labels_only):
    source = pets(count=3)
    convert(source, "sets/out", to=to)
    before = contents("sets/out")
    Path("pets/images/p1.jpg").unlink()
    with pytest.raises(SpanboxError, match=r"found nowhere else \('images/p1\.jpg'\)"):
        convert(source, "sets/out", force=True, skip_bad=True, labels_only=labels_only)
    assert contents("sets/out") == before
    convert(pets(count=3), "sets/out", force=True, labels_only=labels_only)
    assert spanbox.load("sets/out").format == "coco"


def make_sets():
    source = pets(count=3)
    for to in ("coco", "voc", "yolo", "tsv"):
        convert(source, to, to=to)
    for part in ("Annotations", "JPEGImages"):
        shutil.copytree(f"voc/{part}", "flat", dirs_exist_ok=True)
    shutil.copytree("pets/images", "photos")
    write("thumos/jump_test.txt", "v 1 2\n"), write("lengths.csv", "video,duration\nv,20\n")


@pytest.mark.parametrize(
    "line",
    [
        "data preview flat -o flat/preview.png",
        "data preview flat -o flat/sheets/preview.png",
        "data preview voc -o voc/JPEGImages/preview.jpg",
        "data preview yolo/data.yaml -o yolo/images/train/preview.png",
        "data convert flat -o flat/annotations",
        "detect MODEL tsv -o tsv/found.tsv",
        "detect MODEL tsv/data.tsv -o tsv/found.tsv",
        "detect MODEL flat -o flat/found.tsv",
        "detect MODEL pets -o pets/annotations.json",
        "detect MODEL photos -o photos/found.json",
        "proposals generate thumos --frames lengths.csv -o thumos/windows_test.txt",
    ],
)
def test_an_output_that_the_next_read_would_take_for_input_is_refused(line, command):
    make_sets()
    before = sorted(Path().rglob("*"))
    arguments = [CASCADE if word == "MODEL" else word for word in line.split()]
    assert "would be read as a part of the input" in command(*arguments, status=2).err
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize(
    ("data", "output"),
    [("yolo", "preview.png"), ("voc", "preview.png"), ("pets", "preview.png"), ("flat", ".preview.png"),
     ("coco", "found.json"), ("coco", "found.tsv"), ("tsv", "found.csv"), ("flat", "found.json")],
)  # fmt: skip
def test_a_harmless_output_inside_the_input_is_written(data, output, monkeypatch):
    make_sets()
    monkeypatch.chdir(data)
    before = spanbox.load(".").summary
    spanbox.preview(".", output) if output.endswith(".png") else spanbox.detect(CASCADE, ".", output)
    assert Path(output).is_file() and spanbox.load(".").summary == before


def test_any_output_may_lie_beside_a_single_label_file(monkeypatch):
    monkeypatch.chdir(pets(count=3).parent)
    convert("labels.json", "out"), spanbox.preview("labels.json", "preview.png")
    for name in ("found.json", "found.tsv"):
        spanbox.detect(CASCADE, "labels.json", name)
    assert spanbox.load("labels.json").summary == spanbox.load("out").summary == "3 images, 3 boxes, 2 classes"
