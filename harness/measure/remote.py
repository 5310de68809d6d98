"""Measures on a device behind TVM's RPC, or on this machine's GPU. Programs are built here, into files."""

import math
import shutil
import tempfile
from pathlib import Path

from cost_models import Device
from harness.measure.building import COMPILING, REFERENCE_SECONDS, BuildingMeasurer, Job
from harness.measure.clock import Clock
from harness.measure.link import Link
from harness.measure.local import LocalMeasurer
from harness.measure.worker.session import KernelFile, Route
from harness.suite.schema import Timeouts
from harness.suite.targets import RpcSpec
from harness.workers import ForkServer, Pool, Worker, WorkerFailure

# A hung kernel holds the device until its session expires, and each new session costs about a second.
_LEASE_SECONDS = 60


def tracker_of(rpc: RpcSpec | None) -> tuple[str, int, str] | None:
    return (rpc.host, rpc.port, rpc.key) if rpc else None


def make_link(source: ForkServer, device: Device, rpc: RpcSpec | None, timeouts: Timeouts, clock: Clock) -> Link:
    route = Route(tracker_of(rpc), device.is_gpu)
    if rpc and not device.is_gpu:
        folder = Path(tempfile.mkdtemp(dir=source.scratch))
        probe = source.call(COMPILING + "write_probe", device.target, folder, rpc.linker)
        route = Route(route.tracker, False, device.threads, probe)
    return Link(source, route, timeouts.device, _LEASE_SECONDS, clock)


class RemoteMeasurer(BuildingMeasurer):
    def __init__(
        self, source: ForkServer, device: Device, rpc: RpcSpec | None, workers: int, timeouts: Timeouts, clock: Clock
    ) -> None:
        self._folder, self._linker = Path(tempfile.mkdtemp(dir=source.scratch)), rpc and rpc.linker
        self._link = make_link(source, device, rpc, timeouts, clock)
        self._reference = source.call(COMPILING + "write_reference", device, self._folder, self._linker)
        self._prepared: set[Path] = set()
        super().__init__(Pool(source, workers), device, timeouts, clock)

    def __exit__(self, *details: object) -> None:
        self._link.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        super().__exit__(*details)

    def _compile(self, worker: Worker, module: str) -> KernelFile:
        arguments = (module, self.device, self._folder / "batch", self._linker)
        return worker.call(COMPILING + "ship_replayed", *arguments, timeout=self._timeouts.build)

    def _forget(self) -> None:
        shutil.rmtree(self._folder / "batch", ignore_errors=True)
        self._prepared.clear()

    def _ready(self, job: Job) -> None:
        """Linking, and on a GPU compiling, happen on the device, and count as building."""
        if job.built.path in self._prepared:
            return
        started = self._clock.busy_seconds
        try:
            with self._clock.phase("building"):
                self._link.call("prepare", job.built, timeout=self._timeouts.build + self._timeouts.run)
            self._prepared.add(job.built.path)
        except WorkerFailure as failure:
            job.result.error = f"load: {failure}"
        job.result.build_seconds += self._clock.busy_seconds - started

    def _time_program(self, job: Job, best: float, allowed: float) -> tuple[float, int]:
        return self._link.call("time_kernel", job.built, best, allowed, timeout=self._timeouts.run)

    def _time_reference(self) -> float:
        return self._link.call("time_kernel", self._reference, math.inf, math.inf, timeout=REFERENCE_SECONDS)[0]


def live_measurer(
    source: ForkServer, device: Device, rpc: RpcSpec | None, workers: int, timeouts: Timeouts, clock: Clock
) -> BuildingMeasurer:
    if rpc or device.is_gpu:
        return RemoteMeasurer(source, device, rpc, workers, timeouts, clock)
    return LocalMeasurer(source, device, workers, timeouts, clock)
