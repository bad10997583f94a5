import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from inputs import boxes_of, coco, contents, edit_json, notes_of, pets, photo, read_json, write

import spanbox
from spanbox import SpanboxError, load
from spanbox.data import convert
from spanbox.data.validation import ready

FORMATS = ["coco", "tsv", "voc", "yolo", "csv"]
LOGO_COLUMNS = ["filename", "class", "subset", "xmin", "ymin", "xmax", "ymax"]


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("name", ["bccd", "coco16", "yolo_boxes", "yolo_polygons", "logos/published_annotation.txt"])
def test_real_sets_go_through_every_format_and_back(shared, name, to):
    source = ready(load(shared / name, columns=LOGO_COLUMNS if "logos" in name else None))
    convert(source, "there", to=to)
    convert("there", "back", to=source.format)
    expected = boxes_of(source.keep_regions(~source.regions.is_crowd) if to == "yolo" else source)
    for result in (load("there"), load("back")):
        got = boxes_of(result)
        assert [row[:2] for row in got] == [row[:2] for row in expected]
        assert np.array([row[2] for row in got]) == pytest.approx(np.array([row[2] for row in expected]), abs=0.02)
        assert sorted(result.items.split) == sorted(source.items.split)
        assert result.classes == source.classes
        assert result.regions.is_crowd.sum() == (to != "yolo") * source.regions.is_crowd.sum()


@pytest.mark.filterwarnings("ignore")
def test_the_usual_tools_load_what_is_written(shared):
    import supervision as sv
    from pycocotools.coco import COCO

    source = load(shared / "coco16").keep_regions(~load(shared / "coco16").regions.is_crowd)
    for to in ("coco", "voc", "yolo"):
        convert(source, to, to=to)
    assert len(COCO("coco/annotations.json").anns) == len(source.regions)
    for theirs in (
        sv.DetectionDataset.from_coco("coco", "coco/annotations.json"),
        sv.DetectionDataset.from_pascal_voc("voc/JPEGImages", "voc/Annotations"),
        sv.DetectionDataset.from_yolo("yolo/images/train", "yolo/labels/train", "yolo/data.yaml"),
    ):
        got = sorted(
            (Path(path).stem, theirs.classes[c], *box)
            for path, d in theirs.annotations.items()
            for c, box in zip(d.class_id, d.xyxy, strict=True)
        )
        assert [row[:2] for row in got] == [row[:2] for row in boxes_of(source)]
        assert np.sort([row[2:] for row in got], 0) == pytest.approx(
            np.sort([row[2] for row in boxes_of(source)], 0), abs=1.01
        )


def test_each_format_has_its_own_plus_one():
    source = coco("in", {"a.png": photo(0, (100, 50))}, [(1, 2, [10, 20, 30, 10])])
    for to in FORMATS:
        convert(source, to, to=to)
    assert json.loads(Path("tsv/data.tsv").read_text().split("\t")[1]) == [{"class": "dog", "rect": [10, 20, 39, 29]}]
    assert "<xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>30</ymax>" in Path("voc/Annotations/a.xml").read_text()
    assert Path("yolo/labels/train/a.txt").read_text() == "1 0.250000 0.500000 0.300000 0.200000\n"
    assert Path("csv/annotations.csv").read_text().splitlines()[1] == "images/a.png,dog,10,20,40,30,100,50"


def test_tsv_has_line_offsets_and_reads_compressed_and_with_other_fields():
    convert(pets(count=3), "out", to="tsv")
    data = Path("out/data.tsv").read_bytes()
    assert [data[int(offset) :][:3] for offset in Path("out/data.lineidx").read_text().split()] == [
        b"p0\t",
        b"p1\t",
        b"p2\t",
    ]
    convert(write("x.tsv.gz", gzip.compress(data.replace(b'"class"', b'"by":"me","class"'))), "again")
    assert b'"by":"me"' in Path("again/data.tsv").read_bytes()
    convert("again", "files", to="coco")
    assert contents("files/images") == contents("pets/images")


