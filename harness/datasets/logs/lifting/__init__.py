"""Lifting: from a record that lacks its computation to a program of today's TVM, which has every view."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name
from typing import Any, NamedTuple

from cost_models import Device, Task
from cost_models.programs.task import Sketch
from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload
from harness.digests import digest

# By name, since they import TVM, which other logs do not need.
_LIFTERS = {"ansor": "ansor:AnsorLifter", "metaschedule": "old_traces:OldTraceLifter"}


class NotLifted(Exception):
    """Why a task or a record stays as it was logged."""


class Program(NamedTuple):
    """A lifted record that comes with its sketch, and that sketch's key."""

    sketch: Sketch
    key: tuple[str, str]
    decisions: list[int]
    difference: str | None


class Lifter(ABC):
    """Turns the records of one workload into programs of `task`."""

    task: Task

    @abstractmethod
    def lift(self, record: UnplacedRecord) -> Trace | Program: ...


def rebuilt_task(module: Any, workload: Workload, device: Device) -> Task:
    """Its key and origin keep its timings, which are of another compiler's builds, apart from those of our own."""
    from cost_models.programs.sketching import make_task

    task = make_task(module, workload.name, 1, device)
    named = workload.bare_task().kind
    kind = task.kind if named == "other" else named
    return task.model_copy(update={"key": digest(workload.origin, task.key), "origin": workload.origin, "kind": kind})


def lifter_for(workload: Workload, device: Device) -> Lifter:
    return resolve_name(f"{__name__}.{_LIFTERS[workload.origin]}")(workload, device)
