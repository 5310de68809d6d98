"""ONNX's quantised operators in plain arithmetic, which TVM can fuse and tune."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from tvm import relax

from harness.compiler.frontends.values import cast, constant, dtype_of, shape_of

Convert = Callable[[str, list[Any]], Any]
"""Converts another ONNX operator, with this node's attributes."""


def _along(builder: Any, values: Any, like: Any, axis: int, block: int = 0) -> Any:
    """A scale or a zero point as float32, shaped to broadcast over `like`."""
    values, shape = cast(builder, values, "float32"), shape_of(like) or ()
    if np.prod(shape_of(values) or ()) == 1:
        return builder.emit(relax.op.reshape(values, ()))
    axis %= len(shape)
    if block:
        return builder.emit(relax.op.strided_slice(relax.op.repeat(values, block, axis), [axis], [0], [shape[axis]]))
    if len(shape_of(values) or ()) > 1:
        return values
    return builder.emit(relax.op.reshape(values, [shape[axis], *[1] * (len(shape) - axis - 1)]))


def _dequantise(builder: Any, data: Any, scale: Any, zero: Any, axis: int = 1, block: int = 0) -> Any:
    result = cast(builder, data, "float32")
    if zero is not None:
        result = relax.op.subtract(result, _along(builder, zero, data, axis, block))
    return builder.emit(
        result if scale is None else relax.op.multiply(result, _along(builder, scale, data, axis, block))
    )


def _quantise(builder: Any, data: Any, scale: Any, zero: Any, dtype: str, axis: int = 1, block: int = 0) -> Any:
    steps = relax.op.divide(cast(builder, data, "float32"), _along(builder, scale, data, axis, block))
    result = relax.op.round(steps)
    if zero is not None:
        result = relax.op.add(result, _along(builder, zero, data, axis, block))
    least, most = (constant(bound, "float32") for bound in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    return builder.emit(relax.op.astype(relax.op.maximum(relax.op.minimum(result, most), least), dtype))


def _placing(attributes: dict[str, Any]) -> tuple[int, int]:
    return attributes.get("axis", 1), attributes.get("block_size", 0)


def _stated_type(attributes: dict[str, Any], otherwise: str) -> str:
    code = attributes.get("output_dtype")
    return str(onnx.helper.tensor_dtype_to_np_dtype(code)) if code else otherwise


def _quantize_linear(
    builder: Any, _: Convert, attributes: dict[str, Any], data: Any, scale: Any, zero: Any = None
) -> Any:
    dtype = _stated_type(attributes, "uint8") if zero is None else dtype_of(zero)
    return _quantise(builder, data, scale, zero, dtype, *_placing(attributes))


def _dequantize_linear(
    builder: Any, _: Convert, attributes: dict[str, Any], data: Any, scale: Any, zero: Any = None
) -> Any:
    result = _dequantise(builder, data, scale, zero, *_placing(attributes))
    return cast(builder, result, _stated_type(attributes, dtype_of(scale)))


def _dynamic_quantize_linear(builder: Any, _: Convert, _attributes: dict[str, Any], data: Any) -> Any:
    nought, one, steps = (constant(value, "float32") for value in (0, 1, 255))
    least, most = relax.op.minimum(relax.op.min(data), nought), relax.op.maximum(relax.op.max(data), nought)
    spread = builder.emit(relax.op.divide(relax.op.subtract(most, least), steps))
    scale = builder.emit(relax.op.where(relax.op.equal(spread, nought), one, spread))
    zero = _quantise(builder, builder.emit(relax.op.negative(least)), scale, None, "uint8")
    return relax.Tuple([_quantise(builder, data, scale, zero, "uint8"), scale, zero])


def _conv_integer(builder: Any, convert: Convert, _: dict[str, Any], data: Any, weights: Any, *zeros: Any) -> Any:
    data_zero, weights_zero = (*zeros, None, None)[:2]
    operands = [_dequantise(builder, data, None, data_zero), _dequantise(builder, weights, None, weights_zero, 0)]
    return convert("Conv", [cast(builder, operand, "int32") for operand in operands])


def _operands(builder: Any, inputs: tuple[Any, ...], *axes: int) -> list[Any]:
    """A QLinear operator's first six inputs are the values, scale and zero point of each operand."""
    return [
        _dequantise(builder, inputs[at], inputs[at + 1], inputs[at + 2], axis)
        for at, axis in zip((0, 3), axes, strict=True)
    ]


def _qlinear_conv(builder: Any, convert: Convert, _: dict[str, Any], *inputs: Any) -> Any:
    operands = _operands(builder, inputs, 1, 0)
    if len(inputs) > 8 and inputs[8] is not None:
        operands.append(_dequantise(builder, inputs[8], builder.emit(relax.op.multiply(inputs[1], inputs[4])), None, 0))
    return _quantise(builder, convert("Conv", operands), inputs[6], inputs[7], dtype_of(inputs[7]))


def _qlinear_matmul(builder: Any, convert: Convert, _: dict[str, Any], *inputs: Any) -> Any:
    operands = _operands(builder, inputs, -2, -1)
    return _quantise(builder, convert("MatMul", operands), inputs[6], inputs[7], dtype_of(inputs[7]))


CONVERTERS: dict[str, Callable[..., Any]] = {
    "QuantizeLinear": _quantize_linear,
    "DequantizeLinear": _dequantize_linear,
    "DynamicQuantizeLinear": _dynamic_quantize_linear,
    "ConvInteger": _conv_integer,
    "QLinearConv": _qlinear_conv,
    "QLinearMatMul": _qlinear_matmul,
}
