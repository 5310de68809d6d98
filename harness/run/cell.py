"""One cell, in a process of its own. It stores nothing: it emits events, and its supervisor writes them."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from cost_models import Context, Task
from harness.measure.clock import Clock
from harness.measure.interface import Measurer
from harness.measure.remote import live_measurer
from harness.measure.replay import Recording, ReplayMeasurer
from harness.models.executor import PoolExecutor
from harness.models.planning import PlannedModel
from harness.models.view_cache import CachingExecutor
from harness.models.watched import Watch, WatchedModel
from harness.run.plan.groups import PlannedGroup
from harness.search.base import Search
from harness.search.explorers import make_search
from harness.search.recorded import Recorded
from harness.search.tuning import Round, Tuning
from harness.suite import Suite
from harness.workers import ForkServer, Pool


@dataclass(frozen=True)
class Done:
    phases: dict[str, float]


Event = Watch | Round | Done


def run_cell(
    emit: Callable[[Event], None],
    workers: ForkServer,
    suite: Suite,
    group: PlannedGroup,
    planned: PlannedModel,
    seed: int,
    cores: int,
) -> None:
    clock, device = Clock(), group.record.device
    recordings = {own.task.key: Recording(own.vectors, own.seconds, own.costs) for own in group.recorded}

    def explorer(task: Task, rng: np.random.Generator) -> Search:
        if recordings:
            return Recorded(task, suite.search, rng, lambda: clock.seconds, recordings[task.key])
        return make_search(task, suite.search, rng, lambda: clock.seconds, device)

    with ExitStack() as stack:
        measurer: Measurer
        if recordings:
            measurer = ReplayMeasurer(recordings, clock)
            executor: PoolExecutor = CachingExecutor(stack.enter_context(Pool(workers, cores)), clock)
        else:
            measurer = live = stack.enter_context(
                live_measurer(workers, device, group.target.rpc, cores, suite.timeouts, clock)
            )
            executor = PoolExecutor(live.pool, clock)
        model = WatchedModel(planned, Context(seed, device, cores), suite, executor, clock, emit)
        Tuning(group.tasks, model, measurer, explorer, suite.search, suite.budget, seed, clock).run(emit)
    emit(Done(clock.phases))
