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
from spanbox.cli.parser import CommandParser

GROUPS = ("data", "proposals", "boost")
COMMANDS = {(name,): function for name, function in cli.commands_of(None).items()}
COMMANDS |= {(group, name): function for group in GROUPS for name, function in cli.commands_of(group).items()}


@pytest.mark.parametrize("path", [(), *zip(GROUPS), *COMMANDS], ids=" ".join)
def test_every_help_has_an_example_that_parses(command, path):
    example = re.search(r"Example: spanbox (.*?)\n\n", command(*path, "--help").out)[1].split()
    assert example[: len(path)] == list(path)
    (own,) = (own for own in COMMANDS if example[: len(own)] == list(own))
    positional, keywords = CommandParser(own, COMMANDS[own]).parse(example[len(own) :])
    inspect.signature(COMMANDS[own]).bind(*positional, **keywords)


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_every_documented_option_shows_its_whole_help(command, path):
    shown = "".join(command(*path, "--help").out.split())
    for line in inspect.getdoc(COMMANDS[path]).partition("Args:")[2].splitlines():
        assert "".join(re.sub(r"^ +\w+: ", "", line).split()) in shown


def test_options_stand_anywhere_and_in_pythons_spelling():
    words = "--iou=0.5,0.75 truth a_b --per_class c --seed -3 -- --odd"
    positional, keywords = CommandParser(["compare"], COMMANDS["compare",]).parse(words.split())
    assert list(map(str, positional)) == ["truth", "a_b", "c", "--odd"]
    scoring = {"iou": [0.5, 0.75], "per_class": True}
    assert keywords == {"seed": -3, "scoring": scoring, "detections": {}, "reading": {}}


def test_every_flag_takes_hyphens_and_underscores():
    _, keywords = CommandParser(["bsip"], boost.bsip).parse(["--data-filename=a_b-c", "--num_classifiers", "3"])
    assert keywords == {"data_filename": Path("a_b-c"), "num_classifiers": 3}
    _, keywords = CommandParser(["data", "split"], data.split).parse(["all", "-o", "parts", "--no_near_copies"])
    assert keywords["near_copies"] is False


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
        for ours in (function for function in COMMANDS.values() if function.__module__ == group.__name__):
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
    code = "import sys; from spanbox.cli import run; run(sys.argv[1:]); print(*sys.modules)"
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


def test_scoring_a_large_file_needs_neither_pixels_nor_the_compiler(shared):
    write("found.json", gzip.decompress((shared / "voc2007/yolov2.dt.json.gz").read_bytes()))
    imported_by("eval", shared / "voc2007/gt.json.gz", "found.json")  # may compile
    loaded = imported_by("eval", shared / "voc2007/gt.json.gz", "found.json")
    assert "0.8044" in loaded and not {"cv2", "PIL", "torch", "numba", "scipy"} & loaded


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    write("clips/a.mp4", "")
    assert "pip install 'spanbox[torch,video]'" in command("features", "clips", "-o", "out", status=2).err


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("check pets", 2, "use `spanbox data check` or `spanbox proposals check`"),
        ("eval pets pets --iou 0.5 0.75", 2, "lists take commas"),
        ("evl", 2, "did you mean eval?"),
        ("data splt", 2, "did you mean split?"),
        ("eval pets pets --iuo 0.5", 2, "there is no option --iuo; did you mean --iou?"),
        ("eval pets pets --per", 2, "there is no option --per"),
        ("eval pets pets --iou 0.5 --iou 0.75", 2, "--iou is given twice"),
        ("train pets -o model --mirror --no-mirror", 2, "give only one of --mirror and --no-mirror"),
        ("eval pets pets --iou half", 2, "--iou: takes numbers between commas"),
        ("eval pets", 2, "required: PRED"),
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
