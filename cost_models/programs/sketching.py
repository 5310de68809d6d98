"""Turns a TVM kernel into a `Task`, with the sketches that MetaSchedule makes for it."""

import json
from contextlib import suppress
from typing import Any

import tvm
import tvm_ffi
from tvm.s_tir import Schedule

from cost_models.programs import gpu_blocks
from cost_models.programs.context import tune_context
from cost_models.programs.nests import classify, describe_nest, is_schedulable, main_block
from cost_models.programs.task import BlockLimits, Device, Task
from cost_models.programs.traces import SAMPLING, find_knobs, make_sketch, tiled_block

_CPU_LEVELS = "SSRSRS"
# Placing one block inside another deepens the nest, so a few random schedules are needed to see how far.
_PLACEMENT_PROBES = 4


def module_key(module: tvm.IRModule) -> str:
    return f"{tvm_ffi.structural_hash(module) % 2**64:016x}"


def plain_trace(trace: Any) -> list[Any]:
    """Instructions and decisions, up to the postprocessors."""
    # Probabilities come back as TVM constants.
    return json.loads(json.dumps(trace.simplified(remove_postproc=True).as_json(), default=lambda const: const.value))


def _design_space(module: tvm.IRModule, device: Device) -> list[Schedule]:
    """A kernel that has none, or for which TVM's rules fail, gets one program with no steps."""
    with suppress(RuntimeError, ValueError):
        if is_schedulable(module):
            return list(tune_context(module, device).generate_design_space())
    return [Schedule(module)]


def make_task(module: tvm.IRModule, name: str, weight: int, device: Device) -> Task:
    """A task with TVM's sketches. `module` holds one function, `main`, as `extract_tasks` gives it."""
    return task_of(module, name, weight, device, _design_space(module, device))


def task_of(module: tvm.IRModule, name: str, weight: int, device: Device, spaces: list[Schedule]) -> Task:
    """A task with a sketch for each schedule."""
    traces = [space.trace for space in spaces]
    plain = [plain_trace(trace) for trace in traces]
    tiled = next(filter(None, (tiled_block(instructions) for instructions, _ in plain)), None)
    block_name, levels = (tiled[1], tiled[2]) if tiled else (None, gpu_blocks.LEVELS if device.is_gpu else _CPU_LEVELS)
    nest = describe_nest(main_block(module, block_name), levels)
    sketches = tuple(
        make_sketch(steps, find_knobs(steps, dict(decisions), _placement_depths(module, trace), device.threads), nest)
        for trace, (steps, decisions) in zip(traces, plain, strict=True)
    )
    return Task(
        key=module_key(module),
        name=name,
        kind=classify(name, nest),
        weight=weight,
        flops=float(tvm.s_tir.analysis.estimate_tir_flops(module)),
        definition=tvm.ir.save_json(module),
        nest=nest,
        sketches=sketches,
        limits=_limits(plain[0][0], device) if device.is_gpu else None,
    )


def _limits(instructions: list[Any], device: Device) -> BlockLimits:
    least = ["meta_schedule.thread_extent_low_inclusive"]
    return BlockLimits(
        least_threads=next((inputs[1] for _, inputs, attributes, _ in instructions if attributes == least), 1),
        most_threads=device.target["max_threads_per_block"],
        shared_bytes=device.target["max_shared_memory_per_block"],
    )


def _placement_depths(module: tvm.IRModule, trace: Any) -> list[int]:
    """For each placement, how many loops its consumer can have."""
    trace = trace.simplified(remove_postproc=True)
    count = sum(SAMPLING.get(step.kind.name) == "placement" for step in trace.insts)
    depths = [0] * count
    for seed in range(_PLACEMENT_PROBES if count > 1 else count):
        for index, depth in enumerate(_probe_placements(module, trace, seed + 1)):
            depths[index] = max(depths[index], depth)
    return depths


def _probe_placements(module: tvm.IRModule, trace: Any, seed: int) -> list[int]:
    schedule = Schedule(module, seed=seed, error_render_level="none")
    depths = []

    def resample(step: Any, inputs: Any, _attributes: Any, _decision: Any) -> None:
        if SAMPLING.get(step.kind.name) == "placement":
            consumers = schedule.get_consumers(inputs[0])
            depths.append(len(schedule.get_loops(consumers[0])) if consumers else 0)

    # A random program may be invalid; the depths seen before it failed still hold.
    with suppress(RuntimeError, ValueError):
        trace.apply_to_schedule(schedule, True, resample)
    return depths
