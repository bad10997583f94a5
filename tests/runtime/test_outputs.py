"""spanbox deletes only what it wrote, and an output is one run's from before the work until it is published."""

import os
import shutil
import signal
from pathlib import Path

import mishaps
import numpy as np
import pytest
from inputs import bars, contents, pets, read_json, write
from parsers import STORED

import spanbox
from spanbox import SpanboxError
from spanbox.data import build, convert
from spanbox.runtime import replacing

CASCADE = STORED / "cascade.safetensors"
TURNED = {"steps": [{"step": "copy", "count": 1}, {"step": "rotate"}]}
FORMATS = ["coco", "voc", "yolo", "tsv", "csv"]


def once(action, at=""):
    """A `progress` that does something when a stage first reports some work."""
    acted = []

    def progress(stage, done, total):
        if stage.startswith(at) and done and not acted:
            acted.append(stage)
            action()

    return progress


def interrupt():
    raise KeyboardInterrupt


def names_here():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("to", FORMATS)
def test_force_stops_at_any_added_or_edited_file_and_at_nothing_else(to):
    source, random = pets(count=3), np.random.default_rng(0)
    convert(source, "out", to=to)
    whole = contents("out")
    assert {*read_json("out/spanbox.json")["files"], "spanbox.json"} == set(whole)
    for name in sorted(set(whole) - {"spanbox.json"}):
        edited = bytearray(whole[name])
        edited[random.integers(len(edited))] ^= 1
        for mine, data in ((name, bytes(edited)), (str(Path(name).with_name(".git") / "HEAD"), b"x")):
            write(f"out/{mine}", data)
            with pytest.raises(SpanboxError, match=f"changed since: '{mine}'. "):
                convert(source, "out", force=True)
            assert contents("out") == whole | {mine: data}
            Path("out", mine).unlink()
            write(f"out/{name}", whole[name])
    Path("out", min(whole)).unlink()
    write("out/.DS_Store", "x"), write("out/images/Thumbs.db", "x"), write("out/images/._p0.jpg", "x")
    convert(source, "out", to=to, force=True)
    assert contents("out") == whole and names_here() == ["out", "pets"]


def test_drawn_pictures_and_the_demo_keep_a_users_file():
    source = pets(count=2)
    spanbox.detect(CASCADE, source, draw="drawn")
    write("drawn/holiday.jpg", "x")
    for call in (
        spanbox.demo,
        lambda folder, force: spanbox.detect(CASCADE, source, "f.csv", draw=folder, force=force),
    ):
        with pytest.raises(SpanboxError, match=r"holiday\.jpg"):
            call("drawn", force=True)
    assert names_here() == ["drawn", "pets"]


def test_links_are_the_users_and_are_never_followed_to_delete():
    source = pets(count=2)
    convert(source, "out")
    shutil.move("out/images", "moved"), Path("out/images").symlink_to("../moved")
    with pytest.raises(SpanboxError, match="changed since: 'images'"):
        convert(source, "out", force=True)
    Path("new.partial").symlink_to("moved")
    with pytest.raises(SpanboxError, match="in the way"):
        convert(source, "new", force=True)
    Path("f.csv").symlink_to("nowhere")
    with pytest.raises(SpanboxError, match="already exists"):
        spanbox.detect(CASCADE, source, "f.csv")
    Path("disk").mkdir(), Path("link").symlink_to("disk")
    convert(source, "link"), convert(source, "link", force=True)
    assert Path("link").is_symlink() and len(contents("disk")) == 4 and len(contents("moved")) == 2


def test_a_folder_never_replaces_a_file():
    with pytest.raises(SpanboxError, match="is a file"):
        convert(pets(count=1), write("out", "mine"), force=True)
    assert Path("out").read_text() == "mine"


@pytest.mark.parametrize("force", [False, True])
def test_a_file_put_in_the_output_during_a_build_stays_and_so_does_the_work(force):
    source = pets(count=4)
    if force:
        convert(source, "out")
    with pytest.raises(SpanboxError, match=r"did not write.*changed during the work"):
        build(source, "out", TURNED, force=force, progress=once(lambda: write("out/notes.txt", "x"), "Writing"))
    made = {path.name: path.stat().st_mtime_ns for path in Path("out.partial/images").iterdir()}
    Path("out/notes.txt").unlink()
    build(source, "out", TURNED, force=force)
    assert len(made) == 4 and made == {path.name: path.stat().st_mtime_ns for path in Path("out/images").iterdir()}


def test_another_runs_finished_folder_is_not_replaced_without_force():
    source = pets(count=2)
    convert(source, "other", to="voc")
    with pytest.raises(SpanboxError, match="already exists"):
        convert(source, "out", progress=once(lambda: shutil.copytree("other", "out"), "Writing"))
    assert contents("out") == contents("other")


