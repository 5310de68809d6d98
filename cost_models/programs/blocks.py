"""Small readings of TVM's IR that several views share."""

from typing import Any

import tvm
import tvm_ffi

_OPERATIONS = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 2, "Min": 3, "Max": 3, "Select": 3, "Call": 4}
OPERATION_KINDS = ("add", "multiply", "divide", "compare", "call")


def identity(node: Any) -> int:
    """A key for one IR object. Comparing the objects themselves would build an expression."""
    return node.__chandle__()


def shape(region: Any) -> list[int]:
    return [int(getattr(size, "value", 1)) for size in region.source.shape]


def extent(span: Any) -> int:
    """The extent of a loop or a range. One that depends on the data counts as one step."""
    return int(getattr(span.extent, "value", 1))


def timed_body(schedule: Any) -> Any:
    """Weights are laid out when a network is compiled, so those loops take none of the measured time."""
    return tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(schedule.mod)["main"].body


def operation_counts(block: Any) -> list[int]:
    """A block's floating-point operations for one step, in the order of `OPERATION_KINDS`."""
    counts = [0] * len(OPERATION_KINDS)

    def count(node: Any) -> Any:
        kind = type(node).__name__
        if kind in _OPERATIONS and "float" in str(getattr(node.ty, "dtype", "")):
            counts[_OPERATIONS[kind]] += 1
        # Index arithmetic is not the kernel's work.
        return tvm_ffi.WalkResult.SKIP if kind == "TensorLoad" else None

    tvm_ffi.structural_walk(getattr(block.body, "value", block.body), (tvm.ir.Expr, count), order="pre")
    return counts
