import errno
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from inputs import contents, pets, write

from spanbox import SpanboxError, load
from spanbox.data import build, convert, renderer


def copies(*steps, count=6, **more):
    return {"steps": [{"step": "copy", "count": count}, *steps], **more}


def test_outputs_never_destroy_what_is_not_ours():
    source = pets(count=2)
    convert(source, "out")
    write("mine/thesis.txt", "x")
    for data, output, force, message in (
        (source, "out", False, "--force"),
        (source, "mine", True, "did not write"),
        (source, "pets/images", True, "contains the input"),
        ("out", "out", True, "contains the input"),
    ):
        with pytest.raises(SpanboxError, match=message):
            convert(data, output, force=force)
    convert(source, "out", to="voc", force=True)
    assert not Path("out/annotations.json").exists() and sorted(p.name for p in Path().iterdir()) == [
        "mine",
        "out",
        "pets",
    ]


def test_a_full_disk_leaves_nothing_finished_and_a_rerun_resumes(monkeypatch):
    source, recipe, real, written = pets(), copies({"step": "rotate"}, count=2), renderer.write_whole, []
    build(source, "whole", recipe)

    def filling(path, *data, room, **options):
        if len(written) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(path)
        real(path, *data, **options)

    monkeypatch.setattr(renderer, "write_whole", lambda *a, **k: filling(*a, room=20, **k))
    with pytest.raises(SpanboxError, match="No space left"):
        build(source, "out", recipe, workers=1)
    assert not Path("out").exists()
    with pytest.raises(SpanboxError, match="has not ended"):
        load("out.partial")
    shutil.copytree("out.partial", "reseeded.partial")
    monkeypatch.setattr(renderer, "write_whole", lambda *a, **k: filling(*a, room=999, **k))
    build(source, "out", recipe)
    assert len(written) == 48 and contents("out") == contents("whole")
    before = contents("reseeded.partial")
    with pytest.raises(SpanboxError, match=r"other settings.*--force throws it away"):
        build(source, "reseeded", recipe, seed=1)
    assert contents("reseeded.partial") == before
    build(source, "reseeded", recipe, seed=1, force=True)
    assert len(written) == 96


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_build_resumes_to_the_same_bytes():
    source = pets(count=40)
    recipe = write("r.toml", 'steps = [{step = "copy", count = 8}, {step = "scale", factor = 6}]')
    arguments = [sys.executable, "-m", "spanbox", "data", "build", source, "-o", "out", "--recipe", recipe]
    with subprocess.Popen(arguments) as process:
        wait_for(lambda: len(list(Path().glob("out.partial/images/*.jpg"))) > 10)
        process.kill()
    assert not Path("out").exists()
    build(source, "out", recipe), build(source, "whole", recipe)
    assert contents("out") == contents("whole")


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(cluster):
    source, recipe, (address, workers) = (
        pets(count=120),
        copies({"step": "rotate"}, {"step": "scale", "factor": 3}),
        cluster,
    )

    def kill_one_midway(stage, done, total):
        if stage == "Writing images" and done == 20:
            workers[0].kill()

    build(source, "there", recipe, cluster=address, progress=kill_one_midway)
    build(source, "here", recipe)
    assert workers[0].poll() is not None and contents("there") == contents("here")
