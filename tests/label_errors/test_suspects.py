from dataclasses import replace

import numpy as np
import pytest
from audited import ERRORS, scene, spoilt
from inputs import dataset, notes_of

from spanbox import Regions, audit
from spanbox.core.arrays import objects
from spanbox.core.iou import best_iou
from spanbox.label_errors.model import Examples, Model, Planting, fit


def kinds_of(result, count):
    return {row["item_number"] - 1: row["kind"] for row in result.records()[:count]}


def with_regions(data, *more):
    return replace(data, regions=Regions.join([data.regions, *more]))


@pytest.mark.parametrize(("items", "classes", "axes"), [(60, 3, 2), (60, 3, 1), (6, 3, 2), (700, 1000, 2), (60, 1, 2)])
def test_each_kind_of_error_comes_first_with_the_fix_that_undoes_it(items, classes, axes):
    truth, detections = scene(items, classes, axes)
    errors = {item: kind for item, kind in ERRORS.items() if classes > 1 or kind != "wrong class"}
    result = audit(spoilt(truth), detections)
    assert kinds_of(result, len(errors)) == errors
    assert {item["id"] for item in result.items[: len(errors)]} == {100 + item for item in errors}
    first = result.suspects[: len(errors)]
    first = first[first.item < 3]
    row, iou = best_iou(Regions.from_corners(first.item, first.label, first.corners), truth.regions, same_class=True)
    assert row.tolist() == (3 * first.item).tolist() and iou.min() > 0.8
    assert (np.diff(result.suspects.chance) <= 0).all() and len(result.items) == items


def test_sound_labels_get_low_chances():
    result = audit(*scene(300), min_chance=0)
    assert result.suspects.chance.max() < 0.2 and result.estimated_errors < 0.005 * 900 < result.suspects.chance.sum()


def test_a_detector_that_guesses_accuses_nobody():
    truth, detections = scene(300)
    result = audit(truth, detections.keep_regions(detections.regions.score < 0.4), min_chance=0)
    assert result.suspects.chance.max() < 0.5 and result.estimated_errors < 0.06 * 900
    assert "the detector finds only 0% of the labels" in notes_of(result)


def test_only_the_order_of_the_scores_counts():
    truth, detections = scene()
    stretched = replace(detections, regions=replace(detections.regions, score=300 * np.log(detections.regions.score)))
    assert audit(spoilt(truth), detections).to_json() == audit(spoilt(truth), stretched).to_json()


@pytest.mark.parametrize("share", [0.03, 0.2])
def test_the_estimate_and_the_chances_follow_the_share_of_errors(share):
    truth, detections = scene(600)
    gone = np.random.default_rng(1).random(len(truth)) < share
    result = audit(truth.keep_regions(~gone), detections, min_chance=0.5)
    assert result.expected["missing"] == pytest.approx(gone.sum(), rel=0.3)
    found = Regions.from_corners(result.suspects.item, result.suspects.label, result.suspects.corners)
    assert (best_iou(found, truth.regions[gone])[1] > 0.5).sum() == len(found) > 0.8 * gone.sum()


def test_crowds_and_difficult_labels_excuse_detections_and_are_never_suspects():
    truth, detections = scene()
    low = [[0, 150, 200, 300], [20, 200, 80, 260], [300, 200, 360, 260], [0, 150, 200, 300]]
    ignored = Regions.from_corners([0, 1, 2, 3], [0, 0, 0, 3], low, crowd=[1, 0, 0, 1], difficult=[0, 1, 1, 0])
    truth = with_regions(replace(truth, classes=(*truth.classes, "DontCare")), ignored)
    extra = Regions.from_corners([0, 1, 3, 4], [0] * 4, [[20, 200, 80, 260]] * 4, score=[0.99] * 4)
    result = audit(truth, with_regions(replace(detections, classes=truth.classes), extra), min_chance=0)
    assert [(row["id"], row["kind"]) for row in result.records() if row["suggested_ymin"] == 200] == [(104, "missing")]
    assert result.suspects.row.max() < 180


