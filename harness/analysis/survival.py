"""Time to target is censored data: a cell that misses only tells us that it would have needed longer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from harness.analysis.cells import CellResult
from harness.analysis.curves import Unit

LEAST_TIME = 1e-6


@dataclass(frozen=True)
class Times:
    """For each cell, when it reached the target, or else when it ended. All are cut off at `horizon`."""

    values: np.ndarray
    reached: np.ndarray
    horizon: float

    @property
    def restricted(self) -> np.ndarray:
        """A miss counts as the horizon. Its own end would reward a model for spending its trials quickly."""
        return np.maximum(np.where(self.reached, self.values, self.horizon), LEAST_TIME)

    def _kaplan_meier(self) -> tuple[np.ndarray, np.ndarray]:
        """The Kaplan-Meier estimate: times, and the share of cells at the target from each on."""
        curve = stats.ecdf(stats.CensoredData.right_censored(self.values, ~self.reached)).cdf
        return curve.quantiles, curve.probabilities

    @property
    def median(self) -> float | None:
        """The Kaplan-Meier median; None where it is not reached."""
        times, shares = self._kaplan_meier()
        half = np.flatnonzero(shares >= 0.5 - 1e-12)
        return float(times[half[0]]) if len(half) else None

    @property
    def restricted_mean(self) -> float:
        """The area under the Kaplan-Meier curve, up to the horizon."""
        times, shares = self._kaplan_meier()
        edges = np.minimum(np.concatenate([[0], times, [self.horizon]]), self.horizon)
        return float(np.diff(edges) @ np.concatenate([[1], 1 - shares]))


def share_at_target(parts: Sequence[Times], end: float) -> tuple[np.ndarray, np.ndarray]:
    """Times from 0 to `end`, and the share of all cells that had reached the target by each.

    Kaplan-Meier would forget a cell that ended early without it, and so could show 100% though some never got there.
    """
    hits = np.sort(np.concatenate([part.values[part.reached] for part in parts]))
    counts = np.append(np.arange(len(hits) + 1), len(hits))
    return np.concatenate([[0], hits, [end]]), counts / sum(len(part.reached) for part in parts)


def spent(cell: CellResult, unit: Unit) -> float:
    return cell.search_seconds if unit == "seconds" else cell.trials


def horizon(cells: Sequence[CellResult], unit: Unit) -> float:
    """The longest search among the cells that are compared."""
    return max((spent(cell, unit) for cell in cells if cell.has_ended), default=0)


def times_to_target(cells: Sequence[CellResult], target_ms: float | None, unit: Unit, limit: float) -> Times:
    values, reached = [], []
    for cell in cells:
        if cell.has_ended:
            hit = cell.reached(target_ms)
            # A failed cell will never get there, so it is no early exit from the estimate.
            missed_at = spent(cell, unit) if cell.is_ok else limit
            values.append(missed_at if hit is None else hit[unit == "trials"])
            reached.append(hit is not None)
    return Times(np.array(values, dtype=float), np.array(reached, dtype=bool), limit)
