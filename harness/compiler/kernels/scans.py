"""Running sums and products on a GPU.

Except for a sum along the last axis, TVM's kernel keeps each thread's counters in one place for all threads. So
these take one plain kernel for each doubling of the distance.
"""

import operator
from typing import Any

from tvm import te, tirx, topi

from harness.compiler.frontends.values import operator_name
from harness.compiler.passes.rewriting import call_pass

_SCANS = {"cumsum": (operator.add, 0), "cumprod": (operator.mul, 1)}


def _shifted(values: te.Tensor, axis: int, distance: int, identity: int) -> te.Tensor:
    def element(*index: Any) -> Any:
        earlier = values(*index[:axis], index[axis] - distance, *index[axis + 1 :])
        return tirx.if_then_else(index[axis] >= distance, earlier, tirx.const(identity, values.dtype))

    return te.compute(values.shape, element, "shifted")


def _step(values: te.Tensor, axis: int, distance: int, name: str) -> te.Tensor:
    combine, identity = _SCANS[name]
    return combine(_shifted(values, axis, distance, identity), values)


def _cast(values: te.Tensor, shape: list[int], dtype: Any) -> te.Tensor:
    return topi.reshape(values, shape).astype(dtype)


@call_pass
def in_doubling_steps(builder: Any, call: Any) -> Any:
    if (name := operator_name(call)) not in _SCANS:
        return None
    (values,), shape, is_flat = call.args, list(map(int, call.ty.shape)), call.attrs.axis is None
    axis = 0 if is_flat else int(call.attrs.axis) % len(shape)
    if name == "cumsum" and axis == len(shape) - 1 and not (is_flat or call.attrs.exclusive):
        return None
    if is_flat or values.ty.dtype != call.ty.dtype:
        values = builder.emit_te(_cast, values, shape, str(call.ty.dtype), primfunc_name_hint="scan_cast")
    if call.attrs.exclusive:
        values = builder.emit_te(_shifted, values, axis, 1, _SCANS[name][1], primfunc_name_hint="scan_shift")
    for power in range((shape[axis] - 1).bit_length()):
        values = builder.emit_te(_step, values, axis, 1 << power, name, primfunc_name_hint="scan_step")
    return values
