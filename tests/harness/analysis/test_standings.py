from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.analysis.standings import expected_log_trials, log_trials, regret, standings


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


def board(tables, picks, shapes=None):
    offers = [tables] * len(next(iter(picks.values())))
    return standings(offers, shapes or list(map(str, range(len(tables)))), picks, 24)


def test_better_models_come_first_and_equal_ones_share_their_ranks():
    tables = made_up_tables(rng := np.random.default_rng(0))
    noises = {"blind": 1e9, "fair": 0.3, "twin": 0.3, "exact": 0}
    found, resolved = board(tables, {name: searches(tables, noise, rng) for name, noise in noises.items()})
    ranks = {row.model: (row.rank, row.worst_rank) for row in found}
    assert ranks == {"exact": (1, 1), "fair": (2, 3), "twin": (2, 3), "blind": (4, 4)} and resolved == 5 / 6
    assert [row.score for row in found] == sorted((row.score for row in found), reverse=True)
    assert all(row.low < row.score < row.high for row in found)
    assert [row.beats_random for row in found] == [True, True, True, False]


def test_a_model_that_is_not_shown_to_beat_random_picks_is_never_first():
    tables = made_up_tables(rng := np.random.default_rng(0))
    found, _ = board(tables, {name: searches(tables, 1e9, rng) for name in "abc"})
    assert {(row.rank, row.worst_rank, row.beats_random) for row in found} == {(2, 3, False)}


def test_the_interval_of_random_picks_usually_covers_one():
    tables = made_up_tables(rng := np.random.default_rng(1))
    found = [board(tables, {"blind": searches(tables, 1e9, rng)})[0][0] for _ in range(100)]
    assert 90 <= sum(row.low < 1 < row.high for row in found) < 100


def test_of_many_equal_models_hardly_any_board_tells_a_pair_apart():
    tables = made_up_tables(rng := np.random.default_rng(2))
    boards = [board(tables, {str(name): searches(tables, 0.3, rng) for name in range(8)}) for _ in range(30)]
    assert sum(resolved > 0 for _, resolved in boards) <= 3


def test_a_trainings_luck_widens_the_interval():
    tables = made_up_tables(rng := np.random.default_rng(3))
    steady, uneven = ([searches(tables, noise, rng)[0] for noise in noises] for noises in ([0.2] * 3, [0.02, 0.2, 2]))
    widths = {row.model: row.high / row.low for row in board(tables, {"steady": steady, "uneven": uneven})[0]}
    assert widths["uneven"] > 3 * widths["steady"]


def test_a_training_that_two_seeds_share_is_one_draw():
    tables = made_up_tables(rng := np.random.default_rng(3))
    uneven = [searches(tables, noise, rng)[0] for noise in (0.02, 0.2, 2)]
    (once,), (twice,) = (board(tables, {"": uneven * n})[0] for n in (1, 2))
    assert (twice.low, twice.high) == pytest.approx((once.low, once.high))


def test_a_search_is_judged_by_what_it_was_offered():
    offers = [[np.array([1.0, 2])] * 2, [np.array([9.0, 5])] * 2]
    (found,), _ = standings(offers, ["a", "b"], {"": [[[0, 1]] * 2, [[1, 0]] * 2]}, 2)
    assert (found.score, found.regret_1) == pytest.approx((2**0.5, 0))


def test_a_shape_on_three_devices_is_no_more_evidence_than_on_one():
    tables = made_up_tables(rng := np.random.default_rng(4))
    picks, shapes = searches(tables, 0.3, rng)[:1], list("abcdefghijkl")
    (once,), (thrice,) = (board(tables * n, {"": [picks[0] * n]}, shapes * n)[0] for n in (1, 3))
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))


def test_regret_by_hand():
    tables, picks = [np.array([1.0, 2, 8, np.inf]), np.array([3.0, 6])], [[[3, 1, 0], [1, 0]]]
    assert [regret([tables], picks, trials) for trials in (1, 2, 10)] == pytest.approx([3, 2**0.5 - 1, 0])
