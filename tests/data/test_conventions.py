"""Detections in another convention are named, and those of a weak detector are left alone."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from inputs import coco_json, files, notes_of, read_json, voc_xml, write

from spanbox import SpanboxError, evaluate, load

REAL = {"voc2007": ("gt.json.gz", "yolov2.dt.json.gz"), "coco100": ("gt.json", "simulated.dt.json")}


class Results:
    """Real detections as columns, to be written again in some other way."""

    def __init__(self, folder):
        truth, found = (folder / name for name in REAL[folder.name])
        self.truth, rows = load(truth), read_json(found)
        images = {image["id"]: image for image in read_json(truth)["images"]}
        self.image, self.category, self.box, self.score = (
            np.array([row[key] for row in rows]) for key in ("image_id", "category_id", "bbox", "score")
        )
        self.size = np.array([[images[id_]["width"], images[id_]["height"]] * 2 for id_ in self.image.tolist()])
        self.stem = [Path(images[id_]["file_name"]).stem for id_ in self.image.tolist()]
        self.position = np.searchsorted(sorted(self.truth.class_ids), self.category)
        low, size = np.hsplit(self.box, 2)
        self.xyxy, self.cxcywh = np.hstack([low, low + size]), np.hstack([low + size / 2, size])

    def as_json(self, **changes):
        columns = {
            "image_id": self.image,
            "category_id": self.category,
            "bbox": self.box,
            "score": self.score,
        } | changes
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        return write("found.json", json.dumps([dict(zip(columns, row, strict=True)) for row in rows]))

    def as_folder(self, *columns):
        lines = {}
        for stem, row in zip(self.stem, np.column_stack(columns).tolist(), strict=True):
            lines.setdefault(stem, []).append(" ".join(f"{value:.10g}" for value in row))
        files({f"found/{stem}.txt": "\n".join(own) for stem, own in lines.items()})
        return "found"


@pytest.fixture(scope="module", params=REAL)
def real(request, shared):
    return Results(shared / request.param)


RIVALS = {
    "corners": (lambda r: r.as_json(bbox=r.xyxy), "--pred-boxes xyxy"),
    "centres": (lambda r: r.as_json(bbox=r.cxcywh), "--pred-boxes cxcywh"),
    "y first": (lambda r: r.as_json(bbox=r.xyxy[:, [1, 0, 3, 2]]), "--pred-boxes yxyx"),
    "shares": (lambda r: r.as_json(bbox=r.box / r.size), "--pred-boxes xywh-shares"),
    "corners as shares": (lambda r: r.as_json(bbox=r.xyxy / r.size), "--pred-boxes xyxy-shares"),
    "classes from 0": (lambda r: r.as_json(category_id=r.position), "--first-class 0"),
    "ids one up": (lambda r: r.as_json(category_id=r.category + 1), "--pred-classes ids+1"),
    "two at once": (lambda r: r.as_json(category_id=r.position, bbox=r.xyxy), "--first-class 0 --pred-boxes xyxy"),
    "score second": (
        lambda r: r.as_folder(r.position, r.score, r.cxcywh / r.size),
        "--pred-boxes score-cxcywh-shares",
    ),
    "pixels for shares": (lambda r: r.as_folder(r.position, r.xyxy, r.score), "--pred-boxes xyxy"),
    "a background class": (lambda r: r.as_folder(r.position + 1, r.cxcywh / r.size, r.score), "--first-class 1"),
}


def as_keywords(options):
    words = shlex.split(options)
    values = (int(word) if word.isdecimal() else word for word in words[1::2])
    return {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], values, strict=True)}


@pytest.mark.parametrize("rival", RIVALS)
def test_each_rival_of_real_detections_is_named_and_its_option_gives_the_true_score(real, rival):
    expected = evaluate(real.truth, real.as_json(), protocol="voc").map
    written, option = RIVALS[rival]
    found = written(real)
    with pytest.raises(SpanboxError, match=f"another convention.*Give {re.escape(option)};"):
        evaluate(real.truth, found)
    assert evaluate(real.truth, found, protocol="voc", **as_keywords(option)).map == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0, 0.1, 0.25, 0.5, 1])
def test_noisy_boxes_with_random_scores_raise_no_alarm(real, noise, seed):
    random, (low, size) = np.random.default_rng(seed), np.hsplit(real.box, 2)
    shaken = np.hstack(
        [low + size * random.normal(0, noise, size.shape), size * random.lognormal(0, noise, size.shape)]
    )
    assert 0 <= evaluate(real.truth, real.as_json(bbox=shaken, score=random.random(len(low)))).map < 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("guess", ["anything", "the middle", "one class", "any class"])
def test_a_model_that_has_learnt_nothing_gets_its_low_score(real, guess, seed):
    random = np.random.default_rng(seed)
    low = random.random((len(real.box), 2)) * (0.7 if guess == "anything" else 0.2)
    boxes = np.hstack([low, random.uniform(0.3, 1, low.shape) * (1 - low)]) * real.size
    changes = {"bbox": boxes, "category_id": random.permutation(real.category)}
    if guess == "one class":
        changes = {"category_id": np.full(len(boxes), real.truth.class_ids[13 + seed])}
    elif guess == "any class":
        changes = {"category_id": random.permutation(real.category)}
    assert evaluate(real.truth, real.as_json(**changes)).map < 0.1


def test_a_stated_convention_turns_the_check_off(real):
    assert evaluate(real.truth, real.as_json(bbox=real.xyxy), pred_boxes="xywh", protocol="voc").map < 0.4


def test_ultralytics_predictions_load_as_they_are(real):
    expected = evaluate(real.truth, real.as_json(), protocol="voc").map
    named = real.as_json(image_id=np.array(real.stem), file_name=np.char.add(real.stem, ".jpg"))
    assert evaluate(real.truth, named, protocol="voc").map == expected
    saved = real.as_folder(real.position, real.cxcywh / real.size, real.score)
    assert evaluate(real.truth, saved, protocol="voc").map == pytest.approx(expected, abs=2e-3)


BOXES = [[10, 10, 20, 20], [60, 40, 20, 20]]


def results(*rows):
    return [
        {"image_id": image, "category_id": class_, "bbox": box, "score": 0.9} | dict(*more)
        for image, class_, box, *more in rows
    ]


def test_a_list_of_classes_does_not_say_where_its_numbers_start():
    truth = coco_json(["a.png"], [(1, 2, BOXES[0]), (1, 3, BOXES[1])], {1: "bird", 2: "cat", 3: "dog"})
    files({"t.json": truth, "names.txt": "bird\ncat\ndog\n", "p.json": results((1, 1, BOXES[0]), (1, 2, BOXES[1]))})
    with pytest.raises(SpanboxError, match="Give --first-class 0"):
        evaluate("t.json", "p.json", classes="names.txt")
    assert evaluate("t.json", "p.json", classes="names.txt", first_class=0).map == 1


def test_numbers_in_file_names_are_not_taken_for_ids():
    files({"t.json": coco_json(["0002.jpg", "0001.jpg"], [(1, 1, BOXES[0]), (2, 1, BOXES[1])])})
    named = results((2, 1, BOXES[0], {"file_name": "0002.jpg"}), (1, 1, BOXES[1], {"file_name": "0001.jpg"}))
    files({"named.json": named, "bare.json": results((2, 1, BOXES[0]), (1, 1, BOXES[1]))})
    assert evaluate("t.json", "named.json").map == evaluate("t.json", "bare.json", pred_ids="names").map == 1
    with pytest.raises(SpanboxError, match="Give --pred-ids names"):
        evaluate("t.json", "bare.json")


def test_shares_go_by_the_pictures_own_size():
    truth = coco_json(["a.png"], [(1, 1, BOXES[0])])
    truth["images"][0] |= {"width": 80, "height": 100}
    files({"t.json": truth, "a.png": None, "found/a.txt": "0 .2 .25 .2 .25 .9\n"})
    scores = evaluate("t.json", "found", iou=0.99)
    assert scores.map == 1 and "swap width and height" in notes_of(scores)


def test_the_lines_of_the_usual_map_scripts_are_read():
    files({"set/a.xml": voc_xml(("big cat", 11, 11, 30, 30)), "found/a.txt": "big cat 0.9 11 11 30 30\n"})
    assert evaluate("set", "found", iou=0.99).map == 1


def test_the_truths_time_unit_is_not_forced_on_detections_in_seconds():
    write("t.csv", "video,start,end,label,fps\nv,500,1000,run,25\nw,250,400,run,25\n")
    for name, times in (("seconds", (20, 40, 10, 16)), ("frames", (500, 1000, 250, 400))):
        write("p.csv", "video,start,end,label,score\nv,{},{},run,.9\nw,{},{},run,.8\n".format(*times))
        assert evaluate("t.csv", "p.csv", time_unit="frames").map == 1
        assert evaluate("t.csv", "p.csv", time_unit="frames", pred_time_unit=name).map == 1


def test_detections_in_milliseconds_are_named():
    write("t.csv", "video,start,end,label\nv,20,40,run\nw,10,16,run\n")
    write("p.csv", "video,start,end,label,score\nv,20000,40000,run,.9\nw,10000,16000,run,.8\n")
    with pytest.raises(SpanboxError, match="Give --pred-time-unit milliseconds"):
        evaluate("t.csv", "p.csv")
    assert evaluate("t.csv", "p.csv", pred_time_unit="milliseconds").map == 1


def test_a_list_of_frames_with_an_fps_is_not_taken_for_seconds(command):
    write("list.txt", "# 1\nv\n1500\n25\n1\n1 500 1000\n2\n1 1 1 500 1000\n0 0 0 25 250\n")
    assert "look like frames" in command("proposals", "check", "list.txt", status=1).out
    command("proposals", "convert", "list.txt", "-o", "out.txt", "--unit", "seconds", status=2)


@pytest.mark.parametrize("moved", [2, 20])
def test_classes_in_another_order_are_named(shared, moved):
    real = Results(shared / "voc2007")
    order = np.arange(20)
    swapped = [6, 14] if moved == 2 else np.random.default_rng(0).permutation(20)
    order[swapped] = np.roll(swapped, 1)
    found = real.as_folder(order[real.position], real.cxcywh / real.size, real.score)
    with pytest.raises(SpanboxError, match=r"another order.*Give --classes FILE"):
        evaluate(real.truth, found)
    names = write("names.txt", "\n".join(real.truth.classes[label] for label in np.argsort(order)))
    assert evaluate(real.truth, found, classes=names).map == pytest.approx(
        evaluate(real.truth, real.as_json()).map, abs=2e-3
    )


def test_a_truth_without_an_order_of_classes_does_not_decide_the_models():
    files({"set/a.xml": voc_xml(("cat", 1, 1, 20, 20), ("dog", 41, 1, 60, 20), ("bird", 81, 1, 100, 20))})
    write("found/a.txt", "".join(f"{number} {0.1 + 0.4 * number} .125 .2 .25 .9\n" for number in range(3)))
    with pytest.raises(SpanboxError, match=r"0 lies on 'cat', 1 lies on 'dog', 2 lies on 'bird'.*--classes FILE"):
        evaluate("set", "found")


def test_names_count_where_detections_have_numbers_too():
    files(
        {
            "t.json": coco_json(["a.png"], [(1, 2, BOXES[0])]),
            "p.json": results((1, 1, BOXES[0], {"category_name": "dog"})),
        }
    )
    write("p.csv", "image,xmin,ymin,xmax,ymax,confidence,class,name\na.png,10,10,30,30,.9,1,dog\n")
    assert evaluate("t.json", "p.json").map == evaluate("t.json", "p.csv").map == 1


def test_track_ids_are_not_scores():
    files({"t.json": coco_json(["a.png"], [(1, 1, BOXES[0])]), "found/a.txt": "0 .2 .25 .2 .25 1\n0 .7 .6 .2 .25 2\n"})
    with pytest.raises(SpanboxError, match="has no scores"):
        evaluate("t.json", "found")


def test_boxes_in_the_pixels_of_a_larger_picture_are_refused(real):
    with pytest.raises(SpanboxError, match="resized picture"):
        evaluate(real.truth, real.as_json(bbox=2 * real.box))


def test_image_ids_that_count_from_0_are_named():
    truth = coco_json(["a.png", "b.png", "c.png", "d.png"], [(2, 1, BOXES[0]), (3, 1, BOXES[1]), (4, 1, BOXES[0])])
    files({"t.json": truth, "p.json": results((1, 1, BOXES[0]), (2, 1, BOXES[1]), (3, 1, BOXES[0]))})
    with pytest.raises(SpanboxError, match="Give --pred-ids ids-1"):
        evaluate("t.json", "p.json")
    assert evaluate("t.json", "p.json", pred_ids="ids-1").map == 1
