"""What every search of one task shares: its effort, its random exploring, and what it has tried."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cost_models.programs.task import Task
from cost_models.spaces.space import Space
from harness.suite.schema import SearchSpec

Score = Callable[[np.ndarray], np.ndarray]
"""From vectors to scores. A vector is a row: the sketch's number, then the decisions."""
Now = Callable[[], float]
"""The search clock's seconds."""

# Spare candidates stand in for those that turn out to be repeats, or that TVM rejects.
RESERVE = 4
# TVM also offers 512 steps. On a CPU those take several times as long to compile, and only short reductions gain.
_MOST_UNROLLING = {"conv": 64, "dense": 64}


@dataclass(frozen=True)
class Proposal:
    """Candidates in the order to try them. Those drawn at random have a NaN score."""

    vectors: np.ndarray
    scores: np.ndarray


class Effort:
    """One round's allowance, in candidates or in seconds."""

    def __init__(self, settings: SearchSpec, trials: int, now: Now) -> None:
        self.trials, self.scored, self._now, self._started = trials, 0, now, now()
        self._candidates = (settings.candidates_per_trial or 0) * trials
        self._seconds = (settings.seconds_per_trial or 0) * trials

    @property
    def total(self) -> int | None:
        """The candidates of the whole round. Under seconds it is projected from the model's speed, once known."""
        if not self._seconds:
            return self._candidates
        return int(self.scored * self._seconds / (self._now() - self._started)) if self.scored else None

    def next_batch(self, steps: int, largest: int) -> int:
        """How many candidates to score now, if the round should take about `steps` batches."""
        if (total := self.total) is None:
            return min(2 * self.trials, largest)
        return max(min(max(total // steps, self.trials), largest, total - self.scored), 0)


class Search(ABC):
    def __init__(self, task: Task, settings: SearchSpec, rng: np.random.Generator, now: Now) -> None:
        self._space = Space(task, math.inf if task.limits else _MOST_UNROLLING.get(task.kind, math.inf))
        self._settings, self._rng, self._now = settings, rng, now
        self._tried: set[bytes] = set()
        self._measured = np.empty((0, 1 + task.width), dtype=np.int64)
        self._seconds = np.empty(0)

    def propose(self, trials: int, score: Score, stop: Callable[[], bool]) -> Proposal:
        vectors, scores = self._search(Effort(self._settings, trials, self._now), score, stop)
        vectors, scores = vectors[: RESERVE * trials], scores[: RESERVE * trials]
        random = self._unseen(self._sample(RESERVE * trials), self._tried | {g.tobytes() for g in vectors})
        explorers = min(self._rng.binomial(trials, self._settings.exploration), len(random))
        unscored = np.full(len(random), np.nan)
        return Proposal(
            np.concatenate([random[:explorers], vectors, random[explorers:]]),
            np.concatenate([unscored[:explorers], scores, unscored[explorers:]]),
        )

    def record(self, considered: np.ndarray, measured: np.ndarray, seconds: np.ndarray) -> None:
        self._tried.update(vector.tobytes() for vector in (*considered, *measured))
        valid = np.isfinite(seconds)
        self._measured = np.concatenate([self._measured, measured[valid]])
        self._seconds = np.concatenate([self._seconds, seconds[valid]])

    @abstractmethod
    def _search(self, effort: Effort, score: Score, stop: Callable[[], bool]) -> tuple[np.ndarray, np.ndarray]:
        """Untried candidates and their scores, in the order to try them."""

    def _best_first(self, scores: np.ndarray) -> np.ndarray:
        """Ties fall at random."""
        return np.lexsort((self._rng.random(len(scores)), -scores))

    def _sample(self, size: int) -> np.ndarray:
        return np.column_stack(self._space.sample(size, self._rng))

    def _mutate(self, vectors: np.ndarray) -> np.ndarray:
        return np.column_stack(self._space.mutate(vectors[:, 0], vectors[:, 1:], self._rng))

    @staticmethod
    def _unseen(vectors: np.ndarray, seen: set[bytes], most: int | None = None) -> np.ndarray:
        kept: list[int] = []
        for index, vector in enumerate(vectors):
            if len(kept) == most:
                break
            if (key := vector.tobytes()) not in seen:
                seen.add(key)
                kept.append(index)
        return vectors[kept]
