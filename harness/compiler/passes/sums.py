"""Takes long sums in stages. One running total in float32 drifts by a percent over a million equal terms."""

import math
from typing import Any

from tvm.relax import op

from harness.compiler.frontends.values import dtype_of, operator_name, sizes_of
from harness.compiler.passes.rewriting import call_pass

# Up to here the drift stays below a quarter of float32's tolerance.
_LONGEST = 8192


def _factors(size: int) -> list[int]:
    """The two that are nearest to each other, or the size alone if it is short."""
    inner = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
    return [size] if size <= _LONGEST or inner == 1 else [size // inner, inner]


@call_pass
def in_stages(_: Any, call: Any) -> Any:
    name = operator_name(call)
    is_global_pool = name.startswith("nn.adaptive_avg_pool") and set(sizes_of(call)[2:]) == {1}
    if not (is_global_pool or name in ("sum", "mean")) or dtype_of(call) != "float32":
        return None
    shape = sizes_of(call.args[0])
    axes = list(range(2 if is_global_pool else 0, len(shape)))
    if not is_global_pool and call.attrs.axis is not None:
        axes = [int(axis) % len(shape) for axis in call.attrs.axis]
    if math.prod(shape[axis] for axis in axes) <= _LONGEST:
        return None
    split = [_factors(size) if axis in axes else [size] for axis, size in enumerate(shape)]
    parts = [(size, axis in axes) for axis, sizes in enumerate(split) for size in sizes]
    data = op.reshape(call.args[0], [size for size, _ in parts])
    for axis, (size, is_summed) in reversed(list(enumerate(parts))):
        if is_summed and size > 1:
            data = (op.sum if name == "sum" else op.mean)(data, axis, keepdims=True)
    return op.reshape(data, list(sizes_of(call)))
