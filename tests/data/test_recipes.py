from pathlib import Path

import cv2
import numpy as np
import pytest
from inputs import boxes_of, coco, contents, pets, photo, read_json, write
from PIL import Image

from spanbox import SpanboxError, load
from spanbox.data import build


def copies(*steps, count=6, **more):
    return {"steps": [{"step": "copy", "count": count}, *steps], **more}


def test_the_logos_give_the_studys_counts(shared, command):
    result = command(
        "data", "build", shared / "logos/train.json", "-o", "out", "--recipe", "rotate10-turns", "--json"
    ).json
    assert [step["images"] for step in result["steps"][:4]] == [589, 567, 557, 541]
    assert load("out").summary == "2,164 images, 3,608 boxes, 26 classes"
    made = read_json("out/spanbox.json")["images"]
    assert Path("out/images", made[0]["file"]).read_bytes() == (shared / "logos" / made[0]["source"]).read_bytes()
    angles = np.array([image["angle"] for image in made if "-aug" in image["file"]])
    assert 9.9 < np.abs((angles + 45) % 90 - 45).max() <= 10
    assert np.bincount(np.rint(angles / 90).astype(int)).min() > 350


def painted(**more):
    picture = np.zeros((151, 200), np.uint8)
    picture[30:70, 110:170] = 255
    return coco("in", {"a.png": Image.fromarray(picture)}, [(1, 1, [110, 30, 60, 40], more)])


@pytest.mark.parametrize(
    "steps",
    [
        [{"step": "rotate", "degrees": 15}, {"step": "turn"}],
        [{"step": "flip", "vertical": 0.5}, {"step": "scale", "factor": [0.3, 2]}],
        [{"step": "shear"}, {"step": "resize", "size": [90, 70]}, {"step": "blur"}],
        [{"step": "perspective", "shift": 0.03}, {"step": "resize", "longest": 64}],
    ],
)
def test_boxes_stay_centred_on_a_painted_rectangle(steps):
    build(painted(), "out", copies(*steps, count=12))
    made = load("out")
    for path, box in zip(made.items.path, made.regions.corners, strict=True):
        paint = np.asarray(Image.open(path), float)
        y, x = np.indices(paint.shape) + 0.5
        assert [np.average(x, weights=paint), np.average(y, weights=paint)] == pytest.approx(
            (box[:2] + box[2:]) / 2, abs=0.25
        )
        bright = np.argwhere(paint > 127)[:, ::-1]
        assert [*bright.min(0), *(bright.max(0) + 1)] == pytest.approx(box, abs=2)


def test_quarter_turns_are_lossless_and_outlines_and_the_ellipse_give_tighter_boxes():
    build(coco("turn", {"a.png": photo(0)}, []), "turned", copies({"step": "turn", "degrees": [90]}, count=1))
    assert np.array_equal(Image.open("turned/images/a-aug1.png"), np.rot90(photo(0)))
    tilt = {"step": "rotate", "degrees": [45, 45]}
    build(painted(), "corners", copies(tilt, count=1))
    build(painted(), "ellipse", copies(tilt, count=1, boxes="ellipse"))
    build(painted(segmentation=[[110, 50, 140, 30, 170, 50, 140, 70]], area=1200), "polygons", copies(tilt, count=1))
    widths = [load(name).regions.size[0, 0] for name in ("corners", "ellipse", "polygons")]
    assert widths == pytest.approx([100 / 2**0.5, (60**2 / 2 + 40**2 / 2) ** 0.5, 60 / 2**0.5], abs=0.1)
    assert load("polygons").regions.area.tolist() == [1200]


def test_light_changes_pixels_but_not_the_fill():
    source = coco("in", {"a.png": Image.new("RGB", (60, 60), (100, 100, 100))}, [])
    build(
        source,
        "out",
        copies({"step": "rotate", "degrees": [30, 30]}, {"step": "brightness-contrast", "contrast": 0}, count=20),
    )
    pictures = np.array([Image.open(path) for path in load("out").items.path])
    assert not pictures[:, 0, 0].any()
    assert 49 <= pictures[:, 40, 40].min() < 80 < 120 < pictures[:, 40, 40].max() <= 151


