"""The finish stage's turns."""

import json
import mmap
from collections import Counter
from types import SimpleNamespace

import pytest

from harness import run_suite
from harness.analysis.latency import latencies_in_turns
from harness.jobs.run.finish import turns
from harness.jobs.run.finish.programs import batches_of_rivals, time_rivals
from harness.jobs.run.finish.turns import MOST_TOGETHER, Timed, TurnTimer
from harness.measure.networks import LoadedNetworks
from harness.measure.worker.networks import settle
from harness.store.final_timings import COPY
from harness.store.reading import read_run
from harness.system.workers import WorkerFailure
from tests.support.commands import write


@pytest.fixture
def take_turns(monkeypatch):
    """Networks are functions from their process's number to their seconds, and a turn takes at least 20 ms."""
    now, loads, held, taken = [0], Counter(), [], []
    monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=lambda: now[0]))

    class Scripted(LoadedNetworks):
        def __init__(self):
            super().__init__()
            held.append({})

        def load(self, name, create):
            loads[name] += 1
            held[-1][name] = create(loads[name])
            return name, held[-1][name]

        def run(self, name, inputs):
            return name

        def turn(self, name):
            now[0] += max(held[-1][name], 0.02)
            taken.append(name)
            return held[-1][name]

    def run(networks, processes=7):
        source = SimpleNamespace(mismatch=lambda name: (1, "it differs") if name == "wrong" else (0, None))
        source.mismatch_on_all = lambda call: source.mismatch(call({}))
        return latencies_in_turns(TurnTimer(networks, source, Scripted).run(processes)), loads, held

    run.taken = taken
    return run


def test_few_of_200_networks_are_loaded_at_once_and_all_are_compared(take_turns):
    found, loads, held = take_turns({str(n): Timed(lambda _, n=n: n / 1000) for n in range(1, 201)})
    assert max(map(len, held)) == MOST_TOGETHER and set(loads.values()) == {7}
    assert len({name for together in held if "1" in together for name in together}) > 2 * MOST_TOGETHER
    assert [found[str(n)].seconds / found["1"].seconds for n in range(1, 201)] == pytest.approx(range(1, 201), 1e-3)


def test_rounds_are_shuffled_and_a_slow_network_sits_the_later_ones_out(take_turns):
    take_turns({name: Timed(lambda _: 0.01) for name in "abcd"}, processes=1)
    rounds = [tuple(take_turns.taken[start : start + 4]) for start in range(0, 24, 4)]
    assert all(sorted(order) == list("abcd") for order in rounds) and len(set(rounds)) > 1
    take_turns({"fast": Timed(lambda _: 0.01), "slow": Timed(lambda _: 0.25)}, processes=1)
    assert Counter(take_turns.taken[24:]) == {"fast": 6, "slow": 2}


def test_a_leader_far_behind_is_timed_twice_and_a_close_one_seven_times():
    seconds = {"best": 1, "close": 2, "behind": 3}
    (found,) = time_rivals([list(seconds)], seconds.get)
    assert found.seconds == [[1, 2, 3]] * 2 + [[1, 2, None]] * 5


def test_wide_errors_get_more_processes_up_to_a_limit(take_turns):
    networks = {"steady": Timed(lambda _: 0.1), "erratic": Timed(lambda number: 0.1 + 0.1 * (number % 2))}
    found, loads, _ = take_turns(networks | {"baseline": Timed(lambda _: 0.1, is_baseline=True)})
    assert loads == {"steady": 14, "erratic": 14, "baseline": 7} and found["erratic"].error > 0.03


def test_a_process_is_called_until_it_takes_no_more_fresh_memory():
    kept, calls = [], []

    def call():
        calls.append(len(kept))
        if len(kept) < 5:
            kept.append(mmap.mmap(-1, 100 * mmap.PAGESIZE))
            kept[-1].write(b"x" * len(kept[-1]))

    settle(call, seconds_a_call=0)
    assert calls[:6] == [0, 1, 2, 3, 4, 5] and len(calls) < 10
    settle(lambda: pytest.fail("a slow network cannot afford it"), seconds_a_call=1)


def test_a_network_that_fails_or_is_wrong_or_very_slow_is_loaded_once(take_turns):
    def crash(_):
        raise WorkerFailure("it died")

    networks = {"good": Timed(lambda _: 0.1), "wrong": Timed(lambda _: 0.1), "slow": Timed(lambda _: 3)}
    found, loads, _ = take_turns(networks := networks | {"crashes": Timed(crash)})
    assert loads == {"good": 7, "wrong": 1, "slow": 1, "crashes": 1} and found.keys() == {"good", "slow"}
    assert [(networks[name].timing.status, networks[name].timing.error) for name in ("wrong", "crashes")] == [
        ("incorrect", "it differs"),
        ("failed", "run: it died"),
    ]


def test_a_task_with_many_leaders_has_its_best_in_every_batch():
    leaders = [SimpleNamespace(task=int(n >= 130), seconds=1 + n % 130) for n in range(135)]
    batches = list(batches_of_rivals(leaders))
    assert max(sum(map(len, batch)) for batch in batches) <= 48
    assert {id(trial) for batch in batches for rivals in batch for trial in rivals} == set(map(id, leaders))
    assert [[rivals[0].seconds for rivals in batch if rivals[0].task == 0] for batch in batches[:3]] == [[1]] * 3


@pytest.mark.usefixtures("workers")
def test_cells_of_a_resumed_run_take_turns_with_a_baseline_and_a_copy(tmp_path):
    models = ["random", {"name": "xgboost", "warmup": 4}, {"name": "footprint", "weights": "shipped", "frozen": True}]
    suite = {"networks": {"name": "dense", "m": 8, "n": 16, "k": 16}, "models": models, "budget": 8}
    suite |= {"baselines": "untuned", "final_timings": 3, "search": {"trials_per_round": 2, "candidates_per_trial": 2}}
    run_suite(write(tmp_path / "s.yaml", json.dumps(suite)), tmp_path / "run", only="random")
    report = run_suite(tmp_path / "s.yaml", tmp_path / "run").report
    (group,) = read_run(tmp_path / "run").groups
    everything = {*(cell.plan.key for cell in group.cells), "untuned", COPY}
    assert [set(part.names) for part in group.finish.turns] == [everything] * 3
    assert all(row["latency_error"] > 0 for row in report["cells"] + report["baselines"])
    (floor,) = report["noise_floors"]
    assert floor["interval"][0] < floor["ratio"] < floor["interval"][1]
    assert [(cell["learning"], cell["warm_up_trials"]) for cell in report["cells"][1:]] == [(True, 5), (False, 0)]
    assert not report["cells"][0]["learning"]
