"""A leaderboard in trials, from the order in which each model measured the programs of some tables."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import special, stats

from harness.analysis.inference import ALPHA, Difference, Verdict, holm, student_half_width
from harness.analysis.verdicts import LADDER, MARGINS, MISS_FACTOR

Offers = Sequence[Sequence[np.ndarray]]
"""For each seed and table, the seconds of the programs that a search could measure."""
Picks = Sequence[Sequence[Sequence[int]]]
"""For each seed and table, which of those were measured, in order. The seeds take the trainings in turn."""
TRAININGS = 3
# Searches that agree on every table still do so by luck.
_LEAST_ERROR = 0.005


@dataclass(frozen=True)
class Standing:
    model: str
    rank: int | None
    """One more than the number of models that are shown to be better. None for one that had an advantage."""
    worst_rank: int | None
    """The number of models, less those that are shown to be worse."""
    score: float
    """How many times fewer trials it needs than random picks are expected to."""
    low: float
    high: float
    beats_random: bool
    """Whether its whole interval lies above 1. If not, its rank is never 1."""
    regret_1: float
    regret_10: float
    """How much slower than the fastest on offer the best of so many measured programs is: 0.1 is 10%."""


@dataclass(frozen=True)
class RankComparison:
    """How many times fewer trials a model needs than the reference, paired by table."""

    model: str
    reference: str
    verdict: Verdict
    gain: float
    low: float
    high: float


def log_trials(seconds: np.ndarray, rows: Sequence[int], budget: int) -> float:
    """The mean logarithm of the trials to each target of the ladder."""
    misses = np.minimum.accumulate(seconds[list(rows)])[:, None] > seconds.min() * LADDER
    return float(np.log(np.where(misses.all(axis=0), MISS_FACTOR * budget, misses.sum(axis=0) + 1)).mean())


def expected_log_trials(seconds: np.ndarray, budget: int) -> float:
    """What `log_trials` is on average, for programs drawn at random."""
    hits = (seconds[:, None] <= seconds.min() * LADDER).sum(axis=0)
    draws = np.arange(min(budget, len(seconds)) + 1)
    still_missed = stats.hypergeom.pmf(0, len(seconds), hits, draws[:, None])
    found = np.log(draws[1:]) @ -np.diff(still_missed, axis=0)
    return float((found + still_missed[-1] * np.log(MISS_FACTOR * budget)).mean())


def table_costs(offers: Offers, picks: Picks, budget: int) -> np.ndarray:
    """(seeds, tables): the `log_trials` of each search."""
    seeds = zip(offers, picks, strict=True)
    return np.array([[log_trials(*pair, budget) for pair in zip(*seed, strict=True)] for seed in seeds])


def chance_costs(offers: Offers, budget: int) -> np.ndarray:
    """(seeds, tables): what random picks are expected to cost."""
    return np.array([[expected_log_trials(seconds, budget) for seconds in seed] for seed in offers])


def regret(offers: Offers, picks: Picks, trials: int) -> float:
    """From the geometric mean over seeds and tables. Without a valid program, the slowest on offer counts."""
    ratios = [
        seconds[list(rows[:trials])].min(initial=seconds[np.isfinite(seconds)].max()) / seconds.min()
        for seed in zip(offers, picks, strict=True)
        for seconds, rows in zip(*seed, strict=True)
    ]
    return float(stats.gmean(ratios) - 1)


def _by_training(costs: np.ndarray) -> np.ndarray:
    """Seeds that share a training share its luck, and so are a single draw."""
    return np.array([costs[first::TRAININGS].mean(axis=0) for first in range(min(TRAININGS, len(costs)))])


def _variance_from_seeds(costs: np.ndarray) -> float:
    """What the mean owes to a seed's luck on all tables at once, as with a poor training."""
    seeds, tables = costs.shape
    if min(seeds, tables) < 2:
        return 0
    residuals = costs - costs.mean(axis=0) - costs.mean(axis=1, keepdims=True) + costs.mean()
    by_chance = (residuals**2).sum() / ((seeds - 1) * (tables - 1)) / tables
    return max(costs.mean(axis=1).var(ddof=1) - by_chance, 0) / seeds