def test_a_class_that_an_image_was_not_checked_for_is_not_missing():
    truth, detections = scene()
    lists = objects({"neg_categories": ["c3"] * (item == 1)} for item in range(60))
    truth = replace(truth, items=replace(truth.items, extra=lists), classes=(*truth.classes, "c3"))
    extra = Regions.from_corners([0, 1], [3, 3], [[20, 200, 80, 260]] * 2, score=[0.99] * 2)
    detections = with_regions(replace(detections, items=truth.items, classes=truth.classes), extra)
    records = audit(truth, detections, min_chance=0).records()
    assert [row["id"] for row in records if row["suggested_class"] == "c3"] == [101]


def test_a_class_that_the_detector_does_not_know_is_not_on_nothing():
    truth, detections = scene(300)
    result = audit(truth, detections.keep_regions(detections.regions.label != 2), min_chance=0)
    assert result.suspects.chance.max() < 0.3


def test_an_exact_repeat_is_certain_even_in_the_smallest_set():
    truth = dataset([(0, "a", 0, 0, 9, 9), (0, "a", 0, 0, 9, 9), (0, "a", 5, 5, 5, 9)], items=2)
    result = audit(truth, dataset([(0, "a", 0, 0, 9, 9, 0.5)], items=2))
    assert [(row["kind"], row["chance"], row["label_number"]) for row in result.records()] == [("repeated", 1, 2)]
    assert [item["score"] for item in result.items] == [1, 0]


@pytest.mark.parametrize("seed", range(6))
def test_any_regions_give_chances_and_each_detection_is_suggested_once(seed):
    random, axes = np.random.default_rng(seed), 1 + seed % 2

    def rows(count, *score):
        low = random.integers(0, 30, (count, axes))
        corners = np.hstack([low, low + random.integers(1, 30, (count, axes))]).tolist()
        return [(random.integers(3), "abc"[random.integers(3)], *own, *score) for own in corners]

    truth, detections = (dataset(own, items=4, axes=axes) for own in (rows(1 + 4 * seed), rows(1 + 9 * (seed % 3), 1)))
    result = audit(truth, detections, min_chance=0, seed=seed)
    assert all(0 <= chance <= 1 for chance in (*result.suspects.chance, *result.item_chances))
    taken = result.suspects[np.isin(result.suspects.kind, (0, 2))]
    assert len(np.unique(np.column_stack([taken.item, taken.label, taken.corners]), axis=0)) == len(taken)


def test_the_gradient_is_that_of_the_loss():
    random = np.random.default_rng(0)
    model = Model(3, np.array([0.1, 0.02]), random)
    model.weights += random.normal(0, 0.2, len(model.weights))
    rows, weight = Examples(random.normal(size=(9, 3)), random.normal(size=(9, 2))), random.random(9)
    origin = np.arange(9) % 3

    def loss(step):
        model.weights += step
        odds = model.odds(rows)
        density = np.column_stack([1 + odds @ model.rate, 0.3 * odds])
        model.weights -= step
        return -weight @ np.log(density[np.arange(9), origin] / density.sum(1))

    naive = [(loss(step) - loss(-step)) / 2e-3 for step in np.eye(len(model.weights)) * 1e-3]
    assert model.gradient(rows, np.eye(3)[origin, 1:], weight) == pytest.approx(naive, abs=2e-3)


def test_the_rate_of_a_known_mixture_is_found():
    random = np.random.default_rng(0)

    def examples(values):
        return Examples(np.column_stack([values, np.ones(len(values))]), np.zeros((len(values), 1)))

    real = np.concatenate([random.normal(-2, 1, 9500), random.normal(2, 1, 500)])
    planted = examples(random.normal(2, 1, 3000))
    model = fit(examples(real), Planting(planted, np.zeros(3000, int), np.array([0.3]), np.array([0.01]), 0), random)
    assert model.rate[0] == pytest.approx(0.05, rel=0.25)
