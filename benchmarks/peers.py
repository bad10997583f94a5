"""Other tools' ways to do the jobs of the `commands` benchmark. Each runs as a process, in the folder of the inputs.

A peer's time must be its own. So each function imports what it needs, and none of spanbox.
"""

import sys


def without(*names):
    """Hide packages that a peer imports only because they are installed. It would be timed for loading them."""

    class Hider:
        @staticmethod
        def find_spec(name, *_):
            if name in names:
                raise ModuleNotFoundError(name, name=name)

    sys.meta_path.insert(0, Hider)


def _json(name):
    import json

    with open(name, "rb") as file:
        return json.load(file)


def _scored(tool, truth, found, iou_type="bbox"):
    known = tool.COCO(truth)
    evaluation = tool.COCOeval(known, known.loadRes(found), iou_type)
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation


def _files(iou_type):
    if iou_type == "bbox":
        return "truth/annotations.json", "old.json"
    return f"{iou_type}-truth.json", f"{iou_type}.json"


def coco_eval(tool, *files):
    _scored(__import__(tool), *files)


def ultrafast_eval(iou_type):
    import ultrafast_pycocotools

    _scored(ultrafast_pycocotools, *_files(iou_type), iou_type)


def hotcoco_eval(iou_type):
    import hotcoco

    _scored(hotcoco, *_files(iou_type), iou_type)


def hotcoco_compare():
    import hotcoco

    truth, _ = _files("bbox")
    hotcoco.compare(*(_scored(hotcoco, truth, name) for name in ("old.json", "new.json")), n_bootstrap=100)


def trackeval_eval():
    import os

    import trackeval

    unwanted = ("PRINT_CONFIG", "TIME_PROGRESS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES")
    evaluator = trackeval.Evaluator(dict.fromkeys(unwanted, False) | {"LOG_ON_ERROR": None})
    folders = {"GT_FOLDER": "mot", "TRACKERS_FOLDER": ".", "TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True}
    chosen = {"TRACKERS_TO_EVAL": ["tracks"], "SEQ_INFO": dict.fromkeys(os.listdir("mot"))}
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()]
    evaluator.evaluate([trackeval.datasets.MotChallenge2DBox(folders | chosen)], metrics)


def trackers_track(tracker_name):
    without("torch")
    import os

    import numpy as np
    import supervision
    import trackers

    os.mkdir("out")
    for name in os.listdir("mot"):
        tracker, rows = getattr(trackers, tracker_name)(frame_rate=25), []
        table = np.loadtxt(f"mot/{name}/det/det.txt", delimiter=",")
        for frame, own in enumerate(np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1), 1):
            corners = np.hstack([own[:, 2:4], own[:, 2:4] + own[:, 4:6]])
            linked = tracker.update(supervision.Detections(corners, confidence=own[:, 6]))
            low, high = np.hsplit(linked.xyxy, 2)
            rows.append(np.column_stack([np.full(len(linked), frame), linked.tracker_id, low, high - low]))
        tracks = np.vstack(rows)
        np.savetxt(f"out/{name}.txt", tracks[tracks[:, 1] >= 0], "%g", ",")


def cleanlab_audit():
    without("torch")
    import numpy as np
    from cleanlab.object_detection.rank import get_label_quality_scores

    truth = _json("photos.json")
    classes = range(1, len(truth["categories"]) + 1)

    def by_image(records):
        """For each image, rows of a box's corners, its score and its class."""
        rows = {image["id"]: [] for image in truth["images"]}
        for record in records:
            x, y, width, height = record["bbox"]
            rows[record["image_id"]].append(
                (x, y, x + width, y + height, record.get("score", 1), record["category_id"])
            )
        return [np.array(own, np.float32) for own in rows.values()]

    labels = [{"bboxes": own[:, :4], "labels": own[:, 5].astype(int) - 1} for own in by_image(truth["annotations"])]
    predictions = [
        np.fromiter((own[own[:, 5] == number, :5] for number in classes), object)
        for own in by_image(_json("found.json"))
    ]
    np.savetxt("out.csv", get_label_quality_scores(labels, predictions, verbose=False))


def albumentations_build():
    from benchmarks.building import with_albumentations

    with_albumentations("scenes.json")


def _photos():
    import supervision

    return supervision.DetectionDataset.from_coco(".", "photos.json")


def supervision_convert():
    _photos().as_yolo("out/images", "out/labels", "out/data.yaml")


def supervision_split():
    for name, part in zip(("train", "test"), _photos().split(0.8, random_state=0), strict=True):
        part.as_coco(f"out/{name}", f"out/{name}.json")


def supervision_to_coco(format):
    from supervision import DetectionDataset

    read, *paths = {
        "voc": (DetectionDataset.from_pascal_voc, "voc/JPEGImages", "voc/Annotations"),
        "yolo": (DetectionDataset.from_yolo, "yolo/images/train", "yolo/labels/train", "yolo/data.yaml"),
        "labelme": (DetectionDataset.from_labelme, "labelme/images", "labelme/images"),
    }[format]
    read(*paths).as_coco(annotations_path="out/labels.json")


def plain_convert():
    from benchmarks import lists

    lists.plain_convert("list.txt", "frames.csv", "out.txt")


def plain_bsip():
    from benchmarks import stumps

    stumps.plain(20, "samples.vec")


def _samples():
    import numpy as np

    records = np.fromfile("samples.vec", np.uint8, offset=2).reshape(-1, 401)
    return records[:, :-1].astype(np.float32), records[:, -1] == 1


def _lightgbm():
    without("sklearn", "pandas", "dask", "matplotlib")
    import lightgbm

    return lightgbm


def lightgbm_train():
    lightgbm, (images, labels) = _lightgbm(), _samples()
    data = lightgbm.Dataset(images[: len(labels) * 4 // 5], labels[: len(labels) * 4 // 5])
    lightgbm.train({"objective": "binary", "verbose": -1}, data, 200).save_model("lightgbm.txt")


def lightgbm_predict():
    # The small input's model serves every size, since training on the largest may have been spared.
    print(*_lightgbm().Booster(model_file="../small/lightgbm.txt").predict(_samples()[0]), sep="\n")
