"""Finds lasting steps in a noisy series of logarithms."""

import math
from itertools import pairwise

import numpy as np
from scipy import stats

from harness.analysis.inference import pooled_spread, student_half_width

# Lower than a verdict's threshold, so that noise in its estimate does not hide a step of 15%.
LEAST_STEP = math.log(1.075)
_LEAST_NIGHTS = 2
_LEAST_NOISE = 0.002
_SPIKE = 4


def _noise(values: np.ndarray) -> float:
    """The spread of a night, from the differences between neighbours, which a few steps hardly move."""
    return max(float(np.median(np.abs(np.diff(values)))) / (math.sqrt(2) * stats.norm.ppf(0.75)), _LEAST_NOISE)


def _without_spikes(values: np.ndarray, noise: float) -> np.ndarray:
    """One odd night is not a step, and that goes for the last night too, until the next confirms it."""
    padded = np.concatenate([values[2:3], values, values[-3:-2]])
    local = np.median([padded[:-2], values, padded[2:]], axis=0)
    return np.where(np.abs(values - local) > _SPIKE * noise, local, values)


def _partition(values: np.ndarray, penalty: float) -> list[int]:
    """The edges of the flat pieces with the least squared error, at `penalty` a piece."""
    sums = np.concatenate([[0], np.cumsum(values - values.mean())])
    cost, previous = np.full(len(sums), np.inf), np.zeros(len(sums), dtype=int)
    cost[0] = 0
    for end in range(_LEAST_NIGHTS, len(sums)):
        starts = np.arange(end - _LEAST_NIGHTS + 1)
        options = cost[starts] - (sums[end] - sums[starts]) ** 2 / (end - starts) + penalty
        previous[end], cost[end] = options.argmin(), options.min()
    edges = [len(values)]
    while edges[-1]:
        edges.append(int(previous[edges[-1]]))
    return edges[::-1]


def find_steps(values: np.ndarray, errors: np.ndarray, level: float) -> list[tuple[int, float]]:
    """Where each step begins, and its size.

    `errors` are the values' standard errors, or 0. `level` is the chance of a false step in a flat series.
    """
    if len(values) < 2 * _LEAST_NIGHTS:
        return []
    noise = _noise(values)
    values = _without_spikes(values, noise)
    edges = _partition(values, 4 * noise**2 * math.log(len(values)))
    while len(edges) > 2:
        pieces = [values[start:end] for start, end in pairwise(edges)]
        sizes, lengths = np.diff([piece.mean() for piece in pieces]), np.diff(edges)
        freedom = len(values) - len(pieces)
        spread = max(pooled_spread(pieces) or 0, _LEAST_NOISE)
        # Nights whose seeds disagree, as when some just miss the target, say less than the usual night.
        variances = np.maximum(spread**2, np.add.reduceat(errors**2, edges[:-1]) / lengths) / lengths
        strengths = np.abs(sizes) / np.sqrt(variances[:-1] + variances[1:])
        # Every night was a candidate, so the level is shared among them.
        weak = (strengths < student_half_width(1, freedom, level / len(values))) | (np.abs(sizes) < LEAST_STEP)
        if not weak.any():
            return list(zip(edges[1:-1], sizes.tolist(), strict=True))
        del edges[1 + int(np.where(weak, strengths, np.inf).argmin())]
    return []
