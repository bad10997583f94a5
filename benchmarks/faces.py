"""The cascade and its C export beside OpenCV 4's Haar cascade, on one thread each and the same window sizes."""

import ctypes
import os
import subprocess
import time
from functools import partial

import cv2
import numpy as np

import spanbox
from benchmarks.timing import SHARED, WORK, race
from spanbox import Dataset, Regions
from spanbox.detectors.cascade.c_source import c_source

FACES = SHARED / "faces"
GCC = ("gcc", "-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror")
PICTURE = np.dtype([("pixels", "P"), ("width", "i"), ("height", "i"), ("stride", "n"), ("format", "i")], align=True)
SEARCH = np.dtype([("min_size", "d"), ("scale_step", "d"), ("windows", "l")], align=True)
BOX = np.dtype([("corners", "d", 4), ("score", "d"), ("label", "i")], align=True)


def main():
    WORK.mkdir(exist_ok=True)
    model, start = WORK / "faces.safetensors", time.perf_counter()
    spanbox.train(
        FACES / "crops_36x36.npz", model, detector="cascade", backgrounds=FACES / "backgrounds", minutes=10, force=True
    )
    print(f"trained in {time.perf_counter() - start:.0f} s")
    compare(model)


def one_picture(corners, scores):
    return Regions.from_corners(np.zeros(len(scores)), np.zeros(len(scores)), corners, score=scores)


def in_c(source):
    """`find` through the exported file, as a library."""
    subprocess.run([*GCC, "-shared", "-fPIC", source, "-o", WORK / "faces.so"], check=True)
    library = ctypes.CDLL(str(WORK / "faces.so"))
    library.faces_work_size.restype, library.faces_find.restype = ctypes.c_size_t, ctypes.c_long

    def find(pixels, smallest):
        height, width = pixels.shape
        picture = np.array([(pixels.ctypes.data, width, height, width, 0)], PICTURE)
        search = np.array([(smallest, 0, 0)], SEARCH)
        work, boxes = np.empty(library.faces_work_size(width, height, search.ctypes), np.uint8), ctypes.c_void_p()
        size = ctypes.c_size_t(len(work))
        count = library.faces_find(picture.ctypes, search.ctypes, work.ctypes, size, ctypes.byref(boxes))
        found = np.frombuffer(ctypes.string_at(boxes, count * BOX.itemsize), BOX)
        return one_picture(found["corners"], found["score"])

    return find


def under_sanitisers(source):
    """`find` through the exported file's example program, which stops at any fault."""
    checks = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
    subprocess.run([*GCC, *checks, "-DFACES_MAIN", source, "-o", WORK / "faces"], check=True)

    def find(pixels, smallest):
        cv2.imwrite(str(WORK / "scene.pgm"), pixels)
        lines = subprocess.check_output([WORK / "faces", WORK / "scene.pgm", "0", str(smallest)]).splitlines()
        rows = np.array([line.split()[:5] for line in lines], float).reshape(-1, 5)
        return one_picture(rows[:, :4], rows[:, 4])

    return find


def compare(model, split="test"):
    truth, ours = spanbox.load(FACES / f"{split}.json"), spanbox.load_detector(model)
    haar = cv2.CascadeClassifier(os.path.join(cv2.data.haarcascades, "haarcascade_frontalface_alt2.xml"))  # noqa: PTH118
    pictures = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in truth.items.path]
    cv2.setNumThreads(1)

    def by_haar(picture, smallest):
        boxes, neighbours = haar.detectMultiScale2(picture, 1.1, 1, minSize=(smallest, smallest))
        boxes = np.reshape(boxes, (-1, 4))
        return one_picture(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), np.ravel(neighbours))

    WORK.mkdir(exist_ok=True)
    (source := WORK / "faces.c").write_bytes(c_source(ours, "faces"))
    rivals = {"C": in_c(source), "spanbox": ours.find, "Haar": by_haar}
    ours.find(pictures[0])  # loads the kernels
    for smallest, more in ((24, {"C under the sanitisers": under_sanitisers(source)}), (20, {})):
        found = {}

        def run(name, find, smallest=smallest, found=found):
            found[name] = [find(picture, smallest) for picture in pictures]

        title = f"{len(pictures)} scenes from {smallest} pixels"
        race(title, {name: partial(run, name, find) for name, find in (rivals | more).items()}, 1)
        for name, parts in found.items():
            regions = Regions.join_by_item(parts, 2)
            scores = spanbox.evaluate(truth, Dataset(truth.items, truth.classes, regions), iou=0.3)
            print(f"  {name}: AP {scores.map:.4f}", flush=True)
