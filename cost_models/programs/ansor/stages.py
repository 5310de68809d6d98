"""What Ansor's steps do to the stages of a computation, and to their loops. It needs no TVM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cost_models.programs.ansor.steps import NAMES, Step

UNROLL, VECTORIZE, PARALLEL = 1, 2, 3
THREADS = {4: "vthread.x", 5: "blockIdx.x", 6: "threadIdx.x", 7: "blockIdx.y", 8: "threadIdx.y"}
THREADS |= {9: "blockIdx.z", 10: "threadIdx.z"}


class BadSteps(ValueError):
    """The steps cannot be followed on this computation."""


class Operation(NamedTuple):
    """A stage before any step. An input has no loops, and its name is empty."""

    block: str
    spatial: tuple[int, ...] = ()
    reducing: tuple[int, ...] = ()
    operands: tuple[int, ...] = ()


@dataclass(eq=False)
class Loop:
    reduces: bool
    extent: int | None = None
    """Known for an axis, or for a fusion of axes, of a stage that has not been placed inside another."""
    sources: Sequence["Loop"] = ()
    """The loops that it was split or fused from."""
    annotation: int = 0
    unroll_limit: int | None = None

    def comes_from(self, other: "Loop") -> bool:
        return self is other or any(source.comes_from(other) for source in self.sources)


class Split(NamedTuple):
    loop: Loop
    parts: list[Loop]
    lengths: list[int]
    are_inner: bool
    """Whether the lengths are those of the inner parts, or of the outer ones."""


class Fuse(NamedTuple):
    loops: list[Loop]
    fused: Loop


class Reorder(NamedTuple):
    loops: list[Loop]


@dataclass(eq=False)
class Stage:
    axes: list[Loop]
    """Its loops before any step."""
    is_input: bool = False
    loops: list[Loop] = field(init=False)
    changes: list[Split | Fuse | Reorder] = field(default_factory=list)
    place: tuple["Stage", Loop] | None = None
    is_inlined: bool = False

    def __post_init__(self) -> None:
        self.loops = list(self.axes)

    @property
    def spatial(self) -> list[Loop]:
        return [axis for axis in self.axes if not axis.reduces]


def _like(loops: Sequence[Loop]) -> list[Loop]:
    return [Loop(loop.reduces, loop.extent) for loop in loops]


def _at(items: Sequence[Loop], number: int) -> Loop:
    if not 0 <= number < len(items):
        raise BadSteps("a step names a loop that the computation lacks")
    return items[number]


class Stages:
    """The stages in Ansor's order, which is how a step names them. Some steps insert one."""

    def __init__(self, operations: Sequence[Operation]) -> None:
        self.stages = [
            Stage([*(Loop(False, size) for size in spatial), *(Loop(True, size) for size in reducing)], not block)
            for block, spatial, reducing, _ in operations
        ]
        self.steps: list[Step] = []

    def stage(self, number: int) -> Stage:
        if not 0 <= number < len(self.stages):
            raise BadSteps("a step names a stage that the computation lacks")
        return self.stages[number]

    def follow(self, step: Step) -> None:
        stage = self.stage(step[1])
        if stage.is_inlined or (stage.is_input and step[0] != "CHR"):
            raise BadSteps("a step changes an input, or a stage that is inlined")
        match step[0], *step[2:]:
            case "SP", loop, _, lengths, are_inner:
                self._split(stage, loop, lengths, bool(are_inner))
            case "FSP", loop, source, count:
                lengths = self._lengths(source)
                self._split(stage, loop, [*lengths[: count - 1], math.prod(lengths[count - 1 :])], True)
            case "FFSP", loop, sources, level, is_inner:
                length = math.prod(self._lengths(source)[level] for source in sources)
                self._split(stage, loop, [length], bool(is_inner))
            case "FU", loops:
                self._fuse(stage, loops)
            case "RE", order if sorted(order) == list(range(len(stage.loops))):
                stage.loops = [stage.loops[number] for number in order]
                stage.changes.append(Reorder(list(stage.loops)))
            case "AN", loop, annotation if annotation in (0, UNROLL, VECTORIZE, PARALLEL, *THREADS):
                _at(stage.loops, loop).annotation = annotation
            case "PR", loop, pragma if pragma.startswith("auto_unroll_max_step$"):
                _at(stage.loops, loop).unroll_limit = int(pragma.partition("$")[2])
            case "CA", target, loop if target > step[1]:
                stage.place = self.stage(target), _at(self.stage(target).loops, loop)
                for moved in stage.loops:
                    moved.extent = None
            case ("CR",):
                stage.place = None
            case ("CI",):
                stage.place, stage.is_inlined = None, True
            case "CHR", scope, readers:
                self.cache_read(stage, scope, [self.stage(reader) for reader in readers])
            case "CHW", scope if not (stage.changes or stage.place):
                self.cache_write(stage, scope)
            case "RF", loop, axis if (
                _at(stage.loops, loop).reduces and stage.loops[: len(stage.spatial)] == stage.spatial
            ):
                self.rfactor(stage, stage.loops[loop], axis)
            case _:
                raise BadSteps(f"a step of the kind {NAMES[step[0]]} has no translation here")
        self.steps.append(step)

    def cache_read(self, stage: Stage, scope: str, readers: list[Stage]) -> Stage:
        """The new stage, which copies this one for its readers."""
        copy = Stage([Loop(False) for _ in stage.spatial])
        self.stages.insert(self.stages.index(stage) + 1, copy)
        return copy

    def cache_write(self, stage: Stage, scope: str) -> Stage:
        """The new stage, which copies this one's result out."""
        copy = Stage(_like(stage.spatial))
        self.stages.insert(self.stages.index(stage) + 1, copy)
        return copy

    def rfactor(self, stage: Stage, loop: Loop, axis: int) -> tuple[Stage, Stage]:
        """The two stages that replace this one: for the partial results, and for their sum."""
        spatial = _like(stage.spatial)
        spatial.insert(axis, Loop(False))
        partial = Stage([*spatial, *(Loop(True) for other in stage.loops if other.reduces and other is not loop)])
        total = Stage([*_like(stage.spatial), Loop(True)], place=stage.place)
        number = self.stages.index(stage)
        self.stages[number : number + 1] = partial, total
        return partial, total

    def _lengths(self, number: int) -> list[int]:
        if not 0 <= number < len(self.steps) or self.steps[number][0] != "SP":
            raise BadSteps("a step follows one that is no split")
        return self.steps[number][4]

    def _split(self, stage: Stage, number: int, lengths: list[int], are_inner: bool) -> None:
        loop = _at(stage.loops, number)
        parts = [Loop(loop.reduces, sources=[loop]) for _ in range(len(lengths) + 1)]
        stage.changes.append(Split(loop, parts, lengths, are_inner))
        self._replace(stage, [loop], parts)

    def _fuse(self, stage: Stage, numbers: list[int]) -> None:
        loops = [_at(stage.loops, number) for number in numbers]
        if not loops or loops != stage.loops[numbers[0] : numbers[0] + len(loops)]:
            raise BadSteps("a step fuses no loops, or loops that are apart")
        if len(loops) > 1:
            extent = math.prod(loop.extent or 0 for loop in loops) or None
            fused = Loop(loops[0].reduces, extent, loops)
            stage.changes.append(Fuse(loops, fused))
            self._replace(stage, loops, [fused])

    def _replace(self, stage: Stage, old: list[Loop], new: list[Loop]) -> None:
        """What was computed at one of the old loops moves to the innermost new one."""
        first = stage.loops.index(old[0])
        stage.loops[first : first + len(old)] = new
        for other in self.stages:
            if other.place and other.place[1] in old:
                other.place = stage, new[-1]
