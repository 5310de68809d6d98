"""A model's offline work, in a worker of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import TypeVar

import numpy as np

from cost_models import Context, Device, Programs, ScheduleView, progress
from cost_models.views import VIEWS
from harness.datasets.reading import TaskRecords
from harness.datasets.splits import by_task
from harness.jobs.offline.progress import PrintedLines, Step, showing
from harness.measure.clock import Clock
from harness.measure.supervisor import Emit, supervise
from harness.scoring.executor import PoolExecutor
from harness.scoring.inspection import InspectedModel
from harness.scoring.view_cache import CachingExecutor
from harness.system.machine import this_machine
from harness.system.workers import ForkServer, Pool, Worker

Result = TypeVar("Result")


class OfflineModel:
    def __init__(self, inspected: InspectedModel, context: Context, executor: PoolExecutor) -> None:
        self.name = inspected.label
        self.model = inspected.create(context)
        self._seed = context.seed
        self.cached, self.uncached = CachingExecutor(executor, Clock()), executor
        self._cached_views = [view for view in inspected.resolved.views if issubclass(VIEWS[view], ScheduleView)]

    def batches(self, data: Sequence[TaskRecords], step: str, views: Sequence[str] = ()) -> Iterator[Programs]:
        """Each task's programs, with their costly views or `views` computed first, so that the bar shows that work."""
        done, total = 0, sum(map(len, data))
        for records in data:
            programs = records.programs(self.cached)
            for view in views or self._cached_views:
                programs.view(view)
            yield programs
            done += len(records)
            progress.advance(step, done, total)

    def fit(self, data: Sequence[TaskRecords]) -> None:
        """A tenth of the tasks is kept for validation."""
        train, validation = by_task(data, np.random.default_rng(self._seed))
        both = [*train, *validation]
        measured = list(zip(self.batches(both, "features"), (records.seconds for records in both), strict=True))
        progress.advance("fitting", 0, 1)
        self.model.fit(measured[: len(train)], measured[len(train) :])
        progress.advance("fitting", 1, 1)


def _work(
    emit: Emit[Step | str],
    job: Callable[[OfflineModel], Result],
    model: InspectedModel,
    context: Context,
    workers: ForkServer,
) -> Result:
    progress.listeners.append(lambda *step: emit(Step(*step)))
    pool, printed = Pool(context.threads, lambda: Worker(workers)), PrintedLines(emit)
    with pool, printed, redirect_stdout(printed), redirect_stderr(printed):
        return job(OfflineModel(model, context, PoolExecutor(pool, Clock())))


def run_offline(
    job: Callable[[OfflineModel], Result], model: InspectedModel, device: Device, seed: int, workers: ForkServer
) -> Result:
    with showing(model.label) as show:
        return supervise(
            workers, _work, job, model, Context(seed, device, this_machine().cores), workers, on_event=show
        )
