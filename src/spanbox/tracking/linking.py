"""Join boxes into chains, and chains into longer ones: the surest links first, and the longest gaps last."""

import math
from dataclasses import dataclass

import numpy as np

from spanbox.core.arrays import Floats, Ints, grouped
from spanbox.core.assignment import best_pairs
from spanbox.core.jit import inlined, kernel
from spanbox.tracking.motion import USUAL_NOISE, Chains, Noise, filtered, predicted, state_at

# The log odds of a link are those of its motion, plus these.
_LINK = 3.8
_WEAKNESS = 1.2  # times the log of each chain's mean strength
_SHORTNESS = 1.35  # over each chain's number of boxes
_MISSED_FRAMES, _MISSED_SECOND = 0.6, 1.25  # times the log of the first, and for each of the second
_DEGREES_OF_FREEDOM = 12  # real errors have heavier tails than a normal distribution
_HOPELESS = 200  # a squared distance in standard deviations
_CLEAR = 2.6  # the log odds by which a link must beat its rivals in the first rounds


@dataclass(frozen=True)
class Boxes:
    """One video's boxes, by time."""

    values: Floats  # see `coordinates`
    units: Floats
    time: Floats
    label: Ints
    strength: Floats  # the score, from 0 to 1
    shot: Ints  # how many cuts came before
    step: float  # seconds from one searched frame to the next

    @property
    def doubt(self) -> Floats:
        """Weak boxes fit their object less well."""
        return 1 / self.strength


def linked(boxes: Boxes, noise: Noise, max_gap: float) -> Chains:
    following = np.full(len(boxes.time), -1)
    chains = _chains(following)
    rounds = [  # the longest gap in seconds, the noise, and the margin over all rivals; without one, the best set wins
        (0, noise, _CLEAR),
        (0, noise, _CLEAR),
        (2 * boxes.step, noise, _CLEAR),
        (0.3, noise, _CLEAR),
        (1, noise, _CLEAR / 2),
        (1, noise, 0),
        (0, USUAL_NOISE, _CLEAR / 2),  # a jolt in a video that is otherwise calm
        (max_gap, noise, 0),
    ]
    for gap, expected, margin in rounds:
        earlier, later, gain = _candidates(boxes, chains, expected, min(gap, max_gap))
        chosen = _clear_winners(earlier, later, gain, margin) if margin else best_pairs(earlier, later, gain)
        following[chains.last[earlier[chosen]]] = chains.first[later[chosen]]
        chains = _chains(following)
    return chains


def settled_classes(boxes: Boxes, chains: Chains) -> tuple[Ints, Floats]:
    """Each chain's class by the votes of its boxes, and by how much strength that class leads all others together."""
    classes, strength = int(boxes.label.max(initial=0)) + 1, boxes.strength[chains.rows]
    total = np.bincount(chains.owner, strength)
    if classes == 1:
        return np.zeros(len(total), np.int64), total
    ballots, ballot = np.unique(chains.owner * classes + boxes.label[chains.rows], return_inverse=True)
    votes = np.bincount(ballot, strength)
    chain, label = np.divmod(ballots, classes)
    winner = np.lexsort((-votes, chain))[np.searchsorted(chain, np.arange(len(total)))]
    return label[winner], (2 * votes[winner] - total).clip(0)


def _chains(following: Ints) -> Chains:
    """In the order of their first boxes."""
    return Chains(*grouped(*_numbered(following)))


@kernel
def _numbered(following: Ints) -> tuple[Ints, int]:
    chain, count = np.full(len(following), -1), 0
    for row in range(len(following)):
        if chain[row] < 0:
            chain[row], count = count, count + 1
        if following[row] >= 0:
            chain[following[row]] = chain[row]
    return chain, count


def _clear_winners(earlier: Ints, later: Ints, gain: Floats, margin: float) -> Ints:
    """The links that are far likelier than all others of their two ends together, and than no link."""
    odds = np.exp(gain)
    rivals = np.bincount(earlier, odds)[earlier] + np.bincount(later, odds)[later] - 2 * odds
    return np.flatnonzero(odds > np.exp(margin) * (rivals + 0.5))


