"""Fuses operators into kernels that can still be scheduled."""

from typing import Any

import tvm
import tvm_ffi
from tvm.relax import transform

from cost_models.programs.blocks import identity
from cost_models.programs.nests import top_blocks
from harness.compiler.passes.rewriting import graph_pass

DEPTH_OPTION = "relax.FuseOps.max_depth"
_TVM_DEPTH = 256
_MOST_LOADS = 5000


def _inlined_loads(kernel: Any) -> int:
    """The loads of the kernel's longest expression, once each elementwise block is written into its readers."""
    loads_of: dict[int, int] = {}
    most = 0
    for block in top_blocks(tvm.IRModule({"main": kernel})):
        loads: list[Any] = []
        tvm_ffi.structural_walk(block.body, (tvm.ir.TensorLoad, loads.append))
        count = sum(loads_of.get(identity(load.source), 1) for load in loads)
        most = max(most, count)
        if block.init is None and block.iter_vars:
            loads_of.update({identity(region.source): count for region in block.writes})
    return most


@graph_pass
def fuse_operators(module: tvm.IRModule, context: Any) -> tvm.IRModule:
    """Inlining copies a value for each use, so a chain of steps like `x * x` doubles at each. Such a chain is cut."""
    depth = int(context.config.get(DEPTH_OPTION, _TVM_DEPTH))
    while True:
        with tvm.transform.PassContext(config={DEPTH_OPTION: depth}):
            fused = transform.FuseTIR()(transform.FuseOps()(module))
        kernels = [function for function in fused.functions.values() if isinstance(function, tvm.tirx.PrimFunc)]
        if depth == 1 or all(_inlined_loads(kernel) <= _MOST_LOADS for kernel in kernels):
            return fused
        depth //= 2
