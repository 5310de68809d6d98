"""Lets a network's first convolution read the image as it comes. So few channels fill no vector in any layout."""

from functools import partial
from typing import Any

from tvm import te, topi

from harness.compiler.frontends.values import dtype_of, operator_name, sizes_of
from harness.compiler.passes.rewriting import axes_of, call_pass, made_by

_MOST_CHANNELS = 4


def _convolution(call: Any, image: te.Tensor, weights: te.Tensor) -> te.Tensor:
    top, left, bottom, right = map(int, call.attrs.padding)
    down, across = map(int, call.attrs.strides)
    tall, wide = map(int, call.attrs.dilation)
    padded = topi.nn.pad(image, [0, 0, top, left], [0, 0, bottom, right]) if top + left + bottom + right else image
    row, column, channel = axes = [te.reduce_axis((0, size), f"r{n}") for n, size in enumerate(weights.shape[:3])]

    def total(n: Any, y: Any, x: Any, k: Any) -> Any:
        pixel = padded[n, channel, y * down + row * tall, x * across + column * wide]
        return te.sum(pixel * weights[row, column, channel, k], axes)

    return te.compute(sizes_of(call), total, "conv2d")


@call_pass
def read_in_place(builder: Any, call: Any) -> Any:
    if operator_name(call) != "nn.conv2d" or (call.attrs.data_layout, call.attrs.groups) != ("NHWC", 1):
        return None
    data, weights = call.args
    if (moved := made_by(builder, data, "permute_dims")) is None or axes_of(moved) != [0, 2, 3, 1]:
        return None
    is_usual = call.attrs.kernel_layout == "HWIO" and set(map(dtype_of, (call, data, weights))) == {"float32"}
    if not is_usual or sizes_of(data)[-1] > _MOST_CHANNELS:
        return None
    return builder.call_te(partial(_convolution, call), moved.args[0], weights, primfunc_name_hint="conv2d_image")
