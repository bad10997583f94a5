import json

import numpy as np
import pytest
from inputs import FAR, A, B, dataset, notes_of, read_json, write
from parsers import STORED

import spanbox
from spanbox import SpanboxError, Thresholds, evaluate
from spanbox.io.threshold_file import read_thresholds
from spanbox.metrics.confusion import NOTHING, confusion_counts
from spanbox.metrics.evaluation import match_by_options
from spanbox.metrics.options import ScoreOptions


def cells(axes=2):
    """`a` scores high and `b` low, each above its own false alarms. `c` is rare, `d` never found, `e` absent."""
    here, far = (A, FAR) if axes == 2 else ((0, 10), (50, 60))
    hits = [(n, "a", *here, 0.9 - n / 1000) for n in range(200)] + [(n, "b", *here, 0.3 - n / 1000) for n in range(80)]
    hits += [(n, "c", *here, 0.7) for n in range(3)]
    alarms = [(n, "a", *far, 0.5) for n in range(200)] + [(n, "b", *far, 0.1) for n in range(80)] + [(0, "d", *far, 1)]
    truth = [row[:-1] for row in hits] + [(0, "d", *here)]
    return dataset(truth, "abcde", axes=axes), dataset(hits + alarms, "abcde", axes=axes)


@pytest.mark.parametrize("axes", [1, 2])
def test_saved_thresholds_keep_the_class_that_the_pooled_one_loses(axes):
    assert "nearly loses: 1 (b keeps 0 of 80)" in notes_of(evaluate(*cells(axes)))
    saved = evaluate(*cells(axes), save_thresholds="t.json")
    file = read_json("t.json")
    assert file["thresholds"] == pytest.approx({"a": 0.701, "b": 0.221, "c": 0.7, "d": None, "e": 0.7})
    assert (file["chosen_for"]["target"], file["chosen_for"]["classes"]) == (0.9, ["a", "b"])
    assert read_thresholds("t.json") == saved.thresholds and saved.to_json()["thresholds"] == file["thresholds"]
    for said in ("on this data: 1 (c)", "keeps nothing: 1 (d)", "pooled threshold: 1 (e)"):
        assert said in notes_of(saved)
    confirmed = evaluate(*cells(axes), threshold="t.json")
    counts = confirmed.at_threshold
    assert confirmed.map == saved.map and confirmed.rows == saved.rows
    assert (counts.pooled.true_positives, counts.pooled.false_positives, counts.pooled.false_negatives) == (283, 0, 1)
    assert [own.verdict for own in counts.classes.values()] == ["yes", "yes", "yes (not promised)", "-"]
    assert "held for 2 of 2 classes" in str(confirmed)


def test_a_promise_is_broken_by_other_data_and_not_judged_under_other_rules():
    truth, found = cells()
    chosen = evaluate(truth, found, save_thresholds=True).thresholds
    fewer = truth.keep_regions((truth.regions.label != 1) | (truth.regions.item < 40))
    own = evaluate(fewer, found, threshold=chosen).at_threshold.classes["b"]
    assert (own.precision, own.recall, own.held, own.promised) == (0.5, 1, False, True)
    other = evaluate(truth, found, threshold=chosen, iou=0.7)
    assert other.at_threshold.pooled.held is None and "give --iou 0.5 --protocol deteval" in notes_of(other)


def test_a_class_that_never_reaches_the_precision_gets_its_best_f1():
    found = dataset([(0, "a", *FAR, 0.9), (0, "a", *A, 0.8), (1, "a", *FAR, 0.1)], "a")
    assert evaluate(dataset([(0, "a", *A)], "a", 2), found, save_thresholds=True).thresholds.by_class == {"a": 0.8}


def test_a_recall_gets_the_highest_threshold_and_a_lower_one_that_holds():
    scores = evaluate(*cells(), recall=[0.5, 0.9, 0.999], per_class=True, save_thresholds=True)
    _, point, all_but_none = scores.rows[0].class_recall_points["a"]
    assert (point.threshold, point.recall) == pytest.approx((0.721, 0.9))
    assert 0.93 <= point.safe_recall <= 0.96 and all_but_none.safe_threshold is None
    assert scores.thresholds.by_class["a"] == point.safe_threshold
    assert scores.thresholds.by_class["c"] == scores.rows[0].recall_points[1].safe_threshold  # too rare for its own
    assert scores.rows[0].recall_points[2].threshold is None and "SafeTh@R0.9" in str(scores)


def test_a_dropped_span_frees_its_truth():
    truth = dataset([(0, "a", 0, 10)], axes=1)
    found = dataset([(0, "a", 0, 9, 0.9), (0, "a", 0, 10, 0.1)], axes=1)
    assert evaluate(truth, found, protocol="thumos", threshold=0.9).at_threshold.pooled.precision == 1


