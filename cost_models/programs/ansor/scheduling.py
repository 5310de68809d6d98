"""Gives Ansor's steps to today's TVM.

Ansor shapes a stage's loops first, and learns their extents once it has placed the stage. Today's `compute_at` makes
the loops anew. So each stage is placed first and then shaped, from the last stage to the first.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tvm
from tvm.s_tir import Schedule

from cost_models.programs import blocks
from cost_models.programs.ansor.stages import (
    PARALLEL,
    THREADS,
    UNROLL,
    VECTORIZE,
    BadSteps,
    Fuse,
    Loop,
    Operation,
    Reorder,
    Split,
    Stage,
    Stages,
)
from cost_models.programs.ansor.steps import Step
from cost_models.programs.nests import REDUCTION_AXIS, top_blocks


def read_operations(module: tvm.IRModule) -> list[tuple[Operation, Any]]:
    """The stages and their buffers in Ansor's order, in which each comes right after its operands."""
    writers = {blocks.identity(block.writes[0].source): block for block in top_blocks(module)}
    numbers: dict[int, int] = {}
    found: list[tuple[Operation, Any]] = []

    def visit(region: Any) -> int:
        if (key := blocks.identity(region.source)) not in numbers:
            operation = Operation("", tuple(blocks.shape(region)))
            if block := writers.get(key):
                reducing = tuple(
                    blocks.extent(axis.dom) for axis in block.iter_vars if axis.iter_type == REDUCTION_AXIS
                )
                operation = Operation(str(block.name_hint), operation.spatial, reducing, tuple(map(visit, block.reads)))
            numbers[key] = len(found)
            found.append((operation, region.source))
        return numbers[key]

    read = {blocks.identity(region.source) for block in writers.values() for region in block.reads}
    for key, block in writers.items():
        if key not in read:
            visit(block.writes[0])
    return found


def _is_bound(loop: Loop, stage: Stage) -> bool:
    return any(leaf.annotation in THREADS and leaf.comes_from(loop) for leaf in stage.loops)


def _scope(stage: Stage) -> str:
    """Ansor keeps a stage in the memory of the innermost threads around it."""
    threads = []
    while stage.place:
        stage, loop = stage.place
        threads += [THREADS.get(outer.annotation) for outer in stage.loops[: stage.loops.index(loop) + 1]]
    kinds = {name.partition(".")[0] for name in threads if name}
    return "global" if not kinds else "shared" if kinds == {"blockIdx"} else "local"


