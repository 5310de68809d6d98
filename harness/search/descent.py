"""Coordinate descent on measured times, after Droplet and Ansor-AF-DS. The model orders each point's neighbours."""

import math

import numpy as np
from pydantic import BaseModel, Field

from harness.measure.interface import Stop
from harness.search.base import Effort, Score, Search, unseen

_LARGEST_BATCH = 1024
_BATCHES = 3


class Descent(Search):
    _centre: np.ndarray | None = None
    _centre_seconds = math.inf
    _trials_here = 0
    """The trials since the last move, or since the start of this descent's random trials."""
    _is_starting = True

    class Settings(BaseModel):
        starts: int = Field(8, ge=1)
        """A descent begins at the fastest of so many random programs that the model has picked."""
        patience: int = Field(24, ge=1)
        """After so many trials without a move, the next descent begins."""

    def candidates(self, effort: Effort, score: Score, stop: Stop) -> tuple[np.ndarray, np.ndarray]:
        vectors, scores, seen = self.measured[:0], np.empty(0), set(self.tried)
        waiting = self.measured[:0]
        sources = [] if self._is_starting or self._centre is None else [self._centre]
        while (size := effort.next_batch(_BATCHES, _LARGEST_BATCH)) and not (len(vectors) and stop()):
            # One step from the centre first, then steps from whichever of those the model likes best.
            while len(waiting) < size and sources:
                near = self.space.neighbours(sources.pop(0), self.rng).vectors
                waiting = np.concatenate([waiting, self.rng.permutation(near[unseen(near, seen)])])
            is_near = bool(len(waiting))
            if not is_near:
                waiting = (drawn := self.sample(2 * size))[unseen(drawn, seen, size)]
            batch, waiting = waiting[:size], waiting[size:]
            if not len(batch):
                break
            batch_scores = score(batch)
            vectors, scores = np.concatenate([vectors, batch]), np.concatenate([scores, batch_scores])
            ranked = batch[self.best_first(batch_scores)]
            if is_near:
                sources.extend(ranked)
        order = self.best_first(scores)
        return vectors[order], scores[order]

    def record(self, considered: np.ndarray, measured: np.ndarray, seconds: np.ndarray) -> None:
        super().record(considered, measured, seconds)
        self._trials_here += len(seconds)
        if has_moved := seconds.min(initial=math.inf) < self._centre_seconds:
            self._centre, self._centre_seconds = measured[seconds.argmin()], float(seconds.min())
        if self._is_starting:
            if self._trials_here >= self.settings.starts and self._centre is not None:
                self._is_starting, self._trials_here = False, 0
        elif has_moved:
            self._trials_here = 0
        elif self._trials_here >= self.settings.patience:
            self._centre, self._centre_seconds = None, math.inf
            self._is_starting, self._trials_here = True, 0
