import gzip
import inspect
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from inputs import pets, write
from parsers import STORED

import spanbox
from spanbox import cli
from spanbox.cli import boost, data, detectors, proposals, terminal


def commands(app, path=()):
    yield path
    for name in app:
        if not name.startswith("-"):
            yield from commands(app[name], (*path, name))


@pytest.mark.parametrize("path", list(commands(cli.application())), ids=" ".join)
def test_every_help_has_an_example_that_parses(command, path):
    example = re.search(r"Example: spanbox (.*?)\n\n", command(*path, "--help").out, re.DOTALL)[1]
    assert example.split()[: len(path)] == list(path)
    cli.application().parse_args(example.split(), exit_on_error=False)


def test_commands_have_the_defaults_of_their_functions():
    """The commands repeat them, since `--help` must not import the library."""
    renamed = {"preview": spanbox.preview, "show": spanbox.show_model, "eval_": spanbox.boost.evaluate}
    renamed |= {"features": spanbox.extract_features, "study": spanbox.run_study}
    compared = 0
    for group, package in (
        (data, spanbox.data),
        (proposals, spanbox.proposals),
        (boost, spanbox.boost),
        (detectors, spanbox),
    ):
        for ours in (*group.COMMANDS, *([boost.bsip] if group is boost else [])):
            theirs = inspect.signature(renamed.get(ours.__name__) or getattr(package, ours.__name__)).parameters
            for name, option in inspect.signature(ours).parameters.items():
                if name in theirs and name not in ("output", "lengths", "folder", "source"):
                    assert option.default == theirs[name].default, (ours, name)
                    compared += 1
    assert compared > 80


def test_work_that_cannot_count_its_steps_still_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_FIRST_LINE_SECONDS", 0)
    monkeypatch.setattr(terminal, "_LINE_SECONDS", 0.01)
    shown = ""
    with terminal.BAR:
        for wanted in ("Working (", "Sorting: 25% ("):
            for _ in range(1000):
                if wanted in (shown := shown + capsys.readouterr().err):
                    break
                time.sleep(0.01)
            assert wanted in shown
            terminal.BAR("Sorting", 1, 4)


def imported_by(*arguments):
    code = "import os, sys; from spanbox.cli import run; os.register_at_fork(after_in_parent=lambda: print('forked'))"
    code += "; run(sys.argv[1:]); print(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_light_commands_stay_light():
    assert "numpy" not in imported_by("--help")
    write("l.txt", "# 1\nv\n10\n1\n0\n0\n")
    assert not {"numba", "cv2", "scipy"} & imported_by("proposals", "convert", "l.txt", "-o", "o.txt")
    assert Path("o.txt").exists()


def test_scoring_a_large_file_in_its_own_process_decodes_no_pixels(shared):
    write("found.json", gzip.decompress((shared / "voc2007/yolov2.dt.json.gz").read_bytes()))
    imported_by("eval", shared / "voc2007/gt.json.gz", "found.json")  # may compile
    loaded = imported_by("eval", shared / "voc2007/gt.json.gz", "found.json")
    assert "scipy.linalg" not in loaded  # cached kernels load without the compiler
    assert ("forked" in loaded) == (sys.platform == "linux")
    assert "0.8044" in loaded and not {"cv2", "PIL", "torch"} & loaded


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    write("clips/a.mp4", "")
    assert "pip install 'spanbox[torch,video]'" in command("features", "clips", "-o", "out", status=2).err


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("check pets", 2, "use `spanbox data check` or `spanbox proposals check`"),
        ("eval pets pets --iou 0.5 0.75", 2, "lists take commas"),
        ("eval pets pets", 2, "a data set without scores"),
        ("detect pets/labels.json model -o f.json", 2, "does the model come first?"),
        ("detect model clips/a.mp4 -o f.json", 2, "choose from .txt, .csv"),
        ("detect model pets -o f.json --threshold 50", 0, "no score reaches the threshold"),
        ("data build pets -o out --recipe typo.toml", 2, "the fields are degrees"),
        ("data check t.csv --videos clips", 1, "missing videos: 1"),
        ("boost train pets -o m.onnx", 2, "boost export"),
    ],
)
def test_a_usual_slip_is_explained(command, line, status, said):
    pets(count=2), shutil.copy(STORED / "cascade.safetensors", "model")
    write("clips/a.mp4", ""), write("t.csv", "video,start,end,label\nb,0,1,run\n")
    write("typo.toml", 'steps = [{step = "rotate", degree = 8}]')
    ran = command(*line.split(), status=status)
    assert said in ran.out + ran.err
