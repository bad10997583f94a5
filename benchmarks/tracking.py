"""`track` beside the live trackers of the `trackers` package, and `eval --protocol mot` beside TrackEval.

The defaults were chosen on `TUNED_ON` and on the simulations with the seeds 0 and 1.
"""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import spanbox
from benchmarks.timing import SHARED, SPANBOX, WORK, peer, process, race
from spanbox import Dataset, Items, Regions
from spanbox.core.arrays import pieces

TUNED_ON = ("MOT17-05", "MOT17-09", "TUD-Stadtmitte")
PEERS = ("SORTTracker", "ByteTrackTracker", "OCSORTTracker", "BoTSORTTracker")


def simulated(paths, classes, fps, size, random, jitter):
    """The truth and a detector's boxes, from each object's label and its corners in every frame (NaN when hidden)."""
    rows = []
    for track, (label, corners) in enumerate(paths):
        centre = (corners[:, :2] + corners[:, 2:]) / 2
        frames = np.flatnonzero(((centre > 0) & (centre < size)).all(1))
        rows += [(frame, track, label, *corners[frame].clip(0, np.tile(size, 2))) for frame in frames]
    frame, track, label, *corners = np.transpose(rows)
    corners, count = np.column_stack(corners), len(rows)
    items = Items.of(["simulated"], 2, kind="video", size=size, fps=[fps], frames=[len(paths[0][1])])
    truth = Regions.from_corners(np.zeros(count), label, corners, frame=frame, track=track)

    # An object is hard to see for a second at a time, and then its boxes are weak, loose or missing.
    ease = np.interp(np.arange(count) / fps, np.arange(count / fps + 2), random.random(int(np.ceil(count / fps)) + 2))
    score = (1.6 * ease + random.normal(0, 0.1, count)).clip(0, 1) * random.uniform(0.9, 1, count)
    seen = corners + random.normal(0, jitter, (count, 4)) * np.tile(truth.size, 2) * (2 - score[:, None])
    named = np.where(random.random(count) < 0.1, random.integers(len(classes), size=count), label)
    found = Regions.from_corners(np.zeros(count), named, seen, frame=frame, score=score)[score > 0.25]
    low = random.random((count, 2)) * size
    clutter = np.hstack([low, low + random.uniform(20, 120, (count, 2))]), random.beta(1, 5, count)
    false = Regions.from_corners(np.zeros(count), named, clutter[0], frame=frame, score=clutter[1])
    return Dataset(items, classes, truth), Dataset(items, classes, Regions.join([found, false]))


def cars(seed, fps=10, seconds=60):
    """Parked, oncoming and leading cars, from a car that drives and turns."""
    random, time = np.random.default_rng(seed), np.arange(fps * seconds) / fps
    driven, heading = 8 * time + 12 * np.sin(time / 3), 0.25 * np.sin(time / 1.5 + seed) ** 3
    paths = []
    for _ in range(2 * seconds):
        side, speed = ((-7, 0), (4, 0), (4, 0), (-3.5, -10), (0.5, 8))[random.choice(5, p=(0.3, 0.2, 0.2, 0.27, 0.03))]
        met = random.integers(len(time))
        ahead = driven[met] + 20 + speed * (time - time[met]) - driven
        ahead = np.where((ahead > 4) & (ahead < 50), ahead, np.nan)
        side += random.normal(0, 0.3)
        edges = np.array([(side + x) / (ahead + z) for x in (-0.9, 0.9) for z in (0, 4)]) + heading
        pitch = 0.004 * np.sin(5 * time)
        corners = np.column_stack([edges.min(0), 0.1 / ahead + pitch, edges.max(0), 1.6 / ahead + pitch])
        paths.append((0, 720 * corners + (621, 180, 621, 180)))
    return simulated(paths, ("car",), fps, np.array([1242, 375]), random, 0.025)


def pans(seed, fps=5, seconds=120):
    """Logos on a wall, under a camera that swings by up to half a picture a second."""
    random, time = np.random.default_rng(seed), np.arange(fps * seconds) / fps
    camera = np.column_stack([300 * time + 350 * np.sin(time), 120 * np.sin(0.7 * time)])
    paths = []
    for _ in range(seconds):
        low = random.random(2) * (300 * seconds, 600)
        corners = np.concatenate([low, low + random.uniform(50, 160) * np.array([1.3, 0.7])])
        paths.append((random.integers(5), corners - np.tile(camera, 2)))
    return simulated(paths, tuple("abcde"), fps, np.array([1280, 720]), random, 0.03)


