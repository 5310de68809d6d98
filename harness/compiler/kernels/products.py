"""Reads a fused kernel as one sum of products between pointwise stages, so that it can be written in another way."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import te, tirx

from cost_models.programs.blocks import extent, identity
from cost_models.programs.nests import REDUCTION_AXIS, top_blocks
from harness.compiler.cpu import sketches

Reader = Callable[..., Any]
"""From indices to a value."""


def sizes_of(buffer: Any) -> list[int]:
    return [int(size) for size in buffer.shape]


def indices(*numbers: int) -> list[Any]:
    """The numbers in the type that a fused kernel's indices have."""
    return [tirx.const(number, "int64") for number in numbers]


def _is_plain(block: Any) -> bool:
    """Whether it stores one value at its own spatial axes."""
    spatial = [identity(axis.var) for axis in block.iter_vars if axis.iter_type != REDUCTION_AXIS]
    return isinstance(block.body, tirx.BufferStore) and list(map(identity, block.body.indices)) == spatial


class Product:
    def __init__(self, function: Any, blocks: Sequence[Any], block: Any) -> None:
        self.function, self.block = function, block
        *inputs, self.result = function.params
        self.inputs = [te.placeholder(buffer.shape, buffer.dtype, buffer.name) for buffer in inputs]
        self.shape, self.term = sizes_of(block.writes[0].source), block.body.value.b
        self.summed = [extent(axis.dom) for axis in block.iter_vars[len(self.shape) :]]
        self._given = {identity(buffer): tensor for buffer, tensor in zip(inputs, self.inputs, strict=True)}
        self._stages = {identity(stage.writes[0].source): stage for stage in blocks}

    @classmethod
    def of(cls, function: Any) -> "Product | None":
        module = tvm.IRModule({"main": function})
        if not sketches.suits(module) or not all(map(_is_plain, blocks := top_blocks(module))):
            return None
        sums = [block for block in blocks if block.init is not None]
        parameters = set(map(identity, function.params))
        if len(sums) != 1 or sum(identity(block.writes[0].source) in parameters for block in blocks) != 1:
            return None
        step, written = sums[0].body.value, sums[0].writes[0].source
        is_product = isinstance(step, tirx.Add) and isinstance(step.b, tirx.Mul)
        if not is_product or not all(isinstance(factor, tvm.ir.TensorLoad) for factor in (step.b.a, step.b.b)):
            return None
        return cls(function, blocks, sums[0]) if sizes_of(written) == sizes_of(function.params[-1]) else None

    def place_of(self, buffer: Any) -> int | None:
        """The buffer's place among the kernel's arguments."""
        return next((place for place, given in enumerate(self._given) if given == identity(buffer)), None)

    def value(self, block: Any, value: Any, at: Sequence[Any], known: Mapping[int, Reader]) -> Any:
        """One of a block's values, with these indices for its axes."""
        axes = {identity(axis.var): index for axis, index in zip(block.iter_vars, at, strict=True)}
        placed = tvm_ffi.structural_map(value, (tvm.ir.Var, lambda variable: axes.get(identity(variable), variable)))
        loads = (tvm.ir.TensorLoad, lambda load: self.read(load.source, list(load.indices), known))
        return tvm_ffi.structural_map(placed, loads)

    def read(self, buffer: Any, at: Sequence[Any], known: Mapping[int, Reader]) -> Any:
        """Reads through all pointwise stages, down to the arguments and to the buffers that are `known`."""
        if (reader := known.get(key := identity(buffer), self._given.get(key))) is not None:
            return reader(*at)
        return self.value(self._stages[key], self._stages[key].body.value, at, known)

    def result_at(self, at: Sequence[Any], total: Reader) -> Any:
        return self.read(self.result, at, {identity(self.block.writes[0].source): total})

    def rebuilt(self, inputs: Sequence[te.Tensor], result: te.Tensor) -> Any:
        function = te.create_prim_func([*inputs, result], "int64").without_attr("global_symbol")
        return function.with_attrs(dict(self.function.attrs))
