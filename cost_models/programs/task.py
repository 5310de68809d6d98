"""Plain descriptions of a device, a task and its sketches. Reading them needs no TVM."""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

# Placements with a meaning of their own; TVM numbers the loops of the consumer from 0.
INLINE = -2
ROOT = -1

TaskKind = Literal["conv", "grouped_conv", "depthwise", "dense", "batch_matmul", "pool", "softmax", "norm", "other"]
KnobKind = Literal["tile", "choice", "placement", "parallel", "logged"]
Form = str
"""Whose sketch it is: `tvm`, `ansor`, or a name under which a space offers a postprocessor."""
ANSOR = "ansor"
"""The form of a sketch that holds Ansor's steps."""
FORM_MARK = "tunebench.form"
"""The annotation in which such a postprocessor leaves a program's form."""


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Device(_Frozen):
    """What programs are compiled for and timed on."""

    name: str
    target: dict[str, Any]
    threads: int
    vector_bytes: int
    vector_registers: int
    cache_bytes: tuple[int, ...] = ()
    """Data caches from the first level outwards; empty where the system does not tell."""

    @property
    def is_gpu(self) -> bool:
        return self.target["kind"] != "llvm"

    @property
    def lanes(self) -> int:
        """How many float32 values a vector holds."""
        return self.vector_bytes // 4


GENERIC_CPU = Device(
    name="generic", target={"kind": "llvm", "num-cores": 2}, threads=2, vector_bytes=16, vector_registers=16
)


class Knob(_Frozen):
    """One open decision of a sketch, held in `width` columns of the decision vector from `column`."""

    kind: KnobKind
    instruction: int
    column: int
    width: int = 1
    extent: int = 0
    """A tile's factors multiply to this."""
    max_innermost: int = 0
    values: tuple[int, ...] = ()
    """What the column may hold; for a choice, which holds an index, what each index stands for."""

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + self.width)


class Access(_Frozen):
    """How the main block addresses one buffer."""

    shape: tuple[int, ...]
    item_bytes: int
    slopes: tuple[tuple[float, ...], ...]
    """For each dimension, how far its index moves with one step along each axis."""


class Nest(_Frozen):
    """The loops and buffers of the block that does most of a task's work."""

    extents: tuple[int, ...]
    reduces: tuple[bool, ...]
    levels: str
    """Tile levels from the outside in, S for spatial and R for reduction, as in SSRSRS."""
    reads: tuple[Access, ...]
    write: Access

    @property
    def steps(self) -> float:
        """How often the block runs."""
        return float(math.prod(self.extents))

    @property
    def loops(self) -> list[tuple[int, int]]:
        """The (level, axis) of each tiled loop, outermost first."""
        return [
            (level, axis)
            for level, kind in enumerate(self.levels)
            for axis, reduces in enumerate(self.reduces)
            if reduces == (kind == "R")
        ]


class Sketch(_Frozen):
    """A MetaSchedule trace, or a list of Ansor's steps, with its decisions left open."""

    instructions: list[Any]
    knobs: tuple[Knob, ...]
    axis_columns: tuple[int, ...] = ()
    """The first column of each axis's tile factors, or -1 for one that is whole in the second level.

    It is empty if the main block is not tiled.
    """
    epilogue_level: int = -1
    """The tile level at which the main block's consumer is computed; -1 if it stays outside."""
    placement_column: int = -1
    """The column that places a producer, such as padding, among the tiled loops; -1 if none does."""
    unroll_column: int = -1
    placement: int | None = None
    """Where the producer is computed, if no knob decides that."""
    form: Form = "tvm"

    @property
    def width(self) -> int:
        return sum(knob.width for knob in self.knobs)


class BlockLimits(_Frozen):
    """What a GPU allows one block of threads."""

    least_threads: int
    most_threads: int
    shared_bytes: int


class Task(_Frozen):
    """One fused kernel of a network. `weight` is how often it occurs."""

    key: str
    name: str
    kind: TaskKind
    weight: int
    flops: float
    definition: str
    """The kernel's IRModule, in TVM's JSON."""
    nest: Nest
    sketches: tuple[Sketch, ...]
    limits: BlockLimits | None = None
    origin: str = "tvm"
    """Other than tvm, the kind of log that it came from. `definition` is then empty, unless it was lifted."""
    replaces: str | None = None
    """The name of the task whose result it computes in another way. A network uses the faster of the two."""
    constants: tuple[int, ...] = ()
    """Which of its arguments are weights."""
    network_bytes: int = 0
    """How much memory one run of its network passes through; 0 if its programs are timed with everything in cache."""

    @property
    def views(self) -> tuple[str, ...]:
        """The views that its programs have."""
        from cost_models.views import VIEWS

        return tuple(entry.name for entry in VIEWS.entries() if not VIEWS.load(entry).skip_reason(self))

    @property
    def width(self) -> int:
        """The length of a decision vector. Sketches with fewer decisions are padded with zeros."""
        return max(sketch.width for sketch in self.sketches)

    def __repr__(self) -> str:
        return f"Task({self.name!r}, weight={self.weight}, sketches={len(self.sketches)})"

    __str__ = __repr__
