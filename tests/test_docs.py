import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from inputs import needs, read_json, write
from PIL import Image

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
    stages = []
    return folder, str(spanbox.demo(folder, progress=lambda stage, done, total: stages.append(stage))), stages


def test_the_demo_says_where_its_pages_are_and_shows_no_losses(demo):
    folder, out, stages = demo
    pages = re.findall(r"^Page: (.*)", out, re.MULTILINE)
    assert pages == [f"{folder}/{name}.html" for name in ("review", "scores", "exposure")]
    assert all(Path(page).is_file() for page in pages) and ".partial" not in out
    assert "Training" in stages and not any(isinstance(stage, spanbox.Stage) for stage in stages)


def test_the_demo_finds_the_labels_that_it_spoiled_and_the_time_on_screen(demo):
    folder, out, _ = demo
    spoiled = re.search(r"Spoiled on purpose: (.*)", out)[1].split(", ")
    worst = spanbox.audit(folder / "signs", folder / "found.json").items[:8]
    assert len(set(spoiled) & {Path(item["name"]).name for item in worst}) >= 3
    rows = spanbox.exposure(folder / "tracks.csv", truth=folder / "video").rows
    assert {row.name for row in rows} == {"arrow", "star"}
    assert all(row.missed_seconds + row.false_seconds < row.true_seconds / 2 for row in rows)


def test_the_readmes_picture_can_be_drawn_again(demo):
    runpy.run_path(DOCS / "draw_result.py")["draw"](demo[0], "result.jpg")
    assert Image.open("result.jpg").size == Image.open(DOCS / "result.jpg").size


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
