"""The loop of one cell."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

import numpy as np

from cost_models import Programs, Task
from harness.measure.clock import Clock
from harness.measure.interface import Batch, Measurer, ParallelMeasurer
from harness.search.base import Proposal, Search
from harness.search.scheduler import TaskScheduler
from harness.store.manifest import kernels_of
from harness.store.outcomes import Trial
from harness.store.vectors import vectors_and_seconds
from harness.suite import Budget, SearchSpec


class SearchModel(Protocol):
    """The cost model, as the search sees it."""

    def programs(self, task: Task, vectors: np.ndarray) -> Programs: ...

    def predict(self, programs: Programs) -> np.ndarray: ...

    def should_measure(self, programs: Programs, scores: np.ndarray) -> bool: ...

    def update(self, programs: Programs, seconds: np.ndarray) -> None: ...

    def is_guessing(self) -> bool: ...


@dataclass(frozen=True)
class Round:
    trials: list[Trial]
    estimate: float
    phases: dict[str, float]


class Tuning:
    def __init__(
        self,
        tasks: Sequence[Task],
        model: SearchModel,
        measurer: Measurer,
        make_search: Callable[[Task, np.random.Generator], Search],
        search: SearchSpec,
        budget: Budget,
        seed: int,
        clock: Clock,
    ) -> None:
        self._tasks, self._model, self._measurer = tasks, model, measurer
        self._budget, self._clock, self._together = budget, clock, search.trials_per_round
        self._scheduler = TaskScheduler([task.weight for task in tasks], search.trials_per_round, kernels_of(tasks))
        self._searches = [make_search(task, np.random.default_rng([seed, i])) for i, task in enumerate(tasks)]
        for progress, own in zip(self._scheduler.tasks, self._searches, strict=True):
            progress.retired = not len(own.space.numbers)
        self._modules: list[set[str]] = [set() for _ in tasks]
        self._trials = self._rounds = self.warm_up_trials = 0

    def carry_on(self, trials: list[Trial], on_round: Callable[[Round], None]) -> None:
        """Start from an earlier search's trials, as if this one had made them. They are not emitted again."""
        with self._clock.phase("loading"):
            self._clock.add(max(trial.clock for trial in trials))
        for _, own in groupby(trials, lambda trial: trial.round):
            first, *rest = own
            measured, seconds = vectors_and_seconds([first, *rest], self._tasks[first.task])
            self._searches[first.task].record(measured, measured, seconds)
            self._scheduler.record(first.task, seconds.tolist())
        self._trials, self._rounds = len(trials), trials[-1].round + 1
        on_round(Round([], self._scheduler.estimate, self._clock.phases))
        for index, task in enumerate(self._tasks):
            if earlier := [trial for trial in trials if trial.task == index]:
                self._modules[index].update(trial.module for trial in earlier)
                measured, seconds = vectors_and_seconds(earlier, task)
                self._model.update(self._model.programs(task, measured), seconds)

    def run(self, on_round: Callable[[Round], None]) -> None:
        with self._clock.phase("proposing"):
            if isinstance(self._measurer, ParallelMeasurer):
                self._first_trials(self._measurer, on_round)
            for index, count in self._turns():
                self._round(index, count, on_round)

    def _turns(self) -> Iterator[tuple[int, int]]:
        while not self._out_of_time() and (turn := self._scheduler.next_round(self._trials_left())):
            yield turn

    def _trials_left(self) -> float:
        return (self._budget.trials or math.inf) - self._trials

    def _out_of_time(self) -> bool:
        return self._clock.seconds >= (self._budget.seconds or math.inf)

    def _propose(self, index: int, count: int) -> tuple[Proposal, Programs]:
        task, model = self._tasks[index], self._model
        proposal = self._searches[index].propose(
            count, lambda vectors: model.predict(model.programs(task, vectors)), self._out_of_time
        )
        return proposal, model.programs(task, proposal.vectors)

    def _first_trials(self, measurer: ParallelMeasurer, on_round: Callable[[Round], None]) -> None:
        """One build a task gives the first estimate soonest. Several are built together, so that no core is idle."""
        waiting = self._scheduler.first_trials()
        while not self._out_of_time() and (count := int(min(len(waiting), self._together, self._trials_left()))):
            indices, waiting, is_guessing = waiting[:count], waiting[count:], self._model.is_guessing()
            proposals, candidates = zip(*(self._propose(index, 1) for index in indices), strict=True)
            batches = measurer.measure_one_of_each(candidates, self._out_of_time)
            for index, proposal, batch in zip(indices, proposals, batches, strict=True):
                self._modules[index].update(result.module for result in batch.measurements)
                self._learn(index, proposal, batch, is_guessing, on_round)

    def _round(self, index: int, count: int, on_round: Callable[[Round], None]) -> None:
        model, progress, is_guessing = self._model, self._scheduler.tasks[index], self._model.is_guessing()
        proposal, candidates = self._propose(index, count)
        chosen = np.flatnonzero(~np.isnan(proposal.scores))[:count]
        # A model may not decline a task's first valid program: the network needs one.
        if progress.is_tuned and len(chosen) and not model.should_measure(candidates[chosen], proposal.scores[chosen]):
            progress.retired = True
            return
        batch = self._measurer.measure(candidates, count, self._modules[index], progress.best, self._out_of_time)
        self._learn(index, proposal, batch, is_guessing, on_round)

    def _learn(
        self, index: int, proposal: Proposal, batch: Batch, is_guessing: bool, on_round: Callable[[Round], None]
    ) -> None:
        task, model, search = self._tasks[index], self._model, self._searches[index]
        trials = self._records(index, proposal, batch)
        measured, seconds = vectors_and_seconds(trials, task)
        search.record(proposal.vectors[: batch.considered], measured, seconds)
        self._scheduler.record(index, seconds.tolist())
        if not trials:
            return
        self._trials, self._rounds = self._trials + len(trials), self._rounds + 1
        self.warm_up_trials += len(trials) * is_guessing
        on_round(Round(trials, self._scheduler.estimate, self._clock.phases))
        model.update(model.programs(task, measured), seconds)

    def _records(self, task: int, proposal: Proposal, batch: Batch) -> list[Trial]:
        clock = self._clock.seconds
        return [
            Trial(
                task=task,
                round=self._rounds,
                sketch=proposal.vectors[result.index, 0],
                decisions=result.decisions.tolist(),
                module=result.module,
                seconds=result.seconds,
                timings=result.timings,
                error=result.error,
                score=score if math.isfinite(score := proposal.scores[result.index]) else None,
                explored=math.isnan(score),
                disturbed=batch.disturbed,
                clock=round(clock, 4),
                build_seconds=round(result.build_seconds, 4),
                run_seconds=round(result.run_seconds, 4),
            )
            for result in batch.measurements
        ]
