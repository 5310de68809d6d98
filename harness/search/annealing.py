"""AutoTVM's search: parallel chains of simulated annealing, which carry on from round to round."""

import math

import numpy as np
from pydantic import BaseModel, Field

from harness.measure.interface import Stop
from harness.search.base import Effort, Score, Search, unseen

# AutoTVM runs 128 chains for 500 steps. A smaller effort gets fewer chains, so that each still takes some steps.
_MOST_CHAINS = 128
_LEAST_STEPS = 20
_IDLE_STEPS = 50


class Annealing(Search):
    _chains: np.ndarray | None = None

    class Settings(BaseModel):
        diversity: float | None = Field(None, ge=1, le=64)
        """Choose a round from this many times as many candidates, to cover the most knob values."""

    def candidates(self, effort: Effort, score: Score, stop: Stop) -> tuple[np.ndarray, np.ndarray]:
        known: dict[bytes, float] = {}
        seen: set[bytes] = set()

        def scores_of(vectors: np.ndarray) -> np.ndarray:
            """A candidate that the allowance no longer covers scores lowest."""
            fresh = vectors[unseen(vectors, seen, effort.next_batch(1, _MOST_CHAINS))]
            if len(fresh):
                known.update(zip((vector.tobytes() for vector in fresh), score(fresh).tolist(), strict=True))
            return np.array([known.get(vector.tobytes(), -math.inf) for vector in vectors])

        count = effort.next_batch(_LEAST_STEPS, _MOST_CHAINS)
        chains = np.concatenate([self.measured[:0] if self._chains is None else self._chains, self.sample(count)])
        chains = chains[:count]
        current, idle = scores_of(chains), 0
        # AutoTVM's temperature suits scores between 0 and 1. Here they have any scale, so their spread is the unit.
        unit = _spread(current)
        while effort.next_batch(1, _MOST_CHAINS) and idle < _IDLE_STEPS and not stop():
            scored_before = effort.scored
            neighbours = self.mutate(chains)
            temperature = unit * max(1 - effort.scored / (effort.total or 1), 0)
            proposed = scores_of(neighbours)
            accepted = proposed >= current + temperature * np.log1p(-self.rng.random(count))
            chains[accepted], current[accepted] = neighbours[accepted], proposed[accepted]
            idle = 0 if effort.scored > scored_before else idle + 1
        self._chains = chains
        untried = [key for key in known if key not in self.tried]
        vectors = np.frombuffer(b"".join(untried), dtype=np.int64).reshape(-1, chains.shape[1])
        scores = np.array([known[key] for key in untried])
        order = self.best_first(scores)
        if self.settings.diversity:
            shortlist = math.ceil(self.settings.diversity * effort.trials)
            order[:shortlist] = order[:shortlist][widest_cover_first(vectors[order[:shortlist]], effort.trials)]
        return vectors[order], scores[order]


def _spread(scores: np.ndarray) -> float:
    """The range between the quartiles, so that the very low score of a rejected program does not count."""
    finite = scores[np.isfinite(scores)]
    return float(np.ptp(np.quantile(finite, [0.25, 0.75]))) if len(finite) else 0.0


def widest_cover_first(vectors: np.ndarray, count: int) -> np.ndarray:
    """Indices, starting with `count` that greedily cover the most knob values. Ties go to the earlier vector."""
    picked: list[int] = []
    uncovered = np.ones(vectors.shape, dtype=bool)
    for _ in range(min(count, len(vectors))):
        gains = uncovered.sum(axis=1)
        gains[picked] = -1
        picked.append(int(gains.argmax()))
        uncovered &= vectors != vectors[picked[-1]]
    return np.concatenate([picked, np.delete(np.arange(len(vectors)), picked)]).astype(int)
