import math
import time
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cost_models.programs.task import GENERIC_CPU
from cost_models.programs.tiles import make_tiles
from cost_models.spaces import SPACES
from harness.measure.clock import Clock
from harness.search import SEARCHES
from harness.search.annealing import widest_cover_first
from harness.search.scheduler import TaskScheduler
from harness.suite import SearchSpec

OURS = ["evolution", "annealing"]


def closeness(vectors):
    return -np.abs(np.log2(vectors[:, 1:11].clip(1)) - np.log2([1, 1, 3, 4, 1, 1, 3, 8, 2, 8])).sum(axis=1)


def search_of(task, **settings):
    spec = SearchSpec(**{"exploration": 0} | settings)
    space = SPACES[spec.space or "default"](task, GENERIC_CPU)
    return SEARCHES[spec.name](space, spec, np.random.default_rng(0), time.perf_counter)


def test_only_the_order_of_scores_matters(tasks):
    def proposed(rescale):
        return search_of(tasks["dense"]).propose(8, lambda vectors: rescale(closeness(vectors).round(6)), lambda: False)

    plain = proposed(lambda scores: scores)
    # Neither of these keeps the differences between scores in proportion, as a shift or a factor would.
    for rescale in (np.exp, lambda scores: 1e9 * scores**3):
        assert proposed(rescale).vectors.tolist() == plain.vectors.tolist()
    assert proposed(np.negative).vectors[0].tolist() != plain.vectors[0].tolist()
    assert plain.scores[0] == np.nanmax(plain.scores) <= 0


@pytest.mark.parametrize("name", OURS)
def test_a_search_finds_the_optimum_of_its_model(tasks, name):
    proposal = search_of(tasks["dense"], name=name, candidates_per_trial=600).propose(8, closeness, lambda: False)
    assert proposal.scores[0] == 0


def test_descent_follows_the_timings_where_the_model_knows_nothing_and_then_starts_anew(tasks):
    search, rounds = search_of(tasks["dense"], name="descent", patience=64), []
    for _ in range(150):
        picked = search.propose(8, lambda vectors: np.zeros(len(vectors)), lambda: False).vectors[:8]
        search.record(picked, picked, 100 - closeness(picked))
        rounds.append(picked)
    assert closeness(np.concatenate(rounds)).max() > closeness(search.sample(8 * 150)).max()
    # A descent steps from what it has measured, and only a new start lies far from all of that.
    distances = [(rounds[n][:, None] != np.concatenate(rounds[:n])).sum(axis=2).min(axis=1) for n in range(1, 150)]
    assert 0 < sum(np.median(distance) > 3 for distance in distances) < 30


@pytest.mark.parametrize("effort", [1, 40, 333])
@pytest.mark.parametrize("name", [*OURS, "descent"])
def test_a_model_scores_exactly_its_allowance_and_nothing_twice(tasks, name, effort):
    scored = []
    search_of(tasks["conv"], name=name, candidates_per_trial=effort).propose(
        8, lambda vectors: scored.extend(map(tuple, vectors)) or closeness(vectors), lambda: False
    )
    assert len(set(scored)) == len(scored) == 8 * effort


def test_under_seconds_a_slow_model_pays_in_candidates(tasks, monkeypatch):
    def candidates(seconds_each):
        scored = []
        monkeypatch.setattr("time.perf_counter", lambda: seconds_each * sum(scored))
        search_of(tasks["conv"], seconds_per_trial=1).propose(
            8, lambda g: scored.append(len(g)) or closeness(g), lambda: False
        )
        return sum(scored)

    assert (candidates(1 / 8), candidates(1 / 128)) == (64, 1024)


