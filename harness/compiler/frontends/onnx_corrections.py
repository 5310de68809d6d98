"""The operators of ONNX that TVM's frontend lacks, or for which it drops an attribute, a sign or a result.

A result that is seldom used is a function, which is called if it is.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx
from tvm.relax import op

from harness.compiler.frontends import onnx_recurrent, onnx_windows
from harness.compiler.frontends.onnx_node import Node
from harness.compiler.frontends.operators import arithmetic, indexing, norms
from harness.compiler.frontends.refusals import drawing_at_random, not_honoured
from harness.compiler.frontends.values import (
    as_type,
    constant,
    dtype_of,
    emit,
    holds_floats,
    like,
    reshaped,
    sizes_of,
    sliced,
)
from harness.compiler.signatures import TYPES


def _divide(node: Node) -> Any:
    return (op.divide if holds_floats(node.inputs[0]) else arithmetic.truncated_quotient)(*node.inputs)


def _remainder(node: Node) -> Any:
    is_truncated = node.attributes.get("fmod", 0)
    return (arithmetic.truncated_remainder if is_truncated else arithmetic.floored_remainder)(*node.inputs)


def _power(node: Node) -> Any:
    base, exponent = node.inputs
    if holds_floats(base):
        return op.power(base, as_type(exponent, dtype_of(base)))
    if holds_floats(exponent):
        return as_type(op.power(as_type(base, "float64"), as_type(exponent, "float64")), dtype_of(base))
    return arithmetic.integer_power(base, as_type(exponent, dtype_of(base)))


def _is_infinite(node: Node) -> Any:
    (data,), signs = node.inputs, {"detect_positive": np.inf, "detect_negative": -np.inf}
    # Nothing equals NaN.
    ends = [like(data, end if node.attributes.get(name, 1) else np.nan) for name, end in signs.items()]
    return op.logical_or(*(op.equal(data, end) for end in ends))


def _cast(node: Node) -> Any:
    """`saturate` and `round_mode` bear only on the types of 8 bits or fewer, which are refused."""
    node.attributes.read |= {"saturate", "round_mode"}
    if node.proto.op_type == "CastLike":
        return as_type(node.inputs[0], dtype_of(node.inputs[1]))
    if (dtype := str(onnx.helper.tensor_dtype_to_np_dtype(node.attributes["to"]))) not in TYPES:
        raise not_honoured("Cast", "to", dtype)
    return as_type(node.inputs[0], dtype)


def _dropout(node: Node) -> Any:
    node.attributes.read |= {"ratio", "seed", "is_test"}
    data, ratio, training = node.operands(3)
    if training is not None and node.fixed(2) and (ratio is None or node.fixed(1)):
        raise drawing_at_random("Dropout")
    return [data, constant(np.ones(sizes_of(data), bool))]


def _epsilon(node: Node) -> float:
    # Norms are computed in float32 at least, whatever they ask for.
    node.attributes.get("stash_type")
    return node.attributes.get("epsilon", 1e-5)


def _layer_norm(node: Node) -> Any:
    (data, gain, shift), rank = node.operands(3), len(sizes_of(node.inputs[0]))
    axes, epsilon = range(node.attributes.get("axis", -1) % rank, rank), _epsilon(node)
    return [
        norms.layer_norm(data, axes, gain, shift, epsilon),
        lambda: as_type(norms.moments(data, axes).mean, "float32"),
        lambda: as_type(norms.moments(data, axes).inverse_deviation(epsilon), "float32"),
    ]


def _rms_norm(node: Node) -> Any:
    (data, gain), rank = node.inputs, len(sizes_of(node.inputs[0]))
    squares = op.mean(data * data, list(range(node.attributes.get("axis", -1) % rank, rank)), keepdims=True)
    return as_type(data * op.rsqrt(squares + like(data, _epsilon(node))), dtype_of(gain)) * gain


def _instance_norm(node: Node) -> Any:
    data, gain, shift = node.inputs
    return norms.group_norm(data, sizes_of(data)[1], gain, shift, _epsilon(node))


def _group_norm(node: Node) -> Any:
    """Before version 21 its gains were for groups, and not for channels."""
    (data, *parts), groups = node.inputs, node.attributes["num_groups"]
    channels = sizes_of(data)[1]
    gain, shift = (emit(op.repeat(part, channels // sizes_of(part)[0], 0)) for part in parts)
    return norms.group_norm(data, groups, gain, shift, _epsilon(node))


def _mean_variance_norm(node: Node) -> Any:
    (data,), rank = node.inputs, len(sizes_of(node.inputs[0]))
    found = norms.moments(data, [axis % rank for axis in node.attributes.get("axes", [0, 2, 3])])
    return found.centred / (op.sqrt(found.variance) + like(data, node.attributes.get("epsilon", 1e-9)))


def _batch_norm(node: Node) -> Any:
    node.attributes.get("is_test")
    if not node.attributes.get("training_mode", 0):
        return node.by_tvm("BatchNormalization", node.inputs)
    (data, gain, shift, *running), kept = node.inputs, node.attributes.get("momentum", 0.9)
    found = norms.moments(data, [0, *range(2, len(sizes_of(data)))])
    return [
        norms.scaled_by_channel(found.normalised(_epsilon(node)), gain, shift),
        *(
            old * like(old, kept) + reshaped(new, [-1]) * like(old, 1 - kept)
            for old, new in zip(running, (found.mean, found.variance), strict=True)
        ),
    ]


def _lp_norm(node: Node) -> Any:
    (data,), axis = node.inputs, node.attributes.get("axis", -1)
    if node.attributes.get("p", 2) == 1:
        length = emit(op.sum(op.abs(data), axis, keepdims=True))
    else:
        length = emit(op.sqrt(op.sum(data * data, axis, keepdims=True)))
    return op.where(op.equal(length, like(data, 0)), like(data, 0), data / length)


def _extreme(function: Callable[..., Any], node: Node) -> Any:
    """TVM has no maximum of booleans."""
    data = node.inputs[0]
    if dtype_of(data) != "bool":
        return node.by_tvm(node.proto.op_type, node.inputs)
    axes = node.attributes.get("axes") if node.opset < 18 else node.fixed(1)
    if axes is None and node.attributes.get("noop_with_empty_axes", 0):
        return data
    axes = None if axes is None else [int(axis) for axis in axes]
    return as_type(function(as_type(data, "int32"), axes, bool(node.attributes.get("keepdims", 1))), "bool")


def _gather(node: Node) -> Any:
    data, index = node.inputs
    return indexing.indexed(data, [*[None] * (node.attributes.get("axis", 0) % len(sizes_of(data))), index])


def _gather_elements(node: Node) -> Any:
    (data, index), axis = node.inputs, node.attributes.get("axis", 0) % len(sizes_of(node.inputs[0]))
    return op.gather_elements(data, indexing.wrapped(index, sizes_of(data)[axis]), axis)


def _wrapped_places(places: Any, sizes: tuple[int, ...]) -> Any:
    return indexing.wrapped(places, np.array(sizes[: sizes_of(places)[-1]]))


def _gather_nd(node: Node) -> Any:
    (data, places), batches = node.inputs, node.attributes.get("batch_dims", 0)
    return op.gather_nd(data, _wrapped_places(places, sizes_of(data)[batches:]), batches)


def _reduction(node: Node) -> str:
    if (word := node.word("reduction", "none")) not in ("none", "add", "mul", "min", "max"):
        raise node.refuse("reduction")
    return word.replace("none", "update")


def _scatter_elements(node: Node) -> Any:
    (data, index, values), axis = node.inputs, node.attributes.get("axis", 0)
    return indexing.scattered(data, axis, indexing.wrapped(index, sizes_of(data)[axis]), values, _reduction(node))


def _scatter_nd(node: Node) -> Any:
    data, places, values = node.inputs
    return indexing.scattered_at(data, _wrapped_places(places, sizes_of(data)), values, _reduction(node))


def _tensor_scatter(node: Node) -> Any:
    cache, update, starts = node.operands(3)
    sizes, axis = sizes_of(cache), node.attributes.get("axis", -2) % len(sizes_of(cache))
    places = constant(np.arange(sizes_of(update)[axis]).reshape(-1, *[1] * (len(sizes) - axis - 1)))
    if starts is not None:
        places = emit(reshaped(starts, [-1, *[1] * (len(sizes) - 1)]) + places)
    if node.word("mode", "linear") == "circular":
        places = emit(op.floor_mod(places, like(places, sizes[axis])))
    return indexing.scattered(cache, axis, indexing.expanded(places, sizes_of(update)), update)


def _expand(node: Node) -> Any:
    return indexing.expanded(node.inputs[0], np.broadcast_shapes(sizes_of(node.inputs[0]), node.integers(1)))


def _one_hot(node: Node) -> Any:
    (index, _, values), depth = node.inputs, node.integers(1)[0]
    rank = len(sizes_of(index)) + 1
    axis = node.attributes.get("axis", -1) % rank
    classes = constant(np.arange(depth).reshape(-1, *[1] * (rank - axis - 1)))
    is_hot = op.equal(op.expand_dims(indexing.wrapped(index, depth), axis), classes)
    return op.where(is_hot, sliced(values, 0, 1, 2), sliced(values, 0, 0, 1))


def _roi_align(node: Node) -> Any:
    # ONNX and TVM take other maxima.
    if node.word("mode", "avg") != "avg":
        raise node.refuse("mode")
    return node.by_tvm("RoiAlign", node.inputs)


def _space_to_depth(node: Node) -> Any:
    (data,), side = node.inputs, node.attributes["blocksize"]
    batch, channels, height, width = sizes_of(data)
    blocks = reshaped(data, [batch, channels, height // side, side, width // side, side])
    order = [0, 3, 5, 1, 2, 4] if node.word("mode", "DCR") == "DCR" else [0, 1, 3, 5, 2, 4]
    return reshaped(indexing.permuted(blocks, order), [batch, -1, height // side, width // side])


def _pad(node: Node) -> Any:
    data, _, value = node.operands(3)
    rank, mode = len(sizes_of(data)), node.word("mode", "constant")
    if node.opset < 11:
        pads, value = node.attributes["pads"], node.attributes.get("value", 0)
    else:
        pads, value = node.fixed(1), 0 if value is None else value if node.arrays[2] is None else node.arrays[2]
    widths, axes = np.zeros((rank, 2), int), node.fixed(3)
    widths[slice(None) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    # ONNX crops before it pads.
    return indexing.padded(indexing.cropped(data, widths), widths, mode, value)


def _reverse_sequence(node: Node) -> Any:
    data, lengths = node.inputs
    sizes, time, batch = sizes_of(data), node.attributes.get("time_axis", 0), node.attributes.get("batch_axis", 1)
    steps = constant(np.arange(sizes[time]).reshape(-1, *[1] * (len(sizes) - time - 1)))
    lengths = reshaped(lengths, [-1, *[1] * (len(sizes) - batch - 1)])
    places = emit(op.where(op.less(steps, lengths), lengths - like(lengths, 1) - steps, steps))
    return op.gather_elements(data, indexing.expanded(places, sizes), time)


def _max_unpool(node: Node) -> Any:
    (data, positions, _), kernel = node.operands(3), np.array(node.attributes["kernel_shape"])
    strides, pads = node.attributes.get("strides", 1), np.reshape(node.attributes.get("pads", [0, 0]), (2, -1))
    usual = [*sizes_of(data)[:2], *((np.array(sizes_of(data)[2:]) - 1) * strides + kernel - pads.sum(0)).tolist()]
    empty = emit(op.zeros([math.prod(usual)], dtype_of(data)))
    result = reshaped(indexing.scattered(empty, 0, reshaped(positions, [-1]), reshaped(data, [-1])), usual)
    if (wanted := node.fixed(2)) is not None and wanted.tolist() != usual:
        # ONNX and ONNX Runtime disagree on what the positions mean then.
        raise not_honoured("MaxUnpool", "output_shape", wanted.tolist())
    return result


def _columns_to_image(node: Node) -> Any:
    data, sides, kernels = node.inputs[0], tuple(node.integers(1)), node.integers(2)
    positions, is_inside = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
    for window in onnx_windows.windows_of(node, sides, kernels):
        places = window.places().T[:, None]
        shape = (len(positions) * window.kernel, -1)
        is_inside = (is_inside[:, None, :, None] & (places >= 0) & (places < window.size)).reshape(shape)
        positions = (positions[:, None, :, None] * window.size + places).reshape(shape)
    # What falls into the padding is added to one spare place.
    area, columns = math.prod(sides), reshaped(data, [-1, positions.size])
    places, rows = constant(np.where(is_inside, positions, area).reshape(-1)), sizes_of(columns)[0]
    image = indexing.assigned(emit(op.zeros([rows, area + 1], dtype_of(data))), [None, places], columns, adds=True)
    return reshaped(op.strided_slice(image, [1], [0], [area]), [sizes_of(data)[0], -1, *sides])


CONVERTERS: dict[str, Callable[[Node], Any]] = {
    **onnx_windows.CONVERTERS,
    **onnx_recurrent.CONVERTERS,
    "Div": _divide,
    "Mod": _remainder,
    "Pow": _power,
    "Expm1": lambda node: arithmetic.expm1(*node.inputs),
    "Log1p": lambda node: arithmetic.log1p(*node.inputs),
    "Equal": lambda node: op.equal(*(as_type(x, "int32") if dtype_of(x) == "bool" else x for x in node.inputs)),
    # TVM's own start from the largest float, so they lose an infinity.
    "Max": lambda node: reduce(op.maximum, node.inputs),
    "Min": lambda node: reduce(op.minimum, node.inputs),
    "IsInf": _is_infinite,
    "Cast": _cast,
    "CastLike": _cast,
    "Dropout": _dropout,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    "InstanceNormalization": _instance_norm,
    "GroupNormalization": _group_norm,
    "MeanVarianceNormalization": _mean_variance_norm,
    "BatchNormalization": _batch_norm,
    "LpNormalization": _lp_norm,
    "ReduceMax": partial(_extreme, op.max),
    "ReduceMin": partial(_extreme, op.min),
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "TensorScatter": _tensor_scatter,
    "SpaceToDepth": _space_to_depth,
    "Pad": _pad,
    "Expand": _expand,
    "OneHot": _one_hot,
    "RoiAlign": _roi_align,
    "ReverseSequence": _reverse_sequence,
    "MaxUnpool": _max_unpool,
    "Col2Im": _columns_to_image,
}
