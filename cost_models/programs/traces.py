"""From MetaSchedule's JSON traces to sketches and decisions. It needs no TVM."""

import math
from collections.abc import Iterable
from itertools import repeat
from typing import Any

from cost_models.programs.postprocessors import POSTPROCESSORS
from cost_models.programs.task import FORM_MARK, INLINE, Form, Knob, Nest, Sketch, Task

SAMPLING = {"SamplePerfectTile": "tile", "SampleCategorical": "choice", "SampleComputeLocation": "placement"}
LOGGED = "Logged"
"""Our own step, for another tuner's log: its outputs are whatever numbers a record holds."""
Decisions = dict[int, Any]
"""By the index of their instruction."""


def before_postprocessing(trace: list[Any]) -> tuple[list[Any], Decisions]:
    instructions, decisions = trace
    end = next((index for index, step in enumerate(instructions) if step[0] == "EnterPostproc"), len(instructions))
    return instructions[:end], {index: value for index, value in decisions if index < end}


def form_of(trace: list[Any]) -> Form:
    """The form that a postprocessor has marked in a whole trace."""
    marks = [inputs[1] for step, inputs, attributes, _ in trace[0] if step == "Annotate" and attributes == [FORM_MARK]]
    return next((form for form in POSTPROCESSORS if f'"{form}"' in marks), "tvm")


def _is_parallel_limit(instruction: list[Any]) -> bool:
    return instruction[0] == "Annotate" and instruction[2] == ["meta_schedule.parallel"]


def _signature(instructions: list[Any]) -> str:
    """Equal for all traces of one sketch, however their constants were written."""
    parts = []
    for step in instructions:
        if _is_parallel_limit(step):
            parts.append(step[2])
        else:
            parts.append([step[0], step[2][0]] if step[0] == "SampleCategorical" else step)
    return repr(parts).replace("True", "1").replace("False", "0")


def find_knobs(instructions: list[Any], decisions: Decisions, depths: Iterable[int], threads: int) -> list[Knob]:
    """`depths` has, for each placement, how many loops its consumer can have."""
    remaining = iter(depths)
    knobs: list[Knob] = []
    for index, (step, inputs, attributes, outputs) in enumerate(instructions):
        fields: dict[str, Any]
        match SAMPLING.get(step):
            case "tile":
                extent = math.prod(decisions[index])
                limit = attributes[1] if attributes[1] > 0 else extent
                fields = {"kind": "tile", "width": attributes[0], "extent": extent, "max_innermost": limit}
            case "choice":
                fields = {"kind": "choice", "values": attributes[0]}
            case "placement":
                fields = {"kind": "placement", "values": tuple(range(INLINE, next(remaining)))}
            case _ if step == LOGGED:
                fields = {"kind": "logged", "width": len(outputs)}
            case _ if _is_parallel_limit(instructions[index]):
                lower = (threads * 2**power for power in range(int(inputs[1]).bit_length()))
                fields = {"kind": "parallel", "values": (*(jobs for jobs in lower if jobs < inputs[1]), inputs[1])}
            case _:
                continue
        knobs.append(Knob(instruction=index, column=sum(knob.width for knob in knobs), **fields))
    return knobs


def tiled_block(instructions: list[Any]) -> tuple[str, str, str] | None:
    """The variable, name and tile levels of the first block that the sketch tiles."""
    names = {outputs[0]: attrs[0] for step, _, attrs, outputs in instructions if step in ("GetSBlock", "GetBlock")}
    for step, inputs, attributes, _ in instructions:
        if step == "Annotate" and attributes == ["meta_schedule.tiling_structure"] and inputs[0] in names:
            return inputs[0], names[inputs[0]], inputs[1].strip('"')
    return None


def make_sketch(instructions: list[Any], knobs: list[Knob], nest: Nest) -> Sketch:
    sampled = {instructions[knob.instruction][3][0]: knob.column for knob in knobs if knob.kind == "choice"}
    unrolls = [
        sampled.get(inputs[1], -1)
        for step, inputs, attributes, _ in instructions
        if step == "Annotate" and str(attributes[0]).startswith("meta_schedule.unroll_")
    ]
    return Sketch(
        instructions=instructions,
        knobs=tuple(knobs),
        unroll_column=unrolls[0] if unrolls else -1,
        **_tiling(instructions, knobs, nest),
    )


