"""Reading and assigning by tensors of indices along any axes, with NumPy's rules."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tvm.relax import op

from harness.compiler.frontends.values import (
    array_of,
    as_type,
    constant,
    dtype_of,
    emit,
    is_tensor,
    like,
    reshaped,
    sizes_of,
    sliced,
)

Indices = Sequence[Any]
"""For each leading axis a tensor, or None for the whole axis."""


def from_the_start(index: Any, size: Any) -> Any:
    """A negative index counts from the end. TVM would read and write out of bounds."""
    if dtype_of(index) not in ("int32", "int64"):
        return index
    return emit(op.where(op.less(index, like(index, 0)), op.add(index, like(index, size)), index))


def wrapped(index: Any, size: Any) -> Any:
    """`size` is a number, or one for each entry along the last axis."""
    array = array_of(index)
    return from_the_start(as_type(index, "int64"), size) if array is None else constant(array % size, "int64")


def expanded(value: Any, shape: Sequence[int]) -> Any:
    return value if sizes_of(value) == tuple(shape) else emit(op.broadcast_to(value, list(shape)))


def permuted(value: Any, order: Sequence[int]) -> Any:
    return value if list(order) == sorted(order) else emit(op.permute_dims(value, [int(axis) for axis in order]))


class _Selection:
    """The indexed axes are moved to the front, where TVM can index them."""

    def __init__(self, data: Any, indices: Indices) -> None:
        sizes = sizes_of(data)
        axes = [axis for axis, index in enumerate(indices) if index is not None]
        others = [axis for axis in range(len(sizes)) if axis not in axes]
        common = np.broadcast_shapes(*(sizes_of(indices[axis]) for axis in axes)) or (1,)
        parts = [reshaped(expanded(wrapped(indices[axis], sizes[axis]), common), [*common, 1]) for axis in axes]
        self.order = [*axes, *others]
        self.places = parts[0] if len(parts) == 1 else emit(op.concat(parts, -1))
        self.shape = [*common, *(sizes[axis] for axis in others)]
        # Where the indexed axes are neighbours, the selection stands in their place.
        before, rank = axes[0] if axes[-1] - axes[0] < len(axes) else 0, len(common)
        self.result_order = [*range(rank, rank + before), *range(rank), *range(rank + before, len(self.shape))]
        self.result_shape = [self.shape[axis] for axis in self.result_order]
        if not any(sizes_of(indices[axis]) for axis in axes):
            del self.result_shape[before]


def indexed(data: Any, indices: Indices) -> Any:
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    if len(axes) == 1:
        return emit(op.take(data, wrapped(indices[axes[0]], sizes_of(data)[axes[0]]), axes[0]))
    selection = _Selection(data, indices)
    found = emit(op.gather_nd(permuted(data, selection.order), selection.places))
    return reshaped(permuted(found, selection.result_order), selection.result_shape)


def _written(scatter: Callable[..., Any], data: Any, index: Any, values: Any, *options: Any, reduction: str) -> Any:
    """TVM has no arithmetic on booleans, so those are combined as integers."""
    dtype = "int32" if dtype_of(data) == "bool" and reduction != "update" else dtype_of(data)
    result = emit(scatter(as_type(data, dtype), index, as_type(values, dtype), *options, reduction))
    return as_type(result, dtype_of(data))


def scattered_at(data: Any, places: Any, values: Any, reduction: str) -> Any:
    """The last axis of `places` holds an index for each leading axis."""
    return _written(op.scatter_nd, data, places, values, reduction=reduction)


def assigned(data: Any, indices: Indices, values: Any, adds: bool) -> Any:
    selection = _Selection(data, indices)
    spare = max(len(sizes_of(values)) - len(selection.result_shape), 0)
    values = expanded(reshaped(values, sizes_of(values)[spare:]), selection.result_shape)
    values = reshaped(values, [selection.shape[axis] for axis in selection.result_order])
    values = permuted(values, np.argsort(selection.result_order).tolist())
    result = scattered_at(permuted(data, selection.order), selection.places, values, "add" if adds else "update")
    return permuted(result, np.argsort(selection.order).tolist())


def scattered(data: Any, axis: int, index: Any, values: Any, reduction: str = "update") -> Any:
    """`values` may be a number, or larger than `index`."""
    sizes, values = sizes_of(index), like(data, values)
    if sizes_of(values):
        values = emit(op.strided_slice(values, list(range(len(sizes))), [0] * len(sizes), list(sizes)))
    return _written(op.scatter_elements, data, index, expanded(values, sizes), axis % len(sizes), reduction=reduction)


def cropped(data: Any, widths: np.ndarray) -> Any:
    """`widths` has a row an axis, and the negative ones count."""
    for axis, (before, after) in enumerate(np.minimum(widths, 0).tolist()):
        data = sliced(data, axis, -before, sizes_of(data)[axis] + after) if before or after else data
    return data


def padded(data: Any, widths: np.ndarray, mode: Any, value: Any = 0) -> Any:
    """Here the positive ones count. The modes are NumPy's."""
    widths = np.maximum(widths, 0)
    if not widths.any():
        return data
    if mode != "constant":
        for axis, (size, pair) in enumerate(zip(sizes_of(data), widths, strict=True)):
            data = emit(op.take(data, constant(np.pad(np.arange(size), pair, mode)), axis)) if pair.any() else data
        return data
    flat = widths.reshape(-1).tolist()
    # TVM holds the value as a float32.
    if not is_tensor(value) and (dtype_of(data) == "float32" or not value):
        return emit(op.nn.pad(data, flat, "constant", float(np.ravel(value)[0])))
    is_inside = constant(np.pad(np.ones(sizes_of(data), bool), widths))
    return emit(op.where(is_inside, op.nn.pad(data, flat), like(data, value)))
