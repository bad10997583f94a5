import errno
import io
import shutil
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from making import boxes_of, coco, contents, edit_json, notes_of, pets, photo, read_json, write
from PIL import Image, ImageOps

from spanbox import SpanboxError, load
from spanbox.data import build, convert, rendering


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
    build(painted(segmentation=[[110, 50, 140, 30, 170, 50, 140, 70]], area=1200), "outline", copies(tilt, count=1))
    widths = [load(name).regions.size[0, 0] for name in ("corners", "ellipse", "outline")]
    assert widths == pytest.approx([100 / 2**0.5, (60**2 / 2 + 40**2 / 2) ** 0.5, 60 / 2**0.5], abs=0.1)
    assert load("outline").regions.area.tolist() == [1200]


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


@pytest.mark.parametrize("orientation", range(2, 9))
def test_phone_photos_come_out_upright_without_a_tag(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo(0).save("a.jpg", exif=exif, quality=95)
    upright = ImageOps.exif_transpose(Image.open("a.jpg"))
    source = coco("in", {"a.jpg": upright}, [(1, 1, [1, 1, 9, 9])])
    shutil.copy("a.jpg", "in/images")
    convert(source, "out")
    made = Image.open("out/images/a.jpg")
    assert not made.getexif() and np.abs(np.asarray(made, float) - upright).mean() < 4


def test_a_declared_size_of_zero_is_filled_in_and_a_wrong_one_is_refused():
    source = edit_json(pets(count=1), lambda c: c["images"][0].update(width=0, height=0))
    convert(source, "out")
    assert load("out").items.size.tolist() == [[96, 64]]
    with pytest.raises(SpanboxError, match=r"p0\.jpg: the labels say 50 x 64, but the image is 96 x 64"):
        convert(edit_json(source, lambda c: c["images"][0].update(width=50, height=64)), "other")


def test_boxes_are_clipped_or_dropped_and_counted():
    boxes = [[-1e-7, 0, 10, 10], [90, 0, 7, 10], [80, 50, 90, 90], [200, 0, 9, 9], [5, 5, 0, 9]]
    result = convert(coco("in", {"a.png": photo(0)}, [(1, 1, box) for box in boxes]), "out")
    assert load("out").regions.corners == pytest.approx(
        np.array([[0, 0, 10, 10], [90, 0, 96, 10], [80, 50, 96, 64]]), abs=1e-6
    )
    assert all(
        f"{text}: 1" in notes_of(result)
        for text in ("no size, dropped", "their image, dropped", "their image, clipped")
    )


def test_bad_images_and_orphans_are_all_listed_and_can_be_skipped():
    source = pets(count=5)
    Path("pets/images/p1.jpg").unlink()
    write("pets/images/p2.jpg", Path("pets/images/p2.jpg").read_bytes()[:-300])
    with pytest.raises(SpanboxError, match=r"(?s)p1\.jpg: the image is missing.*p2\.jpg: the image is cut off"):
        convert(source, "out")
    edit_json(source, lambda c: c["annotations"][0].update(image_id=99))
    with pytest.raises(SpanboxError, match="image 99"):
        convert(source, "out")
    result = convert(source, "out", skip_bad=True)
    assert result.summary.startswith("3 images, 2 boxes") and "p2.jpg" in notes_of(result) and "99" in notes_of(result)


def test_colour_modes_depth_and_alpha_survive():
    images = {
        "grey.jpg": photo(0).convert("L"),
        "cmyk.jpg": photo(0).convert("CMYK"),
        "alpha.png": photo(0).convert("RGBA"),
        "deep.png": Image.fromarray(np.full((64, 96), 40_000, np.uint16)),
    }
    images["alpha.png"].putalpha(77)
    build(coco("in", images, []), "out", copies({"step": "flip", "horizontal": 1}, count=1))
    grey, cmyk, alpha, deep = (cv2.imread(path, cv2.IMREAD_UNCHANGED) for path in load("out").items.path)
    assert grey.ndim == 2 and (alpha[..., 3] == 77).all() and (deep == 40_000).all()
    assert np.abs(cmyk[:, ::-1, ::-1] - np.asarray(photo(0), float)).mean() < 6


def test_a_huge_image_is_refused_by_its_header():
    source, small = pets(count=1), io.BytesIO()
    photo(0).save(small, "png")
    chunk = b"IHDR" + struct.pack(">II", 60_000, 60_000) + small.getvalue()[24:29]
    write(
        "pets/images/p0.jpg",
        small.getvalue()[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + small.getvalue()[33:],
    )
    with pytest.raises(SpanboxError, match="60000 x 60000 pixels, past the limit"):
        convert(source, "out")


def test_outputs_never_destroy_what_is_not_ours():
    source = pets(count=2)
    convert(source, "out")
    write("mine/thesis.txt", "x")
    for data, output, force, message in (
        (source, "out", False, "--force"),
        (source, "mine", True, "did not write"),
        (source, "pets/images", True, "contains the input"),
        ("out", "out", True, "contains the input"),
    ):
        with pytest.raises(SpanboxError, match=message):
            convert(data, output, force=force)
    convert(source, "out", to="voc", force=True)
    assert not Path("out/annotations.json").exists() and sorted(p.name for p in Path().iterdir()) == [
        "mine",
        "out",
        "pets",
    ]


def test_a_full_disk_leaves_nothing_finished_and_a_rerun_resumes(monkeypatch):
    source, recipe, real, written = pets(), copies({"step": "rotate"}, count=2), rendering.write_whole, []
    build(source, "whole", recipe)

    def filling(path, *data, room, **options):
        if len(written) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(path)
        real(path, *data, **options)

    monkeypatch.setattr(rendering, "write_whole", lambda *a, **k: filling(*a, room=20, **k))
    with pytest.raises(SpanboxError, match="No space left"):
        build(source, "out", recipe, workers=1)
    assert not Path("out").exists()
    with pytest.raises(SpanboxError, match="has not ended"):
        load("out.partial")
    shutil.copytree("out.partial", "reseeded.partial")
    monkeypatch.setattr(rendering, "write_whole", lambda *a, **k: filling(*a, room=999, **k))
    build(source, "out", recipe)
    assert len(written) == 48 and contents("out") == contents("whole")
    build(source, "reseeded", recipe, seed=1)
    assert len(written) == 96


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_build_resumes_to_the_same_bytes():
    source = pets(count=40)
    recipe = write("r.toml", 'steps = [{step = "copy", count = 8}, {step = "scale", factor = 6}]')
    arguments = [sys.executable, "-m", "spanbox", "data", "build", source, "-o", "out", "--recipe", recipe]
    with subprocess.Popen(arguments) as process:
        wait_for(lambda: len(list(Path().glob("out.partial/images/*.jpg"))) > 10)
        process.kill()
    assert not Path("out").exists()
    build(source, "out", recipe), build(source, "whole", recipe)
    assert contents("out") == contents("whole")


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(cluster):
    source, recipe, (address, workers) = (
        pets(count=120),
        copies({"step": "rotate"}, {"step": "scale", "factor": 3}),
        cluster,
    )

    def kill_one_midway(stage, done, total):
        if stage == "Writing images" and done == 20:
            workers[0].kill()

    build(source, "there", recipe, cluster=address, progress=kill_one_midway)
    build(source, "here", recipe)
    assert workers[0].poll() is not None and contents("there") == contents("here")
