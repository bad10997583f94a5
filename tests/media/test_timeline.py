"""Video time is a player's time, and a frame's number is timed by that frame's own stamp."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from inputs import notes_of, write

import spanbox
from spanbox import SpanboxError
from spanbox.media.video import frames_at, probe, read_timeline

STEADY = np.arange(30) / 10
SLOWING = np.concatenate([np.arange(30) / 25, 1.2 + np.arange(30) / 5])
B_FRAMES = {"x264-params": "bframes=2:b-adapt=0:scenecut=0:keyint=10:qp=10"}


def film(name, times, *, sound=None, rate=10, lose=0, title=None, **muxer):
    """H.264 with reordered frames, of which number n has the brightness 4 n. `sound` is its start and end."""
    Path(name).parent.mkdir(exist_ok=True)
    tick = Fraction(1, rate if name.endswith(".avi") else 1000)
    with av.open(name, "w", options=muxer) as container:
        container.metadata.update({"title": title} if title else {})
        picture = container.add_stream("libx264", rate, B_FRAMES, width=64, height=48)
        picture.codec_context.time_base = tick
        packets = []
        if sound:
            audio = container.add_stream("mp2" if name.endswith("ts") else "pcm_s16le", 48000, layout="mono")
            samples = np.zeros((1, round((sound[1] - sound[0]) * 48000)), np.int16)
            frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 48000, round(sound[0] * 48000), Fraction(1, 48000)
            container.mux(audio.encode(frame) + audio.encode())
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 4 * number, np.uint8), "rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            packets += picture.encode(frame)
        container.mux((packets + picture.encode())[lose:])
    return name


def shown(name, times):
    return [round((frame.mean() + 1) / 4) for frame in frames_at(name, np.array(times), 32)]  # YUV darkens a little


def seconds(columns="", values="", span="30,45", **options):
    sheet = write("spans.csv", f"video,start_frame,end_frame,label{columns}\nwalk,{span},wave{values}\n")
    return spanbox.load(sheet, **options or {"videos": "clips"}).regions.corners[0].tolist()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv", "avi"])
@pytest.mark.parametrize("seed", range(3))
def test_each_frame_is_on_screen_from_its_own_time_until_the_next(suffix, seed):
    random = np.random.default_rng(seed)
    times = STEADY if suffix == "avi" else np.append(0, random.choice([0.02, 0.04, 0.1, 0.5], 39).cumsum())
    name = film(f"v.{suffix}", times + (suffix != "avi") * random.choice([0, 7, 3600]))
    starts = read_timeline(name).seconds(np.arange(len(times)))
    assert starts == pytest.approx(times, abs=1e-5)
    assert shown(name, starts) == list(range(len(times)))
    assert shown(name, starts[1:] - 0.001) == list(range(len(times) - 1))


def test_a_bare_stream_without_stamps_runs_at_its_rate():
    name = film("v.h264", np.arange(30) / 25, rate=25)
    assert probe(name) == (30, 1.2) and shown(name, [0, 0.05, 0.5, 1.19]) == [0, 1, 12, 29]


def test_frame_numbers_are_timed_by_their_stamps():
    mean_rate = 60 / probe(film("clips/walk.mp4", SLOWING, rate=25)).duration
    assert seconds() == seconds(durations="clips") == [1.2, 4.2]
    for columns, values in ((",fps", ",25"), (",fps", f",{mean_rate:.2f}"), (",frame_count", ",60")):
        assert seconds(columns, values) == [1.2, 4.2]


def test_detections_in_frames_are_timed_as_the_truth_is():
    film("clips/walk.mp4", SLOWING, rate=25)
    truth = write("truth.csv", "video,start,end,label\nwalk,1.2,4.2,wave\n")
    detections = write("found.csv", "video,start_frame,end_frame,label,score\nwalk,30,45,wave,0.9\n")
    assert spanbox.evaluate(truth, detections, videos="clips", iou=0.99).map == 1


def test_frames_that_were_taken_at_another_rate_go_by_that_rate():
    film("clips/walk.mp4", STEADY)
    assert seconds(",fps", ",20") == seconds(",frame_count", ",60") == [1.5, 2.25]


def test_a_number_past_the_last_frame_stays_past_the_end():
    film("clips/walk.mp4", STEADY)
    assert seconds(span="30,45") == [3, 4.5]


def test_an_unreadable_video_needs_a_stated_rate():
    write("clips/walk.mp4", "no video")
    with pytest.raises(SpanboxError, match=r"walk\.mp4: the video cannot be read"):
        seconds()
    assert seconds(",fps", ",30") == [1, 1.5]
    assert "timed by the stated rate: 1" in notes_of(spanbox.load("spans.csv", videos="clips"))


@pytest.mark.parametrize("suffix", ["mov", "mkv", "mts"])
def test_a_picture_that_starts_after_the_sound_keeps_its_delay(suffix):
    name = film(f"clips/walk.{suffix}", STEADY + 3, sound=(1, 6))
    assert probe(name).duration == pytest.approx(5, abs=0.02)
    assert shown(name, [0, 2.05, 3.05]) == [0, 0, 10]
    assert seconds(span="0,10") == pytest.approx([2, 3], abs=0.02)


def test_sound_that_goes_on_counts_but_its_padding_does_not():
    assert probe(film("long.mkv", STEADY, sound=(0, 8))) == (30, 8)
    assert probe(film("padded.mkv", STEADY, sound=(0, 3.1))) == (30, 3)


def test_a_stream_that_was_cut_between_key_frames_keeps_its_times():
    name = film("cut.ts", STEADY, lose=4)
    assert probe(name) == (20, pytest.approx(2.4))  # the first packet left is that of frame 6
    assert shown(name, [0, 0.45, 1.45]) == [10, 10, 20]
    assert read_timeline(name).starts[0] == pytest.approx(0.4)


@pytest.mark.parametrize("starts", [(0, 0), (500, 2), (0, 5000), (9, 9, 9)])
def test_joined_recordings_follow_one_another(starts):
    name = str(write("joined.ts", b"".join(Path(film("part.ts", STEADY + start)).read_bytes() for start in starts)))
    count = 30 * len(starts)
    assert probe(name) == (count, count / 10)
    assert shown(name, np.arange(count) / 10 + 0.05) == list(range(30)) * len(starts)


@pytest.mark.parametrize(
    ("name", "muxer"),
    [
        ("v.mkv", {}),
        ("v.flv", {}),
        ("v.mp4", {"movflags": "faststart"}),
        ("v.mp4", {"movflags": "frag_keyframe+delay_moov+frag_discont"}),
    ],
)
def test_a_late_start_is_no_cut(name, muxer):
    assert probe(film(name, STEADY + 60, **muxer)) == (30, pytest.approx(3))


@pytest.mark.parametrize("start", [0, 60])
def test_a_cut_is_found_wherever_the_video_starts(start):
    whole = Path(film("v.mkv", np.arange(60) / 5 + start, rate=5)).read_bytes()
    with pytest.raises(SpanboxError, match="cut off"):
        probe(str(write("cut.mkv", whole[: len(whole) * 3 // 4])))


def test_a_title_need_not_be_utf8():
    whole = Path(film("v.avi", STEADY, title="cafe!")).read_bytes()
    assert probe(str(write("latin.avi", whole.replace(b"cafe!", b"caf\xe9!")))) == (30, 3)


def test_lists_count_a_videos_own_frames_in_both_directions():
    duration = probe(film("clips/walk.mp4", SLOWING, rate=25)).duration
    truth = write("truth.csv", "video,start,end,label\nwalk,1.2,4.2,wave\n")
    spanbox.proposals.generate(truth, "l.txt", videos="clips")
    listed = spanbox.read_list("l.txt")
    assert listed.truths.corners.tolist() == [[30, 45]]
    for unit, expected in (("seconds", [1.2, 4.2]), ("normalized", [1.2 / duration, 4.2 / duration])):
        there = spanbox.proposals.in_unit(listed, unit, frames="clips")
        assert there.truths.corners[0] == pytest.approx(expected)
        assert spanbox.proposals.in_unit(there, "frames", frames="clips").truths.corners.tolist() == [[30, 45]]
    exact = write("exact.txt", "# 1\nwalk\n60\n1\n0\n1\n0 0 0 30 45\n")
    assert spanbox.load_detections(
        exact, spanbox.load(truth), videos="clips", durations="clips"
    ).regions.corners.tolist() == [[1.2, 4.2]]
    spanbox.proposals.label(exact, "labelled.txt", truth=truth, videos="clips")
    assert spanbox.read_list("labelled.txt").proposals.iou.tolist() == [1]
