import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from audited import ERRORS, scene, spoilt
from inputs import coco, needs, photo, read_json, write
from parsers import STORED

import spanbox
from spanbox import Regions, SpanboxError
from spanbox.core.arrays import objects
from spanbox.formats.writer import detection_writer
from spanbox.study.demo_data import draw_signs
from spanbox.tasks import cross_detection


def on_disk(truth, detections):
    truth = replace(truth, items=replace(truth.items, name=objects(f"{id_}.jpg" for id_ in truth.items.id)))
    spanbox.data.convert(replace(truth, numbering="coco"), "t", to="coco")
    detections = replace(detections, items=truth.items)
    return "t", write("p.json", detection_writer("p.json", detections)(detections))


def test_json_has_every_image_worst_first_by_the_truths_own_id(command):
    truth, detections = scene()
    files = on_disk(spoilt(truth), detections)
    result = command("audit", *files, "--json").json
    scores = [item["score"] for item in result["items"]]
    assert sorted(item["id"] for item in result["items"]) == list(range(100, 160)) and scores == sorted(scores)[::-1]
    assert {row["id"] - 100: row["kind"] for row in result["suspects"][:5]} == ERRORS
    assert 2 < result["estimated_errors"] < 9
    assert "| images/100.jpg |" in command("audit", *files).out


def test_the_table_keeps_text_as_text_and_goes_back_into_fix(command):
    truth, detections = scene()
    names = ("=cmd|' /C calc'!A0", '<b>,"x"', "@z")
    truth, detections = replace(truth, classes=names), replace(detections, classes=names)
    command("audit", *on_disk(spoilt(truth), detections), "-o", "issues.csv")
    header, *rows = csv.reader(Path("issues.csv").read_text().splitlines())
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "@"))]
    with Path("marked.csv").open("w", encoding="utf-8-sig", newline="") as file:  # as a German spreadsheet saves it
        marked = [["X" if n < 5 else "", *(c.replace(".", ",") for c in row[1:])] for n, row in enumerate(rows)]
        csv.writer(file, delimiter=";").writerows([header, *marked[::-1]])
    assert len(command("data", "fix", "t", "marked.csv", "-o", "fixed", "--json").json["changes"]) == 5
    as_found = replace(truth, regions=replace(truth.regions, score=np.ones(180)))
    fixed = spanbox.load("fixed")
    assert len(fixed) == 180 and spanbox.evaluate(fixed, replace(as_found, items=fixed.items), iou=0.8).map == 1


def test_one_split_is_audited_and_its_labels_keep_their_numbers_in_the_whole_set(command):
    truth, detections = scene()
    truth = spoilt(truth).take_items(np.arange(60)[::-1]).with_splits(["train"] * 30 + ["val"] * 30)
    detections = detections.take_items(np.arange(60)[::-1])
    files = on_disk(truth, detections.keep_regions(detections.regions.item >= 30))
    ran = command("audit", *files, "--json")
    assert len(ran.json["items"]) == 30 and "only the splits that have detections: 'val'" in ran.err
    (stray,) = (row for row in ran.json["suspects"][:5] if row["kind"] == "on nothing")
    assert (
        stray["id"] == 103
        and read_json("t/annotations.json")["annotations"][stray["label_number"] - 1]["bbox"][0] == 330
    )


def test_a_misread_convention_stops_the_audit(command):
    truth, detections = scene()
    regions = detections.regions
    files = on_disk(truth, replace(detections, regions=replace(regions, high=regions.low + regions.high)))
    assert "--pred-boxes xyxy" in command("audit", *files, status=2).err
    assert command("audit", *files, "--pred-boxes", "xyxy", "--json").json["items"][0]["score"] < 0.3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("p.json", "--minutes", 1), "`minutes` (--minutes) does not apply"),
        (("p.json", "--folds", 2), "`folds` (--folds) does not apply"),
        (("--pred-boxes", "xyxy"), "`pred_boxes` (--pred-boxes) does not apply"),
        (("--detector", "cascade"), "trains its own, which needs --images"),
        (("p.json", "-o", "x.txt"), "--output names a .csv file"),
        (("p.json", "-o", "x.csv", "--html", "x.csv"), "a file of its own"),
        (("p.json", "--html", "p.json", "--force"), "is or contains the input"),
        (("none.json",), "no detection of the labels' classes"),
    ],
)
def test_what_cannot_work_is_refused(command, arguments, message):
    on_disk(*scene(4)), write("none.json", "[]")
    assert message in command("audit", "t", *arguments, status=2).err