@pytest.mark.parametrize("name", ["evolution", "descent"])
@pytest.mark.parametrize(("seconds_each", "least"), [(0.0001, 50), (0.003, 8)])
def test_a_short_allowance_is_not_spent_on_the_fixed_cost_of_tiny_batches(
    tasks, monkeypatch, name, seconds_each, least
):
    scored = []
    monkeypatch.setattr("time.perf_counter", lambda: 0.007 * len(scored) + seconds_each * sum(scored))
    search_of(tasks["conv"], name=name, seconds_per_trial=0.05).propose(
        1, lambda vectors: scored.append(len(vectors)) or closeness(vectors), lambda: False
    )
    assert sum(scored) >= least
    assert time.perf_counter() <= 0.05 + 0.007


def test_a_search_does_not_stay_in_the_family_that_its_model_likes(tasks):
    search = search_of(tasks["dense"])

    def one_family(vectors):
        return closeness(vectors) + 100 * (vectors[:, [4, 8]] == [4, 8]).all(axis=1)

    for _ in range(3):
        picked = search.propose(8, one_family, lambda: False).vectors[:8]
        search.record(picked, picked, 200 - one_family(picked))
    assert (one_family(picked) > 50).sum() == 6 and len(np.unique(picked[:, [4, 8]], axis=0)) == 3


@pytest.mark.parametrize("name", OURS)
@pytest.mark.parametrize(
    ("kind", "space", "longest"),
    [("conv", None, []), ("dense", "default", []), ("depthwise", None, [512]), ("conv", "tvm", [512])],
)
def test_only_short_reductions_get_the_longest_unrolling(tasks, name, kind, space, longest):
    task, seen = tasks["conv"].model_copy(update={"kind": kind}), set()

    def unrolling(vectors):
        steps = make_tiles(task, vectors[:, 0], vectors[:, 1:]).unroll
        seen.update(steps.tolist())
        return steps.astype(float)

    unrolling(search_of(task, name=name, space=space, exploration=0.5).propose(8, unrolling, lambda: False).vectors)
    assert sorted(seen) == [0, 16, 64, *longest]


def test_a_round_holds_no_near_copies(tasks):
    picked = search_of(tasks["dense"], candidates_per_trial=600).propose(8, closeness, lambda: False).vectors[:6]
    assert min((first != second).sum() for first, second in combinations(picked, 2)) >= 3


def test_a_first_population_is_partly_bred_from_the_best_measured(tasks):
    search, scored = search_of(tasks["conv"]), []
    best = search.sample(1)
    search.record(best, best, np.ones(1))
    search.propose(8, lambda vectors: scored.append(vectors) or closeness(vectors), lambda: False)
    assert 0.2 < np.mean((scored[0] != best).sum(axis=1) <= 4) < 0.7


def test_the_family_that_a_model_likes_does_not_crowd_out_the_others(tasks):
    task, generations = tasks["dense"], []

    def families(vectors):
        return [tuple(tile) for tile in make_tiles(task, vectors[:, 0], vectors[:, 1:]).factors[:, -1].tolist()]

    def one_family(vectors):
        generations.append(families(vectors))
        return np.array([family == generations[0][0] for family in generations[-1]], dtype=float)

    search_of(task, candidates_per_trial=600).propose(8, one_family, lambda: False)
    assert generations[-1].count(generations[0][0]) < 0.35 * len(generations[-1])


def test_diversity_prefers_new_knob_values():
    assert widest_cover_first(np.array([[1, 1], [1, 2], [3, 3], [4, 1]]), 2).tolist() == [0, 2, 1, 3]


@pytest.mark.parametrize("name", OURS)
def test_what_was_tried_is_not_proposed_again(tasks, name):
    search, tried = search_of(tasks["dense"], name=name, exploration=0.5), set()
    for _ in range(6):
        proposal = search.propose(8, closeness, lambda: False)
        picked = proposal.vectors[:8]
        assert not tried & set(map(tuple, proposal.vectors))
        tried |= set(map(tuple, picked))
        search.record(picked, picked, 1 - closeness(picked))
    assert np.isnan(proposal.scores[:8]).any() and not np.isnan(proposal.scores[:8]).all()


