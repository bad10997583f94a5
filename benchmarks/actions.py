"""The ssn detector on the HAPT recordings, and the cost of pooling."""

import time
from functools import partial

import torch

import spanbox
from benchmarks.timing import SHARED, WORK, race
from spanbox.detectors.ssn.network import pooled, running_sums

TRUTH, FEATURES = SHARED / "sequences/hapt_truth.json", SHARED / "sequences/hapt_features.npz"


def main():
    WORK.mkdir(exist_ok=True)
    model, start = WORK / "hapt.safetensors", time.perf_counter()
    spanbox.train(TRUTH, model, detector="ssn", features=FEATURES, minutes=5, device="cpu", force=True)
    print(f"trained in {time.perf_counter() - start:.0f} s")
    for options in ({}, {"completeness": False}, {"regression": False}):
        found = spanbox.detect(model, TRUTH, subset="test", features=FEATURES, device="cpu", **options)
        print(options, f"mAP {spanbox.evaluate(TRUTH, found, iou=[0.3, 0.4, 0.5, 0.6, 0.7]).map:.4f}", flush=True)
    sums, starts = running_sums(torch.rand(1, 100_000, 64)), torch.rand(8192, 1) * 50_000
    pool = partial(pooled, sums, torch.tensor([100_000]), torch.zeros(8192, dtype=torch.long))
    race(
        "pool 8,192 proposals",
        {f"of {n:,} snippets": partial(pool, starts + torch.tensor([0, n])) for n in (100, 1000, 10_000)},
        5,
    )