class _Translation(Stages):
    def __init__(self, schedule: Schedule, operations: Sequence[tuple[Operation, Any]]) -> None:
        super().__init__([operation for operation, _ in operations])
        self._schedule = schedule
        self._blocks: dict[Stage, Any] = {}
        self._inputs: dict[Stage, Any] = {}
        self._handles: dict[Loop, Any] = {}
        self._scoped: set[Stage] = set()
        # Where TVM orders a stage's loops in another way than Ansor: as it is made, and once it is placed.
        self._orders: dict[Stage, tuple[list[Loop], list[Loop]]] = {}
        for stage, (operation, buffer) in zip(self.stages, operations, strict=True):
            if stage.is_input:
                self._inputs[stage] = buffer
                continue
            self._blocks[stage] = schedule.get_sblock(operation.block)
            if not stage.axes:
                # TVM's rfactor fails beside a block without loops, such as a constant.
                schedule.add_unit_loop(self._blocks[stage])

    def cache_read(self, stage: Stage, scope: str, readers: list[Stage]) -> Stage:
        schedule, copy = self._schedule, super().cache_read(stage, scope, readers)
        buffer = self._inputs[stage] if stage.is_input else schedule.get(self._blocks[stage]).writes[0].source
        consumers = [self._blocks[reader] for reader in readers]
        operands = [blocks.identity(read.source) for read in schedule.get(consumers[0]).reads]
        self._blocks[copy] = schedule.cache_read(
            consumers[0], operands.index(blocks.identity(buffer)), scope, consumers
        )
        self._scoped.add(copy)
        return copy

    def cache_write(self, stage: Stage, scope: str) -> Stage:
        copy = super().cache_write(stage, scope)
        self._blocks[copy] = self._schedule.cache_write(self._blocks[stage], 0, scope)
        self._scoped.add(stage)
        return copy

    def rfactor(self, stage: Stage, loop: Loop, axis: int) -> tuple[Stage, Stage]:
        if stage in self._orders:
            raise BadSteps("a reduction is factored twice")
        self._shape(stage, stage.axes)
        partial, total = super().rfactor(stage, loop, axis)
        self._blocks[partial] = self._schedule.rfactor(self._handles[loop], axis)
        self._blocks[total] = self._blocks[stage]
        factored = partial.axes[axis]
        others = [other for other in partial.axes if other is not factored]
        place = stage.loops.index(loop)
        self._orders[partial] = [*others[:place], factored, *others[place:]], [factored, *others]
        self._orders[total] = total.axes, [total.axes[-1], *total.spatial]
        return partial, total

    def finish(self) -> None:
        computed = [stage for stage in reversed(self.stages) if not stage.is_input]
        for stage in computed:
            if stage.is_inlined:
                self._schedule.compute_inline(self._blocks[stage])
        kept = [stage for stage in computed if not stage.is_inlined]
        for stage in kept:
            self._place(stage)
            self._shape(stage, self._orders[stage][bool(stage.place)] if stage in self._orders else stage.axes)
            self._annotate(stage)
        for stage in kept:
            self._start_sums_apart(stage)

    def _place(self, stage: Stage) -> None:
        if not stage.place:
            return
        if stage not in self._scoped and (scope := _scope(stage)) != "global":
            self._schedule.set_scope(self._blocks[stage], 0, scope)
        self._schedule.compute_at(self._blocks[stage], self._handles[stage.place[1]], preserve_unit_loops=True)

    def _own_loops(self, stage: Stage) -> list[Any]:
        loops = list(self._schedule.get_loops(self._blocks[stage]))
        if stage.place and stage in self._orders:
            # TVM's rfactor may keep axes of one step that Ansor has fused away, and placing gives each a loop.
            axes = self._schedule.get(self._blocks[stage]).iter_vars
            loops = loops[-len(axes) :]
            idle = [
                n for n, axis in enumerate(axes) if axis.iter_type == REDUCTION_AXIS and blocks.extent(axis.dom) == 1
            ]
            loops = [loop for n, loop in enumerate(loops) if n not in idle[: len(axes) - len(stage.axes)]]
        return loops[len(loops) - len(stage.axes) :]

    def _shape(self, stage: Stage, present: list[Loop]) -> None:
        """`present` are the stage's axes, in the order that its loops now have."""
        schedule, handles = self._schedule, self._handles
        handles |= zip(present, self._own_loops(stage), strict=True)
        for change in stage.changes if present == stage.axes else [Reorder(stage.axes), *stage.changes]:
            match change:
                case Split(loop, parts):
                    handles |= zip(parts, schedule.split(handles[loop], self._factors(stage, change)), strict=True)
                case Fuse(loops, fused):
                    handles[fused] = schedule.fuse(*(handles[loop] for loop in loops))
                case Reorder(loops):
                    schedule.reorder(*(handles[loop] for loop in loops))

    def _factors(self, stage: Stage, split: Split) -> list[int | None]:
        """A part is no longer than what is left of its loop, unless it is bound to threads."""
        left = getattr(self._schedule.get(self._handles[split.loop]).extent, "value", None)
        if left is None:
            return [None, *split.lengths] if split.are_inner else [*split.lengths, None]
        direction = -1 if split.are_inner else 1
        factors: list[int | None] = []
        for part, length in zip(split.parts[::direction], split.lengths[::direction], strict=False):
            factors.append(length if _is_bound(part, stage) else min(length, left))
            left = math.ceil(left / length)
        return [*factors, left][::direction]

    def _annotate(self, stage: Stage) -> None:
        schedule = self._schedule
        kinds = {UNROLL: schedule.unroll, VECTORIZE: schedule.vectorize, PARALLEL: schedule.parallel}
        for loop in stage.loops:
            if loop.annotation in THREADS:
                schedule.bind(self._handles[loop], THREADS[loop.annotation])
            elif loop.annotation:
                kinds[loop.annotation](self._handles[loop])
            if loop.unroll_limit is not None:
                schedule.annotate(self._handles[loop], "pragma_auto_unroll_max_step", loop.unroll_limit)
                schedule.annotate(self._handles[loop], "pragma_unroll_explicit", 1)

    def _start_sums_apart(self, stage: Stage) -> None:
        """As in Ansor's builds, a reduction's first values are set in loops of their own, unless threads share it."""
        reducing = [loop for loop in stage.loops if loop.reduces]
        if reducing and not any(loop.annotation in THREADS for loop in reducing):
            # Where TVM declines, it sets them in the reduction's first step, which gives the same result.
            with suppress(RuntimeError):
                self._schedule.decompose_reduction(self._blocks[stage], self._handles[reducing[0]])


def apply_steps(schedule: Schedule, operations: Sequence[tuple[Operation, Any]], steps: Sequence[Step]) -> None:
    """`operations` are those of the schedule's module. Steps that do not apply raise ValueError or RuntimeError."""
    translation = _Translation(schedule, operations)
    try:
        for step in steps:
            translation.follow(step)
        translation.finish()
    except LookupError:
        raise BadSteps("a step refers to a loop or a stage that another has removed") from None
