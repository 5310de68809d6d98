"""The operators of PyTorch for which TVM's frontend drops an argument, a sign or a result.

Each takes ATen's arguments by ATen's names, so one that it does not know is an error, and never ignored. A result that
is seldom used is a function, which is called if it is.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from tvm.relax import op

from harness.compiler.frontends.operators import arithmetic, indexing, norms, pooling
from harness.compiler.frontends.operators.resampling import rearranged, resampled
from harness.compiler.frontends.values import (
    as_type,
    constant,
    dtype_of,
    emit,
    holds_floats,
    is_tensor,
    like,
    reshaped,
    sizes_of,
)

aten = torch.ops.aten
Converter = Callable[..., Any]


def _binary(function: Converter) -> Converter:
    def converter(left: Any, right: Any) -> Any:
        tensor = left if is_tensor(left) else right
        return function(like(tensor, left), like(tensor, right))

    return converter


def _scaled_sum(function: Converter) -> Converter:
    return lambda left, right, alpha=1: function(left, like(left, right * alpha))


def _divide(left: Any, right: Any, rounding_mode: str | None = None) -> Any:
    rules = {None: op.divide, "floor": arithmetic.floored_quotient, "trunc": arithmetic.truncated_quotient}
    return _binary(rules[rounding_mode])(left, right)


def _power(base: Any, exponent: Any) -> Any:
    return op.power(base, exponent) if holds_floats(base) else arithmetic.integer_power(base, exponent)


def _not_equal(left: Any, right: Any) -> Any:
    """NaN differs from everything, itself included, where TVM says that it differs from nothing."""
    return op.isnan(left) if left is right and holds_floats(left) else op.logical_not(op.equal(left, right))


def _clamp(data: Any, min: Any = None, max: Any = None) -> Any:
    if holds_floats(data) and not is_tensor(min) and not is_tensor(max) and None not in (min, max) and min < max:
        return op.clip(data, min, max)
    data = data if min is None else emit(op.maximum(data, like(data, min)))
    return data if max is None else op.minimum(data, like(data, max))


def _elu(data: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    below = arithmetic.expm1(emit(op.minimum(data, like(data, 0)) * like(data, input_scale)))
    return op.where(op.greater(data, like(data, 0)), data * like(data, scale), below * like(data, alpha * scale))


def _to_copy(data: Any, dtype: torch.dtype | None = None, **_placement: Any) -> Any:
    """The frontend gives every result its type. A float outside a small integer's range wraps, as in PyTorch."""
    is_small = dtype in (torch.uint8, torch.int8, torch.int16) and holds_floats(data)
    return as_type(data, "int64") if is_small else data


def _axes(data: Any, dim: int | Sequence[int] | None) -> list[int]:
    """No axis means all."""
    rank = len(sizes_of(data))
    return [axis % rank for axis in ([dim] if isinstance(dim, int) else dim or range(rank))]


def _reduction(function: Converter) -> Converter:
    """The operands already have the type that is asked for."""
    return lambda data, dim=None, keepdim=False, dtype=None: function(data, _axes(data, dim), keepdim)


def _any(data: Any, dim: Any = None, keepdim: bool = False) -> Any:
    flags = as_type(_not_equal(data, like(data, 0)), "int32")
    return flags if dim == [] else op.max(flags, _axes(data, dim), keepdim)


def _variance(data: Any, dim: Any = None, correction: float | None = None, keepdim: bool = False) -> Any:
    axes, sizes = _axes(data, dim), sizes_of(data)
    count = math.prod(sizes[axis] for axis in axes)
    freedom = count - (1 if correction is None else correction)
    result = norms.moments(data, axes).variance * like(data, count / freedom if freedom > 0 else math.inf)
    return result if keepdim else op.squeeze(result, axes)


def _extreme(function: Converter, position: Converter) -> Converter:
    return lambda data, dim, keepdim=False: [function(data, dim, keepdim), position(data, dim, keepdim)]


