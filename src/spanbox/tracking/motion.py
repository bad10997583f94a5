"""How boxes move: a Kalman filter of constant velocity for each of centre x, centre y, log width and log height.

The noise is in units of a box's own size and in seconds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spanbox.core.arrays import Floats, Ints, owners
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


@dataclass(frozen=True)
class Chains:
    """Boxes in the order of their chains, and within each by time."""

    rows: Ints
    starts: Ints

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @property
    def first(self) -> Ints:
        return self.rows[self.starts[:-1]]

    @property
    def last(self) -> Ints:
        return self.rows[self.starts[1:] - 1]

    @property
    def owner(self) -> Ints:
        """The chain of each of `rows`."""
        return owners(self.lengths)

    def reversed(self) -> "Chains":
        """The last chain first, and each backwards."""
        return Chains(self.rows[::-1].copy(), self.starts[-1] - self.starts[::-1])


def coordinates(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Each box's four coordinates, and the square of the unit of each."""
    size = high - low
    area = size.prod(1, keepdims=True)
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


@kernel
def filtered(
    values: Floats, units: Floats, doubt: Floats, time: Floats, rows: Ints, starts: Ints, noise: Noise, every: bool
) -> Floats:
    """The state at the end of each chain, or at `every` one of `rows`. `doubt` multiplies each box's jitter."""
    states = np.empty((len(rows) if every else len(starts) - 1, 4, 5))
    for chain in range(len(starts) - 1):
        for axis in range(4):
            row = rows[starts[chain]]
            unit = units[row, axis]
            state = values[row, axis], 0.0, noise.jitter[axis] * unit * doubt[row], 0.0, noise.speed[axis] * unit
            for at in range(starts[chain], starts[chain + 1]):
                if at > starts[chain]:
                    row, unit = rows[at], units[rows[at], axis]
                    seconds = abs(time[row] - time[rows[at - 1]])
                    state = predicted(state, seconds, noise.wander[axis] * unit, noise.drift[axis] * unit)
                    state = _updated(state, values[row, axis], noise.jitter[axis] * unit * doubt[row])
                for column in range(5):
                    states[at if every else chain, axis, column] = state[column]
    return states


def smoothed(values: Floats, units: Floats, doubt: Floats, time: Floats, chains: Chains, noise: Noise) -> Floats:
    """The coordinates of `chains.rows` in the light of the whole chain (Rauch, Tung and Striebel)."""
    states = filtered(values, units, doubt, time, chains.rows, chains.starts, noise, True)
    _smooth_backwards(states, units[chains.rows], time[chains.rows], chains.starts, noise)
    return states[:, :, VALUE]


@kernel
def _smooth_backwards(states: Floats, units: Floats, time: Floats, starts: Ints, noise: Noise) -> None:
    for chain in range(len(starts) - 1):
        for at in range(starts[chain + 1] - 2, starts[chain] - 1, -1):
            seconds = time[at + 1] - time[at]
            for axis in range(4):
                state, unit = state_at(states, at, axis), units[at + 1, axis]
                ahead = predicted(state, seconds, noise.wander[axis] * unit, noise.drift[axis] * unit)
                value, velocity, variance, covariance, velocity_variance = ahead
                off, faster = states[at + 1, axis, VALUE] - value, states[at + 1, axis, VELOCITY] - velocity
                determinant = variance * velocity_variance - covariance**2
                pull = (velocity_variance * off - covariance * faster) / determinant
                push = (variance * faster - covariance * off) / determinant + seconds * pull
                states[at, axis, VALUE] += state[VARIANCE] * pull + state[COVARIANCE] * push
                states[at, axis, VELOCITY] += state[COVARIANCE] * pull + state[VELOCITY_VARIANCE] * push
