"""Measures on this machine's CPU. A program stays in the memory of the worker that built it."""

import time
from functools import partial

from cost_models import Device
from harness.measure.building import REFERENCE_SECONDS, BuildingMeasurer, Job
from harness.measure.clock import Clock
from harness.measure.retry import retry
from harness.measure.worker.kernels import KernelTimer
from harness.suite import Timeouts
from harness.system.workers import ForkServer, ObjectWorker, Pool, WorkerCrash, WorkerFailure

# Long enough for a worker's idle threads to stop spinning.
_HANDOVER_SECONDS = 0.003


class LocalMeasurer(BuildingMeasurer[KernelTimer]):
    def __init__(self, workers: ForkServer, device: Device, cores: int, timeouts: Timeouts, clock: Clock) -> None:
        self._last_timed: ObjectWorker[KernelTimer] | None = None
        pool = Pool(cores, lambda: ObjectWorker(workers, partial(KernelTimer, device)))
        super().__init__(pool, timeouts, clock)

    def _compile(self, worker: ObjectWorker[KernelTimer], module: str) -> ObjectWorker[KernelTimer]:
        worker.ask(KernelTimer.build, module, timeout=self._timeouts.build)
        return worker

    def _forget(self) -> None:
        for slot in range(self.pool.size):
            try:
                self.pool.worker(slot).ask(KernelTimer.forget)
            except WorkerFailure:
                self.pool.worker(slot)  # It died while idle; its replacement holds nothing.

    def _ready(self, job: Job) -> None:
        if not job.built.alive:
            # Another program took its worker down.
            self._build_one(job, set())

    def _time_program(self, job: Job, best: float, allowed: float) -> tuple[float, int]:
        worker = self._turn_to(job.slot)
        return worker.ask(KernelTimer.time_program, job.module, best, allowed, timeout=self._timeouts.run)

    def time_reference(self) -> float:
        # A program can damage its worker and still return, so a fresh worker gets one more try.
        return retry(lambda: self._turn_to(0).ask(KernelTimer.time_reference, timeout=REFERENCE_SECONDS), WorkerCrash)

    def _turn_to(self, slot: int) -> ObjectWorker[KernelTimer]:
        worker = self.pool.worker(slot)
        if worker is not self._last_timed:
            time.sleep(_HANDOVER_SECONDS)
        self._last_timed = worker
        return worker
