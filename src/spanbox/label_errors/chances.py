"""The chance that each label is wrong, and that each detection without a label is of a missing one."""

from dataclasses import dataclass

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.error_kinds import BADLY_PLACED, MISSING, OF_LABELS
from spanbox.label_errors.evidence import MATCH, Cues, Evidence
from spanbox.label_errors.model import Examples, Odds, Planting, cross_fit
from spanbox.label_errors.planting import Planted, plant
from spanbox.label_errors.track_record import TrackRecord

_USUAL_RATES = np.array([0.015, 0.005, 0.008, 0.003, 0.002])  # for each label, in the order of `KINDS`
_CREDIBLE_RATE = 0.1  # beside a detector that finds every label
_LOOKALIKES = 0.001  # sound rows of each kind that nothing tells from plain errors
_CEILING = 0.97  # of a chance, since a high floor may be of such rows too
# People overlook what is small or hidden, and draw a little askew. Such errors are subtler than planted ones, and
# nothing shows how many there are. So a usual number is shared out by rules of thumb, which learn no excuses.
_OVERLOOKED, _ASKEW = 0.015, 0.01
_EVENNESS = np.linspace(-0.5, 1, 16)
_EVENNESS_DOUBT = 0.4


@dataclass(frozen=True)
class Chances:
    of_labels: Floats  # (judged labels, kinds of `OF_LABELS`)
    of_unlabelled: Floats
    unseen: Floats  # each item's expected missing labels that no detection points at
    # The same chances without the subtle errors that are only assumed, so that they add up to a count.
    evident_of_labels: Floats
    evident_of_unlabelled: Floats


def chances(evidence: Evidence, canvas: Floats, seed: int) -> Chances:
    """`canvas` is the size of each item."""
    random, record = np.random.default_rng(seed % 2**64), TrackRecord(evidence)
    planted = plant(evidence, canvas, random)
    wrong, askew = _of_labels(evidence, planted, record, random)
    missing, overlooked = _of_unlabelled(evidence, planted, record, random)

    counts = np.bincount(evidence.labels.item[evidence.judged], minlength=len(canvas))
    beside_label = counts[evidence.labels.item[evidence.judged]]
    beside_planted = counts[planted.source[planted.evidence.labels.item[planted.spoilt]]]
    beside_missing = counts[evidence.detections.item[evidence.unlabelled]] + 1
    evenness = _evenness(beside_label, beside_planted, wrong.plus(askew))

    def factor(labels_in_item: Ints) -> Floats:
        return np.asarray(np.maximum(labels_in_item, 1) ** -evenness / np.mean(beside_label**-evenness))

    unseen_rate = missing.rate * (1 - len(planted.orphans) / max(planted.removed, 1))
    return Chances(
        _as_chances(wrong.plus(askew), factor(beside_label)),
        _as_chances(missing.plus(overlooked), factor(beside_missing))[:, 0],
        unseen_rate * counts * factor(counts),
        _as_chances(wrong, factor(beside_label)).sum(1),
        _as_chances(missing, factor(beside_missing))[:, 0],
    )


def _of_labels(
    evidence: Evidence, planted: Planted, record: TrackRecord, random: np.random.Generator
) -> tuple[Odds, Floats]:
    """The odds that were learnt, and those of subtle errors."""
    judged, copy = evidence.judged, planted.evidence
    cues = evidence.of_labels(judged) | record.cues(evidence.labels[judged])
    planted_cues = copy.of_labels(planted.spoilt) | record.cues(copy.labels[planted.spoilt], planted.source)
    real, spoilt = _label_examples(cues), _label_examples(planted_cues)
    kind = np.searchsorted(OF_LABELS, planted.kind)
    planted_rate = np.bincount(kind, minlength=len(OF_LABELS)) / len(judged)
    # A kind that cannot be planted, as a wrong class where there is only one, cannot occur.
    usual_rate = np.take(_USUAL_RATES, OF_LABELS) * (planted_rate > 0)
    odds = cross_fit(real, Planting(spoilt, kind, planted_rate, usual_rate, _credible_rate(evidence)), random)

    looseness = np.minimum(1 - cues["closest"], 0.6) ** 2
    return odds, np.outer(_shared_out(_ASKEW, looseness, 0.02, len(judged)), np.equal(OF_LABELS, BADLY_PLACED))


