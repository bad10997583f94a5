"""The coco protocol beside two Rust evaluators."""

import contextlib
import gzip
import importlib
import io
import sys
from functools import partial

from benchmarks.timing import SHARED, SPANBOX, WORK, peer, process, race

PEERS = ("ultrafast_pycocotools", "hotcoco")


def case(shape, scale=1):
    folder = WORK / f"{shape}-{scale}"
    if not (folder / "pred.tsv").exists():
        process(sys.executable, SHARED.parent / "tools/make_eval_case.py", folder, shape, "--scale", scale, "--seed", 7)
    return folder / "gt.json", folder / "dt.json"


def loaded(name, truth, found):
    module = importlib.import_module(name)
    with contextlib.redirect_stdout(io.StringIO()):
        known = module.COCO(str(truth))
        return module, known, known.loadRes(str(found))


def scored(module, truth, found):
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = module.COCOeval(truth, found, "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation


def conventions(*files):
    """What the check of conventions adds to `evaluate`, which reads both files."""
    import spanbox
    from spanbox.data.conventions import check_conventions
    from spanbox.data.interpretation import interpret
    from spanbox.data.rivals import rival_readings
    from spanbox.formats.loader import read_detections
    from spanbox.formats.options import PredOptions, ReadOptions

    checked = partial(spanbox.evaluate, *files, protocol="coco")
    truth = spanbox.load(files[0], details=False)
    found = read_detections(files[1], ReadOptions(), PredOptions())
    taken = interpret(found, truth, PredOptions(), ReadOptions(), unnamed=False)
    rivals = {
        "evaluate": checked,
    }
    rivals["the check alone"] = lambda: check_conventions(
        found, truth, rival_readings(found, truth, taken, PredOptions(), None)
    )
    race(f"conventions of {files[1].name}", rivals, 7)


def main():
    import hotcoco

    import spanbox

    for shape in ("coco", "logos"):
        files = case(shape)
        truth = spanbox.load(files[0])
        ours = partial(spanbox.evaluate, truth, spanbox.load_detections(files[1], truth), protocol="coco")
        theirs = {name: partial(scored, *loaded(name, *files)) for name in PEERS}
        assert max(abs(a - b) for a, b in zip(ours().coco, theirs[PEERS[0]]().stats, strict=True)) < 1e-9
        race(f"{shape}, in memory", {"spanbox": ours} | theirs, 5)
    for shape, scale in (("coco", 0.01), ("coco", 1), ("coco", 10), ("logos", 1)):
        files = case(shape, scale)
        commands = {"spanbox": partial(process, *SPANBOX, "eval", *files, "--protocol", "coco")}
        commands |= {name: partial(peer, "peers", "coco_eval", name, *files) for name in PEERS}
        race(f"{shape} x {scale}, whole process", commands, 3 if scale > 1 else 7)
    conventions(*case("coco"))

    for name in ("gt", "yolov2.dt"):
        (WORK / f"{name}.json").write_bytes(gzip.decompress((SHARED / f"voc2007/{name}.json.gz").read_bytes()))
    files = WORK / "gt.json", WORK / "yolov2.dt.json"
    conventions(*files)
    truth, theirs = spanbox.load(files[0]), scored(*loaded("hotcoco", *files))
    found = spanbox.load_detections(files[1], truth)
    rivals = {
        "spanbox, 1,000 resamples": lambda: spanbox.compare(truth, [found, found], protocol="coco"),
        "hotcoco, 100 resamples": lambda: hotcoco.compare(theirs, theirs, n_bootstrap=100),
    }
    race("bootstrap of two detectors on VOC2007", rivals, 1)
