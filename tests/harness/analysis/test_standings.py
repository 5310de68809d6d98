from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis.standings import expected_log_trials, log_trials, standings


def test_the_cost_of_a_search_by_hand():
    # Of the 11 targets, from 2% to 64%, the time 1.5 meets only the last, and 1.1 the last six.
    seconds = np.array([np.inf, 1.5, 1.1, 1.0])
    assert log_trials(seconds, [3], 4) == 0
    assert log_trials(seconds, [0, 1, 2], 4) == pytest.approx((np.log(2) + 5 * np.log(3) + 5 * np.log(8)) / 11)
    assert log_trials(seconds, [0], 4) == pytest.approx(np.log(8))


@given(st.lists(st.sampled_from([1.0, 1.01, 1.05, 1.3, 2.0, np.inf]), min_size=1, max_size=4), st.integers(1, 6))
def test_the_expected_cost_is_the_mean_over_all_orders(others, budget):
    seconds = np.array([1.0, *others])
    costs = [log_trials(seconds, order[:budget], budget) for order in permutations(range(len(seconds)))]
    assert expected_log_trials(seconds, budget) == pytest.approx(np.mean(costs))


def searches(tables, noise, rng):
    return [
        [np.argsort(np.log(table) + noise * rng.normal(size=len(table)))[:24] for table in tables] for _ in range(4)
    ]


def made_up_tables(rng):
    return [1 + rng.exponential(rng.uniform(0.3, 2), 300) for _ in range(12)]


def test_better_models_come_first_and_equal_ones_share_a_rank():
    tables = made_up_tables(rng := np.random.default_rng(0))
    noises = {"blind": 1e9, "fair": 0.4, "twin": 0.4, "exact": 0}
    found = standings(tables, {name: searches(tables, noise, rng) for name, noise in noises.items()}, 24)
    assert {row.model: row.rank for row in found} == {"exact": 1, "fair": 2, "twin": 2, "blind": 4}
    assert found[0].model == "exact" and all(row.low < row.score < row.high for row in found)


def test_the_interval_of_random_picks_usually_covers_one():
    tables = made_up_tables(rng := np.random.default_rng(1))
    found = [standings(tables, {"blind": searches(tables, 1e9, rng)}, 24)[0] for _ in range(100)]
    assert 89 <= sum(row.low < 1 < row.high for row in found) <= 99
