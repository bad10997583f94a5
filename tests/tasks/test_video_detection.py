import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from inputs import contents, needs, notes_of, photo, write
from parsers import STORED
from PIL import Image
from videos import SquareFinder, film, frames_by_track, square_at

import spanbox
from spanbox import SpanboxError
from spanbox.core.thresholds import Thresholds
from spanbox.detectors import search_log
from spanbox.detectors.search_log import SearchLog
from spanbox.media.footage import open_footage
from spanbox.media.timeline import Timeline
from spanbox.media.video import pictures_at, read_timeline

pytestmark = needs("av")
GLIDE = [square_at(2 * frame) for frame in range(40)]


def test_each_box_has_its_frame_time_and_picture_size():
    found = spanbox.detect(SquareFinder(), film("a.mp4", GLIDE, 20), "found.csv")
    assert found.frame.tolist() == list(range(0, 40, 4))  # and the box that scores next to 0 is gone
    assert np.allclose(found.regions.time, found.frame / 20)
    assert np.allclose(found.regions.low[:, 0], 2 * found.frame, atol=1)
    header, first, *_ = Path("found.csv").read_text().splitlines()
    assert header == "video,frame,time,class,xmin,ymin,xmax,ymax,width,height,fps,frame_count,sample_rate,score"
    assert first == "a,0,0.0,square,0,16,32,48,160,96,20.0,40,5.0,0.9"
    assert sorted(contents(".")) == ["a.mp4", "found.csv"]


@pytest.mark.parametrize(("fps", "rate"), [(25, 5), (25, 10), (30000 / 1001, 5), (24, 0.3), (10, 50), (10, np.inf)])
def test_the_searched_frames_are_those_on_screen_at_each_tick(fps, rate):
    ticks = np.arange(0, 300 / fps - 1e-3, 1 / min(rate, 100))
    assert Timeline.steady(300, fps).sampled(rate).tolist() == sorted({int((tick + 5e-4) * fps) for tick in ticks})


def test_a_variable_rate_and_a_late_start_keep_their_stamps():
    times = np.r_[1 + np.arange(20) / 20, 2 + np.arange(4) / 2]
    found = spanbox.detect(SquareFinder(), film("a.mkv", GLIDE[:24], times=times))
    assert found.frame.tolist() == [0, 4, 8, 12, 16, 20, 21, 22]
    assert np.allclose(found.regions.time, read_timeline("a.mkv").starts[found.frame])
    assert np.allclose(np.diff(found.regions.time), np.diff(times[found.frame]))
    assert np.allclose(found.regions.low[:, 0], 2 * found.frame, atol=1)


@pytest.mark.parametrize(
    ("stored", "size", "box"),
    [
        ({"rotation": 90}, [96, 160], [16, 96, 48, 128]),
        ({"pixel_aspect": 2}, [320, 96], [64, 16, 128, 48]),
        ({"rotation": -90, "pixel_aspect": 2}, [96, 320], [48, 64, 80, 128]),
    ],
)
def test_frames_are_as_a_player_shows_them(stored, size, box):
    found = spanbox.detect(SquareFinder(), film("a.mp4", [square_at(32)] * 2, **stored))
    assert found.items.size.tolist() == [size] and np.allclose(found.regions.corners, [box], atol=1)


def test_decoding_from_a_later_key_frame_gives_the_same_pictures():
    starts = read_timeline(film("a.mp4", GLIDE * 3, 5)).starts
    every = list(pictures_at("a.mp4", starts, (160, 96)))
    assert np.array_equal(list(pictures_at("a.mp4", starts[[70, 71, 119]], (160, 96))), np.array(every)[[70, 71, 119]])


