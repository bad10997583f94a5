"""Generated inputs of three sizes for the `commands` benchmark. Nothing in spanbox was tuned on them."""

import json
import shutil
from fractions import Fraction
from pathlib import Path

import cv2
import msgspec
import numpy as np

import spanbox
from benchmarks.timing import WORK
from spanbox import Dataset, Items, Regions
from spanbox.formats import coco

SIZES = ("small", "usual", "tenfold")
COUNTS = {
    "photos": (20, 500, 5000),  # of 640 x 480, with four boxes and 20 detections each
    "scenes": (10, 100, 1000),  # the first of those
    "few scenes": (10, 20, 200),  # the same, for the costliest jobs
    "labelled images": (100, 2000, 20_000),  # with seven boxes each
    "scored images": (50, 5000, 50_000),  # with seven boxes and 100 detections each, of 80 classes
    "shaped images": (50, 1000, 10_000),  # with seven objects and 21 detections each, of 10 classes
    "frames": (100, 2000, 20_000),  # with 20 objects each, in videos of up to 500
    "videos": (10, 400, 4000),  # of two minutes, with five spans, 100 detections, 386 windows and 600 snippets each
    "sequences": (4, 40, 400),  # the first of those, for the action detector
    "clips": (1, 3, 30),  # ten seconds of 320 x 240
    "samples": (200, 4000, 40_000),  # of 20 x 20
}
STUDY = """train = "few-scenes.json"
test = "held-out/photos.json"
recipes = ["plain.toml", "tilted.toml"]
seeds = [0]
detector = {name = "cascade", steps = 10}
"""


