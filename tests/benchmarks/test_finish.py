"""A tuned library against its own copy, timed 20 times as a finish stage times it. See `docs/performance.md`."""

import shutil
import statistics
import time
from contextlib import nullcontext
from functools import partial

import pytest

from harness import run_suite
from harness.analysis.latency import noise_floor
from harness.analysis.notes import WIDE_ERROR
from harness.jobs.export.cells import import_again
from harness.jobs.run.finish.turns import Timed, TurnTimer
from harness.measure.networks import LocalNetworks
from harness.runtimes.base import Deployment
from harness.runtimes.tvm_library import TvmLibrary
from harness.store.final_timings import COPY
from harness.store.folder import RunFolder
from harness.store.reading import read_run
from harness.system.load import LoadMeter
from harness.system.machine import BUSY_LOAD
from harness.system.workers import fork_server
from results.studies.gains import best_trials
from tests.support.commands import write
from tests.support.other_work import other_work

FINISHES = 20
SUITE = "{networks: NAME, models: {name: footprint, weights: shipped}, budget: 96, baselines: []}"


@pytest.fixture(scope="module", params=["bert_tiny", "mobilenet_v2"])
def finish_again(request, tmp_path_factory):
    """The library is compiled once. Each finish gets a new copy of it, and new processes."""
    folder = tmp_path_factory.mktemp(request.param)
    run = read_run(run_suite(write(folder / "s.yaml", SUITE.replace("NAME", request.param)), folder / "run").folder)
    (group,) = run.groups
    ((cell, best),) = best_trials(run, group)
    with fork_server() as workers:
        deployment = Deployment(import_again(run, group, workers), group.plan.device)
        workers.preload("harness.jobs.run.finish.networks")
        tasks = RunFolder(run.path).tasks(group.plan.key).tasks
        workers.call(TvmLibrary(deployment, folder / "library", tasks, best).prepare)

        def finish():
            shutil.rmtree(folder / "copy", ignore_errors=True)
            places = {cell.plan.key: folder / "library", COPY: shutil.copytree(folder / "library", folder / "copy")}
            networks = {name: Timed(partial(TvmLibrary, deployment, place)) for name, place in places.items()}
            load, started = LoadMeter(), time.monotonic()
            turns = TurnTimer(networks, deployment.network, partial(LocalNetworks, workers)).run(group.finish.visits)
            found = {"turns": turns, "other_load": load.share(), "wall_seconds": time.monotonic() - started}
            return group.finish.model_copy(update=found)

        yield finish


@pytest.mark.parametrize("is_disturbed", [False, True], ids=["quiet", "bursts"])
def test_a_library_against_its_copy(benchmark, record, finish_again, tmp_path, is_disturbed):
    with other_work(longest_rest=2) if is_disturbed else nullcontext():
        finishes = benchmark.pedantic(lambda: [finish_again() for _ in range(FINISHES)], rounds=1)
    (tmp_path / "finishes.jsonl").write_text("\n".join(finish.model_dump_json() for finish in finishes))
    floors = [noise_floor(finish) for finish in finishes]
    misses = [max(floor.ratio, 1 / floor.ratio) - 1 for floor in floors]
    errors = [floor.interval[1] / floor.ratio - 1 for floor in floors]
    covering = sum(floor.interval[0] <= 1 <= floor.interval[1] for floor in floors)
    is_busy = [finish.other_load > BUSY_LOAD for finish in finishes]
    record(
        within_3_percent=sum(miss <= WIDE_ERROR for miss in misses),
        interval_covers_1=covering,
        worst=max(misses),
        median_error=statistics.median(errors),
        called_busy=sum(is_busy),
        median_processes=statistics.median(len(finish.turns) for finish in finishes),
        median_seconds=statistics.median(finish.wall_seconds for finish in finishes),
    )
    unwarned = [miss > WIDE_ERROR and not (is_disturbed and busy) for miss, busy in zip(misses, is_busy, strict=True)]
    assert sum(unwarned) <= 1 and (covering >= 18 or (is_disturbed and all(is_busy)))
