"""The tolerance of a quantised ONNX graph."""

import copy

import numpy as np
import onnx
from onnx import numpy_helper

from harness.compiler.frontends.onnx_running import (
    Reference,
)
from harness.compiler.signatures import Arrays
from harness.networks.check.comparing import error_of, is_float, largest_size

_ROUNDING = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinearMatMul", "QLinearConv")
_NUDGE = 1e-4
_MOST_QUANTISATION_ERROR = 0.1


def _last_steps(graph: onnx.GraphProto, outputs: Arrays) -> list[float]:
    """One step of each output that is dequantised last, as a share of its largest value."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    return [
        float(np.abs(numpy_helper.to_array(stored[node.input[1]])).max() / largest)
        for node in graph.node
        if node.op_type == "DequantizeLinear" and node.output[0] in outputs and node.input[1] in stored
        if (largest := np.abs(outputs[node.output[0]]).max(initial=0))
    ]


def quantisation_error(model: onnx.ModelProto, inputs: Arrays, outputs: Arrays) -> float:
    """How far two right results may lie apart, since a value on the edge between two steps can fall either way.

    That is one step of the output, or twice what the network makes of a slight nudge to its constants.
    """
    if not any(node.op_type in _ROUNDING for node in model.graph.node):
        return 0
    nudged, rng = copy.deepcopy(model), np.random.default_rng(0)
    for tensor in nudged.graph.initializer:
        if is_float((values := numpy_helper.to_array(tensor)).dtype) and (values != np.round(values)).any():
            changed = np.asarray(values * (1 + _NUDGE * rng.standard_normal(values.shape)), values.dtype)
            tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))
    moved = Reference(nudged).run(inputs)
    error = max(error_of(moved[name], array, largest_size(array)) for name, array in outputs.items())
    return max([min(2 * error, _MOST_QUANTISATION_ERROR), *(1.01 * step for step in _last_steps(model.graph, outputs))])
