import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import naive
import numpy as np
import pytest
from inputs import bars, photo, read_json, write
from parsers import STORED
from PIL import Image

import spanbox
from spanbox.boost.forest import Forest
from spanbox.detectors import checkpoints
from spanbox.detectors.cascade import trainer
from spanbox.detectors.cascade.sliding_window import Cascade, Window
from spanbox.detectors.monitor import Monitor
from spanbox.detectors.options import TrainOptions
from spanbox.io.model_file import read_model_file, write_model_file
from spanbox.study.demo_data import draw_signs


@pytest.mark.parametrize("channels", [1, 3])
def test_scanning_equals_looking_at_each_window(channels):
    random = np.random.default_rng(0)
    nodes = np.dstack([*random.integers(0, 30 * channels, (2, 8, 7)), random.integers(-40, 40, (8, 7))]).astype(
        np.int32
    )
    forest, thresholds = Forest(nodes, random.integers(-4, 5, (8, 8, 1)) / 4), np.full(8, -0.6)
    picture = random.integers(0, 120, (140, 150, channels), np.uint8)
    picture[:20] = 9
    expected = {}
    for y in range(0, 136, 2):
        for x in range(0, 145, 2):
            if (window := picture[y : y + 5, x : x + 6]).std() >= 4:
                scaled = nodes.astype(float)
                scaled[..., 2] = np.floor((nodes[..., 2] + 0.5) * window.std() / 48)
                path = np.cumsum(
                    [
                        naive.tree_scores(Forest(scaled[t : t + 1].astype(int), forest.leaves[t : t + 1]), window)
                        for t in range(8)
                    ]
                )
                expected |= {(x, y): path[-1]} if (path >= thresholds).all() else {}
    corners, scores = Cascade(Window(6, 5, 0, 1, 9), forest, thresholds).scan(picture)
    assert dict(zip(map(tuple, corners.tolist()), scores, strict=True)) == expected and len(expected) > 100


def test_several_classes_are_learnt_from_boxes_and_found_without_labels(command):
    spanbox.data.split(draw_signs(Path("drawn"), 160), "signs", val=0, test=0.3, to="voc")
    command("train", "signs", "-o", "m", "--detector", "cascade", "--steps", 60)
    arrow, star = (cascade.window for cascade in spanbox.load_detector("m").cascades)
    assert arrow.width < arrow.height and star.width >= star.height
    assert "--subset" in command("detect", "m", "signs", "-o", "p.json", status=2).err
    maps = []
    for name in ("p.json", "p.tsv", "p.csv"):
        command("detect", "m", "signs", "-o", name, "--subset", "test")
        maps.append(command("eval", "signs", name, "--json").json["map"])
    assert maps[0] > 0.85 and maps == pytest.approx([maps[0]] * 3)
    command("detect", "m", "signs/JPEGImages", "-o", "all.json", "--threshold", 0.5, "--draw", "pictures")
    assert (
        min(row["score"] for row in read_json("all.json")) >= 0.5 and len(list(Path("pictures").glob("*.jpg"))) == 160
    )
    assert spanbox.evaluate("signs", "all.json", subset="test").map > 0.7
    Image.new("RGB", (3, 2)).save("tiny.png")
    assert not len(spanbox.detect("m", "tiny.png").regions)


def test_real_faces_are_learnt_from_crops_and_backgrounds(shared, command):
    faces = shared / "faces"
    command(
        "train",
        faces / "crops_36x36.npz",
        "-o",
        "m",
        "--detector",
        "cascade",
        "--backgrounds",
        faces / "backgrounds",
        "--steps",
        150,
    )
    command("detect", "m", faces / "dev.json", "-o", "p.json")
    assert spanbox.evaluate(faces / "dev.json", "p.json", iou=0.3).map > 0.7


def test_training_stops_when_the_time_is_up():
    signs = draw_signs(Path("drawn"), 20)
    spanbox.train(signs, "m", detector="cascade", minutes=1e-6, steps=10_000)
    assert [len(cascade.forest) for cascade in spanbox.load_detector("m").cascades] == [1, 1]


def test_crops_need_backgrounds_and_spans_are_refused():
    Path("crops").mkdir()
    photo(0).save("crops/a.png")
    with pytest.raises(spanbox.SpanboxError, match="--backgrounds"):
        spanbox.train("crops", "m", detector="cascade")
    spans = replace(draw_signs(Path("drawn"), 3), regions=spanbox.Regions.empty(1))
    with pytest.raises(spanbox.SpanboxError, match="holds spans"):
        spanbox.train(spans, "m", detector="cascade")


