"""Lends the harness's workers to the views of `Programs`."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from cost_models import Task
from cost_models.programs.batch import Executor
from harness.measure.clock import Clock
from harness.system.workers import ForkServer, Pool


class PoolExecutor(Executor):
    def __init__(self, pool: Pool[Any], clock: Clock) -> None:
        self._pool, self._clock, self.workers = pool, clock, pool.size

    def run(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        # A plugin's functions may import its neighbours, which the workers must then find too.
        path = list(sys.path)
        return self._pool.run(jobs, before=lambda worker: worker.call(_set_path, path))

    def computing_view(self) -> AbstractContextManager[None]:
        return self._clock.phase("features")


def _set_path(path: list[str]) -> None:
    sys.path[:] = path


def preload_scheduling(tasks: Iterable[Task], workers: ForkServer) -> None:
    """Logs need no TVM, and nor do cached views, so a machine that only trains may lack it."""
    if any(task.definition for task in tasks):
        views = (f"cost_models.views.{name}" for name in ("loop_trees", "dataflow"))
        workers.preload(*views, "cost_models.programs.scheduling")
