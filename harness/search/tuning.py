"""One cell's search: a model's rounds on the tasks of a network, within a budget."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from cost_models import Task
from harness.measure.clock import Clock
from harness.measure.interface import Measurement, Measurer, Order, ParallelMeasurer
from harness.search.base import Proposal, Search
from harness.search.loop import SearchModel, TaskLoop
from harness.search.scheduler import TaskScheduler
from harness.store.manifest import kernels_of
from harness.store.outcomes import Trial
from harness.suite import Budget, SearchSpec


@dataclass(frozen=True)
class Round:
    trials: list[Trial]
    estimate: float
    phases: dict[str, float]


OnRound = Callable[[Round], None]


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
        self._model, self._measurer, self._budget, self._clock = model, measurer, budget, clock
        self._round_size = search.trials_per_round
        self._scheduler = TaskScheduler([task.weight for task in tasks], self._round_size, kernels_of(tasks))
        searches = [make_search(task, np.random.default_rng([seed, index])) for index, task in enumerate(tasks)]
        self._loops = [TaskLoop(task_search, measurer, [model]) for task_search in searches]
        for progress, task_search in zip(self._scheduler.tasks, searches, strict=True):
            progress.retired = not len(task_search.space.numbers)
        self._trials = self._rounds = self.warm_up_trials = 0

    def carry_on(self, trials: list[Trial], on_round: OnRound) -> None:
        """Start from an earlier search's trials, as if this one had made them. They are not emitted again."""
        with self._clock.phase("loading"):
            self._clock.add(max(trial.clock for trial in trials))
        for (_, index), group in groupby(trials, lambda trial: (trial.round, trial.task)):
            of_round = list(group)
            self._loops[index].remember(of_round)
            self._scheduler.record(index, [trial.seconds or math.inf for trial in of_round])
        self._trials, self._rounds = len(trials), trials[-1].round + 1
        on_round(Round([], self._scheduler.estimate, self._clock.phases))
        for index, loop in enumerate(self._loops):
            loop.teach([trial for trial in trials if trial.task == index])

    def run(self, on_round: OnRound) -> None:
        with self._clock.phase("proposing"):
            if isinstance(self._measurer, ParallelMeasurer):
                self._first_trials(self._measurer, on_round)
                self._rounds_together(self._measurer, on_round)
            else:
                self._rounds_in_turn(on_round)

    def _rounds_in_turn(self, on_round: OnRound) -> None:
        while not self._out_of_time() and (turn := self._scheduler.next_round(self._trials_left())):
            index, count = turn
            store = partial(self._store, on_round, self._model.is_guessing(), index)
            if not self._loops[index].round(self._model, count, store, self._out_of_time):
                self._scheduler.tasks[index].is_declined = True

    def _rounds_together(self, measurer: ParallelMeasurer, on_round: OnRound) -> None:
        """Where one round would leave most builders idle, several tasks have theirs at once."""
        most = max(measurer.builders // self._round_size, 1)
        while not self._out_of_time() and (counts := self._scheduler.next_rounds(self._trials_left(), most)):
            proposed = {}
            for index, count in counts.items():
                loop = self._loops[index]
                proposal = loop.propose(self._model, count, self._out_of_time)
                if loop.is_declined(self._model, proposal, count):
                    self._scheduler.tasks[index].is_declined = True
                else:
                    proposed[index] = proposal, loop.order(proposal.vectors, count)
            self._measure_together(measurer, proposed, on_round)

    def _measure_together(
        self, measurer: ParallelMeasurer, proposed: dict[int, tuple[Proposal, Order]], on_round: OnRound
    ) -> None:
        store = partial(self._store, on_round, self._model.is_guessing())
        batches = measurer.measure_together([order for _, order in proposed.values()], self._out_of_time)
        for (index, (proposal, _)), batch in zip(proposed.items(), batches, strict=True):
            self._loops[index].learn(proposal, batch, partial(store, index))

    def _trials_left(self) -> float:
        return (self._budget.trials or math.inf) - self._trials

    def _out_of_time(self) -> bool:
        return self._clock.seconds >= (self._budget.seconds or math.inf)

    def _first_trials(self, measurer: ParallelMeasurer, on_round: OnRound) -> None:
        """One build a task gives the first estimate soonest. Several are built together, so that no core is idle."""
        waiting, most = self._scheduler.first_trials(), max(self._round_size, measurer.builders)
        while not self._out_of_time() and (count := int(min(len(waiting), most, self._trials_left()))):
            proposed = {}
            for index in waiting[:count]:
                proposal = self._loops[index].propose(self._model, 1, self._out_of_time)
                proposed[index] = proposal, self._loops[index].order(proposal.vectors[:1], 1)
            waiting = waiting[count:]
            self._measure_together(measurer, proposed, on_round)

    def _store(
        self, on_round: OnRound, was_guessing: bool, task: int, proposal: Proposal, measured: Sequence[Measurement]
    ) -> None:
        self._scheduler.record(task, [measurement.seconds or math.inf for measurement in measured])
        if not measured:
            return
        trials, clock = [], round(self._clock.seconds, 4)
        for measurement in measured:
            score = proposal.scores[measurement.index]
            trials.append(
                Trial(
                    **measurement.stored_fields(),
                    task=task,
                    round=self._rounds,
                    score=score if math.isfinite(score) else None,
                    explored=math.isnan(score),
                    clock=clock,
                )
            )
        self._trials += len(trials)
        self._rounds += 1
        if was_guessing:
            self.warm_up_trials += len(trials)
        on_round(Round(trials, self._scheduler.estimate, self._clock.phases))
