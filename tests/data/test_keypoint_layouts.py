from pathlib import Path

import numpy as np
import pytest
from inputs import coco, edit_json, notes_of, photo

from spanbox import SpanboxError, load
from spanbox.data import build, check, convert, merge
from spanbox.data.recipes import load_recipe
from spanbox.data.validation import ready

POINTS = [10, 20, 2, 30, 21, 1, 50, 22, 2]
FLIP = {"step": "flip", "horizontal": 1}


def posed(names, folder="in", name="cat", **about):
    source = coco(
        folder, {f"{folder}.png": photo(len(folder))}, [(1, 1, [5, 5, 60, 40], {"keypoints": POINTS})], {1: name}
    )
    return edit_json(
        source, lambda c: (c["categories"][0].update({"keypoints": names} if names else {}), c.update(about))
    )


def heights(folder):
    """The order in which the source's keypoints come, since a horizontal flip keeps their heights."""
    return (load(folder).regions.keypoints.points[..., 1] - 20).tolist()


@pytest.mark.parametrize(
    ("names", "about", "given", "order"),
    [
        (["left_eye", "nose", "right_eye"], {}, {}, [2, 1, 0]),
        (None, {"flip_idx": [1, 0, 2]}, {}, [1, 0, 2]),
        (["a", "b", "c"], {}, {"flip_idx": [0, 2, 1]}, [0, 2, 1]),
        (["a", "b", "c"], {}, {"flip_idx": {"cat": [0, 2, 1]}}, [0, 2, 1]),
        (["left_eye", "nose", "right_eye"], {}, {"flip_idx": []}, [0, 1, 2]),
    ],
)
def test_a_flip_swaps_left_and_right(names, about, given, order):
    build(posed(names, **about), "out", {"steps": [FLIP | given]})
    assert heights("out") == [order]
    assert load("out").regions.keypoints.points[0, :, 2].tolist() == [POINTS[3 * n + 2] for n in order]


def test_two_flips_swap_nothing():
    build(posed(["left_eye", "nose", "right_eye"]), "out", {"steps": [FLIP, FLIP]})
    assert load("out").regions.keypoints.points.ravel().tolist() == POINTS


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (
            {"step": "flip", "horizontal": 0, "vertical": 1e-9},
            r"those of 'cat' are \('a', 'b', 'c'\).*`flip_idx = \[\]`",
        ),
        (FLIP | {"flip_idx": [1, 0]}, "has 3 keypoints"),
        (FLIP | {"flip_idx": [1, 2, 0]}, "must pair up"),
        (FLIP | {"flip_idx": {"cow": []}}, "names classes 'cow'"),
    ],
)
def test_a_flip_is_refused_where_the_sides_cannot_be_told(step, message):
    with pytest.raises(SpanboxError, match=message):
        build(posed(["a", "b", "c"]), "out", {"steps": [step]})
    assert not list(Path().glob("out*"))


def test_a_plain_flip_is_recorded_as_it_was_so_that_studies_find_their_stages():
    assert repr(load_recipe({"steps": [{"step": "flip"}]}).steps[0]) == "Flip(horizontal=0.5, vertical=0)"


def test_the_mice_keep_their_left_ear_on_the_left(shared):
    def hand(data):
        snout, left, right, _ = data.regions.keypoints.points[..., :2].swapaxes(0, 1)
        return np.sign((left - snout)[:, 0] * (right - snout)[:, 1] - (left - snout)[:, 1] * (right - snout)[:, 0])

    steps = [{"step": "flip", "vertical": 0.5}, {"step": "rotate", "degrees": 90}, {"step": "resize", "longest": 99}]
    build(shared / "mouse/test.json", "out", {"steps": steps})
    assert hand(load("out")).tolist() == hand(load(shared / "mouse/test.json")).tolist()


def test_a_renamed_class_keeps_its_keypoints_names():
    names = ["left_eye", "nose", "right_eye"]
    build(posed(names), "out", {"steps": [{"step": "rename-classes", "names": {"cat": "pet"}}, FLIP]})
    assert load("out").extra["categories"]["pet"]["keypoints"] == names and heights("out") == [[2, 1, 0]]


def test_a_merge_puts_keypoints_in_one_order_or_is_refused():
    first = posed(["a", "b", "c"])
    merge([first, posed(["c", "a", "b"], "second")], "out")
    assert heights("out") == [[0, 1, 2], [1, 2, 0]]
    assert load("out").extra["categories"]["cat"]["keypoints"] == ["a", "b", "c"]
    with pytest.raises(SpanboxError, match="joined as 'cat' have different keypoints"):
        merge([first, posed(["a", "b", "d"], "third")], "other")


def test_one_sets_flip_idx_does_not_come_to_hold_for_anothers_classes():
    merge([posed(None, flip_idx=[1, 0, 2]), posed(["nose", "l_ear", "r_ear"], "second", "dog")], "both")
    build("both", "out", {"steps": [FLIP]})
    assert heights("out") == [[1, 0, 2], [0, 2, 1]]


def test_a_merge_keeps_every_kind_of_shape():
    shapes = [{"segmentation": [[5, 5, 40, 5, 40, 30]]}, {"obb": [10, 5, 40, 10, 38, 22, 8, 17]}]
    shapes.append({"segmentation": {"size": [64, 96], "counts": [70, 4, 6070]}})
    other = coco("other", {"b.png": photo(9)}, [(1, 2, [1, 5, 39, 25], shape) for shape in shapes])
    merge([posed(["a", "b", "c"]), other], "out")
    regions = load("out").regions
    assert [regions.has(name).argmax() for name in ("keypoints", "polygons", "oriented", "masks")] == [0, 1, 2, 3]


def test_keypoints_on_a_line_are_no_fault_but_no_box_to_train_on():
    line, bare = (1, 1, [10, 20, 40, 0], {"keypoints": [10, 20, 2, 50, 20, 2]}), (1, 1, [10, 30, 40, 0])
    source = coco("in", {"a.png": photo(0)}, [line, bare])
    assert "no size, dropped: 1 " in notes_of(convert(source, "out")) and len(load("out").regions) == 1
    assert "no size" not in notes_of(check("out"))
    assert (len(ready(load("out")).regions), len(ready(load("out"), points=True).regions)) == (0, 1)


def test_shapes_that_share_a_box_are_not_repeats():
    rising, falling = ({"segmentation": [[5, y, 40, 35 - y, 40, 20]]} for y in (5, 30))
    source = coco("in", {"a.png": photo(0)}, [(1, 1, [5, 5, 35, 25], shape) for shape in (rising, falling, rising)])
    build(source, "out", {"steps": [{"step": "drop-repeated-boxes"}]})
    assert load("out").regions.id.tolist() == [1, 2]
