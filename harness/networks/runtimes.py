"""Builds a whole network for a runtime, and times it there. Each function runs in a fresh worker."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm

from cost_models.programs.task import Device
from harness.networks import graph
from harness.networks.imported import ImportedNetwork, Visit
from harness.suite import SuiteFile
from harness.suite.schema import NetworkSpec
from harness.threads import use_threads

_WARM_UP_SECONDS = 0.1
_TIMING_SECONDS = 0.25
_MOST_CALLS = 2000


def build_library(
    network: ImportedNetwork, choices: Sequence[graph.Choice], device: Device, path: Path, linker: str | None = None
) -> None:
    module = graph.apply_programs(tvm.ir.load_json(network.module.read_text()), choices, device)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        options = {"workspace_dir": scratch} | ({"cc": linker} if linker else {})
        graph.compile_module(module, device.target).export_library(str(path), **options)


def export_onnx(network: ImportedNetwork, spec: NetworkSpec, suite: SuiteFile) -> None:
    if spec.onnx is not None:
        import onnx

        from harness.networks.sources.onnx_source import load_model

        # With its dimensions fixed, as TVM gets it, ONNX Runtime can fold more.
        onnx.save(load_model(suite.path(spec.onnx), spec.shape)[0], network.onnx, save_as_external_data=True)
        return
    import torch

    from harness.networks.sources.torch_source import load_module

    module, inputs = load_module(spec, suite, for_export=True)
    torch.onnx.export(torch.export.export(module, inputs), (), network.onnx, dynamo=True, verbose=False)


def _visit(network: ImportedNetwork, call: Callable[[], Any], to_arrays: Callable[[Any], list[np.ndarray]]) -> Visit:
    started = time.perf_counter()
    result = call()
    first = time.perf_counter() - started
    error, mismatch = network.mismatch(to_arrays(result))
    # Warming up changes little for a call that takes seconds.
    if first > 2:
        return Visit(first, error, mismatch)
    while time.perf_counter() - started < _WARM_UP_SECONDS:
        call()
    calls: list[float] = []
    stop = time.perf_counter() + _TIMING_SECONDS
    while not calls or (time.perf_counter() < stop and len(calls) < _MOST_CALLS):
        started = time.perf_counter()
        call()
        calls.append(time.perf_counter() - started)
    return Visit(float(np.median(calls)), error, mismatch)


def _flatten(result: Any) -> list[np.ndarray]:
    if hasattr(result, "numpy"):
        return [result.numpy()]
    return [array for part in result for array in _flatten(part)] if isinstance(result, Sequence) else []


def time_library(network: ImportedNetwork, path: Path, threads: int) -> Visit:
    use_threads(threads)
    main = tvm.relax.VirtualMachine(tvm.runtime.load_module(str(path)), tvm.cpu())["main"]
    inputs = [tvm.runtime.tensor(array) for array in network.inputs()]
    return _visit(network, lambda: main(*inputs), _flatten)


def time_torch(network: ImportedNetwork, spec: NetworkSpec, suite: SuiteFile, threads: int) -> Visit:
    import torch
    from torch.utils._pytree import tree_leaves

    from harness.networks.sources.torch_source import load_module

    torch.set_num_threads(threads)
    module, _ = load_module(spec, suite, for_export=False)
    inputs = [torch.from_numpy(array) for array in network.inputs()]
    with torch.inference_mode():
        return _visit(network, lambda: module(*inputs), lambda result: _flatten(tree_leaves(result)))


def time_onnxruntime(network: ImportedNetwork, threads: int) -> Visit:
    from harness.networks.sources.onnx_source import open_session

    session = open_session(network.onnx, threads)
    feed = dict(zip([value.name for value in session.get_inputs()], network.inputs(), strict=True))
    return _visit(network, lambda: session.run(None, feed), list)
