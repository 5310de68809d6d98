"""Evolutionary search over the decision vectors of one task."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cost_models.programs.space import Space
from cost_models.programs.task import Task
from harness.suite.schema import SearchSpec

Score = Callable[[np.ndarray], np.ndarray]
"""From genomes to scores. A genome is a row: the sketch's number, then the decisions."""

# TVM scores a first population and four generations.
_GENERATIONS = 5
_LARGEST_POPULATION = 1024
_MEASURED_SHARE = 0.5
_PARENT_SHARE = 0.25
_SECOND_MUTATION = 0.4
# Spare candidates stand in for those that turn out to be repeats, or that TVM rejects.
_RESERVE = 4
_LEAST_DIFFERENCE = 3


@dataclass(frozen=True)
class Proposal:
    """Candidates in the order to try them. Those drawn at random have a NaN score."""

    genomes: np.ndarray
    scores: np.ndarray


class Evolution:
    def __init__(self, task: Task, settings: SearchSpec, rng: np.random.Generator) -> None:
        self._space, self._settings, self._rng = Space(task), settings, rng
        self._tried: set[bytes] = set()
        self._measured = np.empty((0, 1 + task.width), dtype=np.int64)
        self._seconds = np.empty(0)

    def propose(self, trials: int, score: Score, stop: Callable[[], bool]) -> Proposal:
        seen = set(self._tried)
        genomes, scores = self._evolve(trials, score, seen, stop)
        order = _varied_first(genomes, scores, trials)[: _RESERVE * trials]
        genomes, scores = genomes[order], scores[order]
        random = self._unseen(self._sample(_RESERVE * trials), self._tried | {g.tobytes() for g in genomes})
        explorers = min(self._rng.binomial(trials, self._settings.exploration), len(random))
        unscored = np.full(len(random), np.nan)
        return Proposal(
            np.concatenate([random[:explorers], genomes, random[explorers:]]),
            np.concatenate([unscored[:explorers], scores, unscored[explorers:]]),
        )

    def record(self, considered: np.ndarray, measured: np.ndarray, seconds: np.ndarray) -> None:
        self._tried.update(genome.tobytes() for genome in (*considered, *measured))
        valid = np.isfinite(seconds)
        self._measured = np.concatenate([self._measured, measured[valid]])
        self._seconds = np.concatenate([self._seconds, seconds[valid]])

    def _evolve(
        self, trials: int, score: Score, seen: set[bytes], stop: Callable[[], bool]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best candidates found with one round's effort."""
        genomes, scores = self._measured[:0], np.empty(0)
        effort = _Effort(self._settings, trials)
        while (size := effort.next_population()) and not (len(genomes) and stop()):
            # Twice as many as needed, since a repeat is dropped before it costs a prediction.
            if len(genomes):
                bred = self._offspring(genomes[: max(int(size * _PARENT_SHARE), 2)], 2 * size)
            else:
                bred = self._first_population(2 * size)
            fresh = self._unseen(bred, seen, size)
            if not len(fresh):
                break
            genomes, scores = np.concatenate([genomes, fresh]), np.concatenate([scores, score(fresh)])
            effort.spend(len(fresh))
            # Only the order of scores is used, so their scale and sign do not matter. Ties fall at random.
            best = np.lexsort((self._rng.random(len(scores)), -scores))[: 2 * _LARGEST_POPULATION]
            genomes, scores = genomes[best], scores[best]
        return genomes, scores

    def _first_population(self, size: int) -> np.ndarray:
        genomes = self._sample(size)
        if len(self._measured):
            inherits = self._rng.random(size) < _MEASURED_SHARE
            genomes[inherits] = self._offspring(self._measured[np.argsort(self._seconds)[:16]], int(inherits.sum()))
        return genomes

    def _offspring(self, ranked: np.ndarray, size: int) -> np.ndarray:
        children = self._mutate(ranked[(len(ranked) * self._rng.random(size) ** 2).astype(int)])
        again = self._rng.random(size) < _SECOND_MUTATION
        children[again] = self._mutate(children[again])
        return children

    def _sample(self, size: int) -> np.ndarray:
        return np.column_stack(self._space.sample(size, self._rng))

    def _mutate(self, genomes: np.ndarray) -> np.ndarray:
        return np.column_stack(self._space.mutate(genomes[:, 0], genomes[:, 1:], self._rng))

    @staticmethod
    def _unseen(genomes: np.ndarray, seen: set[bytes], most: int | None = None) -> np.ndarray:
        kept: list[int] = []
        for index, genome in enumerate(genomes):
            if len(kept) == most:
                break
            if (key := genome.tobytes()) not in seen:
                seen.add(key)
                kept.append(index)
        return genomes[kept]


class _Effort:
    """One round's allowance, in candidates or in seconds."""

    def __init__(self, settings: SearchSpec, trials: int) -> None:
        self._trials, self._scored, self._started = trials, 0, time.perf_counter()
        self._candidates = (settings.candidates_per_trial or 0) * trials
        self._seconds = (settings.seconds_per_trial or 0) * trials

    def spend(self, candidates: int) -> None:
        self._scored += candidates

    def next_population(self) -> int:
        total = self._candidates
        if self._seconds and not self._scored:
            return 2 * self._trials
        if self._seconds:
            # What the model can afford is projected from its speed so far.
            total = int(self._scored * self._seconds / (time.perf_counter() - self._started))
        size = min(max(total // _GENERATIONS, self._trials), _LARGEST_POPULATION)
        return max(min(size, total - self._scored), 0)


def _varied_first(genomes: np.ndarray, scores: np.ndarray, trials: int) -> np.ndarray:
    """Indices, best first, but with near-copies of an earlier pick moved back: they would teach little."""
    picked: list[int] = []
    eligible = np.ones(len(scores), dtype=bool)
    while eligible.any() and len(picked) < trials:
        picked.append(int(eligible.argmax()))
        eligible &= (genomes != genomes[picked[-1]]).sum(axis=1) >= _LEAST_DIFFERENCE
    return np.concatenate([picked, np.delete(np.arange(len(scores)), picked)]).astype(int)
