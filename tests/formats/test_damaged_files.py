"""A damaged file gives a result or a `SpanboxError`, and never another exception."""

import contextlib
import gzip
import io
import struct
import tracemalloc
import zipfile

import numpy as np
import parsers
import pytest
from inputs import needs, write

import spanbox
from spanbox import SpanboxError
from spanbox.formats import tsv
from spanbox.io import files

INSERTS = [b"-", b"9" * 12, b"1e99", b"nan", b"\n", b",", b'"', b"\xff", b"\0", b"0", b".5", b" "]
TWO_BILLION = 2_000_000_000


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [*parsers.SAMPLES, *parsers.MODELS, *(pytest.param(name, marks=needs("timm")) for name in parsers.NETWORKS)]
)
def test_damage_is_survived_or_explained(name):
    parsers.prepare()
    whole, random = parsers.sample(name), np.random.default_rng(0)
    parsers.use(name, whole)
    for _ in range(200):
        at = random.integers(len(whole))
        rest = whole[at + random.choice([0, 0, 1, 1, 3, 10_000]) :]
        with contextlib.suppress(SpanboxError):
            parsers.use(name, whole[:at] + INSERTS[random.integers(len(INSERTS))] * random.integers(2) + rest)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_video_of_no_length_is_sampled_without_dividing_by_it():
    listed = write("l.txt", "# 1\nv\n0\n25\n1\n3 -15 0.5\n1\n0 0 0 -1 90\n")
    assert spanbox.proposals.sample(listed).pools == {"foreground": 1, "incomplete": 0, "background": 1}


def npz_claiming(shape):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "|u1", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("X.npy", header.getvalue() + bytes(16))
    return packed.getvalue()


def tensors_claiming(rows):
    header = f'{{"nodes": {{"dtype": "U8", "shape": [{rows}], "data_offsets": [0, {rows}]}}}}'.encode()
    return struct.pack("<Q", len(header)) + header + bytes(16)


@pytest.mark.parametrize(
    ("name", "content", "read", "message"),
    [
        ("l.txt", f"# 1\nv\n9\n1\n{TWO_BILLION}\n1 2 3\n", spanbox.read_list, "row 2 of the 2000000000 truths"),
        ("l.txt", f"# 1\nv\n9\n1\n0\n{TWO_BILLION}\n", spanbox.read_list, "row 1 of the 2000000000 proposals"),
        ("m.bin", struct.pack("<i", TWO_BILLION) + bytes(48), spanbox.boost.load_model, "2,000,000,000 rounds"),
        ("model_99999x99999_1_1_0_1.bin", parsers.sample("m.bin"), spanbox.boost.load_model, "255 pixels a side"),
        ("a.vec", struct.pack("<ii", TWO_BILLION, 400) + bytes(805), spanbox.read_vec, "not a .vec file"),
        ("a.npz", npz_claiming((TWO_BILLION, 2, 2)), spanbox.boost.load_samples, "declares 8,000,000,000 bytes"),
        ("m", tensors_claiming(TWO_BILLION), spanbox.boost.load_model, "cut off"),
        ("m", struct.pack("<Q", TWO_BILLION) + b"{}", spanbox.load_detector, "cut off"),
    ],
    ids=["truths", "proposals", "bin", "bin name", "vec", "npz", "tensor", "model header"],
)
def test_a_header_that_claims_too_much_is_refused_without_allocating_it(name, content, read, message):
    write(name, content)
    tracemalloc.start()
    try:
        with pytest.raises(SpanboxError, match=message):
            read(name)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_files_and_lines_past_their_limits_are_refused(monkeypatch):
    monkeypatch.setattr(files, "SIZE_LIMIT", 1000)
    monkeypatch.setattr(tsv, "LINE_LIMIT", 1000)
    for path in write("l.txt", b"\n" * 1001), write("l.txt.gz", gzip.compress(b"\n" * 1001)):
        with pytest.raises(SpanboxError, match="larger than the limit"):
            spanbox.read_list(path)
    with pytest.raises(SpanboxError, match="line 2: is longer than the limit"):
        spanbox.load(write("a.tsv", "a\t[]\nb\t[]\t" + "A" * 1000))


def test_yaml_aliases_are_not_expanded_and_class_numbers_are_limited():
    parsers.prepare()
    nested = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(30))
    assert len(spanbox.load(write("a.yaml", f"k0: &k0 [x]\n{nested}test: *k30\nval: .\nnames: [x, y]")).regions) == 2
    write("a.yaml", "val: .\nnames: {0: x, 1: y, 999999999: z}")
    with pytest.raises(SpanboxError, match="past the limit of 1,000,000"):
        spanbox.data.convert("a.yaml", "out")
