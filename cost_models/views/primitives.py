"""The `primitives` view: a program's trace as rows of kind and arguments, filled in without TVM."""

import re
import zlib
from typing import Any

import numpy as np

from cost_models import Programs, View
from cost_models.programs.rows import Rows
from cost_models.programs.task import Knob, Sketch, Task
from cost_models.programs.traces import LOGGED

KINDS = (
    "Split",
    "Fuse",
    "Reorder",
    "ComputeAt",
    "ReverseComputeAt",
    "ComputeInline",
    "ReverseComputeInline",
    "CacheRead",
    "CacheWrite",
    "RFactor",
    "Annotate",
    "other",
    "Bind",
    # Ansor's own steps.
    "Pragma",
    "FollowSplit",
    "FollowFusedSplit",
)
# The longest row is a convolution's Reorder, of 22 loops.
ARGUMENTS = 22
WIDTH = 1 + ARGUMENTS
_ANNOTATIONS = ("tiling_structure", "parallel", "vectorize", "unroll_explicit", "random_compute_producer")
_VARIABLE = re.compile(r"[blv](\d+)")
Slot = tuple[Knob, int]
"""An argument that a decision fills: its knob, and its column."""


def _number(value: Any) -> float:
    if not isinstance(value, str):
        return float(value) if isinstance(value, int | float) else 0.0
    if match := _VARIABLE.fullmatch(value):
        return int(match[1])
    name = value.removeprefix("meta_schedule.")
    return 1 + (_ANNOTATIONS.index(name) if name in _ANNOTATIONS else len(_ANNOTATIONS) + zlib.crc32(name.encode()) % 8)


def _flat(values: list[Any]) -> list[Any]:
    return [leaf for value in values for leaf in (_flat(value) if isinstance(value, list) else [value])]


def _template(sketch: Sketch) -> list[list[float | Slot]]:
    """A row for each step that changes the schedule. A sampled value stands where it is used."""
    knobs = {knob.instruction: knob for knob in sketch.knobs}
    known: dict[str, int | Slot] = {}
    rows = []
    for index, (step, inputs, attributes, outputs) in enumerate(sketch.instructions):
        knob = knobs.get(index)
        if knob and step != "Annotate":
            known |= {name: (knob, knob.column + place) for place, name in enumerate(outputs)}
            continue
        # As in Ansor's steps, a loop is its place in its nest or its split. Its name differs from task to task.
        known |= {name: place for place, name in enumerate(outputs) if name.startswith("l")}
        if not step.startswith("Get"):
            arguments = [known.get(str(value), _number(value)) for value in _flat(inputs)]
            if knob:
                arguments[1] = (knob, knob.column)
            if step == "Split" and isinstance(factor := arguments[-1], tuple) and factor[0].kind == "tile":
                arguments.insert(1, factor[0].extent)
            kind = KINDS.index(step if step in KINDS else "other")
            rows.append([kind, *arguments, *map(_number, _flat(attributes))][:WIDTH])
    return rows


def _decided(slot: Slot, decisions: np.ndarray) -> np.ndarray:
    knob, column = slot
    return np.take(knob.values, decisions[:, column], mode="clip") if knob.kind == "choice" else decisions[:, column]


def _filled(template: list[list[float | Slot]], decisions: np.ndarray) -> np.ndarray:
    filled = np.zeros((len(decisions), len(template), WIDTH), dtype=np.float32)
    for row, arguments in enumerate(template):
        for place, argument in enumerate(arguments):
            filled[:, row, place] = _decided(argument, decisions) if isinstance(argument, tuple) else argument
    return filled


class PrimitivesView(View):
    width = WIDTH

    @classmethod
    def skip_reason(cls, task: Task) -> str | None:
        steps = {step[0] for sketch in task.sketches for step in sketch.instructions}
        return f"{task.origin} logs lack the schedule's steps" if steps == {LOGGED} else None

    def compute(self, programs: Programs) -> Rows:
        sketches = programs.sketches
        templates = {number: _template(programs.task.sketches[number]) for number in np.unique(sketches).tolist()}
        counts = np.array([len(templates[number]) for number in sketches.tolist()], dtype=np.int64)
        rows = Rows(np.zeros((counts.sum(), WIDTH), dtype=np.float32), counts)
        for number, template in templates.items():
            starts, decisions = rows.starts[sketches == number], programs.decisions[sketches == number]
            rows.values[starts[:, None] + np.arange(len(template))] = _filled(template, decisions)
        return rows


def longest_trace(task: Task) -> int:
    """The most rows that a program of the task has."""
    return max((len(_template(sketch)) for sketch in task.sketches), default=0)
