import re
import shlex
import shutil
from pathlib import Path

import pytest
from inputs import needs, read_json, write

import spanbox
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


GUIDES = [
    "../README.md",
    "datasets.md",
    "scoring.md",
    "classifiers.md",
    "proposals.md",
    "study.md",
    "api.md",
    "audit.md",
    "annotation-tools.md",
]
TORCH_GUIDES = ["detectors.md", "shipping.md"]


@pytest.mark.parametrize("guide", [*GUIDES, *(pytest.param(name, marks=needs("timm")) for name in TORCH_GUIDES)])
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
