"""The search of a replay: each round scores a sample of the records that have not been measured yet."""

import numpy as np

from cost_models import Device, Programs, Space, Task
from harness.measure.interface import Stop
from harness.measure.replay import Recording
from harness.search.base import Effort, Score, Search

_LARGEST_BATCH = 1024


class RecordedSpace(Space):
    def __init__(self, task: Task, device: Device, recording: Recording) -> None:
        self.task, self.device, self._recording = task, device, recording
        self.numbers = np.arange(len(task.sketches))
        self.is_open = np.ones(len(recording.vectors), dtype=bool)

    def contains(self, programs: Programs) -> np.ndarray:
        return np.ones(len(programs), dtype=bool)

    def sample(self, count: int, rng: np.random.Generator) -> Programs:
        rows = rng.permutation(np.flatnonzero(self.is_open))[:count]
        return Programs.of(self.task, self.device, self._recording.vectors[rows])

    def close(self, vectors: np.ndarray) -> None:
        self.is_open[[self._recording.rows[vector.tobytes()] for vector in vectors]] = False


class RecordedSearch(Search):
    space: RecordedSpace

    def record(self, considered: np.ndarray, measured: np.ndarray, seconds: np.ndarray) -> None:
        self.space.close(measured)

    def candidates(self, effort: Effort, score: Score, stop: Stop) -> tuple[np.ndarray, np.ndarray]:
        vectors, scores = self.sample(len(self.space.is_open)), np.empty(0)
        while len(batch := vectors[len(scores) :][: effort.next_batch(1, _LARGEST_BATCH)]):
            scores = np.concatenate([scores, score(batch)])
            if stop():
                break
        order = self.best_first(scores)
        return vectors[order], scores[order]
