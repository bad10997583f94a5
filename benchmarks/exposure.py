"""Exposure on a video that pans over held-out logo photos: its error, and the speed and memory of `detect --track`.

python -m benchmarks.exposure [MINUTES [MODEL]]

`MINUTES` is the length of the video that is held against one of a minute: 60 for an hour, and 3 by default. The model
is by default the one that the `dense` benchmark leaves for the logos.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np

import spanbox
from benchmarks.timing import SHARED, SPANBOX, WORK, process
from spanbox import Dataset, Items, Regions
from spanbox.media.video import read_timeline
from spanbox.media.video_writer import write_video

SIZE, FPS = (1280, 720), 25


def film_pans(photos, path, per_class=1, size=SIZE, seed=0):
    """Write a shot for each of some photos, and give the true tracks. A logo is on screen while half of it is."""
    random, screen, boxes = np.random.default_rng(seed), np.array(size), photos.regions
    shots = [random.choice(np.unique(boxes.item[boxes.label == label]), per_class) for label in np.unique(boxes.label)]
    views, rows = [], []
    for item in random.permutation(np.concatenate(shots)):
        sides, own = photos.items.size[item], np.flatnonzero((boxes.item == item) & (boxes.volume > 0))
        zoom = random.uniform(0.9, 1.3) * (screen / sides).min()
        start, end = random.uniform(-0.35, 0.35, (2, 2)) * screen + (screen - zoom * sides) / 2
        for shift in np.linspace(start, end, round(random.uniform(1.5, 3) * FPS)):
            whole = boxes.corners[own] * zoom + np.tile(shift, 2)
            seen = whole.clip(0, np.tile(screen, 2))
            is_seen = (seen[:, 2:] - seen[:, :2]).prod(1) >= boxes.volume[own] * zoom**2 / 2
            rows += [(len(views), row, *box) for row, box in zip(own[is_seen], seen[is_seen], strict=True)]
            views.append((photos.items.path[item], np.column_stack([np.eye(2) * zoom, shift])))
    if not path.exists():
        read = {file: cv2.imread(file) for file, _ in views}
        frames = (cv2.warpAffine(read[file], matrix, size, borderValue=(90, 90, 90)) for file, matrix in views)
        write_video(scrap := path.with_suffix(".part"), frames, size, np.arange(len(views) + 1) / FPS)
        scrap.rename(path)
    table = np.array(rows)
    frame, row = table[:, :2].T.astype(int)
    regions = Regions.from_corners(0 * row, boxes.label[row], table[:, 2:].round(2), frame=frame, track=row)
    known = {"size": [size], "frames": [len(views)], "fps": [FPS], "path": [str(path)]}
    return Dataset(Items.of([path.stem], 2, kind="video", **known), photos.classes, regions)


def repeated(source, path, seconds):
    """The video over and over, without encoding it again."""
    length = read_timeline(str(source)).end
    with av.open(path, "w") as output:
        for start in np.arange(0, seconds, length):
            with av.open(source) as video:
                if not start:
                    stream = output.add_stream_from_template(video.streams.video[0])
                for packet in video.demux(video=0):
                    if packet.size and start + packet.pts * packet.time_base < seconds:
                        packet.pts = packet.dts = packet.pts + round(start / packet.time_base)
                        packet.stream = stream
                        output.mux(packet)
    return path


def worst_end(truth, rate):
    """With true boxes as detections: the largest error at an end of a span, in sampled frames, and the exposure."""
    frames = read_timeline(truth.items.path[0]).sampled(rate)
    boxes = truth.regions[np.isin(truth.frame, frames)]
    items = replace(truth.items, sample_rate=np.array([rate]))
    detections = replace(truth, items=items, regions=replace(boxes, track=None, score=np.ones(len(boxes))))
    result = spanbox.exposure(detections, truth=truth)
    found, true = result.spans.regions, spanbox.exposure(truth).spans.regions
    errors = []
    for label, ends in zip(true.label, true.corners, strict=True):
        off = np.abs(found.corners[found.label == label] - ends).max(1)
        errors.append(min([*off, (ends[1] - ends[0]) / 2]))  # a span that is lost shrinks from both ends
    return max(errors) * rate, result


def main(minutes=3, model=WORK / "logos.safetensors"):
    WORK.mkdir(exist_ok=True)
    model, video, exported = Path(model).resolve(), WORK / "pans.mp4", WORK / "logos.onnx"
    truth = film_pans(spanbox.load(SHARED / "logos/test.json"), video, per_class=2)
    seconds = truth.items.duration[0]
    spanbox.export(model, exported, force=True)

    def detect(detector, clip):
        started = time.perf_counter()
        options = "--track", "--device", "cpu", "--force"
        memory = process(*SPANBOX, "detect", detector, clip, "-o", f"{clip.stem}.csv", *options)
        return time.perf_counter() - started, memory

    for name, detector in (("ONNX", exported), ("PyTorch", model)):
        print(f"{name}: {seconds / detect(detector, video)[0]:.1f}x real time on {seconds:.0f} s of 720p", flush=True)
    print(spanbox.exposure(WORK / "pans.csv", truth=truth))
    for rate in (1, 5, 10, 25):
        worst, result = worst_end(truth, rate)
        print(f"True boxes, {rate} a second: the worst end is {worst:.2f} sampled frames out. {result.summary}")
    for length in (1, float(minutes)):
        taken, memory = detect(exported, repeated(video, WORK / "long.mp4", 60 * length))
        print(f"{length:g} min: {memory:.0f} MB, {60 * length / taken:.1f}x real time", flush=True)
    (WORK / "long.mp4").unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
