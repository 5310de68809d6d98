"""Times the leading programs of all cells again. A task's programs take short, shuffled turns."""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cost_models import Task
from harness.analysis.latency import latencies_in_turns
from harness.measure.building import BuildingMeasurer, Job
from harness.measure.clock import Clock
from harness.measure.interface import Measurement
from harness.measure.remote import live_measurer
from harness.runtimes.base import Deployment
from harness.store.final_timings import Turns
from harness.store.outcomes import Trial
from harness.system.machine import this_machine
from harness.system.workers import ForkServer

# Built programs stay in memory while they take turns.
_PROGRAMS_A_BATCH = 48
_ROUNDS = 7
_ROUNDS_FOR_ALL = 2
# A busy host can halve a program's speed for seconds, so one is far behind only beyond that.
_CONTENTION = 2.5


def _rivals(leaders: Sequence[Trial]) -> Iterator[list[Trial]]:
    """Programs that take turns with each other. A task with too many has its best in each part, to link them."""
    for task in sorted({trial.task for trial in leaders}):
        best, *others = sorted((own for own in leaders if own.task == task), key=lambda own: own.seconds or 0)
        random.shuffle(others)
        parts = -(-len(others) // (_PROGRAMS_A_BATCH - 1)) or 1
        yield from ([best, *others[part::parts]] for part in range(parts))


def _batches(leaders: Sequence[Trial]) -> Iterator[list[list[Trial]]]:
    batch: list[list[Trial]] = []
    for rivals in _rivals(leaders):
        is_linked = bool(batch) and batch[-1][0] is rivals[0]
        if is_linked or sum(map(len, batch)) + len(rivals) > _PROGRAMS_A_BATCH:
            yield batch
            batch = []
        batch.append(rivals)
    yield batch


def _round(jobs: dict[str, Job], turns: Turns, measurer: BuildingMeasurer[Any]) -> None:
    """A program far behind its task's best decides neither a target nor a network, so it needs less care."""
    names = [name for name in turns.names if name in jobs]
    if len(turns.seconds) >= _ROUNDS_FOR_ALL:
        least = dict(
            zip(turns.names, np.nan_to_num(np.array(turns.seconds, float), nan=np.inf).min(axis=0), strict=True)
        )
        names = [name for name in names if least[name] <= _CONTENTION * min(least.values())]
    for name in random.sample(names, len(names)):
        measurer.time_one(jobs[name])
    turns.seconds.append([jobs[name].result.seconds if name in names else None for name in turns.names])


def time_leaders(
    leaders: Sequence[Trial], tasks: Sequence[Task], deployment: Deployment, workers: ForkServer
) -> dict[str, float | None]:
    """Seconds by module; None for a program that fails this time."""
    timeouts, by_task = deployment.network.source.suite.timeouts, [list[Turns]() for _ in tasks]
    with live_measurer(workers, deployment.device, deployment.rpc, this_machine().cores, timeouts, Clock()) as measurer:
        for batch in _batches(leaders):
            trials = [trial for rivals in batch for trial in rivals]
            offered = [
                Job(tasks[own.task], own.sketch, Measurement(index, np.array(own.decisions, np.int64), module=""))
                for index, own in enumerate(trials)
            ]
            built, _ = measurer.build(offered, len(offered), set(), stop=lambda: False)
            jobs = {trials[job.result.index].module: job for job in built}
            all_turns = [Turns(names=[trial.module for trial in rivals], seconds=[]) for rivals in batch]
            for turns in all_turns * _ROUNDS:
                _round(jobs, turns, measurer)
            for rivals, turns in zip(batch, all_turns, strict=True):
                by_task[rivals[0].task].append(turns)
    found = {module: own.seconds for turns in by_task for module, own in latencies_in_turns(turns).items()}
    return {trial.module: found.get(trial.module) for trial in leaders}
