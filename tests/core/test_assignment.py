import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from spanbox.core.assignment import best_pairs, full_assignment


def tables():
    random = np.random.default_rng(0)
    for case in range(400):
        shape = np.sort(random.integers(1, 9, 2))
        gain = random.integers(1, 4, shape) if case % 2 else random.random(shape)
        yield gain * (random.random(shape) < 0.5).astype(float)


def test_a_full_assignment_is_scipys_even_on_ties():
    for gain in tables():
        assert full_assignment(gain).tolist() == linear_sum_assignment(-gain)[1].tolist()


def test_the_best_pairs_are_one_to_one_and_gain_the_most():
    for table in tables():
        for gain in (table, table.T):
            row, column = np.nonzero(gain)
            chosen = best_pairs(row, column, gain[row, column])
            assert len(set(row[chosen])) == len(set(column[chosen])) == len(chosen)
            assert gain[row[chosen], column[chosen]].sum() == pytest.approx(gain[linear_sum_assignment(-gain)].sum())
