"""Our models inside plain TVM, against its default: python -m results.studies.plain_tvm WORK [MODEL ...]"""

import multiprocessing
import random
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from harness.analysis.cells import CellResult
from harness.analysis.curves import UNITS, estimate_curve
from harness.analysis.verdicts import costs
from harness.errors import complain
from harness.jobs.run.plan.groups import site_here
from harness.networks.loading import load_network
from harness.store.final_timings import Leaders
from harness.store.manifest import Cell
from harness.suite.load import load_suite
from harness.system.workers import fork_server
from results.studies import RESULTS
from results.studies.gains import gain_in
from results.studies.markdown import Rows
from results.studies.plain_tvm_setups import MODELS, Search

FOLDER = RESULTS / "plain_tvm"
_SUITE = "papers/metaschedule"
_KERNELS = ("conv2d", "dense")
_SEEDS = range(3)
_NETWORK_TRIALS, _KERNEL_TRIALS = 1024, 256
_TRIALS_PER_ROUND = 8
_PATIENCE = 60


def _log(workload: str, model: str, seed: int) -> Path:
    return FOLDER / workload / f"{model}-{seed}.csv.gz"


def workloads(suite: str, work: Path) -> Iterator[tuple[str, Search]]:
    """Writes each module into `work`."""
    import tvm

    source = load_suite(suite)
    with fork_server() as workers:
        device = site_here(source.suite.targets[0], _PATIENCE, workers).device
        if device is None:
            sys.exit(f"this machine cannot run the target of {suite}")
        for index, spec in enumerate(source.suite.networks):
            network, (tasks,) = load_network(source, index, [device], workers)
            is_network, module = spec.label not in _KERNELS, work / f"{spec.label}.json"
            heaviest = max(tasks, key=lambda task: task.flops)
            module.write_text(tvm.ir.save_json(network.read_module()) if is_network else heaviest.definition)
            yield (
                spec.label,
                Search(
                    module=module,
                    is_network=is_network,
                    target=device.target,
                    trials=_NETWORK_TRIALS if is_network else _KERNEL_TRIALS,
                    trials_per_round=_TRIALS_PER_ROUND,
                ),
            )


def tune_apart(search: Search, model: str, seed: int, log: Path) -> None:
    """In a new process, which has TVM's intrinsics already. Importing them costs every search the same."""
    from results.studies.plain_tvm_tuner import tune

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tvm.s_tir.tensor_intrin", tune.__module__])
    with ProcessPoolExecutor(1, context) as process:
        process.submit(tune, search, model, seed, log).result()


def cell_of(trials: pd.DataFrame, model: str, seed: int) -> CellResult:
    """A log as a report would see it. The times are TVM's own, from one measurement of each program."""
    valid, weights = trials[np.isfinite(trials.seconds)], trials.groupby("task").weight.first()
    leaders = Leaders(
        trial=list(valid.index),
        task=list(weights.index.get_indexer(valid.task)),
        clock=list(valid.clock),
        module=[""] * len(valid),
        seconds=list(valid.seconds),
    )
    return CellResult(
        run=_SUITE,
        plan=Cell(key="", group="", model=model, seed=seed, weights=None, inputs={}),
        model=model,
        status="ok",
        error=None,
        trials=len(trials),
        search_seconds=trials.clock.max(),
        phases={},
        curve=estimate_curve(leaders, list(weights), None),
        latency_ms=None,
        provisional=False,
        failed_trials=len(trials) - len(valid),
        disturbed_batches=0,
        ranking_accuracy=None,
    )


def _cells(workload: str, model: str) -> list[CellResult]:
    return [cell_of(pd.read_csv(_log(workload, model, seed)), model, seed) for seed in _SEEDS]


def gains_over(baseline: str) -> Rows:
    yield ["Workload", "Model", "Times sooner", "Times fewer trials", "Final estimate, ms"]
    for workload, model in product(sorted(folder.name for folder in FOLDER.iterdir()), MODELS):
        cells = _cells(workload, model)
        found = [costs([(cells, _cells(workload, baseline))], unit) for unit in UNITS]
        gains = [str(gain_in(each)) if each and model != baseline else "" for each in found]
        yield [f"`{workload}`", f"`{model}`", *gains, f"{np.median([cell.curve.ms[-1] for cell in cells]):.3g}"]


def main(work: Path, models: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Runs the searches that have no log yet, seed by seed, in shuffled order."""
    work.mkdir(parents=True, exist_ok=True)
    searches = dict(workloads(_SUITE, work))
    for seed in _SEEDS:
        pairs = list(product(searches, models or MODELS))
        for workload, model in random.Random(seed).sample(pairs, len(pairs)):
            if not (log := _log(workload, model, seed)).exists():
                complain(f"{workload}: {model}, seed {seed}")
                log.parent.mkdir(parents=True, exist_ok=True)
                tune_apart(searches[workload], model, seed, log)


if __name__ == "__main__":
    typer.run(main)