def test_a_folder_accounts_for_empty_and_broken_videos():
    write("clips/broken.mp4", "no video")
    film("clips/a.mp4", GLIDE), film("clips/a.avi", GLIDE[:4]), film("clips/empty.mp4", [square_at(None)] * 4)
    with pytest.raises(SpanboxError, match=r"(?s)--skip-bad.*broken\.mp4"):
        spanbox.detect(SquareFinder(), "clips", "found.csv")
    assert not list(Path().glob("found*"))
    found = spanbox.detect(SquareFinder(), "clips", "found.csv", skip_bad=True)
    assert "broken.mp4" in notes_of(found) and "videos without boxes: 1 (empty.mp4)" in notes_of(found)
    read = spanbox.load("found.csv")
    assert read.items.id.tolist() == ["a.avi", "a.mp4", "empty.mp4"] and read.regions_per_item().tolist() == [2, 20, 0]
    assert read.items.frames.tolist() == [4, 40, 4]
    with pytest.raises(SpanboxError, match="cannot be read"):
        spanbox.detect(SquareFinder(), "clips/broken.mp4", skip_bad=True)


def test_a_video_that_breaks_off_is_left_out_whole(monkeypatch):
    def breaking(path, times, size):
        for time, pixels in zip(times, pictures_at(path, times, size), strict=True):
            if path == "a.mp4" and time >= 3:
                raise SpanboxError("the video cannot be read", path)
            yield pixels

    monkeypatch.setattr("spanbox.media.footage.pictures_at", breaking)
    videos = [film("a.mp4", GLIDE), film("b.mp4", GLIDE[20:])]
    with pytest.raises(SpanboxError, match="--skip-bad"):
        spanbox.detect(SquareFinder(), videos, "found.csv", track=True)
    found = spanbox.detect(SquareFinder(), videos, "found.csv", track=True, skip_bad=True, draw="drawn")
    assert found.items.id.tolist() == ["b"] and frames_by_track(found) == [list(range(0, 20, 2))]
    assert sorted(contents("drawn")) == ["b.mp4", "spanbox.json"]


def test_a_folder_of_pictures_and_videos_says_which_were_searched():
    film("a.mp4", GLIDE[:4]), Image.fromarray(GLIDE[0]).save("poster.png")
    pictures, videos = spanbox.detect(SquareFinder(), "."), spanbox.detect(SquareFinder(), ".", rate=5)
    assert pictures.items.name.tolist() == ["poster.png"] and "with --rate or --track" in notes_of(pictures)
    assert videos.items.name.tolist() == ["a.mp4"] and "not read: 1 (poster.png)" in notes_of(videos)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ("p.png", {"rate": 2}, "--rate.* does not apply to boxes in images"),
        ("p.png", {"track": True}, "--track.* does not apply"),
        (["p.png", "clips/a.mp4"], {}, "mixes pictures and videos"),
        ("clips", {"rate": 0}, "above 0"),
        ("clips", {"max_gap": 1}, "without --track"),
        ("clips", {"track": True, "threshold": 0.5, "min_score": 0.5}, "give one"),
        ("clips", {"draw": "clips/drawn.mp4"}, "would be read as a part of the input"),
        ("clips/a.mp4", {"draw": "clips/a.mp4", "force": True}, "is or contains the input"),
        ("clips", {"output": "out", "draw": "out/drawn"}, "lies in the output folder"),
        ("clips", {"draw": "drawn.avi"}, "writes an .mp4 file"),
    ],
)
def test_what_cannot_be_done_is_refused_before_the_work(data, options, cause):
    Path("clips").mkdir(), film("clips/a.mp4", GLIDE[:2]), photo(0).save("p.png")
    with pytest.raises(SpanboxError, match=cause):
        spanbox.detect(SquareFinder(stop_after=0), data, **options)


