"""The computations that some keys stand for without a task file: those of the Roller paper's artifact, and Bennu's."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from harness.datasets.logs.lifting.blocked_convolutions import blocked_convolution, recognise

Padding = str | int


def _convolution(
    batch: int, inputs: int, height: int, width: int, outputs: int, rows: int, columns: int, stride: int, pad: Padding
) -> list[Any]:
    from tvm import te, topi

    image, weights = te.placeholder((batch, inputs, height, width)), te.placeholder((outputs, inputs, rows, columns))
    return [image, weights, topi.nn.conv2d_nchw(image, weights, stride, pad, 1)]


def _depthwise(
    batch: int, channels: int, height: int, width: int, rows: int, columns: int, stride: int, pad: Padding
) -> list[Any]:
    from tvm import te, topi

    image, weights = te.placeholder((batch, channels, height, width)), te.placeholder((channels, 1, rows, columns))
    return [image, weights, topi.nn.depthwise_conv2d_nchw(image, weights, stride, pad, 1)]


def _product(rows: int, depth: int, columns: int, dtype: str = "float32") -> list[Any]:
    from tvm import te

    left, right = te.placeholder((rows, depth), dtype), te.placeholder((depth, columns), dtype)
    k = te.reduce_axis((0, depth), "k")
    return [left, right, te.compute((rows, columns), lambda i, j: te.sum(left[i, k] * right[k, j], k), "matmul")]


def _padded_by_one(
    operator: str, image: list[int], weights: list[int], dtype: str = "float32", **more: int
) -> list[Any]:
    from tvm import te, topi

    inputs = te.placeholder(image, dtype), te.placeholder(weights, dtype)
    return [*inputs, getattr(topi.nn, operator)(*inputs, stride=1, padding=1, dilation=1, **more)]


ROLLER: dict[str, Callable[..., list[Any]]] = {
    "conv2d_layer": _convolution,
    "depthwise_conv2d_layer": _depthwise,
    "matmul_layer": _product,
}
_NAMED: dict[str, Callable[..., list[Any]]] = {
    **ROLLER,
    "ansor_mm": _product,
    "conv2d_ansor": partial(_padded_by_one, "conv2d_nchw"),
    "conv3d_ansor": partial(_padded_by_one, "conv3d_ncdhw", groups=1),
    "ansor_depthwise": partial(_padded_by_one, "depthwise_conv2d_nhwc"),
}


def known_computation(key: str) -> Callable[[], list[Any]] | None:
    """What makes the arguments of a key's computation. Finding it needs no TVM."""
    match json.loads(key):
        case [str(name), *arguments] if name in _NAMED:
            return partial(_NAMED[name], *arguments)
        case [str(md5), *shapes] if found := recognise(md5, shapes):
            return partial(blocked_convolution, found)
    return None
