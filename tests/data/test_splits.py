from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pytest
from inputs import coco, edit_json, notes_of, pets, photo, write
from PIL import Image, ImageEnhance, ImageOps

from spanbox import SpanboxError, load
from spanbox.data import build, check, split
from spanbox.data.duplicates import find_duplicates, named_groups
from spanbox.data.splits import folds
from spanbox.runtime.progress import silent

AUGMENT = {"steps": [{"step": "copy"}, {"step": "rotate", "degrees": 30}, {"step": "add-originals"}]}


@pytest.mark.parametrize("to", ["coco", "tsv", "voc", "yolo", "csv"])
def test_split_keeps_augmented_siblings_together_through_every_format(to):
    build(pets(count=40), "augmented", AUGMENT, to=to)
    split("augmented", "out", val=0.1, test=0.2)
    made = load("out")
    assert (
        len({(Path(n).stem.partition("-")[0], s) for n, s in zip(made.items.name, made.items.split, strict=True)}) == 40
    )
    assert {name: part.regions_per_class().tolist() for name in made.splits for part in [made.subset(name)]} == {
        "train": [56, 56],
        "val": [8, 8],
        "test": [16, 16],
    }
    assert not check("out").faults


def test_split_keeps_near_copies_and_named_groups_together():
    images = {}
    for n in range(20):
        picture = photo(n, (160, 120))
        images |= {
            f"{n}_a.png": picture,
            f"{n}_b.jpg": picture.resize((80, 60)),
            f"{n}_c.jpg": ImageOps.mirror(picture),
            f"{n}_d.jpg": ImageEnhance.Brightness(picture).enhance(0.9),
        }
    split(coco("in", images, []), "out")
    made = load("out")
    assert (
        len({(Path(n).name.partition("_")[0], s) for n, s in zip(made.items.name, made.items.split, strict=True)}) == 20
    )
    split(pets(count=30), "grouped", groups=r"(\d)\.jpg")
    made = load("grouped")
    assert len({(n[-5], s) for n, s in zip(made.items.name, made.items.split, strict=True)}) == 10
    with pytest.raises(SpanboxError, match="leave a split empty"):
        split("pets", "one", groups="jpg")


def test_split_gives_each_class_its_share_of_a_real_set(shared):
    split(shared / "logos/train.json", "out", val=0, test=0.2, labels_only=True)
    made = load("out")
    shares = made.subset("test").regions_per_class() / made.regions_per_class()
    assert shares.min() > 0.1 and shares.max() < 0.3
    assert len(made.subset("test").items) == pytest.approx(118, abs=6)