def test_label_steps_and_more_copies_for_rare_classes():
    boxes = [(1, 1, [0, 0, 9, 9])] * 3 + [(2, 2, [0, 0, 9, 9]), (3, 3, [0, 0, 9, 9]), (4, 4, [0, 0, 9, 9])]
    source = coco("in", {f"{n}.png": photo(n) for n in range(4)}, boxes, {1: "cat", 2: "kitten", 3: "dog", 4: "car"})
    recipe = write("r.toml", """
        steps = [
            { step = "drop-repeated-boxes" },
            { step = "rename-classes", names = { kitten = "cat" } },
            { step = "select-classes", drop = ["car"] },
            { step = "copy", count = 1, balance = 6 },
            { step = "add-originals" },
        ]""")  # fmt: skip
    build(source, "out", recipe)
    made = load("out")
    assert (made.classes, made.class_ids, made.regions_per_class().tolist()) == (("cat", "dog"), (1, 3), [6, 6])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[steps]]\nstep = "rotat"', "step 1: `step` is 'rotat'; choose from"),
        ('[[steps]]\nstep = "rotate"\ndegree = 3', "unknown field `degree`"),
        ('[[steps]]\nstep = "shear"\ndegrees = [0, 80]', "from -40 to 40"),
        ('steps = [{step = "flip"}, {step = "keep-aspect"}]', "step 2: keep-aspect must come before"),
        ('steps = [{step = "keep-large-box", side = 500}]', "no image is left after `keep-large-box`"),
        ('steps = [{step = "resize", size = [30000, 30000]}]', "past the limit"),
        ("[[steps]\n", "line 1"),
    ],
)
def test_bad_recipes_are_explained(text, message):
    with pytest.raises(SpanboxError, match=message):
        build(pets(count=2), "out", write("r.toml", text))
    assert not list(Path().glob("out*"))


def test_only_the_training_split_is_filtered_and_augmented(shared):
    build(shared / "bccd", "out", {"steps": [{"step": "select-classes", "keep": ["WBC"]}, {"step": "flip"}]})
    before, after = load(shared / "bccd"), load("out")
    assert boxes_of(after.subset("test")) == boxes_of(before.subset("test"))
    assert {row[1] for row in boxes_of(after.subset("train"))} == {"WBC"}


@pytest.mark.parametrize("to", ["coco", "tsv"])
def test_the_same_seed_gives_the_same_bytes_with_any_workers(to):
    source = pets(count=44)
    for name, workers, seed in (("one", 1, 3), ("many", 5, 3), ("other", 5, 4)):
        build(source, name, "rotate10-turns", to=to, workers=workers, seed=seed)
    assert contents("one") == contents("many") != contents("other")


def test_hue_and_saturation_change_as_stated_at_any_depth():
    orange = np.full((8, 8, 4), (40, 120, 200, 77), np.uint8)
    source = coco(
        "in", {"a.png": Image.new("RGB", (8, 8)), "b.png": photo(0, (8, 8)), "c.png": Image.new("L", (8, 8), 9)}, []
    )
    cv2.imwrite("in/images/a.png", orange)
    cv2.imwrite("in/images/b.png", orange[..., :3] * np.uint16(257))
    build(source, "hue", {"steps": [{"step": "hue-saturation", "hue": [-60, -60], "saturation": 0}] * 2})
    alpha, deep, grey = (cv2.imread(path, cv2.IMREAD_UNCHANGED)[0, 0].tolist() for path in load("hue").items.path)
    assert (alpha, deep, grey) == ([200, 40, 120, 77], [200 * 257, 40 * 257, 120 * 257], 9)
    build(source, "pale", copies({"step": "hue-saturation", "hue": 0, "saturation": 0.2}, count=20))
    blue, green, red = np.array([cv2.imread(path)[0, 0] for path in load("pale").items.path[:20]], float).T
    assert (red == 200).all() and green == pytest.approx((blue + red) / 2, abs=1)
    assert 8 <= blue.min() < 24 and 56 < blue.max() <= 72
