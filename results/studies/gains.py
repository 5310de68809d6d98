"""Ratios between models, from the stored runs. Above 1 always favours the model that is named first."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from harness.analysis.boards import NetworkResults, make_boards
from harness.analysis.comparisons import ratio_of_logs
from harness.analysis.verdicts import Costs, Measure, costs
from harness.store.reading import StoredRun, read_run
from harness.suite import LatencyTarget
from results.studies import RESULTS
from results.studies.markdown import with_interval

Cost = Callable[[NetworkResults, str], np.ndarray]
"""What each of a model's cells cost, where less is better."""


@dataclass(frozen=True)
class Gain:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        digits = 3 if self.low > 0.9 and self.high < 1.1 else 2
        return with_interval(self.value, self.low, self.high, digits)


def gain_of(ours: list[np.ndarray], theirs: list[np.ndarray]) -> Gain:
    """A geometric mean over networks, with a 95% interval; under 5 seeds, with the range."""
    ratio = ratio_of_logs([np.log(cells) for cells in theirs], [np.log(cells) for cells in ours])
    return Gain(ratio.value, *(ratio.interval or ratio.range or (ratio.value, ratio.value)))


@cache
def stored_run(run: str) -> StoredRun:
    """`run` is a folder under `results`."""
    return read_run(RESULTS / run)


@cache
def run_networks(run: str, target: str | None = None) -> list[NetworkResults]:
    """`target` is the model whose final estimate is the latency target."""
    boards, _ = make_boards([stored_run(run)], LatencyTarget(reference=target) if target else None)
    return [network for board in boards for network in board.networks]


def whole_curve(run: str, model: str, baseline: str, measure: Measure) -> Gain:
    """The gain that a report's verdict rests on."""
    found = costs([(network.models[model], network.models[baseline]) for network in run_networks(run)], measure)
    assert found
    return gain_in(found)


def gain_in(found: Costs) -> Gain:
    gain = found.gain
    return Gain(*np.exp([gain.value, gain.value - gain.half_width, gain.value + gain.half_width]))


def seconds(network: NetworkResults, model: str) -> np.ndarray:
    return network.times(model, "seconds").restricted


def trials(network: NetworkResults, model: str) -> np.ndarray:
    return network.times(model, "trials").restricted


def latency(network: NetworkResults, model: str) -> np.ndarray:
    return np.array(network.outcomes(model))


def kernel_sums(network: NetworkResults, model: str) -> np.ndarray:
    return np.array([cell.curve.final_ms for cell in network.finished(model)])


def whole_search(network: NetworkResults, model: str) -> np.ndarray:
    return np.array(network.search_seconds(model))


def gain(run: str, model: str, baseline: str, cost: Cost) -> Gain:
    """The latency target is the baseline's final estimate."""
    networks = run_networks(run, baseline)
    return gain_of([cost(network, model) for network in networks], [cost(network, baseline) for network in networks])