def folder_of(size):
    """The inputs of one size, made on first use and when their counts change."""
    folder, random = WORK / "commands" / size, np.random.default_rng([2027, SIZES.index(size)])
    count = {kind: counts[SIZES.index(size)] for kind, counts in COUNTS.items()}
    stamp = folder / "counts.json"
    if not stamp.exists() or json.loads(stamp.read_text()) != count:
        shutil.rmtree(folder, ignore_errors=True)
        photos(folder, count["photos"], {"scenes": count["scenes"], "few-scenes": count["few scenes"]}, random)
        photos(folder / "held-out", count["few scenes"] // 2, {}, random)
        labels(folder, count["labelled images"], random)
        detections(folder, count["scored images"], random)
        shapes(folder, count["shaped images"], random)
        tracks(folder, count["frames"], random)
        spans(folder, count["videos"], count["sequences"], random)
        clips(folder / "clips", count["clips"], random)
        samples(folder, count["samples"], random)
        (folder / "plain.toml").write_text("")
        (folder / "tilted.toml").write_text('steps = [{step = "rotate"}]')
        (folder / "study.toml").write_text(STUDY)
        stamp.write_text(json.dumps(count))
    return folder


def scenery(random, size):
    return cv2.resize(random.integers(0, 256, (9, 12, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)


def draw_objects(picture, count, random):
    """Rings and stars. Gives the class number and the box of each."""
    height, width = picture.shape[:2]
    drawn = random.integers([0, 0, 40, 1], [width - 120, height - 120, 120, 3], (count, 4)).tolist()
    for x, y, side, label in drawn:
        if label == 1:
            cv2.circle(picture, (x + side // 2, y + side // 2), side // 2 - 2, (255, 255, 255), 4)
        else:
            cv2.drawMarker(picture, (x + side // 2, y + side // 2), (0, 0, 0), cv2.MARKER_STAR, side, 4)
    return [(label, [x, y, side, side]) for x, y, side, label in drawn]


def photos(folder, count, parts, random):
    """`parts` are the names and lengths of data sets of the first photos. Detections lie near every object."""
    (folder / "images").mkdir(parents=True)
    images, annotations, found = [], [], []
    grain = random.integers(0, 24, (480, 640, 3), np.uint8)
    for number in range(1, count + 1):
        picture = cv2.add(scenery(random, (640, 480)), grain)
        for label, box in draw_objects(picture, 4, random):
            own = {"image_id": number, "category_id": label}
            annotations.append(own | {"id": len(annotations) + 1, "bbox": box, "area": box[2] ** 2, "iscrowd": 0})
            errors = random.normal(0, box[2], (5, 4)) * np.array([[0.04], [0.1], [0.1], [0.2], [0.2]])
            scores = random.beta([8, 1, 1, 1, 1], [2, 4, 4, 8, 8]).round(4).tolist()
            near = np.abs(box + errors).round(2).tolist()
            found += [own | {"bbox": bbox, "score": score} for bbox, score in zip(near, scores, strict=True)]
        cv2.imwrite(str(folder / f"images/{number}.jpg"), picture)
        images.append({"id": number, "file_name": f"images/{number}.jpg", "width": 640, "height": 480})
    categories = [{"id": 1, "name": "ring"}, {"id": 2, "name": "star"}]
    for name, end in ({"photos": count} | parts).items():
        content = {"images": images[:end], "annotations": annotations[: 4 * end], "categories": categories}
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "found.json").write_text(json.dumps(found))


def boxes(count, each, random):
    low, size = random.uniform([[0, 0], [8, 8]], [[440, 280], [200, 200]], (count * each, 2, 2)).round(2).swapaxes(0, 1)
    return Regions(np.arange(count).repeat(each), random.integers(80, size=len(low)), low, low + size)


def as_coco(regions, count):
    names = [f"{number}.jpg" for number in range(1, count + 1)]
    items = Items.of(range(1, count + 1), 2, name=names, size=np.tile([640, 480], (count, 1)))
    return Dataset(items, tuple(f"class {label}" for label in range(80)), regions)


def labels(folder, count, random):
    """In several formats. Where a peer looks for the images, each is a link to one photo."""
    data = as_coco(boxes(count, 7, random), count)
    for to in ("voc", "yolo", "labelme", "cvat", "label-studio"):
        spanbox.data.convert(data, folder / to, to=to, labels_only=True)
        (folder / to / "spanbox.json").unlink()
    for images in (folder / "voc/JPEGImages", folder / "yolo/images/train", folder / "labelme/images"):
        images.mkdir(exist_ok=True)
        for name in data.items.name:
            (images / name).symlink_to((folder / "images/1.jpg").relative_to(images, walk_up=True))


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


def shapes(folder, count, random):
    """Turned ellipses: as outlines and masks, as 17 keypoints around them, and as oriented boxes."""
    from pycocotools import mask

    truths = random.uniform([110, 110, 16, 16, -1.5], [530, 370, 200, 200, 1.5], (7 * count, 5))  # cx, cy, w, h, angle
    near = truths.repeat(3, 0)
    errors = random.normal(0, 0.08, near.shape)
    near += errors * np.column_stack([near[:, 2:4], near[:, 2:4], np.ones(len(near))])
    classes = random.integers(1, 11, len(truths))

    def records(ellipses, each, more):
        """By IoU type, COCO's record of each ellipse with the columns of `more`."""
        x, y, width, height, angle = ellipses.T[..., None]
        around = np.arange(17) * 2 * np.pi / 17
        rim = x + 1j * y + (width * np.cos(around) + 1j * height * np.sin(around)) / 2 * np.exp(1j * angle)
        points = np.dstack([rim.real, rim.imag, np.full(rim.shape, 2)]).round(2)
        low, size = points[..., :2].min(1), np.ptp(points[..., :2], axis=1).round(2)
        outlines = points[..., :2].reshape(len(points), 1, -1).tolist()
        if "score" in more:
            runs = mask.frPyObjects([ring for (ring,) in outlines], 480, 640)
            outlines = [own | {"counts": own["counts"].decode()} for own in runs]
        common = {"image_id": np.arange(count).repeat(7 * each) + 1, "category_id": classes.repeat(each)}
        common = {key: column.tolist() for key, column in (common | {"bbox": np.hstack([low, size])} | more).items()}
        own = {
            "segm": {"segmentation": outlines},
            "keypoints": {"keypoints": points.reshape(len(points), -1).tolist(), "num_keypoints": [17] * len(points)},
            "obb": {"obb": ellipses.round(3).tolist()},
        }
        for kind, shape in own.items():
            columns = common | shape
            yield kind, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    images = [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(1, count + 1)]
    categories = [{"id": n, "name": f"class {n}"} for n in range(1, 11)]
    area = (truths[:, 2] * truths[:, 3] * np.pi / 4).round(2)
    for kind, rows in records(truths, 1, {"id": np.arange(len(truths)) + 1, "area": area, "iscrowd": 0 * classes}):
        content = {"images": images, "annotations": rows, "categories": categories}
        (folder / f"{kind}-truth.json").write_bytes(msgspec.json.encode(content))
    for kind, rows in records(near, 3, {"score": random.random(len(near)).round(5)}):
        (folder / f"{kind}.json").write_bytes(msgspec.json.encode(rows))


def tracks(folder, count, random):
    """MOTChallenge's sequences of walkers who each stay for four seconds, with detections and a tracker's results."""
    length = min(count, 500)
    frame = np.arange(length).repeat(20)
    place = np.tile(np.arange(20), length)
    stay, age = np.divmod(frame + 5 * place, 100)
    track, ones = 20 * stay + place, np.ones(len(frame))
    for name in (f"walk{number}" for number in range(count // length)):
        walkers = random.uniform([300, 100, -3, -1, 30], [1500, 700, 3, 1, 90], (track.max() + 1, 5))[track]
        box = np.hstack([walkers[:, :2] + age[:, None] * walkers[:, 2:4], walkers[:, 4:] * (1, 2.5)])
        seen = box + random.normal(0, 0.04, box.shape) * np.tile(box[:, 2:], 2)
        score = random.beta(5, 2, len(frame))
        found = random.random(len(frame)) < 0.9
        files = {
            f"mot/{name}/gt/gt.txt": np.column_stack([frame + 1, track + 1, box, ones, ones, ones]),
            f"mot/{name}/det/det.txt": np.column_stack([frame + 1, -ones, seen, score])[found],
            f"tracks/{name}.txt": np.column_stack([frame + 1, 2 * track + (age > 70), seen, score, -ones])[found],
        }
        for path, table in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            np.savetxt(folder / path, table.round(2), "%g", ",")
        info = f"[Sequence]\nname={name}\nframeRate=25\nseqLength={length}\nimWidth=1920\nimHeight=1080\n"
        (folder / f"mot/{name}/seqinfo.ini").write_text(info)


def spans(folder, count, sequences, random):
    rows, found, scores, features = [], [], {}, {}
    for number in range(count):
        signal = np.zeros((600, 4), np.float32)
        for slot in range(5):
            start, length, label = random.integers([0, 10, 0], [40, 80, 4]).tolist()
            signal[slot * 120 + start :][:length, label] = 1
            rows.append(
                f"v{number},{slot * 24 + start / 5:g},{slot * 24 + (start + length) / 5:g},act {label},120,25\n"
            )
        for start, length, label, score in random.uniform([0, 2, 0, 0], [104, 16, 4, 1], (100, 4)).tolist():
            found.append(f"v{number},{start:.2f},{start + length:.2f},act {int(label)},{score:.4f}\n")
        scores[f"v{number}"] = (signal.sum(1) * 4 - 2 + random.normal(0, 2, 600)).astype(np.float32)
        if number < sequences:
            features[f"v{number}"] = np.tile(signal, 16) + random.standard_normal((600, 64), np.float32)
    for name, end in (("actions", count), ("sequences", sequences)):
        (folder / f"{name}.csv").write_text("video,start,end,label,video_duration,fps\n" + "".join(rows[: 5 * end]))
    (folder / "frames.csv").write_text("id,frames\n" + "".join(f"v{number},3000\n" for number in range(count)))
    (folder / "spans.csv").write_text("video,start,end,label,score\n" + "".join(found))
    spanbox.data.convert(folder / "actions.csv", folder / "elan", to="elan")
    np.savez(folder / "scores.npz", **scores)
    np.savez(folder / "features.npz", **features)
    spanbox.proposals.generate(folder / "actions.csv", folder / "list.txt", unit="normalized")


def clips(folder, count, random):
    import av

    folder.mkdir()
    for number in range(count):
        picture = scenery(random, (320, 240))
        draw_objects(picture, 2, random)
        with av.open(folder / f"{number}.mp4", "w") as container:
            stream = container.add_stream("mpeg4", Fraction(25), width=320, height=240)
            for frame in range(250):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, frame, 1), "rgb24")))
            container.mux(stream.encode())


def samples(folder, count, random):
    classes, shape = np.arange(count) % 2, random.normal(0, 4, (20, 20))
    images = random.normal(128, 40, (count, 20, 20)) + shape * classes[:, None, None]
    spanbox.write_vec(Path(folder, "samples.vec"), images.clip(0, 255).astype(np.uint8), classes)
