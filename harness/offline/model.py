"""A model's offline work, in a worker of its own, with progress bars in the main process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import rich.progress
from rich.console import Console

from cost_models import Context, CostModel, Device, Programs, progress
from cost_models.programs.batch import COSTLY_VIEWS, Executor
from harness.datasets.reading import TaskRecords
from harness.datasets.splits import by_task
from harness.errors import InputError
from harness.machine import this_machine
from harness.measure.clock import Clock
from harness.models.executor import PoolExecutor
from harness.models.planning import PlannedModel
from harness.models.view_cache import CachingExecutor
from harness.workers import ForkServer, Pool, Worker

_PLAIN_LINES = 5


@dataclass(frozen=True)
class _Step:
    name: str
    done: int
    total: int


def preloads(data: Sequence[TaskRecords]) -> tuple[str, ...]:
    """Logs need no TVM, and nor do cached views, so a machine that only trains may lack it."""
    if any(records.task.definition for records in data) and find_spec("tvm"):
        return "cost_models.views.statements", "cost_models.views.loop_trees"
    return ()


def programs_of(records: TaskRecords, executor: Executor) -> Programs:
    return Programs(records.task, records.device, records.vectors[:, 0], records.vectors[:, 1:], executor)


class OfflineModel:
    def __init__(self, planned: PlannedModel, device: Device, seed: int, pool: Pool) -> None:
        self.name, self._seed = planned.label, seed
        self._costly = [view for view in planned.views if view in COSTLY_VIEWS - {"schedules"}]
        self.cached, self.uncached = CachingExecutor(pool, Clock()), PoolExecutor(pool, Clock())
        context = Context(seed, device, pool.size)
        self.model: CostModel = planned.create(planned.load_class(), context)

    def batches(self, data: Sequence[TaskRecords], step: str) -> Iterator[Programs]:
        """With their costly views computed, so that the bar shows that work."""
        done, total = 0, sum(map(len, data))
        for records in data:
            programs = programs_of(records, self.cached)
            for view in self._costly:
                getattr(programs, view)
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


def trainable(data: Sequence[TaskRecords], say: Callable[[str], None]) -> list[TaskRecords]:
    kept = [records for records in data if not records.held_out]
    if not any(np.isfinite(records.seconds).any() for records in kept):
        raise InputError("there is nothing to train on: held-out records are never used for training")
    if len(kept) < len(data):
        say(f"Leaving out {len(data) - len(kept)} held-out task(s), which are never used for training")
    return kept


def _work(emit: Callable[[object], None], job: Callable[..., Any], workers: ForkServer, *setup: Any) -> None:
    planned, data, device, seed, *arguments = setup
    progress.listeners.append(lambda *step: emit(_Step(*step)))
    with Pool(workers, this_machine().cores) as pool:
        emit((job(OfflineModel(planned, device, seed, pool), data, *arguments),))


@contextmanager
def _bars(title: str) -> Iterator[Callable[[_Step], None]]:
    console, bars, shown = Console(stderr=True, markup=False, highlight=False), {}, set()
    columns = (rich.progress.TextColumn("{task.description}", markup=False), rich.progress.BarColumn())
    counts = (rich.progress.MofNCompleteColumn(), rich.progress.TimeRemainingColumn())
    with rich.progress.Progress(*columns, *counts, console=console, disable=not console.is_terminal) as display:

        def show(step: _Step) -> None:
            if step.name not in bars:
                bars[step.name] = display.add_task(f"{title}: {step.name}", total=step.total)
            display.update(bars[step.name], completed=step.done)
            if not console.is_terminal and (mark := (step.name, _PLAIN_LINES * step.done // step.total)) not in shown:
                shown.add(mark)
                console.print(f"{title}: {step.name} {step.done}/{step.total}")

        yield show


def run_offline(
    job: Callable[..., Any],
    planned: PlannedModel,
    data: Sequence[TaskRecords],
    device: Device,
    seed: int,
    workers: ForkServer,
    *more: Any,
) -> Any:
    """The result of `job(offline, data, *more)`."""
    result = None
    with Worker(workers) as worker, _bars(planned.label) as show:
        for event in worker.stream(_work, job, workers, planned, data, device, seed, *more, timeout=lambda: None):
            if isinstance(event, _Step):
                show(event)
            else:
                (result,) = event
    return result
