import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from inputs import needs, notes_of, read_json, write
from test_docs import blocks, guide_commands
from videos import SquareFinder, boxes_in_video, film, square_at

import spanbox
from spanbox import Regions, SpanboxError
from spanbox.media.timeline import Timeline
from spanbox.study.demo_data import draw_signs
from spanbox.tracking.screen_time import covered_seconds, union_areas

KNOWN = {"size": [(200, 100)], "frames": [100]}
HEADER = "video,frame,track,class,xmin,ymin,xmax,ymax,width,height,fps,frame_count\n"


def seen(frames, track=1, label=0, x=0, y=0):
    return [(frame, track, label, x, y) for frame in frames]


def test_tracks_at_once_and_boxes_that_overlap_count_once():
    rows = seen(range(10, 30)) + seen(range(20, 40), 2, x=20) + seen(range(60, 70), 3, x=180)
    result = spanbox.exposure(boxes_in_video(rows + seen(range(100), 4, 1), "ab", **KNOWN), "table.csv")
    assert result.spans.regions.corners.tolist() == [[1, 4], [6, 7], [0, 10]]
    assert Path("table.csv").read_text().splitlines() == [
        "video,class,seconds,appearances,mean_share,largest_share",
        "v,b,10.0,1,0.08,0.08",
        "v,a,4.0,2,0.08,0.12",  # a second each at 0.08, 0.12, 0.08 and, half off the screen, 0.04
    ]