def test_a_file_that_appears_during_the_work_stays_and_the_result_is_kept_beside_it():
    source = pets(count=2)
    with pytest.raises(SpanboxError, match="appeared during the work") as refusal:
        spanbox.detect(CASCADE, source, "f.csv", progress=once(lambda: write("f.csv", "mine")))
    spanbox.detect(CASCADE, source, "whole.csv")
    assert Path("f.csv").read_text() == "mine"
    assert Path(str(refusal.value).split()[-1]).read_bytes() == Path("whole.csv").read_bytes()


@pytest.mark.parametrize("stop", ["kill", "Writing images", "Writing labels"])
def test_a_users_file_in_unfinished_work_is_neither_deleted_nor_published(stop):
    source = pets(count=12)
    if stop == "kill":
        assert mishaps.run(["data", "convert", "pets", "-o", "out"], kill_at=20).status == -signal.SIGKILL
    else:
        with pytest.raises(KeyboardInterrupt):
            convert(source, "out", progress=once(interrupt, stop))
    mine = write("out.partial/images/mine.jpg", "x")
    for to in ("coco", "voc"):
        with pytest.raises(SpanboxError, match=r"out\.partial: .*'images/mine\.jpg'"):
            convert(source, "out", to=to, force=True)
    mine.unlink()
    convert(source, "out"), convert(source, "whole")
    assert contents("out") == contents("whole")


def test_a_folder_left_between_two_renames_comes_back_or_goes_if_it_is_ours():
    source = pets(count=2)
    convert(source, "out", to="voc")
    old = contents("out")
    Path("out").rename(".out.replaced")
    with pytest.raises(SpanboxError, match="already exists"):
        convert(source, "out")
    assert contents("out") == old
    shutil.copytree("out", ".out.replaced")
    mine = write(".out.replaced/notes.txt", "x")
    with pytest.raises(SpanboxError, match=r"notes\.txt"):
        convert(source, "out", force=True)
    mine.unlink()
    convert(source, "out", force=True)
    assert names_here() == ["out", "pets"]


WORK = {
    "train": lambda out, **more: spanbox.train("pets", out, detector="cascade", steps=2, **more),
    "detect": lambda out, **more: spanbox.detect(CASCADE, "pets", out, **more),
    "boost": lambda out, **more: spanbox.boost.train("bars.vec", out, rounds=2, **more),
    "pack": lambda out, **more: spanbox.boost.pack("pets", out, positive="cat", **more),
    "convert": lambda out, **more: convert("pets", out, **more),
}


@pytest.fixture(params=WORK)
def work(request):
    pets(count=6)
    spanbox.write_vec("bars.vec", *(part[np.arange(40) * 7 % 40] for part in bars(40)))
    return WORK[request.param]


def test_a_second_run_into_one_output_is_refused(work):
    other = ["data", "convert"] if work is WORK["convert"] else ["detect", str(CASCADE)]
    refusals = []
    work("out.csv", progress=once(lambda: refusals.append(mishaps.run([*other, "pets", "-o", "out.csv", "--force"]))))
    assert refusals[0].status == 2 and "another run is writing it" in refusals[0].err
    assert [name for name in names_here() if name != "out.csv.log.html"] == ["bars.vec", "out.csv", "pets"]


def test_an_output_that_cannot_be_written_is_refused_before_the_work(work, monkeypatch):
    stages = []
    Path("locked").mkdir(0o555)
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "locked")  # root may write anywhere
    for output in ("locked/new/out.csv", "bars.vec/out.csv"):
        with pytest.raises(SpanboxError, match=r"cannot be written: .* is (read-only|a file)"):
            work(output, progress=lambda stage, *_: stages.append(stage))
    assert stages == []


def test_a_failed_run_leaves_no_folder_or_lock():
    with pytest.raises(SpanboxError, match="no class 'fox'"):
        spanbox.boost.pack(pets(count=2), "a/b/out.vec", positive="fox")
    assert names_here() == ["pets"]


@pytest.mark.parametrize("few", [200, 2])
def test_a_folder_is_on_the_disk_before_it_is_published(few, monkeypatch):
    source, flushed = pets(count=3), set()

    def note(inodes):
        if not Path("out").exists():
            flushed.update(inodes)

    monkeypatch.setattr(replacing, "_FEW_FILES", few)
    monkeypatch.setattr(os, "fsync", lambda descriptor: note([os.fstat(descriptor).st_ino]))
    monkeypatch.setattr(os, "sync", lambda: note(path.stat().st_ino for path in Path().rglob("*")))
    convert(source, "out", to="yolo")
    assert {path.stat().st_ino for path in (Path("out"), *Path("out").rglob("*"))} <= flushed
