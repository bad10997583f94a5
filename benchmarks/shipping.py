"""The ONNX file beside its model, and tiles beside single pictures. It takes the models that `dense` leaves."""

import shutil
from functools import partial

import cv2
import numpy as np

import spanbox
from benchmarks.dense import MINUTES, report
from benchmarks.timing import SHARED, SPANBOX, WORK, process, race
from spanbox import Dataset


def in_montages(model, truth, side, tile):
    """What grids of `side` x `side` pictures on black show, given back to the picture in whose cell it lies.

    A montage scored as one image would lose to COCO's protocol, which counts 100 boxes of a class in an image.
    """
    cell = truth.items.size.max(0).astype(int)
    sheet, place = np.divmod(np.arange(len(truth.items)), side * side)
    origins = np.column_stack([place % side, place // side]) * cell
    montages = np.zeros((sheet[-1] + 1, *(cell[::-1] * side), 3), np.uint8)
    for path, number, (x, y) in zip(truth.items.path, sheet, origins, strict=True):
        pixels = cv2.imread(path)
        montages[number, y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
    detections = spanbox.detect(model, montages, tile=tile)
    boxes = detections.regions
    column, row = ((boxes.low + boxes.high) / 2 // cell).astype(int).T
    item = np.minimum((boxes.item * side + row) * side + column, len(origins) - 1)  # those in spare cells stay wrong
    boxes = boxes.moved(boxes.low - origins[item], boxes.high - origins[item], item=item)
    return Dataset(truth.items, detections.classes, boxes)


def main():
    for name in MINUTES:
        model, exported = WORK / f"{name}.safetensors", WORK / f"{name}.onnx"
        truth = spanbox.load(SHARED / name / "test.json")
        spanbox.export(model, exported, force=True)
        report(f"{name}, PyTorch", truth, spanbox.detect(model, truth, device="cpu"))
        report(f"{name}, ONNX", truth, spanbox.detect(exported, truth))
        for tile in ("auto", "off"):
            report(f"{name}, montages, tile {tile}", truth, in_montages(exported, truth, 6, tile))

    (photos := WORK / "200-photos").mkdir(exist_ok=True)
    for path in spanbox.load(SHARED / "logos/test.json").items.path[:200]:
        shutil.copyfile(path, photos / path.rpartition("/")[2])
    detect = partial(process, *SPANBOX, "detect", "-o", "200.csv", "--force")
    race("200 photos", {model: partial(detect, model, photos) for model in ("logos.onnx", "logos.safetensors")}, 2)
