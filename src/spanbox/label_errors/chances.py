"""The chance that each label is wrong, and that each detection without a label is of a missing one."""

from dataclasses import dataclass

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints
from spanbox.core.error_kinds import MISSING, OF_LABELS
from spanbox.label_errors.evidence import MATCH, Cues, Evidence
from spanbox.label_errors.model import Examples, fit
from spanbox.label_errors.planting import plant
from spanbox.label_errors.track_record import TrackRecord

_USUAL_RATES = np.array([0.015, 0.005, 0.008, 0.003, 0.002])  # for each label, in the order of `KINDS`
_OVERLOOKED = 0.015  # more missing labels, of objects that are hard to see
_LEAST_PLAUSIBLE = 0.1  # for each label, so that a few stray detections do not get all of those
_LOOKALIKES = 0.001  # sound rows of each kind that nothing tells from plain errors
_EVENNESS = np.linspace(-0.5, 1, 16)
_EVENNESS_DOUBT = 0.4


@dataclass(frozen=True)
class Chances:
    of_labels: Floats  # (judged labels, kinds of `OF_LABELS`)
    of_unlabelled: Floats
    unseen: Floats  # each item's expected missing labels that no detection points at


def chances(evidence: Evidence, canvas: Floats, seed: int) -> Chances:
    """`canvas` is the size of each item."""
    random, record = np.random.default_rng(seed % 2**64), TrackRecord(evidence)
    judged, items = np.flatnonzero(~evidence.labels.ignored), np.arange(len(canvas))
    planted = plant(evidence, canvas, random)
    copy, spoilt = planted.evidence, np.flatnonzero(planted.kind >= 0)

    labels = _labels(evidence, judged, record, items)
    spoilt_labels = _labels(copy, spoilt, record, planted.source)
    kind = np.searchsorted(OF_LABELS, planted.kind[spoilt])
    planted_rate = np.bincount(kind, minlength=len(OF_LABELS)) / len(judged)
    # A kind that cannot be planted, as a wrong class where there is only one, cannot occur.
    usual_rate = _USUAL_RATES[list(OF_LABELS)] * (planted_rate > 0)
    label_model = fit(labels, spoilt_labels, kind, planted_rate, usual_rate, random)

    unlabelled_cues = evidence.of_unlabelled(evidence.unlabelled)
    unlabelled = _unlabelled(unlabelled_cues | record.cues(evidence.detections[evidence.unlabelled], items))
    orphans = _unlabelled(
        copy.of_unlabelled(planted.orphans) | record.cues(copy.detections[planted.orphans], planted.source)
    )
    removal_rate = np.array([planted.removed / len(judged)])
    missing_model = fit(unlabelled, orphans, np.zeros(len(orphans), int), removal_rate, _USUAL_RATES[[MISSING]], random)

    label_item, unlabelled_item = evidence.labels.item[judged], evidence.detections.item[evidence.unlabelled]
    counts = np.bincount(label_item, minlength=len(items))
    label_odds = label_model.odds(labels) * label_model.rate
    spoilt_odds = label_model.odds(spoilt_labels) * label_model.rate
    spoilt_counts = counts[planted.source[copy.labels.item[spoilt]]]
    evenness = _evenness(counts[label_item], label_odds.sum(1), spoilt_counts, spoilt_odds.sum(1))
    usual = np.mean(counts[label_item] ** -evenness)
    label_odds *= (counts[label_item] ** -evenness / usual)[:, None]

    missing_odds = missing_model.odds(unlabelled)[:, 0] * missing_model.rate + _overlooked(unlabelled_cues, len(judged))
    missing_odds *= (counts[unlabelled_item] + 1) ** -evenness / usual
    unseen_rate = missing_model.rate * (1 - len(orphans) / max(planted.removed, 1))

    return Chances(
        label_odds / (1 + label_odds.sum(1, keepdims=True)) * _purity(label_model.rate),
        missing_odds / (1 + missing_odds) * _purity(missing_model.rate),
        unseen_rate * counts * np.maximum(counts, 1) ** -evenness / usual,
    )


def _purity(rate: Array) -> Array:
    """The share of errors in a floor of that height."""
    return np.asarray(rate / (rate + _LOOKALIKES))


def _overlooked(cues: Cues, labels: int) -> Floats:
    """More odds for each detection without a label.

    People overlook what is small or hidden, which is unlike what they label, and so unlike the planted errors. Nothing
    shows how often. So a usual number is shared out by a rule of thumb, which cannot learn to excuse such objects.
    """
    apart = (1 - 0.7 * cues["part"]) * (1 - 0.7 * cues["whole"]) * (1 - cues["IoU with its class"]) ** 2
    plausible = cues["confidence"] ** 2 * apart
    return np.asarray(_OVERLOOKED * labels * plausible / max(plausible.sum(), _LEAST_PLAUSIBLE * labels))


def _evenness(counts: Ints, odds: Floats, planted_counts: Ints, planted_odds: Floats) -> float:
    """0 if every label is as likely to be wrong, and 1 if every item is, however many labels it has.

    It is the power of their items' `counts` of labels that makes the plain planted errors lie as the real ones do.
    """
    plain, planted_plain = ((own / (1 + own)) ** 3 for own in (odds, planted_odds))
    if not planted_plain.any():
        return 0.0
    totals = np.average(planted_counts ** -_EVENNESS[:, None], 1, planted_plain)
    likelihood = -_EVENNESS * (plain @ np.log(counts)) - plain.sum() * np.log(totals)
    return float(_EVENNESS[np.argmax(likelihood - (_EVENNESS / _EVENNESS_DOUBT) ** 2 / 2)])


def _labels(evidence: Evidence, rows: Ints, record: TrackRecord, source: Ints) -> Examples:
    cues = evidence.of_labels(rows) | record.cues(evidence.labels[rows], source)
    wrong_class = 16 * cues["other class's lead"] - 3
    badly_placed = 20 * cues["misfit"] - 4
    on_nothing = 3.5 - 14 * cues["place's confidence"] - 6 * cues["other class's confidence"]
    repeated = 8 * cues["twin"] + 10 * (cues["twin"] - MATCH).clip(0) - 4
    return _examples(cues, wrong_class, badly_placed, on_nothing, repeated)


def _unlabelled(cues: Cues) -> Examples:
    return _examples(cues, 14 * cues["alone"] - 4)


def _examples(cues: Cues, *guesses: Floats) -> Examples:
    """The cues get about a unit's spread around 0, and a column of ones."""
    table = np.ones((len(cues) + 1, len(guesses[0])), np.float32)
    table[:-1] = list(cues.values())
    table[:-1] = 3 * table[:-1] - 1
    return Examples(np.ascontiguousarray(table.T), np.column_stack(guesses).astype(np.float32))
