"""How boxes move: a Kalman filter of constant velocity for each of centre x, centre y, log width and log height.

The noise is in units of a box's own size and in seconds.
"""

from typing import NamedTuple

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.jit import inlined, kernel

# A state's columns: a value, its velocity, their variances and their covariance.
VALUE, VELOCITY, VARIANCE, COVARIANCE, VELOCITY_VARIANCE = range(5)
State = tuple[float, float, float, float, float]


class Noise(NamedTuple):
    """Variances, each for the four coordinates."""

    jitter: Floats  # of the detector
    wander: Floats  # that a value gains in a second, apart from its velocity: shaking, and errors that last
    drift: Floats  # that a velocity gains in a second
    speed: Floats  # of a velocity of which nothing is known


USUAL_NOISE = Noise(
    jitter=np.array([0.04, 0.04, 0.08, 0.05]) ** 2,
    wander=np.full(4, 0.02),
    drift=np.array([1.0, 0.3, 0.05, 0.05]),
    speed=np.array([2.0, 1.0, 0.3, 0.3]) ** 2,
)


class Boxes(NamedTuple):
    """One video's boxes, by time."""

    values: Floats  # see `coordinates`
    units: Floats
    time: Floats
    label: Ints
    strength: Floats  # the score, from 0 to 1; weak boxes fit their object less well
    shot: Ints  # how many cuts came before
    step: float  # seconds from one searched frame to the next


class Chains(NamedTuple):
    """Rows of boxes in the order of their chains, and within each by time."""

    rows: Ints
    owner: Ints  # the chain of each


def coordinates(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Each box's four coordinates, and the square of the unit of each."""
    size = high - low
    area = size[:, :1] * size[:, 1:]
    return np.hstack([low + size / 2, np.log(size)]), np.hstack([area, area, np.ones_like(size)])


def corners(values: Floats) -> Floats:
    centre, half = values[:, :2], np.exp(values[:, 2:]) / 2
    return np.hstack([centre - half, centre + half])


@inlined
def predicted(state: State, seconds: float, wander: float, drift: float) -> State:
    value, velocity, variance, covariance, velocity_variance = state
    return (
        value + seconds * velocity,
        velocity,
        variance + seconds * (wander + 2 * covariance + seconds * (velocity_variance + seconds * drift / 3)),
        covariance + seconds * (velocity_variance + seconds * drift / 2),
        velocity_variance + seconds * drift,
    )


@inlined
def _updated(state: State, seen: float, jitter: float) -> State:
    value, velocity, variance, covariance, velocity_variance = state
    spread = variance + jitter
    surprise = (seen - value) / spread
    return (
        value + variance * surprise,
        velocity + covariance * surprise,
        variance * jitter / spread,
        covariance * jitter / spread,
        velocity_variance - covariance**2 / spread,
    )


@inlined
def state_at(states: Floats, row: int, axis: int) -> State:
    return states[row, axis, 0], states[row, axis, 1], states[row, axis, 2], states[row, axis, 3], states[row, axis, 4]


@inlined
def store(states: Floats, row: int, axis: int, state: State) -> None:
    for column in range(5):
        states[row, axis, column] = state[column]


@inlined
def started(boxes: Boxes, row: int, axis: int, noise: Noise, speed: float) -> State:
    """The state after a first box. `speed` multiplies the variance of its unknown velocity."""
    unit = boxes.units[row, axis]
    jitter = noise.jitter[axis] * unit / boxes.strength[row]
    return boxes.values[row, axis], 0.0, jitter, 0.0, speed * noise.speed[axis] * unit


@inlined
def advanced(state: State, boxes: Boxes, last: int, row: int, axis: int, noise: Noise) -> State:
    """The state after one more box, which may as well be an earlier one."""
    unit, seconds = boxes.units[row, axis], abs(boxes.time[row] - boxes.time[last])
    state = predicted(state, seconds, noise.wander[axis] * unit, noise.drift[axis] * unit)
    return _updated(state, boxes.values[row, axis], noise.jitter[axis] * unit / boxes.strength[row])


@kernel
def smoothed(boxes: Boxes, chains: Chains, noise: Noise) -> Floats:
    """The coordinates of `chains.rows` in the light of the whole chain (Rauch, Tung and Striebel)."""
    rows, owner = chains
    states = np.empty((len(rows), 4, 5))
    for at in range(len(rows)):
        for axis in range(4):
            if at and owner[at] == owner[at - 1]:
                state = advanced(state_at(states, at - 1, axis), boxes, rows[at - 1], rows[at], axis, noise)
            else:
                state = started(boxes, rows[at], axis, noise, 1.0)
            store(states, at, axis, state)
    for at in range(len(rows) - 2, -1, -1):
        if owner[at] != owner[at + 1]:
            continue
        seconds = boxes.time[rows[at + 1]] - boxes.time[rows[at]]
        for axis in range(4):
            state, unit = state_at(states, at, axis), boxes.units[rows[at + 1], axis]
            ahead = predicted(state, seconds, noise.wander[axis] * unit, noise.drift[axis] * unit)
            value, velocity, variance, covariance, velocity_variance = ahead
            off, faster = states[at + 1, axis, VALUE] - value, states[at + 1, axis, VELOCITY] - velocity
            determinant = variance * velocity_variance - covariance**2
            pull = (velocity_variance * off - covariance * faster) / determinant
            push = (variance * faster - covariance * off) / determinant + seconds * pull
            states[at, axis, VALUE] += state[VARIANCE] * pull + state[COVARIANCE] * push
            states[at, axis, VELOCITY] += state[COVARIANCE] * pull + state[VELOCITY_VARIANCE] * push
    return states[:, :, VALUE]