@pytest.mark.parametrize("seed", range(5))
def test_areas_and_covered_seconds_equal_counts_on_a_grid(seed):
    random = np.random.default_rng(seed)
    corners = np.sort(random.integers(0, 20, (30, 2, 2)), 1).reshape(-1, 4)
    grids = np.zeros((3, 20, 20), bool)
    for row, (x1, y1, x2, y2) in enumerate(corners):
        grids[row // 10, y1:y2, x1:x2] = True
    assert union_areas(corners * 1.0, np.arange(0, 31, 10)).tolist() == grids.sum((1, 2)).tolist()

    spans = Regions.from_corners(random.integers(0, 2, 30), random.integers(0, 3, 30), corners[:, ::2])
    lines = np.zeros((2, 6, 20), bool)
    for row, (start, end) in enumerate(corners[:, ::2]):
        lines[row // 15, 3 * spans.item[row] + spans.label[row], start:end] = True
    pairs, seconds = covered_seconds(spans[:15], spans[15:], 3)
    found, true = lines[:, pairs]
    assert seconds.tolist() == np.sum([found & true, true & ~found, found & ~true], 2).T.tolist()


@pytest.mark.parametrize(("fps", "rate"), [(25, 1), (25, 5), (25, 7), (25, 20), (30000 / 1001, 5), (60, 60)])
def test_true_boxes_give_spans_that_are_under_one_sampled_frame_out(fps, rate):
    edges = np.cumsum(np.random.default_rng(0).integers(3.5 * fps, 5 * fps, 20))
    edges[0] = 0
    searched = Timeline.steady(edges[-1], fps).sampled(rate)
    frames = searched[np.searchsorted(edges, searched, "right") % 2 == 1]
    detections = boxes_in_video(seen(frames, -1), fps=fps, frames=[edges[-1]], sample_rate=[rate])
    result = spanbox.exposure(detections)
    assert "linked with the defaults" in notes_of(result) and len(result.spans) == 10
    assert np.abs(result.spans.regions.corners.ravel() - edges / fps).max() < 1 / rate - 0.1 / fps
    assert result.spans.regions.high.max() == pytest.approx(edges[-1] / fps)


@needs("av")
def test_spans_end_at_cuts_and_go_by_the_frames_own_stamps():
    shots = [(32, 0), (None, 1), (32, 2), (96, 3), (None, 4)]  # the square is back within --max-gap, and then jumps
    pictures = [square_at(x, background=number) for x, number in shots for _ in range(11)]
    times = np.r_[np.arange(33) / 10, 3.3 + np.arange(22) / 4]
    film("a.mp4", pictures, times=times)
    for rate in (3, 5, 50):
        spanbox.detect(SquareFinder(), "a.mp4", "tracks.csv", rate=rate, track=True, force=True)
        spans = spanbox.exposure("tracks.csv", videos="a.mp4").spans.regions.corners
        assert spans.shape == (2, 2) and np.abs(spans.ravel() - times[[0, 11, 22, 44]]).max() < 1 / rate
    truth = "".join(f"a,{frame},1,square,0,0,9,9,,,,\n" for frame in (*range(11), *range(22, 44)))
    result = spanbox.exposure("tracks.csv", truth=write("truth.csv", HEADER + truth))
    assert result.rows[0].missed_seconds == result.rows[0].false_seconds == 0
    spanbox.detect(SquareFinder(), "a.mp4", "boxes.csv", rate=50)
    assert spanbox.exposure("boxes.csv").spans.regions.low.ravel().tolist() == [0, 2.2]


def test_the_error_against_spans_or_tracks_and_the_score_of_the_spans(command):
    def table(*spans):
        rows = (f"{v},{n},1,{name},0,0,9,9,90,90,10,100\n" for v, name, *ends in spans for n in range(*ends))
        return HEADER + "".join(rows)

    write("tracks.csv", table(("v", "a", 10, 40), ("v", "b", 0, 10), ("w", "a", 0, 5)) + "empty,,,,,,,,90,90,10,100\n")
    write("true.csv", table(("v", "A", 20, 45), ("v", "c", 50, 70), ("other", "A", 0, 5)))
    write("spans.csv", "video,start,end,label\nv.mp4,2,4,a\nv.mp4,3,4.5,a\nv.mp4,5,7,c\nother.mp4,0,0.5,a\n")
    for truth in ("true.csv", "spans.csv"):
        ran = command("exposure", "tracks.csv", "-o", "table.csv", "--truth", truth, "--json", "--force")
        rows = [[row[key] for key in row if "share" not in key] for row in ran.json["rows"]]
        assert rows == [
            ["v", "a", 3, 1, 2.5, 0.5, 0.5, 1],
            ["v", "b", 1, 1, 0, 1, 0, 1],
            ["v", "c", 0, 0, 2, -2, 2, 0],
            ["w", "a", 0.5, 1, None, None, None, None],
            ["empty", "", 0, 0, None, None, None, None],
        ]
        assert (ran.json["missed_seconds"], ran.json["false_seconds"], ran.json["error_seconds"]) == (2.5, 2, -0.5)
        assert "does not list, which have no error: 2 (w, empty)" in ran.err and "left out: 1 (other" in ran.err
    write("same.csv", "video,start,end,label\nv,1,4,a\nv,0,1,b\nw,0,0.5,a\nempty,,,\n")
    for name in ("found.csv", "found.json"):
        command("exposure", "tracks.csv", "--spans", name)
        assert command("eval", "same.csv", name, "--iou", 0.95, "--json").json["map"] == 1
    assert read_json("found.json")["results"]["empty"] == []


def test_a_trackers_file_needs_a_rate_and_has_shares_only_with_a_size():
    write("s.txt", "".join(f"{n},{id_},1,1,9,9,1,-1,-1,-1\n" for n in range(11, 31) for id_ in (1, -1)))
    with pytest.raises(SpanboxError, match="give --fps or --videos"):
        spanbox.exposure("s.txt")
    result = spanbox.exposure("s.txt", fps=20, spans="s.srt")
    assert (result.rows[0].seconds, result.rows[0].mean_share) == (1, None)
    assert "size is unknown" in notes_of(result) and "boxes in no track, left out: 20" in notes_of(result)
    assert Path("s.srt").read_text().startswith("1\n00:00:00,500 --> 00:00:01,500\nobject")
    truth = write("truth.csv", HEADER + "s,10,1,a,0,0,9,9,90,90,10,100\n")
    row = spanbox.exposure("s.txt", truth=truth).rows[0]
    assert (row.name, row.seconds, row.mean_share, row.error_seconds) == ("a", 2, 0.01, 1.9)
    with pytest.raises(SpanboxError, match="states 10 frames a second, but --fps says 20"):
        spanbox.exposure("s.txt", truth=truth, fps=20)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"output": "table.json"}, "is a .csv file"),
        ({"output": "t.csv", "spans": "t.csv"}, "must differ"),
        ({"output": "t.csv", "spans": "spans.doc"}, "unknown extension"),
        ({"output": "t.csv", "spans": "tracks.csv", "force": True}, "is or contains the input"),
        ({"output": "truth.csv", "truth": "truth.csv", "force": True}, "is or contains the input"),
        ({"output": "t.csv", "truth": "truth.csv"}, "none of the tracks' \\('v'\\)"),
        ({"truth": "classes.csv"}, "has the classes 'x', and none"),
    ],
)
def test_what_cannot_be_done_is_refused_and_nothing_is_written(options, cause):
    write("tracks.csv", HEADER + "v,0,1,a,0,0,9,9,90,90,10,100\n")
    write("truth.csv", "video,start,end,label\nw,0,1,a\n"), write("classes.csv", "video,start,end,label\nv,0,1,x\n")
    with pytest.raises(SpanboxError, match=cause):
        spanbox.exposure("tracks.csv", **options)
    assert len(list(Path().iterdir())) == 3


