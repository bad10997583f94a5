"""Every command and its function on three sizes of input, beside the fastest peer where there is one.

`ONLY="commands data small"` runs the jobs whose names hold `data`, on the small input. A job that takes a model needs
the one that trains it.
"""

import json
import os
import resource
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import spanbox as s
from benchmarks.timing import SPANBOX, calling, measured, process, race

TURNS, TURNS_SECONDS = 3, 1.2  # a run is repeated until either is reached
PEER_SECONDS = 20  # a peer that would take longer is spared the tenfold input
FUNCTION_SECONDS = 6  # so is a function whose command grew by more, since starting is then little of the time


class Job(NamedTuple):
    input: str  # a key of `COUNTS`, or `model` for a job that is the same on all sizes
    arguments: str  # outputs called `out` are removed after each run, and later jobs use the others
    function: Callable[[], object]
    peers: tuple[str, ...] = ()  # functions of `benchmarks.peers`, with their arguments


def labels_job(source, to, *peers):
    arguments = f"data convert {source} -o out --to {to} --labels-only"
    return Job("labelled images", arguments, lambda: s.data.convert(source, "out", to=to, labels_only=True), peers)


def shapes_job(iou_type, *peers):
    files = f"{iou_type}-truth.json", f"{iou_type}.json"
    return Job(
        "shaped images",
        f"eval {' '.join(files)} --iou-type {iou_type} --protocol coco",
        lambda: s.evaluate(*files, iou_type=iou_type, protocol="coco"),
        tuple(f"{name}_eval {iou_type}" for name in peers),
    )


