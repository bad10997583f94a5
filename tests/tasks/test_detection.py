from functools import partial
from pathlib import Path

import numpy as np
import pytest
from inputs import files, needs, pets, photo
from parsers import STORED

import spanbox
from spanbox import SpanboxError


def test_a_table_of_detections_names_files_and_scores_as_coco_results_do():
    truth = pets(count=3)
    for name in ("f.csv", "f.json"):
        spanbox.detect(STORED / "cascade.safetensors", truth, name)
    assert Path("f.csv").read_text().splitlines()[1].startswith("images/p0.jpg,")
    assert str(spanbox.evaluate(truth, "f.csv", iou=0.1)) == str(spanbox.evaluate(truth, "f.json", iou=0.1))


@pytest.mark.parametrize("name", ["cascade", pytest.param("dense", marks=needs("timm"))])
def test_a_picture_gives_the_same_boxes_as_a_file_an_array_and_a_pil_image(name):
    model, picture = spanbox.load_detector(STORED / f"{name}.safetensors"), photo(0)
    picture.save("a.png"), picture.convert("L").save("grey.png")
    bgr = np.asarray(picture)[..., ::-1]
    expected = spanbox.detect(model, "a.png").regions.corners
    assert len(expected)
    for given in (bgr, picture, picture.convert("RGBA"), [Path("a.png")], bgr[None], bgr.astype(np.int64)):
        assert np.array_equal(spanbox.detect(model, given).regions.corners, expected)
    assert np.array_equal(model.find(np.asarray(picture.convert("L"))).corners, model.find("grey.png").corners)
    several = spanbox.detect(model, [bgr, "a.png", picture], "out.csv", draw="drawn")
    assert several.items.name.tolist() == ["0", "a.png", "2"] and len(several) == 3 * len(expected)
    assert sorted(path.name for path in Path("drawn").glob("*.jpg")) == ["0.jpg", "2.jpg", "a.jpg"]
    for bad, cause in ((bgr / 255, "must be uint8"), (bgr.transpose(2, 0, 1), "shape"), (bgr[:0], "shape")):
        for run in (model.find, partial(spanbox.detect, model)):
            with pytest.raises(SpanboxError, match=cause):
                run(bad)


def test_a_set_needs_no_labels_to_be_detected_on():
    files({"set/data.yaml": "test: images\nnames: [cat]\n", "set/images/a.png": None})
    model = Path(__file__).parents[1] / "stored/cascade.safetensors"
    assert spanbox.detect(model, "set").items.name.tolist() == ["a.png"]


def test_boxes_in_pictures_carry_their_pictures_sizes():
    photo(0).save("a.png"), photo(1, (70, 90)).save("b.jpg")
    for given in (".", ["a.png", np.asarray(photo(1, (70, 90)))]):
        spanbox.detect(STORED / "cascade.safetensors", given, "found.csv", force=True)
        assert {tuple(line.split(",")[6:8]) for line in Path("found.csv").read_text().splitlines()[1:]} == {
            ("96", "64"),
            ("70", "90"),
        }
