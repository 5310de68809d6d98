"""A worker's side of measuring on its own CPU: it keeps the programs it has built, and times them when asked."""

import math
import os
from functools import cached_property

from cost_models.programs.task import Device
from harness.measure import timing
from harness.measure.worker.compiling import Builder, Kernel, reference_kernel
from harness.measure.worker.surroundings import Surroundings
from harness.system.threads import use_threads
from harness.system.topology import pinned


class KernelTimer(Builder):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        os.environ["TVM_THREAD_POOL_SPIN_COUNT"] = str(timing.SPIN_COUNT)
        self._cpus = use_threads(device.threads)
        self._kernels: dict[str, Kernel] = {}
        self._surroundings = Surroundings(device)

    def build(self, key: str) -> None:
        """Build the module that was scheduled last."""
        self._kernels[key] = self.compile()
        # Machine code is made on the first fetch, which must not fall into a timing.
        self._kernels[key].library.get_function("main")

    def forget(self) -> None:
        self._kernels.clear()

    def time_program(self, key: str, best: float, allowed: float) -> tuple[float, int]:
        return self.time_kernel(self._kernels[key], best, allowed)

    def time_reference(self) -> float:
        return self.time_kernel(self._reference)[0]

    def time_kernel(self, kernel: Kernel, best: float = math.inf, allowed: float = math.inf) -> tuple[float, int]:
        sample = self._surroundings.sampler(kernel)
        with pinned(self._cpus[:1]):
            return timing.median_seconds(sample, timing.KERNEL, best, allowed)

    @cached_property
    def _reference(self) -> Kernel:
        return reference_kernel(self.device)
