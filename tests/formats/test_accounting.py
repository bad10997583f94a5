"""Each file, list, key, column and field is used, carried to the output, or counted."""

import re
import shutil
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inputs import boxes_of, coco_json, files, notes_of, pictures, read_json, splits_of, voc_xml, write

import spanbox
from spanbox import Dataset, Items, Regions, SpanboxError, load
from spanbox.core.arrays import objects
from spanbox.core.keypoints import Keypoints
from spanbox.core.masks import Masks
from spanbox.core.oriented_boxes import OrientedBoxes
from spanbox.core.polygons import Polygons
from spanbox.data import check, convert
from spanbox.formats import registry
from spanbox.formats.registry import WRITABLE

PAIRS = [
    (axes, first, second)
    for axes in (1, 2)
    for first, second in product([name for name, format in WRITABLE.items() if format.suits(axes, False)], repeat=2)
    # The tools share most of their code, so each meets only itself and the formats that hold the most.
    if not (WRITABLE[first].for_tool or WRITABLE[second].for_tool)
    or first == second
    or {first, second} & {"coco", "csv"}
]
DIAMOND = np.array([[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]])


def random_set(seed, axes):
    """Each region has a class of its own, by which it is known again."""
    random = np.random.default_rng(seed)
    count, names = int(random.integers(2, 9)), [f"n{number}{'.png' * (axes == 2)}" for number in range(3)]
    low = np.tile(5.0 * np.arange(count)[:, None] + 1, axes)
    corners = np.hstack([low, low + random.integers(4, 30, (count, axes))])

    def fields(prefix, rows):
        values = ["two words", 7, 2.5, 'é,"<&', {"inner": "x"}]
        return objects(
            {f"{prefix}{key}": values[key] for key in range(5) if random.random() < 0.3} or None for _ in range(rows)
        )

    columns = {
        "difficult": random.random(count) < 0.3,
        "crowd": (random.random(count) < 0.2) & (np.arange(count) > 0),
        "score": random.integers(1, 100, count) / 100,
        "extra": fields("regional", count),
    }
    if axes == 2:
        columns["area"] = np.full(count, 3.0)
        columns["polygons"] = Polygons.from_lists([[box[[0, 1, 2, 1, 2, 3]].tolist()] for box in corners])
        columns["masks"] = Masks.from_polygons(columns["polygons"], np.tile([100, 80], (count, 1)))
        diamonds = corners[:, None, :2] + DIAMOND * (corners[:, None, 2:] - corners[:, None, :2])
        columns["oriented"] = OrientedBoxes(diamonds)
    columns = {name: values for name, values in columns.items() if random.random() < 0.6}
    if axes == 2:
        if "masks" in columns:  # an outline is one or the other
            columns.pop("polygons", None)
        columns["keypoints"] = Keypoints.from_array(np.dstack([diamonds, random.integers(1, 3, (count, 4))]))
    regions = Regions.from_corners(random.integers(0, 3, count), np.arange(count), corners, **columns)
    paths = [f"in/{name}" for name in names]
    if axes == 2:
        pictures(*paths)
    items = Items.of(
        [name[:2] for name in names],
        axes,
        name=objects(names),
        path=objects(path * (axes == 2) for path in paths),
        size=np.tile([100, 80][:axes], (3, 1)),
        split=objects(random.choice(["train", "val", "test"], 3).tolist()),
        extra=fields("own", 3),
    )
    about = {"remark": "kept"} if random.random() < 0.5 else None
    return Dataset(items, tuple(f"big dog {row}" for row in range(count)), regions, extra=about)