def _of_unlabelled(
    evidence: Evidence, planted: Planted, record: TrackRecord, random: np.random.Generator
) -> tuple[Odds, Floats]:
    rows, copy, labels = evidence.unlabelled, planted.evidence, len(evidence.judged)
    cues = evidence.of_unlabelled(rows) | record.cues(evidence.detections[rows])
    planted_cues = copy.of_unlabelled(planted.orphans) | record.cues(copy.detections[planted.orphans], planted.source)
    real, orphans = (_examples(own, 14 * own["alone"] - 4) for own in (cues, planted_cues))
    kind, planted_rate = np.zeros(len(orphans), np.int64), np.array([planted.removed / labels])
    odds = cross_fit(
        real, Planting(orphans, kind, planted_rate, _USUAL_RATES[[MISSING]], _credible_rate(evidence)), random
    )

    apart = (1 - 0.7 * cues["part"]) * (1 - 0.7 * cues["whole"]) * (1 - cues["IoU with its class"]) ** 2
    return odds, _shared_out(_OVERLOOKED, cues["confidence"] ** 2 * apart, 0.1, labels)[:, None]


def _credible_rate(evidence: Evidence) -> float:
    """A detector that misses many labels cannot vouch for many errors."""
    return _CREDIBLE_RATE * evidence.recall**5


def _as_chances(odds: Odds, factor: Floats) -> Floats:
    """With each real row's odds times its `factor`."""
    own = odds.real * factor[:, None]
    purity = _CEILING * odds.rate / (odds.rate + _LOOKALIKES)
    return np.asarray(own / (1 + own.sum(1, keepdims=True)) * purity)


def _shared_out(rate: float, doubt: Floats, usual_doubt: float, labels: int) -> Floats:
    """Odds that add up to `rate` for each label, or to less where labels and detections agree unusually well."""
    return np.asarray(rate * doubt / max(doubt.sum() / labels, usual_doubt))


def _evenness(counts: Ints, planted_counts: Ints, odds: Odds) -> float:
    """0 if every label is as likely to be wrong, and 1 if every item is, however many labels it has.

    It is the power of their items' `counts` of labels that makes the plain planted errors lie as the real ones do.
    """
    plain, planted_plain = ((1 - 1 / (1 + own.sum(1))) ** 3 for own in (odds.real, odds.planted))
    if not planted_plain.any():
        return 0.0
    totals = np.average(planted_counts ** -_EVENNESS[:, None], 1, planted_plain)
    likelihood = -_EVENNESS * (plain @ np.log(counts)) - plain.sum() * np.log(totals)
    return float(_EVENNESS[np.argmax(likelihood - (_EVENNESS / _EVENNESS_DOUBT) ** 2 / 2)])


def _label_examples(cues: Cues) -> Examples:
    wrong_class = 16 * cues["other class's lead"] - 3
    badly_placed = 20 * cues["misfit"] - 4
    on_nothing = 3.5 - 14 * cues["place's confidence"] - 6 * cues["other class's confidence"]
    repeated = 8 * cues["twin"] + 10 * (cues["twin"] - MATCH).clip(0) - 4
    return _examples(cues, wrong_class, badly_placed, on_nothing, repeated)


def _examples(cues: Cues, *guesses: Floats) -> Examples:
    """The cues get about a unit's spread around 0, and a column of ones."""
    table = np.ones((len(cues) + 1, len(guesses[0])), np.float32)
    table[:-1] = list(cues.values())
    table[:-1] = 3 * table[:-1] - 1
    return Examples(np.ascontiguousarray(table.T), np.column_stack(guesses).astype(np.float32))
