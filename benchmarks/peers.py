"""Other tools' ways to do the jobs of the `commands` benchmark. Each runs as a process, in the folder of the inputs."""

from pathlib import Path

TRUTH = "truth/annotations.json"


def ultrafast_eval():
    from benchmarks.scoring import whole

    whole("ultrafast_pycocotools", TRUTH, "old.json")


def hotcoco_compare():
    import hotcoco

    from benchmarks.scoring import loaded, scored

    hotcoco.compare(*(scored(*loaded("hotcoco", TRUTH, name)) for name in ("old.json", "new.json")), n_bootstrap=100)


def albumentations_build():
    from benchmarks.building import with_albumentations

    with_albumentations("photos.json")


def _photos():
    import supervision

    return supervision.DetectionDataset.from_coco(".", "photos.json")


def supervision_convert():
    _photos().as_yolo("out/images", "out/labels", "out/data.yaml")


def supervision_split():
    for name, part in zip(("train", "test"), _photos().split(0.8, random_state=0), strict=True):
        part.as_coco(f"out/{name}", f"out/{name}.json")


def supervision_voc():
    import supervision

    data = supervision.DetectionDataset.from_pascal_voc("voc/JPEGImages", "voc/Annotations")
    data.as_coco(annotations_path="out/labels.json")


def supervision_yolo():
    import supervision

    data = supervision.DetectionDataset.from_yolo("yolo/images/train", "yolo/labels/train", "yolo/data.yaml")
    data.as_coco(annotations_path="out/labels.json")


def plain_convert():
    from benchmarks import lists

    lists.plain_convert("list.txt", "frames.csv", "out.txt")


def plain_bsip():
    from benchmarks import stumps

    stumps.plain(20, "samples.vec")


def _samples():
    import numpy as np

    records = np.frombuffer(Path("samples.vec").read_bytes(), np.uint8, offset=2).reshape(-1, 401)
    return records[:, :-1].astype(np.float32), records[:, -1] == 1


def lightgbm_train():
    import lightgbm

    images, labels = _samples()
    data = lightgbm.Dataset(images[: len(labels) * 4 // 5], labels[: len(labels) * 4 // 5])
    lightgbm.train({"objective": "binary", "verbose": -1}, data, 200).save_model("lightgbm.txt")


def lightgbm_predict():
    import lightgbm

    print(*lightgbm.Booster(model_file="lightgbm.txt").predict(_samples()[0]), sep="\n")