def test_a_mot_sequence_is_searched_in_its_frames_and_scores_against_its_truth():
    write("set/s/seqinfo.ini", "[Sequence]\nframeRate=10\nseqLength=20\nimWidth=160\nimHeight=96\n")
    write("set/s/gt/gt.txt", "".join(f"{n + 1},1,{2 * n + 1},17,32,32,1,-1,-1,-1\n" for n in range(20)))
    Path("set/s/img1").mkdir()
    for number in range(20):
        Image.fromarray(GLIDE[number]).save(f"set/s/img1/{number + 1:06}.png")
    for number, source in enumerate(("set", "set/s", "set/s/gt/gt.txt")):
        spanbox.detect(SquareFinder(), source, f"tracks{number}", track=True, rate=10)
        assert spanbox.evaluate("set", f"tracks{number}", protocol="mot").idf1 == 1
    spanbox.detect(SquareFinder(), "set", "half.csv")
    assert spanbox.evaluate("set", spanbox.track("half.csv", videos="set"), protocol="mot").mota == 1
    Path("set/s/img1/000007.png").unlink()
    with pytest.raises(SpanboxError, match="19 pictures are not the sequence's 20 frames"):
        spanbox.detect(SquareFinder(), "set")


def test_a_data_set_gives_its_videos_and_what_their_frames_and_pixels_mean():
    film("a.mp4", GLIDE, 20)
    write("spans.csv", "video,start,end,label\na,0,1,square\n")
    assert spanbox.detect(SquareFinder(), "spans.csv").frame.tolist() == list(range(0, 40, 4))
    header = "video,frame,class,xmin,ymin,xmax,ymax,width,height,fps\n"
    found = spanbox.detect(SquareFinder(), write("boxes.csv", header + "a,0,square,0,8,16,24,80,48,10\n"))
    assert found.frame.tolist() == list(range(0, 20, 2))
    assert np.allclose(found.regions.corners[3], [12, 8, 28, 24], atol=1)
    with pytest.raises(SpanboxError, match="is 160 x 96 as a player shows it"):
        spanbox.detect(SquareFinder(), write("boxes.csv", header + "a,0,square,0,8,16,24,96,160,20\n"))
    write("boxes.csv", header.replace("fps", "fps,frame_count") + "a,0,square,0,8,16,24,80,48,5,40\n")
    with pytest.raises(SpanboxError, match=r"40 frames in 2\.0 s, but its boxes are for 40 in 8\.0 s"):
        spanbox.detect(SquareFinder(), "boxes.csv")


def test_thresholds_judge_whole_tracks_and_no_track_crosses_a_cut():
    film("a.mp4", GLIDE[:20] + [square_at(2 * frame, background=1) for frame in range(20, 40)])
    weak_midway = SquareFinder(lambda x: 0.3 if 10 < x < 22 else 0.7, Thresholds({"square": 0.6}))
    shots = [list(range(0, 20, 2)), list(range(20, 40, 2))]
    tracks = spanbox.detect(weak_midway, "a.mp4", track=True, max_gap=0)
    assert frames_by_track(tracks) == shots and tracks.regions.score[3:6].tolist() == [0.3] * 3
    assert len(spanbox.detect(weak_midway, "a.mp4", threshold="model")) == 17
    for strict in ({"threshold": 0.8}, {"min_score": 0.8}, {"threshold": {"square": None}}):
        assert not len(spanbox.detect(weak_midway, "a.mp4", track=True, **strict))
    assert not len(spanbox.detect(replace(weak_midway, thresholds=Thresholds.of(0.8)), "a.mp4", track=True))


