"""Finds a Roller log's programs in MetaSchedule's own sketch for a GPU.

The shipped weights for GPUs learn from these logs, and then score that sketch in a live search. They could not if they
had learnt Ansor's steps.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from cost_models import Task
from cost_models.programs.gpu_blocks import LEVELS
from cost_models.programs.task import Access, Nest, Sketch
from cost_models.programs.traces import make_sketch
from harness.datasets.logs.entries import Trace

# MetaSchedule offers the first four.
_FETCH_LENGTHS = tuple(range(1, 65))
_BLOCK, _VIRTUAL_THREAD, _THREAD, _VECTOR = 5, 4, 6, 2
_ANNOTATIONS = [_BLOCK, _VIRTUAL_THREAD, _THREAD, *[_VECTOR, _THREAD] * 2]
_UNEVEN_FETCH = "a fetch's vector length does not divide its tile, so today's TVM fetches single values"


def _with_all_fetch_lengths(sketch: Sketch, nest: Nest) -> Sketch:
    instructions, knobs = list(sketch.instructions), list(sketch.knobs)
    for place, knob in enumerate(knobs):
        if knob.kind == "choice" and knob.column != sketch.unroll_column:
            step, inputs, _, outputs = instructions[knob.instruction]
            chances = [1 / len(_FETCH_LENGTHS)] * len(_FETCH_LENGTHS)
            instructions[knob.instruction] = [step, inputs, [list(_FETCH_LENGTHS), chances], outputs]
            knobs[place] = knob.model_copy(update={"values": _FETCH_LENGTHS})
    return make_sketch(instructions, knobs, nest)


def _structure(steps: dict[str, list[Any]], kinds: list[str]) -> list[Any]:
    """All that is the same for every program of Ansor's sketch."""
    return [kinds, steps["RE"][0][1], [step[2] for step in steps["CA"]], [step[2] for step in steps["AN"]]]


def _usual_structure(nest: Nest) -> list[Any]:
    spatial, reducing = nest.reduces.count(False), nest.reduces.count(True)
    kinds = ["CHW", *["SP"] * (spatial + reducing), "RE", *["FSP"] * spatial, "RE", "CA", *["CHR", "CA"] * 2]
    kinds += [*["FU", "AN"] * 3, *["FU", "SP", "AN", "FFSP", "AN"] * 2, "PR"]
    firsts = [0, *accumulate(LEVELS.count("R" if reduces else "S") for reduces in nest.reduces)]
    order = [firsts[axis] + LEVELS[:level].count(LEVELS[level]) for level, axis in nest.loops]
    return [kinds, order, [3 * spatial - 1, *[3 * spatial + reducing - 1] * 2], _ANNOTATIONS]


def _staged_values(read: Access, tiles: list[list[int]]) -> int:
    """How many values a fetch stages. For one program, plain Python is far quicker than the `tiles` view."""
    sizes = [math.prod(factors[1:]) for factors in tiles]
    spans = (1 + sum(slope * (size - 1) for slope, size in zip(row, sizes, strict=True)) for row in read.slopes)
    return math.prod(map(round, spans))


class GpuSketch:
    def __init__(self, task: Task) -> None:
        tiled = next(sketch for sketch in task.sketches if sketch.axis_columns)
        self._sketch = _with_all_fetch_lengths(tiled, task.nest)
        self.task = task.model_copy(update={"sketches": (self._sketch,)})
        self._usual = _usual_structure(task.nest)

    def find(self, logged: Sequence[Any]) -> Trace | None:
        """None if the steps are no program of the sketch."""
        steps = defaultdict(list)
        for kind, *arguments in logged:
            steps[kind].append(arguments)
        # Padding is inlined, where there is any.
        kinds = [step[0] for step in logged if step[0] != "CI"]
        if kinds != self._usual[0] or _structure(steps, kinds) != self._usual:
            return None
        *splits, of_weights, of_data = steps["SP"]
        tiles = [[extent // max(math.prod(lengths), 1), *lengths] for _, _, extent, lengths, _ in splits]
        *tile_knobs, data, weights, unroll = self._sketch.knobs
        if [(math.prod(tile), len(tile)) for tile in tiles] != [(knob.extent, knob.width) for knob in tile_knobs]:
            return None
        choices = [of_data[3][0], of_weights[3][0], int(steps["PR"][0][2].partition("$")[2])]
        decisions: dict[int, Any] = {knob.instruction: tile for knob, tile in zip(tile_knobs, tiles, strict=True)}
        for knob, value in zip((data, weights, unroll), choices, strict=True):
            if value not in knob.values:
                return None
            decisions[knob.instruction] = knob.values.index(value)
        fetches = zip(self.task.nest.reads, choices, strict=False)
        is_uneven = any(_staged_values(read, tiles) % length for read, length in fetches)
        return Trace(self._sketch.instructions, decisions, _UNEVEN_FETCH if is_uneven else None)
