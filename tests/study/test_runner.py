import json
import sys
from pathlib import Path

import mishaps
import pytest
from inputs import coco, edit_json, needs, pets, photo, tiny_backbone, write

import spanbox

# A detector that says "a cat and a dog, here", logs its training, and fails on a set without dogs.
PROGRAM = """
import json, pathlib, sys
mode, data, out = sys.argv[1], *map(pathlib.Path, sys.argv[2:4])
content = json.loads((data / "annotations.json").read_text())
if mode == "train":
    open("runs.log", "a").write(f"{len(content['images'])} {sys.argv[4]}\\n")
    sys.exit(0 if any(c["name"] == "cat" for c in content["categories"]) else "no cats")
assert not content["annotations"]
out.write_text(json.dumps([
    {"image_id": image["id"], "category_id": c["id"], "bbox": [13, 8, 40, 36], "score": 0.5}
    for image in content["images"] for c in content["categories"]
]))
"""


def study_file(*recipes):
    write("own.py", PROGRAM)
    write("plain.toml", "")
    write("more.toml", 'steps = [{step = "copy", count = 1}, {step = "flip"}, {step = "add-originals"}]')
    for name in ("cat", "dog"):
        write(f"{name}s.toml", f'steps = [{{step = "select-classes", keep = ["{name}"]}}]')
    return write("study.toml", f"""
        train = "train"
        test = "test"
        recipes = {json.dumps([f"{name}.toml" for name in recipes])}
        [detector]
        name = "command"
        steps = 5
        train = [{json.dumps(sys.executable)}, "own.py", "train", "{{train}}", "{{model}}", "{{steps}};$HOME"]
        detect = [{json.dumps(sys.executable)}, "own.py", "detect", "{{test}}", "{{predictions}}"]
    """)  # fmt: skip


def runs():
    return Path("runs.log").read_text().splitlines()


def test_a_study_reuses_work_survives_a_failure_and_never_reuses_stale_results(command):
    pets("train", 12), pets("test", 12, first=11)
    study = spanbox.run_study(study_file("plain", "cats"), "out")
    assert study.left_out == ["images/p11.jpg"] and runs() == ["11 5;$HOME"] * 2 + ["6 5;$HOME"] * 2
    assert [(name, estimate.value) for name, estimate in study.ranking.items()] == [("plain", 0.5), ("cats", 0.25)]
    assert study.recipes["cats"].dropped == ["dog"] and study.recipes["cats"].scores[0].objects == 12
    assert "| 0.5 | 0.25 |" in Path("out/report.md").read_text()

    result = command("study", study_file("plain", "cats", "more", "dogs"), "-o", "out", "--json", status=2).json
    assert [line.split()[0] for line in runs()[4:]] == ["22", "22", "5", "5"]
    assert (
        list(result["failures"]) == ["dogs, seed 0", "dogs, seed 1"]
        and "no cats" in Path("out/report.html").read_text()
    )
    assert set(result["ranking"]) == {"plain", "cats", "more"}

    for number, change in enumerate((
        lambda: photo(99).save("train/images/p0.jpg"),
        lambda: edit_json("train/labels.json", lambda c: c["annotations"][0].update(bbox=[1, 1, 9, 9])),
        lambda: write("own.py", PROGRAM + "\n"),
    )):  # fmt: skip
        file = study_file("plain")
        change()
        spanbox.run_study(file, "out")
        assert len(runs()) == 10 + 2 * number


def test_arms_spread_over_a_cluster(cluster):
    pets("train", 12), pets("test", 12, first=50)
    there = spanbox.run_study(study_file("plain", "more"), "there", cluster=cluster[0])
    assert not there.failures and there.ranking == spanbox.run_study("study.toml", "here").ranking


def test_a_study_refuses_a_folder_of_something_else_and_misspelt_keys():
    pets("train", 4), pets("test", 4, first=50)
    write("mine/thesis.txt", "x")
    with pytest.raises(spanbox.SpanboxError, match="did not write"):
        spanbox.run_study(study_file("plain"), "mine")
    with pytest.raises(spanbox.SpanboxError, match="unknown field `seed`"):
        spanbox.run_study(write("s.toml", "seed = 1\n" + Path("study.toml").read_text()), "out")


@needs("timm")
def test_1048_classes_go_through_every_stage():
    for name, first in (("train", 0), ("test", 500)):
        boxes = [(c // 8 + 1, c + 1, [c % 4 * 24, c // 4 % 2 * 32, 20, 24]) for c in range(1048)]
        coco(
            name, {f"{n}.jpg": photo(first + n) for n in range(131)}, boxes, {c + 1: f"brand {c}" for c in range(1048)}
        )
    write("tilt.toml", 'steps = [{step = "copy", count = 1}, {step = "rotate"}, {step = "add-originals"}]')
    tiny_backbone("backbone")
    file = write(
        "s.toml",
        'train = "train"\ntest = "test"\nrecipes = ["tilt.toml"]\nseeds = [0]\n'
        'detector = {name = "dense", steps = 3, backbone = "backbone", image_size = 64}',
    )
    study = spanbox.run_study(file, "out")
    assert len(study.recipes["tilt"].scores[0].rows[0].ap) == study.recipes["tilt"].counts[-1]["classes"] == 1048


def test_spanbox_itself_can_be_the_program_of_a_study():
    pets("train", 6), pets("test", 6, first=50), write("plain.toml", "")
    own = json.dumps([sys.executable, "-m", "spanbox"])[:-1]
    file = write("s.toml", f"""
        train = "train"
        test = "test"
        recipes = ["plain.toml"]
        seeds = [0]
        [detector]
        name = "command"
        steps = 3
        train = {own}, "train", "{{train}}", "-o", "{{model}}/m", "--detector", "cascade", "--steps", "{{steps}}"]
        detect = {own}, "detect", "{{model}}/m", "{{test}}", "-o", "{{predictions}}"]
    """)  # fmt: skip
    assert spanbox.run_study(file, "out").recipes["plain"].scores[0].objects == 6


def test_a_second_study_into_one_folder_is_refused_while_the_first_runs(command):
    pets("train", 4), pets("test", 4, first=50)
    file, refusals = study_file("plain"), []

    def intrude(stage, done, total):
        if stage == "Scoring" and not refusals:
            refusals.append(mishaps.run(["study", str(file), "-o", "out"]))

    spanbox.run_study(file, "out", progress=intrude)
    assert refusals[0].status == 2 and "another run is writing it" in refusals[0].err


def test_a_rerun_replaces_its_own_report_and_nothing_else():
    pets("train", 4), pets("test", 4, first=50)
    spanbox.run_study(study_file("plain", "more"), "out")
    write("out/notes.txt", "mine")
    spanbox.run_study(study_file("plain"), "out")
    names = sorted(path.name for path in Path("out").iterdir())
    assert names == ["notes.txt", "report.html", "report.md", "samples-1.jpg", "spanbox.json", "stages"]
    write("out/report.md", "my conclusions")
    with pytest.raises(spanbox.SpanboxError, match=r"changed since: 'report\.md'"):
        spanbox.run_study("study.toml", "out")
    assert Path("out/report.md").read_text() == "my conclusions"


def test_a_study_is_no_input_of_its_own_detector():
    pets("train", 4), pets("test", 4, first=50), write("code/settings.txt", "x")
    file = write("s.toml", study_file("plain").read_text() + 'inputs = ["code"]')
    spanbox.run_study(file, "code/out"), spanbox.run_study(file, "code/out")
    assert len(runs()) == 2
