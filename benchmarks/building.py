"""Builds with boxes and with masks beside albumentations, and label conversion beside supervision."""

import json
import multiprocessing
import os
import random
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks.peers import without
from benchmarks.timing import SHARED, SPANBOX, WORK, peer, process, race


def _augmented(job):
    import albumentations
    import cv2

    global pipeline
    if "pipeline" not in globals():
        cv2.setNumThreads(1)
        steps = [albumentations.Affine(rotate=(-10, 10), fit_output=True, p=1), albumentations.RandomRotate90(p=1)]
        pipeline = albumentations.Compose(steps, albumentations.BboxParams("coco", ["labels"], clip=True))
    path, boxes, labels = job
    shutil.copyfile(path, f"out/{Path(path).name}")
    picture, rows = cv2.imread(path), [(Path(path).name, boxes, labels)]
    for copy in range(3):
        made, name = pipeline(image=picture, bboxes=boxes, labels=labels), f"{Path(path).stem}-{copy}.jpg"
        cv2.imwrite(f"out/{name}", made["image"], [cv2.IMWRITE_JPEG_QUALITY, 95])
        rows.append((name, [list(map(float, box)) for box in made["bboxes"]], list(map(int, made["labels"]))))
    return rows


def with_albumentations(labels):
    without("torch")
    import albumentations  # noqa: F401  # once, before the fork

    content, by_image = json.loads(Path(labels).read_text()), {}
    for annotation in content["annotations"]:
        by_image.setdefault(annotation["image_id"], []).append(annotation)
    images = [
        image
        for image in content["images"]
        if any(a["area"] >= 1024 for a in by_image.get(image["id"], ()))
        and 0.25 <= image["width"] / image["height"] <= 4
    ]
    counts = Counter(a["category_id"] for image in images for a in by_image[image["id"]])
    jobs = [
        (str(Path(labels).parent / image["file_name"]), [a["bbox"] for a in kept], [a["category_id"] for a in kept])
        for image in images
        if (kept := [a for a in by_image[image["id"]] if counts[a["category_id"]] >= 20])
    ]
    Path("out").mkdir()
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        Path("out/labels.json").write_text(json.dumps(pool.map(_augmented, jobs, 8)))


def _augmented_masks(job):
    import albumentations
    import cv2
    import numpy as np
    from pycocotools import mask as rle

    global pipeline
    if "pipeline" not in globals():
        cv2.setNumThreads(1)
        turn = albumentations.Affine(rotate=(-10, 10), fit_output=True, p=1)
        pipeline = albumentations.Compose([turn, albumentations.HorizontalFlip()])
    path, annotations = job
    picture, rows = cv2.imread(path), []
    masks = np.ascontiguousarray(rle.decode([a["segmentation"] for a in annotations]).transpose(2, 0, 1))
    for copy in range(3):
        made, name = pipeline(image=picture, masks=masks), f"{Path(path).stem}-{copy}.jpg"
        cv2.imwrite(f"out/{name}", made["image"], [cv2.IMWRITE_JPEG_QUALITY, 95])
        for annotation, mask in zip(annotations, made["masks"], strict=True):
            runs = rle.encode(cv2.transpose(mask).T)  # several times as fast as `asfortranarray`
            box, area = rle.toBbox(runs).tolist(), int(rle.area(runs))
            rows.append((name, annotation["category_id"], box, area, runs["size"], runs["counts"].decode()))
    return rows


def masks_with_albumentations(labels):
    without("torch")
    import albumentations  # noqa: F401  # once, before the fork

    content, by_image = json.loads(Path(labels).read_text()), {}
    for annotation in content["annotations"]:
        by_image.setdefault(annotation["image_id"], []).append(annotation)
    jobs = [(str(Path(labels).parent / image["file_name"]), by_image[image["id"]]) for image in content["images"]]
    Path("out").mkdir()
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        Path("out/labels.json").write_text(json.dumps(pool.map(_augmented_masks, jobs, 4)))


