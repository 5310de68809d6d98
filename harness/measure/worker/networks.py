"""A worker's side of timing a whole network."""

from collections.abc import Callable

import numpy as np

from harness.measure import timing
from harness.runtimes.base import Runtime
from harness.threads import own_core


class LoadedNetwork:
    def __init__(self, create: Callable[[], Runtime]) -> None:
        self._runtime = create()
        self._call = self._runtime.load()

    def first_call(self) -> tuple[list[np.ndarray], float]:
        """Its outputs, and how long it took."""
        results = []
        (seconds,) = timing.sampler_of(lambda: results.append(self._call()))(1, 1)
        return self._runtime.outputs(results[0]), seconds

    def turn(self) -> float:
        with own_core():
            return timing.median_seconds(timing.sampler_of(self._call), timing.NETWORK)[0]
