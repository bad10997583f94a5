import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from inputs import read_json, write

from benchmarks.cases import thumos_validation
from spanbox import Regions, SpanboxError, proposals, read_list
from spanbox.proposals.labels import labelled

NORMALIZED, FRAMES = "activitynet/proposals_normalized.txt.gz", "activitynet/proposals_frames.txt.gz"
WINDOWS = "thumos14/windows_val_frames.txt.gz"
LIST = "# 0\n-a b\n100\n1\n1\n3 10 50\n2\n3 0.5000 1.0000 10 30\n0 0.0000 0.0000 60 90\n#7\nv2\n50\n1\n0\n0\n\n"


def without_indices(path):
    data = gzip.decompress(Path(path).read_bytes()) if str(path).endswith(".gz") else Path(path).read_bytes()
    return re.sub(rb"(?m)^# \d+$", b"#", data).replace(b"\n\n", b"\n")


def test_the_normalised_list_converts_to_ssns_own(shared, command):
    arguments = (
        "proposals",
        "convert",
        shared / NORMALIZED,
        "-o",
        "out.txt",
        "--frames",
        shared / "activitynet/frame_counts.csv",
    )
    assert "lacks 21 videos" in command(*arguments, status=2).err
    command(*arguments, "--skip-missing")
    assert without_indices("out.txt") == without_indices(shared / FRAMES)
    assert Path("out.txt").read_text().startswith("# 1\n")


@pytest.mark.parametrize(
    ("name", "oddity"),
    [
        (NORMALIZED, "truths of no length: 14"),
        (FRAMES, "videos without proposals: 1"),
        (WINDOWS, "under another class"),
    ],
)
def test_real_lists_survive_and_pass_the_check(shared, command, name, oddity):
    command("proposals", "convert", shared / name, "-o", "out.txt.gz")
    assert without_indices("out.txt.gz") == without_indices(shared / name)
    assert oddity in command("proposals", "check", shared / name).out


@pytest.mark.parametrize("fps", [25, 29.97, 30000 / 1001, 0.5])
def test_frames_come_back_from_seconds(shared, fps):
    proposals.convert(shared / WINDOWS, "seconds.txt", unit="seconds", fps=fps)
    proposals.convert("seconds.txt", "frames.txt", unit="frames")
    assert without_indices("frames.txt") == without_indices(shared / WINDOWS)


def test_all_three_units():
    proposals.convert(write("f.txt", LIST), "s.txt", unit="seconds", fps=25)
    proposals.convert("s.txt", "n.txt", unit="normalised")
    assert (
        Path("s.txt")
        .read_text()
        .startswith("# 1\n-a b\n4.0000\n25\n1\n3 0.4000 2.0000\n2\n3 0.5000 1.0000 0.4000 1.2000\n")
    )
    assert Path("n.txt").read_text().startswith("# 1\n-a b\n1\n1\n1\n3 0.1000 0.5000\n")
    for name, frames in (("v_-a b.mp4", 7), ("v2", 3)):
        for number in range(frames):
            write(f"rgb/{name}/img_{number}.jpg", ""), write(f"rgb/{name}/flow_{number}.jpg", "")
    proposals.convert("n.txt", "again.txt", frames="rgb")
    assert Path("again.txt").read_text().startswith(f"# 1\n{Path('rgb/v_-a b.mp4').absolute()}\n7\n1\n1\n3 0 3\n")
    with pytest.raises(SpanboxError, match="no frame rate"):
        proposals.convert("f.txt", "x.txt", unit="seconds")


@pytest.mark.parametrize("name", ["l.json", "l.csv"])
def test_lists_go_to_json_and_csv_and_back(shared, name):
    proposals.convert(shared / WINDOWS, name, fps=30)
    proposals.convert(name, "back.txt"), proposals.label(shared / WINDOWS, "labelled.txt")
    back, expected = read_list("back.txt"), read_list("labelled.txt")
    assert back.ids == expected.ids and np.array_equal(back.truths.label, expected.truths.label)
    assert np.array_equal(back.proposals.corners, expected.proposals.corners)
    assert back.proposals.iou == pytest.approx(expected.proposals.iou, abs=1.1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n2\n3 0.5", "\n3\n3 0.5", "line 10: expected row 3 of the 3 proposals"),
        ("\n2\n3 0.5", "\n1\n3 0.5", "line 9: expected no more than the 1 proposals"),
        ("\n2\n3 0.5", "\n2000000000\n3 0.5", "line 10: expected row 3"),
        ("10 30", "10 3O", "line 8: expected the numbers"),
        ("\n100\n", "\nmany\n", "line 3: expected the video's units"),
        ("3 10 50", "3.5 10 50", "line 6: the class"),
        ("1\n0\n0\n\n", "1\n", "cut off"),
    ],
)
def test_damaged_lists_name_the_line(command, old, new, message):
    error = command("proposals", "convert", write("l.txt", LIST.replace(old, new)), "-o", "out.txt", status=2).err
    assert "l.txt" in error and message in error and not Path("out.txt").exists()