def test_ids_other_fields_and_outlines_are_kept(shared):
    convert(shared / "coco16", "out")
    before, after = read_json(shared / "coco16/instances_train2017_small.json"), read_json("out/annotations.json")
    assert sorted(after["annotations"], key=lambda a: a["id"]) == [
        a | {"area": pytest.approx(a["area"])} for a in sorted(before["annotations"], key=lambda a: a["id"])
    ]
    assert (after["categories"], after["licenses"]) == (before["categories"], before["licenses"])
    result = convert(shared / "coco16", "yolo", to="yolo-boxes")
    assert "crowds, which were left out: 1" in notes_of(result) and "outlines: 196" in notes_of(result)
    convert(shared / "yolo_polygons", "polygons")
    assert load("polygons").regions.polygons.points == pytest.approx(
        load(shared / "yolo_polygons").regions.polygons.points, abs=0.01
    )
    assert (
        Path("polygons/labels/val/000000001425.txt").read_text().split()[0]
        == (shared / "yolo_polygons/labels/val2017/000000001425.txt").read_text().split()[0]
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "filename;class;xmin;ymin;xmax;ymax\na;b;1;2;1,234;9\n", "line 2: the comma in '1,234'"),
        ("t.csv", "filename,class,xmin,ymin,xmax,ymax\na,b,1,2,3,4\na,b,1,2,3\n", "line 3: the ymax is ''"),
        ("t.csv", "filename,class,xmin,ymin,xmax,ymax\na,b,.1,.2,.3,.4\n", "pixels, not shares"),
        ("t.csv", "a.jpg,cat,1,2,3,4\n", "--columns"),
        ("t.csv", "video,start,end,label\n".encode("utf-16"), "save it as UTF-8"),
        ("t.csv", "video,start,end,label\nv,9,3,run\n", "line 2: the span ends before it starts"),
        ("t.json", '{"images": [\n{"id": 1},\n{"id"', "line 3: the JSON is cut off"),
        (
            "t.json",
            '{"images": [{"id": 1}], "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1]}]}',
            r"annotations\[0\]\.bbox",
        ),
        (
            "t.json",
            '{"images": [{"id": 1}], "annotations": [{"image_id": 1, "category_id": 4, "bbox": [1, 1, 1, 1]}]}',
            "category 4 is not declared",
        ),
        ("t.json.gz", gzip.compress(b'{"images": []}' * 9)[:-9], "cut off"),
        ("t.tsv", 'a\t[]\nb\t[{"class": "x", "rect": [1, 2, 3]}]\n', "line 2: Expected `array` of length 4"),
        ("t.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "t.xml">]><annotation>&e;</annotation>', "entities"),
        ("t.xml", "<annotation>\n<object>", "line 2: the XML is cut off"),
    ],
)
def test_bad_files_get_one_message_and_leave_nothing(command, name, text, message):
    with pytest.raises(SpanboxError, match=message) as caught:
        load(write(name, text))
    assert name in str(caught.value)
    assert command("data", "convert", name, "-o", "out", status=2).err.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == [name]


@pytest.mark.parametrize("to", FORMATS)
def test_hostile_names_stay_text_and_inside_the_output(to):
    def change(content):
        content["images"][0] |= {"id": "../../x", "file_name": "../in/images/=1+1.png", "split": "../up"}
        content["annotations"][0]["image_id"] = "../../x"

    source = edit_json(coco("in", {"=1+1.png": photo(0)}, [(1, 1, [1, 1, 9, 9])], {1: "=cmd|<&>"}), change)
    convert(source, "deep/out", to=to)
    assert [path.name for path in Path("deep").iterdir()] == ["out"] and len(list(Path().iterdir())) == 2
    assert boxes_of(load("deep/out"))[0][:2] == ("=1+1", "=cmd|<&>")
    assert to != "csv" or ",'=cmd" in Path("deep/out/annotations.csv").read_text()


@pytest.mark.parametrize("to", FORMATS)
def test_labels_without_images_convert_and_read_back(shared, to):
    source = load(shared / "coco100/gt.json")
    assert "only labels" in notes_of(convert(source, "out", to=to))
    assert sorted(load("out").items.id) == sorted(source.items.id)
    assert (~load("out").regions.is_crowd).sum() == (~source.regions.is_crowd).sum()


def test_a_newer_manifest_is_refused_and_version_1_opens():
    convert(pets(count=2), "out", to="voc")
    write(
        "out/spanbox.json",
        '{"version":1,"format":"voc","numbering":"coco","classes":["dog","cat"],"class_ids":[4,9],"images":[{"file":"p0.jpg","id":7,"group":"g"},{"file":"p1.jpg","id":8}]}',
    )
    data = load("out")
    assert (data.items.id.tolist(), data.items.group.tolist(), data.class_ids) == ([7, 8], ["g", ""], (4, 9))
    edit_json("out/spanbox.json", lambda manifest: manifest.update(version=3))
    with pytest.raises(SpanboxError, match="upgrade spanbox"):
        spanbox.load("out")