def _sort(data: Any, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    """TVM's sort is always stable."""
    order = emit(op.argsort(data, dim, descending, "int64"))
    return [op.gather_elements(data, order, dim), order]


def _topk(data: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """Sorted results are right also where any order would do."""
    found = emit(op.topk(data, k, dim, "both", largest, "int64"))
    return [found[0], found[1]]


def _layer_norm(data: Any, normalized_shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    axes = _axes(data, range(-len(normalized_shape), 0))
    return [
        norms.layer_norm(data, axes, weight, bias, eps),
        lambda: norms.moments(data, axes).mean,
        lambda: norms.moments(data, axes).inverse_deviation(eps),
    ]


def _group_norm(data: Any, weight: Any, bias: Any, batch: int, _: int, _area: int, group: int, eps: float) -> Any:
    return [
        norms.group_norm(data, group, weight, bias, eps),
        lambda: reshaped(norms.group_moments(data, group).mean, [batch, group]),
        lambda: reshaped(norms.group_moments(data, group).inverse_deviation(eps), [batch, group]),
    ]


def _batch_norm_by_batch(data: Any, weight: Any, bias: Any, _training: bool, _momentum: float, eps: float) -> Any:
    """Instance norm comes as this one."""
    found = norms.moments(data, [0, *range(2, len(sizes_of(data)))])
    statistics = [reshaped(part, [-1]) for part in (found.mean, found.inverse_deviation(eps))]
    return [norms.scaled_by_channel(found.normalised(eps), weight, bias), *statistics]


def _windows(
    data: Any, rank: int, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[pooling.Window]:
    settings = [np.broadcast_to(part, rank).tolist() for part in (kernel, stride or kernel, dilation, padding, padding)]
    return [pooling.Window(*along) for along in zip(sizes_of(data)[-rank:], *settings, [ceil_mode] * rank, strict=True)]


def _batched(data: Any, rank: int, pool: Converter) -> Any:
    """PyTorch also pools a single image."""
    if len(sizes_of(data)) == rank + 2:
        return pool(data)
    result = pool(reshaped(data, [1, *sizes_of(data)]))
    return reshaped(result, sizes_of(result)[1:])


def _average_pool(
    rank: int,
    data: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    windows = _windows(data, rank, kernel_size, stride, padding, 1, ceil_mode)
    if not holds_floats(data):
        settings = (kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
        # The sum must not fall just short of a whole multiple.
        return _average_pool(rank, as_type(data, "float64"), *settings) * constant(1 + 2**-50)
    if divisor_override:
        return _batched(data, rank, partial(pooling.sum_pool, windows=windows, divisor=divisor_override))
    return _batched(data, rank, partial(pooling.average_pool, windows=windows, counts_padding=count_include_pad))


def _max_pool(
    rank: int, data: Any, kernel_size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: Any = 0
) -> Any:
    windows = _windows(data, rank, kernel_size, stride, padding, dilation, bool(ceil_mode))
    return [
        _batched(data, rank, partial(pooling.max_pool, windows=windows)),
        lambda: pooling.maxima(data, [pooling.inside_places(window) for window in windows])[1],
    ]


def _adaptive_places(data: Any, output_size: list[int]) -> list[np.ndarray]:
    return list(map(pooling.adaptive_places, sizes_of(data)[-len(output_size) :], output_size))


def _adaptive_average_pool(data: Any, output_size: list[int]) -> Any:
    rank, sizes = len(output_size), sizes_of(data)
    if all(size % count == 0 for size, count in zip(sizes[-rank:], output_size, strict=True)):
        return _average_pool(rank, data, (np.array(sizes[-rank:]) // output_size).tolist())
    weights = {}
    for axis, places in enumerate(_adaptive_places(data, output_size), len(sizes) - rank):
        hits = (places[:, :, None] == np.arange(sizes[axis])).any(1)
        weights[axis] = hits / hits.sum(1, keepdims=True)
    return resampled(data, weights)


def _resize(operator: Any, data: Any, output_size: list[int] | None, *settings: Any) -> Any:
    """PyTorch resizes one axis of the identity at a time, which shows the weights."""
    sizes, weights = sizes_of(data), {}
    dtype = torch.float64 if dtype_of(data) == "float64" else torch.float32
    rank = len(sizes) - 2
    if not holds_floats(data) and "nearest" not in operator.__name__:
        raise ValueError(f"it interpolates only floats, not {dtype_of(data)}")
    for axis in range(rank):

        def alone(setting: Any, others: Any, axis: int = axis) -> Any:
            return [setting[axis] if place == axis else others for place in range(rank)]

        # With a side of 1, PyTorch's antialiasing takes another path, and gives other weights.
        identity = torch.eye(sizes[2 + axis], dtype=dtype).reshape(1, -1, *alone(sizes[2:], 1))
        identity = identity.expand(1, -1, *alone(sizes[2:], 2)).contiguous()
        if operator._overloadname == "vec":
            chosen = [*settings[:-1], settings[-1] and alone(settings[-1], 1.0)]
        else:
            flags = [setting for setting in settings if isinstance(setting, bool)]
            chosen = [*flags, *alone([*settings[len(flags) :], *[None] * rank], None)]
        result = operator(identity, output_size and alone(output_size, 2), *chosen)
        weights[2 + axis] = result[0][(slice(None), *alone([slice(None)] * rank, 0))].T.numpy()
    return resampled(data, weights)


def _moved(operator: Any, data: Any, *arguments: Any, **keywords: Any) -> Any:
    """For an operator that only moves entries. PyTorch moves their positions."""
    positions = torch.arange(math.prod(sizes_of(data))).reshape(sizes_of(data))
    return rearranged(data, operator(positions, *arguments, **keywords).numpy())


def _pad(mode: str, data: Any, pad: list[int], value: float = 0) -> Any:
    """PyTorch lists the last axis first."""
    widths = np.zeros((len(sizes_of(data)), 2), int)
    widths[len(widths) - len(pad) // 2 :] = np.reshape(pad, (-1, 2))[::-1]
    return indexing.cropped(indexing.padded(data, widths, mode, value), widths)


def _index_put(data: Any, indices: list[Any], values: Any, accumulate: bool = False) -> Any:
    return indexing.assigned(data, indices, as_type(values, dtype_of(data)), accumulate)


def _scatter(data: Any, dim: int, index: Any, src: Any, reduce: str = "update") -> Any:
    return indexing.scattered(data, dim, index, src, {"multiply": "mul"}.get(reduce, reduce))


def _scatter_reduce(data: Any, dim: int, index: Any, src: Any, reduce: str, include_self: bool = True) -> Any:
    dtype = dtype_of(data)
    least, most = (-np.inf, np.inf) if holds_floats(data) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    rules = {"sum": ("add", 0), "mean": ("add", 0), "prod": ("mul", 1), "amax": ("max", least), "amin": ("min", most)}
    name, neutral = rules[reduce]
    start = data if include_self else indexing.scattered(data, dim, index, neutral)
    result = indexing.scattered(start, dim, index, src, name)
    if reduce != "mean":
        return result
    counts = indexing.scattered(like(data, np.full(sizes_of(data), include_self)), dim, index, 1, "add")
    return _divide(result, emit(op.maximum(counts, like(data, 1))), None if holds_floats(data) else "floor")


def _slice_scatter(
    data: Any, src: Any, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Any:
    dim, size = dim % len(sizes_of(data)), sizes_of(data)[dim]
    chosen = np.arange(size)[start:end:step]
    if len(chosen) in (0, size):
        return src if len(chosen) else data
    places = np.full(size, -1)
    places[chosen] = range(len(chosen))
    is_chosen = constant((places >= 0).reshape(-1, *[1] * (len(sizes_of(data)) - dim - 1)))
    spread = op.take(as_type(src, dtype_of(data)), constant(places.clip(0)), dim)
    return op.where(is_chosen, spread, data)


def _embedding(weight: Any, indices: Any, *_for_training: Any) -> Any:
    """TVM's converter narrows the indices to 32 bits."""
    return op.take(weight, indices, 0)


_RESIZES = """upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d upsample_bicubic2d
    upsample_trilinear3d _upsample_bilinear2d_aa _upsample_bicubic2d_aa""".split()
RESIZE_OPERATORS = [getattr(getattr(aten, name), overload) for name in _RESIZES for overload in ("vec", "default")]
CONVERTERS: dict[str, Converter] = {
    "add.Scalar": _scaled_sum(op.add),
    "sub.Scalar": _scaled_sum(op.subtract),
    **dict.fromkeys(("div.Tensor_mode", "div.Scalar_mode"), _divide),
    "floor_divide.default": _binary(arithmetic.floored_quotient),
    **dict.fromkeys(("fmod.Tensor", "fmod.Scalar"), _binary(arithmetic.truncated_remainder)),
    **{f"remainder.{kind}": _binary(arithmetic.floored_remainder) for kind in ("Tensor", "Scalar", "Scalar_Tensor")},
    **dict.fromkeys(("pow.Scalar", "pow.Tensor_Scalar", "pow.Tensor_Tensor"), _binary(_power)),
    **dict.fromkeys(("clamp.default", "clamp.Tensor"), _clamp),
    **dict.fromkeys(("ne.Tensor", "ne.Scalar"), _binary(_not_equal)),
    "elu.default": _elu,
    "expm1.default": arithmetic.expm1,
    "log1p.default": arithmetic.log1p,
    "_to_copy.default": _to_copy,
    **dict.fromkeys(("any.default", "any.dim", "any.dims"), _any),
    **dict.fromkeys(("mean.default", "mean.dim"), _reduction(op.mean)),
    **dict.fromkeys(("prod.default", "prod.dim_int"), _reduction(op.prod)),
    "cumsum.default": lambda data, dim, dtype=None: op.cumsum(data, dim),
    "cumprod.default": lambda data, dim, dtype=None: op.cumprod(data, dim),
    "var.correction": _variance,
    "max.dim": _extreme(op.max, op.argmax),
    "min.dim": _extreme(op.min, op.argmin),
    **dict.fromkeys(("sort.default", "sort.stable"), _sort),
    "topk.default": _topk,
    "native_layer_norm.default": _layer_norm,
    "native_group_norm.default": _group_norm,
    "_native_batch_norm_legit.no_stats": _batch_norm_by_batch,
    **{f"avg_pool{rank}d.default": partial(_average_pool, rank) for rank in (1, 2, 3)},
    **{f"max_pool{rank}d_with_indices.default": partial(_max_pool, rank) for rank in (2, 3)},
    **{f"_adaptive_avg_pool{rank}d.default": _adaptive_average_pool for rank in (2, 3)},
    "adaptive_avg_pool1d.default": _adaptive_average_pool,
    **{
        f"adaptive_max_pool{rank}d.default": lambda data, size: pooling.maxima(data, _adaptive_places(data, size))
        for rank in (2, 3)
    },
    **{operator.__name__: partial(_resize, operator) for operator in RESIZE_OPERATORS},
    **{operator.__name__: partial(_moved, operator) for operator in (aten.diagonal.default, aten.unfold.default)},
    **{f"reflection_pad{rank}d.default": partial(_pad, "reflect") for rank in (1, 2, 3)},
    **{f"replication_pad{rank}d.default": partial(_pad, "edge") for rank in (1, 2, 3)},
    "constant_pad_nd.default": partial(_pad, "constant"),
    "index.Tensor": indexing.indexed,
    "index_put.default": _index_put,
    **{f"scatter.{kind}": _scatter for kind in ("src", "value", "reduce", "value_reduce")},
    "scatter_add.default": partial(_scatter, reduce="add"),
    "scatter_reduce.two": _scatter_reduce,
    "slice_scatter.default": _slice_scatter,
    "embedding.default": _embedding,
}
