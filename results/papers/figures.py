"""Ratios between models, from the runs in this folder. Above 1 always favours the model that is named first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from harness.analysis.boards import NetworkResults, make_boards
from harness.analysis.cells import CellResult, cell_results
from harness.analysis.comparisons import Comparison, against, ratio_of_logs
from harness.analysis.study import Study, make_study
from harness.analysis.verdicts import Costs, Measure, costs
from harness.jobs.export.exporting import best_programs
from harness.store.outcomes import Trial
from harness.store.reading import StoredGroup, StoredRun, read_run
from harness.suite import LatencyTarget

FOLDER = Path(__file__).parent
LIVE = "../nightly"
Cost = Callable[[NetworkResults, str], np.ndarray]
"""What each of a model's cells cost, where less is better."""


@dataclass(frozen=True)
class Gain:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        digits = 3 if self.low > 0.9 and self.high < 1.1 else 2
        return f"{self.value:.{digits}f} ({self.low:.{digits}f} to {self.high:.{digits}f})"


def gain_of(ours: list[np.ndarray], theirs: list[np.ndarray]) -> Gain:
    """A geometric mean over networks, with a 95% interval; under 5 seeds, with the range."""
    ratio = ratio_of_logs([np.log(cells) for cells in theirs], [np.log(cells) for cells in ours])
    return Gain(ratio.value, *(ratio.interval or ratio.range or (ratio.value, ratio.value)))


@cache
def _run(run: str) -> StoredRun:
    return read_run(FOLDER / run)


@cache
def study(run: str) -> Study:
    return make_study([_run(run)])


@cache
def run_networks(run: str, target: str | None = None) -> list[NetworkResults]:
    """`target` is the model whose final estimate is the latency target."""
    boards, _ = make_boards([_run(run)], LatencyTarget(reference=target) if target else None)
    return [network for board in boards for network in board.networks]


def comparison(run: str, model: str, reference: str) -> Comparison:
    return next(own for own in against(study(run).pairs, reference) if own.model == model)


def whole_curve(run: str, model: str, baseline: str, measure: Measure) -> Gain:
    """The gain that a report's verdict rests on."""
    found = costs([(network.models[model], network.models[baseline]) for network in run_networks(run)], measure)
    assert found
    return gain_in(found)


def gain_in(found: Costs) -> Gain:
    gain = found.gain
    return Gain(*np.exp([gain.value, gain.value - gain.half_width, gain.value + gain.half_width]))


def best_trials(run: StoredRun, group: StoredGroup) -> Iterator[tuple[CellResult, list[Trial]]]:
    """Each cell, with the programs that its network was compiled from."""
    assert group.finish
    for cell in cell_results(run, group):
        yield cell, best_programs(run, group, cell)


def seconds(network: NetworkResults, model: str) -> np.ndarray:
    return network.times(model, "seconds").restricted


def trials(network: NetworkResults, model: str) -> np.ndarray:
    return network.times(model, "trials").restricted


def latency(network: NetworkResults, model: str) -> np.ndarray:
    return np.array(network.outcomes(model))


def whole_search(network: NetworkResults, model: str) -> np.ndarray:
    return np.array(network.search_seconds(model))


def gain(run: str, model: str, baseline: str, cost: Cost) -> Gain:
    """The latency target is the baseline's final estimate."""
    own = run_networks(run, baseline)
    return gain_of([cost(network, model) for network in own], [cost(network, baseline) for network in own])
