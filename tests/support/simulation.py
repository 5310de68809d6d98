"""Verdicts on resampled and on simulated cells, through the same functions as a report's."""

from collections import Counter
from dataclasses import replace

import numpy as np

from harness.analysis.cells import CellResult
from harness.analysis.curves import Curve
from harness.analysis.verdicts import MARGINS, costs
from harness.store.manifest import Cell

_PLAN = Cell(key="", group="", model="", seed=0, weights=None, inputs={})
_TRIALS = np.arange(8, 257, 8)


def simulated_cell(rng, slowness=1.0, spread=0.3):
    """A search of 256 trials whose regret falls as one over its trials, at a log-normal pace; a trial takes 0.1 s."""
    ms = 1 + 16 * slowness * rng.lognormal(0, spread) / _TRIALS
    curve = Curve(0.1 * _TRIALS, _TRIALS, ms, ms[-1:])
    return CellResult(
        "", _PLAN, "", "ok", None, 256, 25.6, {}, curve, ms[-1] * rng.lognormal(0, 0.02), False, 0, 0, None
    )


def numbered(cells):
    """As seeds 0, 1 and so on, which makes both of a verdict's tests apply."""
    return [replace(cell, plan=_PLAN.model_copy(update={"seed": seed})) for seed, cell in enumerate(cells)]


def verdict_shares(comparisons, measures=tuple(MARGINS)):
    """The share of each verdict on each measure. A comparison holds our cells and theirs for each network."""
    counts = {measure: Counter() for measure in measures}
    for networks in comparisons:
        sides = [(numbered(ours), numbered(theirs)) for ours, theirs in networks]
        for measure in measures:
            counts[measure][costs(sides, measure).gain.verdict(MARGINS[measure])] += 1
    return {measure: Counter({v: n / count.total() for v, n in count.items()}) for measure, count in counts.items()}


def decided(shares):
    return {measure: round(share["better"] + share["worse"], 3) for measure, share in shares.items()}


def simulations(ratio, spread=0.3, seeds=5, networks=1, count=1000):
    """Comparisons in which their model needs `ratio` times as many trials as ours for any latency."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        yield [
            [[simulated_cell(rng, slowness, spread) for _ in range(seeds)] for slowness in (1, ratio)]
            for _ in range(networks)
        ]


def against_itself(board, seeds, count=1000):
    """Each model in turn, under two sets of its seeds. They are disjoint if it has enough, or else drawn freely."""
    rng = np.random.default_rng(0)
    for index in range(count):
        networks = [network.models[board.ranked[index % len(board.ranked)]] for network in board.networks]
        draws = [rng.choice(len(cells), (2, seeds), replace=len(cells) < 2 * seeds) for cells in networks]
        yield [[[cells[i] for i in side] for side in draw] for cells, draw in zip(networks, draws, strict=True)]