def test_no_picture_is_judged_by_a_model_that_saw_it_or_its_copy(monkeypatch):
    images = {f"p{n}.png": photo(n, (192, 128)) for n in range(12)}
    images |= {f"q{n}.jpg": photo(n, (192, 128)).resize((144, 96)) for n in range(12)}
    truth = coco("t", images, [(n + 1, 1, [10, 8, 40, 36]) for n in range(24)])
    seen, judged, minutes = [], [], []

    def train(data, output, **options):
        seen.append({name[8:-4] for name in data.items.name})
        minutes.append(options["minutes"])

    def detect(model, data, **options):
        judged.extend(data.items.name)
        assert not seen[-1] & {name[8:-4] for name in data.items.name}
        return replace(data, regions=replace(data.regions, score=np.ones(len(data))))

    monkeypatch.setattr(cross_detection, "train", train)
    monkeypatch.setattr(cross_detection, "detect", detect)
    result = spanbox.audit(truth, detector="cascade", minutes=30)
    assert len(seen) == 3 and len(set(judged)) == len(judged) == len(result.items) == 24 and 5 < minutes[0] < 10
    with pytest.raises(SpanboxError, match="too few labelled images that are no copies"):
        spanbox.audit(spanbox.load(truth).take_items(np.array([0, 12])), detector="cascade")


def test_without_detections_a_cascade_finds_a_missing_label_and_its_detections_serve_again(command):
    signs = spanbox.load(draw_signs(Path("drawn"), 60))
    signs = signs.keep_classes(np.arange(len(signs.classes)) == 0)
    gone = signs.regions[int(signs.regions.volume.argsort()[len(signs) // 2])]
    spanbox.data.convert(signs.keep_regions((signs.regions.corners != gone.corners).any(1)), "t")
    options = "--detector", "cascade", "--steps", 15, "--folds", 2, "--save-detections", "found.csv"
    result = command("audit", "t", *options, "--min-chance", 0.01, "--json").json
    assert gone.item[0] + 1 in [row["item_number"] for row in result["suspects"] if row["kind"] == "missing"][:3]
    assert command("audit", "t", "found.csv", "--json").json["items"][0]["id"] == result["items"][0]["id"]


@needs("timm")
def test_spans_are_audited_from_their_features():
    random, starts = np.random.default_rng(0), np.arange(8) * 3 + 10
    features = {f"v{n}": random.normal(0, 0.1, (60, 4)) for n in range(8)}
    for values, start in zip(features.values(), starts, strict=True):
        values[start : start + 12] += 1
    np.savez("f.npz", **features)
    spans = Regions.from_corners(np.arange(1, 8), np.zeros(7), np.column_stack([starts, starts + 12])[1:])
    truth = spanbox.Dataset(spanbox.Items.of(features, 1, size=np.full(8, 60)), ("run",), spans)
    with pytest.raises(SpanboxError, match="needs --features"):
        spanbox.audit(truth)
    records = spanbox.audit(truth, features="f.npz", steps=40, folds=2, min_chance=0).records()
    first = next(row for row in records if row["kind"] == "missing")
    assert first["id"] == "v0" and first["suggested_start"] == pytest.approx(10, abs=4)


def test_boxes_in_videos_are_refused(command):
    for arguments in (("audit", STORED / "tracks"), ("data", "fix", STORED / "tracks", "-o", "out")):
        assert "boxes in" in command(*arguments, status=2).err
