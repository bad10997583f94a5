"""What a video's first, short tracks say about its camera and about how its boxes move."""

import numpy as np

from spanbox.core.arrays import Floats, Ints
from spanbox.core.jit import kernel
from spanbox.tracking.motion import USUAL_NOISE, Boxes, Chains, Noise

_LONGEST_LAG, _SPEED_LAG = 1.0, 0.15  # seconds
_LAGS = np.linspace(0, 1, 5)  # as powers of the longest
_SAMPLES = 1000  # at each lag
_USUAL_SAMPLES = 10  # as which the usual noise counts
_USUAL = np.array(USUAL_NOISE[:3])
_UPPER_QUARTILE = 1.323  # of the square of a standard normal number


def measured_noise(boxes: Boxes, chains: Chains) -> Noise:
    """From how far boxes lie off the line between two others of their chain, near ones and far ones."""
    lags = sorted({round(lag) for lag in (max(_LONGEST_LAG / boxes.step, 3) ** _LAGS).tolist()})
    # The variance off that line, for 1 of jitter, of wander and of drift.
    shares = np.array([[1.5, lag * boxes.step / 2, (lag * boxes.step) ** 3 / 6] for lag in lags])
    squares = [_squares(boxes, chains, lag, False) for lag in lags]
    bends = np.array(list(map(_variances, squares, shares @ _USUAL, strict=True)))
    weights = np.array([(own.shape[1] + 1) / (own.shape[1] + 100) for own in squares])
    jitter, wander, drift = np.maximum(_fitted(shares, bends, weights, _USUAL), _USUAL / 100)
    speeds = _squares(boxes, chains, max(round(_SPEED_LAG / boxes.step), 1), True)
    return Noise(jitter, wander, drift, _variances(speeds, USUAL_NOISE.speed))


def _variances(squares: Floats, usual: Floats) -> Floats:
    """Of each row, heedless of outliers. Where the samples are few, the usual one has the more weight."""
    if not (count := squares.shape[1]):
        return usual
    robust = np.sort(squares)[:, count * 3 // 4] / _UPPER_QUARTILE
    return np.asarray((count * robust + _USUAL_SAMPLES * usual) / (count + _USUAL_SAMPLES))


@kernel
def _squares(boxes: Boxes, chains: Chains, lag: int, of_speed: bool) -> Floats:
    """For some boxes, how far they are off the line between those `lag` before and after; or that line's slope."""
    rows, owner = chains
    stride = len(rows) // _SAMPLES + 1
    squares, count = np.empty((4, _SAMPLES)), 0
    for at in range(lag, len(rows) - lag, stride):
        before, row, after = rows[at - lag], rows[at], rows[at + lag]
        seconds = boxes.time[after] - boxes.time[before]
        if owner[at - lag] == owner[at + lag] and seconds < 2.5 * lag * boxes.step:
            for axis in range(4):
                slope = (boxes.values[after, axis] - boxes.values[before, axis]) / seconds
                on_line = boxes.values[before, axis] + slope * (boxes.time[row] - boxes.time[before])
                value = slope if of_speed else boxes.values[row, axis] - on_line
                squares[axis, count] = value**2 / boxes.units[row, axis]
            count += 1
    return squares[:, :count]


@kernel
def _fitted(shares: Floats, bends: Floats, weights: Floats, usual: Floats) -> Floats:
    """The variances whose `shares` add up to the `bends`, by multiplicative updates, which keep each above 0."""
    fitted, expected = usual.copy(), np.empty(len(shares))
    for axis in range(4):
        for _ in range(50):
            for lag in range(len(shares)):
                expected[lag] = 0
                for kind in range(3):
                    expected[lag] += shares[lag, kind] * fitted[kind, axis]
            for kind in range(3):
                seen, wanted = 0.0, 0.0
                for lag in range(len(shares)):
                    weight = weights[lag] * shares[lag, kind] / expected[lag]
                    seen, wanted = seen + weight * bends[lag, axis] / expected[lag], wanted + weight
                fitted[kind, axis] *= seen / wanted
    return fitted


def steadied(boxes: Boxes, chains: Chains) -> Boxes:
    """The boxes less the shift of the whole picture, going by the median velocity of those in each frame."""
    following = np.full(len(boxes.time), -1)
    following[chains.rows[:-1]] = np.where(chains.owner[1:] == chains.owner[:-1], chains.rows[1:], -1)
    starts = np.flatnonzero(np.diff(boxes.time, prepend=-np.inf, append=np.inf))
    times, velocities = boxes.time[starts[:-1]], _median_velocities(boxes, following, starts)
    if not (known := ~np.isnan(velocities[0])).any():
        return boxes
    values = boxes.values.copy()
    for axis, velocity in enumerate(velocities):
        shifts = np.interp(times[:-1], times[known], velocity[known]) * np.diff(times)
        values[starts[1] :, axis] -= shifts.cumsum().repeat(np.diff(starts[1:]))
    return boxes._replace(values=values)


@kernel
def _median_velocities(boxes: Boxes, following: Ints, starts: Ints) -> Floats:
    """Along x and y, from each frame to the next; NaN where no box goes on there."""
    medians, rising = np.full((2, len(starts) - 1), np.nan), np.empty(len(following))
    for frame in range(len(starts) - 2):
        for axis in range(2):
            count = 0
            for row in range(starts[frame], starts[frame + 1]):
                later = following[row]
                if 0 <= later < starts[frame + 2]:
                    velocity = (boxes.values[later, axis] - boxes.values[row, axis]) / (
                        boxes.time[later] - boxes.time[row]
                    )
                    place, count = count, count + 1
                    while place and rising[place - 1] > velocity:
                        rising[place], place = rising[place - 1], place - 1
                    rising[place] = velocity
            if count:
                medians[axis, frame] = (rising[count // 2] + rising[(count - 1) // 2]) / 2
    return medians
