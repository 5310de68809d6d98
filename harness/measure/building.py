"""What live measurers share: all workers build at once, then one program at a time is timed while they rest."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from cost_models import Programs, Task
from harness.measure.clock import Clock
from harness.measure.disturbance import TOLERANCE, DisturbanceDetector
from harness.measure.interface import Batch, Measurement, Order, Stop, never
from harness.measure.retry import retry
from harness.measure.worker.compiling import Builder
from harness.store.vectors import MeasuredProgram
from harness.suite import Timeouts
from harness.system.workers import ObjectWorker, Pool, WorkerFailure, WorkerKilled

REFERENCE_SECONDS = 60
_PAUSE_SECONDS = 0.05
Held = TypeVar("Held", bound=Builder)


@dataclass(eq=False, kw_only=True)
class Job(Measurement):
    """A measurement on its way through building and timing."""

    task: Task
    slot: int = 0
    built: Any = None
    """Where the built program is."""


def _jobs(programs: Programs) -> list[Job]:
    vectors = programs.vectors.tolist()
    return [Job(index, vector[0], vector[1:], task=programs.task) for index, vector in enumerate(vectors)]


@dataclass
class _Queue:
    """Programs on offer, of which `count` are to become trials."""

    offered: list[Job]
    count: int
    known: set[str]
    trials: list[Job] = field(default_factory=list)
    taken: int = 0

    @property
    def is_open(self) -> bool:
        return len(self.trials) < self.count and self.taken < len(self.offered)


class BuildingMeasurer(ExitStack, ABC, Generic[Held]):
    def __init__(self, pool: Pool[ObjectWorker[Held]], timeouts: Timeouts, clock: Clock) -> None:
        super().__init__()
        self.pool, self.builders = self.enter_context(pool), pool.size
        self._timeouts, self._clock = timeouts, clock
        self._detector = DisturbanceDetector(self.time_reference)
        self._lock = threading.Lock()
        self._kept: dict[str, Job] | None = None

    @abstractmethod
    def time_reference(self) -> float:
        """The seconds of a fixed kernel, which show how fast the machine is just now."""

    @abstractmethod
    def _compile(self, worker: ObjectWorker[Held], module: str) -> Any:
        """Build what the worker scheduled last, and return where it is."""

    @abstractmethod
    def _time_program(self, job: Job, best: float, allowed: float) -> tuple[float, int]: ...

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

    def measure(self, candidates: Programs, count: int, known: set[str], best: float, stop: Stop = never) -> Batch:
        return self.measure_together([Order(candidates, count, known, best)], stop)[0]

    def measure_together(self, orders: Sequence[Order], stop: Stop) -> list[Batch]:
        queues = [_Queue(_jobs(order.candidates), order.count, order.known) for order in orders]
        self._time_batch(self._build(queues, stop), {order.candidates.task.key: order.best for order in orders})
        return [Batch(queue.trials, queue.taken) for queue in queues]

    def build_again(self, programs: Sequence[tuple[Task, MeasuredProgram]]) -> list[Job]:
        """Stored programs, ready for `time_one`. Any that TVM now rejects is left out."""
        offered = [Job(index, old.sketch, old.decisions, task=task) for index, (task, old) in enumerate(programs)]
        return self._build([_Queue(offered, len(offered), set())], never)

    def time_one(self, job: Job, best: float = math.inf) -> float | None:
        """The job's new seconds. Once it has failed, they are None."""

        def attempt() -> None:
            if not job.error:
                self._ready(job)
            if job.error:
                return
            started = self._clock.busy_seconds
            try:
                # A program that would not fit several timings into the limit gets one.
                job.seconds, job.timings = self._time_program(job, best, self._timeouts.run / 20)
            finally:
                job.run_seconds = self._clock.busy_seconds - started

        job.seconds = None
        try:
            retry(attempt, after=WorkerKilled)
        except WorkerFailure as failure:
            job.error = f"run: {failure}"
        return job.seconds

    def _build(self, queues: Sequence[_Queue], stop: Stop) -> list[Job]:
        """The jobs that became trials."""

        def drive(slot: int) -> None:
            while True:
                with self._lock:
                    queue = next((queue for queue in queues if queue.is_open), None)
                    if queue is None or stop():
                        return
                    job = queue.offered[queue.taken]
                    queue.trials.append(job)
                    queue.taken += 1
                job.slot = slot
                if not self._build_one(job, queue.known):
                    with self._lock:
                        queue.trials.remove(job)

        with self._clock.phase("building"):
            if self._kept is None:
                self._forget()
            self.pool.on_every_slot(drive)
        trials = [job for queue in queues for job in queue.trials]
        if self._kept is not None:
            self._kept.update({job.module: job for job in trials})
        return trials

    def _build_one(self, job: Job, known: set[str]) -> bool:
        """Whether the job counts as a trial: a rejected or repeated program does not, a failed one does."""

        def attempt() -> bool:
            worker, decisions = self.pool.worker(job.slot), np.array(job.decisions, np.int64)
            scheduled = worker.ask(Builder.schedule, job.task, job.sketch, decisions, timeout=self._timeouts.build)
            if scheduled is None:
                return False
            module, decisions = scheduled
            with self._lock:
                # The job's own first attempt may have made the module known.
                if module in known and module != job.module:
                    return False
                known.add(module)
            job.module, job.decisions = module, decisions.tolist()
            job.built = self._compile(worker, module)
            return True

        started = time.perf_counter()
        try:
            return retry(attempt, after=WorkerKilled)
        except WorkerFailure as failure:
            job.error = f"build: {failure}"
            return True
        finally:
            job.build_seconds += time.perf_counter() - started

    def _time_batch(self, jobs: list[Job], bests: Mapping[str, float]) -> None:
        """If the machine was disturbed, they are timed again, and the quieter of the two timings is kept."""
        if not jobs:
            return
        with self._clock.phase("measuring"):
            slowdown = self._time_all(jobs, bests)
        if slowdown <= TOLERANCE:
            return
        for job in jobs:
            job.disturbed = True
        # A clearly slow program stays clearly slow.
        first_seconds = {job: job.seconds for job in jobs if job.seconds is not None and job.timings > 1}
        with self._clock.phase("disturbed"):
            time.sleep(_PAUSE_SECONDS)
            if self._time_all(list(first_seconds), bests) > slowdown:
                for job, seconds in first_seconds.items():
                    job.seconds = None if job.error else seconds

    def _time_all(self, jobs: list[Job], earlier_bests: Mapping[str, float]) -> float:
        """Returns how much slower than usual the reference kernel ran, at worst, before and after."""
        before = self._detector.slowdown()
        bests = dict(earlier_bests)
        for job in sorted(jobs, key=lambda job: job.slot):
            seconds = self.time_one(job, bests[job.task.key])
            bests[job.task.key] = min(bests[job.task.key], seconds or math.inf)
        return max(before, self._detector.slowdown())
