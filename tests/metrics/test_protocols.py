import contextlib
import io
import json

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import FAR, A, B, coco_case, dataset, read_json, write

from spanbox import evaluate
from spanbox.metrics.protocols import PROTOCOLS


@pytest.mark.parametrize("detector", ["yolov2", "yolov3"])
def test_the_voc2007_tables_equal_the_original_evaluators(shared, command, detector):
    voc = shared / "voc2007"
    files = voc / "truth.tsv.gz", voc / f"{detector}.pred.tsv.gz"
    assert command("eval", *files).out.startswith((voc / f"expected/{detector}.table.md").read_text())
    expected = read_json(voc / f"expected/{detector}.table.json")
    for row in command("eval", *files, "--json").json["rows"]:
        wanted = expected[str(row["iou"])]
        assert row["ap"] == pytest.approx(wanted["class_ap"], abs=1e-9)
        assert row["map"] == pytest.approx(wanted["map"], abs=1e-9)
        for point in row["points"]:
            got = {"th": point["threshold"], "prec": point["precision"], "rec": point["recall"]}
            assert got == pytest.approx(wanted["at_precision"][str(point["target"])], abs=1e-9)


@pytest.mark.parametrize("detector", ["yolov2", "yolov3"])
@pytest.mark.parametrize(("protocol", "key"), [("voc", "voc10_all_points"), ("voc07", "voc07_11point")])
def test_voc_meets_its_reference_with_truth_in_another_format(shared, detector, protocol, key):
    voc = shared / "voc2007"
    expected = read_json(voc / f"expected/{detector}.voc.json")
    scores = evaluate(voc / "gt.json.gz", voc / f"{detector}.pred.tsv.gz", protocol=protocol, iou=[0.3, 0.4, 0.5])
    assert [row.map for row in scores.rows] == pytest.approx([expected[i][key]["map"] for i in expected], abs=2e-4)


@pytest.mark.parametrize(
    ("truth", "found", "expected"),
    [
        ("voc2007/gt.json.gz", "voc2007/yolov2.dt.json.gz", "voc2007/expected/yolov2.coco.json"),
        ("voc2007/truth.tsv.gz", "voc2007/yolov2.dt.json.gz", "voc2007/expected/yolov2.coco.json"),
        ("coco100/gt.json", "coco100/simulated.dt.json", "coco100/expected.coco.json"),
    ],
)
def test_coco_meets_its_references(shared, command, truth, found, expected):
    result = command("eval", shared / truth, shared / found, "--protocol", "coco", "--json").json
    assert result["coco"] == pytest.approx(list(read_json(shared / expected)["stats"].values()), abs=1e-9)
    assert result["rows"][0]["points"][0]["safe_threshold"] is None


def test_thumos_and_activitynet_meet_their_references(shared):
    home = shared / "thumos14"
    scores = evaluate(
        home / "raw", home / "scnn.pred.txt.gz", protocol="thumos", iou=0.5, classes=home / "detclasslist.txt"
    )
    assert scores.rows[0].ap == pytest.approx(read_json(home / "expected.scnn.kit.json")["ap"], abs=1e-9)
    assert round(scores.map, 5) == 0.18970
    expected = read_json(home / "expected.stpn.activitynet.json")
    rows = evaluate(home / "stpn.truth.json.gz", home / "stpn.pred.json.gz", iou=expected["iou"]).rows
    for row, wanted in zip(rows, expected["map"], strict=True):
        assert row.map == pytest.approx(wanted, abs=5e-4 if row.iou < 0.3 else 1e-9)


def coco_summary(truth, found):
    return evaluate(write("gt.json", json.dumps(truth)), write("dt.json", json.dumps(found)), protocol="coco").coco


@pytest.mark.parametrize("seed", range(8))
def test_coco_equals_pycocotools(seed):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    ours = coco_summary(*coco_case(seed))
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO("gt.json")
        theirs = COCOeval(truth, truth.loadRes("dt.json"), "bbox")
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert [-1 if value is None else value for value in ours] == pytest.approx(theirs.stats.tolist(), abs=1e-9)


def test_annotation_id_0_string_ids_and_no_results_score_rightly():
    truth, found = coco_case(0)
    usual = coco_summary(truth, found)
    for annotation in truth["annotations"]:
        annotation["id"] -= 1
    for records, key in ((truth["images"], "id"), (truth["annotations"], "image_id"), (found, "image_id")):
        for record in records:
            record[key] = f"{record[key]:04}"
    assert coco_summary(truth, found) == usual
    assert set(coco_summary(truth, [])) == {0.0}


