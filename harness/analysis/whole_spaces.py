"""The score of Willemsen et al. (2024) for a search of a space that was measured whole.

At each time it is how far a search has come from random search's expected result towards the optimum.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness.analysis.boards import NetworkResults
from harness.analysis.curves import Curve
from harness.analysis.inference import SEEDS_FOR_INTERVAL, student_half_width
from harness.store.manifest import WholeSpace

_WINDOW = (0.5, 0.96)
_POINTS = 1000
_KEPT_PLACES = 200


def expected_place(valid: int, draws: np.ndarray) -> np.ndarray:
    """The expected place of the best of so many random draws, where the optimum's is 0."""
    return valid - 1 - np.minimum(valid - 1, np.round(draws * (valid + 1) / (draws + 1))).astype(int)


def draws_to_cover(best_first: np.ndarray, share: float) -> int:
    """How many random draws it takes to cover this share of the way from the median to the optimum."""
    target = best_first[0] + (1 - share) * (np.median(best_first) - best_first[0])
    slower = int((best_first > target).sum())
    return math.ceil(slower / (len(best_first) + 1 - slower))


def describe_space(seconds: np.ndarray, costs: np.ndarray) -> WholeSpace:
    """A failure's seconds are infinite."""
    is_valid = np.isfinite(seconds)
    best_first = np.sort(seconds[is_valid])
    places = np.unique(np.geomspace(1, len(best_first), _KEPT_PLACES).round().astype(int)) - 1
    start, end = (draws_to_cover(best_first, share) * float(np.median(costs[is_valid])) for share in _WINDOW)
    return WholeSpace(
        places=places.tolist(),
        ms=(1e3 * best_first[places]).tolist(),
        draw_seconds=float(costs[is_valid].mean() + costs[~is_valid].sum() / len(costs)),
        window_seconds=(start, end),
    )


@dataclass(frozen=True)
class SpaceScore:
    board: str
    network: str
    model: str
    score: float
    """0 is random search, and 1 is the optimum throughout."""
    interval: tuple[float, float] | None
    covered: float
    """The share of the method's window that the searches lasted. Under 1, the score is for that part alone."""


def _score(space: WholeSpace, times: np.ndarray, found_ms: Sequence[np.ndarray]) -> np.ndarray:
    """The score of all seeds, then without each one. As for the baseline, it is places that are averaged."""
    draws = np.maximum(np.round(times / space.draw_seconds), 1)
    baseline = np.interp(expected_place(space.places[-1] + 1, draws), space.places, space.ms)
    places = np.array([np.interp(ms, space.ms, space.places) for ms in found_ms])
    without_each = (places.sum(axis=0) - places) / max(len(places) - 1, 1)
    found = np.interp(np.vstack([places.mean(axis=0), without_each]), space.places, space.ms)
    has_room = baseline > space.ms[0]
    return (baseline - found)[:, has_room] @ (1 / (baseline - space.ms[0])[has_room]) / (has_room.sum() or np.nan)


def _best_at(curve: Curve, times: np.ndarray) -> np.ndarray:
    """The baseline has at least one draw at any time, and so has a search."""
    return curve.ms_at(np.maximum(times, min(curve.seconds, default=0)), "seconds")


def _jackknife(value: float, without_each: list[float]) -> tuple[float, float]:
    """With a few seeds, a bootstrap's interval would be too narrow."""
    freedom = len(without_each) - 1
    reach = float(student_half_width(np.std(without_each) * math.sqrt(freedom), freedom))
    return value - reach, min(value + reach, 1)


def _network_scores(network: NetworkResults) -> Iterator[SpaceScore]:
    if not (space := network.group.replay and network.group.replay.whole_space):
        return
    start, end = space.window_seconds
    last = min([end, *(statistics.median(network.search_seconds(model)) for model in network.ranked)])
    if last <= start or not space.draw_seconds:
        return
    times = np.linspace(start, last, _POINTS)
    for model in network.ranked:
        cells = [cell for cell in network.models[model] if cell.has_ended]
        value, *without_each = _score(space, times, [_best_at(cell.curve, times) for cell in cells]).tolist()
        interval = _jackknife(value, without_each) if len(cells) >= SEEDS_FOR_INTERVAL else None
        yield SpaceScore(network.board, network.title, model, value, interval, (last - start) / (end - start))


def space_scores(networks: Sequence[NetworkResults]) -> list[SpaceScore]:
    return [found for network in networks for found in _network_scores(network) if math.isfinite(found.score)]
