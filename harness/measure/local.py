"""Measures on this machine's CPU. A program stays in the memory of the worker that built it."""

import time

from cost_models import Device
from harness.measure.building import REFERENCE_SECONDS, BuildingMeasurer, Job
from harness.measure.clock import Clock
from harness.suite.schema import Timeouts
from harness.workers import ForkServer, Pool, Worker, WorkerCrash, WorkerFailure

_BENCH = "harness.measure.worker.kernels:"
# Long enough for a worker's idle threads to stop spinning.
_HANDOVER_SECONDS = 0.003


class LocalMeasurer(BuildingMeasurer):
    def __init__(
        self, source: ForkServer, device: Device, workers: int, timeouts: Timeouts, clock: Clock | None = None
    ) -> None:
        self._last_timed: Worker | None = None
        pool = Pool(source, workers, lambda worker: worker.call(_BENCH + "start", device))
        super().__init__(pool, device, timeouts, clock or Clock())

    def _compile(self, worker: Worker, module: str) -> Worker:
        worker.call(_BENCH + "build", module, self.device, timeout=self._timeouts.build)
        return worker

    def _forget(self) -> None:
        for slot in range(self.pool.size):
            try:
                self.pool.worker(slot).call(_BENCH + "forget")
            except WorkerFailure:
                self.pool.worker(slot)  # It died while idle; its replacement holds nothing.

    def _ready(self, job: Job) -> None:
        if not job.built.alive:
            # Another program took its worker down.
            self._build_one(job, job.slot, lambda _: True)

    def _time_program(self, job: Job, best: float, allowed: float) -> tuple[float, int]:
        arguments = (job.result.module, best, allowed)
        return self._turn_to(job.slot).call(_BENCH + "time_program", *arguments, timeout=self._timeouts.run)

    def _time_reference(self) -> float:
        try:
            return self._turn_to(0).call(_BENCH + "time_reference", self.device, timeout=REFERENCE_SECONDS)
        except WorkerCrash:
            # A program can damage its worker and still return, so a fresh worker gets one more try.
            return self._turn_to(0).call(_BENCH + "time_reference", self.device, timeout=REFERENCE_SECONDS)

    def _turn_to(self, slot: int) -> Worker:
        worker = self.pool.worker(slot)
        if worker is not self._last_timed:
            time.sleep(_HANDOVER_SECONDS)
        self._last_timed = worker
        return worker
