"""Join boxes into chains, and chains into longer ones: the surest links first, and the longest gaps last."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanbox.core.arrays import Array, Floats, Ints, Mask
from spanbox.core.assignment import best_pairs
from spanbox.core.jit import inlined, kernel
from spanbox.tracking.motion import VALUE, VARIANCE, Boxes, Chains, Noise, advanced, predicted, started, state_at, store

# The log odds of a link are those of its motion, plus these.
_LINK = 3.8
_WEAKNESS = 1.2  # times the log of each chain's mean strength
_SHORTNESS = 1.35  # over each chain's number of boxes
_MISSED_FRAMES, _MISSED_SECOND = 0.6, 1.25  # times the log of the first, and for each of the second
_DEGREES_OF_FREEDOM = 12  # real errors have heavier tails than a normal distribution
_HOPELESS = 60  # a squared distance in standard deviations
_STRAY = -0.8  # the prior of a lone weak box. There may be very many, and they bridge no gap.
_OPEN_MIND = 1e4  # times the variance of an unknown velocity
_NO_LINKS: list[Array] = [np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)]


class Round(NamedTuple):
    gap: float  # the most unseen seconds
    margin: float  # the log odds by which a link must beat its rivals; with 0, the best set of links wins
    noise: Noise


class _Linked(NamedTuple):
    """The chains so far. All but the first two columns describe a chain, at the row of its first box."""

    following: Ints
    preceding: Ints
    is_stale: Mask  # the columns below are out of date
    last: Ints
    label: Ints
    lead: Floats  # by how much strength that class leads all others together
    prior: Floats  # its part in the log odds of any link
    end: Floats  # the state at its last box
    beginning: Floats  # that at its first, filtered backwards and with no belief about its speed


def linked(boxes: Boxes, rounds: Sequence[Round]) -> tuple[Chains, Ints]:
    """The chains in the order of their first boxes, and the class that most of each one's strength has."""
    count, classes = len(boxes.time), int(boxes.label.max()) + 1
    following, preceding, last, label = np.full((4, count), -1)
    lead, prior = np.empty((2, count))
    end, beginning = np.empty((2, count, 4, 5))
    chains = _Linked(following, preceding, np.ones(count, bool), last, label, lead, prior, end, beginning)
    described_with, links, last_gap = rounds[0].noise, _NO_LINKS, -1.0
    for gap, margin, noise in rounds:
        chains.is_stale[:] |= noise is not described_with
        is_new = chains.is_stale | (gap != last_gap)
        firsts, described_with, last_gap = np.flatnonzero(preceding < 0), noise, gap
        _describe(boxes, chains, firsts, noise, classes)
        firsts = firsts[prior[firsts] > _STRAY] if gap else firsts
        # Between two chains that are as they were, the last round's odds hold.
        is_same = (preceding < 0) & ~is_new
        hold = is_same[links[0]] & is_same[links[1]]
        new = _likely_links(boxes, chains, firsts, is_new[firsts], noise, float(gap))
        earlier, later, gain = links = [np.concatenate([old[hold], own]) for old, own in zip(links, new, strict=True)]
        chosen = _clear_winners(earlier, later, gain, margin) if margin else best_pairs(earlier, later, gain)
        earlier, later = earlier[chosen], later[chosen]
        following[last[earlier]], preceding[later] = later, last[earlier]
        chains.is_stale[earlier] = True
    firsts = np.flatnonzero(preceding < 0)
    _describe(boxes, chains, firsts, described_with, classes)
    return Chains(*_in_order(firsts, following)), label[firsts]


def _clear_winners(earlier: Ints, later: Ints, gain: Floats, margin: float) -> Ints:
    """The links that are far likelier than all others of their two ends together, and than no link."""
    odds = np.exp(gain)
    rivals = np.bincount(earlier, odds)[earlier] + np.bincount(later, odds)[later] - 2 * odds
    return np.flatnonzero(odds > math.exp(margin) * (rivals + 0.5))


@kernel
def _in_order(firsts: Ints, following: Ints) -> tuple[Ints, Ints]:
    rows, owner, at = np.empty_like(following), np.empty_like(following), 0
    for chain in range(len(firsts)):
        row = firsts[chain]
        while row >= 0:
            rows[at], owner[at] = row, chain
            row, at = following[row], at + 1
    return rows, owner


@kernel
def _describe(boxes: Boxes, chains: _Linked, firsts: Ints, noise: Noise, classes: int) -> None:
    votes = np.zeros(classes)
    for first in firsts:
        if not chains.is_stale[first]:
            continue
        row, winner, strength, length = first, boxes.label[first], 0.0, 0
        while row >= 0:
            votes[boxes.label[row]] += boxes.strength[row]
            winner = boxes.label[row] if votes[boxes.label[row]] > votes[winner] else winner
            strength, length = strength + boxes.strength[row], length + 1
            chains.last[first], row = row, chains.following[row]
        chains.label[first], chains.lead[first] = winner, max(2 * votes[winner] - strength, 0)
        chains.prior[first] = _LINK / 2 + _WEAKNESS * math.log(strength / length) - _SHORTNESS / max(strength, 1)
        _filter(boxes, first, chains.following, noise, 1.0, chains.end, first)
        _filter(boxes, chains.last[first], chains.preceding, noise, _OPEN_MIND, chains.beginning, first)
        chains.is_stale[first], votes[:] = False, 0


