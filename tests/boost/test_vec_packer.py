from pathlib import Path

import numpy as np
import pytest
from inputs import bars, pets
from PIL import Image

from spanbox import boost, read_vec
from spanbox.boost.forest import normalised


def folders(images, labels, names=("cat", "dog", "eel"), folder="pictures"):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(folder, names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((48, 48), Image.Resampling.NEAREST).convert("RGB").save(
            f"{folder}/{names[label]}/who{number // 5}_{number:03}.png"
        )
    return folder


def test_pack_interleaves_keeps_groups_whole_and_says_which_byte_is_which(command):
    images, labels = bars(100)
    ran = command(
        "boost",
        "pack",
        folders(images, labels),
        "-o",
        "s.vec",
        "--size",
        "12x12",
        "--positive",
        "cat",
        "--groups",
        r"who\d+",
    )
    assert "byte 1 (class 1): 'cat', 50" in ran.out and "byte 255 (class 0): 'dog', 50" in ran.out
    packed, marks = read_vec("s.vec")
    number = {image.tobytes(): row for row, image in enumerate(normalised(images, 48))}
    order = np.array([number[image.tobytes()] for image in packed])
    assert np.array_equal(marks, 1 - labels[order]) and marks[80:].sum() == 10
    assert not set(order[:80] // 5) & set(order[80:] // 5)
    assert packed.std((1, 2)).mean() == pytest.approx(48, abs=0.5)
    boost.train("s.vec", "m.bin", rounds=20)
    assert np.mean(np.array(boost.predict("m.bin", "pictures/cat", size="12x12").labels) == 1) > 0.9


def test_pack_cuts_out_a_data_sets_boxes():
    boost.pack(pets(), "s.vec", positive="dog", size="10x8")
    images, labels = read_vec("s.vec")
    assert (images.shape, labels.sum()) == ((24, 8, 10), 12)
