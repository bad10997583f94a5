import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from inputs import write
from test_docs import blocks, guide_commands
from videos import boxes_in_video, film, frames_by_track, scene

import spanbox
from spanbox import SpanboxError, track
from spanbox.tracking.motion import USUAL_NOISE, Boxes, Chains, smoothed
from spanbox.tracking.options import TrackOptions
from spanbox.tracking.tracker import link_tracks


def crossing(fps, step=1):
    """Two objects cross, and neither is seen for the middle fifth of three seconds."""
    frames = [frame for frame in range(0, 3 * fps + 1, step) if not 1.2 < frame / fps < 1.8]
    rows = [(f, -1, 0, 150 + way * (50 * f / fps - 75), 100 + way) for f in frames for way in (1, -1)]
    return boxes_in_video(rows, fps=fps)


@pytest.mark.parametrize(("fps", "step"), [(2, 1), (10, 1), (30, 1), (30, 6)])
def test_objects_keep_their_tracks_through_a_gap_at_any_rate(fps, step):
    tracks = track(crossing(fps, step))
    assert frames_by_track(tracks) == [list(range(0, 3 * fps + 1, step))] * 2
    first = tracks.regions[tracks.regions.track == 1]
    assert np.allclose(first.low[:, 0], 75 + 50 * first.frame / fps, atol=1)
    assert np.allclose(first.time, first.frame / fps, atol=1e-6)
    assert (tracks.items.sample_rate is None) if step == 1 else tracks.items.sample_rate.tolist() == [5]


def test_the_options_set_the_gap_the_length_and_the_frames():
    assert len(frames_by_track(track(crossing(10), max_gap=0.2))) == 4
    assert len(track(crossing(10), min_length=5)) == 0
    assert frames_by_track(track(crossing(30, 6), every_frame=True)) == [list(range(91))] * 2


@pytest.mark.parametrize("scale", [lambda s: s, lambda s: 100 * s, lambda s: 4 * s - 0.7])
def test_flickers_and_weak_boxes_go_on_any_scale_of_scores(scale):
    rows = [(frame, -1, 0, 10, 10, 0.2 if 8 < frame < 12 else 0.9) for frame in range(20)]
    rows += [(frame, -1, 0, 300, 10, 0.15) for frame in range(20)] + [(5, -1, 0, 200, 200, 0.9)]
    tracks = track(boxes_in_video([(*row[:5], scale(row[5])) for row in rows]))
    assert frames_by_track(tracks) == [list(range(20))] and np.allclose(tracks.regions.low, 10)


@pytest.mark.parametrize("frames", [12, 200])
@pytest.mark.parametrize("scale", [lambda s: s / (1 - s), lambda s: np.log(s / (1 - s)), lambda s: np.exp(20 * s)])
def test_a_few_huge_scores_hide_no_track_and_clutter_makes_none(scale, frames):
    random = np.random.default_rng(0)
    rows = [(f, -1, 0, f, y, 1 - 10 ** -random.uniform(0.5, 5)) for f in range(frames) for y in (0, 100)]
    rows += [(f, -1, 0, *random.uniform(200, 900, 2), random.uniform(0.01, 0.2)) for f in range(frames)]
    tracks = track(boxes_in_video([(*row[:5], scale(row[5])) for row in rows]))
    assert frames_by_track(tracks) == [list(range(frames))] * 2


def test_filled_frames_reach_halfway_to_the_next_searched_one_but_not_past_a_cut_or_an_end():
    detections = boxes_in_video([(frame, -1, 0, 10, 10) for frame in range(0, 41, 5)], frames=[44])
    options = TrackOptions(every_frame=True)
    assert frames_by_track(link_tracks(detections, options, {0: [1.7]})) == [list(range(17)), list(range(18, 44))]
    assert np.allclose((tracks := link_tracks(detections, options)).regions.time, tracks.frame / 10)


def test_a_video_with_only_weak_boxes_has_no_track_unless_the_user_says():
    weak = boxes_in_video([(frame, -1, 0, 10, 10, 0.1) for frame in range(20)])
    assert len(track(weak)) == len(track(weak, min_score=0.11)) == 0 and len(track(weak, min_score=0.1)) == 20


def test_a_track_has_one_class_and_another_class_in_its_place_is_another_track():
    rows = [(frame, -1, frame in (3, 9), 10, 10, 0.9) for frame in range(20)] + [(5, -1, 1, 11, 10, 0.6)]
    tracks = track(boxes_in_video(rows + [(frame, -1, 1, 10, 10, 0.9) for frame in range(24, 44)], "ab"))
    assert frames_by_track(tracks) == [list(range(20)), list(range(24, 44))]
    assert tracks.regions.label.tolist() == [0] * 20 + [1] * 20


def test_a_pan_that_moves_each_box_further_than_its_size_is_followed():
    rows = [(f, -1, 0, 900 + x - 60 * f, y) for f in range(14) for x, y in ((0, 0), (130, 150), (290, 300))]
    assert frames_by_track(track(boxes_in_video(rows, fps=5))) == [list(range(14))] * 3


