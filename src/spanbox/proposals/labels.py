"""Give each proposal the class, IoU and overlap of its best truth."""

from dataclasses import replace

import numpy as np

from spanbox.core.iou import best_iou
from spanbox.core.regions import Regions


def labelled(proposals: Regions, truths: Regions) -> Regions:
    """A proposal that overlaps nothing gets class 0. The overlap is the share of it inside that same truth."""
    best, iou = best_iou(proposals, truths)
    # The appended row is the one that -1 selects.
    label, start, end = (np.append(column, 0)[best] for column in (truths.label, truths.low, truths.high))
    shared = np.minimum(end, proposals.high[:, 0]) - np.maximum(start, proposals.low[:, 0])
    overlap = np.divide(shared, proposals.volume, out=np.zeros(len(iou)), where=best >= 0)
    return replace(proposals, label=label, iou=iou, overlap=overlap)