def as_masks(source, name, repeats=1):
    """A COCO set with every outline as a run-length mask, and each picture `repeats` times."""
    from dataclasses import replace

    import numpy as np

    import spanbox
    from spanbox.core.masks import Masks

    data = spanbox.load(source)
    data = data.keep_regions(data.regions.has("polygons"))
    masks = Masks.from_polygons(data.regions.polygons, data.items.size[data.regions.item])
    data = replace(data, regions=replace(data.regions, polygons=None, masks=masks))
    data = data.take_items(np.tile(np.flatnonzero(data.regions_per_item()), repeats))
    spanbox.data.convert(data.with_splits(["train"] * len(data.items)), WORK / name, to="coco", force=True)
    return WORK / name / "train.json"


def clear():
    shutil.rmtree(WORK / "out", ignore_errors=True)


def race_masks():
    WORK.mkdir(exist_ok=True)
    (WORK / "masks.toml").write_text('steps = [{step = "copy"}, {step = "rotate"}, {step = "flip"}]')
    for name, source, repeats in (("aerial", "aerial/train.json", 1), ("COCO", "coco16", 20)):
        labels = as_masks(SHARED / source, f"{name}-masks", repeats)
        rivals = {
            "spanbox": partial(process, *SPANBOX, "data", "build", labels, "-o", "out", "--recipe", "masks.toml"),
            "albumentations": partial(peer, "building", "masks_with_albumentations", labels),
        }
        race(f"three turned and flipped copies with masks, on {name}", rivals, before=clear)


def with_supervision(labels, images, to):
    import supervision

    data = supervision.DetectionDataset.from_coco(images, labels)
    kept = {path: found for path, found in data.annotations.items() if (found.box_area >= 1024).any()}
    data = supervision.DetectionDataset(data.classes, list(kept), kept)
    data.as_coco(annotations_path="out/labels.json") if to == "coco" else data.as_yolo(
        None, "out/labels", "out/data.yaml"
    )


def many_labels(count):
    """Every name is a link to one real photo, since supervision opens the images to learn their sizes."""
    folder, dice = WORK / f"labels-{count}", random.Random(0)
    if not (folder / "labels.json").exists():
        (folder / "images").mkdir(parents=True, exist_ok=True)
        for n in range(count):
            if n % 50_000:  # file systems limit the links to one file
                (folder / f"images/{n}.jpg").hardlink_to(folder / f"images/{n - 1}.jpg")
            else:
                shutil.copyfile(SHARED / "bccd/JPEGImages/BloodImage_00000.jpg", folder / f"images/{n}.jpg")
        images = [{"id": n + 1, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in range(count)]
        boxes = ([round(dice.uniform(2, 200), 2) for _ in range(4)] for _ in range(7 * count))
        annotations = [
            {
                "id": n + 1,
                "image_id": n // 7 + 1,
                "category_id": dice.randint(1, 80),
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": 0,
            }
            for n, box in enumerate(boxes)
        ]
        categories = [{"id": c, "name": f"c{c}"} for c in range(1, 81)]
        (folder / "labels.json").write_text(
            json.dumps({"images": images, "annotations": annotations, "categories": categories})
        )
    return folder / "labels.json", folder / "images"


def main():
    import spanbox

    spanbox.data.convert(SHARED / "bccd", WORK / "bccd", to="coco", force=True)
    for name, labels in (("logos", SHARED / "logos/train.json"), ("BCCD", WORK / "bccd/train.json")):
        rivals = {
            "spanbox": partial(process, *SPANBOX, "data", "build", labels, "-o", "out", "--recipe", "rotate10-turns"),
            "albumentations": partial(peer, "building", "with_albumentations", labels),
        }
        race(f"rotate10-turns on {name}", rivals, before=clear)
    race_masks()
    labels, images = many_labels(100_000)
    for to in ("coco", "yolo"):
        rivals = {
            "spanbox": partial(
                process,
                *SPANBOX,
                "data",
                "build",
                labels,
                "-o",
                "out",
                "--recipe",
                "filter",
                "--to",
                to,
                "--labels-only",
            ),
            "supervision": partial(peer, "building", "with_supervision", labels, images, to),
        }
        race(f"labels of 100,000 images, COCO to {to}", rivals, 1, clear)
