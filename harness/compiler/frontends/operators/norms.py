"""Norms that stay right when the mean dwarfs the spread. TVM takes a variance as E[x²] - E[x]², which then cancels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tvm.relax import op

from harness.compiler.frontends.values import emit, like, reshaped, sizes_of


@dataclass(frozen=True)
class Moments:
    """The mean and the variance keep their axes."""

    centred: Any
    mean: Any
    variance: Any

    def inverse_deviation(self, epsilon: float) -> Any:
        return emit(op.rsqrt(self.variance + like(self.variance, epsilon)))

    def normalised(self, epsilon: float) -> Any:
        return emit(self.centred * self.inverse_deviation(epsilon))


def moments(data: Any, axes: Sequence[int]) -> Moments:
    """Sums are taken of the distances from one entry, which are small, and zero where all entries are equal."""
    axes = list(axes)
    first = emit(op.strided_slice(data, axes, [0] * len(axes), [1] * len(axes))) if axes else data
    shift = emit(op.mean(data - first, axes, keepdims=True))
    centred = emit(data - first - shift)
    return Moments(centred, emit(first + shift), emit(op.mean(centred * centred, axes, keepdims=True)))


def scaled(data: Any, gain: Any, shift: Any) -> Any:
    """Either may be None."""
    data = data if gain is None else emit(data * gain)
    return data if shift is None else emit(data + shift)


def scaled_by_channel(data: Any, gain: Any, shift: Any) -> Any:
    ones = [1] * (len(sizes_of(data)) - 2)
    return scaled(data, *(None if part is None else reshaped(part, [-1, *ones]) for part in (gain, shift)))


def group_moments(data: Any, groups: int) -> Moments:
    batch, channels, *sides = sizes_of(data)
    return moments(reshaped(data, [batch, groups, channels // groups, math.prod(sides)]), [2, 3])


def group_norm(data: Any, groups: int, gain: Any, shift: Any, epsilon: float) -> Any:
    return scaled_by_channel(reshaped(group_moments(data, groups).normalised(epsilon), sizes_of(data)), gain, shift)


def layer_norm(data: Any, axes: Sequence[int], gain: Any, shift: Any, epsilon: float) -> Any:
    """Over the last axis alone it stays one operator, which the passes give a quick kernel."""
    row = sizes_of(data)[-1:]
    if len(axes) > 1 or any(part is not None and sizes_of(part) != row for part in (gain, shift)):
        return scaled(moments(data, axes).normalised(epsilon), gain, shift)
    gain = like(data, [1] * row[0]) if gain is None else gain
    shift = like(data, [0] * row[0]) if shift is None else shift
    return emit(op.nn.layer_norm(data, gain, shift, [-1], epsilon))
