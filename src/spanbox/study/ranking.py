"""Rank recipes, with intervals that cover both the sampling of the test set and the luck of the seeds."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import stdtrit

from spanbox.core.arrays import Floats
from spanbox.metrics.comparison import FEWEST_ITEMS


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Gap(Estimate):
    better: str
    worse: str
    real: bool


def rank(maps: Mapping[str, Floats], items: int, confidence: float) -> tuple[dict[str, Estimate], list[Gap], str]:
    """Each recipe's MAP from the best down, the gap of each pair, and a verdict.

    `maps` are shaped `(1 + resamples, seeds)`, on paired resamples of the test set. Their variance and the pooled
    variance between seeds add up, with Satterthwaite's degrees of freedom. The pairs share the risk (Bonferroni).
    """
    seed_freedom = sum(values.shape[1] - 1 for values in maps.values())
    seed_variance = sum(values[0].var() * values.shape[1] for values in maps.values()) / max(seed_freedom, 1)

    def estimate(samples: Floats, seed_share: float, risk: float) -> tuple[float, float, float]:
        by_test, by_seed = samples[1:].var(), seed_variance * seed_share
        spread = by_test**2 / max(items - 1, 1) + by_seed**2 / max(seed_freedom, 1)
        reach = stdtrit((by_test + by_seed) ** 2 / spread, 1 - risk / 2) * np.sqrt(by_test + by_seed) if spread else 0
        return float(samples[0]), float(max(samples[0] - reach, -1)), float(min(samples[0] + reach, 1))

    names = sorted(maps, key=lambda name: -maps[name][0].mean())
    ranking = {
        name: Estimate(*np.maximum(estimate(maps[name].mean(1), 1 / maps[name].shape[1], 1 - confidence), 0).tolist())
        for name in names
    }
    pairs, gaps = list(combinations(names, 2)), []
    for better, worse in pairs:
        a, b = maps[better], maps[worse]
        value, low, high = estimate(
            a.mean(1) - b.mean(1), 1 / a.shape[1] + 1 / b.shape[1], (1 - confidence) / len(pairs)
        )
        gaps.append(Gap(value, low, high, better, worse, low > 0 and seed_freedom > 0 and items >= FEWEST_ITEMS))

    real = "; ".join(f"{gap.better} beats {gap.worse} by {gap.value:.4f}" for gap in gaps if gap.real)
    if not gaps:
        verdict = "There is only one recipe, so nothing to compare."
    elif not seed_freedom:
        verdict = "With one seed, luck in training cannot be told from an effect, so no difference counts as real."
    elif not real:
        verdict = (
            f"No difference is real at confidence {confidence:g}: each could be test sampling or the luck of the seeds."
        )
    else:
        others = "" if all(gap.real for gap in gaps) else " The other differences could be noise."
        verdict = f"Real at confidence {confidence:g}: {real}.{others}"
    return ranking, gaps, verdict
