"""Turns a TVM kernel into a `Task`: MetaSchedule makes the sketches, and this module finds their knobs."""

import json
import math
from contextlib import suppress
from typing import Any

import tvm
import tvm_ffi
from tvm.s_tir import Schedule

from cost_models.programs.context import tune_context
from cost_models.programs.nests import classify, describe_nest, main_block
from cost_models.programs.replay import SAMPLING
from cost_models.programs.task import INLINE, Device, Knob, Nest, Sketch, Task

_DEFAULT_LEVELS = "SSRSRS"
# Placing one block inside another deepens the nest, so a few random replays are needed to see how far.
_PLACEMENT_PROBES = 4


def module_key(module: tvm.IRModule) -> str:
    return f"{tvm_ffi.structural_hash(module) % 2**64:016x}"


def make_task(module: tvm.IRModule, name: str, weight: int, device: Device) -> Task:
    """`module` holds one function, `main`, as `extract_tasks` gives it."""
    spaces = tune_context(module, device).generate_design_space()
    traces = [space.trace.simplified(remove_postproc=True) for space in spaces]
    # Probabilities come back as TVM constants.
    plain = [json.loads(json.dumps(trace.as_json(), default=lambda const: const.value)) for trace in traces]
    tiled = next(filter(None, (_tiled_block(instructions) for instructions, _ in plain)), None)
    block_name, levels = (tiled[1], tiled[2]) if tiled else (None, _DEFAULT_LEVELS)
    nest = describe_nest(main_block(module, block_name), levels)
    sketches = tuple(
        _sketch(instructions, _knobs(instructions, dict(decisions), module, trace, device), nest)
        for trace, (instructions, decisions) in zip(traces, plain, strict=True)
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
    )


def _knobs(
    instructions: list[Any], decisions: dict[int, Any], module: tvm.IRModule, trace: Any, device: Device
) -> list[Knob]:
    depths = iter(_placement_depths(module, trace))
    knobs: list[Knob] = []
    for index, (step, inputs, attributes, _) in enumerate(instructions):
        fields: dict[str, Any]
        match SAMPLING.get(step):
            case "tile":
                extent = math.prod(decisions[index])
                limit = attributes[1] if attributes[1] > 0 else extent
                fields = {"kind": "tile", "width": attributes[0], "extent": extent, "max_innermost": limit}
            case "choice":
                fields = {"kind": "choice", "values": attributes[0]}
            case "placement":
                fields = {"kind": "placement", "values": tuple(range(INLINE, next(depths)))}
            case _ if step == "Annotate" and attributes == ["meta_schedule.parallel"]:
                lower = (device.threads * 2**power for power in range(inputs[1].bit_length()))
                fields = {"kind": "parallel", "values": (*(v for v in lower if v < inputs[1]), inputs[1])}
            case _:
                continue
        knobs.append(Knob(instruction=index, column=sum(knob.width for knob in knobs), **fields))
    return knobs


def _placement_depths(module: tvm.IRModule, trace: Any) -> list[int]:
    """For each placement, how many loops its consumer can have."""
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


def _tiled_block(instructions: list[Any]) -> tuple[str, str, str] | None:
    """The variable, name and tile levels of the first block that the sketch tiles."""
    names = {outputs[0]: attrs[0] for step, _, attrs, outputs in instructions if step == "GetSBlock"}
    for step, inputs, attributes, _ in instructions:
        if step == "Annotate" and attributes == ["meta_schedule.tiling_structure"] and inputs[0] in names:
            return inputs[0], names[inputs[0]], inputs[1].strip('"')
    return None


def _sketch(instructions: list[Any], knobs: list[Knob], nest: Nest) -> Sketch:
    sampled = {instructions[k.instruction][3][0]: k.column for k in knobs if k.kind == "choice"}
    unrolls = [
        sampled.get(inputs[1], -1)
        for step, inputs, attributes, _ in instructions
        if step == "Annotate" and attributes[0].startswith("meta_schedule.unroll_")
    ]
    return Sketch(
        instructions=instructions,
        knobs=tuple(knobs),
        unroll_column=unrolls[0] if unrolls else -1,
        **_tiling(instructions, knobs, nest),
    )


def _tiling(instructions: list[Any], knobs: list[Knob], nest: Nest) -> dict[str, Any]:
    """Which knobs tile the main block, and what is computed inside its tiles."""
    tiled = _tiled_block(instructions)
    if tiled is None:
        return {}
    loops = next(out for step, inputs, _, out in instructions if step == "GetLoops" and inputs == [tiled[0]])
    by_loop = {instructions[k.instruction][1][0]: k for k in knobs if k.kind == "tile"}
    if tuple(by_loop[loop].extent if loop in by_loop else 0 for loop in loops) != nest.extents:
        return {}
    order = next(inputs for step, inputs, _, _ in instructions if step == "Reorder")
    fused_at = [ins[1] for step, ins, _, _ in instructions if step == "ReverseComputeAt" and ins[1] in order]
    placements = [k.column for k in knobs if k.kind == "placement" and len(k.values) + INLINE == len(order)]
    return {
        "axis_columns": tuple(by_loop[loop].column for loop in loops),
        "epilogue_level": nest.loops[order.index(fused_at[0])][0] if fused_at else -1,
        "placement_column": placements[0] if placements else -1,
    }
