"""One line of a log, whatever its format."""

import math
import re
import statistics
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cost_models import Device, Task
from cost_models.programs.task import Access, Form, Nest, TaskKind
from cost_models.programs.traces import LOGGED, Decisions
from harness.digests import digest
from harness.suite.targets import parse_target_string

# AutoTVM writes this for a failure, and the others ten times as much.
_FAILURE_SECONDS = 1e9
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


@dataclass(frozen=True)
class Result:
    seconds: float | None
    timings: int
    error: str | None
    cost: float
    """What the measurement took. No log tells its building from its running."""

    @classmethod
    def of(cls, costs: Sequence[float], code: int, cost: float | None) -> "Result":
        if not all(type(number) in (int, float) for number in (*costs, code, cost or 0)):
            raise ValueError("its result is not made of numbers")
        valid = code == 0 and len(costs) > 0 and all(0 < seconds < _FAILURE_SECONDS for seconds in costs)
        cost = (sum(costs) if valid else 0) if cost is None else cost
        cost = cost if 0 <= cost < _FAILURE_SECONDS else 0
        if valid:
            return cls(statistics.fmean(costs), min(len(costs), 2**15 - 1), None, cost)
        return cls(None, 0, f"logged: error {code}" if code else "logged: no valid time", cost)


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
        extents, parts = tuple(extent for extent, _ in self.tiles), [count for _, count in self.tiles]
        reduces = tuple(count < max(parts) for count in parts)
        nothing = Access(shape=(), item_bytes=4, slopes=())
        return Task(
            key=digest(self.origin, self.identity),
            name=self.name,
            kind=next((kind for word, kind in _KIND_WORDS.items() if word in self.name.lower()), "other"),
            weight=1,
            flops=2.0 * math.prod(extents) * any(reduces),
            definition="",
            nest=Nest(extents=extents, reduces=reduces, levels="", reads=(), write=nothing),
            sketches=(),
            origin=self.origin,
        )


@dataclass(frozen=True)
class LogRecord:
    workload: Workload
    target: dict[str, Any]
    instructions: list[Any]
    decisions: Decisions
    result: Result
    form: Form = "tvm"
    steps: Sequence[Any] = ()
    """As they were logged, for a lifter."""


class TraceBuilder:
    """Writes another tuner's steps as a MetaSchedule trace, so that one code reads all of them."""

    def __init__(self) -> None:
        self.instructions: list[Any] = []
        self.decisions: Decisions = {}
        self._variables = 0

    def decide(self, values: list[int], *about: str) -> list[str]:
        """Variables that stand for `values`, which may differ between the programs of one sketch."""
        names = [f"v{self._variables + place}" for place in range(len(values))]
        self._variables += len(values)
        self.decisions[len(self.instructions)] = values
        self.instructions.append([LOGGED, [], list(about), names])
        return names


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


def bare_device(name: str, target: dict[str, Any]) -> Device:
    threads, vector_bytes = max(target.get("num-cores", 1), 1), target.get("vector_bytes", 0)
    return Device(name=name, target=target, threads=threads, vector_bytes=vector_bytes, vector_registers=0)
