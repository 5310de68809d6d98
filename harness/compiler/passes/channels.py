"""Puts convolutions into the layout NHWC, and keeps it through the operators that are known not to mind.

TVM's own pass has a rule for most operators, and several of those rules are wrong.
"""

from typing import Any

import numpy as np
import tvm
from tvm import relax

from harness.compiler.frontends.values import array_of, changed, constant, is_tensor, operator_name, shape_of
from harness.compiler.passes.rewrites import mutated

_TO_LAST, _TO_FIRST, _KERNEL = (0, 2, 3, 1), (0, 3, 1, 2), (2, 3, 1, 0)
_ELEMENTWISE = frozenset(
    f"relax.{name}"
    for name in [
        "abs",
        "add",
        "astype",
        "clip",
        "divide",
        "equal",
        "erf",
        "exp",
        "greater",
        "greater_equal",
        "less",
        "less_equal",
        "log",
        "maximum",
        "minimum",
        "multiply",
        "negative",
        "power",
        "round",
        "rsqrt",
        "sigmoid",
        "sqrt",
        "subtract",
        "tanh",
        "where",
        "nn.gelu",
        "nn.gelu_tanh",
        "nn.leakyrelu",
        "nn.relu",
        "nn.silu",
        "nn.softplus",
    ]
)
_POOLS = frozenset(f"relax.nn.{name}" for name in ("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"))
_REDUCTIONS = frozenset(f"relax.{name}" for name in ("mean", "sum", "max", "min"))


def _moved(axis: Any) -> int:
    return _TO_FIRST[int(axis)]


@relax.expr_functor.mutator
class _ChannelsLast(relax.PyExprMutator):
    """A converted operator is followed by a transpose back, which the next converted one looks through."""

    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        converted = self._converted(call, operator_name(call))
        if converted is None:
            return call
        result = self.builder_.emit(converted)
        if is_tensor(result):
            return relax.op.permute_dims(result, _TO_FIRST)
        return relax.Tuple([relax.op.permute_dims(result[n], _TO_FIRST) for n in range(len(result.ty.fields))])

    def _bound(self, value: Any) -> Any:
        bound = self.lookup_binding(value) if isinstance(value, tvm.ir.Var) else value
        if isinstance(bound, relax.TupleGetItem) and isinstance(whole := self._bound(bound.tuple_value), relax.Tuple):
            return self._bound(whole[bound.index])
        return self._bound(bound) if isinstance(bound, tvm.ir.Var) else bound

    def _already_last(self, value: Any) -> Any:
        bound = self._bound(value)
        is_back = operator_name(bound) == "relax.permute_dims" and tuple(bound.attrs.axes or ()) == _TO_FIRST
        return bound.args[0] if is_back else None

    def _last(self, value: Any, axes: tuple[int, ...] = _TO_LAST) -> Any:
        if not is_tensor(value) or not (shape := shape_of(value)):
            return value
        if axes == _TO_LAST and (source := self._already_last(value)) is not None:
            return source
        padded = (1,) * (4 - len(shape)) + shape
        if (array := array_of(value)) is not None:
            return constant(np.transpose(array.reshape(padded), axes))
        return relax.op.permute_dims(value if padded == shape else relax.op.reshape(value, padded), axes)

    def _converted(self, call: Any, name: str) -> Any:
        own, arguments = call.attrs, list(call.args)
        if name == "relax.nn.conv2d" and (own.data_layout, own.kernel_layout) == ("NCHW", "OIHW"):
            operands = [self._last(arguments[0]), self._last(arguments[1], _KERNEL)]
            return changed(call, operands, data_layout="NHWC", kernel_layout="HWIO", out_layout="NHWC")
        if name == "relax.concat" and isinstance(parts := self._bound(arguments[0]), relax.Tuple):
            is_worth = any(self._already_last(part) is not None for part in parts.fields)
            return relax.op.concat([self._last(part) for part in parts.fields], _moved(own.axis)) if is_worth else None
        if name in _ELEMENTWISE:
            is_worth = any(self._already_last(argument) is not None for argument in arguments)
            fits = all(shape_of(one) is not None and one.ty.ndim <= 4 for one in arguments if is_tensor(one))
            return changed(call, map(self._last, arguments)) if is_worth and fits else None
        if not name or not arguments or (source := self._already_last(arguments[0])) is None:
            return None
        return self._on_one_image(call, name, [source, *arguments[1:]])

    def _on_one_image(self, call: Any, name: str, arguments: list[Any]) -> Any:
        own = call.attrs
        if name in _POOLS and own.layout == "NCHW":
            return changed(call, arguments, layout="NHWC", out_layout="NHWC")
        if name == "relax.image.resize2d" and own.layout == "NCHW":
            return changed(call, arguments, layout="NHWC")
        if name in _REDUCTIONS and own.keepdims and own.axis is not None:
            return changed(call, arguments, axis=[_moved(axis) for axis in own.axis])
        if name == "relax.split":
            return changed(call, arguments, axis=_moved(own.axis))
        if name == "relax.nn.pad" and own.pad_mode == "constant":
            widths = np.array(list(own.pad_width), int).reshape(4, 2)[list(_TO_LAST)]
            return changed(call, arguments, pad_width=widths.reshape(-1).tolist())
        if name == "relax.strided_slice" and isinstance(axes := self._bound(arguments[1]), relax.Tuple):
            moved = relax.Tuple([tvm.tirx.IntImm("int64", _moved(axis)) for axis in axes.fields])
            return changed(call, [arguments[0], moved, *arguments[2:]])
        return None


@tvm.transform.module_pass(opt_level=0)
def channels_last(module: tvm.IRModule, _: Any) -> tvm.IRModule:
    return mutated(module, _ChannelsLast)
