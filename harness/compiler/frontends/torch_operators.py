"""Operators of PyTorch that every version of the graph passes converts itself, since a stored run's kernels came so.

Each takes ATen's arguments. From version 4 on, those of `torch_corrections` go first.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from tvm import relax
from tvm.relax import op

from harness.compiler.frontends.values import emit, is_tensor, like, sizes_of, sliced


def _scaled_sum(operator: Callable[[Any, Any], Any], left: Any, right: Any, alpha: float = 1) -> Any:
    """TVM's converter ignores `alpha`."""
    tensor = left if is_tensor(left) else right
    left, right = like(tensor, left), like(tensor, right)
    return operator(left, right if alpha == 1 else right * like(tensor, alpha))


def _select(source: Any, axis: int, index: int) -> Any:
    """TVM's converter reads out of bounds for a negative index."""
    index %= sizes_of(source)[axis]
    return op.squeeze(sliced(source, axis, index, index + 1), [axis])


def _cat(parts: list[Any], axis: int = 0) -> Any:
    """PyTorch skips an empty tensor, whatever its shape."""
    parts = [part for part in parts if 0 not in sizes_of(part)]
    return parts[0] if len(parts) == 1 else op.concat(parts, axis)


def _least_along(source: Any, dim: int, keepdim: bool = False) -> Any:
    return emit(relax.Tuple([op.min(source, dim, keepdim), op.argmin(source, dim, keepdim)]))


def _pad(mode: str, source: Any, widths: list[int]) -> Any:
    # PyTorch lists the last axis first.
    flat = np.reshape(widths, (-1, 2))[::-1].reshape(-1).tolist()
    return op.nn.pad(source, [0] * (2 * source.ty.ndim - len(flat)) + flat, mode)


def _scatter_add(target: Any, dim: int, index: Any, source: Any) -> Any:
    sizes = list(sizes_of(index))
    part = op.strided_slice(source, list(range(len(sizes))), [0] * len(sizes), sizes)
    return op.scatter_elements(target, index, part, dim, "add")


def _fake_quantize(source: Any, scale: float, zero: int, least: int, most: int) -> Any:
    """Beside its result, it tells which values were in range."""
    steps = emit(op.round(source * like(source, 1 / np.float32(scale))))
    kept = emit(op.clip(steps, least - zero, most - zero))
    return emit(relax.Tuple([kept * like(source, scale), op.equal(kept, steps)]))


CONVERTERS: dict[str, Callable[..., Any]] = {
    "add.Tensor": partial(_scaled_sum, op.add),
    "sub.Tensor": partial(_scaled_sum, op.subtract),
    "select.int": _select,
    "cat.default": _cat,
    "amax.default": lambda source, dim=(), keepdim=False: op.max(source, list(dim) or None, keepdim),
    "amin.default": lambda source, dim=(), keepdim=False: op.min(source, list(dim) or None, keepdim),
    "any.default": lambda source: op.max(op.astype(op.astype(source, "bool"), "int32")),
    "prod.dim_int": lambda source, dim, keepdim=False, **_: op.prod(source, dim, keepdim),
    "scatter_add.default": _scatter_add,
    "fake_quantize_per_tensor_affine_cachemask.default": _fake_quantize,
    "min.dim": _least_along,
    **{f"reflection_pad{rank}d.default": partial(_pad, "reflect") for rank in (1, 2, 3)},
    **{f"replication_pad{rank}d.default": partial(_pad, "replicate") for rank in (1, 2, 3)},
}
