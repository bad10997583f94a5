import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from inputs import boxes_of, coco, contents, edit_json, notes_of, pets, photo, read_json, write
from parsers import SAMPLES, STORED

from spanbox import SpanboxError, load
from spanbox.core.masks import Masks
from spanbox.data import check, convert, fix
from spanbox.data.decisions import labels_digest

BOX = [10, 10, 20, 20]


def decisions(data, *rows, **header):
    """Rows of kind, item number, label number, class, corners and, unless it is accepted, the decision."""
    keys = "kind", "item", "label", "class", "corners", "decision"
    listed = [{"decision": "accept"} | dict(zip(keys, row, strict=False)) for row in rows]
    content = {"format": "spanbox decisions", "version": 1, "labels": labels_digest(load(data)), "decisions": listed}
    return write("decisions.json", json.dumps(content | header))


def annotations(folder="out"):
    return {own["id"]: own for own in read_json(f"{folder}/annotations.json")["annotations"]}


def test_accepted_fixes_are_applied_and_listed_and_all_else_stays(command):
    labels = [(1, 1, [5 + 12 * n, 10, 10, 20], {"by": f"p{n}"}) for n in range(5)]
    data = coco("t", {"a.jpg": photo(0), "=b.jpg": photo(1)}, labels)
    edit_json(
        data, lambda own: [image.update(split=s) for image, s in zip(own["images"], ("train", "val"), strict=True)]
    )
    file = decisions(
        data,
        ("missing", 2, None, "dog", [1, 2, 30, 40]),
        ("wrong class", 1, 1, "dog", [5, 10, 15, 30]),
        ("badly placed", 1, 2, "cat", [20, 30, 40, 50]),
        ("on nothing", 1, 3, "cat", [29, 10, 39, 30]),
        ("on nothing", 1, 4, "cat", [41, 10, 51, 30], "reject"),
    )
    before = contents("t")
    ran = command("data", "fix", data, file, "-o", "out")
    assert {id_: (a["category_id"], a["bbox"], a["area"], a.get("by")) for id_, a in annotations().items()} == {
        1: (2, [5, 10, 10, 20], 200, "p0"),
        2: (1, [20, 30, 20, 20], 400, "p1"),
        4: (1, [41, 10, 10, 20], 200, "p3"),
        5: (1, [53, 10, 10, 20], 200, "p4"),
        6: (2, [1, 2, 29, 38], 1102, None),
    }
    assert contents("t") == before and load("out").splits == ["train", "val"]
    assert "images/a.jpg: moved cat [17 10 27 30] -> cat [20 30 40 50] (badly placed)" in ran.out
    listed = list(csv.DictReader(Path("out.changes.csv").read_text().splitlines()))
    assert [row["change"] for row in listed] == ["added", "renamed", "moved", "removed"]
    assert "already exists" in command("data", "fix", data, "-o", "other", "--changes", "out.changes.csv", status=2).err
    assert "is or contains the input" in command("data", "fix", "out", "-o", "out", "--force", status=2).err


def test_an_outline_moves_with_its_box_unless_it_was_right():
    triangle = {"segmentation": [[10, 10, 30, 10, 10, 30]], "area": 200, "keypoints": [15, 15, 2]}
    square = Masks.from_pixels(np.ones((1, 20, 20), bool), (96, 64), (10, 10)).texts()[0]
    mask = {"segmentation": {"size": [64, 96], "counts": square}, "area": 400}
    data = coco("t", {"a.jpg": photo(0)}, [(1, 1, BOX, triangle), (1, 1, [0, 0, 60, 60], triangle), (1, 2, BOX, mask)])
    moves = (1, "cat", [20, 10, 60, 30]), (2, "cat", [10, 10, 31, 30]), (3, "dog", [40, 20, 60, 60])
    fix(data, "out", decisions(data, *(("badly placed", 1, *move) for move in moves)))
    assert [(a["segmentation"], a["area"], a["keypoints"]) for a in list(annotations().values())[:2]] == [
        ([[20, 10, 60, 10, 20, 30]], 400, [15, 15, 2]),
        ([[10, 10, 30, 10, 10, 30]], 200, [15, 15, 2]),
    ]
    assert load("out").regions.masks.box[2].tolist() == [40, 20, 60, 60] and annotations()[3]["area"] == 800