def stop_at(report, error=KeyboardInterrupt):
    """A `progress` that raises `error` at that report of training, and lists the reports in `seen`."""

    def progress(stage, done, total):
        if stage == "Training":
            progress.seen.append(done)
            if len(progress.seen) == report:
                raise error

    progress.seen = []
    return progress


def test_training_that_is_interrupted_at_every_stage_gives_the_same_model():
    signs, options = draw_signs(Path("drawn"), 12), {"detector": "cascade", "steps": 8}
    spanbox.train(signs, "whole", progress=(whole := stop_at(None)), **options)
    seen = []
    for steps in (3, 6, 8, 8, 11, 14, 16, 16):
        with pytest.raises(KeyboardInterrupt, match=f"after {steps} steps; the same command resumes"):
            spanbox.train(signs, "m", progress=(progress := stop_at(1)), **options)
        seen += progress.seen
    assert seen == whole.seen[:-1] and not Path("m").exists()
    spanbox.train(signs, "m", **options)
    assert Path("m").read_bytes() == Path("whole").read_bytes()


def test_a_resumed_training_logs_its_earlier_checks_too():
    signs, options = draw_signs(Path("drawn"), 6), {"detector": "cascade", "steps": 8}
    whole = spanbox.train(signs, "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        spanbox.train(signs, "m", progress=stop_at(3), **options)
    steps = [check.step for check in spanbox.train(signs, "m", **options).checks]
    assert steps == [check.step for check in whole.checks] and steps[0] == 3


def test_a_checkpoint_outlives_a_crash_and_serves_only_its_own_job(monkeypatch):
    monkeypatch.setattr(checkpoints, "_SECONDS_APART", -1)
    signs, options = draw_signs(Path("drawn"), 6), {"detector": "cascade", "steps": 6}
    with pytest.raises(ZeroDivisionError):
        spanbox.train(signs, "m", progress=stop_at(1, ZeroDivisionError), **options)
    kept = Path("m.partial").read_bytes()
    with pytest.raises(spanbox.SpanboxError, match="is a checkpoint"):
        spanbox.load_detector("m.partial")
    for change in ({"steps": 7}, {"seed": 1}, {"mirror": True}, {"backgrounds": "drawn"}, {}):
        if not change:
            photo(0, tuple(signs.items.size[0].astype(int))).save(signs.items.path[0])
        with pytest.raises(spanbox.SpanboxError, match=r"3 steps of training with other settings or data.*--force"):
            spanbox.train(signs, "m", **options | change)
    assert Path("m.partial").read_bytes() == kept
    spanbox.train(signs, "m", force=True, **options), spanbox.train(signs, "fresh", **options)
    assert Path("m").read_bytes() == Path("fresh").read_bytes()


def tiny_job():
    """The job that `stored/cascade.partial` began."""
    images, _ = bars(8, side=4, classes=1)
    np.savez("crops.npz", X=images)
    Path("empty").mkdir()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8)).save("empty/a.png")
    return {"data": "crops.npz", "output": "m", "detector": "cascade", "backgrounds": "empty", "steps": 6}


def test_a_stored_checkpoint_resumes():
    shutil.copy(STORED / "cascade.partial", "m.partial")
    spanbox.train(progress=(progress := stop_at(None)), **tiny_job())
    nodes = spanbox.load_detector("m").cascades[0].forest.nodes
    assert len(nodes) == 6 and progress.seen[0] == 1
    assert (nodes[:3] == read_model_file(STORED / "cascade.partial").arrays["0.nodes"]).all()


@pytest.mark.parametrize("name", ["negatives", "0.nodes", "stride", "seconds"])
def test_a_damaged_checkpoint_is_refused(name):
    file = read_model_file(STORED / "cascade.partial")
    values = file.arrays[name]
    damaged = values[..., :0] if values.ndim else values * 0
    write_model_file("m.partial", file.kind, file.raw_settings, file.arrays | {name: damaged})
    with pytest.raises(spanbox.SpanboxError, match="damaged"):
        spanbox.train(**tiny_job())


def test_the_time_before_an_interruption_counts():
    job = tiny_job() | {"minutes": 10}
    with pytest.raises(KeyboardInterrupt):
        spanbox.train(progress=stop_at(1), **job)
    file = read_model_file("m.partial")
    write_model_file("m.partial", file.kind, file.raw_settings, file.arrays | {"seconds": np.array([600.0])})
    spanbox.train(**job)
    assert len(spanbox.load_detector("m").cascades[0].forest) == 3