# fmt: off
JOBS = {
    "eval": Job("scored images", "eval truth old.json --protocol coco",
        lambda: s.evaluate("truth", "old.json", protocol="coco"), ("ultrafast_eval bbox", "hotcoco_eval bbox")),
    "eval --html": Job("scored images", "eval truth old.json --html out.html",
        lambda: s.evaluate("truth", "old.json", confidence=0.95, html="out.html")),
    "eval --save-thresholds --matches": Job("photos",
        "eval photos.json found.json --save-thresholds out.json --matches out.csv",
        lambda: s.evaluate("photos.json", "found.json", confidence=0.95, save_thresholds="out.json",
            matches="out.csv")),
    "eval, masks": shapes_job("segm", "ultrafast", "hotcoco"),
    "eval, keypoints": shapes_job("keypoints", "ultrafast", "hotcoco"),
    "eval, oriented boxes": shapes_job("obb", "hotcoco"),
    "eval, spans": Job("videos", "eval actions.csv spans.csv",
        lambda: s.evaluate("actions.csv", "spans.csv", confidence=0.95)),
    "eval --protocol mot": Job("frames", "eval mot tracks --protocol mot",
        lambda: s.evaluate("mot", "tracks", protocol="mot"), ("trackeval_eval",)),
    "compare": Job("scored images", "compare truth old.json new.json --protocol coco --resamples 100",
        lambda: s.compare("truth", ["old.json", "new.json"], protocol="coco", resamples=100), ("hotcoco_compare",)),
    "track": Job("frames", "track mot -o out", lambda: s.track("mot", "out"),
        ("trackers_track SORTTracker", "trackers_track ByteTrackTracker")),
    "exposure": Job("frames", "exposure mot -o out.csv", lambda: s.exposure("mot", "out.csv")),
    "audit": Job("photos", "audit photos.json found.json -o out.csv",
        lambda: s.audit("photos.json", "found.json", "out.csv"), ("cleanlab_audit",)),
    "audit --html": Job("photos", "audit photos.json found.json --html out.html",
        lambda: s.audit("photos.json", "found.json", html="out.html")),
    "data build": Job("scenes", "data build scenes.json -o out --recipe rotate10-turns",
        lambda: s.data.build("scenes.json", "out", "rotate10-turns"), ("albumentations_build",)),
    "data convert": Job("photos", "data convert photos.json -o out --to yolo",
        lambda: s.data.convert("photos.json", "out", to="yolo"), ("supervision_convert",)),
    "data convert, from VOC": labels_job("voc", "coco", "supervision_to_coco voc"),
    "data convert, from YOLO": labels_job("yolo", "coco", "supervision_to_coco yolo"),
    "data convert, from LabelMe": labels_job("labelme", "coco", "supervision_to_coco labelme"),
    "data convert, CVAT to Label Studio": labels_job("cvat", "label-studio"),
    "data convert, Label Studio to CVAT": labels_job("label-studio", "cvat"),
    "data convert, ELAN to Audacity": Job("videos", "data convert elan -o out --to audacity",
        lambda: s.data.convert("elan", "out", to="audacity")),
    "data convert, pre-labels": Job("photos",
        "data convert found.json -o out --to cvat --threshold 0.5 --detected-on photos.json --labels-only",
        lambda: s.data.convert("found.json", "out", to="cvat", threshold=0.5, detected_on="photos.json",
            labels_only=True)),
    "data fix": Job("photos", "data fix photos.json -o out", lambda: s.data.fix("photos.json", "out")),
    "data split": Job("photos", "data split photos.json -o out",
        lambda: s.data.split("photos.json", "out"), ("supervision_split",)),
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
        lambda: s.proposals.convert("list.txt", "out.txt", frames="frames.csv"), ("plain_convert",)),
    "proposals label": Job("videos", "proposals label list.txt -o out.txt",
        lambda: s.proposals.label("list.txt", "out.txt")),
    "proposals check": Job("videos", "proposals check list.txt", lambda: s.proposals.check("list.txt")),
    "proposals recall": Job("videos", "proposals recall list.txt", lambda: s.proposals.recall("list.txt")),
    "proposals sample": Job("videos", "proposals sample list.txt -o out.csv --epochs 10",
        lambda: s.proposals.sample("list.txt", "out.csv", epochs=10)),
    "bsip, 20 rounds": Job("samples", "bsip --train 1 --data_filename samples.vec --percent_trainset 0.8 "
        "--percent_classifiers 1 --num_classifiers 20",
        lambda: s.boost.bsip("samples.vec", train=1, percent_trainset=0.8, percent_classifiers=1, num_classifiers=20),
        ("plain_bsip",)),
    "boost pack": Job("scenes", "boost pack scenes.json -o out.vec --positive ring",
        lambda: s.boost.pack("scenes.json", "out.vec", positive="ring")),
    "boost train, 200 trees": Job("samples", "boost train samples.vec -o trees --rounds 200 --force",
        lambda: s.boost.train("samples.vec", "out", rounds=200), ("lightgbm_train",)),
    "boost eval": Job("samples", "boost eval trees samples.vec", lambda: s.boost.evaluate("trees", "samples.vec")),
    "boost predict": Job("samples", "boost predict trees samples.vec",
        lambda: s.boost.predict("trees", "samples.vec"), ("lightgbm_predict",)),
    "boost export": Job("model", "boost export trees -o out.c", lambda: s.boost.export("trees", "out.c")),
    "boost show": Job("model", "boost show trees -o out.png", lambda: s.show_model("trees", "out.png")),
    "train cascade, 30 trees": Job("scenes", "train scenes.json -o cascade --detector cascade --steps 30 --force",
        lambda: s.train("scenes.json", "out", detector="cascade", steps=30)),
    "detect cascade": Job("scenes", "detect cascade scenes.json -o out.json",
        lambda: s.detect("cascade", "scenes.json", "out.json")),
    "export cascade": Job("model", "export cascade -o out.c", lambda: s.export("cascade", "out.c")),
    "detect cascade --track": Job("clips", "detect ../small/cascade clips -o tracks.csv --track --force",
        lambda: s.detect("../small/cascade", "clips", "out.csv", track=True)),
    "exposure --html": Job("clips", "exposure tracks.csv --html out.html --videos clips",
        lambda: s.exposure("tracks.csv", html="out.html", videos="clips")),
    "train dense, 10 steps": Job("few scenes", "train few-scenes.json -o dense --detector dense --steps 10 --force",
        lambda: s.train("few-scenes.json", "out", detector="dense", steps=10)),
    "detect dense": Job("few scenes", "detect ../small/dense few-scenes.json -o out.json",
        lambda: s.detect("../small/dense", "few-scenes.json", "out.json")),
    "export dense": Job("model", "export dense -o dense.onnx --force", lambda: s.export("dense", "out.onnx")),
    "detect dense, ONNX": Job("few scenes", "detect ../small/dense.onnx few-scenes.json -o out.json",
        lambda: s.detect("../small/dense.onnx", "few-scenes.json", "out.json")),
    "features": Job("clips", "features clips -o out", lambda: s.extract_features("clips", "out")),
    "train ssn, 50 steps": Job("sequences",
        "train sequences.csv -o ssn --detector ssn --features features.npz --steps 50 --force",
        lambda: s.train("sequences.csv", "out", detector="ssn", features="features.npz", steps=50)),
    "detect ssn": Job("sequences", "detect ssn sequences.csv --features features.npz -o out.json",
        lambda: s.detect("ssn", "sequences.csv", "out.json", features="features.npz")),
    "study, 2 arms": Job("few scenes", "study study.toml -o out", lambda: s.run_study("study.toml", "out")),
}
# fmt: on


