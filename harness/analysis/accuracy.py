"""How well scores order measured programs. Higher scores should mean fewer seconds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Scored:
    """The valid programs of one task."""

    scores: np.ndarray
    seconds: np.ndarray
    weight: float = 1


def best_of_top(task: Scored, k: int) -> float:
    """The least time among the k best-scored programs. Over ties, the expectation, so that record order is moot."""
    k = min(k, len(task.scores))
    cut = np.sort(task.scores)[-k]
    certain = task.seconds[task.scores > cut]
    tied, places = np.sort(task.seconds[task.scores == cut]), k - len(certain)
    chances = [math.comb(len(tied) - 1 - i, places - 1) / math.comb(len(tied), places) for i in range(len(tied))]
    return float(np.minimum(tied, min(certain, default=np.inf)) @ chances)


def top_k_score(tasks: Sequence[Scored], k: int) -> float:
    """TenSet's: the weighted best latency, over the weighted best among each task's top k."""
    found = sum(task.weight * best_of_top(task, k) for task in tasks)
    return min(float(sum(task.weight * task.seconds.min() for task in tasks) / found), 1.0)


def top_k_slowdown(tasks: Sequence[Scored], k: int) -> float:
    """TpuGraphs': how much slower the best of the top k is than the best, as a mean over tasks."""
    return max(float(np.mean([best_of_top(task, k) / task.seconds.min() - 1 for task in tasks])), 0.0)


def _unequal_pairs(values: np.ndarray) -> int:
    ties = np.unique(values, return_counts=True)[1]
    return math.comb(len(values), 2) - int(ties @ (ties - 1)) // 2


def _tau(task: Scored) -> float:
    return float(stats.kendalltau(task.scores, -task.seconds).statistic) if _unequal_pairs(task.scores) else 0.0


def _rankable(tasks: Sequence[Scored]) -> list[Scored]:
    return [task for task in tasks if _unequal_pairs(task.seconds)]


def kendall_tau(tasks: Sequence[Scored]) -> float | None:
    """Tau-b for each task, then the mean."""
    return float(np.mean([_tau(task) for task in own])) if (own := _rankable(tasks)) else None


def pairwise_accuracy(tasks: Sequence[Scored]) -> float | None:
    """The share of a task's pairs in the right order, a tied score counting a half. Tasks weigh by their records."""
    if not (own := _rankable(tasks)):
        return None
    # Tau's numerator is the right pairs less the wrong ones, which saves counting all pairs.
    shares = [0.5 + _tau(t) * math.sqrt(_unequal_pairs(t.scores) / _unequal_pairs(t.seconds)) / 2 for t in own]
    return float(np.clip(np.average(shares, weights=[len(task.scores) for task in own]), 0, 1))


def mean_absolute_percentage_error(predicted: np.ndarray, measured: np.ndarray) -> float:
    """As a share: 0.1 is 10%."""
    return float(np.mean(np.abs(predicted - measured) / measured))
