import io
import shutil
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from inputs import coco, edit_json, notes_of, pets, photo, write
from PIL import Image, ImageOps

from spanbox import SpanboxError, load
from spanbox.data import build, convert


def copies(*steps, count=6, **more):
    return {"steps": [{"step": "copy", "count": count}, *steps], **more}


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
