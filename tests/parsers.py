"""A small valid file for each parser, and what a user would do with it. The damage test and the fuzzer share these."""

import io
import json
import struct
from base64 import b64encode
from functools import cache
from pathlib import Path

import numpy as np
from inputs import photo, write
from PIL import Image

import spanbox
from spanbox.boost.bin_file import ROUND
from spanbox.io.files import parse_json
from spanbox.io.model_file import read_model_file, write_model_file

STORED = Path(__file__).with_name("stored")
BOX = '"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40]'


def png(values):
    Image.fromarray(np.array(values, np.uint8)).save(file := io.BytesIO(), "png")
    return file.getvalue()


SAMPLES = {
    "a.json": f'{{"images": [{{"id": 1, "file_name": "a.png", "width": 96, "height": 64}}], "categories": [{{"id": 1, '
    f'"name": "x"}}], "annotations": [{{{BOX}, "area": 5, "segmentation": [[1, 2, 9, 2, 9, 9]]}}]}}',
    "a.tsv": 'a\t[{"class": "x", "rect": [1, 2, 30, 40], "diff": 0}]\n',
    "found.tsv": 'a\t[{"class": "x", "rect": [1, 2, 30, 40], "conf": 0.5}]\n',
    "found.json": f'[{{{BOX}, "score": 0.5}}]',
    "a.txt": "1 .5 .5 .2 .2\n0 .1 .1 .4 .1 .4 .4\n",
    "pose/a.txt": "0 .5 .5 .2 .2 .4 .4 2 .6 .6 1\n",
    "pose/a.yaml": "val: .\nnames: [x]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_names: {0: [left, right]}\n",
    "obb/a.txt": "0 .5 .1 .7 .4 .5 .7 .3 .4\n",
    "obb/a.yaml": "val: .\nnames: [x]\n",
    "found-pose/a.txt": "0 .5 .5 .2 .2 .4 .4 .9 .6 .6 .1 .8\n",
    "found-obb/a.txt": "0 .5 .1 .7 .4 .5 .7 .3 .4 .8\n",
    "labelTxt/a.txt": "gsd:0.1\n20 10 30 20 20 30 10 20 x 0\n",
    "found-dota/Task1_x.txt": "a 0.5 20 10 30 20 20 30 10 20\n",
    "masks/a.png": png([[0, 1, 1], [2, 2, 255]]),
    "masks/instances.csv": "mask,value,class,iscrowd\na.png,1,x,0\na.png,2,y,1\n",
    "a.csv": "filename,width,height,class,xmin,ymin,xmax,ymax,split\na.png,96,64,x,1,2,30,40,train\n",
    "a.xml": "<a><size><width>96</width><height>64</height></size><object><name>x</name><bndbox><xmin>1</xmin>"
    "<ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox></object></a>",
    "a.yaml": "val: .\nnames: {0: x, 1: y}\n",
    "spans.csv": "video,start,end,label,fps,frame_count\nv,0:01,2.5,x,25,100\n",
    "spans.json": '{"database": {"v": {"duration": 10, "fps": 5, "annotations": [{"label": "x", "segment": [1, 2]}]}}}',
    "list.txt": "# 1\nv\n100\n1\n1\n3 10 50\n2\n3 0.5000 1.0000 10 30\n0 0.0000 0.0000 60 90\n",
    "cvat.xml": '<annotations><image name="a.png" width="96" height="64"><box label="x" xtl="1" ytl="2" xbr="30" '
    'ybr="40" rotation="9" group_id="1"><attribute name="n">2</attribute></box><polygon label="x" group_id="1" '
    'points="1,2;9,2;9,9"/><mask label="x" rle="1, 3" left="1" top="1" width="2" height="2"/><skeleton label="y">'
    '<points label="p" points="3,4"/></skeleton><ellipse label="x" cx="9" cy="9" rx="3" ry="4"/></image></annotations>',
    "tracks.xml": "<annotations><meta><task><stop_frame>9</stop_frame><frame_filter>step=2</frame_filter></task></meta>"
    '<track id="0" label="x"><box frame="0" xtl="1" ytl="2" xbr="30" ybr="40"/><box frame="6" outside="1" xtl="1" '
    'ytl="2" xbr="9" ybr="9"/></track></annotations>',
    "labelme.json": '{"shapes": [{"label": "x", "points": [[30, 40], [1, 2]], "shape_type": "rectangle"}, '
    '{"label": "p", "points": [[3, 4]], "shape_type": "point"}, {"label": "x", "shape_type": "circle", "group_id": 1, '
    '"points": [[9, 9], [9, 5]]}, {"label": "x", "shape_type": "mask", "points": [[1, 1], [2, 1]], "group_id": 1, '
    f'"mask": "{b64encode(png([[1, 0]])).decode()}"}}], "imagePath": "a.png", "imageWidth": 96, "imageHeight": 64}}',
    "studio.json": '[{"data": {"image": "b.png"}, "annotations": [{"result": [{"id": "a", "original_width": 2, '
    '"original_height": 1, "value": {"x": 1, "y": 2, "width": 30, "height": 40, "rotation": 9, "labels": ["x"]}}, '
    '{"original_width": 2, "original_height": 1, "value": {"rle": [0, 0, 0, 8, 57, 27, 252, 96, 17, 255, 128]}}, '
    '{"original_width": 2, "original_height": 1, "parentID": "a", "value": {"x": 5, "y": 9}}]}]}]',
    "studio-video.json": '[{"data": {"video": "v.mp4", "width": 96, "height": 64}, "annotations": [{"result": '
    '[{"value": {"framesCount": 9, "sequence": [{"frame": 2, "x": 1, "y": 2, "width": 30, "height": 40}]}}]}]}]',
    "a.eaf": '<ANNOTATION_DOCUMENT><TIME_ORDER><TIME_SLOT TIME_SLOT_ID="s" TIME_VALUE="10"/><TIME_SLOT '
    'TIME_SLOT_ID="e" TIME_VALUE="90"/></TIME_ORDER><TIER TIER_ID="x"><ANNOTATION>'
    '<ALIGNABLE_ANNOTATION ANNOTATION_ID="a" TIME_SLOT_REF1="s" TIME_SLOT_REF2="e"/></ANNOTATION></TIER>'
    '<TIER TIER_ID="y"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="b" ANNOTATION_REF="a"/></ANNOTATION></TIER>'
    "</ANNOTATION_DOCUMENT>",
    "audacity.txt": "0.5\t2.5\tx\n\\\t100.0\t900.0\n3\t3\ty\n",
    "boris.csv": "Observation id,Source,Time offset (s),Media duration (s),FPS,Behavior,Behavior type,Time\n"
    "o,player #1:a.mp4;b.mp4,0,9;9,25;25,x,START,10\no,player #1:a.mp4;b.mp4,0,9;9,25;25,x,STOP,12\n",
    "mot.txt": "1,1,11,21,30,40,1,1,0.5\n2,1,12,21,30,40,1,1,1\n4,2,-4,21,30,40,0,7,1\n",
    "sequence/seqinfo.ini": "[Sequence]\nframeRate=10\nseqLength=9\nimWidth=96\nimHeight=64\nsampleRate=5\n",
    "frames.csv": "video,frame,time,track,class,score,x1,y1,x2,y2,width,height,fps,frame_count,sample_rate\n"
    + "".join(f"v,{2 * n},{n / 5},t,x,0.9,{n},2,30,40,96,64,10,9,5\n" for n in range(3)),
    "decisions.json": (STORED / "decisions/decisions.json").read_bytes(),
    "issues.csv": (STORED / "decisions/issues.csv").read_bytes(),
    "thresholds.json": (STORED / "thresholds.json").read_bytes().replace(b'"a"', b'"x"'),
    "a.vec": bytes([2, 2, 1, 2, 3, 4, 255, 5, 6, 7, 8, 1]),
    "m.bin": b"\1\0\0\0" + np.array([((0, 1), (1, 0), 0.5, 1, 0, 0.5, 0.5)], ROUND).tobytes(),
}
# The sets of shapes, each with its labels and a format that must approximate them. They are hidden from the others.
SHAPE_SETS = {
    "pose": ("a.yaml", "yolo-pose"),
    "obb": ("a.yaml", "masks"),
    "labelTxt": ("", "dota"),
    "masks": ("", "dota"),
}
# The annotation tools' files, each with another tool's format to write. They are hidden too.
TOOLS = {
    "cvat.xml": "label-studio",
    "tracks.xml": "cvat",
    "labelme.json": "cvat",
    "studio.json": "labelme",
    "studio-video.json": "cvat",
    "a.eaf": "audacity",
    "audacity.txt": "elan",
    "boris.csv": "label-studio",
}
IN_VIDEOS = ("mot.txt", "sequence/seqinfo.ini", "frames.csv")
DECISIONS = ("decisions.json", "issues.csv")
_HIDDEN = (*TOOLS, *IN_VIDEOS, *DECISIONS, "thresholds.json")
TRUTHS = {"found-pose": "pose/a.yaml", "found-obb": "obb/a.yaml", "found-dota": "labelTxt"}
# The models' header lengths are put right after the damage, which lets it reach past the safetensors library.
MODELS = ("classifier.safetensors", "cascade.safetensors")
NETWORKS = ("dense.settings", "ssn.settings")  # the settings alone, over sound weights


