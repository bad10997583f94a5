import gzip
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from making import dataset, needs, pets, read_json, write
from parsers import STORED

import spanbox
from spanbox import cli
from spanbox.cli import boost, data, detectors, proposals, terminal
from spanbox.data.recipes import load_recipe
from spanbox.study.settings import read_study

DOCS = Path(__file__).parents[1] / "docs"


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / name).read_text(), re.DOTALL)


def guide_commands(name):
    lines = [line for block in blocks(name, "sh") for line in block.splitlines() if line.startswith("spanbox ")]
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first") / "demo"
    return folder, str(spanbox.demo(folder))


def test_the_demo_says_where_its_report_is(demo):
    folder, out = demo
    assert "Results on overall objects" in out and f"Report: {folder}/study/report.html" in out
    assert ".partial" not in out and (folder / "study/report.html").is_file()


GUIDES = ["../README.md", "datasets.md", "scoring.md", "classifiers.md", "proposals.md", "study.md", "api.md"]


@pytest.mark.parametrize("guide", [*GUIDES, pytest.param("detectors.md", marks=needs("timm"))])
def test_a_guide_works_word_for_word(guide, demo, command):
    shutil.copytree(demo[0], "demo")
    assert guide_commands(guide) or blocks(guide, "python")
    for arguments in guide_commands(guide):
        command(*arguments)
    for block in blocks(guide, "python"):
        exec(block, {})


def test_the_guides_settings_are_valid():
    (recipe,), (study, own) = blocks("datasets.md", "toml"), blocks("study.md", "toml")
    assert len(load_recipe(write("r.toml", recipe)).steps) == 6
    assert read_study(write("s.toml", study)).detector.name == "dense"
    assert read_study(write("s.toml", study.partition("[detector]")[0] + own)).detector.format == "yolo"


def test_the_reference_has_every_public_name_and_no_link_is_dead():
    reference = (DOCS / "api.md").read_text()
    for package in (spanbox, spanbox.data, spanbox.proposals, spanbox.boost):
        assert [name for name in package.__all__ if not re.search(rf"`(spanbox\.)?{name}\b", reference)] == []
    for page in (*DOCS.glob("*.md"), DOCS.parent / "README.md"):
        for target, heading in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            text = (page.parent / target).read_bytes().lower()
            assert not heading or f"# {heading.replace('-', ' ')}\n".encode() in text


@needs("timm")
def test_the_video_guide_goes_from_files_to_a_score(shared, command):
    rows = ["video,start,end,label,split"]
    for line in (shared / "videos/ranges.txt").read_text().splitlines():
        name, split = line.split()[0], "test" if "person04" in line else "train"
        rows += [
            f"{name}_uncomp,{(int(a) - 1) / 25},{int(b) / 25},{name.split('_')[1]},{split}"
            for a, b in re.findall(r"(\d+)-(\d+)", line)
        ]
    write("actions.csv", "\n".join(rows))
    Path("clips").symlink_to(shared / "videos")
    Path("new.mp4").symlink_to(shared / "videos/person01_jogging_d1_uncomp.avi")
    for arguments in guide_commands("videos.md"):
        command(*arguments)
    # Four clips are too few to know a new person by, but the model must have learnt them.
    command(
        "detect", "actions.safetensors", "actions.csv", "--subset", "train", "--features", "features", "-o", "own.json"
    )
    assert command("eval", "actions.csv", "own.json", "--iou", 0.3, "--json").json["map"] > 0.6
    command("detect", "actions.safetensors", "features", "-o", "all.json")
    assert read_json("found.json")["results"].items() <= read_json("all.json")["results"].items()
    assert list(read_json("found.json")["results"]) == ["person04_boxing_d1_uncomp"]
    assert re.match(r"1\n00:00:0\d,\d{3} --> .*\njogging", Path("new.srt").read_text())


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
    assert compared > 100


def test_a_misspelt_option_is_refused_whatever_the_input():
    one = dataset([(0, "a", 0, 0, 9, 9, 0.5)])
    for call in (
        lambda: spanbox.evaluate(one, one, protocl="coco"),
        lambda: spanbox.data.convert(one, "out", too="yolo"),
        lambda: spanbox.data.stats(one, image="x"),
        lambda: spanbox.train(one, "m", detector="cascade", step=1),
    ):
        with pytest.raises(TypeError, match="unknown options"):
            call()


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
        ("detect model clips/a.mp4 -o f.json", 2, "this model reads images"),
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


def test_a_table_of_detections_names_files_and_scores_as_coco_results_do():
    truth = pets(count=3)
    for name in ("f.csv", "f.json"):
        spanbox.detect(STORED / "cascade.safetensors", truth, name)
    assert Path("f.csv").read_text().splitlines()[1].startswith("images/p0.jpg,")
    assert str(spanbox.evaluate(truth, "f.csv", iou=0.1)) == str(spanbox.evaluate(truth, "f.json", iou=0.1))


def test_a_first_run_says_that_it_compiles_and_survives_a_cache_that_cannot_be_written():
    write("l.txt", "# 1\nv\n10\n1\n1\n1 2 6\n1\n1 1 1 2 6\n")

    def recall(shell=""):
        line = ["sh", "-c", f'{shell} exec "$0" -m spanbox proposals recall l.txt --json', sys.executable]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("kernels").absolute())}
        ran = subprocess.run(line, env=environment, capture_output=True, text=True, check=True)
        assert json.loads(ran.stdout)["ar_of_all"] == 1
        return "Compiling kernels" in ran.stderr

    assert [recall("ulimit -f 0;"), recall(), recall()] == [True, True, False]
