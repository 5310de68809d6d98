"""A library keeps nothing between calls. So state in a module is refused, and a changed argument becomes an output."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from harness.compiler.frontends.tensors import to_array
from harness.errors import InputError
from harness.networks.sources.torch_network import TorchNetwork, copies, named_outputs


def keeps_state(name: str) -> InputError:
    return InputError(
        f"the network writes to its {name!r}, and a library keeps nothing between calls. "
        "Pass that state in as an argument, and return its new value"
    )


class _WithUpdates(nn.Module):
    """Also gives the new value of each argument that the module writes to, unless it returns that one already."""

    def __init__(self, module: nn.Module, written: dict[int, str]) -> None:
        super().__init__()
        self.module, self.written = module, written

    def forward(self, *tensors: torch.Tensor) -> dict[str, torch.Tensor]:
        arguments = [tensor.clone() if place in self.written else tensor for place, tensor in enumerate(tensors)]
        outputs = named_outputs(self.module(*arguments))
        for place, name in self.written.items():
            if not any(output is arguments[place] for output in outputs.values()):
                outputs[f"updated_{name}"] = arguments[place]
        return outputs


def _is_same(first: Any, second: Any) -> bool:
    if isinstance(first, torch.Tensor) and isinstance(second, torch.Tensor):
        return to_array(first).tobytes() == to_array(second).tobytes()
    return first is second or (isinstance(first, int | float | str) and type(second) is type(first) and first == second)


def _holdings(module: nn.Module) -> dict[str, list[Any]]:
    """Each buffer and plain attribute, with all that lies inside it."""
    found = {}
    for path, layer in module.named_modules():
        plain = {name: value for name, value in vars(layer).items() if name not in vars(nn.Identity())}
        for name, value in (plain | layer._buffers).items():
            found[f"{path}.{name}".lstrip(".")] = tree_leaves(value)
    return found


def without_state(network: TorchNetwork) -> TorchNetwork:
    """It runs the module once to see what changes, and puts back what it can."""
    module, arguments = network.module, copies(network.inputs.values())
    held, versions = _holdings(module), {name: weights._version for name, weights in module.named_parameters()}
    tensors = [(name, leaf) for name, leaves in held.items() for leaf in leaves if isinstance(leaf, torch.Tensor)]
    saved = [(name, tensor, tensor._version, tensor.detach().clone()) for name, tensor in tensors]
    outputs = network.first_outputs(arguments)
    written = [name for name, weights in module.named_parameters() if weights._version != versions[name]]
    for name, tensor, version, before in saved:
        if tensor._version != version or not _is_same(tensor, before):
            tensor.data.copy_(before)
            written.append(name)
    if written:
        raise keeps_state(written[0])
    replaced = [
        name
        for name, leaves in _holdings(module).items()
        if name not in held or len(leaves) != len(held[name]) or not all(map(_is_same, leaves, held[name]))
    ]
    # An attribute may also be set to no effect, as a table that is worked out on first use.
    if replaced and any(array.tobytes() != outputs[name].tobytes() for name, array in network.first_outputs().items()):
        raise keeps_state(replaced[0])
    changed = {
        place: name
        for place, (name, tensor) in enumerate(network.inputs.items())
        if arguments[place]._version or not _is_same(arguments[place], tensor)
    }
    return replace(network, module=_WithUpdates(module, changed).eval()) if changed else network