def facts(data):
    """All that a data set says: the words by which a note would count it, whose it is, and its value."""
    items, regions, stems = data.items, data.regions, [Path(name).stem for name in data.items.name]
    said = {((), stem, (split, *size)) for stem, split, size in zip(stems, items.split, items.size, strict=True)}
    said |= {((key,), "", value) for key, value in (data.extra or {}).items() if key == "remark"}
    # A table has only rows, so an item's field may come back on its regions.
    for owners, extra in ((range(len(items)), items.extra), (regions.item, regions.extra)):
        for item, fields in zip(owners, () if extra is None else extra, strict=False):
            own = {key: value for key, value in (fields or {}).items() if key.startswith("own")}
            said |= {((key, *["crowds"] * (extra is regions.extra)), stems[item], as_text(own[key])) for key in own}
    for row in range(len(regions)):
        place = (stems[regions.item[row]], data.classes[regions.label[row]])
        own = {"": True, "difficult": regions.ignored[row], "crowds": regions.is_crowd[row]}
        own["boxes that move|overlap|clipped"] = tuple(regions.corners[row].round(2).tolist())
        own["scores"] = regions.score is not None and regions.score[row]
        own["areas"] = regions.area is not None and regions.area[row] == 3
        fields = (regions.extra is not None and regions.extra[row]) or {}
        own |= {key: as_text(value) for key, value in fields.items() if key.startswith("regional")}
        points = regions.keypoints.points[row] if regions.has("keypoints")[row] else fields.get("keypoints", ())
        own["keypoints"] = np.any(points) and tuple(np.ravel(points).round(2).tolist())
        own["hold masks|masks written|overlap"] = regions.has("masks")[row] and regions.masks.texts()[row]
        if regions.has("oriented")[row]:
            own["oriented boxes|outlines written|clipped"] = rounded(regions.oriented.corners[row])
        if regions.has("polygons")[row]:
            own["outlines|clipped"] = rounded(regions.polygons[[row]].points)
        for word, value in own.items():
            kind = "shape" if "outlines" in word else word  # four corners are the same in either column
            if value:
                said.add(((*filter(None, word.split("|")), *gone(regions, row)), (kind, *place), value))
    return said


def is_among(fact, others):
    """Formats round coordinates."""
    _, whose, value = fact
    are_numbers = isinstance(value, tuple) and isinstance(value[0], float)
    wanted = pytest.approx(value, abs=0.02) if are_numbers else value
    return any(other[1] == whose and other[2] == wanted for other in others)


def gone(regions, row):
    """The words by which a note would count the whole region."""
    return ["wholly covered", *["crowds"] * bool(regions.is_crowd[row])]


def rounded(points):
    return tuple(points.ravel().round(2).tolist())


def as_text(value):
    """Tables and XML have no types."""
    return str(value).replace("'", '"').replace('": "', '":"')


@pytest.mark.parametrize(("axes", "first", "second"), PAIRS)
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32))
def test_each_field_arrives_or_is_counted(axes, first, second, seed):
    source = random_set(seed, axes)
    for to, folder in ((first, "first"), (second, "second")):
        shutil.rmtree(folder, ignore_errors=True)
        if to == "yolo-pose" and not any(fact[0][:1] == ("keypoints",) for fact in facts(source)):
            with pytest.raises(SpanboxError, match="has no keypoints"):
                convert(source, folder, to=to)
            return
        notes = notes_of(convert(source, folder, to=to))
        result = load(folder)
        arrived = facts(result)
        lost = [
            fact for fact in facts(source) if not (is_among(fact, arrived) or any(word in notes for word in fact[0]))
        ]
        assert lost == [], notes
        source = replace(result, notes=())


def test_voc_keeps_its_own_elements_and_hands_them_on():
    head = "<name>cat</name><pose>Left</pose><truncated>1</truncated><occluded>1</occluded>"
    part = "<part><name>ear</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>4</xmax><ymax>4</ymax></bndbox></part>"
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>30</xmax><ymax>30</ymax></bndbox>"
    files({"in/a.jpg": None, "in/a.xml": voc_xml(head + part + box, more="<weather>rain</weather>")})
    convert("in", "coco", to="coco")
    convert("coco", "voc", to="voc")
    text = Path("voc/Annotations/a.xml").read_text()
    for element in ("<pose>Left</pose>", "<truncated>1<", "<occluded>1<", "<name>ear</name>", "<weather>rain<"):
        assert element in text
    assert boxes_of(load("voc")) == [("a", "cat", [0, 0, 30, 30])]
    assert "pose" in notes_of(convert("in", "yolo", to="yolo"))


def test_a_tables_other_columns_are_kept():
    files({"a.jpg": None, "t.csv": "filename,class,xmin,ymin,xmax,ymax,Patient\na.jpg,cat,1,2,30,40,007\n"})
    convert("t.csv", "out")
    assert Path("out/annotations.csv").read_text().splitlines()[1].endswith(",007")
    convert("t.csv", "coco", to="coco")
    assert read_json("coco/annotations.json")["annotations"][0]["Patient"] == "007"


