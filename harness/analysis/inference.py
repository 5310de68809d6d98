"""Tests and intervals for a difference between two models, within each of several networks.

A sample is one array for each network, with a value for each cell. Networks weigh equally.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy import stats

ALPHA = 0.05
EFFECT_THRESHOLD = 1.1
"""A smaller ratio gets no verdict, however certain it is."""
SEEDS_FOR_INTERVAL = 5
_RESAMPLES = 20_000
_POWER = 0.8
_MOST_SEEDS = 1000

Sample = Sequence[np.ndarray]
Verdict = Literal["better", "worse", "inconclusive"]


def mean_difference(first: Sample, second: Sample) -> float:
    return float(np.mean([a.mean() - b.mean() for a, b in zip(first, second, strict=True)]))


def _relabelled_differences(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    pooled = np.concatenate([first, second])
    if min(len(first), len(second)) == 1:
        # scipy wants two values a side. With one, each value takes that side in turn.
        alone = pooled - (pooled.sum() - pooled) / (len(pooled) - 1)
        return alone if len(first) == 1 else -alone
    return stats.permutation_test(
        (first, second), lambda a, b, axis: a.mean(axis) - b.mean(axis), n_resamples=_RESAMPLES, rng=rng
    ).null_distribution


def permutation_p(first: Sample, second: Sample) -> float:
    """Two-sided, with labels exchanged only within a network. Exact while the relabellings are few."""
    rng = np.random.default_rng(0)
    nulls = [_relabelled_differences(a, b, rng) for a, b in zip(first, second, strict=True)]
    is_exact = math.prod(len(null) for null in nulls) < _RESAMPLES
    totals = np.zeros(1)
    for null in nulls:
        totals = np.add.outer(totals, null).ravel() if is_exact else totals + rng.choice(null, _RESAMPLES)
    extreme = np.count_nonzero(np.abs(totals) / len(nulls) >= abs(mean_difference(first, second)) - 1e-12)
    return extreme / len(totals) if is_exact else (extreme + 1) / (len(totals) + 1)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def verdict(log_speedup: float, p_value: float) -> Verdict:
    if p_value > ALPHA or abs(log_speedup) < math.log(EFFECT_THRESHOLD):
        return "inconclusive"
    return "better" if log_speedup > 0 else "worse"


def bootstrap_interval(first: Sample, second: Sample) -> tuple[float, float] | None:
    """A 95% interval for the mean difference, from resampling whole cells; None under 5 seeds."""
    if min(len(cells) for cells in (*first, *second)) < SEEDS_FOR_INTERVAL:
        return None

    def difference(*samples: np.ndarray, axis: int) -> np.ndarray:
        means = np.array([sample.mean(axis) for sample in samples])
        return (means[: len(first)] - means[len(first) :]).mean(axis=0)

    interval = stats.bootstrap(
        (*first, *second), difference, n_resamples=4000, method="percentile", rng=np.random.default_rng(0)
    ).confidence_interval
    return float(interval.low), float(interval.high)


def difference_range(first: Sample, second: Sample) -> tuple[float, float]:
    """The mean difference if each side showed only its lowest or its highest cell."""
    pairs = list(zip(first, second, strict=True))
    return float(np.mean([a.min() - b.max() for a, b in pairs])), float(np.mean([a.max() - b.min() for a, b in pairs]))


def pooled_spread(samples: Sample) -> float | None:
    """The standard deviation between seeds; None if nothing was repeated."""
    freedom = sum(len(cells) - 1 for cells in samples)
    return math.sqrt(sum(cells.var() * len(cells) for cells in samples) / freedom) if freedom else None


def seeds_needed(first: Sample, second: Sample, comparisons: int) -> int | None:
    """Seeds for an 80% chance of a verdict, if the difference and the spread are as seen. None: over 1,000.

    A difference under the threshold is taken as the threshold, since no smaller one would count.
    """
    networks, level = len(first), ALPHA / comparisons
    effect = max(abs(mean_difference(first, second)), math.log(EFFECT_THRESHOLD))
    spread = pooled_spread([*first, *second]) or 0
    seeds = np.arange(2, _MOST_SEEDS + 1)
    freedom = 2 * networks * (seeds - 1)
    detectable = (stats.t.isf(level / 2, freedom) + stats.t.ppf(_POWER, freedom)) * spread
    enough = seeds[detectable * np.sqrt(2 / (seeds * networks)) <= effect].tolist()
    # However clear the difference, a permutation test needs enough relabellings to reach the level.
    return next((n for n in enough if math.log(2 / level) <= networks * math.log(math.comb(2 * n, n))), None)
