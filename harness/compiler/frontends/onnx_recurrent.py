"""ONNX's RNN, GRU and LSTM, written out step by step. All steps' inputs are multiplied at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tvm.relax import op

from harness.compiler.frontends.onnx_node import Node
from harness.compiler.frontends.operators.indexing import permuted
from harness.compiler.frontends.values import array_of, constant, emit, like, reshaped, sizes_of, sliced

Activation = Callable[[Any], Any]
_ACTIVATIONS: dict[str, Activation] = {"sigmoid": op.sigmoid, "tanh": op.tanh, "relu": op.nn.relu}
_USUAL = {"RNN": [b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"]}


def _entry(value: Any, index: int) -> Any:
    if (array := array_of(value)) is not None:
        return constant(array[index])
    return reshaped(sliced(value, 0, index, index + 1), sizes_of(value)[1:])


def _parts(value: Any, count: int) -> list[Any]:
    """Equal parts along the last axis."""
    if (array := array_of(value)) is not None:
        return [constant(part) for part in np.split(array, count, -1)]
    width = sizes_of(value)[-1] // count
    return [sliced(value, len(sizes_of(value)) - 1, start, start + width) for start in range(0, count * width, width)]


def _transposed(value: Any) -> Any:
    array = array_of(value)
    return permuted(value, [1, 0]) if array is None else constant(array.T)


@dataclass(frozen=True)
class _Cell:
    """One direction. Each method goes from a step's share of the gates and the states to the next states."""

    node: Node
    recurrence: Any
    bias: Any
    peepholes: Any
    activations: list[Activation]

    def _gate(self, number: int, value: Any) -> Any:
        limit = self.node.attributes.get("clip")
        return emit(self.activations[number](value if limit is None else op.clip(value, -limit, limit)))

    def rnn(self, given: Any, hidden: Any) -> list[Any]:
        return [self._gate(0, op.matmul(hidden, self.recurrence) + self.bias + given)]

    def gru(self, given: Any, hidden: Any) -> list[Any]:
        parts = zip(*(_parts(whole, 3) for whole in (given, self.recurrence, self.bias)), strict=True)
        *gates, (share, weights, bias) = parts
        update, reset = (self._gate(0, op.matmul(hidden, matrix) + shift + part) for part, matrix, shift in gates)
        if self.node.attributes.get("linear_before_reset", 0):
            new = self._gate(1, reset * (op.matmul(hidden, weights) + bias) + share)
        else:
            new = self._gate(1, op.matmul(reset * hidden, weights) + bias + share)
        return [emit(new + update * (hidden - new))]

    def lstm(self, given: Any, hidden: Any, memory: Any) -> list[Any]:
        entering, leaving, keeping, new = _parts(emit(op.matmul(hidden, self.recurrence) + self.bias + given), 4)
        peepholes = [] if self.peepholes is None else _parts(self.peepholes, 3)
        if peepholes:
            entering, keeping = entering + peepholes[0] * memory, keeping + peepholes[2] * memory
        entering = self._gate(0, entering)
        is_coupled = self.node.attributes.get("input_forget", 0)
        keeping = like(memory, 1) - entering if is_coupled else self._gate(0, keeping)
        memory = emit(keeping * memory + entering * self._gate(1, new))
        leaving = self._gate(0, leaving + peepholes[1] * memory if peepholes else leaving)
        return [emit(leaving * self.activations[2](memory)), memory]


def _activations(node: Node, direction: int) -> list[Activation]:
    usual = _USUAL[node.proto.op_type]
    names = node.attributes.get("activations", usual * 2)[direction * len(usual) :][: len(usual)]
    if any(name.decode().lower() not in _ACTIVATIONS for name in names):
        raise node.refuse("activations")
    return [_ACTIVATIONS[name.decode().lower()] for name in names]


def _unrolled(
    step: Callable[..., list[Any]], given: Any, states: list[Any], lengths: Any, is_reverse: bool
) -> list[Any]:
    """Every step's hidden state, and then the last states. Past its length, a sequence gives zeros."""
    times, hidden = range(sizes_of(given)[0]), {}
    for time in reversed(times) if is_reverse else times:
        new = step(_entry(given, time), *states)
        hidden[time] = new[0]
        if lengths is not None:
            is_live = emit(op.greater(reshaped(lengths, [-1, 1]), like(lengths, time)))
            hidden[time] = emit(op.where(is_live, new[0], like(given, 0)))
            new = [emit(op.where(is_live, *pair)) for pair in zip(new, states, strict=True)]
        states = new
    if lengths is not None:
        has_steps = op.greater(reshaped(lengths, [-1, 1]), like(lengths, 0))
        states = [emit(op.where(has_steps, state, like(given, 0))) for state in states]
    return [emit(op.stack([hidden[time] for time in times], 0)), *states]


def _recurrent(state_count: int, node: Node) -> Any:
    data, weights, recurrence, bias, lengths, *starts, peepholes = node.operands(8)
    is_batch_first, direction = node.attributes.get("layout", 0), node.word("direction", "forward")
    swap = partial(permuted, order=[1, 0, 2] if is_batch_first else [0, 1, 2])
    data, (directions, gates, width) = swap(data), sizes_of(recurrence)
    steps, batch, features = sizes_of(data)
    if node.attributes.get("hidden_size", width) != width:
        raise node.refuse("hidden_size")
    zeros = like(data, np.zeros((directions, batch, width)))
    starts = [zeros if start is None else swap(start) for start in starts[:state_count]]
    bias, found = like(data, np.zeros((directions, 2 * gates))) if bias is None else bias, []
    for number in range(directions):
        first_bias, second_bias = _parts(_entry(bias, number), 2)
        holes = None if peepholes is None else _entry(peepholes, number)
        cell = _Cell(node, _transposed(_entry(recurrence, number)), second_bias, holes, _activations(node, number))
        given = op.matmul(reshaped(data, [steps * batch, features]), _transposed(_entry(weights, number))) + first_bias
        step, states = getattr(cell, node.proto.op_type.lower()), [_entry(start, number) for start in starts]
        is_reverse = number == 1 or direction == "reverse"
        found.append(_unrolled(step, reshaped(given, [steps, batch, gates]), states, lengths, is_reverse))
    every, *last = zip(*found, strict=True)
    every = permuted(emit(op.stack(every, 1)), [2, 0, 1, 3] if is_batch_first else [0, 1, 2, 3])
    return [every, *(swap(emit(op.stack(states, 0))) for states in last)]


CONVERTERS: dict[str, Callable[[Node], Any]] = {
    "RNN": partial(_recurrent, 1),
    "GRU": partial(_recurrent, 1),
    "LSTM": partial(_recurrent, 2),
}
