import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from making import needs, read_json, write

from spanbox import cli

DOCS = Path(__file__).parents[1] / "docs"


def guide_commands(name):
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / name).read_text(), re.DOTALL)
    return [
        shlex.split(line, comments=True)[1:]
        for block in blocks
        for line in block.splitlines()
        if line.startswith("spanbox ")
    ]


def test_the_demo_runs_and_the_guides_work_on_its_data(command):
    out = command("demo").out
    assert "Results on overall objects" in out and "Report: demo/study/report.html" in out and ".partial" not in out
    assert Path("demo/study/report.html").is_file()
    for guide in ("datasets.md", "scoring.md", "classifiers.md", "detectors.md", "proposals.md"):
        assert guide_commands(guide)
        for arguments in guide_commands(guide):
            command(*arguments)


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


def test_scoring_a_large_file_in_its_own_process_decodes_no_pixels(shared):
    loaded = imported_by("eval", shared / "voc2007/gt.json.gz", shared / "voc2007/yolov2.dt.json.gz")
    assert "0.8044" in loaded and not {"cv2", "PIL", "torch"} & loaded


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    write("clips/a.mp4", "")
    assert "pip install '.[torch]'" in command("features", "clips", "-o", "out", status=2).err
