"""`profile`: where a cell's network spends its time, kernel by kernel."""

from collections.abc import Iterator, Sequence
from typing import Any

from cost_models import Task
from harness.errors import InputError, ModelFailure, complain
from harness.jobs import options
from harness.jobs.export.cells import CELL_TITLE, best_programs, cell_names, choose_cell, import_again
from harness.jobs.options import PathName
from harness.measure.interface import KernelTimings
from harness.store.exports import TUNING_RUN
from harness.store.folder import RunFolder
from harness.store.manifest import kernels_of
from harness.store.outcomes import Trial
from harness.store.profiles import KernelProfile, Profile
from harness.store.reading import read_run
from harness.system.machine import this_machine
from harness.system.workers import WorkerFailure, fork_server


def _timings(*arguments: Any) -> KernelTimings:
    from harness.measure.worker.profiling import profile_network

    return profile_network(*arguments)


def _kernels(tasks: Sequence[Task], best: Sequence[Trial], found: KernelTimings) -> Iterator[KernelProfile]:
    """Where several tasks compete for a kernel, only the one that the network uses is listed."""
    kernels = kernels_of(tasks)
    used = {kernel: kernel for kernel in kernels} | {kernels[trial.task]: trial.task for trial in best}
    for number in used.values():
        task, inside, alone = tasks[number], found.inside[number], found.alone[number]
        yield KernelProfile(
            kernel=task.name,
            kind=task.kind,
            count=task.weight,
            inside_ms=1e3 * inside,
            alone_ms=alone and 1e3 * alone * task.weight,
            share=inside / found.network,
            gflops=task.flops * task.weight / inside / 1e9 if inside else None,
            tuned=alone is not None and task.width > 0,
        )


def profile(
    folder: PathName,
    *,
    network: str | None = None,
    target: str | None = None,
    model: str | None = None,
    seed: int | None = None,
) -> Profile:
    """Time each kernel of a cell inside its network, and alone. The run keeps the result, and its reports show it.

    The cell is the fastest one with the given `network`, `target`, `model` and `seed`. Each may be left open.

    Args:
        folder: The folder of a live run, or what `tune` wrote. The cell must have run on this model of CPU.

    Returns:
        An object with the keys of the command's JSON: `latency_ms`, `peak_gflops`, and `kernels`, the slowest first.

    Raises:
        ModelFailure: The network could not be compiled or timed.
    """
    path = options.path(folder)
    stored = RunFolder(path / TUNING_RUN if RunFolder(path / TUNING_RUN).is_run else path)
    run = read_run(stored.path)
    group, cell = choose_cell(run, network=network, target=target, model=model, seed=seed)
    plan, names = group.plan, cell_names(group, cell)
    if (timed_on := plan.hardware or (plan.machine or run.manifest.machine).cpu) != this_machine().cpu:
        raise InputError(f"the cell ran on {timed_on}, and profile works only on the CPU that a cell ran on")
    tasks, best = stored.tasks(plan.key).tasks, best_programs(run, group, cell)
    complain(f"Profiling {CELL_TITLE.format(**names)}")
    with fork_server() as workers:
        imported = import_again(run, group, workers)
        try:
            found = workers.call(_timings, imported, plan.device, tasks, best, workers.scratch)
        except WorkerFailure as failure:
            raise ModelFailure(f"the network could not be profiled: {failure}") from None
    kernels = sorted(_kernels(tasks, best, found), key=lambda kernel: -kernel.inside_ms)
    result = Profile(**names, latency_ms=1e3 * found.network, peak_gflops=found.peak_flops / 1e9, kernels=kernels)
    try:
        stored.write_profile(cell.plan.key, result)
    except OSError as error:
        complain(f"warning: the profile is not kept in {run.path}, so its report will lack it: {error.strerror}")
    return result
