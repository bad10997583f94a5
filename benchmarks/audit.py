"""How well and how fast `audit` ranks pictures with wrong labels, beside cleanlab."""

import time
from dataclasses import replace

import msgspec
import numpy as np

import spanbox
from benchmarks.timing import SHARED, SPANBOX, WORK, process
from spanbox.core.arrays import pieces
from spanbox.core.iou import best_iou, overlapping_pairs

VOC = SHARED / "voc2007"


def average_precision(wrong, score):
    from sklearn.metrics import average_precision_score

    return average_precision_score(wrong, score)


def with_errors(truth, seed=2007):
    """One error in each of a tenth of the pictures: the new labels, those pictures, the wrong rows, and those removed.

    The audit trains on sides that slip one by one, and on strays with the size of real labels. So these boxes slide
    along one axis or grow or shrink about their centre, and the strays are squares. Repeats are too easy to count.
    """
    random, regions, size = np.random.default_rng(seed), truth.regions, truth.items.size
    shuffled = random.permutation(np.flatnonzero(~regions.ignored))
    one_each = shuffled[np.unique(regions.item[shuffled], return_index=True)[1]]
    chosen = random.choice(one_each, len(truth.items) // 10, replace=False)
    removed, renamed, moved, beside_strays = np.array_split(chosen, 4)

    label, corners, classes = regions.label.copy(), regions.corners, len(truth.classes)
    label[renamed] = (label[renamed] + random.integers(1, classes, len(renamed))) % classes
    slides = random.random((len(moved), 1)) < 0.5
    slide = np.eye(2)[random.integers(2, size=len(moved))] * random.choice([-0.45, -0.3, 0.3, 0.45], (len(moved), 1))
    centre = (regions.low + regions.high)[moved] / 2 + slides * slide * regions.size[moved]
    half = regions.size[moved] / 2 * np.where(slides, 1, random.choice([0.55, 0.7, 1.4, 1.8], (len(moved), 1)))
    corners[moved] = np.hstack([centre - half, centre + half]).clip(0, np.tile(size[regions.item[moved]], 2))

    item = regions.item[beside_strays]
    side = size[item].min(1, keepdims=True) * random.uniform(0.1, 0.5, (len(item), 1))
    low = random.random((len(item), 2)) * (size[item] - side)
    strays = spanbox.Regions(item, random.integers(classes, size=len(item)), low, low + side)
    changed = spanbox.Regions.from_corners(regions.item, label, corners, difficult=regions.ignored)
    kept = np.delete(np.arange(len(regions)), removed)
    wrong_rows = np.concatenate([np.isin(kept, [*renamed, *moved]), np.ones(len(strays), bool)])
    wrong_items = np.isin(np.arange(len(size)), regions.item[chosen])
    return (
        replace(truth, regions=spanbox.Regions.join([changed[kept], strays])),
        wrong_items,
        wrong_rows,
        regions[removed],
    )


def cleanlab_scores(truth, detections):
    """Its chance-like score for each picture, and its time. It knows no crowds, so they go, with what lies on them."""
    from cleanlab.object_detection.rank import get_label_quality_scores

    ignored, found = truth.regions[truth.regions.ignored], detections.regions
    excused = overlapping_pairs(found, ignored, floor=0.5, same_class=True, crowd=ignored.is_crowd).query
    labelled = best_iou(found, truth.regions[~truth.regions.ignored], same_class=True)[1] >= 0.5
    found = found[labelled | ~np.isin(np.arange(len(found)), excused)]
    items, classes = len(truth.items), range(len(truth.classes))
    labels = [
        {"bboxes": own.corners.astype(np.float32), "labels": own.label}
        for own in pieces(*truth.regions[~truth.regions.ignored].by_item(items))
    ]
    predictions = []
    for own in pieces(*found.by_item(items)):
        rows = np.column_stack([own.corners, own.score]).astype(np.float32)
        predictions.append(np.fromiter((rows[own.label == label] for label in classes), object))
    started = time.process_time()
    quality = get_label_quality_scores(labels, predictions, verbose=False)
    return 1 - quality, time.process_time() - started


def timed_audit(truth, detections):
    started = time.process_time()
    result = spanbox.audit(truth, detections)
    return result, time.process_time() - started


def compared(title, truth, detections, wrong):
    result, seconds = timed_audit(truth, detections)
    ours = average_precision(wrong[result.item_rows], result.item_chances)
    scores, peer_seconds = cleanlab_scores(truth, detections)
    theirs = average_precision(wrong, scores)
    print(
        f"{title}: AP {ours:.3f}, cleanlab {theirs:.3f} ({ours / theirs:.1f}x); "
        f"{seconds:.2f} s of CPU, cleanlab {peer_seconds:.1f} s ({peer_seconds / seconds:.0f}x)",
        flush=True,
    )
    return result


def calibration(result, wrong_rows, removed):
    suspects = result.suspects
    boxes = spanbox.Regions.from_corners(suspects.item, suspects.label, suspects.corners)
    planted = np.where(suspects.row >= 0, wrong_rows[suspects.row], best_iou(boxes, removed)[1] >= 0.5)
    for low, high in ((0.1, 0.3), (0.4, 0.6), (0.7, 0.9)):
        near = (suspects.chance >= low) & (suspects.chance < high)
        print(
            f"  chance {low} to {high}: {near.sum()} suspects, mean {suspects.chance[near].mean():.2f}, "
            f"planted {planted[near].mean():.2f}"
        )
    print(f"  estimated errors: {result.estimated_errors:.0f}, planted {wrong_rows.sum() + len(removed)}")


def main():
    truth = spanbox.load(SHARED / "kitti_audit/gt.json")
    detections = spanbox.load_detections(SHARED / "kitti_audit/dt.json", truth)
    errors = msgspec.json.decode((SHARED / "kitti_audit/errors.json").read_bytes())
    spanbox.audit(truth, detections)  # loads the kernels
    wrong = np.isin(truth.items.id.tolist(), [error["image_id"] for error in errors])
    result = compared("KITTI, real errors", truth, detections, wrong)
    print(f"  estimated errors: {result.estimated_errors:.0f}, found by the re-annotation {len(errors)}")

    clean, sized = spanbox.load(VOC / "truth.tsv.gz"), spanbox.load(VOC / "gt.json.gz")
    assert [name.removesuffix(".jpg") for name in sized.items.name] == clean.items.name.tolist()
    truth, wrong, wrong_rows, removed = with_errors(replace(clean, items=replace(clean.items, size=sized.items.size)))
    for name in ("yolov2", "yolov3"):
        detections = spanbox.load_detections(VOC / f"{name}.pred.tsv.gz", truth)
        calibration(compared(f"VOC2007, planted errors, {name}", truth, detections, wrong), wrong_rows, removed)

    tenfold = np.tile(np.arange(len(truth.items)), 10)
    large = truth.take_items(tenfold)
    _, seconds = timed_audit(large, replace(detections.take_items(tenfold), items=large.items))
    print(f"Ten times VOC2007: {seconds:.2f} s of CPU")
    started = time.perf_counter()
    memory = process(*SPANBOX, "audit", VOC / "gt.json.gz", VOC / "yolov2.dt.json.gz", "--json", folder=WORK)
    print(f"The whole command on VOC2007: {time.perf_counter() - started:.2f} s, {memory:.0f} MB")
