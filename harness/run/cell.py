"""One cell, in a process of its own. It stores nothing: it emits events, and its supervisor writes them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from cost_models import Context, CostModel, Device, Programs, Task, registry
from cost_models.interface import ModelError, checked_scores
from cost_models.programs.batch import Executor
from harness.errors import summary
from harness.measure.local import LocalMeasurer
from harness.run.models import IMPORT_SECONDS, PlannedModel
from harness.search.clock import Clock
from harness.search.tuning import Round, Tuning
from harness.suite import Suite
from harness.workers import Nursery, Pool

_LEAST_GRACE_SECONDS = 30


@dataclass(frozen=True)
class Watch:
    """The model is in `call`, and hangs unless another event comes within `seconds`. None: it is not."""

    call: str | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Done:
    phases: dict[str, float]


Event = Watch | Round | Done


class _PoolExecutor(Executor):
    def __init__(self, pool: Pool, clock: Clock) -> None:
        self._pool, self._clock = pool, clock

    def run(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        # A plugin's functions may import its neighbours, which the workers must then find too.
        path = list(sys.path)
        return self._pool.run(jobs, before=lambda worker: worker.call(_set_path, path))

    def computing_view(self) -> AbstractContextManager[None]:
        return self._clock.phase("features")


def _set_path(path: list[str]) -> None:
    sys.path[:] = path


class _WatchedModel:
    """Puts each call of the model on the clock, and under the supervisor's watch."""

    def __init__(
        self,
        planned: PlannedModel,
        context: Context,
        suite: Suite,
        pool: Pool,
        clock: Clock,
        emit: Callable[[Event], None],
    ) -> None:
        self._name, self._device, self._suite = planned.label, context.device, suite
        self._executor, self._clock, self._emit = _PoolExecutor(pool, clock), clock, emit
        # Importing libraries is off the clock: the first cell would pay for a cold disk cache, and later ones not.
        emit(Watch("import", IMPORT_SECONDS))
        model = registry.load(planned.entry)
        for name, module in list(sys.modules.items()):
            if name.startswith(registry.PLUGIN_PREFIX):
                cloudpickle.register_pickle_by_value(module)
        with self._call("loading", "__init__"):
            self._model: CostModel = planned.create(model, context)

    def programs(self, task: Task, genomes: np.ndarray) -> Programs:
        return Programs(task, self._device, genomes[:, 0], genomes[:, 1:], self._executor)

    def predict(self, programs: Programs) -> np.ndarray:
        with self._call("predicting", "predict"):
            return checked_scores(self._model, self._name, programs)

    def should_measure(self, programs: Programs, scores: np.ndarray) -> bool:
        with self._call("predicting", "should_measure"):
            return bool(self._model.should_measure(programs, scores))

    def update(self, programs: Programs, seconds: np.ndarray) -> None:
        with self._call("updating", "update"):
            self._model.update(programs, seconds)

    @contextmanager
    def _call(self, phase: str, method: str) -> Iterator[None]:
        limit, budget = self._suite.timeouts.model, self._suite.budget.seconds
        if budget is not None:
            limit = min(limit, max(budget - self._clock.seconds, 0) + max(_LEAST_GRACE_SECONDS, budget / 4))
        self._emit(Watch(method, limit))
        try:
            with self._clock.phase(phase):
                yield
        except ModelError:
            raise
        except (Exception, SystemExit) as error:
            raise ModelError(f"model {self._name!r} raised in {method}: {summary(error)}") from error
        self._emit(Watch())


def run_cell(
    emit: Callable[[Event], None],
    nursery: Nursery,
    suite: Suite,
    tasks: list[Task],
    device: Device,
    planned: PlannedModel,
    seed: int,
    cores: int,
) -> None:
    clock = Clock()
    with LocalMeasurer(nursery, device, cores, suite.timeouts, clock.phase) as measurer:
        model = _WatchedModel(planned, Context(seed, device, cores), suite, measurer.pool, clock, emit)
        Tuning(tasks, model, measurer, suite.search, suite.budget, seed, clock).run(emit)
    emit(Done(clock.phases))
