"""Networks that come from an ONNX file."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from harness.networks.sources.dimensions import fix_dimensions, make_input


def load_model(path: Path, shape: dict[str, Any]) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The model with every input dimension fixed, and an input for it."""
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    types = {value.name: value.type.tensor_type for value in model.graph.input if value.name not in weights}
    declared = {
        name: [dim.dim_value if dim.dim_value > 0 else dim.dim_param or None for dim in kind.shape.dim]
        for name, kind in types.items()
    }
    rng = np.random.default_rng(0)
    inputs = {}
    for name, sizes in fix_dimensions(declared, shape).items():
        for dim, size in zip(types[name].shape.dim, sizes, strict=True):
            dim.dim_value = size
        inputs[name] = make_input(name, sizes, onnx.helper.tensor_dtype_to_np_dtype(types[name].elem_type), rng)
    return model, inputs


def open_session(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
