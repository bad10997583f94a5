"""Every command and its function on three sizes of input, beside a peer where there is one.

`ONLY="commands data"` runs the jobs whose names hold `data`. A job that takes a model needs the one that trains it.
"""

import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import spanbox as s
from benchmarks.timing import SPANBOX, WORK, peer, process, race


class Job(NamedTuple):
    input: str  # a key of `COUNTS`
    arguments: str  # outputs called `out` are removed after each run, and later jobs use the others
    function: Callable[[], object]
    peer: str = ""  # in `benchmarks.peers`


# fmt: off
JOBS = {
    "eval": Job("scored images", "eval truth old.json --protocol coco",
        lambda: s.evaluate("truth", "old.json", protocol="coco"), "ultrafast_eval"),
    "eval --html": Job("scored images", "eval truth old.json --html out.html",
        lambda: s.evaluate("truth", "old.json", confidence=0.95, html="out.html")),
    "compare": Job("scored images", "compare truth old.json new.json --protocol coco --resamples 100",
        lambda: s.compare("truth", ["old.json", "new.json"], protocol="coco", resamples=100), "hotcoco_compare"),
    "audit": Job("scored images", "audit truth old.json -o out.csv", lambda: s.audit("truth", "old.json", "out.csv")),
    "data build": Job("photos", "data build photos.json -o out --recipe rotate10-turns",
        lambda: s.data.build("photos.json", "out", "rotate10-turns"), "albumentations_build"),
    "data convert": Job("photos", "data convert photos.json -o out --to yolo",
        lambda: s.data.convert("photos.json", "out", to="yolo"), "supervision_convert"),
    "data convert, VOC labels": Job("labelled images", "data convert voc -o out --to coco --labels-only",
        lambda: s.data.convert("voc", "out", to="coco", labels_only=True), "supervision_voc"),
    "data convert, YOLO labels": Job("labelled images", "data convert yolo -o out --to coco --labels-only",
        lambda: s.data.convert("yolo", "out", to="coco", labels_only=True), "supervision_yolo"),
    "data convert, to CVAT": Job("labelled images", "data convert yolo -o out --to cvat --labels-only",
        lambda: s.data.convert("yolo", "out", to="cvat", labels_only=True)),
    "data fix": Job("photos", "data fix photos.json -o out", lambda: s.data.fix("photos.json", "out")),
    "data split": Job("photos", "data split photos.json -o out",
        lambda: s.data.split("photos.json", "out"), "supervision_split"),
    "data merge": Job("photos", "data merge photos.json scenes.json -o out",
        lambda: s.data.merge(["photos.json", "scenes.json"], "out")),
    "data check": Job("photos", "data check photos.json", lambda: s.data.check("photos.json")),
    "data stats": Job("scored images", "data stats truth", lambda: s.data.stats("truth")),
    "data preview": Job("photos", "data preview photos.json -o out.png --recipe rotate10",
        lambda: s.preview("photos.json", "out.png", recipe="rotate10")),
    "proposals generate": Job("videos", "proposals generate actions.csv -o out.txt",
        lambda: s.proposals.generate("actions.csv", "out.txt")),
    "proposals generate --scores": Job("videos", "proposals generate actions.csv -o out.txt --scores scores.npz",
        lambda: s.proposals.generate("actions.csv", "out.txt", scores="scores.npz")),
    "proposals convert": Job("videos", "proposals convert list.txt -o out.txt --frames frames.csv",
        lambda: s.proposals.convert("list.txt", "out.txt", frames="frames.csv"), "plain_convert"),
    "proposals label": Job("videos", "proposals label list.txt -o out.txt",
        lambda: s.proposals.label("list.txt", "out.txt")),
    "proposals check": Job("videos", "proposals check list.txt", lambda: s.proposals.check("list.txt")),
    "proposals recall": Job("videos", "proposals recall list.txt", lambda: s.proposals.recall("list.txt")),
    "proposals sample": Job("videos", "proposals sample list.txt -o out.csv --epochs 10",
        lambda: s.proposals.sample("list.txt", "out.csv", epochs=10)),
    "bsip, 20 rounds": Job("samples", "bsip --train 1 --data_filename samples.vec --percent_trainset 0.8 "
        "--percent_classifiers 1 --num_classifiers 20",
        lambda: s.boost.bsip("samples.vec", train=1, percent_trainset=0.8, percent_classifiers=1, num_classifiers=20),
        "plain_bsip"),
    "boost pack": Job("photos", "boost pack photos.json -o out.vec --positive ring",
        lambda: s.boost.pack("photos.json", "out.vec", positive="ring")),
    "boost train, 200 trees": Job("samples", "boost train samples.vec -o trees --rounds 200 --force",
        lambda: s.boost.train("samples.vec", "out", rounds=200), "lightgbm_train"),
    "boost eval": Job("samples", "boost eval trees samples.vec", lambda: s.boost.evaluate("trees", "samples.vec")),
    "boost predict": Job("samples", "boost predict trees samples.vec",
        lambda: s.boost.predict("trees", "samples.vec"), "lightgbm_predict"),
    "boost export": Job("samples", "boost export trees -o out.c", lambda: s.boost.export("trees", "out.c")),
    "boost show": Job("samples", "boost show trees -o out.png", lambda: s.show_model("trees", "out.png")),
    "train cascade, 30 trees": Job("scenes", "train scenes.json -o cascade --detector cascade --steps 30 --force",
        lambda: s.train("scenes.json", "out", detector="cascade", steps=30)),
    "detect cascade": Job("scenes", "detect cascade scenes.json -o out.json",
        lambda: s.detect("cascade", "scenes.json", "out.json")),
    "train dense, 20 steps": Job("scenes", "train scenes.json -o dense --detector dense --steps 20 --force",
        lambda: s.train("scenes.json", "out", detector="dense", steps=20)),
    "detect dense": Job("scenes", "detect dense scenes.json -o out.json",
        lambda: s.detect("dense", "scenes.json", "out.json")),
    "export dense": Job("scenes", "export dense -o dense.onnx --force", lambda: s.export("dense", "out.onnx")),
    "detect dense, ONNX": Job("scenes", "detect dense.onnx scenes.json -o out.json",
        lambda: s.detect("dense.onnx", "scenes.json", "out.json")),
    "features": Job("clips", "features clips -o out", lambda: s.extract_features("clips", "out")),
    "train ssn, 50 steps": Job("sequences",
        "train sequences.csv -o ssn --detector ssn --features features.npz --steps 50 --force",
        lambda: s.train("sequences.csv", "out", detector="ssn", features="features.npz", steps=50)),
    "detect ssn": Job("sequences", "detect ssn sequences.csv --features features.npz -o out.json",
        lambda: s.detect("ssn", "sequences.csv", "out.json", features="features.npz")),
    "study, 2 arms": Job("scenes", "study study.toml -o out", lambda: s.run_study("study.toml", "out")),
}
# fmt: on


