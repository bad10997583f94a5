"""`spanbox demo`: the main jobs, on data that spanbox draws itself."""

import shutil
from pathlib import Path

from spanbox.boost.file_trainer import train as train_classifier
from spanbox.boost.vec_packer import pack
from spanbox.core.errors import StrPath
from spanbox.core.results import Written
from spanbox.data.builder import build
from spanbox.data.splits import split
from spanbox.io.manifest import VERSION, Manifest, write_manifest
from spanbox.proposals.checks import check
from spanbox.proposals.conversion import convert
from spanbox.proposals.generator import generate
from spanbox.runtime.outputs import claimed, output_folder
from spanbox.runtime.progress import Progress, silent
from spanbox.study.demo_data import draw_signs
from spanbox.study.runner import run_study
from spanbox.tasks.detection import detect
from spanbox.tasks.evaluation import evaluate
from spanbox.tasks.previews import preview
from spanbox.tasks.training import train

_TREES = 40
_STUDY = f"""train = "signs"
test = "signs"
recipes = ["filter", "rotate15-turns"]
seeds = [0, 1]

[detector]
name = "cascade"
steps = {_TREES}
"""
_ACTIONS = """video,start,end,label,video_duration,fps
morning,0:04,0:11.5,jump,60,25
morning,0:30,0:48,run,60,25
evening,0:12,0:15,jump,45,25
"""


def demo(folder: StrPath = "demo", *, force: bool = False, progress: Progress = silent) -> Written:
    """Build and score a box data set, boost pixel comparisons, make a proposal list, and run a small study."""
    with claimed(folder, force=force, folder=True), output_folder(folder) as here:
        signs = here / "signs"
        model = here / "cascade.safetensors"
        detections = here / "found.json"
        split(draw_signs(here / "drawn", 240), signs, val=0, test=0.4, progress=progress)
        shutil.rmtree(here / "drawn")
        built = build(signs, here / "augmented", "rotate10", progress=progress)
        preview(here / "augmented", here / "preview.png", subset="train", count=10)
        train(here / "augmented", model, detector="cascade", steps=2 * _TREES, progress=progress)
        detect(model, signs, detections, subset="test", progress=progress)
        scores = evaluate(signs, detections, subset="test", confidence=0.95, html=here / "scores.html")

        packed = pack(signs, here / "signs.vec", positive="star", size="16x16", progress=progress)
        boosted = train_classifier(here / "signs.vec", here / "signs.bin", rounds=20, progress=progress)

        (here / "actions.csv").write_text(_ACTIONS, encoding="utf-8")
        listed = generate(here / "actions.csv", here / "frames.txt")
        converted = convert(here / "frames.txt", here / "normalized.txt", unit="normalized")

        (here / "study.toml").write_text(_STUDY, encoding="utf-8")
        study = run_study(here / "study.toml", here / "study", progress=progress)
        parts = [
            f"1. Build a box data set and score a detector\n{built}\n\n{scores}\nPage: {here / 'scores.html'}",
            f"2. Boost pixel comparisons\n{packed}\n{boosted}",
            f"3. Make and convert a proposal list\n{listed}\n{converted}\n{check(here / 'normalized.txt')}",
            f"4. Compare two recipes\n{study}",
        ]
        write_manifest(here, Manifest(VERSION, "demo"))
    return Written(
        str(folder), "sample data and results\n\n" + "\n\n".join(parts).replace(str(here), str(Path(folder)))
    )
