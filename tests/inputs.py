"""Small inputs for tests."""

import gzip
import importlib.util
import json
import os
import shutil
from fractions import Fraction
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from PIL import Image

from spanbox import Dataset, Items, Regions


def needs(*names):
    """Skip without an optional module or program, but never in CI."""
    missing = [name for name in names if not (shutil.which(name) or importlib.util.find_spec(name))]
    return pytest.mark.skipif(bool(missing) and not os.environ.get("CI"), reason=f"needs {missing}")


def dataset(rows, classes="abc", items=None, axes=2, **columns):
    """From rows of item, class name, corners and, for detections, a score."""
    table = np.array([(item, classes.index(name), *rest) for item, name, *rest in rows], float)
    table = table.reshape(len(rows), -1) if rows else np.empty((0, 3 + 2 * axes))
    if table.shape[1] > 2 + 2 * axes:
        columns["score"] = table[:, -1]
    regions = Regions.from_corners(table[:, 0], table[:, 1], table[:, 2 : 2 + 2 * axes], **columns)
    return Dataset(Items.of(range(items or int(table[:, 0].max(initial=0)) + 1), axes), tuple(classes), regions)


def photo(seed, size=(96, 64)):
    """Smooth and unlike any other, as a photo is."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def coco(folder, images, annotations, categories=None):
    """Write a COCO set. `images` maps names to pictures, and `annotations` are (image id, category id, bbox)."""
    folder = Path(folder)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name, picture in images.items():
        picture.save(folder / "images" / name)
    content = {
        "images": [
            {"id": number, "file_name": f"images/{name}", "width": picture.width, "height": picture.height}
            for number, (name, picture) in enumerate(images.items(), 1)
        ],
        "categories": [{"id": id_, "name": name} for id_, name in (categories or {1: "cat", 2: "dog"}).items()],
        "annotations": [
            {"id": number, "image_id": image, "category_id": category, "bbox": box} | dict(*more)
            for number, (image, category, box, *more) in enumerate(annotations, 1)
        ],
    }
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"


def pets(folder="pets", count=24, first=0):
    images = {f"p{number}.jpg": photo(first + number) for number in range(count)}
    return coco(folder, images, [(n + 1, 1 + n % 2, [10 + n % 7, 8, 40, 36]) for n in range(count)])


def read_json(path):
    return json.loads((gzip.open if str(path).endswith(".gz") else open)(path, "rb").read())


def edit_json(path, change):
    content = read_json(path)
    change(content)
    Path(path).write_text(json.dumps(content))
    return path


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode() if isinstance(text, str) else text)
    return Path(path)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def boxes_of(data):
    """Rows of file stem, class and corners in a fixed order, whatever the format did to ids and order."""
    regions = data.regions
    names = [PureWindowsPath(name).stem for name in data.items.name[regions.item]]
    rows = zip(names, np.array(data.classes)[regions.label].tolist(), regions.corners.tolist(), strict=True)
    return sorted(rows, key=lambda row: (row[0], row[1], np.round(np.add(row[2], 0.00137), 1).tolist()))


def notes_of(result):
    return "\n".join(map(str, result.notes))


def bars(count, classes=2, side=12, seed=0):
    """Noisy images with a bright bar whose height tells the class, sorted by class."""
    random, labels = np.random.default_rng(seed), np.arange(count) * classes // count
    images = random.integers(0, 170, (count, side, side))
    for image, label in zip(images, labels, strict=True):
        image[1 + 4 * label : 3 + 4 * label] += 60
    return images.astype(np.uint8), labels


def tiny_backbone(folder):
    """A timm folder with random weights, so that tests download nothing."""
    import timm
    import torch
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    save_for_hf(timm.create_model("test_resnet"), str(folder), safe_serialization=True)
    return str(Path(folder).absolute())


def video(name, times, rotation=0):
    """Frame n has the brightness 10 n, with a white top-left corner."""
    import av

    with av.open(name, "w") as container:
        stream = container.add_stream("mpeg4", 25, width=64, height=48, bit_rate=4_000_000)
        stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, time in enumerate(times):
            pixels = np.full((48, 64, 3), 10 * number, np.uint8)
            pixels[:16, :16] = 255
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = round(time * 1000), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return name


A, B, FAR = (0, 0, 10, 10), (20, 0, 30, 10), (50, 50, 60, 60)


def coco_case(seed):
    """Crowds, tied scores, boxes on the size groups' edges, and over 100 detections in an image and class."""
    random = np.random.default_rng(seed)
    ids = random.permutation(50)[:6].tolist()

    def row(crowded):
        box = [*(random.integers(0, 4, 2) * 16 + 0.1).tolist(), *random.choice([16, 32, 48, 96, 112], 2).tolist()]
        return {
            "image_id": ids[0 if crowded else random.integers(6)],
            "category_id": 1 if crowded else int(random.choice([1, 7, 90])),
            "bbox": box,
        }

    annotations = [row(n < 8) | {"id": n + 1, "iscrowd": int(random.random() < 0.15)} for n in range(70)]
    for annotation in annotations:
        annotation["area"] = annotation["bbox"][2] * annotation["bbox"][3] * random.choice([1, 0.6])
    truth = {
        "info": {},
        "images": [{"id": i} for i in ids],
        "categories": [{"id": c, "name": f"c{c}"} for c in (90, 1, 7, 8)],
        "annotations": annotations,
    }
    return truth, [row(random.random() < 0.3) | {"score": round(random.random(), 1)} for _ in range(500)]


def pictures(*names, size=(100, 80)):
    """A different photo under each name."""
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        photo(seed, size).save(name)


def files(texts):
    """Write text by file name. A dict or a list is JSON, and `None` is a picture of 100 x 80."""
    pictures(*(name for name, text in texts.items() if text is None))
    for name, text in texts.items():
        if text is not None:
            write(name, text if isinstance(text, str | bytes) else json.dumps(text))


def voc_xml(*objects, filename="", more=""):
    """Each object is its class and VOC's four numbers, or the text inside its element."""
    box = "<name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    inside = "".join(f"<object>{own if isinstance(own, str) else box.format(*own)}</object>" for own in objects)
    size = "<size><width>100</width><height>80</height></size>"
    return f"<annotation><filename>{filename}</filename>{size}{more}{inside}</annotation>"


def coco_json(names, annotations, categories=None):
    """Images of 100 x 80 with ids from 1, and annotations of (image id, category id, bbox, other fields)."""
    return {
        "images": [{"id": id_, "file_name": name, "width": 100, "height": 80} for id_, name in enumerate(names, 1)],
        "categories": [{"id": id_, "name": name} for id_, name in (categories or {1: "cat", 2: "dog"}).items()],
        "annotations": [
            {"id": id_, "image_id": image, "category_id": category, "bbox": box} | dict(*more)
            for id_, (image, category, box, *more) in enumerate(annotations, 1)
        ],
    }


def splits_of(data):
    return {PureWindowsPath(name).stem: split for name, split in zip(data.items.name, data.items.split, strict=True)}


def spans_of(data):
    names = data.items.id[data.regions.item]
    rows = zip(names, data.regions.label, data.regions.corners.round(6).tolist(), strict=True)
    return sorted((name, data.classes[label], *times) for name, label, times in rows)


def counted(data, words):
    return sum(note.count for note in data.notes if words in note.text)
