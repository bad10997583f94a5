"""Audit BCCD without detections, and hold the suspects against a second labelling of some of its pictures.

The model that it trains on the first labels is also tried on a mosaic of test pictures.

python -m benchmarks.audit_bccd [MINUTES_TO_AUDIT [MINUTES_TO_TRAIN [DETECTOR]]]
"""

import csv
import io
import sys
from dataclasses import replace

import numpy as np

import spanbox
from benchmarks.shipping import in_montages
from benchmarks.timing import SHARED, WORK
from spanbox.core.error_kinds import BADLY_PLACED, KINDS, MISSING, ON_NOTHING, REPEATED, WRONG_CLASS
from spanbox.core.iou import best_iou
from spanbox.core.thresholds import Thresholds

FOLDER = WORK / "audit_bccd"


def second_labelling(bccd):
    """Its boxes with the items and classes of `bccd`, and which items it covers."""
    second = spanbox.load(SHARED / "bccd_relabelled/relabelled.json").with_classes(bccd.classes)
    row_of = {name: row for row, name in enumerate(bccd.items.name)}
    rows = np.array([row_of[name] for name in second.items.name])
    regions = replace(second.regions, item=rows[second.regions.item])
    return replace(bccd, regions=regions), np.isin(np.arange(len(bccd.items)), rows)


def confirmed(suspects, first, second):
    """Whether the second labelling agrees with each fix, and not with the first."""
    suggested = spanbox.Regions.from_corners(suspects.item, suspects.label, suspects.corners)
    partner, iou = best_iou(suggested, second, same_class=True)
    _, own_iou = best_iou(first[suspects.row], second, same_class=True)
    own_partner, labelled_iou = best_iou(first, second, same_class=True)
    labels_on = np.bincount(own_partner[labelled_iou >= 0.5], minlength=len(second))[partner]
    agrees = {
        MISSING: (iou >= 0.5) & (labels_on == 0),
        WRONG_CLASS: (iou >= 0.5) & (own_iou < 0.5),
        BADLY_PLACED: (iou >= 0.5) & (iou > own_iou + 0.1),
        ON_NOTHING: own_iou < 0.3,
        REPEATED: (iou >= 0.5) & (labels_on > 1),
    }
    return np.choose(suspects.kind, [agrees[kind] for kind in range(len(KINDS))])


def marked(table, accepted):
    """The audit's table as a reviewer would hand it back."""
    header, *rows = csv.reader(io.StringIO(table.decode()))
    text = io.StringIO()
    decided = (["accept" if yes else "", *row[1:]] for row, yes in zip(rows, accepted, strict=True))
    csv.writer(text).writerows([header, *decided])
    return text.getvalue()


def mosaic(model, truth):
    """The cells that the model finds at its own threshold in 36 pictures, one by one and as one picture."""
    truth = truth.take_items(np.arange(36))
    thresholds = spanbox.load_detector(model).thresholds or Thresholds.of(0.5)  # if it has validated none
    ways = {
        "one by one": spanbox.detect(model, truth),
        "as one 3840 x 2880 mosaic": in_montages(model, truth, 6, "auto"),
    }
    for name, found in ways.items():
        kept = found.regions[thresholds.keeps(found.classes, found.regions)]
        cells = best_iou(truth.regions, kept, same_class=True)[1] >= 0.5
        score = spanbox.evaluate(truth, found, iou=0.5).map
        print(f"  {name}: {cells.sum()} of {len(cells)} cells found, by {len(kept)} boxes; mAP {score:.3f}", flush=True)


def main(audit_minutes=15, train_minutes=5, detector="dense"):
    bccd = spanbox.load(SHARED / "bccd")
    second, covered = second_labelling(bccd)
    # The test pictures play no part in the audit, so their labels reach neither model.
    result = spanbox.audit(bccd, subset="trainval", detector=detector, minutes=float(audit_minutes), min_chance=0.01)
    suspects = result.suspects
    agreed = confirmed(suspects, bccd.regions, second.regions) & covered[suspects.item]
    first = np.flatnonzero(covered[suspects.item])[:100]
    print(result.summary)
    print(f"Of the first {len(first)} suspects in relabelled pictures, confirmed: {agreed[first].sum()}")
    for kind in np.unique(suspects.kind[first]):
        own = first[suspects.kind[first] == kind]
        print(f"  {KINDS[kind]}: {agreed[own].sum()} of {len(own)}, mean chance {suspects.chance[own].mean():.2f}")

    # The second labelling plays the reviewer, and so decides only on the pictures that it covers.
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "decisions.csv").write_text(marked(result.csv(), agreed), newline="")
    spanbox.data.fix(bccd, FOLDER / "fixed", FOLDER / "decisions.csv", force=True)
    test = bccd.in_split("test")
    for name, data in (("Before", bccd), (f"After {agreed.sum()} fixes", FOLDER / "fixed")):
        model = FOLDER / "model.safetensors"
        spanbox.train(data, model, detector=detector, subset="trainval", minutes=float(train_minutes), force=True)
        scores = []
        for truth in (bccd.keep_items(test), second.keep_items(test & covered)):
            scores.append(spanbox.evaluate(truth, spanbox.detect(model, truth), iou=0.5).map)
        print(
            f"{name}: test mAP at IoU 0.5 {scores[0]:.3f} on the first labels, {scores[1]:.3f} on the second",
            flush=True,
        )
        if data is bccd:
            mosaic(model, bccd.keep_items(test))


if __name__ == "__main__":
    main(*sys.argv[1:])
