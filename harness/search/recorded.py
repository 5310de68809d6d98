"""The search of a replay: each round scores a sample of the records that have not been measured yet."""

from collections.abc import Callable

import numpy as np

from cost_models import Task
from harness.measure.replay import Recording
from harness.search.base import Effort, Now, Score, Search
from harness.suite.schema import SearchSpec

_LARGEST_BATCH = 1024


class Recorded(Search):
    def __init__(
        self, task: Task, settings: SearchSpec, rng: np.random.Generator, now: Now, recording: Recording
    ) -> None:
        super().__init__(task, settings, rng, now)
        self._recording = recording
        self._is_open = np.ones(len(recording.vectors), dtype=bool)

    def record(self, considered: np.ndarray, measured: np.ndarray, seconds: np.ndarray) -> None:
        self._is_open[[self._recording.rows[vector.tobytes()] for vector in measured]] = False

    def _sample(self, size: int) -> np.ndarray:
        return self._recording.vectors[self._rng.permutation(np.flatnonzero(self._is_open))[:size]]

    def _search(self, effort: Effort, score: Score, stop: Callable[[], bool]) -> tuple[np.ndarray, np.ndarray]:
        vectors, scores = self._sample(len(self._is_open)), np.empty(0)
        while len(batch := vectors[len(scores) :][: effort.next_batch(1, _LARGEST_BATCH)]):
            scores = np.concatenate([scores, score(batch)])
            effort.scored = len(scores)
            if stop():
                break
        order = self._best_first(scores)
        return vectors[order], scores[order]
