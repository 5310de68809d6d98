"""How far the networks of the committed run `equal-time` are from their sums of kernels. About 6 minutes.

A run times the two minutes apart, and a shared machine's speed moves in between. Here they take turns in one process.
On one thread, no kernel reads what another core wrote.
The run's programs are for its own CPU, so this needs one with AVX-512.
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.export import _import_again
from harness.run.plan.cells import preloads
from harness.store.folder import RunFolder
from harness.store.reading import read_run
from harness.workers import fork_server
from results.papers.figures import FOLDER, best_trials

RUN = FOLDER / "equal-time"
TURNS = 15


def ratios_in_turn(network, library, choices, device, threads):
    import tvm

    from harness.measure.worker import compiling, kernels
    from harness.threads import use_threads

    use_threads(threads)
    kernels = [
        (task.weight, compiling.compile_replayed(compiling.replay(task, device, sketch, np.array(own))[0], device))
        for task, sketch, own in choices
    ]
    main = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(library)), tvm.cpu())["main"]
    inputs = [tvm.runtime.tensor(array) for array in network.inputs()]

    def one_call():
        started = time.perf_counter()
        main(*inputs)
        return time.perf_counter() - started

    def turn():
        parts = sum(weight * statistics.median(kernels._samples(kernel, np.inf, np.inf)) for weight, kernel in kernels)
        return statistics.median([one_call() for _ in range(10)][3:]) / parts

    return [turn() for _ in range(TURNS)]


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "bert_tiny"])
def test_a_network_over_its_kernels(benchmark, record, tmp_path, name):
    run = read_run(RUN)
    (group,) = (own for own in run.groups if own.plan.network == name)
    tasks, device = RunFolder(RUN).tasks(group.plan.key).tasks, group.plan.device
    choices = {
        tmp_path / f"{cell.plan.seed}.so": [(tasks[trial.task], trial.sketch, trial.decisions) for trial in best]
        for cell, best in best_trials(run, group)
        if cell.model == "footprint"
    }
    assert [len(own) for own in choices.values()] == [len(tasks)] * 3
    with fork_server(preloads(run.manifest.suite)) as workers, ThreadPoolExecutor(device.threads) as threads:
        network, build = _import_again(run, group, workers), "harness.networks.runtimes:build_library"
        list(threads.map(lambda path: workers.call(build, network, choices[path], device, path), choices))

        def profile():
            for count in (device.threads, 1):
                ratios = [workers.call(ratios_in_turn, network, *seed, device, count) for seed in choices.items()]
                record(**{f"{name} on {count} thread(s), each seed": np.median(ratios, axis=1).round(2).tolist()})

        benchmark.pedantic(profile, rounds=1)
