import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs import write

from spanbox import Regions, SpanboxError, proposals, read_list
from spanbox.core.iou import best_iou
from spanbox.proposals.actionness import _candidates, actionness, grouped_spans


@given(st.lists(st.booleans(), min_size=1, max_size=80), st.sampled_from([0.125, 0.25, 0.5, 1.0]))
def test_absorbing_runs_equals_the_plain_loop(marked, tolerance):
    marked = np.array(marked)
    spans = _candidates(np.array(marked, float), np.array([0.5]), np.array([tolerance]))
    assert set(map(tuple, spans.tolist())) == naive.absorbed(marked, tolerance)


def test_grouping_comes_within_the_margin_of_ssn(shared):
    arrays, count, ious = np.load(shared / "sequences/gtea_scores.npz"), 0, []
    for name in arrays.files[::2]:
        spans, labels = grouped_spans(actionness(arrays[name])), arrays[name.replace("scores", "labels")]
        edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
        runs = np.column_stack([edges[:-1], edges[1:]])[labels[edges[:-1]] > 0]
        count, ious = (
            count + len(spans),
            [*ious, *best_iou(Regions.from_corners(0 * runs[:, 0], 0 * runs[:, 0], runs), spans)[1]],
        )
    assert count <= 1327 * 1.05 and len(ious) == 391
    assert np.mean(np.array(ious)[:, None] >= np.linspace(0.5, 0.95, 10)) == pytest.approx(0.203, abs=0.01)


def test_generate_groups_scores_and_names_a_video_without_them():
    np.savez("s.npz", v=np.repeat([0.0, 1, 0], [40, 20, 40]))
    proposals.generate(write("t.csv", "video,start,end,label,video_duration\nv,20,30,a,50\n"), "l.txt", scores="s.npz")
    assert read_list("l.txt").proposals.iou[0] == 1
    with pytest.raises(SpanboxError, match="scores are missing for 1 videos: w"):
        proposals.generate(
            write("u.csv", "video,start,end,label,video_duration\nw,20,30,a,50\n"), "m.txt", scores="s.npz"
        )
