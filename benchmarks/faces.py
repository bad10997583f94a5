"""The cascade beside OpenCV 4's Haar cascade, on one thread each and the same window sizes."""

import os
import time

import cv2
import numpy as np

import spanbox
from benchmarks.timing import SHARED, WORK, race
from spanbox import Dataset, Regions

FACES = SHARED / "faces"


def main():
    WORK.mkdir(exist_ok=True)
    model, start = WORK / "faces.safetensors", time.perf_counter()
    spanbox.train(
        FACES / "crops_36x36.npz", model, detector="cascade", backgrounds=FACES / "backgrounds", minutes=10, force=True
    )
    print(f"trained in {time.perf_counter() - start:.0f} s")
    compare(model)


def compare(model, split="test"):
    truth, ours = spanbox.load(FACES / f"{split}.json"), spanbox.load_detector(model)
    haar = cv2.CascadeClassifier(os.path.join(cv2.data.haarcascades, "haarcascade_frontalface_alt2.xml"))  # noqa: PTH118
    pictures = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in truth.items.path]
    cv2.setNumThreads(1)

    def by_haar(picture, smallest):
        boxes, neighbours = haar.detectMultiScale2(picture, 1.1, 1, minSize=(smallest, smallest))
        boxes = np.reshape(boxes, (-1, 4))
        return Regions(
            0 * boxes[:, 0], 0 * boxes[:, 0], boxes[:, :2], boxes[:, :2] + boxes[:, 2:], np.ravel(neighbours)
        )

    for smallest in (24, 20):
        found = {}

        def run(name, find, smallest=smallest, found=found):
            found[name] = [find(picture, smallest) for picture in pictures]

        race(
            f"{len(pictures)} scenes from {smallest} pixels",
            {"spanbox": lambda: run("spanbox", ours.find), "Haar": lambda: run("Haar", by_haar)},
            1,
        )
        for name, parts in found.items():
            regions = Regions.join(
                [Regions(r.item + item, r.label, r.low, r.high, r.score) for item, r in enumerate(parts)]
            )
            scores = spanbox.evaluate(truth, Dataset(truth.items, truth.classes, regions), iou=0.3)
            print(f"  {name}: AP {scores.map:.4f}", flush=True)
