from pathlib import Path

import pytest
from inputs import notes_of, write
from parsers import STORED

import spanbox
from spanbox import SpanboxError, load
from spanbox.data import check, convert, merge, split, stats

INFO = "[Sequence]\nname=s\nframeRate=10\nseqLength=5\nimWidth=640\nimHeight=480\n"
TRUTH = "1,1,11,21,30,40,1,1,0.5\n1,2,-4,21,30,40,0,7,1\n3,1,12.5,21,30,40,1,1,1\n"


def sequence(folder="set/s"):
    write(f"{folder}/seqinfo.ini", INFO), write(f"{folder}/det/det.txt", "2,-1,11,21,30,40,-0.25,-1,-1,-1\n")
    return write(f"{folder}/gt/gt.txt", TRUTH)


def facts(data):
    items, regions = data.items, data.regions
    boxes = zip(regions.frame, regions.track, regions.label, regions.is_difficult, regions.extra, strict=True)
    rows = [(frame, track, data.classes[label], *rest) for frame, track, label, *rest in boxes]
    return items.id.tolist(), items.size.tolist(), items.duration.tolist(), regions.corners.tolist(), rows


EXPECTED = (
    ["s"],
    [[640, 480]],
    [0.5],
    [[10, 20, 40, 60], [-5, 20, 25, 60], [11.5, 20, 41.5, 60]],
    [
        (0, 1, "pedestrian", False, {"visibility": 0.5}),
        (0, 2, "static_person", True, {"visibility": 1}),
        (2, 1, "pedestrian", False, {"visibility": 1}),
    ],
)


@pytest.mark.parametrize("path", ["set", "set/s", "set/s/gt/gt.txt", STORED / "mot", STORED / "tracks"])
def test_a_sequence_is_read_by_any_of_its_paths(path):
    sequence()
    assert facts(load(path)) == EXPECTED


def test_a_sequence_comes_back_through_csv_with_its_very_lines():
    sequence()
    convert("set", "table", to="csv"), convert("table", "again", to="mot")
    assert facts(load("table")) == EXPECTED and Path("again/s/gt/gt.txt").read_text() == TRUTH
    convert("set/s/det/det.txt", "found", to="mot")
    assert Path("found/s/det/det.txt").read_text() == Path("set/s/det/det.txt").read_text()
    with pytest.raises(SpanboxError, match="for boxes in videos 'coco'; choose from mot, label-studio, cvat, csv"):
        convert("set", "out", to="coco")


@pytest.mark.parametrize(
    "text",
    [
        "2,7,11,21,30,40,1,-1,-1,-1\n",
        "2, 7, 11, 21, 30, 40, -1, -1, -1, -1\r\n\r\n",
        '"2","7","11","21","30","40"\n',
        "2;7;11,0;21,0;30,0;40;1\n",
        "2.0 7.0 11.0 21.0 30.0 40.0",
        "2.000e+00,7.000e+00,1.1e1,21,30,40,1,\n",
        "2\t7\t11\t21\t30\t40\t1\t4.5\t5.5\t0\n",
    ],
)
def test_lines_are_read_as_other_tools_write_them(text):
    data = load(write("a.txt", text))
    assert (data.frame.tolist(), data.regions.track.tolist(), data.classes) == ([1], [7], ("object",))
    assert data.regions.corners.tolist() == [[10, 20, 40, 60]] and not data.regions.ignored.any()


def test_lines_may_end_in_a_carriage_return():
    write(sequence(), TRUTH.replace("\n", "\r"))
    assert facts(load("set")) == EXPECTED


def test_a_frame_zero_tells_that_frames_count_from_it():
    data = load(write("a.txt", "0,1,1,1,9,9\n1,1,1,1,9,9\n"))
    assert data.frame.tolist() == [0, 1] and "counted from 0" in str(notes_of(data))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2,1,1,,9,9,1,1,1", "expected 9 numbers"),
        ("2,1,x,1,9,9,1,1,1", "expected 9 numbers"),
        ("2.5,1,1,1,9,9,1,1,1", "whole numbers"),
        ("6,1,1,1,9,9,1,1,1", "past the seqLength of 5"),
        ("2,1,1,1,-9,9,1,1,1", "negative width"),
    ],
)
def test_a_bad_line_is_one_fault(line, cause):
    write(sequence(), f"{TRUTH}{line}\n")
    with pytest.raises(SpanboxError, match=f"gt.txt, line 4: .*{cause}"):
        load("set")
    assert facts(load("set", skip_bad=True)) == EXPECTED


def test_own_classes_are_named_beside_the_boxes_and_all_count():
    write("t.csv", "video,frame,track,class,x1,y1,x2,y2\nv,0,1,car,1,1,9,9\nv,0,2,van,2,2,9,9\n")
    convert("t.csv", "out", to="mot")
    data = load("out")
    assert data.classes == ("car", "van") and data.regions.label.tolist() == [0, 1] and not data.regions.ignored.any()


