"""The cascade and its C export beside OpenCV 4's Haar cascade, on one thread each and the same window sizes."""

import ctypes
import json
import subprocess
import time

import cv2
import numpy as np

import spanbox
from benchmarks.timing import ROOT, SHARED, WORK
from spanbox import Dataset, Regions
from spanbox.detectors.cascade.c_source import c_source

FACES = SHARED / "faces"
OPENCV_4 = ROOT / ".venv/opencv4/bin/python"  # `make bench` installs it
GCC = ("gcc", "-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror")
PICTURE = np.dtype([("pixels", "P"), ("width", "i"), ("height", "i"), ("stride", "n"), ("format", "i")], align=True)
SEARCH = np.dtype([("min_size", "d"), ("scale_step", "d"), ("windows", "l")], align=True)
BOX = np.dtype([("corners", "d", 4), ("score", "d"), ("label", "i")], align=True)


def main():
    if not OPENCV_4.exists():
        raise SystemExit("The Haar cascade needs OpenCV 4: run `make .venv/.opencv4`.")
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


def timed(find):
    """A search of many pictures, which gives its seconds and each one's boxes."""

    def search(pictures, smallest):
        start = time.perf_counter()
        found = [find(picture, smallest) for picture in pictures]
        return time.perf_counter() - start, found

    return search


def by_haar(pictures, smallest):
    """The same by OpenCV 4, which times itself."""
    np.savez(file := WORK / "scenes.npz", *pictures)
    printed = subprocess.check_output([OPENCV_4, "-I", ROOT / "benchmarks/haar.py", str(smallest), file])
    seconds, rows = json.loads(printed)
    found = []
    for boxes, neighbours in rows:
        low, size = np.hsplit(np.reshape(boxes, (-1, 4)), 2)
        found.append(one_picture(np.hstack([low, low + size]), np.ravel(neighbours)))
    return seconds, found


def compare(model, truth=FACES / "test.json"):
    truth, ours = spanbox.load(truth), spanbox.load_detector(model)
    pictures = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in truth.items.path]
    cv2.setNumThreads(1)
    WORK.mkdir(exist_ok=True)
    (source := WORK / "faces.c").write_bytes(c_source(ours, "faces"))
    rivals = {"Haar": by_haar, "spanbox": timed(ours.find), "C": timed(in_c(source))}
    ours.find(pictures[0])  # loads the kernels
    for smallest, more in ((24, {"C under the sanitisers": timed(under_sanitisers(source))}), (20, {})):
        print(f"{len(pictures)} scenes from {smallest} pixels")
        seconds = {}
        for name, search in (rivals | more).items():
            seconds[name], parts = search(pictures, smallest)
            detections = Dataset(truth.items, truth.classes, Regions.join_by_item(parts, 2))
            ap = spanbox.evaluate(truth, detections, iou=0.3).map
            speed = f"{1000 * seconds[name] / len(pictures):.1f} ms an image ({seconds['Haar'] / seconds[name]:.2f}x)"
            print(f"  {name}: AP {ap:.4f}, {speed}", flush=True)
