import csv
import json
from pathlib import Path

import pytest
from inputs import coco, coco_case, photo, write

from spanbox import evaluate


def test_each_detection_and_each_miss_has_a_row(command):
    images = {"=a.png": photo(0)}
    coco("in", images, [(1, 1, [0, 0, 10, 10]), (1, 2, [20, 0, 10, 10]), (1, 1, [50, 30, 30, 30], {"iscrowd": 1})])
    boxes = [0, 0, 10, 8], [0, 0, 10, 10], [50, 30, 30, 30]
    write(
        "p.json",
        json.dumps([{"image_id": 1, "category_id": 1, "bbox": b, "score": 1 / (n + 1)} for n, b in enumerate(boxes)]),
    )
    assert "IoU 0.5" in command("eval", "in", "p.json", "--matches", "m.csv").err
    rows = list(csv.DictReader(Path("m.csv").read_text().splitlines()))
    assert [[row[key] for key in ("class", "ymax", "score", "outcome", "iou", "id", "partner")] for row in rows] == [
        ["cat", "8", "1", "true_positive", "0.8", "1", "1"],
        ["cat", "10", "0.5", "false_positive", "", "2", ""],
        ["cat", "60", "0.3333333333333333", "ignored", "1", "3", "3"],
        ["dog", "10", "", "false_negative", "", "2", ""],
    ]
    assert rows[0]["image"] == "images/=a.png" and rows[0]["partner_ymax"] == "10"
    assert "already exists" in command("eval", "in", "p.json", "--matches", "m.csv", status=2).err


@pytest.mark.parametrize("seed", range(3))
def test_partners_and_outcomes_equal_those_of_pycocotools(seed):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    for name, content in zip(("gt.json", "dt.json"), coco_case(seed), strict=True):
        write(name, json.dumps(content))
    ours = evaluate("gt.json", "dt.json", protocol="coco", matches=True).matches
    truth = COCO("gt.json")
    theirs = COCOeval(truth, truth.loadRes("dt.json"), "bbox")
    theirs.evaluate()
    expected, missed = dict.fromkeys(range(1, 501), (None, "ignored")), set()
    for cell in (cell for cell in theirs.evalImgs if cell and cell["aRng"] == [0, 1e10]):
        for id_, partner, ignored in zip(cell["dtIds"], cell["dtMatches"][0], cell["dtIgnore"][0], strict=True):
            expected[id_] = partner or None, "ignored" if ignored else "true_positive" if partner else "false_positive"
        missed |= {
            id_
            for id_, *taken in zip(cell["gtIds"], cell["gtMatches"][0], cell["gtIgnore"], strict=True)
            if not any(taken)
        }
    assert list(zip(ours.partner[:500], ours.outcome[:500], strict=True)) == list(expected.values())
    assert set(ours.id[500:]) == missed and set(ours.outcome[500:]) == {"false_negative"}
