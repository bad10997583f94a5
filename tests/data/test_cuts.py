import shutil
from pathlib import Path

import numpy as np
import pytest
from inputs import coco, contents, notes_of, pets, photo
from PIL import Image

from spanbox import SpanboxError, load
from spanbox.data import build, renderer, split


def strip(*boxes):
    return coco("in", {"a.png": photo(0, (250, 100))}, [(1, 1, *box) for box in boxes])


def tiled(source, *more, **settings):
    return build(source, "out", {"steps": [{"step": "tile", "size": 100, "overlap": 0} | settings, *more]})


@pytest.mark.parametrize(("overlap", "origins"), [(0, [0, 100, 150]), (0.5, [0, 50, 100, 150]), (20, [0, 80, 150])])
def test_tiles_cover_their_picture_from_one_decode(overlap, origins, monkeypatch):
    decode, calls = renderer.decode, []
    monkeypatch.setattr(renderer, "decode", lambda *given: calls.append(1) or decode(*given))
    tiled(strip(), overlap=overlap)
    items = load("out").items
    assert [Path(name).name for name in items.name] == [f"a-tile{n + 1}.png" for n in range(len(origins))]
    assert len(calls) == len(set(items.group)) == 1 and len(set(items.id)) == len(origins)
    for path, left in zip(items.path, origins, strict=True):
        assert np.array_equal(Image.open(path), np.asarray(photo(0, (250, 100)))[:, left : left + 100])


def test_cut_boxes_stay_if_enough_is_left_and_the_rest_is_counted():
    result = tiled(strip([[60, 10, 50, 10]], [[70, 30, 60, 10]], [[95, 50, 20, 10], {"iscrowd": 1}]), visible=0.6)
    regions = load("out").regions
    assert regions.item.tolist() == [0, 0, 1] and len(set(regions.id)) == 3
    assert regions.corners.tolist() == [[60, 10, 100, 20], [95, 50, 100, 60], [0, 50, 15, 60]]
    assert "under 60% of them: 3" in notes_of(result) and "no tile shows 60% of them: 1" in notes_of(result)
    assert (result.steps[-1].images, result.steps[-1].boxes) == (3, 3)


def test_the_share_that_is_left_is_that_of_the_shape():
    wedge = {"segmentation": [[60, 0, 140, 0, 140, 80]]}  # half of its box is in the first tile, and a quarter of it
    tiled(strip([[60, 0, 80, 80], wedge]), visible=0.3)
    regions = load("out").regions
    assert regions.item.tolist() == [1] and regions.polygons.areas().tolist() == [2400]


def test_a_point_goes_to_its_tile():
    tiled(strip([[120, 40, 0, 0], {"keypoints": [120, 40, 2], "area": 9}]))
    regions = load("out").regions
    assert (regions.corners.tolist(), regions.area.tolist()) == ([[20, 40, 20, 40]], [9])
    assert regions.keypoints.points.tolist() == [[[20, 40, 2]]]


def test_a_share_of_empty_tiles_is_kept():
    result = tiled(strip([[1, 1, 3, 3]]), size=10, empty=0.2)
    made = load("out")
    assert len(made.regions) == 1 and 30 < len(made.items) < 70
    assert f"empty tiles left out: {250 - len(made.items)}" in notes_of(result)


@pytest.mark.parametrize(("all_splits", "per_picture"), [(False, 1), (True, 6)])
def test_other_splits_are_tiled_on_request_and_keep_their_empty_tiles(all_splits, per_picture):
    split(pets(count=10), "parts", val=0.2, test=0.2)
    tiled("parts", {"step": "flip"}, size=32, empty=0, all_splits=all_splits)
    before, after = load("parts"), load("out")
    assert len(after.subset("test").items) == per_picture * len(before.subset("test").items)
    assert after.subset("train").regions_per_item().all()


def test_tiles_and_copies_compose_and_each_tile_draws_its_own_numbers():
    again = {"step": "tile", "size": 70, "overlap": 0}
    result = tiled(
        strip([[5, 5, 20, 20]]),
        {"step": "copy", "count": 1, "balance": 3},
        again,
        {"step": "rotate"},
        {"step": "add-originals"},
    )
    assert [(step.images, step.boxes) for step in result.steps] == [(1, 1), (3, 1), (4, 2), (16, 2), (16, 2), (19, 3)]
    made = load("out")
    assert len(set(made.items.name)) == 19 and "renamed" not in notes_of(result)
    assert len(np.unique(made.items.size, axis=0)) > 4


def test_counts_after_a_crop_are_those_of_a_build_that_ends_there(shared):
    steps = [{"step": "rotate", "degrees": 30}, {"step": "crop", "share": 0.5}, {"step": "flip"}]
    short, full = (build(shared / "coco16", f"out{n}", {"steps": steps[:n]}) for n in (2, 3))
    assert full.steps[2].boxes == len(load("out2").regions) < full.steps[1].boxes
    assert f"or nothing: {short.steps[1].boxes - short.steps[2].boxes} " in notes_of(short)


def test_a_picture_that_is_small_enough_is_copied():
    source = pets(count=1)
    build(source, "out", {"steps": [{"step": "crop", "size": 500}, {"step": "tile"}]})
    assert Path("out/images/p0.jpg").read_bytes() == Path("pets/images/p0.jpg").read_bytes()


def test_tiles_of_a_phone_photo_are_those_of_the_upright_picture():
    exif = Image.Exif()
    exif[0x0112] = 6
    source = strip()
    photo(0, (250, 100)).rotate(90, expand=True).save("a.png", exif=exif)
    shutil.copy("a.png", "in/images")
    tiled(source)
    assert np.array_equal(Image.open("out/images/a-tile2.png"), np.asarray(photo(0, (250, 100)))[:, 100:200])


def test_an_interrupted_build_of_tiles_resumes(monkeypatch):
    source = pets(count=12)
    recipe = {"steps": [{"step": "tile", "size": 50}, {"step": "crop", "share": 0.8}, {"step": "hue-saturation"}]}
    build(source, "whole", recipe)
    encode, calls = renderer.encode, []

    def failing_once(*given):
        calls.append(1)
        if len(calls) == 40:
            raise KeyboardInterrupt
        return encode(*given)

    monkeypatch.setattr(renderer, "encode", failing_once)
    with pytest.raises(KeyboardInterrupt):
        build(source, "out", recipe, workers=1)
    build(source, "out", recipe)
    assert contents("out") == contents("whole") and len(calls) == len(load("out").items) + 1


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"step": "crop"}, "either `size` or `share`"),
        ({"step": "crop", "share": [0.5, 2]}, "from 0.01 to 1"),
        ({"step": "tile", "size": [64, 0]}, "from 1 to 32000"),
        ({"step": "tile", "size": 64, "overlap": 64}, "less than `size`"),
    ],
)
def test_bad_settings_are_explained(step, message):
    with pytest.raises(SpanboxError, match=message):
        build(strip(), "out", {"steps": [step]})