@needs("av")
def test_the_page_has_a_picture_of_each_appearance_and_names_stay_text():
    film("a.mp4", [square_at(x) for x in (32, None, None, None, 96) for _ in range(10)])
    model = SquareFinder()
    model.classes = ("=<b>$\\frac$",)
    spanbox.detect(model, "a.mp4", "tracks.csv", track=True)
    spanbox.exposure("tracks.csv", "table.csv", html="page.html")
    page = Path("page.html").read_text()
    assert page.count("data:image/jpeg") == 2 and page.count("data:image/png") == 1
    assert "=<b>" not in page and "=&lt;b&gt;" in page and "0:00.0 to " in page
    assert Path("table.csv").read_text().splitlines()[1].startswith("a,'=<b>")
    Path("a.mp4").unlink()
    assert "give --videos" in notes_of(spanbox.exposure("tracks.csv", html="page.html", force=True))


def test_videos_without_any_box_have_a_row_and_a_page():
    result = spanbox.exposure(boxes_in_video([], **KNOWN), "table.csv", spans="spans.csv", html="page.html")
    assert Path("table.csv").read_text().splitlines()[1:] == ["v,,0.0,0,,"] and len(result) == 1
    assert "Nothing is on screen" in Path("page.html").read_text()


@needs("av")
def test_the_guide_goes_from_a_video_and_labelled_logos_to_the_table(command):
    signs = draw_signs(Path("signs"), 40)
    spanbox.data.convert(signs, "logos", to="coco")
    shots = signs.take_items(np.arange(4))  # so short a training knows only its own pictures well
    pictures = [cv2.imread(path)[..., ::-1] for path in shots.items.path]
    Path("clips").mkdir()
    film("clips/match.mp4", [np.roll(picture, shift // 4, 1) for picture in pictures for shift in range(15)])
    true = set(zip(shots.regions.item, shots.regions.label, strict=True))
    rows = [f"match,{1.5 * shot},{1.5 * shot + 1.5},{signs.classes[label]}\n" for shot, label in sorted(true)]
    write("true-spans.csv", "video,start,end,label\n" + "".join(rows))
    for arguments in guide_commands("exposure.md"):
        quick = [*arguments[:4], "--detector", "cascade", "--steps", 60]
        command(*(quick if arguments[0] == "train" else arguments))
    for block in blocks("exposure.md", "python"):
        exec(block, {})
    errors = list(csv.DictReader(Path("errors.csv").read_text().splitlines()))
    wrong = sum(float(row["missed_seconds"]) + float(row["false_seconds"]) for row in errors)
    assert wrong < 0.25 * 1.5 * len(rows) and Path("drawn/match.mp4").is_file()


def stamped(heading, times):
    rows = "".join(f"{frame},{time},1,5,5,40,40\n" for frame, time in enumerate(times))
    return write("stamped.csv", f"frame,{heading},id,x,y,w,h\n{rows}")


def test_times_in_milliseconds_are_not_taken_for_seconds():
    with pytest.raises(SpanboxError, match=r"a frame lasts 40 s; name the column `timestamp \(ms\)`"):
        spanbox.exposure(stamped("timestamp", range(0, 2000, 40)))
    assert spanbox.exposure(stamped("timestamp (ms)", range(0, 2000, 40))).total("seconds") == 2
    assert spanbox.exposure(stamped("timestamp (s)", range(0, 2000, 40))).total("seconds") == 2000


def test_times_that_contradict_the_rate_or_stand_still_are_refused():
    with pytest.raises(SpanboxError, match="its times show 25 frames a second, but --fps says 50"):
        spanbox.exposure(stamped("time", np.arange(50) / 25), fps=50)
    with pytest.raises(SpanboxError, match="do not rise"):
        spanbox.exposure(stamped("time", np.arange(70) // 25))


def test_true_tracks_have_no_error_against_themselves():
    write("s/seqinfo.ini", "[Sequence]\nframeRate=10\nseqLength=20\nimWidth=200\nimHeight=100\n")
    lines = [f"{frame},1,1,1,40,40,{int(frame <= 5)},1,1\n{frame},2,99,1,40,40,0,8,1\n" for frame in range(1, 21)]
    result = spanbox.exposure(write("s/gt/gt.txt", "".join(lines)), truth="s")
    assert [(row.name, row.seconds, row.error_seconds) for row in result.rows] == [("pedestrian", 0.5, 0)]


def test_a_stated_sample_rate_holds_where_only_the_times_give_the_fps():
    rows = "".join(f"{frame},{frame / 10},5,{frame},1,1,41,41\n" for frame in range(10, 41, 10))
    (row,) = spanbox.exposure(write("t.csv", f"frame,time,sample_rate,track,x1,y1,x2,y2\n{rows}")).rows
    assert (row.appearances, row.seconds) == (4, pytest.approx(0.8))
