"""Every command that writes is killed midway, and meets a full disk. Nothing is lost, and nothing looks finished."""

import shutil
import signal
from pathlib import Path

import mishaps
import numpy as np
import pytest
from inputs import bars, contents, needs, pets, tiny_backbone, video, write
from parsers import STORED

import spanbox

NETWORK, VIDEO = needs("timm"), needs("av")
WRITERS = [
    "data build in/pets -o out --recipe in/tilt.toml",
    *(f"data convert in/pets -o out --to {format}" for format in ("tsv", "voc", "yolo", "csv")),
    *(f"data convert in/pets -o out --to {tool}" for tool in ("cvat", "label-studio", "labelme")),
    *(f"data convert in/actions.csv -o out --to {format}" for format in ("activitynet", "elan", "audacity")),
    "data convert in/boxes.csv -o out --to mot",
    "data fix in/decisions/labels.csv in/decisions/decisions.json -o out",
    "data split in/pets -o out --val 0.3",
    "data merge in/pets in/pets -o out",
    "data preview in/pets -o out.png",
    "eval in/pets in/found.json --html out.html",
    "eval in/pets in/found.json --matches out.csv --save-thresholds out.json",
    "audit in/pets in/found.json -o out.csv --html out.html",
    "track in/boxes.csv -o out.csv",
    "track in/boxes.csv -o out",
    "exposure in/boxes.csv -o out.csv --spans out.srt --html out.html",
    "export in/cascade.safetensors -o out.c",
    "compare in/pets in/found.json in/found.json --resamples 100 --html out.html",
    "proposals generate in/actions.csv -o out.txt",
    "proposals convert in/list.txt -o out.json --fps 5",
    "proposals label in/list.txt -o out.txt",
    "proposals sample in/list.txt -o out.csv",
    "boost pack in/pets -o out.vec --positive cat",
    "boost train in/bars.vec -o out.safetensors --rounds 3",
    "boost export in/classifier.safetensors -o out.c",
    "boost show in/classifier.safetensors -o out.png",
    "train in/pets -o out.safetensors --detector cascade --steps 3",
    "detect in/cascade.safetensors in/pets -o out.csv",
    "detect in/cascade.safetensors in/pets -o out.csv --draw out",
    pytest.param("detect in/cascade.safetensors in/clips -o out.csv --track --min-score -9 --draw out", marks=VIDEO),
    pytest.param("detect in/cascade.safetensors in/clips/a.mp4 -o out.csv --draw out.mp4", marks=VIDEO),
    pytest.param("train in/pets -o out.pt --detector dense --from in/dense-2.safetensors --steps 1", marks=NETWORK),
    pytest.param("features in/clips -o out --backbone in/backbone --image-size 32", marks=NETWORK),
    pytest.param(
        "train in/pets -o out.pt --detector dense --backbone in/backbone --image-size 64 --steps 1", marks=NETWORK
    ),
    pytest.param("train in/actions.csv -o out.pt --detector ssn --features in/features.npz --steps 1", marks=NETWORK),
]


def make_inputs(line=""):
    pets("in/pets", 6)
    write("in/tilt.toml", 'steps = [{step = "copy", count = 1}, {step = "rotate"}, {step = "add-originals"}]')
    write("in/found.json", '[{"image_id": 1, "category_id": 1, "bbox": [10, 8, 40, 36], "score": 0.5}]')
    write("in/actions.csv", "video,start,end,label,video_duration,fps\nv,2,5,jump,20,5\n")
    spanbox.proposals.generate("in/actions.csv", "in/list.txt")
    spanbox.write_vec("in/bars.vec", *(part[np.arange(40) * 7 % 40] for part in bars(40)))
    np.savez("in/features.npz", v=np.random.default_rng(0).random((100, 3)))
    boxes = "".join(f"v,{frame},a,0.9,{frame},1,{frame + 40},41,10\n" for frame in range(0, 40, 2))
    write("in/boxes.csv", f"video,frame,class,score,x1,y1,x2,y2,fps\n{boxes}")
    shutil.copytree(STORED / "decisions", "in/decisions")
    for name in ("classifier.safetensors", "cascade.safetensors", "dense-2.safetensors"):
        shutil.copy(STORED / name, "in")
    if "backbone" in line:
        tiny_backbone("in/backbone")
    if "clips" in line:
        Path("in/clips").mkdir()
        for name in "ab":
            video(f"in/clips/{name}.mp4", np.arange(10) / 25)
    return contents("in")


