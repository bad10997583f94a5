import naive
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spanbox import Regions
from spanbox.core.iou import best_iou, overlapping_pairs
from spanbox.core.nms import nms

seeds, axes = st.integers(0, 10_000), st.sampled_from([1, 2])


def scattered(seed, axes, count=40):
    random = np.random.default_rng(seed)
    low = random.integers(0, 12, (count, axes))
    high, score = low + random.integers(0, 9, (count, axes)), random.integers(0, 9, count)
    return Regions(random.integers(0, 2, count), random.choice([0, 1, 64], count), low, high, score)


@given(seeds, axes, st.booleans(), st.sampled_from([0, 0.25, 0.5]))
def test_iou_equals_the_plain_loop(seed, axes, same_class, floor):
    a, b = scattered(seed, axes), scattered(seed + 1, axes)
    table = np.array([[naive.iou(p, q) for q in b.corners] for p in a.corners]) * (a.item[:, None] == b.item)
    table *= (a.label[:, None] == b.label) | (not same_class)
    pairs, found = overlapping_pairs(a, b, floor=floor, same_class=same_class), np.zeros_like(table)
    found[pairs.query, pairs.target] = pairs.iou
    assert np.array_equal(found, table * (table >= floor))
    best, iou = best_iou(a, b, same_class=same_class)
    assert np.array_equal(best, np.where(table.any(1), table.argmax(1), -1))
    assert np.array_equal(iou, table.max(1))


def test_iou_has_room_for_any_number_of_pairs():
    same = Regions.from_corners(np.zeros(80), np.zeros(80), np.tile([0, 1], (80, 1)))
    assert len(overlapping_pairs(same, same).iou) == 6400


@given(seeds, axes, st.sampled_from([0, 0.3, 0.9]))
def test_nms_equals_the_plain_loop(seed, axes, limit):
    r, kept = scattered(seed, axes), []
    for row in np.argsort(-r.score, kind="stable"):
        rivals = [k for k in kept if (r.item[k], r.label[k]) == (r.item[row], r.label[row])]
        kept += [row] * all(naive.iou(r.corners[k], r.corners[row]) <= limit for k in rivals)
    assert nms(r, limit).tolist() == kept
