"""One bad record is one fault, and its message names the real cause."""

from pathlib import Path

import pytest
from inputs import boxes_of, coco_json, files, notes_of, voc_xml, write

from spanbox import SpanboxError, load
from spanbox.data import check

GOOD, ROW = ("cat", 11, 11, 30, 30), "0 .2 .25 .2 .25\n"
YOLO = {"set/data.yaml": "train: images\nnames: [cat]\n", "set/images/a.png": None}
HEADER = "filename,class,xmin,ymin,xmax,ymax\na.png,cat,10,10,30,30\n"


def with_coco(*bad):
    return {"set/labels.json": coco_json(["a.png"], [(1, 1, [10, 10, 20, 20]), bad]), "set/a.png": None}


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"set/a.xml": voc_xml(GOOD, ("cat", 50, 11, 30, 30)), "set/a.png": None}, "object 2: .*negative width"),
        ({"set/a.xml": voc_xml(GOOD, "<name>cat</name>"), "set/a.png": None}, "object 2: .*bndbox"),
        ({"set/a.xml": voc_xml(GOOD, ("cat", "x", 1, 3, 3)), "set/a.png": None}, "object 2: .*number"),
        ({"set/a.xml": voc_xml(GOOD), "set/b.xml": "<annotation><obj", "set/a.png": None}, r"b\.xml.*cut off"),
        (YOLO | {"set/labels/a.txt": ROW + "0 .5 .5\n"}, "line 2"),
        (YOLO | {"set/labels/a.txt": ROW + "4 .5 .5 .1 .1\n"}, "line 2: .*class"),
        (with_coco(1, 1, [10, 10, -5, 5]), "negative width"),
        (with_coco(1, 1, [10, 10, 5]), r"annotations\[1\]"),
        (with_coco(1, 9, [10, 10, 5, 5]), "category 9"),
        ({"set/t.csv": HEADER + "a.png,cat,1,2,x,4\n", "set/a.png": None}, "line 3: the xmax"),
    ],
)
def test_a_bad_record_stops_a_read_is_listed_by_check_and_can_be_skipped(command, texts, cause):
    files(texts)
    with pytest.raises(SpanboxError, match=cause):
        load("set")
    assert "bad records: 1" in command("data", "check", "set", status=1).out
    skipped = load("set", skip_bad=True)
    assert boxes_of(skipped) == [("a", "cat", pytest.approx([10, 10, 30, 30]))]
    assert "bad records, dropped: 1" in notes_of(skipped)


def test_a_voc_object_may_have_a_polygon_in_place_of_its_box():
    polygon = "<polygon><x1>5</x1><y1>5</y1><x2>25</x2><y2>9</y2><x3>9</x3><y3>30</y3></polygon>"
    files({"set/a.xml": voc_xml(f"<name>cat</name>{polygon}"), "set/a.png": None})
    assert load("set").regions.corners.tolist() == [[4, 4, 25, 30]] and not check("set").faults


def test_yolo_truth_may_have_scores_on_some_lines():
    files(YOLO | {"set/labels/a.txt": ROW + "0 .6 .25 .2 .25 0.83\n"})
    assert load("set").regions.corners.round(6).tolist() == [[10, 10, 30, 30], [50, 10, 70, 30]]
    assert "scores" in notes_of(load("set"))


def test_xml_in_another_encoding_is_named_as_such():
    write("set/a.xml", voc_xml(("汽车", 1, 1, 9, 9)).encode("gbk"))
    with pytest.raises(SpanboxError, match="is not UTF-8"):
        load("set")


def test_class_names_may_start_with_numbers():
    files({"set/classes.txt": "50 cent\n1 euro\n", "set/images/a.png": None, "set/labels/a.txt": ROW})
    assert boxes_of(load("set"))[0][1] == "50 cent"


def test_a_workbook_names_the_row_as_the_user_sees_it_and_refuses_a_far_stray_cell():
    import openpyxl

    book = openpyxl.Workbook()
    for row, cells in {3: ["video", "start", "end", "label"], 4: ["a", 1, 2, "run"], 6: ["a", "x", 2, "run"]}.items():
        for column, cell in enumerate(cells, 2):
            book.active.cell(row, column, cell)
    book.save("t.xlsx")
    with pytest.raises(SpanboxError, match=r"(line|row) 6: the start"):
        load("t.xlsx")
    book.active["CU1000000"] = "x"
    book.save("t.xlsx")
    assert Path("t.xlsx").stat().st_size < 10_000
    with pytest.raises(SpanboxError, match=r"CU1000000.*stray cell"):
        load("t.xlsx")


def test_a_tsv_file_may_have_a_title_and_a_spreadsheets_quotes():
    write("t.tsv", 'Labels of 2026\t\n\n"a1"\t"[{""class"":""cat"",""rect"":[1,1,9,9]}]"\n')
    assert boxes_of(load("t.tsv")) == [("a1", "cat", [1, 1, 10, 10])] and len(load("t.tsv").items) == 1


def test_a_span_without_a_label_among_labelled_ones_is_bad():
    files({"t.json": {"database": {"v": {"annotations": [{"label": "run", "segment": [1, 2]}, {"segment": [3, 4]}]}}}})
    with pytest.raises(SpanboxError, match="video v, span 2: it has no label"):
        load("t.json")
