"""ONNX's operators that slide a window over an image, or resize it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from tvm.relax import op

from harness.compiler.frontends.onnx_node import Node
from harness.compiler.frontends.onnx_running import run_node
from harness.compiler.frontends.operators import pooling
from harness.compiler.frontends.operators.resampling import resampled
from harness.compiler.frontends.values import as_type, constant, dtype_of, emit, holds_floats, like, sizes_of


def windows_of(node: Node, sizes: tuple[int, ...], kernels: Any) -> list[pooling.Window]:
    rank, attributes, rule = len(sizes), node.attributes, node.word("auto_pad", "NOTSET")
    strides, dilations = attributes.get("strides", [1] * rank), attributes.get("dilations", [1] * rank)
    pads, windows = attributes.get("pads", [0] * 2 * rank), []
    rounds_up = bool(attributes.get("ceil_mode", 0)) and rule == "NOTSET"
    for axis, (size, kernel, stride, dilation) in enumerate(zip(sizes, kernels, strides, dilations, strict=True)):
        before, after = (0, 0) if rule == "VALID" else (pads[axis], pads[rank + axis])
        if rule.startswith("SAME"):
            total = max((-(-size // stride) - 1) * stride + (kernel - 1) * dilation + 1 - size, 0)
            before = total // 2 if rule == "SAME_UPPER" else total - total // 2
            after = total - before
        windows.append(pooling.Window(size, kernel, stride, dilation, before, after, rounds_up))
    return windows


def _pool_windows(node: Node) -> list[pooling.Window]:
    # ONNX Runtime gives such a pooling another shape than ONNX does.
    if node.word("auto_pad", "").startswith("SAME") and max(node.attributes.get("dilations", [1])) > 1:
        raise node.refuse("auto_pad")
    return windows_of(node, sizes_of(node.inputs[0])[2:], node.attributes["kernel_shape"])


def _max_pool(node: Node) -> Any:
    (data,), windows, is_by_columns = node.inputs, _pool_windows(node), node.attributes.get("storage_order", 0)
    batch, channels, *sides = sizes_of(data)

    def positions() -> Any:
        found = pooling.maxima(data, [pooling.inside_places(window) for window in windows])[1]
        if is_by_columns:
            found = op.take(constant(np.arange(np.prod(sides)).reshape(sides[::-1]).T.reshape(-1)), found, 0)
        return found + constant((np.arange(batch * channels) * np.prod(sides)).reshape(batch, -1, *[1] * len(sides)))

    return [pooling.max_pool(data, windows), positions]


def _average_pool(node: Node) -> Any:
    return pooling.average_pool(node.inputs[0], _pool_windows(node), bool(node.attributes.get("count_include_pad", 0)))


def _lp_pool(node: Node) -> Any:
    (data,), power = node.inputs, node.attributes.get("p", 2)
    sums = pooling.sum_pool(emit(op.power(op.abs(data), like(data, power))), _pool_windows(node))
    return op.power(sums, like(data, 1 / power))


def _convolution(node: Node) -> Any:
    """TVM misreads some values of `auto_pad`, so it gets the pads."""
    windows = windows_of(node, sizes_of(node.inputs[0])[2:], sizes_of(node.inputs[1])[2:])
    node.attributes.pop("auto_pad", None)
    node.attributes["pads"] = [window.before for window in windows] + [window.after for window in windows]
    return node.by_tvm("Conv", node.inputs)


def _resize(node: Node) -> Any:
    """The reference resizes one axis of the identity at a time, which shows the weights."""
    data, attributes = node.inputs[0], node.attributes
    shape, is_old = sizes_of(data), node.opset < 11 or node.proto.op_type == "Upsample"
    if not holds_floats(data) and node.word("mode", "nearest") != "nearest":
        raise node.refuse("mode")
    region, scales, sizes = (None, node.fixed(1), None) if is_old else map(node.fixed, (1, 2, 3))
    scales = np.array(attributes.pop("scales"), np.float32) if "scales" in attributes else scales
    axes = [axis % len(shape) for axis in attributes.pop("axes", range(len(shape)))]
    is_cropping = node.word("coordinate_transformation_mode", "") == "tf_crop_and_resize"
    is_coupled = node.word("keep_aspect_ratio_policy", "stretch") != "stretch" and sizes is not None
    if is_cropping and is_coupled:
        raise node.refuse("keep_aspect_ratio_policy")
    outside = attributes.pop("extrapolation_value", 0)
    settings = {name: attributes[name] for name in attributes}
    if is_old:
        settings |= {"coordinate_transformation_mode": "asymmetric"}
        settings |= {"nearest_mode": "floor" if scales is None or (scales >= 1).all() else "ceil"}

    def weights_along(place: int) -> np.ndarray:
        # Where the aspect ratio is kept, each axis depends on all.
        places = list(range(len(axes))) if is_coupled else [place]
        sides, at = [shape[axes[other]] for other in places], places.index(place)
        identity = np.moveaxis(
            np.eye(sides[at], dtype=np.float32).reshape(sides[at], -1, *[1] * (len(sides) - 1)), 1, at + 1
        )
        inputs = {
            "data": np.broadcast_to(identity, [sides[at], *sides]).copy(),
            "region": region.reshape(2, -1)[:, places].reshape(-1) if is_cropping and region is not None else None,
            "scales": None if scales is None else scales[places],
            "sizes": None if sizes is None else sizes[places],
        }
        names = [name if array is not None else "" for name, array in inputs.items()]
        resize = onnx.helper.make_node("Resize", names, ["y"], axes=list(range(1, len(sides) + 1)), **settings)
        (result,) = run_node(resize, {name: array for name, array in inputs.items() if array is not None}, {"": 19})
        result = np.moveaxis(result, at + 1, 0)
        return result.reshape(len(result), sides[at], -1)[:, :, 0]

    def changes(place: int) -> bool:
        is_kept = scales[place] == 1 if scales is not None else sizes is not None and sizes[place] == shape[axes[place]]
        return is_cropping or is_coupled or not is_kept

    weights = {axis: weights_along(place) for place, axis in enumerate(axes) if changes(place)}
    result = resampled(data, weights)
    for axis, matrix in weights.items() if outside else ():
        is_inside = matrix.any(1).reshape(-1, *[1] * (len(shape) - axis - 1))
        result = emit(op.where(constant(is_inside), result, like(data, outside)))
    return result


def _grid_sample(node: Node) -> Any:
    from harness.compiler.frontends.from_torch import in_torch
    from harness.compiler.frontends.torch_definitions import grid_sample

    data, grid = node.inputs
    mode, padding = node.word("mode", "linear").removeprefix("bi"), node.word("padding_mode", "zeros")
    if not holds_floats(data) or (mode == "cubic" and len(sizes_of(data)) != 4):
        raise node.refuse("mode")
    codes = ["linear", "nearest", "cubic"].index(mode), ["zeros", "border", "reflection"].index(padding)
    return in_torch(
        grid_sample, data, as_type(grid, dtype_of(data)), *codes, bool(node.attributes.get("align_corners", 0))
    )


CONVERTERS: dict[str, Callable[[Node], Any]] = {
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "LpPool": _lp_pool,
    "Conv": _convolution,
    "Resize": _resize,
    "Upsample": _resize,
    "GridSample": _grid_sample,
}
