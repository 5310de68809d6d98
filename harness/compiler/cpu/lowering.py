"""TVM's lowering of scheduled kernels, with two more steps for the programs of our own sketches."""

import math
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from cost_models.programs.task import FORM_MARK
from harness.compiler.cpu import prefetching

PIPELINE = "tunebench"
"""Its name for TVM. It takes kernels whose weights are already in their final layout."""
# A thread's stack has 8 MB on Linux, and a kernel has only a few large buffers.
_LARGEST_ON_STACK = 512 << 10


def _is_own(function: Any) -> bool:
    found: list[bool] = []
    tvm_ffi.structural_walk(
        function.body, (tvm.s_tir.SBlock, lambda block: found.append(FORM_MARK in block.annotations))
    )
    return any(found)


@tirx.transform.prim_func_pass(opt_level=0)
def _prefetch(function: Any, *_: Any) -> Any:
    return prefetching.with_prefetch(function).with_attr(FORM_MARK, True) if _is_own(function) else function


@tirx.transform.prim_func_pass(opt_level=0)
def _keep_on_stack(function: Any, *_: Any) -> Any:
    """TVM takes any buffer over 1 KB from a pool. LLVM then cannot tell it from others, and keeps it in memory."""

    def mark(allocation: Any) -> Any:
        item_bytes = tvm.DataType(str(allocation.buffer.dtype)).itemsize
        if item_bytes * math.prod(map(int, allocation.buffer.shape)) > _LARGEST_ON_STACK:
            return allocation
        return tirx.AllocBuffer(
            allocation.buffer, dict(allocation.annotations) | {"disable_lower_builtin": tirx.const(True)}
        )

    if not function.attrs.get(FORM_MARK):
        return function
    return function.with_body(tvm_ffi.structural_map(function.body, (tirx.AllocBuffer, mark)))


def _pipeline() -> tuple[Any, ...]:
    usual, *finishing = tirx.get_tir_pipeline("default")
    return tvm.transform.Sequential([_prefetch, usual, _keep_on_stack]), *finishing


tirx.register_tir_pipeline(PIPELINE, _pipeline)
