"""Lets a network's first convolution read the image as it comes. So few channels fill no vector in any layout."""

from typing import Any

import tvm
from tvm import relax, te, topi

from harness.compiler.frontends.values import dtype_of, operator_name, shape_of
from harness.compiler.passes.rewrites import axes_of, mutated

_MOST_CHANNELS = 4


def _convolution(image: te.Tensor, weights: te.Tensor, own: Any, shape: tuple[int, ...]) -> te.Tensor:
    (top, left, bottom, right), (down, across), (tall, wide) = (
        [int(number) for number in numbers] for numbers in (own.padding, own.strides, own.dilation)
    )
    padded = topi.nn.pad(image, [0, 0, top, left], [0, 0, bottom, right]) if top + left + bottom + right else image
    row, column, channel = axes = [te.reduce_axis((0, size), f"r{n}") for n, size in enumerate(weights.shape[:3])]

    def total(n: Any, y: Any, x: Any, k: Any) -> Any:
        pixel = padded[n, channel, y * down + row * tall, x * across + column * wide]
        return te.sum(pixel * weights[row, column, channel, k], axes)

    return te.compute(shape, total, "conv2d")


@relax.expr_functor.mutator
class _FirstConvolutions(relax.PyExprMutator):
    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        if operator_name(call) != "relax.nn.conv2d" or (call.attrs.data_layout, call.attrs.groups) != ("NHWC", 1):
            return call
        (data, weights), own, shape = call.args, call.attrs, shape_of(call) or ()
        moved: Any = self.lookup_binding(data) if isinstance(data, tvm.ir.Var) else None
        if operator_name(moved) != "relax.permute_dims" or axes_of(moved) != [0, 2, 3, 1]:
            return call
        is_usual = own.kernel_layout == "HWIO" and {dtype_of(one) for one in (call, data, weights)} == {"float32"}
        if not is_usual or (shape_of(data) or ())[-1] > _MOST_CHANNELS:
            return call
        return self.builder_.call_te(
            lambda *tensors: _convolution(tensors[0], tensors[1], own, shape),
            moved.args[0],
            weights,
            primfunc_name_hint="conv2d_image",
        )


@tvm.transform.module_pass(opt_level=0)
def read_in_place(module: tvm.IRModule, _: Any) -> tvm.IRModule:
    return mutated(module, _FirstConvolutions)
