"""How the detector does on each class and size, since its silence means little where it is often silent."""

import numpy as np

from spanbox.core.arrays import Floats, Ints, Mask
from spanbox.core.regions import Regions
from spanbox.label_errors.evidence import Cues, Evidence

_FOLDS = 8
_CLASS_PRIOR = 10  # the labels that a class needs before its own record counts as much as the whole set's


class TrackRecord:
    """An item is told of the other items alone, or its errors would excuse it."""

    def __init__(self, evidence: Evidence) -> None:
        labels, detections = evidence.labels, evidence.detections
        judged = evidence.judged
        self._classes = evidence.classes
        self._miss_rate = self._rates(labels[judged], (evidence.match < 0)[judged], np.ones(len(judged)))
        is_false = np.zeros(len(detections), bool)
        is_false[evidence.unlabelled] = True
        self._false_rate = self._rates(detections, is_false, evidence.confidence**4)
        self._usual_size = np.log(labels.volume[judged]).mean()

    def _rates(self, regions: Regions, happened: Mask, weight: Floats) -> Floats:
        """`(folds, classes)`: the logarithm of the class's rate in the other folds, over that of all."""
        cell = regions.item % _FOLDS * self._classes + regions.label
        events = np.bincount(cell, weight * happened, _FOLDS * self._classes).reshape(_FOLDS, -1)
        trials = np.bincount(cell, weight, _FOLDS * self._classes).reshape(_FOLDS, -1)
        usual = (events.sum() + 1) / (trials.sum() + 2)
        rate = (events.sum(0) - events + _CLASS_PRIOR * usual) / (trials.sum(0) - trials + _CLASS_PRIOR)
        return np.asarray(np.log(rate / usual))

    def cues(self, regions: Regions, source: Ints | None = None) -> Cues:
        """`source` is the real item behind each of a copy's."""
        cell = (regions.item if source is None else source[regions.item]) % _FOLDS, regions.label
        size = np.log(np.maximum(regions.volume, 1e-9)) - self._usual_size
        return {
            "class's misses": self._miss_rate[cell] / 3,
            "class's false alarms": self._false_rate[cell] / 3,
            "size": np.tanh(size / 4),
        }
