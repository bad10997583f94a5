"""Masks, keypoints, LVIS and oriented boxes beside hotcoco and vernier. The truth is real, and repeated."""

import contextlib
import io
import json
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import SHARED, SPANBOX, WORK, peer, process, race

SOURCES = {
    "segm": "masks/gt.json",
    "lvis": "lvis/gt.json",
    "keypoints": "keypoints/mini_train.gt.json",
    "obb": "masks/gt.json",
}
RESULTS_OF_AN_IMAGE = {"segm": 30, "lvis": 100, "keypoints": 15, "obb": 100}


def result_like(truth, image, kind, random):
    """The truth's shape, moved and scaled by a little or by a lot."""
    from pycocotools import mask

    x, y, width, height = truth["bbox"]
    noise = random.choice([0.02, 0.08, 0.4])
    centre, shift = np.array([x + width / 2, y + height / 2]), random.normal(0, noise, 2) * (width, height)
    scale = random.lognormal(0, noise)
    result = {
        "image_id": image["id"],
        "category_id": truth["category_id"],
        "score": round(random.random() ** (1 + 20 * noise), 4),
    }
    size = np.array([width, height]) * scale
    result["bbox"] = np.hstack([centre + shift - size / 2, size]).round(2).tolist()
    if kind == "keypoints":
        points = np.reshape(truth["keypoints"], (-1, 3)).astype(float)
        points = np.where(points[:, 2:] > 0, points[:, :2], centre) + random.normal(0, noise, (len(points), 2)) * (
            width,
            height,
        )
        return result | {"keypoints": np.column_stack([points, np.ones(len(points))]).round(2).ravel().tolist()}
    if kind == "obb":
        return result | {"obb": [*(centre + shift).round(2), *size.round(2), truth["obb"][4] + random.normal(0, noise)]}
    rings = [
        ((np.reshape(ring, (-1, 2)) - centre) * scale + centre + shift).ravel().tolist()
        for ring in truth["segmentation"]
    ]
    rle = mask.merge(mask.frPyObjects(rings, image["height"], image["width"]))
    return result | {"segmentation": {"size": rle["size"], "counts": rle["counts"].decode()}}


def case(kind, images):
    """Results are simulated for five copies of each real image, and repeated from there."""
    folder = WORK / f"{kind}-{images}"
    if (folder / "dt.json").exists():
        return folder / "gt.json", folder / "dt.json"
    source, random = json.loads((SHARED / SOURCES[kind]).read_text()), np.random.default_rng(7)
    rows = source["annotations"]
    if kind == "obb":
        rows = [row for row in rows if not row["iscrowd"]]
        for row in rows:
            x, y, width, height = row.pop("segmentation") and row["bbox"]
            row |= {
                "obb": [x + width / 2, y + height / 2, width, height, random.uniform(-1.5, 1.5)],
                "area": width * height,
            }
    classes, models = [category["id"] for category in source["categories"]], []
    for image in source["images"] * 5:
        own = [row for row in rows if row["image_id"] == image["id"]]
        single = [row for row in own if not row.get("iscrowd")]
        found = [
            result_like(row, image, kind, random)
            for row in random.choice(single, RESULTS_OF_AN_IMAGE[kind] * bool(single))
        ]
        for result in found[::3]:
            result["category_id"] = int(random.choice(classes))
        models.append((image, own, found))
    truth, results = source | {"images": [], "annotations": []}, []
    for number in range(1, images + 1):
        image, own, found = models[number % len(models)]
        truth["images"].append(image | {"id": number, "file_name": f"{number}.jpg"})
        first = len(truth["annotations"]) + 1
        truth["annotations"] += [row | {"image_id": number, "id": id_} for id_, row in enumerate(own, first)]
        results += [
            row | {"image_id": number, "score": round(row["score"] * random.uniform(0.9, 1), 5)} for row in found
        ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "gt.json").write_text(json.dumps(truth))
    (folder / "dt.json").write_text(json.dumps(results))
    return folder / "gt.json", folder / "dt.json"


def hotcoco_scorer(kind, truth, found):
    import hotcoco

    known = hotcoco.COCO(str(truth))
    results = known.loadRes(str(found))

    def score():
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = (
                hotcoco.LVISeval(known, results, "segm") if kind == "lvis" else hotcoco.COCOeval(known, results, kind)
            )
            evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        return [evaluation.stats[0]]

    return score


def vernier_scorer(kind, truth, found, parsed=bytes):
    """It keeps no results of its own, so each run takes them in: as JSON, or as the dicts of `parsed=json.loads`."""
    from vernier import instance

    read = instance.CocoDataset.from_lvis_json if kind == "lvis" else instance.CocoDataset.from_json
    known, results = read(Path(truth).read_bytes()), parsed(Path(found).read_bytes())
    evaluator = instance.Evaluator(
        iou=instance.Keypoints() if kind == "keypoints" else instance.Segm(), parity_mode="strict"
    )
    return lambda: [evaluator.evaluate(known, results, num_threads=2).stats[0]]


PEERS = {"hotcoco": hotcoco_scorer, "vernier": vernier_scorer}


def whole(name, truth, found):
    PEERS[name]("segm", truth, found)()


def main():
    import spanbox

    for kind in SOURCES:
        files = case(kind, 5000)
        truth = spanbox.load(files[0])
        options = {"protocol": "lvis", "iou_type": "segm"} if kind == "lvis" else {"protocol": "coco", "iou_type": kind}
        ours = partial(spanbox.evaluate, truth, spanbox.load_detections(files[1], truth), **options)
        theirs = {name: scorer(kind, *files) for name, scorer in PEERS.items() if (name, kind) != ("vernier", "obb")}
        if "vernier" in theirs:
            theirs["vernier, from dicts"] = vernier_scorer(kind, *files, json.loads)
        assert abs(ours().map - theirs["hotcoco"]()[0]) < 1e-6, (ours().map, theirs["hotcoco"]())
        race(f"{kind}, 5,000 images, in memory", {"spanbox": ours} | theirs, 5)
    for images in (5000, 20_000):
        files = case("segm", images)
        commands = {"spanbox": partial(process, *SPANBOX, "eval", *files, "--iou-type", "segm")}
        race(
            f"masks, {images:,} images, whole process",
            commands | {name: partial(peer, "shapes", "whole", name, *files) for name in PEERS},
        )
