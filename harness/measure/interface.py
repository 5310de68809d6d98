"""What the search asks of whatever measures programs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from cost_models import Programs

Stop = Callable[[], bool]
"""Whether the seconds are spent."""


def never() -> bool:
    return False


@dataclass(eq=False)
class Measurement:
    """A measured program, before it is stored as a run's `Trial` or a data set's `Record`."""

    index: int
    """Its place among the candidates."""
    sketch: int
    decisions: list[int]
    """They are read back after scheduling."""
    module: str = ""
    seconds: float | None = None
    timings: int = 0
    error: str | None = None
    disturbed: bool = False
    """Whether the machine was found disturbed, so that its batch was timed again."""
    build_seconds: float = 0.0
    run_seconds: float = 0.0

    def stored_fields(self) -> dict[str, Any]:
        """The fields that a `Trial` and a `Record` have in common."""
        names = ("sketch", "decisions", "module", "seconds", "timings", "error", "disturbed")
        costs = {"build_seconds": round(self.build_seconds, 4), "run_seconds": round(self.run_seconds, 4)}
        return {name: getattr(self, name) for name in names} | costs


@dataclass(frozen=True)
class Order:
    """What `Measurer.measure` takes for one task."""

    candidates: Programs
    count: int
    known: set[str]
    best: float


@dataclass(frozen=True)
class Batch:
    measurements: Sequence[Measurement]
    considered: int
    """How many candidates were used up, counting repeats and those that TVM rejected."""


@dataclass(frozen=True)
class KernelTimings:
    """A profile's seconds, each the median of turns that all of them took together."""

    network: float
    inside: list[float]
    """For each task, all of its calls in one run of the network."""
    alone: list[float | None]
    """One call; None for a task without a program."""
    peak_flops: float


class Measurer(Protocol):
    def measure(self, candidates: Programs, count: int, known: set[str], best: float, stop: Stop) -> Batch:
        """Measure the first `count` candidates that TVM accepts and whose modules are not in `known`.

        Their modules are added to `known`. `best` is the task's least time so far. No new trial starts once
        `stop()` is true.
        """


@runtime_checkable
class ParallelMeasurer(Measurer, Protocol):
    """One that builds on several cores. A replay charges each trial by itself, and has nothing to gain from that."""

    builders: int

    def measure_together(self, orders: Sequence[Order], stop: Stop) -> list[Batch]:
        """Like `measure` for each of several tasks, with all their programs built at once."""
