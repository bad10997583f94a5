import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbox import SpanboxError
from spanbox.io.name_matcher import match_names


@pytest.mark.parametrize(
    ("asked", "offered", "rows"),
    [
        (["night/1", "day/1"], ["x/day/1.png", "x/night/1.png"], [1, 0]),
        (["C:\\old\\A.JPG"], ["a.jpg", "b.jpg"], [0]),
        (["a.jpg"], ["a.png", "a.jpg"], [1]),
        (["a.jpg", "a.png"], ["a.png"], [-1, 0]),
        (["a.jpg"], ["old/a.jpg", "a.jpg"], [1]),
        (["day/1"], ["day/2.png", "night/1.png"], [-1]),
        (["abc", "abc"], ["v_abc.mp4"], [0, 0]),
        (["abc"], ["v_abc.mp4", "abc.mp4"], [1]),
        (["Zoe\u0308"], ["zoë.mp4"], [0]),
        (["a.1"], ["a.2.jpg", "a.jpg"], [-1]),
    ],
)
def test_the_most_specific_name_wins(asked, offered, rows):
    assert match_names(asked, offered, None).tolist() == rows


@pytest.mark.parametrize(
    ("asked", "offered"),
    [
        (["1"], ["day/1.png", "night/1.png"]),
        (["a/1", "b/1"], ["1.png"]),
        (["a"], ["a", "a"]),
        (["a"], ["a.jpg", "a.png"]),
    ],
)
def test_a_tie_is_an_error(asked, offered):
    with pytest.raises(SpanboxError, match="could be"):
        match_names(asked, offered, None)


def test_the_chosen_split_settles_a_tie_but_never_overrules_a_folder():
    offered, val = ["train/1.png", "val/1.png"], np.array([False, True])
    assert [match_names([name], offered, None, val).item() for name in ("1", "train/1")] == [1, 0]


paths = st.lists(st.from_regex(r"([ab]/){0,2}[xyX](\.jpg|\.png)?", fullmatch=True), min_size=1, max_size=6, unique=True)


@given(paths, paths)
def test_the_order_of_the_names_makes_no_difference(asked, offered):
    def pairs(asked, offered):
        try:
            return {
                (name, offered[row])
                for name, row in zip(asked, match_names(asked, offered, None), strict=True)
                if row >= 0
            }
        except SpanboxError:
            return None

    assert pairs(asked, offered) == pairs(asked[::-1], offered[::-1])
    assert pairs(asked, asked[::-1]) == set(zip(asked, asked, strict=True))
