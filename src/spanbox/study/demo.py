"""`spanbox demo`: the main jobs, on data that spanbox draws itself."""

import shutil
from pathlib import Path

from spanbox.boost.file_trainer import train as train_classifier
from spanbox.boost.vec_packer import pack
from spanbox.core.errors import StrPath
from spanbox.core.results import Written
from spanbox.data.builder import build, convert
from spanbox.io.manifest import VERSION, Manifest, write_manifest
from spanbox.proposals.conversion import convert as convert_list
from spanbox.proposals.generator import generate
from spanbox.runtime.outputs import claimed, output_folder
from spanbox.runtime.progress import Progress, silent
from spanbox.study.demo_data import draw_signs, draw_video, with_wrong_labels
from spanbox.tasks.auditing import audit
from spanbox.tasks.detection import detect
from spanbox.tasks.evaluation import evaluate
from spanbox.tasks.export import export
from spanbox.tasks.exposure import exposure
from spanbox.tasks.previews import preview
from spanbox.tasks.training import train

_SPLITS = ["train"] * 144 + ["test"] * 96
_STUDY = """train = "signs"
test = "signs"
recipes = ["filter", "rotate15-turns"]
seeds = [0, 1]

[detector]
name = "cascade"
steps = 10
"""
_ACTIONS = """video,start,end,label,video_duration,fps
morning,0:04,0:11.5,jump,60,25
morning,0:30,0:48,run,60,25
evening,0:12,0:15,jump,45,25
"""


def demo(folder: StrPath = "demo", *, force: bool = False, progress: Progress = silent) -> Written:
    """Train, audit, pick thresholds, export and measure a video; then make a classifier and a proposal list."""

    def stages(stage: str, done: float, total: float) -> None:
        progress(str(stage), done, total)  # without a training's losses

    with claimed(folder, force=force, folder=True), output_folder(folder) as here:
        parts = _around_a_detector(here, stages) | _other_jobs(here, stages)
        write_manifest(here, Manifest(VERSION, "demo"))
    text = "\n\n".join(f"{number}. {title}\n{part}" for number, (title, part) in enumerate(parts.items(), 1))
    return Written(str(folder), "sample data and results\n\n" + text.replace(str(here), str(Path(folder))))


def _around_a_detector(here: Path, progress: Progress) -> dict[str, str]:
    signs, augmented, video = here / "signs", here / "augmented", here / "video"
    model, detections, thresholds = here / "cascade.safetensors", here / "found.json", here / "thresholds.json"
    drawn, spoiled = with_wrong_labels(draw_signs(here / "drawn", len(_SPLITS)).with_splits(_SPLITS), "test")
    convert(drawn, signs, progress=progress)
    shutil.rmtree(here / "drawn")
    built = build(signs, augmented, "rotate10", progress=progress)
    preview(augmented, here / "preview.png", subset="train", count=10)
    trained = train(augmented, model, detector="cascade", steps=80, progress=progress)
    detect(model, signs, detections, subset="test", progress=progress)

    review, page, timeline = here / "review.html", here / "scores.html", here / "exposure.html"
    suspects = audit(signs, detections, html=review, min_chance=0.25, progress=progress)
    scores = evaluate(signs, detections, confidence=0.95, save_thresholds=thresholds, html=page)
    exported = export(model, here / "cascade.c", threshold=thresholds)

    draw_video(video, scenes=7)
    detect(model, video, here / "tracks.csv", track=True, threshold=thresholds, progress=progress)
    on_screen = exposure(here / "tracks.csv", html=timeline, truth=video, videos=video, progress=progress)
    return {
        "Augment a data set, and train a detector": f"{built}\n{trained}",
        "Audit the labels": f"Spoiled on purpose: {', '.join(spoiled)}\n{suspects}\nPage: {review}",
        "Pick a threshold (SafeTh holds on new data), and ship": f"{scores}\nPage: {page}\n{exported}",
        "Measure time on screen in a video": f"{on_screen}\nPage: {timeline}",
    }


def _other_jobs(here: Path, progress: Progress) -> dict[str, str]:
    packed = pack(here / "signs", here / "signs.vec", positive="star", size="16x16", progress=progress)
    boosted = train_classifier(here / "signs.vec", here / "signs.bin", rounds=20, progress=progress)

    (here / "actions.csv").write_text(_ACTIONS, encoding="utf-8")
    listed = generate(here / "actions.csv", here / "frames.txt")
    converted = convert_list(here / "frames.txt", here / "normalized.txt", unit="normalized")

    (here / "study.toml").write_text(_STUDY, encoding="utf-8")
    return {
        "Boost pixel comparisons": f"{packed}\n{boosted}",
        "Make and convert a proposal list": f"{listed}\n{converted}",
        "To see which augmentation helps, run": f"spanbox study {here / 'study.toml'} -o study",
    }