def test_the_accumulator_chooses_and_counts():
    scorer = spanbox.Accumulator(["a"])
    scorer.update([{"boxes": [A], "labels": [0]}], [{"boxes": [A, FAR], "labels": [0, 0], "scores": [0.6, 0.2]}])
    assert scorer.thresholds().by_class == {"a": 0.6}
    assert [scorer.result(cut).at_threshold.pooled.precision for cut in (0.2, {"a": 0.6}, 0.7)] == [0.5, 1, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 0.5}', "t.json: no threshold for 'b', 'c', 'd'"),
        ('{"x": 0.5}', "only for 'x'"),
        ('{"a": "high"}', "'a' must be a finite number"),
        ('{"a": true}', "'a' must be a finite number"),
        ("{}", "name no class"),
        ('{"a": 0.5, "*": 0.1, "a": 0.9}', "t.json: names 'a' more than once"),
        ('{"version": 1, "thresholds": {"*": 0.1, "b": null, "\\u0062": 1}}', "names 'b' more than once"),
        ('{"images": []}', "holds no thresholds"),
        ('[{"image_id": 1, "score": 0.5}]', "holds no thresholds"),
        ('{"version": 2, "thresholds": {"a": 1}}', "upgrade spanbox"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(text, message):
    with pytest.raises(SpanboxError, match=message):
        evaluate(*cells(), threshold=write("t.json", text))


def test_numbers_plain_files_and_stored_files_are_thresholds():
    assert read_thresholds("0.25") == read_thresholds(np.float32(0.25)) == Thresholds({"*": 0.25})
    plain = read_thresholds(write("t.json", '{"a": 0.5, "b": null, "z": 1, "*": 0.2}'))
    found = dataset([(0, name, *A, score) for name in "abc" for score in (0.2, 0.5)])
    assert plain.keeps(found.classes, found.regions).tolist() == [False, True, False, False, True, True]
    assert [note.examples for note in plain.notes("abc")] == [("z",), ("b",)]
    stored = read_thresholds(STORED / "thresholds.json")
    assert stored.by_class == {"a": 0.5, "b": None} and str(stored.chosen_for) == "precision 0.9 at IoU 0.5"
    for wrong in ("nan", "0,5"):
        with pytest.raises(SpanboxError, match="number"):
            read_thresholds(wrong)


def test_no_output_replaces_the_thresholds_unasked():
    write("t.json", '{"*": 0.5}')
    for options in ({"save_thresholds": "t.json"}, {"threshold": "t.json", "html": "t.json", "force": True}):
        with pytest.raises(SpanboxError):
            evaluate(*cells(), **options)
    assert read_json("t.json") == {"*": 0.5}


def test_each_object_and_detection_is_confused_once():
    truth = dataset([(0, "a", *A), (0, "b", *B), (1, "c", *A)])
    found = dataset([(0, "a", *A, 1), (0, "c", *A, 1), (0, "a", *B, 1), (0, "a", *B, 0.5)])
    counts = confusion_counts(match_by_options(truth, found, ScoreOptions(iou=0.5)))
    assert counts == {(0, 0): 1, (1, 0): 1, (NOTHING, 0): 1, (NOTHING, 2): 1, (2, NOTHING): 1}


def test_a_large_file_with_empty_boxes_is_scored_by_its_masks(command):
    square = [[0, 0, 10, 0, 10, 10, 0, 10]]
    truth = {
        "images": [{"id": 1, "file_name": "a.png", "width": 20, "height": 20}],
        "categories": [{"id": 1, "name": "x"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10], "segmentation": square}],
    }
    result = {"image_id": 1, "category_id": 1, "bbox": [], "segmentation": square, "score": 0.5}
    write("t.json", json.dumps(truth)), write("p.json", json.dumps([result]) + " " * (2 << 20))
    scores = command("eval", "t.json", "p.json", "--threshold", 0.5, "--json").json
    assert (scores["iou_type"], scores["map"], scores["at_threshold"]["pooled"]["recall"]) == ("segm", 1, 1)


def test_chosen_thresholds_say_what_they_cost():
    truth = dataset([(n, "a", *A) for n in range(2)])
    found = dataset([(0, "a", *A, 0.9), *((0, "a", *FAR, 0.5) for _ in range(6)), (1, "a", *A, 0.1)])
    saved = evaluate(truth, found, recall=0.5, save_thresholds=True)
    assert saved.thresholds.of_class("a") == 0.1 and "precision 0.250 and recall 1.000" in notes_of(saved)


def test_a_rare_class_does_not_keep_every_false_alarm_for_a_modest_recall():
    truth = dataset([(n, "ab"[n >= 100], *A) for n in range(103)], "ab")
    hits = [(n, "a", *A, 0.6) for n in range(100)] + [(100, "b", *A, 0.9), (101, "b", *A, 0.8), (102, "b", *A, 0.01)]
    found = dataset([*hits, *((n, "b", *FAR, 0.02) for n in range(100))], "ab")
    assert evaluate(truth, found, recall=0.5, save_thresholds=True).thresholds.by_class == {"a": 0.6, "b": 0.6}