def test_a_yolo_pose_row_is_a_box_and_its_key_points():
    yaml = "train: images\nnames: [fish]\nkpt_shape: [2, 3]\n"
    files({"images/a.png": None, "labels/a.txt": "0 .5 .5 .2 .5 .1 .1 2 .9 .9 1\n", "data.yaml": yaml})
    convert("data.yaml", "out", to="coco")
    (annotation,) = read_json("out/annotations.json")["annotations"]
    assert (annotation["bbox"], annotation["keypoints"]) == ([40, 20, 20, 40], [10, 8, 2, 90, 72, 1])


@pytest.mark.parametrize("source", ["cvat.json", "cvat", "rolabelimg"])
def test_a_rotation_turns_its_box(source):
    box = "<name>cat</name><bndbox><xmin>21</xmin><ymin>36</ymin><xmax>80</xmax><ymax>45</ymax></bndbox>"
    turn = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    robndbox = (
        f"<name>cat</name><robndbox><cx>50</cx><cy>40</cy><w>60</w><h>10</h><angle>{np.pi / 2}</angle></robndbox>"
    )
    files(
        {
            "cvat.json": coco_json(["a.png"], [(1, 1, [20, 35, 60, 10], {"attributes": {"rotation": 90}})]),
            "cvat/a.xml": voc_xml(box + turn),
            "rolabelimg/a.xml": voc_xml(robndbox),
        }
    )
    assert load(source).regions.corners[0] == pytest.approx([45, 10, 55, 70])


def test_an_ignored_annotation_is_not_an_object_to_find():
    files({"t.json": coco_json(["a.png"], [(1, 1, [0, 0, 9, 9]), (1, 1, [50, 50, 9, 9], {"ignore": 1})])})
    files({"p.json": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 1}]})
    scores = spanbox.evaluate("t.json", "p.json", protocol="voc")
    assert (scores.map, scores.objects) == (1, 1) and "`ignore`" in notes_of(scores)


def test_the_pictures_of_an_lvis_file_are_found_by_their_addresses():
    lvis = coco_json([""], [(1, 1, [1, 1, 9, 9])])
    lvis["images"] = [{"id": 1, "coco_url": "http://example.org/val2017/000007.jpg", "neg_category_ids": []}]
    files({"lvis.json": lvis, "val2017/000007.jpg": None})
    assert load("lvis.json", images="val2017").items.path[0].endswith("000007.jpg")


def test_labels_that_are_not_read_are_an_error_and_other_files_are_counted():
    yolo = {"set/data.yaml": "train: images\nnames: [cat]\n", "set/images/a.png": None}
    files(yolo | {"set/label/a.txt": "0 .5 .5 .2 .2\n"})
    with pytest.raises(SpanboxError, match="no picture has a label file"):
        load("set")
    assert check("set").faults
    files({"set/labels/a.txt": "0 .5 .5 .2 .2\n"})
    with pytest.raises(SpanboxError, match=r"(?s)label files or lists that are no part.*label/a\.txt"):
        load("set")
    shutil.rmtree("set/label")
    write("set/images/b.heic", b"?")
    assert "not read: 1 (images/b.heic)" in notes_of(load("set"))


def test_an_open_quote_does_not_swallow_rows():
    write("t.csv", 'video,start,end,label\na,1,2,"run\nb,3,4,walk\nb,5,6,sit\n')
    with pytest.raises(SpanboxError, match=r"line 2.*quote left open"):
        load("t.csv")


def test_the_format_in_the_manual_keeps_what_it_promises(monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    module = ModuleType("spanbox.formats.boxes")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    format = eval(re.search(r'`(Format\("boxes".*?\))`', manual)[1], vars(registry))
    for formats in (registry.FORMATS, registry.READABLE, WRITABLE):
        monkeypatch.setitem(formats, "boxes", format)
    source = random_set(1, 2)
    convert(source, "out", to="boxes")
    assert boxes_of(load("out")) == boxes_of(source.keep_regions(~source.regions.is_crowd))
    assert splits_of(load("out")) == splits_of(source) and not load("out").notes