def test_an_interrupted_run_resumes_and_other_settings_need_force(monkeypatch):
    monkeypatch.setenv("SPANBOX_THREADS", "1")
    second_shot = [square_at(2 * frame, background=1) for frame in range(20, 40)]
    videos = [film("a.mp4", GLIDE), film("b.mp4", GLIDE[:20] + second_shot)]
    spanbox.detect(SquareFinder(), videos, "whole.csv", track=True)
    with pytest.raises(KeyboardInterrupt, match="the same command resumes"):
        spanbox.detect(SquareFinder(stop_after=30), videos, "found.csv", track=True)  # just before the cut
    assert not Path("found.csv").exists()
    for model, options in ((SquareFinder(), {"rate": 2}), (SquareFinder(thresholds=Thresholds.of(0.5)), {})):
        with pytest.raises(SpanboxError, match="--force throws it away"):
            spanbox.detect(model, videos, "found.csv", **options)
    shutil.copy("found.csv.partial", "other.csv.partial")
    spanbox.detect(model := SquareFinder(), videos, "found.csv", track=True)
    assert len(model.seen) == 10 and Path("found.csv").read_text() == Path("whole.csv").read_text()
    film("a.mp4", GLIDE[::-1])
    with pytest.raises(SpanboxError, match="--force throws it away"):
        spanbox.detect(SquareFinder(), videos, "other.csv", track=True)
    assert spanbox.detect(SquareFinder(), videos, "other.csv", force=True).regions.low[0, 0] == 78
    assert not list(Path().glob("*.partial"))
    write("mine.csv.partial", "mine")
    with pytest.raises(SpanboxError, match="is in the way"):
        spanbox.detect(SquareFinder(), videos, "mine.csv", force=True)


def test_the_work_is_on_the_disk_before_a_kill(monkeypatch):
    def keep_a_copy(stage, done, total):
        if stage == "Detecting" and done == 12:
            shutil.copy("found.csv.partial", "killed.csv.partial")

    monkeypatch.setattr(search_log, "_SECONDS_APART", -1)
    monkeypatch.setattr(search_log, "_SHARE_OF_TIME", np.inf)
    spanbox.detect(SquareFinder(), film("a.mp4", GLIDE), "found.csv", progress=keep_a_copy)
    spanbox.detect(model := SquareFinder(), "a.mp4", "killed.csv")
    assert len(model.seen) == 8 and Path("killed.csv").read_text() == Path("found.csv").read_text()


def test_stored_unfinished_work_opens():
    log = SearchLog(STORED / "detections.partial", "job")
    assert [changes.tolist() for changes in log.changes(2)] == [[0, 0.5], [0]]
    assert log.regions().frame.tolist() == [0, 5, 0] and log.regions().corners[1].tolist() == [1, 2, 30, 40]


def test_only_a_few_frames_wait_however_long_the_video(monkeypatch):
    def counted(*arguments):
        for number, pixels in enumerate(pictures_at(*arguments)):
            waiting.append(number - len(model.seen))
            yield pixels

    model, waiting = SquareFinder(), []
    monkeypatch.setenv("SPANBOX_THREADS", "2")
    monkeypatch.setattr("spanbox.media.footage.pictures_at", counted)
    spanbox.detect(model, film("a.mp4", GLIDE * 3), rate=10)
    assert len(waiting) == 120 and max(waiting) <= 5


