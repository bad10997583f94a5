import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbox import Dataset, Items, Regions, SpanboxError
from spanbox.core.arrays import by_falling_score
from spanbox.core.outlines import Outlines
from spanbox.core.overlap import best_overlap, overlapping, suppress
from spanbox.formats.numbers import Printed, format_rows, parse_numbers, to_float

seeds, axes = st.integers(0, 10_000), st.sampled_from([1, 2])


def scattered(seed, axes, count=40):
    random = np.random.default_rng(seed)
    low = random.integers(0, 12, (count, axes))
    high, score = low + random.integers(0, 9, (count, axes)), random.integers(0, 9, count)
    return Regions(random.integers(0, 2, count), random.choice([0, 1, 64], count), low, high, score)


@given(seeds, axes, st.booleans(), st.sampled_from([0, 0.25, 0.5]))
def test_overlap_equals_the_plain_loop(seed, axes, same_class, floor):
    a, b = scattered(seed, axes), scattered(seed + 1, axes)
    table = np.array([[naive.iou(p, q) for q in b.corners] for p in a.corners]) * (a.item[:, None] == b.item)
    table *= (a.label[:, None] == b.label) | (not same_class)
    pairs, found = overlapping(a, b, floor=floor, same_class=same_class), np.zeros_like(table)
    found[pairs.query, pairs.target] = pairs.iou
    assert np.array_equal(found, table * (table >= floor))
    best, iou = best_overlap(a, b, same_class=same_class)
    assert np.array_equal(best, np.where(table.any(1), table.argmax(1), -1))
    assert np.array_equal(iou, table.max(1))


def test_overlap_has_room_for_any_number_of_pairs():
    same = Regions.from_corners(np.zeros(80), np.zeros(80), np.tile([0, 1], (80, 1)))
    assert len(overlapping(same, same).iou) == 6400


@given(seeds, axes, st.sampled_from([0, 0.3, 0.9]))
def test_suppression_equals_the_plain_loop(seed, axes, limit):
    r, kept = scattered(seed, axes), []
    for row in np.argsort(-r.score, kind="stable"):
        rivals = [k for k in kept if (r.item[k], r.label[k]) == (r.item[row], r.label[row])]
        kept += [row] * all(naive.iou(r.corners[k], r.corners[row]) <= limit for k in rivals)
    assert suppress(r, limit).tolist() == kept


@given(st.lists(st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0, 1 + 2e-16, 1 + 5e-16])))
def test_ranking_is_a_stable_sort(scores):
    scores = np.array(scores, float)
    assert np.array_equal(by_falling_score(scores), np.argsort(-scores, kind="stable"))


def test_one_mask_slices_every_column_and_joins_fill_the_gaps():
    rings = [[[0, 0, 1, 0, 1, 1]], [], [[2, 2, 3, 2, 3, 3], [5, 5, 6, 5, 6, 6, 5, 6]]]
    outlined = Regions.from_corners(
        [0, 1, 2], [0, 0, 0], np.tile([0, 0, 2, 3], (3, 1)), outline=Outlines.from_lists(rings), area=[1, 2, 3]
    )
    joined = Regions.join([outlined[np.array([2, 0])], Regions.from_corners([5], [0], np.array([[0, 0, 4, 4]]))])
    assert joined.outline.to_lists() == [rings[2], rings[0], []]
    assert joined.area.tolist() == [3, 1, 16]
    with pytest.raises(ValueError, match="read-only"):
        joined.low[0] = 1


def test_no_index_reaches_a_kernel_unchecked():
    with pytest.raises(SpanboxError, match="item is out of range"):
        Dataset(Items.of([1], 1), ("a",), Regions.from_corners([1], [0], np.array([[0, 1]])))


words = (
    st.floats().map(repr)
    | st.from_regex(r"-?\d{0,12}\.?\d{1,9}", fullmatch=True).filter(str.isascii)
    | st.text("0123456789.e-x", min_size=1)
)


@given(st.lists(st.lists(words, max_size=5), min_size=1), st.sampled_from([" ", "\t ", "\r "]))
def test_numbers_are_read_as_float_reads_them(lines, gap):
    parsed = parse_numbers("".join(gap.join(line) + "\n" for line in lines).encode())
    assert np.array_equal(parsed.values, [to_float(word) for line in lines for word in line], equal_nan=True)
    assert parsed.counts.tolist() == list(map(len, lines))


@given(st.lists(st.floats(1e-9, 1e9) | st.integers(-(10**6), 10**6).map(lambda n: n / 20_000), min_size=1))
def test_numbers_are_printed_as_printf_prints_them(values):
    column = np.array(values)
    (text,) = format_rows([Printed(column, 4), Printed(np.arange(len(column)))], np.array([0, len(column)]))
    assert text.decode() == "".join(f"{value:.4f} {row}\n" for row, value in enumerate(values))