def sample(name):
    if name in MODELS:
        whole = (STORED / name).read_bytes()
        end = 8 + struct.unpack_from("<Q", whole)[0]
        return whole[8:end] + b"\n" + whole[end:]
    if name in NETWORKS:
        return json.dumps(_network(name).raw_settings).encode()
    return SAMPLES[name] if isinstance(SAMPLES[name], bytes) else SAMPLES[name].encode()


def _place(name):
    return f".shapes/{name}" if "/" in name else f".tools/{name}" if name in _HIDDEN else name


def prepare():
    """Write every sample into the working folder, since some are only read with others."""
    photo(0).save("a.png")
    for name in SAMPLES:
        write(_place(name), sample(name))
    for folder in ("pose", "obb"):
        photo(0).save(f".shapes/{folder}/a.png")
    write(".shapes/sequence/gt/gt.txt", sample("mot.txt"))
    np.savez("features.npz", v=np.random.default_rng(0).random((50, 3)))


@cache
def _network(name):
    from inputs import pets, tiny_backbone

    if name == "dense.settings":
        spanbox.train(
            pets(), "sound", detector="dense", backbone=tiny_backbone("b"), image_size=64, steps=1, force=True
        )
    else:
        spanbox.train("spans.json", "sound", detector="ssn", features="features.npz", steps=1, force=True)
    return read_model_file("sound")


