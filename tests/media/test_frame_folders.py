import numpy as np
import pytest
from inputs import video, write

import spanbox
from spanbox import SpanboxError
from spanbox.media.durations import lengths_of, listed_videos


def fill(folder, *patterns, count=6):
    for pattern in patterns:
        for number in range(1, count + 1):
            write(f"{folder}/{pattern.format(number)}", "")


@pytest.mark.parametrize(
    "patterns",
    [
        ["frame_{:05}.png"],
        ["{}.JPG"],
        ["clip1-{:03}-1080p.jpg", "poster.jpg", "notes_{}.txt", "._frame_{}.jpg"],
        ["img_{:05}.jpg", "flow_x_{:05}.jpg", "flow_y_{:05}.jpg", "img_{:05}.txt"],
        ["frame{}.jpg", "frame{}.png", "x_{}.jpg", "y_{}.jpg"],
        ["flow_x_{}.jpg", "flow_y_{}.jpg"],
    ],
)
def test_frames_are_counted_whatever_they_are_called(patterns):
    fill("frames/clip1", *patterns)
    assert lengths_of(["clip1", "absent"], "frames").frames.tolist() == [6, 0]
    assert listed_videos("frames") == ["clip1"]


def test_times_of_day_are_one_series():
    for second in range(50, 130):
        write(f"frames/clip1/12-{second // 60:02}-{second % 60:02}.jpg", "")
    assert lengths_of(["clip1"], "frames").frames.tolist() == [80]


@pytest.mark.parametrize(
    "patterns",
    [["left_{}.png", "depth_{}.png"], ["cam1_{}.png", "cam2_{}.png"], ["{}_cam1.png", "{}_cam2.png"]],
)
def test_several_series_are_refused_by_name(patterns):
    fill("frames/clip1", *patterns)
    with pytest.raises(SpanboxError, match=r"clip1: holds several series of pictures \('6 like .*', '6 like [^']*'\)"):
        lengths_of(["clip1"], "frames")


def test_previews_beside_a_video_are_not_its_frames():
    fill("clips/walk", "preview_{}.jpg")
    video("clips/walk.mp4", np.arange(20) / 25)
    assert lengths_of(["walk"], "clips").frames.tolist() == [20]


def test_proposals_are_generated_from_any_frame_folder():
    fill("frames/clip1", "frame_{:05}.png")
    sheet = write("spans.csv", "video,start,end,label,fps\nclip1,0.5,2,run,2\n")
    spanbox.proposals.generate(sheet, "list.txt", durations="frames")
    listed = spanbox.read_list("list.txt")
    assert listed.units == [6] and listed.truths.corners.tolist() == [[1, 4]]
