"""Takes long sums in stages. One running total in float32 drifts by a percent over a million equal terms."""

import math
from typing import Any

import tvm
from tvm import relax
from tvm.relax import op

from harness.compiler.frontends.values import dtype_of, operator_name, shape_of
from harness.compiler.passes.rewrites import mutated

# Up to here the drift stays below a quarter of float32's tolerance.
_LONGEST = 8192


def _factors(size: int) -> list[int]:
    """The two that are nearest to each other, or the size alone if it is short."""
    inner = max(factor for factor in range(1, math.isqrt(size) + 1) if size % factor == 0)
    return [size] if size <= _LONGEST or inner == 1 else [size // inner, inner]


@relax.expr_functor.mutator
class _Sums(relax.PyExprMutator):
    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        name = operator_name(call)
        is_global_pool = name.startswith("relax.nn.adaptive_avg_pool") and set((shape_of(call) or ())[2:]) == {1}
        if not (is_global_pool or name in ("relax.sum", "relax.mean")) or dtype_of(call) != "float32":
            return call
        data, shape = call.args[0], shape_of(call.args[0]) or ()
        if is_global_pool:
            axes = list(range(2, len(shape)))
        else:
            axes = (
                list(range(len(shape))) if call.attrs.axis is None else [int(a) % len(shape) for a in call.attrs.axis]
            )
        if math.prod(shape[axis] for axis in axes) <= _LONGEST:
            return call
        parts = [
            (size, axis in axes)
            for axis, whole in enumerate(shape)
            for size in (_factors(whole) if axis in axes else [whole])
        ]
        data = op.reshape(data, [size for size, _ in parts])
        for axis in reversed(range(len(parts))):
            if parts[axis][1] and parts[axis][0] > 1:
                data = (op.sum if name == "relax.sum" else op.mean)(data, axis, keepdims=True)
        return op.reshape(data, list(shape_of(call) or ()))


@tvm.transform.module_pass(opt_level=0)
def in_stages(module: tvm.IRModule, _: Any) -> tvm.IRModule:
    return mutated(module, _Sums)
