import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.analysis import inference
from harness.analysis.curves import estimate_curve, ranking_accuracy
from harness.analysis.steps import find_steps
from harness.analysis.survival import Times
from harness.store.trials import Trials
from tests.support.simulation import verdict_rate

CELLS = st.lists(st.floats(-3, 3).map(lambda value: round(value, 3)), min_size=2, max_size=5).map(np.array)


def trials(task, seconds, score=None, rounds=None):
    count = len(task)
    return Trials(
        task=np.array(task),
        round=np.array(rounds or range(count)),
        module=np.array([f"m{n}" for n in range(count)]),
        seconds=np.array(seconds, dtype=float),
        score=np.array(score or [0] * count, dtype=float),
        explored=np.zeros(count, dtype=bool),
        disturbed=np.zeros(count, dtype=bool),
        clock=10.0 * np.arange(1, count + 1),
    )


def test_a_curve_worked_on_paper():
    leaders = trials([0, 1, 0, 1, 0, 1], [0.004, np.nan, 0.005, 0.003, 0.002, 0.001]).leaders()
    assert leaders.trial == [0, 3, 4, 5]
    curve = estimate_curve(leaders, [2, 1], None)
    assert (curve.ms.tolist(), curve.trials.tolist()) == ([11, 7, 5], [4, 5, 6])
    assert (curve.first_at(7), curve.first_at(4.9)) == ((50, 5), None)
    # Timed again, the fifth trial was a fluke and the sixth no longer runs.
    retimed = estimate_curve(leaders, [2, 1], {"m0": 0.004, "m3": 0.002, "m4": 0.006, "m5": None})
    assert retimed.ms.tolist() == [10]
    assert estimate_curve(leaders, [2, 1, 1], None).final_ms is None


def test_ranking_accuracy_worked_on_paper():
    # Round 0 has one pair right, one wrong and one tied; round 1 has one right, and a failure.
    log = trials([0] * 6, [1, 2, 3, 5, 4, np.nan], [2, 1, 2, -9, -8, 0], [0, 0, 0, 1, 1, 1])
    assert ranking_accuracy(log) == 2.5 / 4


def test_kaplan_meier_worked_on_paper():
    # Survival is 3/4 after 10; the cell at 20 leaves; 3/8 after 30.
    times = Times(np.array([10, 20, 30, 50.0]), np.array([True, False, True, False]), 50)
    assert (times.median, times.restricted_mean) == (30, 10 + 20 * 0.75 + 20 * 0.375)
    one_hit = Times(np.array([10, 50, 50.0]), np.array([True, False, False]), 50)
    assert one_hit.median is None and one_hit.restricted_mean == pytest.approx(110 / 3)


@given(st.lists(st.floats(1, 200), min_size=1, max_size=9).map(np.array))
def test_with_one_budget_the_restricted_mean_is_the_mean_of_capped_times(values):
    times = Times(np.minimum(values, 100), values <= 100, 100)
    assert times.restricted_mean == pytest.approx(times.restricted.mean())


@given(CELLS, CELLS)
def test_one_network_agrees_with_scipy(first, second):
    exact = stats.permutation_test(
        (first, second), lambda a, b: round(abs(a.mean() - b.mean()), 9), alternative="greater", vectorized=False
    )
    assert inference.permutation_p([first], [second]) == pytest.approx(exact.pvalue)


@given(CELLS, CELLS, CELLS, CELLS)
def test_a_networks_own_scale_does_not_matter(a, b, c, d):
    assert inference.permutation_p([a, c], [b, d]) == pytest.approx(
        inference.permutation_p([a, c + 64], [b, d + 64]), abs=0.01
    )


def test_one_seed_on_each_of_six_networks():
    assert inference.permutation_p([np.ones(1)] * 6, [np.zeros(1)] * 6) == 2 / 64


def test_holm_worked_on_paper():
    assert inference.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_a_certain_but_small_difference_gets_no_verdict():
    verdicts = [inference.verdict(math.log(ratio), 0.001) for ratio in (1.05, 1.2, 0.8)]
    assert verdicts == ["inconclusive", "better", "worse"]


def test_seeds_needed():
    wide = np.array([-0.3, 0, 0.3])
    # The textbook figure for a difference of one standard deviation.
    assert inference.seeds_needed([wide + 0.3], [wide], 1) == 17
    # However clear the difference, 3 against 3 cannot go below p = 0.1, nor 5 against 5 pass ten corrections.
    assert [inference.seeds_needed([wide + 9], [wide], family) for family in (1, 10)] == [4, 6]


def test_equal_models_seldom_get_a_verdict():
    assert verdict_rate(ratio=1) <= 0.065


def test_a_twofold_difference_is_usually_found():
    assert verdict_rate(ratio=2) >= 0.70


def step_nights(values, errors=0.0):
    return [night for night, _ in find_steps(values, errors + np.zeros(len(values)), 0.001)]


def test_steps_are_found_on_their_night_and_noise_stays_quiet():
    rng = np.random.default_rng(0)
    step = np.log(1.15) * (np.arange(30) >= 18)
    exact = sum(step_nights(step + rng.normal(0, 0.03, 30)) == [18] for _ in range(200))
    alarms = sum(bool(step_nights(rng.normal(0, spread, 60))) for spread in (0.03, 0.1, 0.3) for _ in range(100))
    assert exact >= 190 and alarms <= 1


@pytest.mark.parametrize("night", [0, 7, 19])
def test_one_odd_night_is_no_step(night):
    values = np.random.default_rng(0).normal(0, 0.02, 20)
    values[night] += 0.7
    assert step_nights(values) == []


def test_nights_whose_seeds_disagree_make_no_step():
    dip = np.isin(np.arange(20), [9, 10])
    values = np.random.default_rng(0).normal(0, 0.02, 20) - 0.7 * dip
    assert step_nights(values) == [9, 11] and step_nights(values, errors=0.7 * dip) == []
