"""Resizing and averaging, by the weights that the source itself gives each position. So every attribute counts."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from tvm.relax import op

from harness.compiler.frontends.values import constant, dtype_of, emit, like, reshaped, sizes_of

Weights = Mapping[int, np.ndarray]
"""For each axis that changes, a matrix with a row an output position and a column an input position."""
# The source works out its coordinates in float32.
_CLOSE = 1e-4


def _nearest(size: int, wanted: int) -> np.ndarray | None:
    return None if wanted % size else np.eye(size).repeat(wanted // size, 0)


def _linear(coordinates: np.ndarray, size: int) -> np.ndarray:
    return np.maximum(1 - np.abs(coordinates.clip(0, size - 1)[:, None] - np.arange(size)), 0)


_BY_TVM: dict[tuple[str, str], Callable[[int, int], np.ndarray | None]] = {
    ("nearest_neighbor", "asymmetric"): _nearest,
    ("linear", "half_pixel"): lambda size, wanted: _linear((np.arange(wanted) + 0.5) * size / wanted - 0.5, size),
    ("linear", "align_corners"): lambda size, wanted: (
        _linear(np.linspace(0, size - 1, wanted), size) if wanted > 1 else None
    ),
}


def _by_tvm(data: Any, weights: Weights) -> Any:
    """TVM's own operator where it has the same weights, since that one can keep the channels last."""
    if len(sizes_of(data)) != 4 or set(weights) != {2, 3} or dtype_of(data) != "float32":
        return None
    for (method, coordinates), weigh in _BY_TVM.items():
        pairs = [(matrix, weigh(*matrix.shape[::-1])) for matrix in weights.values()]
        if all(usual is not None and np.allclose(matrix, usual, 0, _CLOSE) for matrix, usual in pairs):
            size = [len(weights[2]), len(weights[3])]
            return emit(op.image.resize2d(data, size, None, "NCHW", method, coordinates, rounding_method="floor"))
    return None


def _along(data: Any, axis: int, matrix: np.ndarray) -> Any:
    taps = max(int(np.count_nonzero(matrix, axis=1).max()), 1)
    places = np.argsort(matrix == 0, axis=1, kind="stable")[:, :taps]
    factors = np.take_along_axis(matrix, places, 1)
    # A spare tap reads what its row reads anyway, so that an infinity elsewhere does not reach it.
    places = np.where(factors == 0, places[:, :1], places)
    if taps == 1 and (factors == 1).all():
        return emit(op.take(data, constant(places[:, 0], "int64"), axis))
    factors = factors.reshape(*factors.shape, *[1] * (len(sizes_of(data)) - axis - 1))
    return emit(op.sum(op.take(data, constant(places, "int64"), axis) * like(data, factors), axis + 1))


def resampled(data: Any, weights: Weights) -> Any:
    if (result := _by_tvm(data, weights)) is not None:
        return result
    for axis, matrix in weights.items():
        if not np.array_equal(matrix, np.eye(matrix.shape[1])):
            data = _along(data, axis, matrix)
    return data


def rearranged(data: Any, positions: np.ndarray) -> Any:
    """Each entry of the result is the one at that position of the flattened data."""
    flat = reshaped(data, [int(np.prod(sizes_of(data)))])
    if np.array_equal(positions.reshape(-1), np.arange(sizes_of(flat)[0])):
        return reshaped(data, positions.shape)
    return emit(op.take(flat, constant(positions, "int64"), 0))
