import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spanbox.io.numbers import Printed, format_rows, parse_numbers, to_float

words = (
    st.floats().map(repr)
    | st.from_regex(r"-?[0-9]{0,12}\.?[0-9]{1,9}", fullmatch=True)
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
