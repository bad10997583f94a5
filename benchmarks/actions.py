"""The ssn detector on the KTH and Weizmann videos and the HAPT recordings, and the cost of pooling."""

import time
from functools import partial

import torch

import spanbox
from benchmarks.timing import SHARED, WORK, race
from spanbox.detectors.ssn.network import pooled, running_sums

HAPT, SENSORS = SHARED / "sequences/hapt_truth.json", SHARED / "sequences/hapt_features.npz"
MODEL = WORK / "actions.safetensors"


def train(name, truth, features):
    start = time.process_time()
    spanbox.train(truth, MODEL, detector="ssn", features=features, device="cpu", force=True)
    print(f"{name}: trained in {time.process_time() - start:.0f} CPU s", flush=True)


def score(truth, features, **options):
    found = spanbox.detect(MODEL, truth, subset="test", features=features, device="cpu", **options)
    scores = spanbox.evaluate(truth, found, iou=[0.3, 0.4, 0.5, 0.6, 0.7])
    print(f"  MAP {scores.rows[2].map:.3f} at IoU 0.5, {scores.map:.3f} over 0.3 to 0.7", options or "", flush=True)


def weizmann_with(people):
    """A sheet that trains on the first `people` and tests on the last two."""
    header, *rows = (SHARED / "weizmann/actions.csv").read_text().splitlines()
    splits = {f"person{n}": "train" for n in range(1, people + 1)} | {"person5": "test", "person6": "test"}
    rows = [f"{row.rpartition(',')[0]},{split}" for row in rows if (split := splits.get(row.partition(",")[0]))]
    (sheet := WORK / f"weizmann-{people}.csv").write_text("\n".join([header, *rows]))
    return sheet


def main():
    WORK.mkdir(exist_ok=True)
    for name in ("kth", "weizmann"):
        features, start = WORK / f"{name}-features", time.process_time()
        spanbox.extract_features(SHARED / name, features, device="cpu", force=True)
        print(f"{name}: features in {time.process_time() - start:.1f} CPU s")
        train(name, SHARED / name / "actions.csv", features)
        score(SHARED / name / "actions.csv", features)
    print("weizmann: the same model on the last two people")
    score(weizmann_with(2), features)
    train("weizmann with four people, on the last two", weizmann_with(4), features)
    score(weizmann_with(4), features)
    train("HAPT", HAPT, SENSORS)
    for options in ({}, {"completeness": False}, {"regression": False}):
        score(HAPT, SENSORS, **options)
    sums, starts = running_sums(torch.rand(1, 100_000, 64)), torch.rand(8192, 1) * 50_000
    pool = partial(pooled, sums, torch.tensor([100_000]), torch.zeros(8192, dtype=torch.long))
    race(
        "pool 8,192 proposals",
        {f"of {n:,} snippets": partial(pool, starts + torch.tensor([0, n])) for n in (100, 1000, 10_000)},
        5,
    )
