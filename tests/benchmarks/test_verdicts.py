"""How often a verdict is false, and how often a true difference is found. `docs/performance.md` holds the results."""

from collections import Counter
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from harness.analysis import inference
from harness.analysis.power import SPREADS
from harness.analysis.study import make_study
from harness.analysis.verdicts import MARGINS, costs
from harness.store.reading import read_run
from tests.support.simulation import against_itself, decided, simulations, verdict_shares


@cache
def study(run):
    return make_study([read_run(Path(__file__).parents[2] / "results" / run)])


@pytest.mark.parametrize(
    ("run", "seeds"),
    [("papers/autotvm", 2), ("papers/autotvm", 3), ("papers/autotvm", 5), ("papers/autotvm", 10), ("nightly", 5)],
)
def test_a_model_against_itself(benchmark, record, run, seeds):
    rates = decided(benchmark.pedantic(verdict_shares, (against_itself(study(run).boards[0], seeds),), rounds=1))
    record(**rates)
    assert max(rates.values()) <= 0.05


@pytest.mark.parametrize(("spread", "seeds", "networks"), [(0.3, 3, 1), (0.3, 5, 1), (0.6, 5, 1), (0.6, 5, 3)])
def test_simulated_power(benchmark, record, spread, seeds, networks):
    def shares():
        return {
            ratio: verdict_shares(simulations(ratio, spread, seeds, networks), ["trials"])["trials"]
            for ratio in (1, 1.5, 2, 4)
        }

    found = benchmark.pedantic(shares, rounds=1)
    false = found[1]["better"] + found[1]["worse"]
    record(false=false, better={ratio: found[ratio]["better"] for ratio in (1.5, 2, 4)})
    assert false <= 0.05 < found[4]["better"]


@pytest.mark.parametrize("run", SPREADS)
def test_what_a_committed_run_resolves(benchmark, record, run):
    """The peer is the same test on the time to the stated target alone."""
    found = benchmark.pedantic(study, (run,), rounds=1)
    (board,), resolved = found.boards, Counter()
    for pair in found.pairs:
        ladder = {measure for measure, verdict in pair.verdicts.items() if verdict != "inconclusive"}
        resolved.update([*ladder, *["seconds or trials"] * bool(ladder - {"latency"})])
        single = []
        for unit in ("seconds", "trials"):
            sides = (
                [np.log(n.times(m, unit).restricted) for n in board.networks] for m in (pair.reference, pair.model)
            )
            if inference.difference(*sides, is_paired=True).verdict(MARGINS[unit]) != "inconclusive":
                single.append(f"{unit} at one target")
        resolved.update(single + ["either at one target"] * bool(single))
    sides = [[(n.models[a], n.models[b]) for n in board.networks] for a, b in combinations(board.ranked, 2)]
    spreads = {measure: float(np.median([costs(side, measure).spread for side in sides])) for measure in MARGINS}
    record(pairs=len(found.pairs), resolved=dict(sorted(resolved.items())), spreads=spreads)
    assert spreads == pytest.approx(SPREADS[run], rel=0.05)
