"""What a video's first, short tracks say about its camera and about how its boxes move."""

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.tracking.motion import USUAL_NOISE, Chains, Noise

_LONGEST_LAG, _SPEED_LAG = 1.0, 0.15  # seconds
_SAMPLES = 4000  # at each lag
_USUAL_SAMPLES = 10  # as which the usual noise counts


def measured_noise(values: Floats, units: Floats, time: Floats, chains: Chains, step: float) -> Noise:
    """From how far boxes lie off the line between two others of their chain, near ones and far ones.

    `step` is the seconds between frames. Where the chains are few, the usual noise has the more weight.
    """
    values, units, time, owner = values[chains.rows], units[chains.rows], time[chains.rows], chains.owner

    def triples(lag: int) -> tuple[Ints, Ints, Ints]:
        before = np.flatnonzero(owner[: -2 * lag] == owner[2 * lag :])
        before = before[time[before + 2 * lag] - time[before] < 2.5 * lag * step]
        before = before[:: len(before) // _SAMPLES + 1]
        return before, before + lag, before + 2 * lag

    def variance(squares: Floats, usual: Floats) -> Floats:
        if not len(squares):
            return usual
        robust = np.quantile(squares, 0.75, axis=0) / 1.323  # as a normal distribution has it
        return np.asarray((len(squares) * robust + _USUAL_SAMPLES * usual) / (len(squares) + _USUAL_SAMPLES))

    def bend(lag: int) -> tuple[Floats, int]:
        before, at, after = triples(lag)
        share = ((time[at] - time[before]) / (time[after] - time[before]))[:, None]
        off = values[at] - (1 - share) * values[before] - share * values[after]
        return variance(off**2 / units[at], _bend_of_each_noise(lag * step) @ usual), len(at)

    usual = np.array(USUAL_NOISE[:3])
    lags = np.unique(np.rint(np.geomspace(1, max(_LONGEST_LAG / step, 3), 5)).astype(int)).tolist()
    bends, counts = map(np.array, zip(*map(bend, lags), strict=True))
    shares = np.array([_bend_of_each_noise(lag * step) for lag in lags])
    weight = ((counts + 1) / (counts + 100))[:, None]
    fitted = usual
    for _ in range(50):  # the multiplicative updates for variances, which keep each above 0
        expected = shares @ fitted
        fitted = fitted * (shares.T @ (weight * bends / expected**2)) / (shares.T @ (weight / expected))
    before, at, after = triples(max(round(_SPEED_LAG / step), 1))
    velocity = (values[after] - values[before]) / (time[after] - time[before])[:, None]
    jitter, wander, drift = np.maximum(fitted, usual / 100)
    return Noise(jitter, wander, drift, variance(velocity**2 / units[at], USUAL_NOISE.speed))


def _bend_of_each_noise(seconds: float) -> Floats:
    """The variance off the line between the boxes that long before and after, for 1 of jitter, wander and drift."""
    return np.array([1.5, seconds / 2, seconds**3 / 6])


def camera_path(values: Floats, time: Floats, chains: Chains) -> Floats:
    """How far the picture has shifted by each box's time, going by the median velocity of the boxes in it."""
    times, frame = np.unique(time, return_inverse=True)
    goes_on = np.diff(chains.owner) == 0
    earlier, later = chains.rows[:-1][goes_on], chains.rows[1:][goes_on]
    is_next = frame[later] == frame[earlier] + 1
    earlier, later = earlier[is_next], later[is_next]
    path = np.zeros((len(times), 4))
    if len(earlier):
        known, first, count = np.unique(np.sort(frame[earlier]), return_index=True, return_counts=True)
        for axis in range(2):
            velocity = (values[later, axis] - values[earlier, axis]) / (time[later] - time[earlier])
            velocity = velocity[np.lexsort((velocity, frame[earlier]))]
            median = (velocity[first + count // 2] + velocity[first + (count - 1) // 2]) / 2
            path[1:, axis] = np.cumsum(np.interp(times[:-1], times[known], median) * np.diff(times))
    return path[frame]
