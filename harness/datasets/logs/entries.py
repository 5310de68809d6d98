"""What a log says of one measured program, whatever its format."""

import math
import re
import statistics
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cost_models import Task
from cost_models.programs.task import Access, Form, Nest, TaskKind
from cost_models.programs.traces import LOGGED, Decisions
from harness.datasets import shards
from harness.digests import digest
from harness.suite.targets import parse_target_string

# AutoTVM writes this for a failure, and the others ten times as much.
_FAILURE_SECONDS = 1e9
_MOST_TIMINGS = 2**15 - 1
_KIND_WORDS: dict[str, TaskKind] = {
    "depthwise": "depthwise",
    "group": "grouped_conv",
    "conv": "conv",
    "batch_matmul": "batch_matmul",
    "matmul": "dense",
    "dense": "dense",
    "pool": "pool",
    "softmax": "softmax",
    "norm": "norm",
}


def kind_in(name: str) -> TaskKind:
    return next((kind for word, kind in _KIND_WORDS.items() if word in name.lower()), "other")


@dataclass(frozen=True)
class Workload:
    origin: str
    identity: str
    name: str
    tiles: Sequence[tuple[int, int]] = ()
    """The extent of each tiled loop of the main operator, and into how many parts it is split."""
    definition: str = ""
    recipe: str = ""
    """What a lifter may rebuild the computation from, if there is no definition."""

    def bare_task(self) -> Task:
        """What can be said of the task without its computation."""
        extents = tuple(extent for extent, _ in self.tiles)
        parts = [count for _, count in self.tiles]
        reduces = tuple(count < max(parts) for count in parts)
        nothing = Access(shape=(), item_bytes=4, slopes=())
        return Task(
            key=digest(self.origin, self.identity),
            name=self.name,
            kind=kind_in(self.name),
            weight=1,
            flops=2.0 * math.prod(extents) if any(reduces) else 0.0,
            definition="",
            nest=Nest(extents=extents, reduces=reduces, levels="", reads=(), write=nothing),
            sketches=(),
            origin=self.origin,
        )


@dataclass
class Trace:
    """A program as MetaSchedule writes it. Other tuners' steps are put in this form, so one code reads them all."""

    instructions: list[Any] = field(default_factory=list)
    decisions: Decisions = field(default_factory=dict)
    difference: str | None = None
    """How a lifted trace differs from the program that was timed."""
    _variables: int = 0

    def decide(self, values: list[int], *about: str) -> list[str]:
        """Add variables that stand for `values`, which may differ between the programs of one sketch."""
        names = [f"v{self._variables + place}" for place in range(len(values))]
        self._variables += len(values)
        self.decisions[len(self.instructions)] = values
        self.instructions.append([LOGGED, [], list(about), names])
        return names


@dataclass
class UnplacedRecord:
    """A record that still has its log's workload and trace, where a data set's has a task, a sketch and decisions."""

    workload: Workload
    target: dict[str, Any]
    trace: Trace
    times: Sequence[float]
    error_code: int = 0
    cost: float | None = None
    """What the measurement took, by default the sum of `times`. No log tells its building from its running."""
    failure: str | None = None
    """The log's own word for why there are no times."""
    timings: int = 0
    """How many timings there were, where `times` holds only their mean."""
    form: Form = "tvm"
    steps: Sequence[Any] = ()
    """The steps as they were logged, for a lifter."""
    rewrites_layout: bool = False
    """Whether the tuner was free to lay the weights out anew."""

    def __post_init__(self) -> None:
        numbers = (*self.times, self.error_code, 0 if self.cost is None else self.cost)
        if not all(type(number) in (int, float) for number in numbers):
            raise ValueError("its result is not made of numbers")

    @property
    def is_valid(self) -> bool:
        return not self.error_code and bool(self.times) and all(0 < time < _FAILURE_SECONDS for time in self.times)

    def placed(self, task: str, sketch: int, decisions: list[int], proposer: str) -> shards.Record:
        if self.is_valid:
            seconds, error = statistics.fmean(self.times), None
        else:
            cause = self.failure or (f"error {self.error_code}" if self.error_code else "no valid time")
            seconds, error = None, f"logged: {cause}"
        cost = (sum(self.times) if seconds else 0) if self.cost is None else self.cost
        return shards.Record(
            task=task,
            sketch=sketch,
            decisions=decisions,
            module="",
            seconds=seconds,
            timings=min(self.timings or len(self.times), _MOST_TIMINGS) if seconds else 0,
            error=error,
            proposer=proposer,
            disturbed=False,
            build_seconds=0,
            run_seconds=cost if 0 <= cost < _FAILURE_SECONDS else 0,
        )


def knob_numbers(value: Any) -> list[int]:
    """An option that is not a whole number, such as the annotation `unroll`, gets a code."""
    if isinstance(value, list):
        return [number for part in value for number in knob_numbers(part)]
    return [int(value) if isinstance(value, int) else zlib.crc32(str(value).encode()) % 251]


def read_target(target: Any) -> dict[str, Any]:
    options = parse_target_string(target) if isinstance(target, str) else dict(target)
    if not re.fullmatch(r"\w+", options["kind"], re.ASCII):
        raise ValueError("it names no target")
    return options
