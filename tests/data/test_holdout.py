import shutil
from dataclasses import replace

import numpy as np
from inputs import coco, notes_of, pets, photo

import spanbox
from spanbox.data.holdout import held_out, without_leaks
from spanbox.detectors.base import KINDS
from spanbox.detectors.options import TrainOptions
from spanbox.formats.options import ReadOptions
from spanbox.runtime.progress import silent
from spanbox.tasks.training_parts import training_parts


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


def test_a_long_training_is_not_validated_on_what_a_short_one_learnt(monkeypatch):
    monkeypatch.setattr("spanbox.tasks.training_parts._FEWEST_PER_CHECK", 3)  # as 20 is to a thousand pictures
    data = spanbox.load(pets(count=160))
    (learnt, few), (_, many) = (
        training_parts(data, KINDS["dense"], None, TrainOptions(steps=steps), ReadOptions()) for steps in (30, 3000)
    )
    assert len(few.items) == 3 < len(many.items) and set(many.items.name).isdisjoint(learnt.items.name)
