"""What a lifter is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from cost_models import Device, Task
from cost_models.programs.traces import Decisions
from harness.datasets.logs.entries import LogRecord, Workload
from harness.digests import digest


class NotLifted(Exception):
    """Why a task or a record stays as it was logged."""


@dataclass(frozen=True)
class Lifted:
    instructions: list[Any]
    decisions: Decisions
    difference: str | None = None
    """In what it is not the program that was timed."""


class Lifter(ABC):
    """For the records of one workload."""

    task: Task

    @abstractmethod
    def lift(self, entry: LogRecord) -> Lifted: ...


def rebuilt_task(module: Any, workload: Workload, device: Device) -> Task:
    """Its key and origin keep its timings, which are of another compiler's builds, apart from those of our own."""
    from cost_models.programs.sketching import make_task

    task, named = make_task(module, workload.name, 1, device), workload.bare_task().kind
    kind = task.kind if named == "other" else named
    return task.model_copy(update={"key": digest(workload.origin, task.key), "origin": workload.origin, "kind": kind})
