"""Divisions and remainders with the signs and roundings of Python and C, and functions that are exact near zero."""

import math
from typing import Any

import numpy as np
from tvm.relax import op

from harness.compiler.frontends.values import array_of, as_type, dtype_of, emit, holds_floats, like

_SERIES_BELOW, _SERIES_TERMS = 0.1, 14


def _divisor(value: Any) -> Any:
    """The source refuses to divide an integer by zero, and the CPU would end the caller's process."""
    if holds_floats(value) or array_of(value) is not None:
        return value
    return emit(op.where(op.equal(value, like(value, 0)), like(value, 1), value))


def truncated_remainder(left: Any, right: Any) -> Any:
    """The remainder has the sign of `left`."""
    return emit(op.mod(left, _divisor(right)))


def truncated_quotient(left: Any, right: Any) -> Any:
    quotient = emit(op.divide(left, _divisor(right)))
    return emit(op.trunc(quotient)) if holds_floats(left) else quotient


def _has_other_sign(rest: Any, right: Any) -> Any:
    zero = like(rest, 0)
    return op.logical_and(op.not_equal(rest, zero), op.logical_xor(op.less(rest, zero), op.less(right, zero)))


def floored_remainder(left: Any, right: Any) -> Any:
    """It has the sign of `right`. TVM's goes by the rounded quotient, which loses a large number's remainder."""
    if not holds_floats(left):
        return emit(op.floor_mod(left, _divisor(right)))
    rest = truncated_remainder(left, right)
    return emit(op.where(_has_other_sign(rest, right), rest + right, rest))


def floored_quotient(left: Any, right: Any) -> Any:
    """As in Python, 0.5 // 0.1 is 4, though 0.5 / 0.1 rounds to 5."""
    if not holds_floats(left):
        return emit(op.floor_divide(left, _divisor(right)))
    rest = truncated_remainder(left, right)
    whole = op.round((left - rest) / right) - as_type(_has_other_sign(rest, right), dtype_of(rest))
    return emit(op.where(op.equal(right, like(right, 0)), left / right, whole))


def integer_power(base: Any, exponent: Any) -> Any:
    """It squares, since a float cannot hold every result. A negative power is rounded towards zero."""
    known, one = array_of(exponent), like(base, 1)
    most = np.iinfo(dtype_of(base)).max if known is None else int(abs(known).max(initial=1))
    size, result, square = emit(op.abs(exponent)), one, base
    for bit in range(most.bit_length()):
        is_set = op.not_equal(op.bitwise_and(size, like(size, 1 << bit)), like(size, 0))
        result, square = emit(op.where(is_set, result * square, result)), emit(square * square)
    vanishes = op.logical_and(op.less(exponent, like(exponent, 0)), op.not_equal(op.abs(base), one))
    return emit(op.where(vanishes, like(base, 0), result))


def _near_zero(value: Any, coefficients: list[float], elsewhere: Any) -> Any:
    """The power series with these coefficients from the first power on, where `elsewhere` would cancel."""
    series = like(value, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        series = series * value + like(value, coefficient)
    return emit(op.where(op.less(op.abs(value), like(value, _SERIES_BELOW)), series * value, elsewhere))


def _powers(value: Any) -> range:
    return range(1, 1 + (_SERIES_TERMS if dtype_of(value) == "float64" else _SERIES_TERMS // 2))


def expm1(value: Any) -> Any:
    return _near_zero(value, [1 / math.factorial(n) for n in _powers(value)], op.exp(value) - like(value, 1))


def log1p(value: Any) -> Any:
    return _near_zero(value, [(-1) ** (n + 1) / n for n in _powers(value)], op.log(value + like(value, 1)))
