"""PyTorch's samples of its core operators (`OpInfo`), from the installed package. Every tensor is an input."""

import random
from functools import cache

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten

from harness.compiler.frontends.from_torch import decompositions

SAMPLES = {"float32": 8, "int64": 2, "bool": 1}
"""How many of an operator's samples are drawn in each type that it takes."""
# Core operators that PyTorch samples under another name.
_OTHER_NAMES = {
    *("__getitem__", "cdist", "constant_pad_nd", "fft.irfft", "fft.rfft", "log_softmax", "max", "min", "softmax", "to"),
    *(
        f"nn.functional.{name}"
        for name in ("batch_norm", "embedding_bag", "grid_sample", "group_norm", "instance_norm")
    ),
    *(f"nn.functional.{name}" for name in ("interpolate", "layer_norm", "pad", "pdist")),
    *(f"nn.functional.{kind}{rank}d" for kind in ("conv", "conv_transpose", "max_pool") for rank in (1, 2, 3)),
    *(f"nn.functional.adaptive_avg_pool{rank}d" for rank in (1, 2, 3)),
}
# These serve training, draw at random, leave memory unset, or take no tensor.
_NOT_INFERENCE = ("backward", "rand", "dropout", "empty", "resize_", "arange", "full", "scalar_tensor", "sparse")


def _is_core(name):
    packet = getattr(torch.ops.aten, name.removeprefix("nn.functional."), None) if "__" not in name else None
    return hasattr(packet, "overloads") and any(torch.Tag.core in getattr(packet, o).tags for o in packet.overloads())


@cache
def _operators():
    chosen = [info for info in op_db if _is_core(info.name) or info.name in _OTHER_NAMES]
    return {
        info.full_name: info
        for info in chosen
        if info.name == "full_like" or not any(word in info.name for word in _NOT_INFERENCE)
    }


def _samples(operator, dtype):
    torch.manual_seed(0)
    return list(_operators()[operator].sample_inputs("cpu", getattr(torch, dtype)))


@cache
def cases():
    found = []
    for operator, info in _operators().items():
        for dtype, most in SAMPLES.items():
            if getattr(torch, dtype) in info.supported_dtypes("cpu"):
                count = len(_samples(operator, dtype))
                drawn = random.Random(f"{operator} {dtype}").sample(range(count), min(most, count))
                found += [f"{operator} {dtype} {number}" for number in sorted(drawn)]
    return found


def operator_of(name):
    return name.split()[0]


class _Call(torch.nn.Module):
    def __init__(self, function, leaves, layout):
        super().__init__()
        self.call = lambda tensors: _called(function, leaves, layout, iter(tensors))

    def forward(self, beside, *tensors):
        """A ReLU beside it gives every case a kernel."""
        return self.call(tensors), beside.relu()


def _called(function, leaves, layout, tensors):
    first, positional, named = layout.unflatten([next(tensors) if torch.is_tensor(leaf) else leaf for leaf in leaves])
    return function(first, *positional, **named)


def network(name):
    operator, dtype, number = name.split()
    sample = _samples(operator, dtype)[int(number)]
    leaves, layout = tree_flatten((sample.input, sample.args, sample.kwargs))
    return _Call(_operators()[operator].op, leaves, layout), (torch.ones(2), *filter(torch.is_tensor, leaves))


def write_network(name, folder):
    (folder / "case.py").write_text(f"from {__name__} import network\nmake = lambda: network({name!r})\n")
    return "{python: 'case:make'}"


def disagreement(name, outputs):
    """PyTorch itself is this suite's reference."""
    return None


# PyTorch's first export takes a second. A fork server that has imported this module saves each case that second.
torch.export.export(torch.nn.ReLU(), (torch.ones(1),)).run_decompositions(decompositions())
