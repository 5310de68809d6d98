"""A worker's side of timing a whole network."""

import resource
import time
from collections.abc import Callable

import numpy as np

from harness.compiler.signatures import Arrays
from harness.measure import timing
from harness.runtimes.base import Runtime
from harness.runtimes.tvm_library import TvmLibrary
from harness.system.threads import free_cpus
from harness.system.topology import pin, pinned, this_topology

_MOST_SETTLING_SECONDS = 0.5
_FEW_PAGE_FAULTS = 16


def settle(call: Callable[[], object], seconds_a_call: float) -> None:
    """Calls until the heap stops growing. PyTorch's grows for dozens of calls, which are up to twice as slow."""
    stop_at = time.monotonic() + _MOST_SETTLING_SECONDS - seconds_a_call
    while time.monotonic() < stop_at:
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        call()
        if resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < _FEW_PAGE_FAULTS:
            return


class LoadedNetwork:
    def __init__(self, create: Callable[[], Runtime]) -> None:
        self._runtime = create()
        # Every runtime gets the same CPUs.
        pin(this_topology().order[: self._runtime.threads])
        self._call = self._runtime.load()

    def first_call(self) -> tuple[list[np.ndarray], float]:
        """The outputs of the call, and its seconds."""
        results = []
        (seconds,) = timing.sampler_of(lambda: results.append(self._call()))(1, 1)
        # The next call may write into the same buffers.
        outputs = [np.array(array) for array in self._runtime.outputs(results.pop())]
        settle(self._call, seconds)
        return outputs, seconds

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        assert isinstance(self._runtime, TvmLibrary)
        return self._runtime.run(inputs)

    def turn(self) -> float:
        with pinned(free_cpus()):
            return timing.median_seconds(timing.sampler_of(self._call), timing.NETWORK)[0]