def spend(scheduler, budget, seconds):
    while turn := scheduler.next_round(budget):
        index, count = turn
        scheduler.record(index, [seconds(index)] * count)
        budget -= count
    return [task.trials for task in scheduler.tasks]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), st.integers(0, 200))
def test_any_sufficient_budget_reaches_every_task_and_is_spent(weights, extra):
    scheduler = TaskScheduler(weights, 8)
    trials = spend(scheduler, len(weights) + extra, lambda index: 1.0)
    assert min(trials) >= 1 and sum(trials) == len(weights) + extra
    assert scheduler.estimate == sum(weights)


def test_trials_follow_weighted_latency():
    trials = spend(TaskScheduler([4, 1, 1], 8), 400, lambda index: [1.0, 1.0, 0.001][index])
    assert trials[0] / trials[1] == pytest.approx(4, rel=0.15) and trials[2] == 2


def test_of_two_equal_tasks_the_one_that_last_gained_goes_on():
    scheduler = TaskScheduler([1, 1], 8)
    for index, seconds in ((0, 1.0), (0, 1.0), (1, 2.0), (1, 1.0)):
        scheduler.record(index, [seconds])
    assert scheduler.next_round(100) == (1, 8)


def test_a_task_that_never_runs_does_not_eat_the_budget():
    scheduler = TaskScheduler([1, 1], 8)
    assert spend(scheduler, 100, lambda index: [math.inf, 1.0][index]) == [16, 84]
    assert scheduler.estimate == math.inf


def test_an_exhausted_space_ends_the_search():
    scheduler = TaskScheduler([1], 8)
    for seconds in ([], [], [1.0], [], [], []):
        assert scheduler.next_round(100)
        scheduler.record(0, seconds)
    assert scheduler.next_round(100) is None


def test_the_clock_charges_the_innermost_phase_and_stands_still_outside():
    now = [0]
    clock = Clock(lambda: now[0])
    now[0] += 100
    with clock.phase("predicting"):
        now[0] += 1
        with clock.phase("features"):
            now[0] += 2
        with clock.phase("disturbed"):
            now[0] += 50
        now[0] += 4
        assert clock.seconds == 7
    assert (clock.phases["predicting"], clock.phases["features"]) == (5, 2)


def test_a_kernel_needs_only_one_of_the_tasks_that_compete_for_it():
    scheduler = TaskScheduler([2, 1, 2, 2], 8, kernels=[0, 1, 0, 0])
    assert scheduler.first_trials() == [2, 1]
    scheduler.record(2, [3.0])
    scheduler.record(1, [1.0])
    assert (scheduler.estimate, scheduler.first_trials()) == (7, [])
    trials = spend(scheduler, 400, lambda index: [2.0, 1.0, 3.0, 8.0][index])
    assert scheduler.estimate == 5 and trials[0] > 3 * trials[2] > 3 * trials[3] > 0


@pytest.mark.parametrize("weights", [[1, 1], [3, 1]])
def test_a_declined_task_keeps_its_share_of_the_trials_unmeasured(weights):
    plain = spend(TaskScheduler(weights, 8), 400, lambda _: 1.0)
    scheduler = TaskScheduler(weights, 8)
    early = spend(scheduler, 20, lambda _: 1.0)
    scheduler.tasks[0].is_declined = True
    measured = 0
    while turn := scheduler.next_round(400 - sum(early) - measured):
        assert turn[0] == 1
        scheduler.record(1, [1.0] * turn[1])
        measured += turn[1]
    assert early[1] + measured == pytest.approx(plain[1], abs=8)


def test_a_search_without_a_limit_of_trials_ends_once_all_tasks_are_declined():
    scheduler = TaskScheduler([100, 1], 8)
    spend(scheduler, 20, lambda _: 1.0)
    scheduler.tasks[0].is_declined = True
    assert scheduler.next_round(math.inf) == (1, 8)
    scheduler.tasks[1].is_declined = True
    assert scheduler.next_round(math.inf) is None
