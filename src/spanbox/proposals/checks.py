"""Audit a proposal list."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from spanbox.core.arrays import Mask, objects
from spanbox.core.errors import Note, StrPath, tally
from spanbox.core.iou import best_iou, overlapping_pairs
from spanbox.core.regions import Regions
from spanbox.core.results import Checkup
from spanbox.formats.ssn import ProposalList, read_list
from spanbox.proposals.labels import labelled

_UNSEEN_ROUNDING = 0.06  # real lists were rounded to frames at an earlier rate, which they no longer show


def unit_fault(listed: ProposalList) -> str | None:
    """Why a list's units, fps and times do not fit together, if they do not."""
    if misread := [note.text for note in listed.notes if note.fault and note.count is None]:
        return misread[0]
    suspect = listed.in_seconds & (listed.fps > 5) & (listed.units % 1 == 0)
    if not suspect.all():
        return None
    times = Regions.join([listed.truths, listed.proposals])
    seconds = (listed.units / listed.fps)[times.item]
    if len(times) and (times.low[:, 0] <= seconds).all() and (len(times) >= 3 or (listed.truths.label == 0).any()):
        return (
            "units, fps and times do not fit together: the units look like frame counts, but the times like seconds, "
            "as in mmaction2's dialect. Write the duration as the units, and number the classes from 1"
        )
    return None


def check(source: ProposalList | StrPath, *, classes: StrPath | None = None) -> Checkup:
    """Find what a trainer would misread (faults), and the oddities that real lists have (notes)."""
    listed = source if isinstance(source, ProposalList) else read_list(source, classes)
    misfit = (Note(fault, fault=True),) if (fault := unit_fault(listed)) else ()
    return Checkup(listed.summary, (*misfit, *_findings(listed)))


def _findings(listed: ProposalList) -> Iterator[Note]:
    ids = objects(listed.ids)
    truths = listed.truths
    proposals = listed.proposals

    def count(text: str, regions: Regions, rows: Mask, *, fault: bool = False) -> tuple[Note, ...]:
        return tally(text, ids[regions.item[rows]], fault=fault)

    yield from tally("videos listed twice", (id_ for id_, uses in Counter(listed.ids).items() if uses > 1), fault=True)
    for name, regions in (("truths", truths), ("proposals", proposals)):
        start = regions.low[:, 0]
        end = regions.high[:, 0]
        units = listed.units[regions.item]
        fractional = listed.in_frames[regions.item] & ((start % 1 != 0) | (end % 1 != 0))
        yield from count(f"{name} in frames that are not whole; are they seconds?", regions, fractional, fault=True)
        yield from count(f"{name} that end before they start", regions, end < start, fault=True)
        yield from count(
            f"{name} that start before 0 or past the video", regions, (start < 0) | (start > units), fault=True
        )
        yield from count(f"{name} of no length", regions, end == start)
        yield from count(f"{name} that end past the video", regions, (end > units) & (start <= units))
        yield from tally(f"videos without {name}", ids[np.bincount(regions.item, minlength=len(ids)) == 0])
        if listed.names is not None:
            yield from count(
                f"{name} of a class without a name", regions, regions.label > len(listed.names), fault=True
            )
    yield from count("truths of class 0, which means background", truths, truths.label == 0, fault=True)
    order = np.lexsort([truths.label, *truths.corners.T, truths.item])
    same_span = (np.diff(np.column_stack([truths.item, truths.corners])[order], axis=0) == 0).all(1)
    same_class = np.diff(truths.label[order]) == 0
    yield from count("truths that repeat a span under another class", truths[order[1:]], same_span & ~same_class)
    yield from count("truths listed twice", truths[order[1:]], same_span & same_class)
    stale, rounded = _stale_labels(listed)
    yield from count(
        "proposals whose labels do not fit the truths; `label` recomputes them", proposals, stale, fault=True
    )
    yield from count("proposals whose labels differ only as rounding explains", proposals, rounded & ~stale)


def _stale_labels(listed: ProposalList) -> tuple[Mask, Mask]:
    """Stored labels were computed before the boundaries were rounded, which matters more the shorter the span."""
    stored, truths = listed.proposals, listed.truths
    fresh = labelled(stored, truths)
    assert stored.iou is not None and stored.overlap is not None and fresh.iou is not None and fresh.overlap is not None
    step = np.where(listed.in_frames, 1, np.where(listed.in_seconds, 1 / listed.fps, 1e-4))[stored.item]
    slack = 3 * step / np.maximum(stored.volume, 1e-9) + 2e-4 + _UNSEEN_ROUNDING
    # Rounding may change which truth is best, so the stored class need only have a truth that is as good.
    in_own_class = best_iou(stored, truths, same_class=True)[1]
    one_truth = np.bincount(overlapping_pairs(stored, truths).query, minlength=len(stored)) == 1
    stale = (
        (np.abs(stored.iou - fresh.iou) > slack)
        | (np.abs(stored.iou - in_own_class) > slack)
        | (one_truth & (fresh.iou > slack) & (np.abs(stored.overlap - fresh.overlap) > 2 * slack))
        | ~((stored.iou >= 0) & (stored.iou <= stored.overlap + 2e-4) & (stored.overlap <= 1))
    )
    return stale, (stored.label != fresh.label) | (np.abs(stored.iou - fresh.iou) > 1e-3)
