"""Networks that come from an ONNX file."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from harness.networks.sources.dimensions import fix_dimensions, make_input
from harness.suite import SuiteFile
from harness.suite.schema import NetworkSpec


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


def write_model(spec: NetworkSpec, suite: SuiteFile, path: Path) -> None:
    if spec.onnx is not None:
        # With its dimensions fixed, as TVM gets it, a runtime can fold more.
        onnx.save(load_model(suite.path(spec.onnx), spec.shape)[0], path, save_as_external_data=True)
        return
    import torch

    from harness.networks.sources.torch_source import load_module

    module, inputs = load_module(spec, suite, for_export=True)
    torch.onnx.export(torch.export.export(module, inputs), (), path, dynamo=True, verbose=False)


def run_model(path: Path, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The outputs that all others are checked against."""
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)
