"""How far the networks of the committed run `equal-time` are from their sums of kernels. About 6 minutes.

A run times the two minutes apart, and a shared machine's speed moves in between. Here they take turns in one process.
On one thread, no kernel reads what another core wrote.
The run's programs are for its own CPU, so this needs one with AVX-512.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.export import import_again
from harness.measure import timing
from harness.runtimes.base import Deployment
from harness.runtimes.tvm_library import TvmLibrary
from harness.store.folder import RunFolder
from harness.store.reading import read_run
from harness.workers import fork_server
from results.papers.figures import FOLDER, best_trials

RUN = FOLDER / "equal-time"
TURNS = 15


def ratios_in_turn(library, tasks, best, threads):
    from harness.measure.worker.kernels import KernelTimer

    device = library.deployment.device
    timer, kernels = KernelTimer(device.model_copy(update={"threads": threads})), []
    timer.device = device
    for trial in best:
        timer.schedule(tasks[trial.task], trial.sketch, np.array(trial.decisions))
        kernels.append((tasks[trial.task].weight, timer.compile()))
    library.threads = threads
    network = timing.sampler_of(library.load())

    def turn():
        parts = sum(weight * timer.time_kernel(kernel)[0] for weight, kernel in kernels)
        return timing.median_seconds(network, timing.NETWORK)[0] / parts

    return [turn() for _ in range(TURNS)]


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "bert_tiny"])
def test_a_network_over_its_kernels(benchmark, record, tmp_path, name):
    run = read_run(RUN)
    (group,) = (own for own in run.groups if own.plan.network == name)
    tasks, device = RunFolder(RUN).tasks(group.plan.key).tasks, group.plan.device
    seeds = [best for cell, best in best_trials(run, group) if cell.model == "footprint"]
    assert [len(best) for best in seeds] == [len(tasks)] * 3
    with fork_server() as workers, ThreadPoolExecutor(device.threads) as threads:
        deployment = Deployment(import_again(run, group, workers), device)
        libraries = [TvmLibrary(deployment, tmp_path / str(number), tasks, best) for number, best in enumerate(seeds)]
        list(threads.map(lambda library: workers.call(library.prepare), libraries))

        def profile():
            for count in (device.threads, 1):
                ratios = [
                    workers.call(ratios_in_turn, library, tasks, best, count)
                    for library, best in zip(libraries, seeds, strict=True)
                ]
                record(**{f"{name} on {count} thread(s), each seed": np.median(ratios, axis=1).round(2).tolist()})

        benchmark.pedantic(profile, rounds=1)