@pytest.mark.parametrize("format", ["voc", "yolo", "csv", "tsv", "dota"])
def test_the_format_stays_unless_another_is_named(format):
    convert(pets(count=2), "t", to=format)
    file = decisions("t", ("badly placed", 2, 2, "dog", [20, 10, 50, 40]), ("missing", 1, None, "dog", [60, 4, 90, 40]))
    fix("t", "out", file), fix("t", "as-coco", file, to="coco")
    wanted = [("p0", "cat", [10, 8, 50, 44]), ("p0", "dog", [60, 4, 90, 40]), ("p1", "dog", [20, 10, 50, 40])]
    for fixed, own in ((load("out"), format), (load("as-coco"), "coco")):
        assert fixed.format == own and [(*row[:2], np.round(row[2], 2).tolist()) for row in boxes_of(fixed)] == wanted


def test_spans_are_fixed_too():
    data = write(
        "t.csv", "video,start,end,label,video_duration\nv,0,4,run,20\nv,0,4,run,20\nv,6,8,sit,20\nv,15,22,sit,20\n"
    )
    result = fix(data, "out", decisions(data, ("badly placed", 1, 3, "sit", [5.5, 9])))
    assert load("out").regions.corners.tolist() == [[0, 4], [5.5, 9], [15, 20]]
    assert [change.change for change in result.changes] == ["moved", "clipped", "removed"]


def test_what_check_finds_is_mended_where_there_is_one_right_answer():
    images = {"test.png": photo(0), "train.png": photo(0), "c.png": photo(1)}
    spilling = {"segmentation": [[80, 40, 110, 40, 80, 60]]}
    faults = [
        (BOX,),
        (BOX, {"by": "x"}),
        ([90, 10, 20, 20],),
        ([5, 5, 0, 9],),
        ([200, 5, 9, 9],),
        ([80, 40, 16, 20], spilling),
    ]
    data = coco("t", images, [(1, 1, BOX), (2, 1, BOX), *((3, 1, *fault) for fault in faults)])
    splits = "test", "train", "train"
    edit_json(data, lambda own: [image.update(split=split) for image, split in zip(own["images"], splits, strict=True)])
    result = fix(data, "out")
    assert [f"{change.change}: {change.reason}" for change in result.changes] == [
        "removed: of no size",
        "removed: wholly outside its image",
        "clipped: partly outside its image",
        "clipped: its polygon is partly outside its image",
        "removed: repeated, but with by = x",
        "removed: identical to images/train.png in train, with equal labels",
    ]
    assert list(annotations()) == [2, 3, 5, 8] and check(data).faults and not check("out").faults
    assert not fix("out", "again").changes


def test_what_has_no_one_right_answer_is_left_and_named():
    images = {name: photo(0) for name in ("a.png", "b.png", "c.png")} | {"d.png": photo(1)}
    data = coco("t", images, [(1, 1, BOX), (2, 2, BOX), (3, 2, BOX), (4, 1, BOX), (4, 1, BOX, {"difficult": 1})])
    result = fix(data, "out")
    assert [change.item for change in result.changes] == ["images/c.png"] and list(annotations()) == [1, 2, 4, 5]
    assert "(images/b.png = images/a.png)" in notes_of(result) and "only some are difficult" in notes_of(result)


def test_lvis_lists_stay_true():
    data = coco("t", {"a.jpg": photo(0)}, [(1, 1, BOX)], {1: "cat", 2: "dog", 3: "cow"})
    edit_json(data, lambda own: own["images"][0].update(neg_category_ids=[2], not_exhaustive_category_ids=[]))
    fix(data, "out", decisions(data, *(("missing", 1, None, name, [40, 5, 60, 30]) for name in ("dog", "cow"))))
    (image,) = read_json("out/annotations.json")["images"]
    assert (image["neg_category_ids"], image["not_exhaustive_category_ids"]) == ([], [3])


