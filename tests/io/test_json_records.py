"""The kernel that reads regular results, against msgspec and Python's own `float`."""

import json
import random
import struct
from decimal import Decimal
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanbox import SpanboxError
from spanbox.formats.coco import results
from spanbox.formats.loader import read_detections
from spanbox.formats.options import PredOptions, ReadOptions
from spanbox.io import json_records
from spanbox.io.json_records import Irregular, Template


class Value(msgspec.Struct):
    v: float


def numbers(words):
    Path("values.json").write_text("[" + ",".join(f'{{"v":{word}}}' for word in ["0", *words]) + "]")
    blocks = Template.of(Path("values.json"), Value).blocks(())
    return np.concatenate([block.values[:, 0] for block in blocks])[1:].tolist()


def test_numbers_are_the_nearest_floats():
    rng = np.random.default_rng(0)
    values = rng.standard_normal(60_000) * 10.0 ** rng.integers(-30, 6, 60_000)
    words = list(map(repr, [*values.tolist(), *values.astype(np.float32).tolist(), *values.round(2).tolist()]))
    words += [f"{value:.17E}" for value in values] + ["-0", "0e0", "1.50e+1", "0.0000000000000000000000000"]
    assert numbers(words) == list(map(float, words))


def test_numbers_beside_the_middle_of_two_floats_are_right_or_left_alone():
    rng, read = np.random.default_rng(1), 0
    for value in [*rng.uniform(0, 1000, 300).tolist(), 2.0**52, 2.0**53, 2.0**52 + 1, 2.0**55]:
        word = f"{(Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2:.18g}"
        try:
            assert numbers([word]) == [float(word)]
            read += 1
        except Irregular:
            pass
    assert read >= 300


@pytest.mark.parametrize(
    "word", ["01", "-", "1.", ".5", "+1", "1e", "1e+", "NaN", "1e999", "1 2", "0x1", '"1"', "1" * 19]
)
def test_other_numbers_are_left_to_msgspec(word):
    with pytest.raises(Irregular):
        numbers([word])


def outcome(monkeypatch, data, large_bytes, shapes=True):
    monkeypatch.setattr(results, "_LARGE_BYTES", large_bytes)
    Path("found.json").write_bytes(data)
    try:
        found = read_detections("found.json", ReadOptions(), PredOptions(), shapes=shapes)
    except SpanboxError as error:
        return str(error)
    columns = {name: values.tolist() for name, values in found.regions.columns().items() if hasattr(values, "tolist")}
    keypoints, oriented = found.regions.keypoints, found.regions.oriented
    columns["shapes"] = keypoints and keypoints.points.tolist(), oriented and oriented.corners.tolist()
    return found.items.id.tolist(), found.classes, found.class_ids, found.unaligned, found.notes, columns


def written(seed):
    """Results as one of many programs would write them."""
    draw = random.Random(seed)
    number = draw.choice(
        [lambda x: x, lambda x: round(x, 2), int, lambda x: struct.unpack("f", struct.pack("f", x))[0]]
    )
    image = draw.choice([int, lambda n: n * 10**9, lambda n: f"é{'x' * n}"])
    more = {
        "file_name": lambda row: f"{row // 4}.jpg",
        "category_name": lambda row: draw.choice(["cat", "cats", "dog"]),
        "segmentation": lambda row: [],
        "id": lambda row: row,
        "keypoints": lambda row: [own for _ in range(3) for own in (draw.random(), draw.uniform(0, 99), 2)],
        "obb": lambda row: [draw.uniform(1, 99) for _ in range(5)],
        "poly": lambda row: [draw.uniform(1, 99) for _ in range(8)],
        "other": lambda row: {"score": -row, "note": None},
    }
    fields = {
        "image_id": lambda row: image(row // 4),
        "category_id": lambda row: draw.randrange(3),
        "bbox": lambda row: [number(draw.uniform(0, 500)) for _ in range(4)],
        "score": lambda row: number(draw.random() ** 9),
    } | dict(draw.sample(sorted(more.items()), draw.randrange(4)))
    if fields.keys() & {"keypoints", "obb", "poly"} and draw.random() < 0.5:
        del fields["bbox"]
    names = draw.sample(sorted(fields), len(fields))
    style = draw.choice([{}, {"indent": 1}, {"separators": (",", ":")}])
    text = json.dumps([{name: fields[name](row) for name in names} for row in range(40)], ensure_ascii=False, **style)
    return (draw.choice(["", "\ufeff", "\n"]) + text + draw.choice(["", "\r\n"])).encode()


@pytest.mark.parametrize("seed", range(60))
def test_regular_results_are_read_by_the_kernel_as_msgspec_reads_them(monkeypatch, seed):
    expected = outcome(monkeypatch, written(seed), 1 << 40, shapes=seed % 4 > 0)
    monkeypatch.setattr(json_records, "_BLOCK_BYTES", 2000)
    monkeypatch.delattr(results, "_read_any")
    assert outcome(monkeypatch, written(seed), 0, shapes=seed % 4 > 0) == expected and not isinstance(expected, str)


@settings(max_examples=400)
@given(st.integers(0, 40), st.floats(0, 1), st.integers(0, 3), st.text('0-.e,"\\ ]}{x', max_size=2))
def test_damaged_results_give_what_msgspec_alone_gives(seed, share, removed, added):
    data = written(seed)
    at = int(share * len(data))
    data = data[:at] + added.encode() + data[at + removed :]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(json_records, "_BLOCK_BYTES", 2000)
        assert outcome(monkeypatch, data, 0) == outcome(monkeypatch, data, 1 << 40)
