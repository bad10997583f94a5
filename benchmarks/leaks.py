"""How many crops, lighter copies and neighbouring frames `split` parts, how many photos it joins, and how it scales.

The thresholds were chosen on every second logo, the first half of the blood smears, and the clips' frames at 0, 5, 10
and so on. So this reports on the other logos, the other half, the aerial pictures and the frames at 2, 7, 12.
The logos hold many copies of one drawing, so their joins need looking at.
"""

import shutil
import time
from itertools import pairwise

import cv2
import numpy as np

from benchmarks.timing import SHARED, WORK
from spanbox import Dataset, Items, Regions, load
from spanbox.core.arrays import objects
from spanbox.data import check, split
from spanbox.data.duplicates import find_duplicates

FOLDER = WORK / "leaks"


def dataset_of(paths):
    names = [path.name for path in paths]
    return Dataset(Items.of(names, 2, path=objects(map(str, paths))), ("thing",), Regions.empty(2))


def saved(name, pictures, random):
    """As JPEG files of any quality, with names that tell nothing."""
    (FOLDER / name).mkdir(parents=True)
    paths = []
    for picture in pictures:
        paths.append(FOLDER / name / f"{random.bytes(8).hex()}.jpg")
        cv2.imwrite(str(paths[-1]), picture, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(60, 96))])
    return paths


def cropped(picture, cuts, random):
    """Half of the crops are resized too."""
    top, bottom, left, right = np.rint(cuts * np.repeat(picture.shape[:2], 2)).astype(int)
    scale = random.choice([1, random.uniform(0.5, 1)])
    part = picture[top : picture.shape[0] - bottom, left : picture.shape[1] - right]
    return cv2.resize(part, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def toned(picture, levels):
    return cv2.LUT(picture, levels(np.arange(256.0)).clip(0, 255).round().astype(np.uint8))


CHANGES = {
    "crops of up to 10% a side": lambda p, r: cropped(p, r.uniform(0, 0.1, 4), r),
    "crops of 0 or 10% a side": lambda p, r: cropped(p, r.integers(0, 2, 4) * 0.1, r),
    "gain of 0.6 to 1.5": lambda p, r: toned(p, lambda x: x * r.uniform(0.6, 1.5)),
    "offset of up to 50": lambda p, r: toned(p, lambda x: x + r.uniform(-50, 50)),
    "gamma of 0.5 to 2": lambda p, r: toned(p, lambda x: 255 * (x / 255) ** 2 ** r.uniform(-1, 1)),
    "mirrored crops with a gain of 1.2": lambda p, r: toned(
        cropped(p[:, ::-1], r.uniform(0, 0.1, 4), r), lambda x: 1.2 * x
    ),
}


def photos(random):
    sets = {
        "logos": sorted((SHARED / "logos/images").iterdir())[1::2],
        "bccd": sorted((SHARED / "bccd/JPEGImages").iterdir())[182:],
        "aerial": sorted((SHARED / "aerial/images").iterdir()),
    }
    for name, paths in sets.items():
        for change, changed in CHANGES.items():
            copies = saved(f"{name} {change}", (changed(cv2.imread(str(path)), random) for path in paths), random)
            group = find_duplicates(dataset_of(paths + copies).items).groups().reshape(2, -1)
            print(f"{name}, {change}: {(group[0] != group[1]).mean():.1%} of {len(paths)} not linked", flush=True)
    for name in ("logos/images", "bccd/JPEGImages", "aerial/images"):
        duplicates = find_duplicates(dataset_of(sorted((SHARED / name).iterdir())).items)
        group, before = duplicates.groups(), duplicates.sources(duplicates.similar)
        joined = before.max() - group.max()
        print(f"{name}: {joined} joins in {len(group)} beyond near-identical; largest group {np.bincount(group).max()}")


def every_fifth_frame(video):
    capture, frames = cv2.VideoCapture(str(video)), []
    while (read := capture.read())[0]:
        frames.append(read[1])
    return frames[2::5]


def frames(random):
    for name in ("videos", "kth", "weizmann"):
        videos = sorted(path for path in (SHARED / name).iterdir() if path.suffix in (".mp4", ".avi"))
        clips = [saved(f"{name}/{video.stem}", every_fifth_frame(video), random) for video in videos]
        report_frames(f"{name}, opaque names", clips, random)
        report_frames(f"{name}, first clip alone, opaque names", clips[:1], random)
        report_frames(f"{name}, first clip alone, opaque names listed in order", clips[:1], None)
        clips = [
            [path.rename(path.with_name(f"{path.parent.name}_{5 * n}.jpg")) for n, path in enumerate(clip)]
            for clip in clips
        ]
        report_frames(f"{name}, numbered", clips, random)
        report_frames(f"{name}, first clip alone, numbered", clips[:1], random)


def report_frames(title, clips, random):
    """`random` shuffles the rows."""
    paths = [path for clip in clips for path in clip]
    split(dataset_of(list(random.permutation(paths)) if random else paths), FOLDER / "out", to="coco", force=True)
    items = load(FOLDER / "out").items
    side = {name.rpartition("/")[2]: own for name, own in zip(items.name, items.split, strict=True)}
    pairs = [{side[a.name], side[b.name]} for clip in clips for a, b in pairwise(clip)]
    parted = np.mean([len(pair - {""}) == 2 for pair in pairs])
    sizes = "/".join(str((items.split == name).sum()) for name in ("train", "val", "test", ""))
    leaks = [str(fault) for fault in check(FOLDER / "out").faults if fault.text.startswith("leaks")]
    print(f"{title}: {parted:.1%} of {len(pairs)} neighbours parted; train/val/test/gap {sizes}; leaks {leaks}")


def scaling(random):
    """Unrelated pictures of 320 x 240, of which the last 500 are crops of the first."""

    def picture(seed):
        layers = (np.random.default_rng([seed, side]).normal(0, 30, (side, side, 3)) for side in (4, 10, 24))
        coarse = sum(cv2.resize(layer, (80, 60), interpolation=cv2.INTER_CUBIC) for layer in layers)
        return cv2.resize((coarse + 128).clip(0, 255).astype(np.uint8), (320, 240))

    paths = saved("many", map(picture, range(49_500)), random)
    crops = saved("crops", (cropped(picture(seed), random.uniform(0, 0.1, 4), random) for seed in range(500)), random)
    for count in (5_000, 50_000):
        dataset = dataset_of(paths[: count - 500] + crops)
        start = time.perf_counter()
        split(dataset, FOLDER / f"split{count}", to="coco")
        seconds = time.perf_counter() - start
        group = find_duplicates(dataset.items).groups()
        missed, joined = (group[:500] != group[-500:]).mean(), count - 500 - len(set(group[:-500]))
        print(
            f"split of {count:,}: {seconds:.1f} s, {1000 * seconds / count:.2f} ms each; "
            f"{missed:.1%} of crops not linked; {joined} wrong joins",
            flush=True,
        )


def main(parts=(photos, frames, scaling)):
    for part in parts:
        shutil.rmtree(FOLDER, ignore_errors=True)
        part(np.random.default_rng(0))
    shutil.rmtree(FOLDER)
