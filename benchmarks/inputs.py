"""Generated inputs of three sizes for the `commands` benchmark. Nothing in spanbox was tuned on them."""

import json
import shutil
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

import spanbox
from benchmarks.timing import WORK
from spanbox import Dataset, Items, Regions
from spanbox.formats import coco

SIZES = ("small", "usual", "tenfold")
COUNTS = {
    "photos": (20, 500, 5000),  # of 640 x 480, with four boxes each
    "scenes": (10, 100, 1000),  # the first of those, for the detectors
    "labelled images": (100, 10_000, 100_000),  # with seven boxes each
    "scored images": (50, 5000, 50_000),  # with seven boxes and 100 detections each, of 80 classes
    "videos": (10, 400, 4000),  # of two minutes, with five spans, 386 windows and 600 snippets each
    "sequences": (4, 40, 400),  # the first of those, for the action detector
    "clips": (1, 4, 40),  # ten seconds of 320 x 240
    "samples": (200, 4000, 40_000),  # of 20 x 20
}
STUDY = """train = "scenes.json"
test = "held-out/scenes.json"
recipes = ["plain.toml", "tilted.toml"]
seeds = [0]
detector = {name = "cascade", steps = 20}
"""


def folder_of(size):
    """The inputs of one size, made on first use."""
    folder, random = WORK / "commands" / size, np.random.default_rng([2027, SIZES.index(size)])
    if not (folder / "study.toml").exists():
        count = {kind: counts[SIZES.index(size)] for kind, counts in COUNTS.items()}
        shutil.rmtree(folder, ignore_errors=True)
        photos(folder, count["photos"], count["scenes"], random)
        photos(folder / "held-out", count["scenes"] // 2, count["scenes"] // 2, random)
        labels(folder, count["labelled images"], random)
        detections(folder, count["scored images"], random)
        spans(folder, count["videos"], count["sequences"], random)
        clips(folder / "clips", count["clips"], random)
        samples(folder, count["samples"], random)
        (folder / "plain.toml").write_text("")
        (folder / "tilted.toml").write_text('steps = [{step = "rotate"}]')
        (folder / "study.toml").write_text(STUDY)
    return folder


def scenery(random, size):
    return cv2.resize(random.integers(0, 256, (9, 12, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)


def photos(folder, count, scenes, random):
    (folder / "images").mkdir(parents=True)
    images, annotations = [], []
    grain = random.integers(0, 24, (480, 640, 3), np.uint8)
    for number in range(1, count + 1):
        picture = cv2.add(scenery(random, (640, 480)), grain)
        for _ in range(4):
            x, y, side, label = random.integers([0, 0, 40, 1], [520, 360, 120, 3]).tolist()
            if label == 1:
                cv2.circle(picture, (x + side // 2, y + side // 2), side // 2 - 2, (255, 255, 255), 4)
            else:
                cv2.drawMarker(picture, (x + side // 2, y + side // 2), (0, 0, 0), cv2.MARKER_STAR, side, 4)
            box = {"bbox": [x, y, side, side], "area": side**2, "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": label} | box)
        cv2.imwrite(str(folder / f"images/{number}.jpg"), picture)
        images.append({"id": number, "file_name": f"images/{number}.jpg", "width": 640, "height": 480})
    categories = [{"id": 1, "name": "ring"}, {"id": 2, "name": "star"}]
    for name, end in (("photos", count), ("scenes", scenes)):
        content = {"images": images[:end], "annotations": annotations[: 4 * end], "categories": categories}
        (folder / f"{name}.json").write_text(json.dumps(content))


def boxes(count, each, random):
    low, size = random.uniform([[0, 0], [8, 8]], [[440, 280], [200, 200]], (count * each, 2, 2)).round(2).swapaxes(0, 1)
    return Regions(np.arange(count).repeat(each), random.integers(80, size=len(low)), low, low + size)


def as_coco(regions, count):
    names = [f"{number}.jpg" for number in range(1, count + 1)]
    items = Items.of(range(1, count + 1), 2, name=names, size=np.tile([640, 480], (count, 1)))
    return Dataset(items, tuple(f"class {label}" for label in range(80)), regions)


def labels(folder, count, random):
    """As VOC and as YOLO, where every image is a link to one photo."""
    data = as_coco(boxes(count, 7, random), count)
    for to, images in (("voc", "JPEGImages"), ("yolo", "images/train")):
        spanbox.data.convert(data, folder / to, to=to, labels_only=True)
        (folder / to / "spanbox.json").unlink()
        (folder / to / images).mkdir(exist_ok=True)
        for name in data.items.name:
            (folder / to / images / name).symlink_to(folder / "images/1.jpg")


def detections(folder, count, random):
    truths = boxes(count, 7, random)
    spanbox.data.convert(truth := as_coco(truths, count), folder / "truth", labels_only=True)
    for name in ("old", "new"):
        near = truths[np.arange(len(truths)).repeat(3)]
        shift = (random.normal(0, 0.08, near.low.shape) * near.size).round(2)
        found = Regions.join([near.moved(near.low + shift, near.high + shift), boxes(count, 79, random)])
        score = np.append(random.beta(4, 2, len(near)), random.beta(1, 6, 79 * count)).round(5)
        found, _ = found.moved(found.low, found.high, score=score).by_item(count)
        (folder / f"{name}.json").write_bytes(coco.detections_text(Dataset(truth.items, truth.classes, found), name))


def spans(folder, count, sequences, random):
    rows, scores, features = [], {}, {}
    for number in range(count):
        signal = np.zeros((600, 4), np.float32)
        for slot in range(5):
            start, length, label = random.integers([0, 10, 0], [40, 80, 4]).tolist()
            signal[slot * 120 + start :][:length, label] = 1
            rows.append(
                f"v{number},{slot * 24 + start / 5:g},{slot * 24 + (start + length) / 5:g},act {label},120,25\n"
            )
        scores[f"v{number}"] = (signal.sum(1) * 4 - 2 + random.normal(0, 2, 600)).astype(np.float32)
        if number < sequences:
            features[f"v{number}"] = np.tile(signal, 16) + random.standard_normal((600, 64), np.float32)
    for name, end in (("actions", count), ("sequences", sequences)):
        (folder / f"{name}.csv").write_text("video,start,end,label,video_duration,fps\n" + "".join(rows[: 5 * end]))
    (folder / "frames.csv").write_text("id,frames\n" + "".join(f"v{number},3000\n" for number in range(count)))
    np.savez(folder / "scores.npz", **scores)
    np.savez(folder / "features.npz", **features)
    spanbox.proposals.generate(folder / "actions.csv", folder / "list.txt", unit="normalized")


def clips(folder, count, random):
    import av

    folder.mkdir()
    for number in range(count):
        picture = scenery(random, (320, 240))
        with av.open(folder / f"{number}.mp4", "w") as container:
            stream = container.add_stream("mpeg4", Fraction(25), width=320, height=240)
            for frame in range(250):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, frame, 1), "rgb24")))
            container.mux(stream.encode())


def samples(folder, count, random):
    classes, shape = np.arange(count) % 2, random.normal(0, 4, (20, 20))
    images = random.normal(128, 40, (count, 20, 20)) + shape * classes[:, None, None]
    spanbox.write_vec(Path(folder, "samples.vec"), images.clip(0, 255).astype(np.uint8), classes)