def _gain(ours: np.ndarray, theirs: np.ndarray, shapes: Sequence[str]) -> Difference:
    """Student's t on two models' costs. Tables and seeds are both drawn, but the models share only the tables.

    Tables of one shape, on different devices, are a single draw.
    """
    gains = theirs.mean(axis=0) - ours.mean(axis=0)
    draws = np.bincount(np.unique(shapes, return_inverse=True)[1], gains - gains.mean())
    of_tables = max(len(draws) * draws.var(ddof=1) / len(gains) ** 2, _LEAST_ERROR**2)
    ours, theirs = _by_training(ours), _by_training(theirs)
    variances = np.array([of_tables, _variance_from_seeds(ours), _variance_from_seeds(theirs)])
    freedoms = np.maximum([len(draws) - 1, len(ours) - 1, len(theirs) - 1], 1)
    error, freedom = np.sqrt(variances.sum()), variances.sum() ** 2 / (variances**2 / freedoms).sum()
    p_value = 2 * special.stdtr(freedom, -abs(gains.mean()) / error)
    return Difference(float(gains.mean()), float(student_half_width(error, freedom)), float(p_value))


def _with_bounds(gain: Difference) -> list[float]:
    return np.exp(gain.value + gain.half_width * np.array([0, -1, 1])).tolist()


def against_first(
    offers: Offers, shapes: Sequence[str], picks: Mapping[str, Picks], budget: int
) -> list[RankComparison]:
    costs = {model: table_costs(offers, seeds, budget) for model, seeds in picks.items()}
    reference, *others = costs
    gains = {model: _gain(costs[model], costs[reference], shapes) for model in others}
    return [
        RankComparison(model, reference, gain.verdict(MARGINS["trials"]), *_with_bounds(gain))
        for model, gain in gains.items()
    ]


def _shown_better(costs: Mapping[str, np.ndarray], shapes: Sequence[str]) -> list[tuple[str, str]]:
    """Each winner with its loser. By Holm's correction, all of these hold together with 95% confidence."""
    gains = {(one, other): _gain(costs[one], costs[other], shapes) for one, other in combinations(costs, 2)}
    corrected = holm([gain.p_value for gain in gains.values()])
    shown = [pair for pair, p_value in zip(gains, corrected, strict=True) if p_value <= ALPHA]
    return [pair if gains[pair].value > 0 else pair[::-1] for pair in shown]


def standings(
    offers: Offers,
    shapes: Sequence[str],
    picks: Mapping[str, Picks],
    budget: int,
    unranked: Collection[str] = (),
) -> tuple[list[Standing], float]:
    """The models in order of score, and the share of their pairs that is resolved.

    `shapes` names each table's shape, and `budget` is the trials for one of them. The `unranked` models get a score,
    and cost no other model a place.
    """
    chance = chance_costs(offers, budget)
    costs = {model: table_costs(offers, seeds, budget) for model, seeds in picks.items()}
    rivals = {model: cost for model, cost in costs.items() if model not in unranked}
    pairs, found = _shown_better(rivals, shapes), []
    for model, cost in costs.items():
        score, low, high = _with_bounds(_gain(cost, chance, shapes))
        best = max(1 + sum(loser == model for _, loser in pairs), 1 if low > 1 else 2)
        worst = max(len(rivals) - sum(winner == model for winner, _ in pairs), best)
        regrets = (regret(offers, picks[model], trials) for trials in (1, 10))
        standing = Standing(model, best, worst, score, low, high, low > 1, *regrets)
        found.append(standing if model in rivals else replace(standing, rank=None, worst_rank=None))
    return sorted(found, key=lambda standing: -standing.score), len(pairs) / max(math.comb(len(rivals), 2), 1)