@given(
    st.integers(0, 10_000),
    st.sampled_from(["deteval", "voc", "voc07", "activitynet", "thumos"]),
    st.sampled_from([1, 2]),
)
def test_every_protocol_equals_its_plain_twin(seed, protocol, axes):
    random = np.random.default_rng(seed)

    def rows(count, *score):
        lows = random.integers(0, 4, (count, axes))
        return [
            (
                random.integers(2),
                "abc"[random.integers(3)],
                *low,
                *(low + random.integers(2, 6, axes)),
                *(random.integers(s) for s in score),
            )
            for low in lows
        ]

    truth = dataset(rows(14), items=2, axes=axes, difficult=np.arange(14) > 10)
    found = dataset(rows(40, 12), items=2, axes=axes)
    objects = np.bincount(truth.regions.label[:11], minlength=3)
    for row in evaluate(truth, found, protocol=protocol, iou=[0.25, 0.5], precision=[0.2, 0.5], per_class=True).rows:
        plain = naive.outcomes(truth, found, protocol, row.iou)
        own = {name: [r for r in plain if r[1] == c] for c, name in enumerate("abc") if objects[c]}
        assert row.ap == pytest.approx(
            {n: naive.average_precision(r, objects["abc".index(n)], protocol) for n, r in own.items()}
        )
        for points, part, count in [
            (row.points, plain, 11),
            *((row.class_points[n], own[n], objects["abc".index(n)]) for n in own),
        ]:
            for p in points:
                assert (p.threshold, p.precision, p.recall) == naive.operating_point(part, count, p.target)


def test_a_class_without_detections_counts():
    scores = evaluate(dataset([(0, "a", *A), (0, "b", *B)]), dataset([(0, "a", *A, 0.9)]))
    assert (scores.objects, scores.map, scores.rows[0].points[0].recall) == (2, 0.5, 0.5)


def test_detections_of_a_class_without_truth_are_false_but_leave_map_alone():
    scores = evaluate(dataset([(0, "a", *A)], "a"), dataset([(0, "b", *B, 0.9), (0, "a", *A, 0.8)]), precision=0.4)
    assert (scores.map, scores.rows[0].points[0].precision) == (1, 0.5)


def test_an_unreachable_precision_is_a_dash():
    scores = evaluate(
        dataset([(0, "a", *A)]), dataset([(0, "a", *FAR, 0.9), (0, "a", *A, 0.8)]), precision=0.5, iou=0.5
    )
    assert str(scores).endswith("| 0.5 | 0.5 |   -    |    -     |    -    |")
    assert scores.to_json()["rows"][0]["points"][0]["threshold"] is None


def test_a_class_with_only_difficult_truth_is_left_out():
    truth = dataset([(0, "a", *A), (0, "b", *B)], difficult=[False, True])
    assert evaluate(truth, dataset([(0, "a", *A, 0.5), (0, "b", *B, 0.9), (0, "b", *B, 0.8)])).rows[0].ap == {"a": 1}


def test_size_groups_ignore_empty_classes_and_false_alarms_of_other_sizes():
    truth = dataset([(0, "a", *A), (0, "b", 0, 0, 200, 200)])
    scores = evaluate(truth, dataset([(0, "a", 300, 0, 500, 200, 0.9), (0, "a", *A, 0.5)]), sizes=True)
    assert {name: (table.objects, table.map) for name, table in scores.sizes.items()} == {
        "small": (1, 1),
        "medium": (0, None),
        "large": (1, 0),
    }


def test_the_protocols_steps_are_those_of_their_references():
    assert PROTOCOLS["coco"].ious == tuple(np.linspace(0.5, 0.95, 10))
    assert PROTOCOLS["coco"].recall_points == tuple(np.linspace(0, 1, 101))
    assert PROTOCOLS["voc07"].recall_points == tuple(np.arange(0, 1.1, 0.1))


def test_an_image_with_more_objects_than_coco_counts_is_named():
    rows = [(0, name, 9 * at, 0, 9 * at + 8, 8) for at in range(100) for name in "ab"]
    rows += [(1, "a", 9 * at, 0, 9 * at + 8, 8) for at in range(101)]
    truth, found = dataset(rows), dataset([(*row, 0.9) for row in rows])
    (note,) = evaluate(truth, found, protocol="coco").notes
    assert "more objects of one class than the 100 detections" in str(note) and str(note).endswith(": 1 (1)")
    assert not evaluate(truth, found).notes