def test_smoothing_brings_boxes_nearer_to_the_truth():
    jitter = np.random.default_rng(0).normal(0, 2, 90)
    tracks = track(boxes_in_video([(frame, -1, 0, frame + jitter[frame], 0) for frame in range(90)], fps=30))
    assert np.abs(tracks.regions.low[:, 0] - np.arange(90)).mean() < np.abs(jitter).mean() / 2


def test_the_smoother_gives_the_mean_of_its_gaussian_process():
    random, noise = np.random.default_rng(0), USUAL_NOISE
    time, values, doubt = np.sort(random.random(9)), random.random((9, 4)), random.uniform(1, 3, 9)
    zeros = np.zeros(9, int)
    got = smoothed(
        Boxes(values, np.ones((9, 4)), time, zeros, 1 / doubt, zeros, 0.1), Chains(np.arange(9), zeros), noise
    )
    since = time - time[0]
    early, late = np.minimum.outer(since, since), np.maximum.outer(since, since)
    for axis, (jitter, wander, drift, speed) in enumerate(zip(*noise, strict=True)):
        prior = 1e6 + speed * early * late + wander * early + drift * early**2 * (late / 2 - early / 6)
        assert np.allclose(got[:, axis], prior @ np.linalg.solve(prior + np.diag(jitter * doubt), values[:, axis]))


def test_no_track_crosses_a_cut_when_the_video_is_at_hand(command):
    write("det.txt", "".join(f"{frame + 1},-1,11,11,40,40,0.9\n" for frame in range(20)))
    film("clip.mp4", [scene(frame >= 12) for frame in range(20)])
    assert "give --fps or --videos" in command("track", "det.txt", "-o", "a.txt", status=2).err
    command("track", "det.txt", "-o", "a.txt", "--fps", 10)
    assert Path("a.txt").read_text().splitlines() == [f"{n},1,11,11,40,40,0.9,-1,-1,-1" for n in range(1, 21)]
    assert "2 tracks" in command("track", "det.txt", "-o", "b.csv", "--videos", "clip.mp4").out
    tracks = spanbox.load("b.csv")
    assert frames_by_track(tracks) == [list(range(12)), list(range(12, 20))]
    assert tracks.items.size.tolist() == [[320, 180]] and tracks.items.duration.tolist() == [2]
    write("long.txt", "21,-1,11,11,40,40,0.9\n")
    assert "has 20 frames" in command("track", "long.txt", "-o", "c.csv", "--videos", "clip.mp4", status=2).err


def test_a_stated_sample_rate_holds_where_only_the_times_give_the_fps():
    rows = "".join(f"{frame},{frame / 25},5,1,1,41,41\n" for frame in range(0, 41, 10))
    tracks = track(write("d.csv", f"frame,time,sample_rate,x1,y1,x2,y2\n{rows}"))
    assert (tracks.items.sample_rate[0], frames_by_track(tracks)) == (5, [[*range(0, 41, 5)]])


def test_times_alone_give_the_rate_and_a_wrong_one_is_refused():
    rows = "".join(f"v.mp4,{frame},{frame / 25},a,0.9,1,1,41,41\n" for frame in (0, 5, 10, 20, 25))
    tracks = track(write("d.csv", f"video,frame,time,class,score,x1,y1,x2,y2\n{rows}"))
    assert (tracks.items.fps[0], tracks.items.sample_rate[0], frames_by_track(tracks)) == (25, 5, [[*range(0, 26, 5)]])
    with pytest.raises(SpanboxError, match="states 10 frames a second"):
        track(crossing(10), fps=30)
    backwards = crossing(10)
    with pytest.raises(SpanboxError, match="do not rise"):
        track(replace(backwards, regions=replace(backwards.regions, time=9.0 - backwards.frame)))


def test_frames_that_are_ages_apart_are_not_filled():
    with pytest.raises(SpanboxError, match="too few to follow"):
        track(boxes_in_video([(frame * 10**9, -1, 0, 0, 0) for frame in range(4)]), "t.txt")


@pytest.mark.parametrize("rows", [[], [(0, -1, 0, 0, 0)]])
def test_next_to_nothing_gives_no_track(rows):
    assert len(track(boxes_in_video(rows), "t.csv")) == len(spanbox.load("t.csv")) == 0


@pytest.mark.parametrize(("name", "least"), [("mot17", 0.396), ("mot15", 0.585)])
def test_the_defaults_beat_the_live_trackers_by_four_points(name, least, shared, command):
    command("track", shared / name / "gt", "-o", "tracks")
    assert command("eval", shared / name / "gt", "tracks", "--protocol", "mot", "--json").json["hota"] >= least


def test_the_guide_works_word_for_word(command):
    truth = crossing(10)
    identity = np.arange(len(truth)) % 2 + 1
    spanbox.data.convert(replace(truth, regions=replace(truth.regions, score=None, track=identity)), "set", to="mot")
    spanbox.data.convert(truth, "found", to="mot")
    shutil.copytree("set", "sequences"), shutil.copytree("found/v/det", "sequences/v/det")
    for arguments in guide_commands("tracking.md"):
        command(*arguments)
    for block in blocks("tracking.md", "python"):
        exec(block, {})
    scores = command("eval", "sequences", "tracks", "--protocol", "mot", "--json").json
    assert (scores["false_negatives"], scores["id_switches"]) == (0, 0)