def use(name, data):
    if name in MODELS:
        header, _, arrays = data.partition(b"\n")
        data = struct.pack("<Q", len(header)) + header + arrays
    if name.endswith(".yaml"):  # its paths must not lead out of the working folder
        data = data.translate(None, b"/\\").replace(b"..", b".")
    write(_place(name), data)
    folder = name.rpartition("/")[0]
    if folder in SHAPE_SETS:
        labels, to = SHAPE_SETS[folder]
        spanbox.data.convert(f".shapes/{folder}/{labels}", ".out", force=True, to=to)
    elif name in TOOLS:
        spanbox.data.convert(_place(name), ".out", force=True, to=TOOLS[name])
    elif name in IN_VIDEOS:
        boxes, fps = f".shapes/{folder}" if folder else _place(name), 10 if name == "mot.txt" else None
        spanbox.track(boxes, ".out", fps=fps, min_length=0, force=True)
        spanbox.exposure(boxes, fps=fps), spanbox.evaluate(boxes, boxes, protocol="mot")
    elif name in DECISIONS:
        spanbox.data.fix(STORED / "decisions/labels.csv", ".out", _place(name), force=True)
    elif name == "thresholds.json":
        spanbox.evaluate("a.json", "found.json", threshold=_place(name))
    elif folder in TRUTHS:
        shapes = {"iou_type": "keypoints", "sigmas": [0.1, 0.1]} if folder == "found-pose" else {}
        spanbox.evaluate(f".shapes/{TRUTHS[folder]}", f".shapes/{folder}", **shapes)
    elif name in NETWORKS:
        sound = _network(name)
        write_model_file(name, sound.kind, parse_json(data, object, name), sound.arrays)
        spanbox.detect(name, "a.png" if sound.kind == "dense" else "features.npz")
    elif name == "cascade.safetensors":
        spanbox.detect(name, "a.png")
    elif name == "classifier.safetensors":
        spanbox.boost.predict(name, "a.png")
        model = spanbox.boost.load_model(name)
        model.predict(np.zeros((50, *model.size[::-1]), np.uint8))  # many images go through another kernel
        spanbox.boost.export(name, "out.c", force=True)
    elif name in ("a.vec", "m.bin"):
        spanbox.boost.evaluate("m.bin", "a.vec")
    elif name == "list.txt":
        spanbox.proposals.check(name)
        spanbox.proposals.label(name, "out.txt", force=True)
        spanbox.proposals.convert(name, "out.json", fps=25, force=True)
        spanbox.proposals.recall(name)
        spanbox.proposals.sample(name, "out.csv", force=True)
    elif name.startswith("found"):
        spanbox.evaluate("a.json", name, confidence=0.95, sizes=True, mistakes=True)
    else:
        spanbox.data.convert("a.yaml" if name == "a.txt" else name, ".out", force=True, to="csv")  # hidden from YOLO
