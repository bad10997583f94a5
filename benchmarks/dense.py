"""The dense detector with its defaults, on logos and on aerial pictures: python -m benchmarks.dense [SEED ...]"""

import sys

import spanbox
from benchmarks.timing import SHARED, WORK

MINUTES = {"logos": 10, "aerial": 5}


def report(title, truth, detections):
    scores = spanbox.evaluate(truth, detections, iou=0.5, sizes=True)
    by_size = (f"{size} ({table.objects}) {table.map:.4f}" for size, table in scores.sizes.items())
    coco = spanbox.evaluate(truth, detections, protocol="coco").coco
    print(f"{title}: MAP at 0.5 {scores.map:.4f}", *by_size, f"COCO AP {coco.AP:.4f}", sep="; ", flush=True)


def main(*seeds):
    """The last seed's models stay, for the benchmarks `shipping` and `exposure`."""
    WORK.mkdir(exist_ok=True)
    for seed in map(int, seeds or (0, 1)):
        for name, minutes in MINUTES.items():
            model, test = WORK / f"{name}.safetensors", SHARED / name / "test.json"
            options = {"detector": "dense", "minutes": minutes, "seed": seed, "device": "cpu", "force": True}
            trained = spanbox.train(SHARED / name / "train.json", model, **options)
            title = f"{name}, seed {seed}, step {trained.kept.step:,} of {trained.checks[-1].step:,}"
            report(title, test, spanbox.detect(model, test, device="cpu"))


if __name__ == "__main__":
    main(*sys.argv[1:])