def clear(folder):
    for path in Path(folder).glob("out*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def time_function(name, small):
    """In a process of its own, after a call on the small input has paid for the imports."""
    folder = Path.cwd()
    for place in (small, folder):
        os.chdir(place)
        clear(place)
        start = time.perf_counter()
        JOBS[name].function()
    Path("seconds").write_text(str(time.perf_counter() - start))


def timed(run, folder):
    """The best of three turns, or one that is long, and the peak memory."""
    times = []
    while len(times) < 3 and sum(times) < 2.5:
        clear(folder)
        start = time.perf_counter()
        memory = run(folder=folder)
        times.append(time.perf_counter() - start)
    return min(times), memory


def row(name, folders):
    job, cells = JOBS[name], []
    command = partial(process, *SPANBOX, *job.arguments.split())
    clear(folders[0])
    command(folder=folders[0])  # compiles
    if job.peer:
        clear(folders[0])
        peer("peers", job.peer, folder=folders[0])
    theirs = (0, 0)
    for folder in folders:
        seconds, memory = timed(command, folder)
        function_memory = peer("commands", "time_function", name, folders[0], folder=folder)
        own = (
            f"{seconds:.2f}",
            f"{memory:.0f}",
            f"{float((folder / 'seconds').read_text()):.3g}",
            f"{function_memory:.0f}",
        )
        if job.peer and theirs[0] < 10:  # a slow peer is spared the next size
            theirs = timed(partial(peer, "peers", job.peer), folder)
            cells.append((*own, f"{theirs[0]:.2f}", f"{theirs[1]:.0f}"))
        else:
            cells.append((*own, "-", "-") if job.peer else own)
        clear(folder)
    columns = [" / ".join(column) for column in zip(*cells, strict=True)]
    if job.peer:
        columns[4] = f"{job.peer.partition('_')[0]}: {columns[4]}"
    return f"| {name} | {job.input} | {' | '.join([*columns, '', ''][:6])} |"


def main(*words):
    from benchmarks.inputs import SIZES, folder_of

    folders = list(map(folder_of, SIZES))
    print("| Job | Input | Command, s | MB | Function, s | MB | Peer, s | MB |\n" + "|---" * 8 + "|")
    for name in JOBS:
        if not words or any(word in name for word in words):
            print(row(name, folders), flush=True)
    if not words or "start" in words:
        rivals = {"import numpy": (sys.executable, "-c", "import numpy"), "--help": (*SPANBOX, "--help")}
        race("start", {name: partial(process, *arguments) for name, arguments in rivals.items()}, 10)
        rivals = {
            "command": partial(process, *SPANBOX, "demo", "demo", "--force"),
            "function": lambda: s.demo(WORK / "demo", force=True),
        }
        race("demo", rivals, 2)
