"""Operators of PyTorch that every version of the graph passes converts itself, since a stored run's kernels came so.

Each takes the builder, then ATen's arguments. From version 4 on, those of `torch_corrections` go first.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from tvm import relax

from harness.compiler.frontends.values import constant, dtype_of, is_tensor, shape_of


def _scaled_sum(operator: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """TVM's converter ignores `alpha`."""

    def converter(builder: Any, left: Any, right: Any, alpha: float = 1) -> Any:
        dtype = dtype_of(left if is_tensor(left) else right)
        left, right = (own if is_tensor(own) else constant(own, dtype) for own in (left, right))
        return builder.emit(operator(left, right if alpha == 1 else relax.op.multiply(right, constant(alpha, dtype))))

    return converter


def _select(builder: Any, source: Any, axis: int, index: int) -> Any:
    """TVM's converter reads out of bounds for a negative index."""
    index %= (shape_of(source) or ())[axis]
    return builder.emit(relax.op.squeeze(relax.op.strided_slice(source, [axis], [index], [index + 1]), [axis]))


def _cat(builder: Any, parts: list[Any], axis: int = 0) -> Any:
    """PyTorch skips an empty tensor, whatever its shape."""
    parts = [part for part in parts if 0 not in (shape_of(part) or ())]
    return parts[0] if len(parts) == 1 else builder.emit(relax.op.concat(parts, axis))


def _extreme(operator: Callable[..., Any]) -> Callable[..., Any]:
    def converter(builder: Any, source: Any, dim: Any = (), keepdim: bool = False) -> Any:
        return builder.emit(operator(source, list(dim) or None, keepdim))

    return converter


def _least_along(builder: Any, source: Any, dim: int, keepdim: bool = False) -> Any:
    return builder.emit(relax.Tuple([own(source, dim, keepdim) for own in (relax.op.min, relax.op.argmin)]))


def _padding(mode: str) -> Callable[..., Any]:
    def converter(builder: Any, source: Any, widths: list[int]) -> Any:
        # PyTorch lists the last axis first.
        pairs = [widths[start : start + 2] for start in range(0, len(widths), 2)][::-1]
        flat = [0, 0] * (source.ty.ndim - len(pairs)) + [width for pair in pairs for width in pair]
        return builder.emit(relax.op.nn.pad(source, flat, mode))

    return converter


def _any(builder: Any, source: Any) -> Any:
    return builder.emit(relax.op.max(relax.op.astype(relax.op.astype(source, "bool"), "int32")))


def _product(builder: Any, source: Any, dim: int, keepdim: bool = False, **_: Any) -> Any:
    return builder.emit(relax.op.prod(source, dim, keepdim))


def _scatter_add(builder: Any, target: Any, dim: int, index: Any, source: Any) -> Any:
    sizes = list(shape_of(index) or ())
    part = relax.op.strided_slice(source, list(range(len(sizes))), [0] * len(sizes), sizes)
    return builder.emit(relax.op.scatter_elements(target, index, part, dim, "add"))


def _fake_quantize(builder: Any, source: Any, scale: float, zero: int, least: int, most: int) -> Any:
    """Beside its result, it tells which values were in range."""
    dtype = dtype_of(source)
    steps = builder.emit(relax.op.round(source * constant(1 / np.float32(scale), dtype)))
    kept = builder.emit(relax.op.clip(steps, least - zero, most - zero))
    return builder.emit(relax.Tuple([kept * constant(scale, dtype), relax.op.equal(kept, steps)]))


CONVERTERS: dict[str, Callable[..., Any]] = {
    "add.Tensor": _scaled_sum(relax.op.add),
    "sub.Tensor": _scaled_sum(relax.op.subtract),
    "select.int": _select,
    "cat.default": _cat,
    "amax.default": _extreme(relax.op.max),
    "amin.default": _extreme(relax.op.min),
    "any.default": _any,
    "prod.dim_int": _product,
    "scatter_add.default": _scatter_add,
    "fake_quantize_per_tensor_affine_cachemask.default": _fake_quantize,
    "min.dim": _least_along,
    **{f"reflection_pad{rank}d.default": _padding("reflect") for rank in (1, 2, 3)},
    **{f"replication_pad{rank}d.default": _padding("replicate") for rank in (1, 2, 3)},
}
