"""Learn how errors look from planted ones, and how many of them the real labels hold.

The real rows are no clean examples: most are sound, and an unknown `rate` of each kind are errors. A small network
gives the odds of each kind against a sound row. Beside the sound rows, planted ones are then as dense as `odds`, and
real ones as `1 + rate * odds`. So where errors are plain the real rows thin out to a floor, whose height is the rate.
Network and rates are fitted together, by telling real rows from planted ones.
"""

from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from spanbox.core.arrays import Array, Floats, Ints

_HIDDEN = 24
_FOLDS = 3
_STEPS, _BATCH, _LEARNING_RATE = 200, 384, 0.035
_PLANTED = 0.3  # the weight of each kind's planted errors, for each real label
_DECAY = 2.0  # counted in real rows, so a small set stays near the rules of thumb
_RATE_DOUBT = 0.6  # the spread of the logarithm of a rate around its usual value
_LOG_ODDS_LIMIT = 30


@dataclass(frozen=True)
class Examples:
    """Rows of cues, and each kind's log odds by a rule of thumb, which the network corrects."""

    cues: Array
    guess: Array

    def __len__(self) -> int:
        return len(self.cues)

    def __getitem__(self, rows: Array) -> Examples:
        return Examples(self.cues[rows], self.guess[rows])


class Model:
    """One hidden layer beside a linear one. All weights are views of one array, which Adam updates at once."""

    def __init__(self, width: int, usual_rate: Floats, random: np.random.Generator) -> None:
        kinds = len(usual_rate)
        shapes = (width, _HIDDEN), (width, kinds), (_HIDDEN, kinds), (kinds,)
        bounds = np.cumsum([np.prod(shape) for shape in shapes])
        self.weights = np.zeros(bounds[-1], np.float32)
        parts = zip(np.split(self.weights, bounds[:-1]), shapes, strict=True)
        self._hidden, self._direct, self._output, self._rate_shift = (part.reshape(shape) for part, shape in parts)
        self._hidden[:] = random.normal(0, 0.5, self._hidden.shape)
        self._usual_rate = usual_rate.astype(np.float32)
        self.decay = np.full_like(self.weights, _DECAY)
        self.decay[-kinds:] = _RATE_DOUBT**-2

    @property
    def rate(self) -> Array:
        """Each kind's errors for each label."""
        return np.asarray(self._usual_rate * np.exp(self._rate_shift))

    def start_from(self, rate: Floats) -> None:
        """From a rate that is far too low, the network would learn to take the errors for sound rows."""
        self._rate_shift[:] = np.log(np.maximum(rate / np.maximum(self._usual_rate, 1e-9), 1))

    def _forward(self, rows: Examples) -> tuple[Array, Array]:
        hidden = np.maximum(rows.cues @ self._hidden, 0)
        log_odds = rows.guess + rows.cues @ self._direct + hidden @ self._output
        return hidden, np.exp(log_odds.clip(-_LOG_ODDS_LIMIT, _LOG_ODDS_LIMIT))

    def odds(self, rows: Examples) -> Floats:
        """`(rows, kinds)`, if there were an error of each kind for each label."""
        return self._forward(rows)[1].astype(np.float64)

    def gradient(self, rows: Examples, planted_as: Array, weight: Array) -> Array:
        """Of the weighted log loss of each row's origin. `planted_as` flags its kind, and nothing for a real row."""
        hidden, odds = self._forward(rows)
        wrong, is_real = odds * self.rate, 1 - planted_as.sum(1, keepdims=True)
        real = 1 + wrong.sum(1, keepdims=True)
        either = real + _PLANTED * odds.sum(1, keepdims=True)
        by_rate = weight[:, None] * wrong * (1 / either - is_real / real)
        by_odds = by_rate + weight[:, None] * (_PLANTED * odds / either - planted_as)
        by_hidden = (by_odds @ self._output.T) * (hidden > 0)
        parts = rows.cues.T @ by_hidden, rows.cues.T @ by_odds, hidden.T @ by_odds, by_rate.sum(0)
        return np.concatenate([part.ravel() for part in parts])