def test_a_list_saved_on_windows_reads_the_same():
    (
        proposals.convert(write("a.txt", LIST), "a.out"),
        proposals.convert(write("b.txt", "\ufeff" + LIST.replace("\n", " \r\n")), "b.out"),
    )
    assert Path("a.out").read_bytes() == Path("b.out").read_bytes()


def test_check_names_mmaction2s_dialect_and_stale_labels(command):
    dialect = write("m.txt", "#0\nv\n3000\n30\n1\n0 10.5 50.2\n1\n0 0.5 1.0 10.5 30.4\n")
    assert "mmaction2" in command("proposals", "check", dialect, status=1).out
    assert "mmaction2" in command("proposals", "convert", dialect, "-o", "x", status=2).err
    stale = write("s.txt", LIST.replace("0.5000 1.0000", "0.9000 1.0000"))
    assert "do not fit the truths" in command("proposals", "check", stale, status=1).out
    command("proposals", "label", stale, "-o", "fresh.txt")
    assert "3 0.5000 1.0000 10 30" in Path("fresh.txt").read_text()


def test_the_overlap_is_that_of_the_best_truth():
    truths = Regions.from_corners([0, 0], [1, 2], np.array([[0, 100], [12, 20]]))
    result = labelled(Regions.from_corners([0], [0], np.array([[10, 20]])), truths)
    assert (result.label[0], result.iou[0], result.overlap[0]) == (2, 0.8, 0.8)


def test_sliding_windows_reproduce_the_real_thumos_list(shared):
    proposals.generate(thumos_validation(shared), "out.txt")
    ours, theirs = read_list("out.txt").proposals, read_list(shared / WINDOWS).proposals
    assert len(ours) == 134_294 and np.array_equal(ours.label, theirs.label)
    assert np.abs(ours.iou - theirs.iou).max() < 1.1e-4 and np.abs(ours.overlap - theirs.overlap).max() < 1.1e-4
    assert np.abs(ours.corners - theirs.corners).max() <= 1


def test_generate_reads_thumos_folders_and_names_its_classes(shared, command):
    raw = shared / "thumos14/raw"
    ran = command(
        "proposals", "generate", raw, "--subset", "val", "--frames", raw / "validation_durations.txt", "-o", "l.txt"
    )
    assert "200 videos" in ran.out and "wholly past their video's end, dropped" in ran.err
    assert len(Path("l.txt.classes.txt").read_text().split()) == 20


def test_a_sheet_that_lacks_a_class_does_not_shift_the_others_and_unlabelled_videos_get_proposals():
    sheet, table = (
        write("t.csv", "video,start,end,label\nv.mp4,1,3,walk\n"),
        write("d.csv", "id,frames,fps\nv,100,10\nw,50,10\n"),
    )
    proposals.generate(sheet, "l.txt", durations=table, classes=write("c.txt", "run\nwalk\n"))
    listed = read_list("l.txt")
    assert (listed.ids, listed.truths.label.tolist(), listed.truths.corners.tolist()) == (
        ("v.mp4", "w"),
        [2],
        [[10, 30]],
    )
    assert set(listed.proposals.item) == {0, 1}


@pytest.mark.parametrize(
    ("rows", "unit", "message"),
    [
        ("v,30,90,a\nv,120,280,a", "seconds", "look like frames"),
        ("v,1.5,3,a", "frames", "look like seconds"),
        ("v,1,3,a\nv,4,6,a\nv,7,9,a", "frames", "look like seconds"),
    ],
)
def test_the_wrong_time_unit_is_named(rows, unit, message):
    with pytest.raises(SpanboxError, match=f"video v: .*{message}"):
        proposals.generate(
            write("t.csv", f"video,start,end,label\n{rows}\n"),
            "l.txt",
            durations=write("d.csv", "id,frames,fps\nv,300,30\n"),
            time_unit=unit,
        )


def test_another_tools_proposals_are_labelled_against_a_truth():
    truth = write(
        "t.json",
        json.dumps({"database": {"v": {"duration": 10, "annotations": [{"label": "run", "segment": ["2", "6"]}]}}}),
    )
    theirs = write(
        "p.json",
        json.dumps({"results": {"v_v": [{"segment": [8, 9], "score": 0.1}, {"segment": [2, 4], "score": 0.9}]}}),
    )
    proposals.label(theirs, "l.txt", truth=truth)
    assert Path("l.txt").read_text().endswith("2\n1 0.5000 1.0000 0.2000 0.4000\n0 0.0000 0.0000 0.8000 0.9000\n")
    proposals.label(write("f.txt", "# 1\nv\n200\n1\n0\n1\n0 0 0 40 80\n"), "g.txt", truth=truth)
    assert Path("g.txt").read_text().endswith("1 40 120\n1\n1 0.5000 1.0000 40 80\n")
    assert proposals.recall(theirs, truth=truth).ar_of_all == proposals.recall("g.txt", truth=truth).ar_of_all == 0.1


def test_average_recall_meets_the_official_curve(shared, command):
    result, expected = (
        command("proposals", "recall", shared / NORMALIZED, "--json").json,
        read_json(shared / "activitynet/expected.recall.json"),
    )
    assert result["auc"] == pytest.approx(expected["auc"], abs=0.01)
    assert result["ar"] == pytest.approx(expected["AR"], abs=1e-3)
