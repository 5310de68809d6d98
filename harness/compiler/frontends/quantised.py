"""ONNX's quantised operators in plain arithmetic, which TVM can fuse and tune."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
from tvm.relax import op

from harness.compiler.frontends.onnx_node import Node
from harness.compiler.frontends.values import as_type, constant, dtype_of, emit, sizes_of, sliced


def _along(values: Any, data: Any, axis: int, block: int) -> Any:
    """A scale or a zero point as float32, shaped to broadcast over `data`."""
    values, shape = as_type(values, "float32"), sizes_of(data)
    if np.prod(sizes_of(values)) == 1:
        return emit(op.reshape(values, ()))
    axis %= len(shape)
    if block:
        return sliced(op.repeat(values, block, axis), axis, 0, shape[axis])
    if len(sizes_of(values)) > 1:
        return values
    return emit(op.reshape(values, [shape[axis], *[1] * (len(shape) - axis - 1)]))


def _dequantise(data: Any, scale: Any, zero: Any, axis: int = 1, block: int = 0) -> Any:
    result = as_type(data, "float32")
    if zero is not None:
        result = result - _along(zero, data, axis, block)
    return emit(result if scale is None else result * _along(scale, data, axis, block))


def _quantise(data: Any, scale: Any, zero: Any, dtype: str, axis: int = 1, block: int = 0) -> Any:
    data = emit(data)
    result = op.round(as_type(data, "float32") / _along(scale, data, axis, block))
    if zero is not None:
        result = result + _along(zero, data, axis, block)
    least, most = (constant(bound, "float32") for bound in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    return as_type(op.maximum(op.minimum(result, most), least), dtype)


def _placing(node: Node) -> tuple[int, int]:
    return node.attributes.get("axis", 1), node.attributes.get("block_size", 0)


def _stated_type(node: Node, otherwise: str) -> str:
    code = node.attributes.get("output_dtype")
    return str(onnx.helper.tensor_dtype_to_np_dtype(code)) if code else otherwise


def _quantize_linear(node: Node) -> Any:
    data, scale, zero = node.operands(3)
    dtype = _stated_type(node, "uint8" if zero is None else dtype_of(zero))
    return _quantise(data, scale, zero, dtype, *_placing(node))


def _dequantize_linear(node: Node) -> Any:
    data, scale, zero = node.operands(3)
    return as_type(_dequantise(data, scale, zero, *_placing(node)), _stated_type(node, dtype_of(scale)))


def _dynamic_quantize_linear(node: Node) -> Any:
    (data,) = node.inputs
    nought, one, steps = (constant(value, "float32") for value in (0, 1, 255))
    least, most = op.minimum(op.min(data), nought), op.maximum(op.max(data), nought)
    spread = emit((most - least) / steps)
    scale = emit(op.where(op.equal(spread, nought), one, spread))
    zero = _quantise(op.negative(least), scale, None, "uint8")
    return [_quantise(data, scale, zero, "uint8"), scale, zero]


def _conv_integer(node: Node) -> Any:
    data, weights, data_zero, weights_zero = node.operands(4)
    operands = [_dequantise(data, None, data_zero), _dequantise(weights, None, weights_zero, 0)]
    return node.by_tvm("Conv", [as_type(operand, "int32") for operand in operands])


def _qlinear(operator: str, left_axis: int, right_axis: int, node: Node) -> Any:
    """Its inputs are the values, scale and zero point of each operand, those two of the result, and a bias."""
    left, left_scale, left_zero, right, right_scale, right_zero, scale, zero, bias = node.operands(9)
    operands = [
        _dequantise(left, left_scale, left_zero, left_axis),
        _dequantise(right, right_scale, right_zero, right_axis),
    ]
    if bias is not None:
        operands.append(_dequantise(bias, emit(left_scale * right_scale), None, 0))
    return _quantise(node.by_tvm(operator, operands), scale, zero, dtype_of(zero))


CONVERTERS: dict[str, Callable[[Node], Any]] = {
    "QuantizeLinear": _quantize_linear,
    "DequantizeLinear": _dequantize_linear,
    "DynamicQuantizeLinear": _dynamic_quantize_linear,
    "ConvInteger": _conv_integer,
    "QLinearConv": partial(_qlinear, "Conv", 1, 0),
    "QLinearMatMul": partial(_qlinear, "MatMul", -2, -1),
}
