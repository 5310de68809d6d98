"""Times the leading programs of all cells again. A task's programs take short, shuffled turns."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cost_models import Task
from harness.analysis.latency import latencies_in_turns
from harness.measure.building import BuildingMeasurer
from harness.measure.clock import Clock
from harness.measure.remote import live_measurer
from harness.measure.survey import builders_for
from harness.measure.turns import Rounds, as_turns, deal, take_turns, timings_of
from harness.runtimes.base import Deployment
from harness.store.final_timings import Turns
from harness.store.outcomes import Trial
from harness.system.workers import ForkServer

# Built programs stay in memory while they take turns.
_PROGRAMS_A_BATCH = 48
_ROUNDS = 7
_ROUNDS_FOR_ALL = 2
# A busy host can halve a program's speed for seconds, so one is far behind only beyond that.
_CONTENTION = 2.5


def batches_of_rivals(leaders: Sequence[Trial]) -> Iterator[list[list[Trial]]]:
    """Rivals take turns with each other. A task with too many has its best in each of its batches, to link them."""
    batch: list[list[Trial]] = []
    for task in sorted({trial.task for trial in leaders}):
        best, *others = sorted((trial for trial in leaders if trial.task == task), key=lambda trial: trial.seconds or 0)
        for number, part in enumerate(deal(others, _PROGRAMS_A_BATCH - 1) or [[]]):
            if number or sum(map(len, batch)) + 1 + len(part) > _PROGRAMS_A_BATCH:
                yield batch
                batch = []
            batch.append([best, *part])
    yield batch


def _contenders(modules: list[str], rounds: Rounds) -> list[str]:
    """A program far behind its task's best decides neither a target nor a network, so it needs less care."""
    if len(rounds) < _ROUNDS_FOR_ALL:
        return modules
    least = {module: min(timings_of(module, rounds), default=math.inf) for module in modules}
    return [module for module in modules if least[module] <= _CONTENTION * min(least.values())]


def time_rivals(groups: Sequence[list[str]], time_one: Callable[[str], float | None]) -> list[Turns]:
    """The turns of each group of modules. The groups alternate, so that each one's rounds are spread over time."""
    taken: list[list[dict[str, float | None]]] = [[] for _ in groups]
    for _ in range(_ROUNDS):
        for modules, rounds in zip(groups, taken, strict=True):
            rounds += take_turns(_contenders(modules, rounds), time_one, 1)
    return list(map(as_turns, groups, taken))


def _time_batch(batch: list[list[Trial]], tasks: Sequence[Task], measurer: BuildingMeasurer[Any]) -> list[Turns]:
    trials = [trial for rivals in batch for trial in rivals]
    built = measurer.build_again([(tasks[trial.task], trial) for trial in trials])
    jobs = {trials[job.index].module: job for job in built}
    groups = [[trial.module for trial in rivals] for rivals in batch]
    return time_rivals(groups, lambda module: measurer.time_one(jobs[module]) if module in jobs else None)


def time_leaders(
    leaders: Sequence[Trial], tasks: Sequence[Task], deployment: Deployment, workers: ForkServer
) -> dict[str, float | None]:
    """Seconds by module; None for a program that fails this time."""
    timeouts = deployment.network.source.suite.timeouts
    by_task: list[list[Turns]] = [[] for _ in tasks]
    builders = builders_for(deployment.device, bool(deployment.rpc))
    with live_measurer(workers, deployment.device, deployment.rpc, builders, timeouts, Clock()) as measurer:
        for batch in batches_of_rivals(leaders):
            for rivals, turns in zip(batch, _time_batch(batch, tasks, measurer), strict=True):
                by_task[rivals[0].task].append(turns)
    found = {module: latency.seconds for turns in by_task for module, latency in latencies_in_turns(turns).items()}
    return {trial.module: found.get(trial.module) for trial in leaders}
