"""Simulated comparisons of two models, through the same functions as a report's verdict."""

import numpy as np
from scipy import stats

from harness.analysis import inference
from harness.analysis.survival import Times


def verdict_rate(ratio, spread=0.3, seeds=5, censored=0.2, comparisons=2000, networks=1):
    """The share of comparisons with a verdict, when one model's log-normal times are `ratio` times the other's."""
    rng = np.random.default_rng(0)
    centres = np.array([0, np.log(ratio)])
    # The budget at which the given share of both models' cells miss.
    cuts = np.linspace(-5, 5, 10_001)
    budget = np.exp(cuts[np.argmax(stats.norm.sf(cuts[:, None], centres, spread).mean(axis=1) <= censored)])
    found = 0
    for _ in range(comparisons):
        times = np.exp(rng.normal(centres[:, None, None], spread, (2, networks, seeds)))
        fast, slow = (
            [np.log(Times(np.minimum(cells, budget), cells <= budget, budget).restricted) for cells in model]
            for model in times
        )
        verdict = inference.verdict(inference.mean_difference(slow, fast), inference.permutation_p(slow, fast))
        found += verdict == "better" or (verdict == "worse" and ratio == 1)
    return found / comparisons
