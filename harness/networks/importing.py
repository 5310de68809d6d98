"""Imports a network into TVM and finds its tasks. Runs in a worker."""

import hashlib
from pathlib import Path

import numpy as np
import tvm

from cost_models.programs.sketching import module_key
from cost_models.programs.task import Device, Task
from harness.errors import InputError, summary
from harness.networks import graph
from harness.networks.imported import ImportedNetwork
from harness.suite import SuiteFile
from harness.suite.schema import NetworkSpec

Converted = tuple[tvm.IRModule, list[np.ndarray], list[np.ndarray]]


def _refusal(error: Exception) -> InputError:
    return InputError(
        f"TVM cannot import this network: {summary(error)}. "
        "Replace the unsupported operator, or try the network's other form (onnx, pt2 or python)"
    )


def _from_torch(spec: NetworkSpec, suite: SuiteFile) -> Converted:
    import torch
    from tvm.relax.frontend.torch import from_exported_program

    from harness.networks.sources.torch_source import load_module, run_eagerly

    module, inputs = load_module(spec, suite, for_export=True)
    arrays = [tensor.detach().numpy().copy() for tensor in inputs]
    expected = run_eagerly(module, tuple(tensor.clone() for tensor in inputs))
    try:
        return from_exported_program(torch.export.export(module, inputs)), arrays, expected
    except Exception as error:
        raise _refusal(error) from error


def _from_onnx(path: Path, spec: NetworkSpec) -> Converted:
    from tvm.relax.frontend.onnx import from_onnx

    from harness.networks.sources.onnx_source import load_model, run_model

    model, inputs = load_model(path, spec.shape)
    try:
        module = from_onnx(model)
    except Exception as error:
        raise _refusal(error) from error
    return module, list(inputs.values()), run_model(path, inputs)


def _convert(spec: NetworkSpec, suite: SuiteFile) -> Converted:
    return _from_onnx(suite.path(spec.onnx), spec) if spec.onnx else _from_torch(spec, suite)


def _tasks(module: tvm.IRModule, spec: NetworkSpec, devices: list[Device]) -> tuple[tvm.IRModule, list[list[Task]]]:
    try:
        module = graph.fuse(module, spec.fusion_depth)
        tasks = [graph.extract_tasks(module, device) for device in devices]
    except Exception as error:
        raise _refusal(error) from error
    if not tasks[0]:
        raise InputError("the network has no kernel to tune; does its output depend on its input?")
    return module, tasks


def find_tasks(spec: NetworkSpec, suite: SuiteFile, devices: list[Device]) -> list[list[Task]]:
    """The tasks on each device, for a caller that will not run the whole network."""
    return _tasks(_convert(spec, suite)[0], spec, devices)[1]


def import_network(
    spec: NetworkSpec, suite: SuiteFile, devices: list[Device], folder: Path
) -> tuple[ImportedNetwork, list[list[Task]]]:
    """The network's files, and its tasks on each device."""
    module, inputs, expected = _convert(spec, suite)
    module, tasks = _tasks(module, spec, devices)
    try:
        # What cannot be compiled must be refused now, and not after hours of tuning.
        graph.compile_module(module, {"kind": "llvm", "opt-level": 0})
    except Exception as error:
        raise _refusal(error) from error
    folder.mkdir(parents=True)
    # Computed weights may differ in their last bit from run to run, so a built-in is known by its shape.
    identity = f"{spec.name} {spec.variant}" if spec.source is None else module_key(module)
    network = ImportedNetwork(folder, hashlib.sha256(identity.encode()).hexdigest()[:16], spec, suite)
    network.module.write_text(tvm.ir.save_json(module))
    network.save_example(inputs, expected)
    return network, tasks
