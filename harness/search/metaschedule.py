"""TVM's own evolutionary search, as a cross-check of ours. Building and timing stay with our workers."""

from typing import Any

import numpy as np

from cost_models import Context, CostModel, Device, Programs, Space
from cost_models.programs.traces import SketchIndex
from harness.errors import SettingError
from harness.measure.interface import Stop
from harness.search.base import RESERVE, Effort, Now, Score, Search
from harness.suite import SearchSpec
from harness.system.machine import this_machine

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
        scores = self._score(programs.vectors)
        self.known.update(zip((vector.tobytes() for vector in programs.vectors), scores.tolist(), strict=True))
        return scores


class MetaSchedule(Search):
    usual_space = "tvm"

    def __init__(self, space: Space, spec: SearchSpec, rng: np.random.Generator, now: Now) -> None:
        from tvm.s_tir import meta_schedule as ms

        from cost_models.programs.scheduling import ProgramScheduler

        super().__init__(space, spec, rng, now)
        # TVM's search knows only TVM's sketches, whatever the space prefers.
        space.numbers = Space(self.task, space.device).numbers
        self._ms, self._scheduler = ms, ProgramScheduler(self.task, space.device)
        self._index, self._database = SketchIndex(self.task), ms.database.MemoryDatabase()
        self._sketches: list[Any] = []

    @classmethod
    def check(cls, spec: SearchSpec) -> None:
        if spec.seconds_per_trial is not None:
            raise SettingError(("seconds_per_trial",), "TVM's search is sized in candidates; give candidates_per_trial")

    def record(self, considered: np.ndarray, measured: np.ndarray, seconds: np.ndarray) -> None:
        super().record(considered, measured, seconds)
        workload = self._database.commit_workload(self._scheduler.module)
        for vector, time in zip(measured, seconds.tolist(), strict=True):
            if np.isfinite(time) and (schedule := self._scheduler.schedule(vector[0], vector[1:])):
                self._database.commit_tuning_record(self._ms.database.TuningRecord(schedule.trace, workload, [time]))

    def candidates(self, effort: Effort, score: Score, stop: Stop) -> tuple[np.ndarray, np.ndarray]:
        """A new strategy each round, as rounds differ in size. TVM's own history is its database."""
        from cost_models.bridges.to_tvm import Bridge, programs_of
        from cost_models.programs.context import tune_context

        device = self.space.device
        population = max((effort.total or 0) // _GENERATIONS, _LEAST_POPULATION)
        strategy = self._ms.search_strategy.EvolutionarySearch(
            population_size=population, init_min_unmeasured=max(population // 10, 1), eps_greedy=0
        )
        seed = int(self.rng.integers(1, 2**31 - 1))
        context = tune_context(self._scheduler.module, device, strategy, this_machine().cores, seed)
        self._sketches = self._sketches or list(context.generate_design_space())
        scorer = _Scorer(score, device)
        wanted = RESERVE * effort.trials + min(len(self.measured), population)
        bridge = Bridge("metaschedule", lambda _: scorer, {self.task.key: self._index})
        context.pre_tuning(wanted, wanted, self._sketches, self._database, bridge)
        found = list(context.generate_measure_candidates() or [])
        context.post_tuning()
        vectors = programs_of(found, self._index, device).vectors
        return vectors, np.array([scorer.known.get(vector.tobytes(), np.nan) for vector in vectors])
