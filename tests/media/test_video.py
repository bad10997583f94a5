import numpy as np
import pytest
from inputs import video, write

import spanbox
from spanbox.media.video import frames_at, probe


def test_a_variable_frame_rate_keeps_true_times():
    name = video("v.mp4", [0, 0.04, 0.08, 0.12, 1, 2, 2.04, 2.08])
    assert probe(name).frames == 8 and probe(name).duration == pytest.approx(2.1, abs=0.05)
    shown = [round(frame[-1, -1, 0] / 10) for frame in frames_at(name, np.array([0, 0.05, 0.9, 1.5, 2.05, 9]), 32)]
    assert shown == [0, 1, 3, 4, 6, 7]


def test_a_phone_video_is_turned_upright():
    (frame,) = frames_at(video("v.mp4", [0, 0.04], rotation=-90), np.zeros(1), 32)
    assert frame[1, -2, 0] > 200 > frame[1, 1, 0]  # a clockwise turn takes the top left to the top right


def test_durations_and_frames_come_from_the_videos(shared):
    sheet = write("t.csv", "video,start,end,label\nperson01_jogging_d1_uncomp,0,2,jog\n")
    spanbox.proposals.generate(sheet, "l.txt", videos=shared / "videos")
    listed = spanbox.read_list("l.txt")
    assert (len(listed.ids), listed.units[0], listed.truths.corners.tolist()) == (5, 415, [[0, 50]])


def test_an_unreadable_video_is_named(command):
    write("clips/broken.mp4", "no video")
    sheet = write("t.csv", "video,start,end,label\nbroken,0,2,jog\n")
    assert (
        "broken.mp4: the video cannot be read"
        in command("proposals", "generate", sheet, "--videos", "clips", "-o", "l", status=2).err
    )
    assert "unreadable videos: 1" in command("data", "check", sheet, "--videos", "clips", status=1).out