def _tiling(instructions: list[Any], knobs: list[Knob], nest: Nest) -> dict[str, Any]:
    """Which knobs tile the main block, and what is computed inside its tiles."""
    tiled = tiled_block(instructions)
    if tiled is None or tiled[2] != nest.levels:
        return {}
    looked_up = [out for step, inputs, _, out in instructions if step == "GetLoops" and inputs == [tiled[0]]]
    loops = looked_up[0] if looked_up else []
    by_loop = {instructions[knob.instruction][1][0]: knob for knob in knobs if knob.kind == "tile"}
    if by_loop.keys().isdisjoint(loops) or len(loops) != len(nest.extents):
        return {}
    if any(by_loop[loop].extent != extent for loop, extent in zip(loops, nest.extents, strict=True) if loop in by_loop):
        return {}
    order = _loop_order(instructions)
    fused_at = [ins[1] for step, ins, _, _ in instructions if step == "ReverseComputeAt" and ins[1] in order]
    placements = [knob.column for knob in knobs if knob.kind == "placement" and len(knob.values) + INLINE == len(order)]
    return {
        "axis_columns": tuple(by_loop[loop].column if loop in by_loop else -1 for loop in loops),
        "epilogue_level": nest.loops[order.index(fused_at[0])][0] if fused_at else -1,
        "placement_column": placements[0] if placements else -1,
    }


def _loop_order(instructions: list[Any]) -> list[str]:
    return next((inputs for step, inputs, _, _ in instructions if step == "Reorder"), [])


def _vector(sketch: Sketch, instructions: list[Any], decisions: Decisions) -> list[int]:
    vector: list[int] = []
    for knob in sketch.knobs:
        value = instructions[knob.instruction][1][1] if knob.kind == "parallel" else decisions[knob.instruction]
        vector += value if isinstance(value, list) else [value]
        if len(vector) != knob.column + knob.width or (knob.kind == "choice" and not 0 <= value < len(knob.values)):
            raise ValueError("a decision does not fit its instruction")
    if not all(type(value) is int and abs(value) < 2**31 for value in vector):
        raise ValueError("a decision is not a 32-bit integer")
    return vector


def sketch_key(sketch: Sketch) -> tuple[Form, str]:
    return sketch.form, _signature(sketch.instructions)


class SketchIndex:
    """Turns traces that were made elsewhere into programs of a task, which gains any sketch that it lacks."""

    def __init__(self, task: Task) -> None:
        self.task, self._last = task, 0
        self._numbers = {sketch_key(sketch): number for number, sketch in enumerate(task.sketches)}

    def number_of(self, key: tuple[Form, str], sketch: Sketch) -> int:
        """`key` is the sketch's, which takes a while to compute."""
        if key not in self._numbers:
            self._numbers[key] = len(self.task.sketches)
            self.task = self.task.model_copy(update={"sketches": (*self.task.sketches, sketch)})
        return self._numbers[key]

    def place(self, instructions: list[Any], decisions: Decisions, form: Form = "tvm") -> tuple[int, list[int]]:
        """The sketch's number and the decisions, not padded."""
        known = self.task.sketches
        # Most traces are of the same sketch as the one before, and comparing is far cheaper than a signature.
        if not (known and (form, instructions) == (known[self._last].form, known[self._last].instructions)):
            if (number := self._numbers.get(key := (form, _signature(instructions)))) is None:
                return self._add(key, instructions, decisions)
            self._last = number
        return self._last, _vector(known[self._last], instructions, decisions)

    def _add(self, key: tuple[Form, str], instructions: list[Any], decisions: Decisions) -> tuple[int, list[int]]:
        knobs = find_knobs(instructions, decisions, repeat(len(_loop_order(instructions))), threads=1)
        sketch = make_sketch(instructions, knobs, self.task.nest).model_copy(update={"form": key[0]})
        vector = _vector(sketch, instructions, decisions)
        return self.number_of(key, sketch), vector
