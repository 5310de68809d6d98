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
    assert accuracy.top_k_score(TASKS, 1) == pytest.approx((5 * 1 + 10) / (5 * 4 + 10))
    assert accuracy.top_k_score(TASKS, 5) == 1
    assert accuracy.top_k_slowdown(TASKS, 1) == pytest.approx((3 + 0) / 2)
    assert accuracy.pairwise_accuracy(TASKS) == pytest.approx((3 * (1 / 3) + 2 * 1) / 5)
    assert accuracy.kendall_tau(TASKS) == pytest.approx((-1 / 3 + 1) / 2)
    assert accuracy.mean_absolute_percentage_error(np.array([3, 1]), np.array([2, 4])) == pytest.approx(0.625)


def test_equal_scores_are_chance():
    blind = [Scored(np.zeros(3), np.array([1, 2, 6]))]
    assert (accuracy.pairwise_accuracy(blind), accuracy.kendall_tau(blind)) == (0.5, 0)
    assert accuracy.top_k_score(blind, 1) == pytest.approx(1 / 3)


@given(PROGRAMS)
def test_pairwise_accuracy_is_the_count_of_pairs(programs):
    marks = [0.5 - np.sign((a[0] - b[0]) * (a[1] - b[1])) / 2 for a, b in combinations(programs, 2) if a[1] != b[1]]
    found = accuracy.pairwise_accuracy([Scored(*np.transpose(programs))])
    assert found == (pytest.approx(np.mean(marks)) if marks else None)


@given(PROGRAMS, st.integers(1, 6))
def test_top_k_is_the_mean_over_all_record_orders(programs, k):
    bests = [min(t for _, t in sorted(order, key=lambda p: -p[0])[:k]) for order in permutations(programs)]
    assert accuracy.best_of_top(Scored(*np.transpose(programs).astype(float)), k) == pytest.approx(np.mean(bests))
