"""Measuring as a look-up in recorded programs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cost_models import Programs
from harness.digests import digest
from harness.measure.clock import Clock
from harness.measure.interface import Batch, Measurement


@dataclass(frozen=True)
class Recording:
    """The programs of one task, as `TaskRecords` has them."""

    vectors: np.ndarray
    seconds: np.ndarray
    costs: np.ndarray

    @cached_property
    def rows(self) -> dict[bytes, int]:
        return {vector.tobytes(): row for row, vector in enumerate(self.vectors)}


class ReplayMeasurer:
    def __init__(self, recordings: Mapping[str, Recording], clock: Clock) -> None:
        self._recordings, self._clock = recordings, clock

    def measure(
        self, candidates: Programs, count: int, known: set[str], best: float, stop: Callable[[], bool]
    ) -> Batch:
        recording, results = self._recordings[candidates.task.key], []
        for index, vector in enumerate(candidates.vectors[:count]):
            if stop():
                break
            row = recording.rows[vector.tobytes()]
            seconds, (building, running) = float(recording.seconds[row]), recording.costs[row].tolist()
            for phase, cost in (("building", building), ("measuring", running)):
                with self._clock.phase(phase):
                    self._clock.add(cost)
            result = Measurement(
                index, vector[1:], digest(candidates.task.key, row), seconds, 1, None, building, running
            )
            if not np.isfinite(seconds):
                result.seconds, result.timings, result.error = None, 0, "it failed when it was recorded"
            results.append(result)
        return Batch(results, len(results), disturbed=False)
