"""Measuring as a look-up in recorded programs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cost_models import Programs
from harness.digests import digest
from harness.measure.clock import Clock
from harness.measure.interface import Batch, Measurement, Stop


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

    def measure(self, candidates: Programs, count: int, known: set[str], best: float, stop: Stop) -> Batch:
        recording, measurements = self._recordings[candidates.task.key], []
        for index, vector in enumerate(candidates.vectors[:count]):
            if stop():
                break
            row = recording.rows[vector.tobytes()]
            replayed = Measurement(index, int(vector[0]), vector[1:].tolist(), digest(candidates.task.key, row))
            if np.isfinite(recording.seconds[row]):
                replayed.seconds, replayed.timings = float(recording.seconds[row]), 1
            else:
                replayed.error = "it failed when it was recorded"
            replayed.build_seconds, replayed.run_seconds = recording.costs[row].tolist()
            for phase, cost in (("building", replayed.build_seconds), ("measuring", replayed.run_seconds)):
                with self._clock.phase(phase):
                    self._clock.add(cost)
            measurements.append(replayed)
        return Batch(measurements, len(measurements))
