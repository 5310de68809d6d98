"""Runs a network before it is tuned, on this machine's CPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import tvm
from tvm.s_tir import Schedule

from cost_models.programs.blocks import extent
from cost_models.programs.nests import REDUCTION_AXIS, is_schedulable
from cost_models.programs.task import GENERIC_CPU
from harness.machine import cpu_info, this_machine
from harness.networks import graph
from harness.networks.example import Arrays, flat_arrays

# Below this, compiling a better loop order takes longer than it saves.
_LEAST_STEPS = 1 << 20


def _with_quick_loops(function: Any) -> Any:
    """Moves each reduction outside the last spatial loop, which LLVM can then vectorise."""
    if not is_schedulable(tvm.IRModule({"main": function})):
        return function
    schedule = Schedule(function)
    for block in schedule.get_child_blocks(schedule.get_sblock("root")):
        axes, loops = schedule.get(block).iter_vars, schedule.get_loops(block)
        sizes = [extent(axis.dom) for axis in axes]
        if schedule.get(block).init is None or len(loops) != len(axes) or np.prod(sizes) < _LEAST_STEPS:
            continue
        spatial = [loop for loop, axis in zip(loops, axes, strict=True) if axis.iter_type != REDUCTION_AXIS]
        reducing = [loop for loop, axis in zip(loops, axes, strict=True) if axis.iter_type == REDUCTION_AXIS]
        with suppress(ValueError, RuntimeError):
            schedule.reorder(*reducing, *spatial[-1:])
            schedule.decompose_reduction(block, reducing[0])
    return schedule.mod["main"].with_attrs(dict(function.attrs))


def _target() -> dict[str, Any]:
    flags = (cpu_info().get("flags") or "").split()
    return {"kind": "llvm", "mattr": ["+avx2", "+fma"]} if {"avx2", "fma"} <= set(flags) else {"kind": "llvm"}


def untuned_outputs(module: tvm.IRModule, inputs: Sequence[Arrays]) -> list[list[np.ndarray]]:
    """One library takes all the inputs, on as many cores as there are."""
    # By the same steps as a tuned network, so that none of them can fail only after the search.
    module = graph.apply_programs(module, [], GENERIC_CPU).clone()
    for name, function in module.functions_items():
        if isinstance(function, tvm.tirx.PrimFunc):
            module[name] = _with_quick_loops(function)
    with tvm.transform.PassContext(config={"tirx.disable_assert": True}):
        library = graph.compile_module(module, _target()).jit()

    def run(arrays: Arrays) -> list[np.ndarray]:
        main = tvm.relax.VirtualMachine(library, tvm.cpu())["main"]
        return flat_arrays(main(*map(tvm.runtime.tensor, arrays.values())))

    with ThreadPoolExecutor(this_machine().cores) as threads:
        return list(threads.map(run, inputs))
