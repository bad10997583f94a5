"""A damaged file gives a result or a `SpanboxError`, and never another exception."""

import contextlib

import numpy as np
import pytest
from making import photo, write

import spanbox
from spanbox.formats.rounds import ROUND

BOX = '"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40]'
SAMPLES = {
    "a.json": f'{{"images": [{{"id": 1, "file_name": "a.png", "width": 96, "height": 64}}], "categories": [{{"id": 1, '
    f'"name": "x"}}], "annotations": [{{{BOX}, "area": 5, "segmentation": [[1, 2, 9, 2, 9, 9]]}}]}}',
    "a.tsv": 'a\t[{"class": "x", "rect": [1, 2, 30, 40], "diff": 0}]\n',
    "a.csv": "filename,width,height,class,xmin,ymin,xmax,ymax,split\na.png,96,64,x,1,2,30,40,train\n",
    "a.xml": "<a><size><width>96</width><height>64</height></size><object><name>x</name><bndbox><xmin>1</xmin>"
    "<ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object></a>",
    "a.yaml": "val: .\nnames: {0: x, 1: y}\n",
    "spans.csv": "video,start,end,label,fps,frame_count\nv,0:01,2.5,x,25,100\n",
    "spans.json": '{"database": {"v": {"duration": 10, "fps": 5, "annotations": [{"label": "x", "segment": [1, 2]}]}}}',
    "list.txt": "# 1\nv\n100\n1\n1\n3 10 50\n2\n3 0.5000 1.0000 10 30\n0 0.0000 0.0000 60 90\n",
    "a.vec": bytes([2, 2, 1, 2, 3, 4, 255, 5, 6, 7, 8, 1]),
    "m.bin": b"\1\0\0\0" + np.array([((0, 1), (1, 0), 0.5, 1, 0, 0.5, 0.5)], ROUND).tobytes(),
}
INSERTS = [b"-", b"9" * 12, b"1e99", b"nan", b"\n", b",", b'"', b"\xff", b"\0", b"0", b".5", b" "]


def use(name):
    if name == "list.txt":
        spanbox.proposals.check(name)
        spanbox.proposals.convert(name, "out.txt", unit="seconds", fps=25, force=True)
    elif name in ("a.vec", "m.bin"):
        spanbox.boost.evaluate("m.bin", "a.vec")
    else:
        spanbox.data.convert(name, "out", force=True, to="csv")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_damage_is_survived_or_explained(name):
    photo(0).save("a.png")
    write("a.txt", "1 .5 .5 .2 .2\n")
    for other, content in SAMPLES.items():
        write(other, content)
    use(name)
    whole, random = write(name, SAMPLES[name]).read_bytes(), np.random.default_rng(0)
    for _ in range(200):
        at = random.integers(len(whole))
        rest = whole[at + random.choice([0, 0, 1, 1, 3, 10_000]) :]
        write(name, whole[:at] + INSERTS[random.integers(len(INSERTS))] * random.integers(2) + rest)
        with contextlib.suppress(spanbox.SpanboxError):
            use(name)
