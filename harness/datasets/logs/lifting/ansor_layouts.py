"""Which sketch a list of Ansor's steps has, and where its numbers stand among the decisions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cost_models.programs.ansor.stages import PARALLEL, BadSteps, Loop, Operation, Reorder, Split, Stage, Stages
from cost_models.programs.ansor.steps import SketchWriter, Step, numbers_of
from cost_models.programs.task import INLINE, ROOT, Nest, Sketch
from cost_models.programs.tiles import NO_PRODUCER
from cost_models.programs.traces import sketch_key


def outline(steps: Sequence[Step]) -> str:
    """Equal for the programs that share a `Layout`, which differ only in the lengths of splits and in unrolling."""
    parts = []
    for step in steps:
        if step[0] == "SP":
            parts.append((step[1], step[2], len(step[4]), step[5], step[3] % math.prod(step[4]) == 0))
        else:
            parts.append((*step[:3], step[3].partition("$")[0]) if step[0] == "PR" else tuple(step))
    return repr(parts)


@dataclass(frozen=True)
class Layout:
    sketch: Sketch
    key: tuple[str, str]
    decided: list[int]
    """The steps whose numbers are decisions."""
    tiles: frozenset[int]
    """The steps that tile the main stage."""
    extents: dict[int, int]
    """For the splits of whole axes, the extent that the computation has there."""
    placement: int
    parallel_columns: list[int] | None
    """The tile factors whose loops run in parallel."""

    def decisions(self, steps: Sequence[Step]) -> list[int]:
        if any(steps[number][3] != extent for number, extent in self.extents.items()):
            raise BadSteps("its splits are not of the loops that its key stands for")
        vector = []
        for number in self.decided:
            numbers = numbers_of(steps[number])
            if steps[number][0] == "SP" and min(numbers[1:]) < 1:
                raise BadSteps("a split has a length below 1")
            if number in self.tiles:
                numbers[0] //= math.prod(numbers[1:])
            vector += numbers
        if self.parallel_columns is not None:
            # MetaSchedule's limit: loops are fused until their product exceeds it.
            jobs = math.prod(vector[column] for column in self.parallel_columns)
            vector += [jobs - 1, self.placement]
        if not all(type(number) is int and abs(number) < 2**31 for number in vector):
            raise BadSteps("a number is not a 32-bit integer")
        return vector


def _is_tiled(stage: Stage, nest: Nest) -> bool:
    """Whether its first steps cut its axes into the nest's levels, and order them so."""
    splits = [change for change in stage.changes[: len(stage.axes)] if isinstance(change, Split) and change.are_inner]
    parts = {split.loop: split.parts for split in splits}
    counts = [nest.levels.count("R" if reduces else "S") for reduces in nest.reduces]
    if [len(parts.get(axis, ())) for axis in stage.axes] != counts:
        return False
    order = [parts[stage.axes[axis]][nest.levels[:level].count(nest.levels[level])] for level, axis in nest.loops]
    return stage.changes[len(splits) : len(splits) + 1] == [Reorder(order)]


def _axis_count(loop: Loop) -> int:
    """How many loops were fused into it."""
    return sum(map(_axis_count, loop.sources)) if len(loop.sources) > 1 else 1


def _parallel_loops(stage: Stage) -> int:
    """How many of the outermost tile loops around a stage are fused into a parallel one."""
    outermost = (stage.place[0] if stage.place else stage).loops[0]
    return _axis_count(outermost) if outermost.annotation == PARALLEL else 0


def _placement(producer: Stage | None, placing: Step | None, nest: Nest) -> int:
    if producer is None:
        return NO_PRODUCER
    if producer.place and placing:
        return min(placing[3], len(nest.loops) - 1)
    return INLINE if producer.is_inlined else ROOT


def find_layout(steps: Sequence[Step], operations: Sequence[Operation], main: int, nest: Nest, is_gpu: bool) -> Layout:
    """`main` is the number of the operation that the nest describes."""
    stages = Stages(operations)
    stage = stages.stages[main]
    producer = next((stages.stages[n] for n in operations[main].operands if operations[n].block), None)
    extents, splits = {}, {}
    latest: dict[tuple[Stage, str], int] = {}
    for number, step in enumerate(steps):
        changed = stages.stage(step[1])
        stages.follow(step)
        latest[changed, step[0]] = number
        if step[0] == "SP" and isinstance(split := changed.changes[-1], Split):
            splits[split.loop] = number
            if split.loop.extent:
                extents[number] = split.loop.extent
    tiles = [splits[axis] for axis in stage.axes if axis in splits]
    is_even = all(steps[number][3] % math.prod(steps[number][4]) == 0 for number in tiles)
    if not (len(tiles) == len(stage.axes) and is_even and stage in stages.stages and _is_tiled(stage, nest)):
        tiles = []
    # The sketch says at which level the main stage's result is used.
    fusing = latest[stage, "CA"] if tiles and stage.place else None
    writer, columns = SketchWriter(), {}
    for number, step in enumerate(steps):
        if number == fusing:
            writer.add_fixed(step)
            continue
        if numbers_of(step):
            columns[number] = writer.width
        writer.add(step, number in tiles)
    facts: dict[str, Any] = {"axis_columns": tuple(columns[number] for number in tiles)}
    if (stage, "PR") in latest:
        facts["unroll_column"] = columns[latest[stage, "PR"]]
    if fusing is not None and stage.place and (stage.place[0], "FSP") in latest:
        facts["epilogue_level"] = steps[fusing][3] // len(stage.spatial)
    parallel_columns = None
    if tiles and not is_gpu:
        # No step reads these two. They tell the `tiles` view what several steps decide together.
        writer.decide(1, "parallel")
        facts["placement_column"] = writer.width
        writer.decide(1)
        outer = [
            (level, axis) for level, axis in nest.loops[: _parallel_loops(stage)] if level < nest.levels.index("R")
        ]
        parallel_columns = [columns[tiles[axis]] + level for level, axis in outer]
    placing = steps[latest[producer, "CA"]] if producer and producer.place else None
    sketch = writer.sketch(facts)
    placement = _placement(producer, placing, nest)
    return Layout(sketch, sketch_key(sketch), list(columns), frozenset(tiles), extents, placement, parallel_columns)
