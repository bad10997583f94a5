import pytest
from inputs import FAR, A, dataset

from spanbox import evaluate


def test_mistakes_are_told_apart_and_priced():
    truth = dataset([(0, "a", *A), (1, "a", *A), (2, "a", *A), (3, "a", *A), (4, "b", *A)])
    found = dataset(
        [
            (0, "a", *A, 0.9),
            (0, "a", *A, 0.8),
            (1, "b", *A, 0.7),
            (2, "a", 0, 0, 10, 3, 0.6),
            (3, "b", *FAR, 0.5),
            (4, "b", *A, 0.4),
        ]
    )
    mistakes = evaluate(truth, found, mistakes=True, iou=0.5).mistakes
    assert [(m.false_alarms, m.misses) for m in mistakes.kinds] == [(1, 1), (1, 1), (1, 0), (1, 0), (0, 1)]
    # Before: AP(a) = 1/4 and AP(b) = 1/3. A mended wrong class is a's third detection, and frees b of one.
    assert [m.map_cost for m in mistakes.kinds] == pytest.approx([(1 / 6 + 1 / 6) / 2, 1 / 12, 0, 1 / 12, 1 / 24])
    assert mistakes.confusions == (("a", "b", 1),)