def test_splits_are_read_and_sets_merge():
    sequence("all/train/a"), sequence("all/test/b"), sequence("more/c")
    assert dict(zip(load("all").items.id, load("all").items.split, strict=True)) == {"a": "train", "b": "test"}
    convert("all", "again")
    assert load("again").items.split.tolist() == ["test", "train"]
    merge(["all", "more"], "merged", to="csv")
    assert (stats("merged").items, load("merged").summary) == (3, "3 videos, 9 boxes, 2 classes, 6 tracks")


@pytest.mark.parametrize(
    "text",
    [
        "video,frame,track_id,x1,y1,x2,y2\nt,2,7,1,2,4,6\n",
        "frame;id;bb_left;bb_top;bb_width;bb_height\n2;7;1;2;3;4\n",
        "filename,time (ms),fps,tracker_id,x,y,w,h\nt.mp4,200,10,7,1,2,3,4\n",
    ],
)
def test_a_table_of_boxes_in_a_video_is_known_by_its_columns(text):
    data = load(write("t.csv", text))
    assert (data.frame.tolist(), data.regions.track.tolist()) == ([2], [7])
    assert data.regions.corners.tolist() == [[1, 2, 4, 6]]


@pytest.mark.parametrize(
    ("cells", "tracks"),
    [
        ("car-7,bus,car-7,,7", [1, 2, 1, -1, 3]),
        ("4.0,NaN,-1,04,0", [4, -1, -1, 4, 0]),
        (f"{10**18},{10**18 + 1}", [1, 2]),
    ],
)
def test_tracks_may_have_names(cells, tracks):
    rows = "".join(f"{frame},{cell},1,2,3,4\n" for frame, cell in enumerate(cells.split(",")))
    assert load(write("t.csv", f"frame,track,x,y,w,h\n{rows}")).regions.track.tolist() == tracks


def test_a_track_with_a_comma_for_its_thousand_stays_apart_from_track_1():
    table = write("t.csv", 'frame,track,x,y,w,h\n0,1,1,2,3,4\n0,"1,000",5,6,7,8\n')
    assert load(table).regions.track.tolist() == [1, 2]


def test_a_table_of_images_passes_its_frames_on():
    data = load(write("t.csv", "filename,frame,id,class,x1,y1,x2,y2\na.jpg,2,7,x,1,2,4,6\n"))
    assert not data.in_frames and data.regions.extra.tolist() == [{"frame": 2, "id": 7}]


def test_commands_for_images_refuse_boxes_in_videos():
    sequence()
    for call in (
        lambda: spanbox.train("set", "m", detector="cascade"),
        lambda: spanbox.data.build("set", "out", "rotate10"),
        lambda: spanbox.proposals.generate("set", "l.txt"),
    ):
        with pytest.raises(SpanboxError, match="boxes in the frames of videos"):
            call()


def test_tracks_beside_a_sequence_do_not_become_its_truth_or_another_video():
    sequence()
    spanbox.track("set/s", "set/s/tracks.txt", min_length=0)
    assert facts(load("set/s")) == EXPECTED
    write("found/a.txt", "1,-1,1,1,9,9,0.5\n")
    with pytest.raises(SpanboxError, match="would be read as a part of the input"):
        spanbox.track("found", "found/b.txt", fps=10)


@pytest.mark.parametrize(
    ("text", "frames"),
    [
        ("frame (from 1),x,y,w,h\n1,5,5,9,9\n3,5,5,9,9\n", [0, 2]),
        ("frame (0-based),x,y,w,h\n1,5,5,9,9\n3,5,5,9,9\n", [1, 3]),
        ("frame,time,fps,x,y,w,h\n2,0.1,10,5,5,9,9\n3,0.2,10,5,5,9,9\n", [1, 2]),
        ("frame,time,fps,x,y,w,h\n1,0.1,10,5,5,9,9\n3,0.3,10,5,5,9,9\n", [1, 3]),
        ("frame,frame_count,x,y,w,h\n1,3,5,5,9,9\n3,3,5,5,9,9\n", [0, 2]),
    ],
)
def test_a_table_shows_where_its_frames_start(text, frames):
    data = load(write("boxes.csv", text))
    assert data.frame.tolist() == frames and not data.notes


def test_the_challenge_s_own_header_keeps_its_conventions():
    data = load(write("a.txt", "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n1,4,11,21,30,40,1,-1,-1,-1\n"))
    assert data.frame.tolist() == [0] and data.regions.corners.tolist() == [[10, 20, 40, 60]]


def test_check_finds_a_track_that_is_twice_in_a_frame():
    sequence()
    assert not check("set").faults
    write("set/s/gt/gt.txt", TRUTH + "3,1,99,21,30,40,1,1,1\n")
    assert [(note.count, note.examples) for note in check("set").faults] == [(1, ("s#2",))]


def test_split_keeps_each_sequence_whole():
    for name in "abcd":
        sequence(f"set/{name}")
    split("set", "parts", val=0.25, test=0)
    assert sorted(load("parts").items.split) == ["train"] * 3 + ["val"]
    assert [file.read_text() for file in Path("parts").glob("*/*/gt/gt.txt")] == [TRUTH] * 4