@pytest.mark.parametrize("track", [False, True])
def test_a_drawn_video_has_every_frame_at_its_own_time(track):
    import av

    times = np.r_[np.arange(20) / 20, 1 + np.arange(10) / 10]
    film("a.mp4", [picture[:95, :159] for picture in GLIDE[:24] + [square_at(None)] * 6], times=times)
    found = spanbox.detect(SquareFinder(), "a.mp4", draw="drawn.mp4", track=track)
    with av.open("drawn.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 160, 96)
    drawn, given = read_timeline("drawn.mp4"), open_footage(found.items, 0).timeline
    assert np.allclose([*drawn.starts, drawn.end], [*given.starts, given.end], atol=1e-3)
    rows = np.array(list(pictures_at("drawn.mp4", drawn.starts, (160, 96))), int)[:, 46]  # the box's lower side
    is_red = rows[..., 2] - rows[..., :2].max(2) > 90
    assert np.flatnonzero(is_red.any(1)).tolist() == list(range(24))
    assert abs(is_red[7].argmax() - (14 if track else 8)) <= 2


@pytest.mark.parametrize("name", ["cascade", pytest.param("dense", marks=needs("timm"))])
def test_a_model_finds_in_a_frame_what_it_finds_in_that_picture(name, monkeypatch):
    model = spanbox.load_detector(STORED / f"{name}.safetensors")
    film("a.mp4", [np.asarray(photo(seed, (96, 64) if name == "cascade" else (640, 360))) for seed in range(3)], 5)
    options = {"tile": "off"} if name == "dense" else {}  # a photo of that size would be tiled
    found = spanbox.detect(model, "a.mp4", threshold=0, device="cpu")
    expected = spanbox.detect(model, list(open_footage(found.items, 0).pictures(np.arange(3))), **options).regions
    assert len(found) and found.frame.tolist() == expected.item.tolist()
    assert np.allclose(found.regions.corners, expected.corners, atol=0.05)
    if name == "dense":
        monkeypatch.setattr(type(model), "batch", 2)  # as on a GPU
        batched = spanbox.detect(model, "a.mp4", threshold=0, device="cpu")
        assert batched.frame.tolist() == found.frame.tolist()
        assert np.allclose(batched.regions.score, found.regions.score, atol=1e-3)


@needs("timm")
@pytest.mark.parametrize(("width", "tile", "used"), [(1000, "auto", "off"), (1040, "auto", "auto"), (320, 64, 64)])
def test_a_frame_is_tiled_from_four_times_the_training_size(width, tile, used, monkeypatch):
    model, tiles = spanbox.load_detector(STORED / "dense.safetensors"), []  # it takes its pictures for 256 pixels
    monkeypatch.setattr(type(model), "find", lambda _, pixels, tile: tiles.append(tile) or SquareFinder().find(pixels))
    spanbox.detect(model, film("a.mp4", [square_at(0, size=(width, 64))]), tile=tile, device="cpu")
    assert tiles == [used]


def test_searching_a_video_with_a_cascade_needs_no_pytorch():
    film("a.mp4", [np.asarray(photo(0))] * 4, 5)
    code = "import sys, spanbox; print(len(spanbox.detect(sys.argv[1], 'a.mp4')) > 0, 'torch' in sys.modules)"
    ran = subprocess.run([sys.executable, "-c", code, STORED / "cascade.safetensors"], capture_output=True, text=True)
    assert ran.stdout == "True False\n", ran.stderr


@pytest.mark.parametrize("output", ["a.txt", "tracks"])
def test_a_result_file_has_every_frame_and_scores_as_the_table_does(output):
    video = film("a.mp4", [square_at(2 * frame if 10 <= frame < 35 else None) for frame in range(50)], 25)
    write("a/gt/gt.txt", "".join(f"{n + 1},1,{2 * n + 1},17,32,32,1,-1,-1,-1\n" for n in range(10, 35)))
    (
        spanbox.detect(SquareFinder(), video, output, track=True),
        spanbox.detect(SquareFinder(), video, "a.csv", track=True),
    )
    assert spanbox.load(output).frame.tolist() == list(range(8, 33))
    assert spanbox.evaluate("a", output, protocol="mot").idf1 == 23 / 25
    assert spanbox.exposure(output, fps=25).rows[0].seconds == spanbox.exposure("a.csv").rows[0].seconds == 1


def test_a_result_file_is_refused_for_the_plain_boxes_of_some_frames():
    with pytest.raises(SpanboxError, match="which frames were skipped"):
        spanbox.detect(SquareFinder(stop_after=0), film("a.mp4", GLIDE, 20), "a.txt")
    assert len(spanbox.detect(SquareFinder(), "a.mp4", "a.txt", rate=np.inf)) == 40


@needs("onnxruntime")
def test_an_onnx_file_finds_in_a_video_what_it_finds_in_its_frames():
    video = film("a.mp4", [np.asarray(photo(seed)) for seed in range(3)], 5)
    found = spanbox.detect(STORED / "dense.onnx", video, "found.csv", threshold=0.3)
    frames = list(open_footage(found.items, 0).pictures(np.arange(3)))
    alone = spanbox.detect(STORED / "dense.onnx", frames, threshold=0.3).regions
    assert len(found) and found.frame.tolist() == alone.item.tolist()
    assert np.allclose(found.regions.corners, alone.corners, atol=0.01)