def thinned(data, step):
    """As if the video had only every `step`-th frame."""
    kept = data.regions[data.frame % step == 0]
    items = replace(data.items, fps=data.items.fps / step, frames=np.ceil(data.items.frames / step))
    return replace(data, items=items, regions=replace(kept, frame=kept.frame // step))


def by_peer(name, detections):
    """The peer's tracks, and the CPU seconds of its updates."""
    import supervision
    import trackers

    parts, seconds = [], 0
    for item, own in enumerate(pieces(*detections.regions.by_item(len(detections.items)))):
        options = {"enable_cmc": False} if name == "BoTSORTTracker" else {}
        tracker = getattr(trackers, name)(frame_rate=detections.items.fps[item], **options)
        for frame, boxes in enumerate(pieces(*replace(own, item=own.frame).by_item(detections.items.frames[item]))):
            given = supervision.Detections(boxes.corners, confidence=boxes.score.copy(), class_id=boxes.label.copy())
            start = time.process_time()
            out = tracker.update(given)
            seconds += time.process_time() - start
            if len(out := out[out.tracker_id >= 0]):
                columns = {"score": np.ones(len(out)), "frame": np.full(len(out), frame), "track": out.tracker_id}
                parts.append(Regions.from_corners(np.full(len(out), item), out.class_id, out.xyxy, **columns))
    return replace(detections, regions=Regions.join(parts)), seconds


def report(title, truth, detections, peers=PEERS):
    spanbox.track(detections)  # loads the kernels
    start = time.process_time()
    results = {"spanbox": (spanbox.track(detections), time.process_time() - start)}
    results |= {name.removesuffix("Tracker"): by_peer(name, detections) for name in peers}
    print(title)
    for name, (tracks, seconds) in results.items():
        scores = spanbox.evaluate(truth, tracks, protocol="mot")
        each = ", ".join(f"{key}{'*' * (key in TUNED_ON)} {own.hota:.4f}" for key, own in scores.sequences.items())
        figures = f"HOTA {scores.hota:.4f}, MOTA {scores.mota:.4f}, IDF1 {scores.idf1:.4f}"
        print(f"  {name}: {figures}; {truth.items.frames.sum() / seconds:,.0f} frames a CPU second; {each}", flush=True)


def trackeval_scores(truth, tracker, benchmark="MOT17"):
    """TrackEval's results for a folder of sequences and one tracker's folder."""
    import trackeval

    sequences = [folder.name for folder in Path(truth).iterdir() if folder.is_dir()]
    quiet = {"PRINT_CONFIG": False}
    silenced = ("PRINT_RESULTS", "TIME_PROGRESS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES")
    evaluator = trackeval.Evaluator(quiet | dict.fromkeys(silenced, False) | {"LOG_ON_ERROR": None})
    folders = {"GT_FOLDER": str(truth), "TRACKERS_FOLDER": str(Path(tracker).parent), "TRACKER_SUB_FOLDER": ""}
    chosen = {"TRACKERS_TO_EVAL": [Path(tracker).name], "SEQ_INFO": dict.fromkeys(sequences)}
    data = trackeval.datasets.MotChallenge2DBox(
        quiet | folders | chosen | {"SKIP_SPLIT_FOL": True, "BENCHMARK": benchmark}
    )
    metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(quiet), trackeval.metrics.Identity(quiet)]
    return evaluator.evaluate([data], metrics)[0]["MotChallenge2DBox"][Path(tracker).name]


def scoring():
    folder = WORK / "mot17x10"
    (folder / "tracker").mkdir(parents=True, exist_ok=True)
    for copy in range(10):
        for sequence in (SHARED / "mot17/gt").iterdir():
            name = f"{sequence.name}-{copy}"
            if not (folder / "gt" / name).exists():
                shutil.copytree(sequence, folder / "gt" / name, copy_function=shutil.copyfile)
            shutil.copyfile(SHARED / f"mot17/trackers/MPNTrack/{sequence.name}.txt", folder / f"tracker/{name}.txt")
    files = folder / "gt", folder / "tracker"
    rivals = {
        "spanbox": lambda: process(*SPANBOX, "eval", *files, "--protocol", "mot"),
        "TrackEval": lambda: peer("tracking", "trackeval_scores", *files),
    }
    rivals["spanbox"]()  # compiles
    race("Ten copies of mot17", rivals, 1)


def main():
    print("The peers work live, and spanbox sees the whole video. * marks the sequences that it was tuned on.")
    for name in ("mot17", "mot15"):
        truth = spanbox.load(SHARED / name / "gt", details=False)
        detections = spanbox.load_detections(SHARED / name / "gt", truth)
        report(name, truth, detections)
        for step in (3, 7):
            report(f"{name}, one frame in {step}", thinned(truth, step), thinned(detections, step))
    report("Simulated cars at 10 frames a second", *cars(2))
    report("Simulated pans at 5 frames a second", *pans(2))
    scoring()


if __name__ == "__main__":
    main()
