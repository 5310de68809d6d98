"""Networks that come from PyTorch: built in, from a `.pt2` file, or from the user's function."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from harness.errors import InputError
from harness.networks.sources import operators
from harness.networks.sources.dimensions import fix_dimensions, make_input
from harness.suite import SuiteFile
from harness.suite.networks import BUILT_IN
from harness.suite.schema import NetworkSpec


def load_module(spec: NetworkSpec, suite: SuiteFile, for_export: bool) -> operators.Example:
    torch.manual_seed(0)
    np.random.seed(0)
    if spec.pt2 is not None:
        return _from_pt2(suite.path(spec.pt2), spec.shape)
    if spec.python is not None:
        if spec.shape["batch"] or spec.shape["dims"]:
            raise InputError("batch and dims do not apply: the function's example inputs give the shapes")
        return _from_function(spec.python, suite)
    if spec.name not in BUILT_IN:
        return operators.BUILDERS[spec.name](**spec.shape)
    from harness.networks.sources import builtin

    module, inputs = builtin.BUILDERS[spec.name](**spec.shape)
    if for_export:
        builtin.spell_out_attention(module)
    return module, inputs


def run_eagerly(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> list[np.ndarray]:
    with torch.inference_mode():
        return [leaf.numpy() for leaf in tree_leaves(module(*inputs)) if isinstance(leaf, torch.Tensor)]


class _Positional(torch.nn.Module):
    """An exported program that takes its tensors as a flat list, however it was called when saved."""

    def __init__(self, program: Any) -> None:
        super().__init__()
        self.inner, self.layout = program.module(), program.call_spec.in_spec

    def forward(self, *tensors: torch.Tensor) -> Any:
        arguments, keywords = self.layout.unflatten(tensors)
        return self.inner(*arguments, **keywords)


def _from_pt2(path: Path, shape: dict[str, Any]) -> operators.Example:
    program = torch.export.load(path)
    values = {node.name: node.meta.get("val") for node in program.graph.nodes if node.op == "placeholder"}
    declared = {name: values.get(name) for name in program.graph_signature.user_inputs}
    if others := [str(name) for name, value in declared.items() if not isinstance(value, torch.Tensor)]:
        raise InputError(f"the inputs {', '.join(others)} are not tensors; export the network without them")
    tensors: dict[str, Any] = declared
    sizes = fix_dimensions(
        {name: [size if isinstance(size, int) else str(size) for size in t.shape] for name, t in tensors.items()}, shape
    )
    saved = dict(zip(tensors, tree_leaves(program.example_inputs or ()), strict=False))
    rng = np.random.default_rng(0)
    inputs = tuple(
        saved[name]
        if name in saved and list(saved[name].shape) == sizes[name]
        else torch.from_numpy(make_input(name, sizes[name], torch.empty(0, dtype=t.dtype).numpy().dtype, rng))
        for name, t in tensors.items()
    )
    return _Positional(program), inputs


def _from_function(location: str, suite: SuiteFile) -> operators.Example:
    module_name, _, function = location.rpartition(":")
    if not module_name or not function:
        raise InputError(f'{location!r} does not name a function; write python: "module:function"')
    folder = suite.folder
    if module_name.endswith(".py"):
        path = suite.path(module_name)
        folder, module_name = path.parent, path.stem
    sys.path.insert(0, str(folder))
    # Cached bytecode misses an edit that keeps the file's size and second.
    sys.dont_write_bytecode = True
    if importlib.util.find_spec(module_name.partition(".")[0]) is None:
        raise InputError(f"no module {module_name!r} in {folder} or among the installed packages")
    match getattr(importlib.import_module(module_name), function)():
        case (torch.nn.Module() as network, torch.Tensor() as tensor):
            return network.eval(), (tensor,)
        case (torch.nn.Module() as network, [*tensors]) if all(isinstance(t, torch.Tensor) for t in tensors):
            return network.eval(), tuple(tensors)
    raise InputError(f"{location} must return (module, inputs): a torch.nn.Module and a tuple of example tensors")
