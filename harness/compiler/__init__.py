"""Our own compiler: frontends, graph passes, kernels, CPU sketches and their lowering. This file imports no TVM."""

from cost_models.programs.postprocessors import POSTPROCESSORS
from cost_models.spaces import SPACES

GRAPH_PIPELINE = 4
"""Raised whenever the frontends or the graph passes come to give other kernels."""


def offer_space() -> None:
    """Adds our space, and the postprocessor of its sketches, to those that the cost models know."""
    SPACES.offer("default", "harness.compiler.cpu.space:DefaultSpace", "Our own sketches on a CPU, and TVM's elsewhere")
    POSTPROCESSORS.update(dict.fromkeys(("own", "winograd"), "harness.compiler.cpu.postprocessing:postprocess"))
