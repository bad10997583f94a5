from pathlib import Path

import pytest
from inputs import coco, pets, photo
from PIL import ImageEnhance, ImageOps

from spanbox import SpanboxError, load
from spanbox.data import build, check, split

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