def crop_set(folder, size, negative_size, seed):
    """Rings that fill their pictures in `yes`, strokes in `no`, both on plain black, and their COCO file."""
    random, images, boxes = np.random.default_rng(seed), [], []
    for number in range(80):
        picture, is_ring = np.zeros((48, 48), np.uint8), number % 2
        if is_ring:
            cv2.ellipse(picture, (24, 24), random.integers(14, 19, 2).tolist(), 0, 0, 360, 255, 6)
            boxes.append({"id": number, "image_id": number, "category_id": 1, "bbox": [0, 0, *size]})
        else:
            cv2.polylines(picture, [random.integers(4, 44, (4, 2), np.int32)], False, 255, 6)
        width, height = size if is_ring else negative_size
        path = Path(folder, "yes" if is_ring else "no", f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA))
        images.append({"id": number, "file_name": path.as_posix(), "width": width, "height": height})
    labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "object"}]}
    return write(f"{folder}.json", json.dumps(labels))


@pytest.mark.parametrize(
    ("seed", "size", "negative_size"),
    [(0, (24, 24), (24, 24)), (1, (19, 19), (19, 19)), (2, (30, 70), (20, 40)), (3, (9, 8), (9, 8))],
)
def test_crops_are_learnt_as_a_data_set_and_as_two_folders(seed, size, negative_size):
    learn, check = crop_set("learn", size, negative_size, seed), crop_set("check", size, size, 9)
    spanbox.train(learn, "set", detector="cascade", steps=12, seed=seed)
    spanbox.train("learn/yes", "folders", backgrounds="learn/no", detector="cascade", steps=12, seed=seed)
    for model in ("set", "folders"):
        assert spanbox.evaluate(check, spanbox.detect(model, check), iou=0.5).map > 0.9


def test_crops_without_negatives_are_refused():
    crops = spanbox.load(crop_set("learn", (24, 24), (24, 24), 0))
    with pytest.raises(spanbox.SpanboxError, match=r"no background.*--backgrounds"):
        spanbox.train(crops.take_items(crops.regions.item), "m", detector="cascade", steps=3)


def test_training_goes_on_from_a_model_by_class_name():
    signs = draw_signs(Path("drawn"), 30)
    start = trainer.train(replace(signs, classes=("star", "gone")), Monitor(TrainOptions(steps=5)))
    renamed = replace(signs, classes=("star", "new")).keep_items(np.arange(30) >= 5)
    start = replace(start, classes=start.classes[::-1], cascades=start.cascades[::-1])
    model = trainer.train(renamed, Monitor(TrainOptions(steps=4, seed=1)), start)
    old, (continued, new) = start.cascades[1], model.cascades
    assert model.classes == ("star", "new") and (len(continued.forest), len(new.forest)) == (9, 4)
    assert (continued.forest.nodes[:5] == old.forest.nodes).all()
    assert (continued.forest.leaves[:5] == old.forest.leaves).all()
    assert (continued.thresholds[:5] <= old.thresholds).all() and len(continued.thresholds) == 9
    assert (continued.window.width, continued.window.height) == (old.window.width, old.window.height)
    assert len(model.find(signs.items.path[0]))

    options = TrainOptions(steps=4, seed=1, checkpoint="kept")
    with pytest.raises(KeyboardInterrupt):
        trainer.train(renamed, Monitor(replace(options, progress=stop_at(1))), start)
    with pytest.raises(spanbox.SpanboxError, match="other settings"):
        trainer.train(renamed, Monitor(options))
    model.save("whole"), trainer.train(renamed, Monitor(options), start).save("resumed")
    assert Path("whole").read_bytes() == Path("resumed").read_bytes()


def test_a_continued_model_keeps_its_colours_and_needs_its_surroundings():
    crops = spanbox.load(crop_set("learn", (24, 24), (24, 24), 0))
    signs = draw_signs(Path("drawn"), 6)
    signs = replace(signs, classes=("object", "star"))
    grey = trainer.train(crops, Monitor(TrainOptions(steps=3)))
    assert not trainer.train(signs, Monitor(TrainOptions(steps=3)), grey).colour
    colourful = trainer.train(signs, Monitor(TrainOptions(steps=3)))
    assert colourful.colour
    with pytest.raises(spanbox.SpanboxError, match="without --from"):
        trainer.train(crops, Monitor(TrainOptions(steps=3)), colourful)
