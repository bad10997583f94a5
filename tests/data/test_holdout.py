import shutil
from dataclasses import replace

import numpy as np
from inputs import coco, notes_of, pets, photo

import spanbox
from spanbox.data.holdout import held_out, without_leaks
from spanbox.runtime.progress import silent


def test_more_data_never_holds_out_what_a_smaller_set_trained_on():
    data = spanbox.load(pets(count=160))
    held, before = held_out(data, 200, silent), held_out(data.keep_items(np.arange(160) < 70), 200, silent)
    assert 3 <= held.sum() <= 20 and before.any() and not (held[:70] & ~before).any()


def test_copies_are_held_out_together_and_a_rare_class_stays():
    images = {f"{'ab'[n % 2]}{n * 7919}.jpg": photo(n // 2) for n in range(60)}
    data = spanbox.load(coco("twins", images, [(n + 1, 1, [5, 5, 30, 30]) for n in range(60)]))
    held = held_out(data, 200, silent)
    assert held.any() and (held[::2] == held[1::2]).all()
    rare = replace(data, regions=replace(data.regions, label=(data.regions.item == held.argmax()).astype(int)))
    assert not held_out(rare, 200, silent)[held.argmax()]


def test_a_small_set_trains_whole():
    assert not held_out(spanbox.load(pets(count=10)), 200, silent).any()


def test_a_copy_of_a_training_picture_does_not_validate():
    data = spanbox.load(pets(count=8))
    shutil.copy(data.items.path[0], data.items.path[7])
    trains = np.arange(8) < 5
    validation = without_leaks(data.keep_items(~trains), data.keep_items(trains), silent)
    assert validation.items.name.tolist() == data.items.name[5:7].tolist() and "p7.jpg" in notes_of(validation)
