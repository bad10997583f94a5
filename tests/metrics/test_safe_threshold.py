from dataclasses import replace

import pytest
from inputs import dataset

import spanbox
from benchmarks.coverage import bursty_coverage, voc_coverage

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
