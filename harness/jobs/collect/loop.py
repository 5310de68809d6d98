"""The loop of a collection on one device."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cost_models import Device, Programs, Task
from cost_models.spaces.space import Space
from harness.datasets.shards import IN_TURNS, RANDOM, REPEAT, Record, settled
from harness.jobs.collect.passes import Passes
from harness.jobs.collect.turns import time_in_turns
from harness.measure.building import BuildingMeasurer, Job
from harness.measure.interface import Measurement
from harness.search.planning import PlannedSearch
from harness.search.tuning import SearchModel
from harness.store.vectors import vectors_and_seconds
from harness.suite import Suite

# Spare random programs, for those that turn out to be repeats.
_RESERVE = 6


@dataclass(frozen=True)
class CollectedTask:
    """A task to measure, with the records that it already has."""

    task: Task
    held_out: bool
    records: list[Record]


class CollectionLoop:
    """`models` has separate models for the held-out tasks, whose timings must not steer any training record."""

    def __init__(
        self,
        subjects: Sequence[CollectedTask],
        models: Mapping[bool, Mapping[str, SearchModel]],
        measurer: BuildingMeasurer[Any],
        device: Device,
        suite: Suite,
        search: PlannedSearch,
    ) -> None:
        self._subjects, self._models, self._measurer = subjects, models, measurer
        self._device, self._suite = device, suite
        searchers = list(next(iter(models.values())))
        self._passes = Passes([subject.held_out for subject in subjects], searchers, suite.collect)
        # A resumed collection must not draw the programs that it already has.
        self._rng = np.random.default_rng([suite.seeds[0], sum(len(subject.records) for subject in subjects)])
        self._searches = [search.create(own.task, device, self._rng, time.perf_counter) for own in subjects]
        for index, subject in enumerate(subjects):
            self._passes.record(index, subject.records)
            vectors, seconds = vectors_and_seconds(settled(subject.records), subject.task)
            self._searches[index].record(vectors, vectors, seconds)

    def batches(self, stop: Callable[[], bool]) -> Iterator[tuple[CollectedTask, list[Record]]]:
        return self._task_by_task(stop) if self._suite.collect.turns > 1 else self._evenly(stop)

    def _evenly(self, stop: Callable[[], bool]) -> Iterator[tuple[CollectedTask, list[Record]]]:
        size, budget = self._suite.search.trials_per_round, self._suite.budget.trials or math.inf
        while not stop() and self._passes.programs < budget and (index := self._passes.next_task()) is not None:
            subject = self._subjects[index]
            if self._passes.wants_repeat(index, size):
                yield subject, self._measure(index, self._earlier(subject, size), size, REPEAT)
            yield from self._new_programs(index, int(min(size, budget - self._passes.programs)), stop)

    def _task_by_task(self, stop: Callable[[], bool]) -> Iterator[tuple[CollectedTask, list[Record]]]:
        """Only one task's programs fit in memory, where they must stay for their turns."""
        size, budget = self._suite.search.trials_per_round, self._suite.budget.trials or 0
        for index, (subject, tally) in enumerate(zip(self._subjects, self._passes.tallies, strict=True)):
            if stop():
                return
            with self._measurer.keeping() as built:
                while tally.is_open and (left := self._passes.quota(index, budget) - tally.programs) > 0:
                    yield from self._new_programs(index, min(size, left), lambda: False)
                valid = [record for record in settled(subject.records) if record.seconds]
                had_turns = {record.module for record in subject.records if record.proposer == IN_TURNS}
                if any(record.module not in had_turns for record in valid):
                    yield subject, self._in_turns(subject, valid, built, IN_TURNS)
        # Long after their first turns, and built anew, so that they show all of the noise.
        for subject, tally in zip(self._subjects, self._passes.tallies, strict=True):
            valid = [record for record in settled(subject.records) if record.seconds]
            count = round(self._suite.collect.repeat_share * len(valid))
            if count > 1 and not (stop() or tally.proposers[REPEAT]):
                with self._measurer.keeping() as built:
                    sample = [valid[place] for place in self._rng.permutation(len(valid))[:count]]
                    yield subject, self._in_turns(subject, sample, built, REPEAT)

    def _new_programs(
        self, index: int, count: int, stop: Callable[[], bool]
    ) -> Iterator[tuple[CollectedTask, list[Record]]]:
        subject, proposer = self._subjects[index], self._passes.next_proposer(index)
        if records := self._measure(index, self._candidates(index, proposer, count, stop), count, proposer):
            yield subject, records
            self._teach(subject, records)
        else:
            self._passes.note_empty(index)

    def _in_turns(
        self, subject: CollectedTask, records: Sequence[Record], built: Mapping[str, Job], proposer: str
    ) -> list[Record]:
        """`built` gains whatever the measurer builds. It lacks the programs from before an interruption."""
        lacking = [
            Job(subject.task, own.sketch, Measurement(index, np.array(own.decisions, np.int64), module=""))
            for index, own in enumerate(records)
            if own.module not in built
        ]
        self._measurer.build(lacking, len(lacking), set(), lambda: False)
        jobs = {record.module: built[record.module] for record in records if record.module in built}
        seconds = time_in_turns(self._measurer, jobs, self._suite.collect.turns)
        again = [replace(own, seconds=seconds.get(own.module), proposer=proposer, disturbed=False) for own in records]
        subject.records.extend(again)
        return again

    def _earlier(self, subject: CollectedTask, count: int) -> tuple[np.ndarray, np.ndarray]:
        repeated = {record.module for record in subject.records if record.proposer == REPEAT}
        once = [record for record in settled(subject.records) if record.seconds and record.module not in repeated]
        vectors = vectors_and_seconds(once, subject.task)[0][self._rng.permutation(len(once))[:count]]
        return vectors, np.ones(len(vectors), dtype=bool)

    def _candidates(
        self, index: int, proposer: str, count: int, stop: Callable[[], bool]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Vectors, and for each whether it is the proposer's own choice and not the search's random exploring."""
        subject, space = self._subjects[index], self._searches[index].space
        if not len(space.numbers):
            return np.empty((0, 1 + subject.task.width), dtype=np.int64), np.empty(0, dtype=bool)
        if proposer == RANDOM:
            vectors = self._random(space, _RESERVE * count)
            return vectors, np.ones(len(vectors), dtype=bool)
        model = self._models[subject.held_out][proposer]
        proposal = self._searches[index].propose(
            count, lambda vectors: model.predict(model.programs(subject.task, vectors)), stop
        )
        return proposal.vectors, ~np.isnan(proposal.scores)

    def _random(self, space: Space, count: int) -> np.ndarray:
        """Some are of all of TVM's choices, whatever the suite's space, so that a model also learns what to avoid."""
        plain = Space(space.task, self._device)
        if np.isin(space.numbers, plain.numbers).all():
            return plain.sample(count, self._rng).vectors
        vectors = space.sample(count, self._rng).vectors.copy()
        if len(plain.numbers):
            others = plain.sample(count, self._rng).vectors[: len(vectors)]
            # Evenly spread, since only the first candidates are measured.
            totals = np.floor(np.arange(len(others) + 1) * self._suite.collect.tvm_share + self._rng.random())
            places = np.flatnonzero(np.diff(totals))
            vectors[places] = others[places]
        return vectors

    def _measure(
        self, index: int, candidates: tuple[np.ndarray, np.ndarray], count: int, proposer: str
    ) -> list[Record]:
        subject, (vectors, is_chosen) = self._subjects[index], candidates
        known = set() if proposer == REPEAT else {record.module for record in subject.records}
        best = min((record.seconds for record in subject.records if record.seconds), default=math.inf)
        programs = Programs.of(subject.task, self._device, vectors)
        batch = self._measurer.measure(programs, count, known, best, lambda: False)
        records = [
            Record(
                task=subject.task.key,
                sketch=int(vectors[result.index, 0]),
                decisions=result.decisions.tolist(),
                module=result.module,
                seconds=result.seconds,
                timings=result.timings,
                error=result.error,
                proposer=proposer if is_chosen[result.index] else RANDOM,
                disturbed=batch.disturbed,
                build_seconds=result.build_seconds,
                run_seconds=result.run_seconds,
            )
            for result in batch.measurements
        ]
        subject.records.extend(records)
        self._passes.record(index, records)
        if proposer != REPEAT:
            self._searches[index].record(vectors[: batch.considered], *vectors_and_seconds(records, subject.task))
        return records

    def _teach(self, subject: CollectedTask, records: list[Record]) -> None:
        vectors, seconds = vectors_and_seconds(records, subject.task)
        # One batch for all models, so that a view which several read is computed once.
        programs = None
        for model in self._models[subject.held_out].values():
            programs = programs or model.programs(subject.task, vectors)
            model.update(programs, seconds)