def clear(folder):
    for path in Path(folder).glob("out*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def time_function(name, *folders):
    """In a process of its own, after a first call has paid for the imports. Inputs grow, so each peak is its own."""
    figures = []
    for folder in (folders[0], *folders):
        os.chdir(folder)
        clear(folder)
        start = time.perf_counter()
        JOBS[name].function()
        figures.append((time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))
    print(json.dumps(figures[1:]), file=sys.stderr)


def best_run(arguments, folder):
    """The quickest of a few turns. One that compiles does not count."""
    runs, compiled = [], False
    while len(runs) < TURNS and sum(run.seconds for run in runs) < TURNS_SECONDS:
        clear(folder)
        run = measured(*arguments, folder=folder)
        if "Compiling kernels" in run.messages and not compiled:
            compiled = True
        else:
            runs.append(run)
    return min(runs)


def peer_runs(peer, folders):
    arguments = calling("peers", *peer.split())
    clear(folders[0])
    measured(*arguments, folder=folders[0])  # fills its own caches
    runs = [best_run(arguments, folder) for folder in folders[:2]]
    start, growth = runs[0].seconds, runs[-1].seconds - runs[0].seconds
    if folders[2:] and start + 10 * growth < PEER_SECONDS:
        runs.append(best_run(arguments, folders[2]))
    return runs


def row(name, folders):
    job = JOBS[name]
    folders = folders[:1] if job.input == "model" else folders

    def cell(values, style=""):
        texts = [format(value, style) for value in values]
        return " / ".join(texts + ["-"] * (len(folders) - len(texts))) if texts else ""

    own = [best_run((*SPANBOX, *job.arguments.split()), folder) for folder in folders]
    called_in = folders[:2] if own[-1].seconds - own[0].seconds > FUNCTION_SECONDS else folders
    printed = measured(*calling("commands", "time_function", name, *called_in)).messages
    seconds, megabytes = zip(*json.loads(printed.splitlines()[-1]), strict=True)

    fastest = {}  # by size, the run and the tool
    for peer in job.peers:
        for size, run in enumerate(peer_runs(peer, folders)):
            entry = run, peer.partition("_")[0]
            fastest[size] = min(fastest.get(size, entry), entry)
    theirs, tools = [run for run, _ in fastest.values()], [tool for _, tool in fastest.values()]
    for folder in folders:
        clear(folder)
    cells = (
        *(name, job.input),
        *(cell((run.seconds for run in own), ".2f"), cell((run.megabytes for run in own), ".0f")),
        *(cell(seconds, ".3g"), cell(megabytes, ".0f")),
        tools[0] if len(set(tools)) == 1 else cell(tools),
        *(cell((run.seconds for run in theirs), ".2f"), cell((run.megabytes for run in theirs), ".0f")),
        cell((peer.seconds / run.seconds for peer, run in zip(theirs, own, strict=False)), ".2f"),
    )
    return f"| {' | '.join(cells)} |"


def main(*words):
    from benchmarks.inputs import SIZES, folder_of

    last = next((size for size in SIZES if size in words), SIZES[-1])
    folders = [folder_of(size) for size in SIZES[: SIZES.index(last) + 1]]
    words, failed = [word for word in words if word not in SIZES], []
    print("| Job | Input | Command, s | MB | Function, s | MB | Peer | s | MB | Times as fast |\n" + "|---" * 10 + "|")
    for name in JOBS:
        if not words or any(word in name for word in words):
            try:
                print(row(name, folders), flush=True)
            except RuntimeError as error:  # the other rows are still worth their minutes
                failed.append(name)
                print(f"{name} failed:\n{error}", file=sys.stderr)
    if not words or "start" in words:
        rivals = {"import numpy": (sys.executable, "-c", "import numpy"), "--help": (*SPANBOX, "--help")}
        race("start", {name: partial(process, *arguments) for name, arguments in rivals.items()}, 10)
    if failed:
        sys.exit(f"These jobs failed: {'; '.join(failed)}")