@pytest.mark.parametrize(
    ("rows", "header", "message"),
    [
        ([], {"version": 2}, "has format version 2"),
        ([], {"format": "other"}, "holds no decisions"),
        ([("on nothing", 1, 2, "cat", BOX)], {}, "decision 1: images/p0.jpg has no label number 2"),
        ([("on nothing", 1, None, "cat", BOX)], {}, "has no label number None"),
        ([("missing", 3, None, "cat", BOX)], {}, "there is no item number 3"),
        ([("missing", 1, None, "cow", BOX)], {}, "have no class 'cow'"),
        ([("missing", 1, None, "cat", [9, 9, 1, 1])], {}, "is no xmin, ymin, xmax, ymax"),
        ([("badly placed", 1, 1, "cat", [9, 9, 9, 20])], {}, "is no xmin, ymin, xmax, ymax"),
        ([("odd", 1, 1, "cat", BOX)], {}, "unknown kind 'odd'"),
        ([("repeated", 1, 1, "cat", BOX, "maybe")], {}, "write accept or reject"),
        ([("repeated", 1, 1, "cat", BOX), ("wrong class", 1, 1, "dog", BOX)], {}, "decision 2: another accepted fix"),
    ],
)
def test_unusable_decisions_are_refused(rows, header, message):
    with pytest.raises(SpanboxError, match=message):
        fix(data := pets(count=2), "out", decisions(data, *rows, **header))
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda own: own["annotations"][0].update(bbox=[10, 8, 40, 36.5]),
        lambda own: own["annotations"][0].update(category_id=2),
        lambda own: own["annotations"].reverse(),
        lambda own: own["images"][0].update(file_name="other.jpg"),
    ],
)
def test_decisions_for_other_labels_are_refused(edit):
    file = decisions(data := pets(count=2), ("on nothing", 1, 1, "cat", BOX))
    with pytest.raises(SpanboxError, match="made for other labels"):
        fix(edit_json(data, edit), "out", file)


@pytest.mark.parametrize("name", ["decisions.json", "issues.csv"])
def test_stored_decisions_still_apply(name):
    fix(STORED / "decisions/labels.csv", "out", STORED / "decisions" / name)
    assert boxes_of(load("out")) == [
        ("a", "cat", [10, 10, 30, 30]),
        ("b", "cat", [40, 10, 60, 30]),
        ("b", "dog", [5, 5, 25, 25]),
    ]


def test_a_table_may_have_a_title_and_have_passed_through_pandas():
    import pandas as pd

    table = pd.read_csv(STORED / "decisions/issues.csv").to_csv(index=False)
    result = fix(STORED / "decisions/labels.csv", "out", write("issues.csv", f"Checked on Monday\n{table}"))
    assert ",3.0," in table and [change.change for change in result.changes] == ["added", "renamed", "removed"]


def test_two_subjects_may_do_the_same_at_the_same_time():
    events = "o,A,fight,1,5\no,B,fight,1,5\no,A,rest,6,9\no,A,rest,6,9\n"
    result = fix(write("b.csv", f"Observation id,Subject,Behavior,Start (s),Stop (s)\n{events}"), "out")
    assert list(map(str, result.changes)) == ["o: removed rest [6 9] (repeated)"]
    assert [fields["Subject"] for fields in load("out").regions.extra] == ["A", "B", "A"]


def cvat_box(about, inner=""):
    box = f'<box label="cat" xtl="20" ytl="20" xbr="60" ybr="40" {about}>{inner}</box>'
    return write("t.xml", f'<annotations><image name="a.png" width="100" height="80">{box}</image></annotations>')


def test_a_turned_box_that_is_moved_stays_one_shape():
    data = cvat_box('rotation="30"')
    fix(data, "out", decisions(data, ("badly placed", 1, 1, "cat", [10, 10, 80, 50])))
    assert Path("out/annotations.xml").read_text().count("<box") == 1
    regions = load("out").regions
    assert regions.has("oriented").all() and (regions.low + regions.high)[0] / 2 == pytest.approx([45, 30])


