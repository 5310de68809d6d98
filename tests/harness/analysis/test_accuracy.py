from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis import accuracy
from harness.analysis.accuracy import Scored

# By score, the first task's programs take 4, 1 and 2 seconds, and the second's 10 and 20.
TASKS = [Scored(np.array([3, 2, 1]), np.array([4, 1, 2]), weight=5), Scored(np.array([-1, -2]), np.array([10, 20]))]
PROGRAMS = st.lists(st.tuples(st.integers(0, 2), st.integers(1, 4)), min_size=2, max_size=5)


def test_the_metrics_worked_on_paper():
    assert accuracy.top_k_score(1)(TASKS) == pytest.approx((5 * 1 + 10) / (5 * 4 + 10))
    assert accuracy.top_k_score(5)(TASKS) == 1
    assert accuracy.top_k_slowdown(1)(TASKS) == pytest.approx((3 + 0) / 2)
    assert accuracy.pairwise_accuracy(TASKS) == pytest.approx((3 * (1 / 3) + 2 * 1) / 5)
    assert accuracy.kendall_tau(TASKS) == pytest.approx((-1 / 3 + 1) / 2)
    assert accuracy.mean_absolute_percentage_error(np.array([3, 1]), np.array([2, 4])) == pytest.approx(0.625)


def test_equal_scores_are_chance():
    blind = [Scored(np.zeros(3), np.array([1, 2, 6]))]
    assert (accuracy.pairwise_accuracy(blind), accuracy.kendall_tau(blind)) == (0.5, 0)
    assert accuracy.top_k_score(1)(blind) == pytest.approx(1 / 3)


@given(PROGRAMS)
def test_pairwise_accuracy_is_the_count_of_pairs(programs):
    marks = [0.5 - np.sign((a[0] - b[0]) * (a[1] - b[1])) / 2 for a, b in combinations(programs, 2) if a[1] != b[1]]
    found = accuracy.pairwise_accuracy([Scored(*np.transpose(programs))])
    assert found == (pytest.approx(np.mean(marks)) if marks else None)


@given(PROGRAMS, st.integers(1, 6))
def test_top_k_is_the_mean_over_all_record_orders(programs, k):
    bests = [min(t for _, t in sorted(order, key=lambda p: -p[0])[:k]) for order in permutations(programs)]
    assert accuracy.best_of_top(Scored(*np.transpose(programs).astype(float)), k) == pytest.approx(np.mean(bests))


def random_tasks(rng, count, skill):
    seconds = rng.lognormal(size=(count, 12))
    return [Scored(rng.normal(size=12) - skill * np.log(task), task) for task in seconds]


def test_the_interval_over_tasks_covers_the_truth():
    rng = np.random.default_rng(0)
    # Scores and log times correlate at 1 / sqrt(2), which puts three pairs in four in order.
    intervals = [accuracy.pairwise_accuracy.over_seeds([random_tasks(rng, 20, 1)]).interval for _ in range(60)]
    assert sum(low < 0.75 < high for low, high in intervals) >= 52 and max(high - low for low, high in intervals) < 0.12


def test_training_seeds_that_disagree_widen_the_interval():
    good, poor = (random_tasks(np.random.default_rng(0), 20, skill) for skill in (3, 0))
    alone, (value, (low, high)) = accuracy.kendall_tau(good), accuracy.kendall_tau.over_seeds([good, poor, good])
    assert value == pytest.approx((2 * alone + accuracy.kendall_tau(poor)) / 3) and low < 0 and high > alone
