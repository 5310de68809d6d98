"""Starts searches by plain MetaSchedule, and reads their logs."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from harness.analysis.cells import CellResult
from harness.analysis.curves import estimate_curve
from harness.errors import complain
from harness.jobs.run.plan.groups import site_here
from harness.networks.loading import load_network
from harness.store.final_timings import Leaders
from harness.store.manifest import Cell
from harness.suite.load import load_suite
from harness.system.workers import fork_server
from results.studies import RESULTS
from results.studies.plain_tvm_setups import Search

FOLDER = RESULTS / "plain_tvm"
_KERNELS = ("conv2d", "dense")
_NETWORK_TRIALS, _KERNEL_TRIALS = 1024, 256
_PATIENCE = 60


def workloads(suite: str, work: Path) -> dict[str, Search]:
    """Writes each module into `work`."""
    import tvm

    source, searches = load_suite(suite), {}
    with fork_server() as workers:
        device = site_here(source.suite.targets[0], _PATIENCE, workers).device
        if device is None:
            sys.exit(f"this machine cannot run the target of {suite}")
        for index, spec in enumerate(source.suite.networks):
            network, (tasks,) = load_network(source, index, [device], workers)
            is_network, module = spec.label not in _KERNELS, work / f"{spec.label}.json"
            heaviest = max(tasks, key=lambda task: task.flops)
            module.write_text(tvm.ir.save_json(network.read_module()) if is_network else heaviest.definition)
            trials = _NETWORK_TRIALS if is_network else _KERNEL_TRIALS
            searches[spec.label] = Search(module, is_network, device.target, trials)
    return searches


def tune_missing(search: Search, model: str, seed: int, log: Path) -> None:
    """In a new process, which has TVM's intrinsics already. Importing them costs every search the same."""
    from results.studies.plain_tvm_tuner import tune

    if log.exists():
        return
    complain(f"Searching for {log.relative_to(FOLDER)}")
    log.parent.mkdir(parents=True, exist_ok=True)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tvm.s_tir.tensor_intrin", tune.__module__])
    with ProcessPoolExecutor(1, context) as process:
        process.submit(tune, search, model, seed, log).result()


def read_cell(log: Path, model: str, seed: int) -> CellResult:
    """A log as a report would see it. The times are TVM's own, from one measurement of each program."""
    trials = pd.read_csv(log)
    valid, weights = trials[np.isfinite(trials.seconds)], trials.groupby("task").weight.first()
    leaders = Leaders(
        trial=list(valid.index),
        task=list(weights.index.get_indexer(valid.task)),
        clock=list(valid.clock),
        module=[""] * len(valid),
        seconds=list(valid.seconds),
    )
    return CellResult(
        run=FOLDER.name,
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
