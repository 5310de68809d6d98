"""TVM's own evolutionary search, as a cross-check of ours. Building and timing stay with our workers."""

from collections.abc import Callable

import numpy as np
from tvm.s_tir import meta_schedule as ms

from cost_models import Context, CostModel, Device, Programs, Task
from cost_models.bridges.to_tvm import Bridge, programs_of
from cost_models.programs.context import tune_context
from cost_models.programs.scheduling import scheduler_for
from cost_models.programs.traces import SketchIndex
from harness.machine import this_machine
from harness.search.base import RESERVE, Effort, Now, Score, Search
from harness.suite.schema import SearchSpec

# TVM scores a first population and four generations.
_GENERATIONS = 5
_LEAST_POPULATION = 4


class _Scorer(CostModel):
    """Stands for the cell's model inside TVM, and keeps that model's own scores."""

    def __init__(self, score: Score, device: Device) -> None:
        super().__init__(None, Context(0, device, 1))
        self._score = score
        self.known: dict[bytes, float] = {}

    def predict(self, programs: Programs) -> np.ndarray:
        scores = self._score(programs.knobs)
        self.known.update(zip((vector.tobytes() for vector in programs.knobs), scores.tolist(), strict=True))
        return scores


class MetaSchedule(Search):
    def __init__(self, task: Task, settings: SearchSpec, rng: np.random.Generator, now: Now, device: Device) -> None:
        super().__init__(task, settings, rng, now)
        self._device, self._book, self._database = device, SketchIndex(task), ms.database.MemoryDatabase()
        self._sketches: list[object] = []

    def record(self, considered: np.ndarray, measured: np.ndarray, seconds: np.ndarray) -> None:
        super().record(considered, measured, seconds)
        replay = scheduler_for(self._space.task, self._device)
        workload = self._database.commit_workload(replay.module)
        for vector, own in zip(measured, seconds.tolist(), strict=True):
            if np.isfinite(own) and (schedule := replay.schedule(vector[0], vector[1:])):
                self._database.commit_tuning_record(ms.database.TuningRecord(schedule.trace, workload, [own]))

    def _search(self, effort: Effort, score: Score, stop: Callable[[], bool]) -> tuple[np.ndarray, np.ndarray]:
        """A new strategy each round, as rounds differ in size. TVM's own history is its database."""
        task, population = self._space.task, max((effort.total or 0) // _GENERATIONS, _LEAST_POPULATION)
        strategy = ms.search_strategy.EvolutionarySearch(
            population_size=population, init_min_unmeasured=max(population // 10, 1), eps_greedy=0
        )
        module, seed = scheduler_for(task, self._device).module, int(self._rng.integers(1, 2**31 - 1))
        context = tune_context(module, self._device, strategy, this_machine().cores, seed)
        self._sketches = self._sketches or list(context.generate_design_space())
        scorer, wanted = _Scorer(score, self._device), RESERVE * effort.trials + min(len(self._measured), population)
        bridge = Bridge("metaschedule", lambda _: scorer, {task.key: self._book})
        context.pre_tuning(wanted, wanted, self._sketches, self._database, bridge)
        candidates = list(context.generate_measure_candidates() or [])
        context.post_tuning()
        vectors = self._unseen(programs_of(candidates, self._book, self._device).knobs, set(self._tried))
        return vectors, np.array([scorer.known.get(vector.tobytes(), np.nan) for vector in vectors])