def state(path):
    """A file's bytes, a folder's files less the hidden marks, or `None`."""
    if Path(path).is_dir():
        return {name: data for name, data in contents(path).items() if not name.startswith(".spanbox")}
    return Path(path).read_bytes() if Path(path).exists() else None


def written():
    """But for a training's log, whose times differ between runs."""
    return {path.name: state(path) for path in Path().iterdir() if path.name != "in" and not path.match("*.log.html")}


def replace_with_old(outputs):
    for path in Path().iterdir():
        if path.name != "in":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name, content in outputs.items():
        write(name if isinstance(content, bytes) else f"{name}/spanbox.json", "old")
    return written()


def check_kill(arguments, at, new, command):
    old = replace_with_old(new)
    assert mishaps.run(arguments, kill_at=at).status == -signal.SIGKILL
    for name in new:
        # Between its two renames, a folder's old content waits under a hidden name.
        assert (state(name) or state(f".{name}.replaced")) in (old[name], new[name])
    if Path("out.partial").is_dir() and any(Path("out.partial").iterdir()):
        with pytest.raises(spanbox.SpanboxError, match="has not ended"):
            spanbox.load("out.partial")
    command(*arguments)
    assert written() == new


@pytest.mark.parametrize("line", WRITERS)
def test_a_kill_or_a_full_disk_leaves_the_old_output_or_the_new(line, command):
    inputs, arguments = make_inputs(line), [*line.split(), "--force"]
    command(*arguments)
    new = written()
    replace_with_old(new)
    changes = mishaps.run(arguments).changes
    check_kill(arguments, changes if changes < 8 else changes // 2, new, command)

    old = replace_with_old(new)
    largest = max(max(map(len, [made] if isinstance(made, bytes) else made.values())) for made in new.values())
    ending = mishaps.run(arguments, file_bytes=largest // 2)
    assert ending.status == 2 and "cannot be written" in ending.err
    left = {name: content for name, content in written().items() if not name.endswith(".partial")}
    assert left.keys() == old.keys() and old != new != left
    assert all(left[name] in (old[name], new[name]) for name in old)
    command(*arguments)
    assert written() == new and contents("in") == inputs


def test_a_folder_survives_a_kill_before_every_single_change(command):
    pets("in/pets", 2)
    arguments = ["data", "convert", "in/pets", "-o", "out", "--force"]
    command(*arguments)
    new = written()
    replace_with_old(new)
    for at in range(1, mishaps.run(arguments).changes + 1):
        check_kill(arguments, at, new, command)


def test_a_list_and_its_class_names_change_together():
    make_inputs()
    old = replace_with_old({"out.txt": b"", "out.txt.classes.txt": b""})
    assert mishaps.run(["proposals", "label", "in/list.txt", "-o", "out.txt", "--force"], file_bytes=100).status == 2
    assert written() == old


@pytest.mark.parametrize("names", ["leap\n", None])
def test_no_kill_leaves_a_list_beside_another_lists_class_names(names, command):
    make_inputs()
    write("in/list.txt.classes.txt", names) if names else Path("in/list.txt.classes.txt").unlink()
    arguments = ["proposals", "label", "in/list.txt", "-o", "out.txt", "--force"]
    pair = ["out.txt", "out.txt.classes.txt"]
    command(*arguments)
    new = written()
    replace_with_old(dict.fromkeys(pair, b""))
    for at in range(1, mishaps.run(arguments).changes + 1):
        old = replace_with_old(dict.fromkeys(pair, b""))
        assert mishaps.run(arguments, kill_at=at).status == -signal.SIGKILL
        left = {name: state(name) for name in pair if state(name)}
        assert left in (old, new) or "out.txt" not in left
        command(*arguments)
        assert written() == new


def test_bsip_keeps_its_last_whole_model():
    make_inputs()
    arguments = "bsip --train 1 --data_filename in/bars.vec --percent_trainset 0.8 --num_classifiers 6 --save_period 1"
    images = np.random.default_rng(0).integers(0, 256, (200, 4, 4), np.uint8)
    spanbox.write_vec("in/bars.vec", images, np.arange(200) % 2)
    name = "model_4x4_6_0.8_0_0.8.bin"
    changes = mishaps.run(arguments.split()).changes
    assert mishaps.run(arguments.split(), kill_at=changes * 2 // 3).status == -signal.SIGKILL
    assert 1 <= len(spanbox.boost.load_model(name).forest) < 6
    assert mishaps.run(arguments.split(), file_bytes=4 + 48 * 4).status == 2
    assert len(spanbox.boost.load_model(name).forest) == 4 and list(written()) == [name]


def test_a_study_goes_on_after_a_kill_and_a_full_disk(command):
    pets("in/train", 6), pets("in/test", 6, first=50)
    write("in/plain.toml", "")
    settings = 'train = "train"\ntest = "test"\nrecipes = ["plain.toml"]\nseeds = [0]\n'
    write("in/study.toml", settings + 'detector = {name = "cascade", steps = 3}')
    arguments = ["study", "in/study.toml", "-o", "out"]
    changes = mishaps.run(arguments).changes
    whole = state("out")
    assert mishaps.run(arguments, file_bytes=0).status == 2 and state("out") == whole
    for mishap in ({"kill_at": 3}, {"kill_at": changes // 2}, {"file_bytes": 5000}):
        shutil.rmtree("out")
        assert mishaps.run(arguments, **mishap).status in (2, -signal.SIGKILL)
        assert not Path("out/report.html").exists()
        command(*arguments)
        assert state("out") == whole


def test_the_demo_leaves_nothing_that_looks_finished():
    assert mishaps.run(["demo"], kill_at=100).status == -signal.SIGKILL and list(written()) == ["demo.partial"]
    assert mishaps.run(["demo"], file_bytes=100).status == 2 and not written()


def test_a_schedulers_signal_cleans_up_as_ctrl_c_does():
    make_inputs()
    ending = mishaps.run(["data", "convert", "in/actions.csv", "-o", "out"], kill_at=6, kill_signal=signal.SIGTERM)
    assert ending.status == 130 and not written()


@pytest.mark.parametrize(
    ("to", "labels"),
    [("coco", "annotations.json"), ("coco", "spanbox.json"), ("csv", "annotations.csv"), ("tsv", "data.tsv"),
     ("voc", "Annotations/p0.xml"), ("yolo", "labels/train/p0.txt"), ("yolo", "data.yaml"), ("coco", "images/p1.jpg")],
)  # fmt: skip
def test_force_never_replaces_a_file_of_a_data_set_that_was_given_as_a_folder(to, labels):
    make_inputs()
    spanbox.data.convert("in/pets", "set", to=to)
    before, output, found = (
        contents("set"),
        f"set/{labels}",
        spanbox.detect("in/cascade.safetensors", "set", "set/f.json"),
    )
    for call in (
        lambda: spanbox.evaluate("set", found, html=output, force=True),
        lambda: spanbox.train("set", output, detector="cascade", steps=1, force=True),
        lambda: spanbox.boost.pack("set", output, positive="cat", force=True),
        lambda: spanbox.detect("in/cascade.safetensors", "set", output, force=True),
    ):
        with pytest.raises(spanbox.SpanboxError, match=r"is or contains the input|extension for detections"):
            call()
    spanbox.detect("in/cascade.safetensors", "set", "set/f.json", force=True)
    assert before.items() < contents("set").items()
