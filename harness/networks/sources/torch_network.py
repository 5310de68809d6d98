"""A PyTorch module with its example inputs."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Self

import torch
from torch.utils._pytree import tree_leaves_with_path

from harness.compiler.frontends.tensors import to_array
from harness.compiler.signatures import Arrays
from harness.errors import InputError, summary
from harness.networks.example import Probe
from harness.networks.sources.inputs import ASK_FOR_INPUTS


def copies(tensors: Iterable[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """A module may write into its arguments, and one tensor given twice would be exported as one input."""
    return tuple(tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in tensors)


def named_outputs(result: Any) -> dict[str, torch.Tensor]:
    """An output is named by its keys in what the module returns."""
    outputs = {}
    for path, leaf in tree_leaves_with_path(result):
        if isinstance(leaf, torch.Tensor):
            words = [str(*astuple(step)) for step in path]
            outputs["_".join(words if words and not words[0].isdigit() else ["output", *words])] = leaf
    return outputs


@dataclass(frozen=True)
class TorchNetwork:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    """They are in the order that the module takes them."""
    is_generated: bool = True
    revision: str | None = None
    expected: Callable[[], Arrays] | None = None
    """Where the module is a wrapper of ours, it gives the model's own outputs for the inputs."""
    probes: Callable[[Mapping[str, torch.Tensor]], Iterator[Probe]] | None = None
    """Likewise further inputs, of the shapes of those that it is given, with what the model itself gives for them."""

    @classmethod
    def of(cls, module: torch.nn.Module, tensors: Sequence[torch.Tensor], is_generated: bool = True) -> Self:
        """The inputs get the names of the module's arguments."""
        arguments = inspect.signature(module.forward).parameters.values()
        names = [
            given.name for given in arguments if given.kind in (given.POSITIONAL_ONLY, given.POSITIONAL_OR_KEYWORD)
        ]
        names += [f"input_{index}" for index in range(len(names), len(tensors))]
        return cls(module, dict(zip(names, tensors, strict=False)), is_generated)

    def call(self, tensors: Sequence[torch.Tensor]) -> Arrays:
        """The module gets these very tensors."""
        try:
            with torch.no_grad():
                return {name: to_array(tensor).copy() for name, tensor in named_outputs(self.module(*tensors)).items()}
        except Exception as error:
            raise InputError(f"PyTorch cannot run this network: {summary(error)}") from error

    def run(self, tensors: Iterable[torch.Tensor]) -> Arrays:
        return self.call(copies(tensors))

    def first_outputs(self, tensors: Sequence[torch.Tensor] | None = None) -> Arrays:
        """The outputs for the example, or for these copies of it."""
        try:
            return self.call(tensors or copies(self.inputs.values()))
        except InputError as error:
            raise InputError(f"{error}{ASK_FOR_INPUTS if self.is_generated else ''}") from error

    def exported(self) -> Any:
        return torch.export.export(self.module, copies(self.inputs.values()))
