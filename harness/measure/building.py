"""What live measurers share: all workers build at once, then one program at a time is timed while they rest."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np

from cost_models import Device, Programs, Task
from harness.measure.clock import Clock
from harness.measure.disturbance import TOLERANCE, DisturbanceDetector
from harness.measure.interface import Batch, Measurement
from harness.measure.worker.compiling import Builder
from harness.suite import Timeouts
from harness.system.workers import ObjectWorker, Pool, WorkerFailure, WorkerKilled

REFERENCE_SECONDS = 60
_PAUSE_SECONDS = 0.05
Held = TypeVar("Held", bound=Builder)


@dataclass
class Job:
    """A program on its way through building and timing."""

    task: Task
    sketch: int
    result: Measurement
    slot: int = 0
    built: Any = None
    """Where the built program is."""


class BuildingMeasurer(ABC, Generic[Held]):
    def __init__(self, pool: Pool[ObjectWorker[Held]], device: Device, timeouts: Timeouts, clock: Clock) -> None:
        self.pool, self.device = pool, device
        self._timeouts, self._clock = timeouts, clock
        self._detector = DisturbanceDetector(self._time_reference)
        self._kept: dict[str, Job] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.pool.__exit__(*details)

    @abstractmethod
    def _compile(self, worker: ObjectWorker[Held], module: str) -> Any:
        """Build what the worker scheduled last, and return where it is."""

    @abstractmethod
    def _time_program(self, job: Job, best: float, allowed: float) -> tuple[float, int]: ...

    @abstractmethod
    def _time_reference(self) -> float: ...

    @abstractmethod
    def _forget(self) -> None:
        """Drop the programs of the last batch."""

    @abstractmethod
    def _ready(self, job: Job) -> None:
        """See that the program can be timed, or else set its error."""

    @contextmanager
    def keeping(self) -> Iterator[dict[str, Job]]:
        """Within it, programs stay built after their batch. They are given by module."""
        self._forget()
        self._kept = {}
        try:
            yield self._kept
        finally:
            self._kept = None

    def measure(
        self, candidates: Programs, count: int, known: set[str], best: float, stop: Callable[[], bool]
    ) -> Batch:
        offered = [
            Job(candidates.task, int(sketch), Measurement(index, decisions, module=""))
            for index, (sketch, decisions) in enumerate(zip(candidates.sketches, candidates.decisions, strict=True))
        ]
        with self._clock.phase("building"):
            jobs, considered = self.build(offered, count, known, stop)
        disturbed = self._time_batch(jobs, best)
        return Batch([job.result for job in jobs], considered, disturbed)

    def measure_one_of_each(self, candidates: Sequence[Programs], stop: Callable[[], bool]) -> list[Batch]:
        firsts = {
            place: Job(own.task, int(own.sketches[0]), Measurement(0, own.decisions[0], module=""))
            for place, own in enumerate(candidates)
            if len(own)
        }
        with self._clock.phase("building"):
            jobs, _ = self.build(list(firsts.values()), len(firsts), set(), stop)
        disturbed = self._time_batch(jobs, math.inf)
        results = [[job.result for job in jobs if job is firsts.get(place)] for place in range(len(candidates))]
        return [Batch(own, len(own), disturbed) for own in results]

    def build(self, offered: list[Job], count: int, known: set[str], stop: Callable[[], bool]) -> tuple[list[Job], int]:
        """The jobs that became trials, and how many of those offered were used up."""
        lock = threading.Lock()
        trials: list[Job] = []
        taken = reserved = 0

        def drive(slot: int) -> None:
            nonlocal taken, reserved
            while True:
                with lock:
                    if reserved == count or taken == len(offered) or stop():
                        return
                    job, taken, reserved = offered[taken], taken + 1, reserved + 1
                counts = self._build_one(job, slot, claim)
                with lock:
                    reserved -= not counts
                    trials.extend([job] * counts)

        def claim(module: str) -> bool:
            with lock:
                is_new = module not in known
                known.add(module)
                return is_new

        if self._kept is None:
            self._forget()
        self.pool.on_every_slot(drive)
        if self._kept is not None:
            self._kept.update({job.result.module: job for job in trials})
        return sorted(trials, key=lambda job: job.result.index), taken

    def _time_batch(self, jobs: list[Job], best: float) -> bool:
        """Time the built jobs, and again if the machine was disturbed, which is what is returned.

        The quieter of the two timings is kept.
        """
        if not jobs:
            return False
        with self._clock.phase("measuring"):
            slowdown = self._time_all(jobs, best)
        if slowdown <= TOLERANCE:
            return False
        with self._clock.phase("disturbed"):
            # A clearly slow program stays clearly slow.
            again = [job for job in jobs if job.result.seconds is not None and job.result.timings > 1]
            first = [job.result.seconds for job in again]
            time.sleep(_PAUSE_SECONDS)
            if self._time_all(again, best) > slowdown:
                for job, seconds in zip(again, first, strict=True):
                    job.result.seconds = None if job.result.error else seconds
        return True

    def _time_all(self, jobs: list[Job], best: float) -> float:
        """Returns how much slower than usual the reference kernel ran, at worst, before and after."""
        before, bests = self._detector.slowdown(), {job.task.key: best for job in jobs}
        for job in sorted(jobs, key=lambda job: job.slot):
            self.time_one(job, bests[job.task.key])
            bests[job.task.key] = min(bests[job.task.key], job.result.seconds or math.inf)
        return max(before, self._detector.slowdown())

    def _build_one(self, job: Job, slot: int, claim: Callable[[str], bool], is_retry: bool = False) -> bool:
        """Whether the job counts as a trial: a rejected or repeated program does not, a failed one does."""
        worker, result, limit = self.pool.worker(slot), job.result, self._timeouts.build
        started = time.perf_counter()
        try:
            scheduled = worker.ask(Builder.schedule, job.task, job.sketch, np.asarray(result.decisions), timeout=limit)
            if scheduled is None or not claim(scheduled[0]):
                return False
            result.module, result.decisions = scheduled
            job.slot, job.built = slot, self._compile(worker, result.module)
        except WorkerFailure as failure:
            if isinstance(failure, WorkerKilled) and not is_retry:
                return self._build_one(job, slot, lambda module: module == result.module or claim(module), True)
            result.error = f"build: {failure}"
        result.build_seconds += time.perf_counter() - started
        return True

    def time_one(self, job: Job, best: float = math.inf, is_retry: bool = False) -> None:
        result = job.result
        if not result.error:
            self._ready(job)
        if result.error:
            result.seconds = None
            return
        started = self._clock.busy_seconds
        try:
            # A program that would not fit several timings into the limit gets one.
            result.seconds, result.timings = self._time_program(job, best, self._timeouts.run / 20)
        except WorkerFailure as failure:
            if isinstance(failure, WorkerKilled) and not is_retry:
                return self.time_one(job, best, True)
            result.seconds, result.error = None, f"run: {failure}"
        result.run_seconds = self._clock.busy_seconds - started