def _candidates(boxes: Boxes, chains: Chains, noise: Noise, gap: float) -> tuple[Ints, Ints, Floats]:
    """Pairs of chains with at most `gap` unseen seconds between them, and the log odds that they are one object."""
    seen = boxes.values, boxes.units, boxes.doubt, boxes.time
    ends = filtered(*seen, chains.rows, chains.starts, noise, False)
    # Filtered backwards and with no belief about its speed, a chain says only what its own boxes show.
    backwards, open_minded = chains.reversed(), noise._replace(speed=1e4 * noise.speed)
    beginnings = filtered(*seen, backwards.rows, backwards.starts, open_minded, False)[::-1].copy()

    first, last = chains.first, chains.last
    began, ended = boxes.time[first], boxes.time[last]
    soonest = np.searchsorted(began, ended, "right")
    latest = np.searchsorted(began, ended + gap + 1.5 * boxes.step, "right")
    latest = np.minimum(latest, np.searchsorted(boxes.shot[first], boxes.shot[last], "right"))
    label, lead = settled_classes(boxes, chains)
    strength = np.bincount(chains.owner, boxes.strength[chains.rows])
    prior = _LINK / 2 + _WEAKNESS * np.log(strength / chains.lengths) - _SHORTNESS / strength.clip(1)
    motion = ends, beginnings, boxes.units[last], boxes.units[first], noise
    return _likely_links(*motion, began, ended, soonest, latest, boxes.step, label, lead, prior)


@inlined
def _surprise(distance: float) -> float:
    """Minus the log density of Student's distribution at a squared distance."""
    return (_DEGREES_OF_FREEDOM / 2 + 3) * math.log1p(distance / _DEGREES_OF_FREEDOM)


@kernel
def _likely_links(
    ends: Floats,
    beginnings: Floats,
    end_units: Floats,
    units: Floats,
    noise: Noise,
    began: Floats,
    ended: Floats,
    soonest: Ints,
    latest: Ints,
    step: float,
    label: Ints,
    lead: Floats,
    prior: Floats,
) -> tuple[Ints, Ints, Floats]:
    earlier, later, gains = [0][:0], [0][:0], [0.0][:0]
    for a in range(len(ends)):
        for b in range(soonest[a], latest[a]):
            seconds = began[b] - ended[a]
            distance, spread, own_distance = 0.0, 1.0, 0.0
            for axis in range(4):
                unit = (end_units[a, axis] + units[b, axis]) / 2
                ahead = predicted(state_at(ends, a, axis), seconds, noise.wander[axis] * unit, noise.drift[axis] * unit)
                back = state_at(beginnings, b, axis)  # its velocity points into the past
                off, faster = back[0] - ahead[0], -back[1] - ahead[1]
                variance, covariance, velocity_variance = ahead[2] + back[2], ahead[3] - back[3], ahead[4] + back[4]
                determinant = variance * velocity_variance - covariance**2
                squares = velocity_variance * off**2 - 2 * covariance * off * faster + variance * faster**2
                distance += squares / determinant
                if distance > _HOPELESS:
                    break
                if_new = noise.speed[axis] * unit + back[4]  # the variance of its velocity, were it another object
                own_distance += back[1] ** 2 / if_new
                spread *= determinant / (unit * if_new)
            else:
                gain = prior[a] + prior[b] - np.log(spread) / 2 - _surprise(distance) + _surprise(own_distance) / 2
                gain -= _MISSED_FRAMES * np.log(max(seconds / step, 1.0)) + _MISSED_SECOND * (seconds - step)
                if label[a] != label[b]:
                    gain -= 2 * min(lead[a], lead[b]) + 1
                if gain > 0:
                    earlier.append(a)
                    later.append(b)
                    gains.append(gain)
    return np.array(earlier), np.array(later), np.array(gains)