def test_an_added_label_does_not_pass_for_a_models():
    data = cvat_box('source="auto"', '<attribute name="score">0.7</attribute>')
    fix(data, "out", decisions(data, ("missing", 1, None, "cat", [1, 1, 9, 9])))
    assert load("out").regions.extra.tolist() == [{"source": "auto", "score": 0.7}, None]


def test_a_tables_header_may_have_been_tidied():
    header, rows = (STORED / "decisions/issues.csv").read_text().split("\n", 1)
    table = write("tidy.csv", f"{header.title().replace('_', ' ').replace(',', ' , ')}\n{rows}")
    labels = STORED / "decisions/labels.csv"
    changes = fix(labels, "out", table).changes
    assert changes and changes == fix(labels, "same", STORED / "decisions/issues.csv").changes


def test_a_fix_is_listed_by_what_it_changes():
    data = coco("t", {"a.jpg": photo(0)}, [(1, 1, [20 * n, 10, 10, 20]) for n in range(3)])
    fixes = ("cat", [0, 10, 10, 30]), ("dog", [20, 10, 30, 30]), ("dog", [40, 10, 55, 30])
    result = fix(data, "out", decisions(data, *(("badly placed", 1, n, *own) for n, own in enumerate(fixes, 1))))
    assert [change.change for change in result.changes] == ["renamed", "renamed and moved"]
    assert "accepted fixes that change nothing: 1" in notes_of(result)


def test_cvats_lines_are_written_back_with_their_labels_and_attributes():
    line = '<polyline label="lane" points="1,2;30,40"><attribute name="solid">true</attribute></polyline>'
    data = write("t.xml", cvat_box("").read_text().replace("</image>", f"{line}</image>"))
    assert "left out" not in notes_of(fix(data, "out", decisions(data, ("missing", 1, None, "cat", [1, 1, 9, 9]))))
    root = ElementTree.parse("out/annotations.xml")
    assert root.find("image/polyline").attrib == {"label": "lane", "points": "1,2;30,40"}
    assert root.findtext("image/polyline/attribute") == "true" and len(root.findall("image/box")) == 2
    assert root.findtext(".//label[name='lane']/attributes/attribute/name") == "solid"
    with pytest.raises(SpanboxError, match=r"(?s)--allow-loss.*`polyline`"):
        fix(data, "other", to="coco")


def test_labelmes_lines_and_lone_points_are_written_back_and_make_a_copy_differ():
    box = {"label": "cat", "points": [[1, 1], [9, 9]], "shape_type": "rectangle"}
    others = [
        box | {"shape_type": "line"},
        box | {"label": "__ignore__"},
        box | {"shape_type": "point", "points": [[50, 50]]},
    ]
    for name, shapes in (("a", [box]), ("b", [box, *others])):
        write(f"t/{name}.json", json.dumps({"shapes": shapes, "imagePath": f"{name}.png"}))
        photo(0).save(f"t/{name}.png")
    assert not fix("t", "out").changes and read_json("out/images/b.json")["shapes"][1:] == others


@pytest.mark.parametrize(
    ("name", "old", "new", "lost"),
    [
        ("a.eaf", 'TIER_ID="y"', 'TIER_ID="y" PARENT_REF="x"', "parent tier"),
        ("audacity.txt", "", "", "point events"),
        ("cvat.xml", "<ellipse", '<polyline group_id="1"', "polyline"),
        ("cvat.xml", "</image>", '<tag label="t"><attribute name="a">1</attribute></tag></image>', "fields of images"),
    ],
)
def test_labels_that_cannot_be_written_back_need_consent(name, old, new, lost, command):
    data = write(name, SAMPLES[name].replace(old, new))
    assert lost in command("data", "fix", data, "-o", "out", status=2).err and not list(Path().glob("out*"))
    assert lost in command("data", "fix", data, "-o", "out", "--allow-loss").err