@inlined
def _filter(boxes: Boxes, row: int, onward: Ints, noise: Noise, speed: float, states: Floats, into: int) -> None:
    for axis in range(4):
        store(states, into, axis, started(boxes, row, axis, noise, speed))
    while onward[row] >= 0:
        for axis in range(4):
            store(states, into, axis, advanced(state_at(states, into, axis), boxes, row, onward[row], axis, noise))
        row = onward[row]


def _likely_links(
    boxes: Boxes, chains: _Linked, firsts: Ints, is_new: Mask, noise: Noise, gap: float
) -> tuple[Ints, Ints, Floats]:
    """Pairs of the chains at `firsts`, one of them new, that are likelier one object than two; and those log odds."""
    x, soonest = chains.beginning[firsts, 0], np.searchsorted(firsts, chains.last[firsts])
    starts = np.column_stack([boxes.time[firsts], boxes.shot[firsts], x[:, [VALUE, VARIANCE]], boxes.units[firsts, 0]])
    room, count = -1, 32 * len(firsts)
    while count > room:
        links = np.empty(room := count, np.int64), np.empty(room, np.int64), np.empty(room)
        count = _fill_links(boxes, chains, firsts, is_new, soonest, np.ascontiguousarray(starts), noise, gap, *links)
    return links[0][:count], links[1][:count], links[2][:count]


@kernel
def _fill_links(
    boxes: Boxes,
    chains: _Linked,
    firsts: Ints,
    is_new: Mask,
    soonest: Ints,
    starts: Floats,
    noise: Noise,
    gap: float,
    earlier: Ints,
    later: Ints,
    gains: Floats,
) -> int:
    """Fill the outputs as far as they reach, and return how many links there are.

    `soonest` is the first chain to start after each one ends. `starts` has each one's time, shot, and x with its
    variance and unit.
    """
    longest, wander, drift, count = gap + 1.5 * boxes.step, noise.wander[0], noise.drift[0], 0
    for one in range(len(firsts)):
        a = firsts[one]
        last, end = chains.last[a], state_at(chains.end, a, 0)
        ended, own_shot, own_unit = boxes.time[last], boxes.shot[last], boxes.units[last, 0]
        for other in range(np.uint64(soonest[one]), np.uint64(len(firsts))):
            seconds = starts[other, 0] - ended
            if seconds > longest or starts[other, 1] != own_shot:
                break
            if not (is_new[one] or is_new[other]):
                continue
            x, x_variance, unit = starts[other, 2], starts[other, 3], (own_unit + starts[other, 4]) / 2
            ahead = predicted(end, seconds, wander * unit, drift * unit)  # x alone rules out most pairs
            if seconds <= 0 or (x - ahead[VALUE]) ** 2 > _HOPELESS * (ahead[VARIANCE] + x_variance):
                continue
            gain = _log_odds(boxes, chains, a, firsts[other], seconds, noise)
            if gain > 0:
                if count < len(gains):
                    earlier[count], later[count], gains[count] = a, firsts[other], gain
                count += 1
    return count


@inlined
def _log_odds(boxes: Boxes, chains: _Linked, a: int, b: int, seconds: float, noise: Noise) -> float:
    """That the chain which starts at row `b` goes on from the one which starts at `a`; or 0 where they are low."""
    distance, spread, own_distance = 0.0, 1.0, 0.0
    for axis in range(4):
        unit = (boxes.units[chains.last[a], axis] + boxes.units[b, axis]) / 2
        ahead = predicted(state_at(chains.end, a, axis), seconds, noise.wander[axis] * unit, noise.drift[axis] * unit)
        back = state_at(chains.beginning, b, axis)  # its velocity points into the past
        off, faster = back[0] - ahead[0], -back[1] - ahead[1]
        variance, covariance, velocity_variance = ahead[2] + back[2], ahead[3] - back[3], ahead[4] + back[4]
        if off**2 > (_HOPELESS - distance) * variance:
            return 0.0
        determinant = variance * velocity_variance - covariance**2
        distance += (velocity_variance * off**2 - 2 * covariance * off * faster + variance * faster**2) / determinant
        if_new = noise.speed[axis] * unit + back[4]  # the variance of its velocity, were it another object
        own_distance += back[1] ** 2 / if_new
        spread *= determinant / (unit * if_new)
    motion = _surprise(own_distance) / 2 - _surprise(distance) - math.log(spread) / 2
    missed = _MISSED_FRAMES * math.log(max(seconds / boxes.step, 1.0)) + _MISSED_SECOND * (seconds - boxes.step)
    other_class = 0.0 if chains.label[a] == chains.label[b] else 2 * min(chains.lead[a], chains.lead[b]) + 1
    odds: float = chains.prior[a] + chains.prior[b] + motion - missed - other_class
    return odds


@inlined
def _surprise(distance: float) -> float:
    """Minus the log density of Student's distribution at a squared distance."""
    return (_DEGREES_OF_FREEDOM / 2 + 3) * math.log1p(distance / _DEGREES_OF_FREEDOM)
