"""`profile`: where a cell's network spends its time, kernel by kernel."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cost_models import Task
from harness.errors import InputError, ModelFailure
from harness.jobs.export import exporting as export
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
    """Of tasks that compete, the one that the network uses."""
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


def profile(path: Path, wanted: export.Wanted, say: Callable[[str], None]) -> Profile:
    """`path` is a run, or what `tune` wrote."""
    run = read_run(path / TUNING_RUN if RunFolder(path / TUNING_RUN).is_run else path)
    group, cell = export.choose_cell(run, wanted)
    plan, tasks = group.plan, RunFolder(run.path).tasks(group.plan.key).tasks
    if (timed_on := plan.hardware or (plan.machine or run.manifest.machine).cpu) != this_machine().cpu:
        raise InputError(f"the cell ran on {timed_on}, and profile works only on the CPU that a cell ran on")
    best = export.best_programs(run, group, cell)
    say(f"Profiling {plan.network} / {plan.target} / {cell.model} / seed {cell.plan.seed}")
    with fork_server() as workers:
        network = export.import_again(run, group, workers)
        try:
            found = workers.call(_timings, network, plan.device, tasks, best, workers.scratch)
        except WorkerFailure as failure:
            raise ModelFailure(f"the network could not be profiled: {failure}") from None
    kernels = _kernels(tasks, best, found)
    result = Profile(
        **vars(export.Wanted(plan.network, plan.target, cell.model, cell.plan.seed)),
        latency_ms=1e3 * found.network,
        peak_gflops=found.peak_flops / 1e9,
        kernels=sorted(kernels, key=lambda own: -own.inside_ms),
    )
    try:
        RunFolder(run.path).write_profile(cell.plan.key, result)
    except OSError as error:
        say(f"warning: the profile is not kept in {run.path}, so its report will lack it: {error.strerror}")
    return result
