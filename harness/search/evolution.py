"""Evolutionary search over the decision vectors of one task."""

import numpy as np

from cost_models.programs.tiles import make_tiles
from harness.measure.interface import Stop
from harness.search.base import Effort, Score, Search, unseen

# TVM scores a first population and four generations.
_GENERATIONS = 5
_LARGEST_POPULATION = 1024
_MEASURED_SHARE = 0.5
_PARENT_SHARE = 0.25
_SECOND_MUTATION = 0.4
_LEAST_DIFFERENCE = 3
# Programs with one innermost tile are a family. They run alike, and a search left alone never leaves a good one.
_FAMILIES_AMONG_PARENTS = 8
_NEWCOMER_SHARE = 0.25
_FAMILIAR_TRIALS = 3


class Evolution(Search):
    """Only the order of scores is used, so their scale and sign do not matter."""

    def candidates(self, effort: Effort, score: Score, stop: Stop) -> tuple[np.ndarray, np.ndarray]:
        vectors, scores, seen = self.measured[:0], np.empty(0), set(self.tried)
        while (size := effort.next_batch(_GENERATIONS, _LARGEST_POPULATION)) and not (len(vectors) and stop()):
            # Twice as many as needed, since a repeat is dropped before it costs a prediction.
            if len(vectors):
                bred = self._offspring(self._parents(vectors, max(int(size * _PARENT_SHARE), 2)), 2 * size)
            else:
                bred = self._first_population(2 * size)
            fresh = bred[unseen(bred, seen, size)]
            if not len(fresh):
                break
            vectors, scores = np.concatenate([vectors, fresh]), np.concatenate([scores, score(fresh)])
            best = self.best_first(scores)[: 2 * _LARGEST_POPULATION]
            vectors, scores = vectors[best], scores[best]
        order = _varied_first(vectors, scores, effort.trials)
        order = order[self._with_newcomers(vectors[order], effort.trials)]
        return vectors[order], scores[order]

    def _families(self, vectors: np.ndarray) -> np.ndarray:
        innermost = make_tiles(self.task, vectors[:, 0], vectors[:, 1:]).factors[:, -1]
        return np.unique(innermost, axis=0, return_inverse=True)[1].reshape(-1)

    def _parents(self, ranked: np.ndarray, count: int) -> np.ndarray:
        crowded = _places_within(self._families(ranked)) >= max(count // _FAMILIES_AMONG_PARENTS, 2)
        return ranked[np.argsort(crowded, kind="stable")[:count]]

    def _with_newcomers(self, ranked: np.ndarray, trials: int) -> np.ndarray:
        """Indices that give part of the round to the best candidates of families that have hardly been measured."""
        measured, families = np.split(self._families(np.concatenate([self.measured, ranked])), [len(self.measured)])
        is_new = np.bincount(measured, minlength=families.max(initial=0) + 1)[families] < _FAMILIAR_TRIALS
        newcomers = np.flatnonzero(is_new & (_places_within(families) == 0))[: int(trials * _NEWCOMER_SHARE)]
        others = np.delete(np.arange(len(ranked)), newcomers)
        # With room left for the random programs, which go first.
        lead = max(trials - 2 * len(newcomers), 0)
        return np.concatenate([np.sort(np.concatenate([others[:lead], newcomers])), others[lead:]])

    def _first_population(self, size: int) -> np.ndarray:
        vectors = self.sample(size)
        if len(self.measured):
            inherits = self.rng.random(size) < _MEASURED_SHARE
            vectors[inherits] = self._offspring(self.measured[np.argsort(self.seconds)[:16]], int(inherits.sum()))
        return vectors

    def _offspring(self, ranked: np.ndarray, size: int) -> np.ndarray:
        children = self.mutate(ranked[(len(ranked) * self.rng.random(size) ** 2).astype(int)])
        again = self.rng.random(size) < _SECOND_MUTATION
        children[again] = self.mutate(children[again])
        return children


def _places_within(groups: np.ndarray) -> np.ndarray:
    """For each entry, how many of its group come before it."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups), dtype=np.int64)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places


def _varied_first(vectors: np.ndarray, scores: np.ndarray, trials: int) -> np.ndarray:
    """Indices, best first, but with near-copies of an earlier pick moved back: they would teach little."""
    picked: list[int] = []
    eligible = np.ones(len(scores), dtype=bool)
    while eligible.any() and len(picked) < trials:
        picked.append(int(eligible.argmax()))
        eligible &= (vectors != vectors[picked[-1]]).sum(axis=1) >= _LEAST_DIFFERENCE
    return np.concatenate([picked, np.delete(np.arange(len(scores)), picked)]).astype(int)