@dataclass(frozen=True)
class Planting:
    """Planted errors of some kinds, and what is known of those kinds beforehand. Rates are for each real label."""

    examples: Examples
    kind: Ints  # of each example
    planted_rate: Floats
    usual_rate: Floats
    credible_rate: float  # a higher floor is likelier the detector's fault, so no fit starts above it


def fit(real: Examples, planting: Planting, random: np.random.Generator) -> Model:
    """The time is fixed, whatever the number of rows."""
    planted, kind = planting.examples, planting.kind
    model = Model(real.cues.shape[1], planting.usual_rate, random)
    if not len(real):
        return model
    model.start_from(np.minimum(_floor(real, planting), planting.credible_rate))
    rows = Examples(np.vstack([real.cues, planted.cues]), np.vstack([real.guess, planted.guess]))
    planted_as = np.zeros_like(rows.guess)
    planted_as[np.arange(len(real), len(rows)), kind] = 1
    weight = np.concatenate([np.ones(len(real)), _PLANTED / planting.planted_rate[kind]])
    # Most real rows are plainly sound, so those that look wrong are drawn more often, and count less each time.
    looks_wrong = np.minimum(_PLANTED * np.exp(real.guess).sum(1), 1)
    interest = weight * np.concatenate([0.05 + looks_wrong, np.full(len(planted), 0.5)])
    share = interest / interest.sum()
    weight = (weight / share / _BATCH).astype(np.float32)

    mean, square = np.zeros_like(model.weights), np.zeros_like(model.weights)
    for step, batch in enumerate(random.choice(len(rows), (_STEPS, _BATCH), p=share), 1):
        gradient = model.gradient(rows[batch], planted_as[batch], weight[batch]) + model.decay * model.weights
        mean += 0.1 * (gradient - mean)
        square += max(0.01, 1 / step) * (gradient**2 - square)
        fading = min(1, 2 - 2 * step / _STEPS)
        model.weights -= _LEARNING_RATE * fading * mean / (np.sqrt(square) + 1e-8)
    return model


def _floor(real: Examples, planting: Planting) -> Floats:
    """The rates if all real rows were errors that look as wrong, by the rules of thumb, as the plainest planted do."""
    floor = np.zeros(len(planting.planted_rate))
    for own in np.unique(planting.kind):
        guess = planting.examples.guess[planting.kind == own, own]
        bar = np.quantile(guess, 0.75)
        floor[own] = planting.planted_rate[own] * np.sum(real.guess[:, own] >= bar) / np.sum(guess >= bar)
    return floor


@dataclass(frozen=True)
class Odds:
    """Of each kind of error against none, for each row, and the kinds' rates."""

    real: Floats
    planted: Floats
    rate: Floats

    def plus(self, more: Floats) -> Odds:
        return replace(self, real=self.real + more)


def cross_fit(real: Examples, planting: Planting, random: np.random.Generator) -> Odds:
    """A network takes an odd row that it has seen for a sound one. So one that has not gets half the say on each."""
    fold = np.arange(len(real)) % _FOLDS
    log_odds, rates = np.zeros(real.guess.shape), []
    for_fewer_rows = replace(planting, planted_rate=planting.planted_rate / (1 - 1 / _FOLDS))
    with threadpool_limits(1, "blas"):  # the products are small, so more threads would only spin
        for held in range(_FOLDS):
            model = fit(real[fold != held], for_fewer_rows, random)
            say = np.where(fold == held, 0.5, 0.5 / (_FOLDS - 1))
            log_odds += say[:, None] * np.log(model.odds(real))
            rates.append(model.rate)
        rate = np.asarray(np.mean(rates, 0), np.float64)
    return Odds(np.exp(log_odds) * rate, model.odds(planting.examples) * rate, rate)
