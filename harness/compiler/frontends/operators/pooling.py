"""Pooling with any padding, dilation and rounding, and with the positions of the maxima."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm.relax import op

from harness.compiler.frontends.operators.resampling import resampled
from harness.compiler.frontends.values import constant, emit, like, reshaped, sizes_of


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    rounds_up: bool

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def count(self) -> int:
        steps = (self.size + self.before + self.after - self.span) / self.stride
        if not self.rounds_up:
            return math.floor(steps) + 1
        # No window starts in the padding at the end.
        return min(math.ceil(steps), (self.size + self.before - 1) // self.stride) + 1

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the padding."""
        return max((self.count - 1) * self.stride + self.span - self.size - self.before - self.after, 0)

    def places(self) -> np.ndarray:
        """A row a window. Those in the padding lie outside the axis."""
        return np.arange(self.count)[:, None] * self.stride - self.before + np.arange(self.kernel) * self.dilation

    def hits(self) -> np.ndarray:
        """A row a window, with a one for each place of the axis that it covers."""
        return (self.places()[:, :, None] == np.arange(self.size)).sum(1)


def _by_tvm(kind: str, data: Any, windows: Sequence[Window], counts_padding: bool = False) -> Any:
    """The overhang is given as padding, since TVM rounds up by another rule."""
    pads = [w.before for w in windows] + [w.after + w.overhang for w in windows]
    kernel, strides, dilations = ([getattr(w, name) for w in windows] for name in ("kernel", "stride", "dilation"))
    pool = getattr(op.nn, f"{kind}_pool{len(windows)}d")
    result = emit(pool(data, kernel, strides, pads, dilations, False, counts_padding))
    counts = [w.count for w in windows]
    if list(sizes_of(result)[2:]) == counts:
        return result
    return emit(op.strided_slice(result, list(range(2, 2 + len(counts))), [0] * len(counts), counts))


def max_pool(data: Any, windows: Sequence[Window]) -> Any:
    return _by_tvm("max", data, windows)


def sum_pool(data: Any, windows: Sequence[Window], divisor: int = 1) -> Any:
    sums = resampled(data, {axis: window.hits() for axis, window in enumerate(windows, 2)})
    return sums if divisor == 1 else emit(sums / like(data, divisor))


def average_pool(data: Any, windows: Sequence[Window], counts_padding: bool) -> Any:
    if all(w.dilation == 1 and not (counts_padding and w.overhang) for w in windows):
        return _by_tvm("avg", data, windows, counts_padding)
    weights = {}
    for axis, window in enumerate(windows, 2):
        places, hits = window.places(), window.hits()
        counts = (places < window.size + window.after).sum(1) if counts_padding else hits.sum(1)
        weights[axis] = hits / np.maximum(counts, 1)[:, None]
    return resampled(data, weights)


def inside_places(window: Window) -> np.ndarray:
    """A place in the padding repeats the window's first one inside, which changes no maximum."""
    places = window.places()
    is_inside = (places >= 0) & (places < window.size)
    first = np.take_along_axis(places, is_inside.argmax(1)[:, None], 1)
    return np.where(is_inside, places, first).clip(0, window.size - 1)


def adaptive_places(size: int, count: int) -> np.ndarray:
    starts, ends = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
    return np.minimum(starts[:, None] + np.arange((ends - starts).max()), ends[:, None] - 1)


def maxima(data: Any, places: Sequence[np.ndarray]) -> tuple[Any, Any]:
    """Over the last axes, each with its windows' places: the maxima, and their first positions in the flat image."""
    shape, rank = sizes_of(data), len(places)
    positions = np.zeros((1, 1), np.int64)
    for size, along in zip(shape[-rank:], places, strict=True):
        positions = (positions[:, None, :, None] * size + along[:, None]).reshape(len(positions) * len(along), -1)
    windows = emit(op.take(reshaped(data, [*shape[:-rank], -1]), constant(positions), len(shape) - rank))
    starts = constant(np.arange(len(positions)) * positions.shape[1])
    found = op.take(constant(positions.reshape(-1)), op.argmax(windows, -1) + starts, 0)
    result = [*shape[:-rank], *map(len, places)]
    return reshaped(op.max(windows, -1), result), reshaped(found, result)
