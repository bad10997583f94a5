"""Safe thresholds and comparisons, checked by simulation."""

from dataclasses import replace

import numpy as np
import pytest
from making import dataset

import spanbox
from benchmarks.coverage import bursty_coverage, voc_coverage
from spanbox.metrics.comparison import resampled
from spanbox.metrics.evaluation import Scoring
from spanbox.study.ranking import rank

BOX = (0, 0, 10, 10)


def test_safe_thresholds_hold_on_voc2007_and_cost_little(shared):
    result = voc_coverage(shared, "yolov2", images=1000, target=0.9, trials=400)
    assert result.given == 1
    assert result.held >= 0.94
    assert result.recall_cost <= 0.04


@pytest.mark.parametrize(("burst", "given"), [(5, 0.9), (20, 0.5)])
def test_safe_thresholds_hold_when_false_alarms_come_in_bursts(burst, given):
    result = bursty_coverage(burst, images=1000, target=0.9, trials=400)
    assert result.given > given
    assert result.held >= 0.94


def test_too_little_data_promises_nothing_and_says_so():
    def perfect(items):
        rows = [(item, "a", *BOX) for item in range(items)]
        return spanbox.evaluate(dataset(rows), dataset([(*row, 0.123456789) for row in rows]), confidence=0.95)

    assert perfect(10).rows[0].points[1].safe_threshold is None
    assert "too little data" in str(perfect(10))
    assert "0.123456789" in str(perfect(200))


def test_spans_get_false_alarms_per_hour():
    truth = dataset([(0, "a", 0, 10)], axes=1, items=2)
    truth = replace(truth, items=replace(truth.items, size=[[900], [900]]))
    found = dataset([(1, "a", 0, 10, 0.9), (0, "a", 0, 10, 0.8)], axes=1)
    assert spanbox.evaluate(truth, found, precision=0.4).rows[0].points[0].false_alarms_per_hour == 2


@pytest.mark.parametrize("protocol", ["deteval", "voc", "coco"])
def test_a_weighted_resample_scores_as_the_repeated_images_do(shared, protocol):
    truth = spanbox.load(shared / "coco100/gt.json")
    found = spanbox.load_detections(shared / "coco100/simulated.dt.json", truth)
    found = replace(found, regions=replace(found.regions, score=np.random.default_rng(0).random(len(found.regions))))
    values = resampled([Scoring(protocol).match(truth, found)], [0.8], 1, seed=5)[1, 0]
    drawn = np.random.default_rng([5, 1]).integers(100, size=100)
    items = spanbox.Items.of(range(100), 2)
    rows = spanbox.evaluate(
        *(replace(d.take_items(drawn), items=items) for d in (truth, found)), protocol=protocol, precision=0.8
    ).rows
    assert values[:, 0] == pytest.approx([row.map for row in rows], abs=1e-12)
    assert values[0, 1] == pytest.approx(rows[0].points[0].recall, abs=1e-12)


def test_compare_tells_a_real_difference_from_none(shared, command):
    voc = shared / "voc2007"
    files = voc / "truth.tsv.gz", voc / "yolov2.pred.tsv.gz", voc / "yolov3.pred.tsv.gz", voc / "yolov2.dt.json.gz"
    worse, same = command("compare", *files, "--resamples", 200, "--json").json["comparisons"]
    assert (worse["outcome"], same["outcome"]) == ("worse", "unclear")
    mean = worse["differences"][0]
    assert mean["low"] < mean["difference"] < mean["high"] < 0
    assert mean["difference"] == pytest.approx(0.7273 - 0.7769, abs=2e-4)


def test_a_study_rarely_calls_seed_luck_real_and_finds_a_true_effect():
    random = np.random.default_rng(0)

    def any_real(effect):
        maps = {
            name: 0.5
            + shift
            + random.normal(0, 0.01, 2)
            + random.normal(0, 0.002, (200, 1)) * (np.arange(200) > 0)[:, None]
            for name, shift in zip("abcd", (effect, 0, 0, 0), strict=True)
        }
        return any(gap.real for gap in rank(maps, 200, 0.95)[1])

    assert np.mean([any_real(0) for _ in range(300)]) <= 0.06
    assert np.mean([any_real(0.12) for _ in range(50)]) >= 0.95