def scene(seed, size=(160, 120)):
    """With more detail than a `photo`."""
    coarse = np.random.default_rng(seed).integers(0, 256, (size[1] // 8, size[0] // 8, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def clip(seed, count):
    """Someone walks past a fixed camera."""
    frames = [scene(seed) for _ in range(count)]
    for number, frame in enumerate(frames):
        left = 5 + number * 130 // count
        frame.paste((0, 0, 0), (left, 30, left + 20, 90))
    return frames


def sides(folder):
    items = load(folder).items
    return {Path(name).stem: side for name, side in zip(items.name, items.split, strict=True)}


def groups_of(source):
    return find_duplicates(load(source).items).groups()


@pytest.mark.parametrize("make", [photo, scene])
def test_crops_and_lighter_copies_join_their_photo_and_no_other(make):
    random, images = np.random.default_rng(0), []
    for seed in range(30):
        picture = make(seed, (160, 120))
        left, top, right, bottom = random.uniform(0, 0.1, 4) * [160, 120, 160, 120]
        crop = picture.crop((left, top, 160 - right, 120 - bottom))
        gain, gamma = random.uniform(0.7, 1.3), random.uniform(0.6, 1.6)
        lighter = picture.point([min(255, round(gain * 255 * (level / 255) ** gamma)) for level in range(256)] * 3)
        images += [picture, crop.resize((100, 100)), ImageOps.mirror(crop), lighter]
    group = groups_of(coco("in", {f"IMG_{n:04}.jpg": image for n, image in enumerate(images)}, [])).reshape(30, 4)
    assert (group == group[:, :1]).all()
    assert len(set(group[:, 0])) == 30


def test_a_crop_is_found_among_thousands():
    images = {f"{n}.png": photo(n, (48, 32)) for n in range(1500)}
    images |= {f"crop {n}.png": photo(n, (96, 64)).crop((8, 0, 92, 58)) for n in range(20)}
    group = groups_of(coco("in", images, []))
    assert len(set(group[:1500])) == 1500
    assert (group[1500:] == group[:20]).all()


def test_different_things_on_a_plain_background_stay_free():
    images = {f"{n}.png": Image.new("RGB", (160, 120), "white") for n in range(40)}
    for seed, image in enumerate(images.values()):
        image.paste(scene(seed, (64, 64)), (48, 28))
    assert len(set(groups_of(coco("in", images, [])))) == 40


def test_letterboxed_photos_stay_free():
    faint = (ImageEnhance.Contrast(scene(seed, (160, 104))).enhance(0.4) for seed in range(40))
    images = {f"{n}.jpg": ImageOps.pad(image, (160, 160)) for n, image in enumerate(faint)}
    assert len(set(groups_of(coco("in", images, [])))) == 40


def test_the_frames_of_a_panning_camera_are_one_group():
    wide = scene(0, (480, 120))
    images = {f"f{n}.jpg": wide.crop((14 * n, 0, 14 * n + 160, 120)) for n in range(20)}
    assert groups_of(coco("in", images | {"f20.jpg": scene(1)}, [])).tolist() == [0] * 20 + [1]


@pytest.mark.parametrize("name", ["{video}_{frame}.jpg", "{opaque}.jpg"])
def test_split_keeps_each_video_whole_and_check_finds_a_plain_split(name):
    random = np.random.default_rng(0)
    frames = [(video, number, frame) for video in range(5) for number, frame in enumerate(clip(video, 12))]
    frames = [frames[row] for row in random.permutation(60)]
    names = [name.format(video=v, frame=5 * n, opaque=random.bytes(6).hex()) for v, n, _ in frames]
    source = coco("in", {name: frame for name, (_, _, frame) in zip(names, frames, strict=True)}, [])
    split(source, "out")
    side = sides("out")
    whole = {(video, side[Path(name).stem]) for name, (video, _, _) in zip(names, frames, strict=True)}
    assert sorted(own for _, own in whole) == ["test", "train", "train", "train", "val"]
    assert not check("out").faults
    edit_json(source, lambda c: [i.update(split="train" if n % 5 else "test") for n, i in enumerate(c["images"])])
    assert [fault.text for fault in check(source).faults] == ["leaks: images with a copy or sibling in another split"]


@pytest.mark.parametrize("to", ["coco", "tsv", "voc", "yolo", "csv"])
@pytest.mark.parametrize("count", [10, 60])
def test_one_video_is_cut_into_stretches_with_gaps(count, to):
    frames = clip(0, count)
    order = np.random.default_rng(0).permutation(count)
    source = coco("in", {f"f{n}.jpg": frames[n] for n in order}, [(n + 1, 1, [5, 5, 20, 20]) for n in range(count)])
    notes = notes_of(split(source, "out", to=to))
    side = sides("out")
    in_time = [side[f"f{n}"] for n in range(count)]
    assert [name for name, _ in groupby(in_time)] == ["train", "", "val", "", "test"]
    assert "cut into stretches" in notes and f"written with no split: {in_time.count('')} " in notes
    assert not check("out").faults


@pytest.mark.parametrize("shuffled", [False, True])
def test_one_video_with_opaque_names_is_cut_by_its_rows_or_its_looks(shuffled):
    random = np.random.default_rng(0)
    frames = [(random.bytes(6).hex(), frame) for frame in clip(0, 30)]
    listed = [frames[row] for row in random.permutation(30)] if shuffled else frames
    notes = notes_of(split(coco("in", {f"{name}.png": frame for name, frame in listed}, []), "out"))
    side = sides("out")
    assert ("cut by looks" in notes) == shuffled
    assert {side[name] for name, _ in frames} == {"train", "val", "test", ""}
    assert all(len({side[a], side[b]} - {""}) < 2 for (a, _), (b, _) in pairwise(frames))
    assert not check("out").faults


def test_videos_of_one_scene_are_kept_whole_by_their_folders():
    for video in range(10):
        Path(f"in/images/{video}").mkdir(parents=True)
    images = {f"{video}/{n}.png": frame for video in range(10) for n, frame in enumerate(clip(0, 40)[:10])}
    for name, image in images.items():
        image.paste(scene(1 + int(name[0]), (56, 56)), (100, 60))
    assert "too few scenes" in notes_of(split(coco("in", images, []), "out"))
    assert [len(set(video)) for video in load("out").items.split.reshape(10, 10)] == [1] * 10
    assert not check("out").faults


def test_a_table_of_groups_is_matched_by_folder_and_never_replaced():
    table = write("groups.csv", "name,group\nday/1.png,a\nnight/1.png,b\n2,c\n")
    assert named_groups(["x/night/1.jpg", "x/day/1.jpg", "x/2.jpg"], table) == ["b", "a", "c"]
    with pytest.raises(SpanboxError, match="only their folders can tell"):
        named_groups(["1.jpg"], table)
    with pytest.raises(SpanboxError, match="is in the groups 'a' and 'b'"):
        named_groups(["1.jpg"], write("twice.csv", "name,group\n1.jpg,a\n1.jpg,b\n"))
    split(pets(), "out")
    table = write("out/groups.csv", "name,group\n" + "".join(f"p{n},{n // 2}\n" for n in range(24)))
    with pytest.raises(SpanboxError, match="contains the input"):
        split("pets", "out", groups=table, force=True)


def test_folds_of_one_video_judge_every_frame_once_and_never_train_on_its_neighbours():
    images = {f"v_{number}.jpg": frame for number, frame in enumerate(clip(0, 60))}
    data = load(coco("in", images, [(number + 1, 1, [5, 5, 20, 20]) for number in range(60)]))
    parts = folds(data, 3, 0, None, silent)
    assert len(parts) == 3 and (sum(held.astype(int) for held, _ in parts) == 1).all()
    for held, training in parts:
        assert training.sum() > 15 and np.abs(np.flatnonzero(held)[:, None] - np.flatnonzero(training)).min() > 1
