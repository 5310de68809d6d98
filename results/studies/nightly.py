"""The stored nightly run, and how its order agrees with the board's."""

from dataclasses import astuple
from functools import cache

import numpy as np
from scipy.stats import gmean, kendalltau

from harness.analysis.comparisons import against
from harness.analysis.study import Study, make_study
from results.studies.gains import kernel_sums, latency, run_networks, stored_run, whole_curve, whole_search
from results.studies.markdown import Rows
from results.studies.summaries import standings

_RUN = "nightly"
_BASELINE = "xgboost"


@cache
def _study() -> Study:
    return make_study([stored_run(_RUN)])


def _ranking() -> Rows:
    splits = {pair.model: pair.split for pair in against(_study().pairs, _BASELINE)}
    factors = ["Choosing", "Scoring", "Training", "Failed builds"]
    yield ["Model", "Rank in seconds", "In trials", "Gain in seconds", *factors, "Gain in trials"]
    for place in _study().ranking:
        gains = [""] * (len(factors) + 2)
        if split := splits.get(place.model):
            in_seconds = whole_curve(_RUN, place.model, _BASELINE, "seconds")
            in_trials = whole_curve(_RUN, place.model, _BASELINE, "trials")
            gains = [str(in_seconds), *(f"{factor:.2f}" for factor in astuple(split)), str(in_trials)]
        yield [f"`{place.model}`", str(place.ranks["seconds"]), str(place.ranks["trials"]), *gains]


def _to_target() -> Rows:
    """Medians over the seeds. The target is the baseline's final estimate."""
    yield ["Network", "Model", "Seconds to target", "Reached", "Whole search, s", "Kernels, ms", "Network, ms"]
    for network in run_networks(_RUN, _BASELINE):
        for model in sorted(network.models, key=lambda model: np.median(kernel_sums(network, model))):
            times = network.times(model, "seconds")
            median = "missed" if times.median is None else f"{times.median:.1f}"
            whole, kernels, final = (np.median(cost(network, model)) for cost in (whole_search, kernel_sums, latency))
            figures = [
                f"{times.reached.sum()} of {len(times.reached)}",
                f"{whole:.0f}",
                f"{kernels:.3g}",
                f"{final:.3g}",
            ]
            yield [f"`{network.title}`", f"`{model}`", median, *figures]


def _live_score(model: str) -> float:
    """Its mean gain in trials over the others. One baseline would not do, as each pair has a ladder of its own."""
    return float(
        gmean([whole_curve(_RUN, model, other, "trials").value for other in _study().models if other != model])
    )


def _agreement() -> Rows:
    live = {model: _live_score(model) for model in _study().models}
    board = {model: standings("tvm-cpu").row(model).score for model in live}
    yield ["Model", "Live, over the other eight", "Score on the board"]
    for model in sorted(live, key=lambda model: -live[model]):
        yield [f"`{model}`", f"{live[model]:.2f}", f"{board[model]:.2f}"]
    yield ["Kendall's tau", "", f"{kendalltau(list(live.values()), list(board.values())).statistic:.2f}"]


def tables() -> dict[str, Rows]:
    return {"ranking": _ranking(), "networks": _to_target(), "agreement": _agreement()}
