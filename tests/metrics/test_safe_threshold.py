from dataclasses import replace

import numpy as np
import pytest
from inputs import dataset
from scipy.stats import gamma

import spanbox
from benchmarks.coverage import bursty_coverage, missed_together_coverage, tens_coverage, voc_coverage
from spanbox.metrics.safe_threshold import _running_sums, _upper_bound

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


def test_bursts_of_ten_leave_over_half_of_the_recall():
    result = tens_coverage(1.4, True, 0.9, trials=400)
    assert result.recall >= 0.55 and result.held >= 0.95


def test_a_lucky_top_of_the_curve_promises_nothing_where_scores_tell_nothing():
    assert tens_coverage(0, True, 0.9, trials=200).given <= 0.05


def test_a_recall_holds_when_objects_are_missed_together():
    result = missed_together_coverage(10, images=100, target=0.9, trials=300, population=3000)
    assert result.given == 1 and result.held >= 0.95 and result.recall < 0.97


def test_the_bound_is_fay_and_feuers():
    count, variance, burst = np.array([[0, 0, 1], [5, 5, 1], [60, 600, 10], [400, 900, 4]], float).T
    mean, spread = count + burst, variance + burst**2
    expected = gamma.ppf(0.95, mean**2 / spread, scale=spread / mean)
    assert _upper_bound(count, variance, burst, 1.6449) == pytest.approx(expected, rel=0.01)


def test_the_running_sums_are_those_of_each_prefix():
    random = np.random.default_rng(0)
    item, hit = random.integers(9, size=60), random.random(60) < 0.6
    for end, sums in enumerate(_running_sums(item, hit, 9).T, 1):
        kept, fp = np.bincount(item[:end]), np.bincount(item[:end], ~hit[:end])
        scatter = np.square(fp - kept * fp.sum() / end).sum()
        assert sums == pytest.approx([fp.sum(), scatter, np.count_nonzero(kept), fp.max(), fp @ fp])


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
