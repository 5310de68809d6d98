"""What the pages of live runs share."""

import numpy as np

from harness.analysis.boards import NetworkResults
from results.studies.gains import latency, run_networks, whole_search
from results.studies.markdown import Rows


def _kernel_sums(network: NetworkResults, model: str) -> np.ndarray:
    return np.array([cell.curve.final_ms for cell in network.finished(model)])


def to_target(run: str, baseline: str) -> Rows:
    """Medians over the seeds. The target is the baseline's final estimate."""
    yield ["Network", "Model", "Seconds to target", "Reached", "Whole search, s", "Kernels, ms", "Network, ms"]
    for network in run_networks(run, baseline):
        for model in sorted(network.models, key=lambda model: np.median(_kernel_sums(network, model))):
            times = network.times(model, "seconds")
            median = "missed" if times.median is None else f"{times.median:.1f}"
            whole, kernels, final = (np.median(cost(network, model)) for cost in (whole_search, _kernel_sums, latency))
            figures = [
                f"{times.reached.sum()} of {len(times.reached)}",
                f"{whole:.0f}",
                f"{kernels:.3g}",
                f"{final:.3g}",
            ]
            yield [f"`{network.title}`", f"`{model}`", median, *figures]
