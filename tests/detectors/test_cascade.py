from dataclasses import replace
from pathlib import Path

import naive
import numpy as np
import pytest
from inputs import photo, read_json
from PIL import Image

import spanbox
from spanbox.boost.forest import Forest
from spanbox.detectors.cascade.sliding_window import Cascade, Window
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
