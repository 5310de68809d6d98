"""Which task a logged record belongs to, and how true its program there is to the one that was timed."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from cost_models import Device, Task
from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload
from harness.datasets.logs.lifting import Lifter, NotLifted, Program, lifter_for
from harness.errors import summary

_NO_COMPUTATION = "neither its log nor a task file gives its computation"
STORED_AS_LOGGED = "the data set holds such records as they were logged"


@dataclass
class Fidelity:
    """How many imported records were lifted exactly, approximately, or not at all."""

    exact: int = 0
    differences: Counter[str] = field(default_factory=Counter)
    """The approximate ones, by what differs."""
    causes: Counter[str] = field(default_factory=Counter)
    """Those that were not lifted, by the cause."""

    @property
    def not_lifted(self) -> int:
        return self.causes.total()

    def count(self, difference: str | None, cause: str | None) -> None:
        if cause:
            self.causes[cause] += 1
        elif difference:
            self.differences[difference] += 1
        else:
            self.exact += 1

    def include(self, other: "Fidelity") -> None:
        self.exact += other.exact
        self.differences += other.differences
        self.causes += other.causes

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"approximate": self.differences.total(), "not_lifted": self.not_lifted}

    def __str__(self) -> str:
        counts = f"{self.exact} exact, {self.differences.total()} approximate, {self.not_lifted} not lifted"
        differences = [f"In {count}, {what}" for what, count in self.differences.items()]
        causes = [f"{count} not lifted, as {cause}" for cause, count in self.causes.most_common()]
        return "\n".join([counts, *differences, *causes])


class WorkloadTasks:
    """The task with the computation if there is one, and the task of the records that stay as they were logged."""

    def __init__(self, workload: Workload, device: Device, stored: Container[str], say: Callable[[str], None]) -> None:
        self.logged = workload.bare_task()
        self._say = say
        self._has_warned = False
        self._lifter: Lifter | None = None
        self._cause: str | None = _NO_COMPUTATION
        try:
            if workload.definition:
                self.logged, self._cause = _defined_task(workload, device), None
            elif workload.recipe:
                self._lifter = lifter_for(workload, device)
        except Exception as error:
            is_known = isinstance(error, NotLifted)
            self._cause = str(error) if is_known else "its computation cannot be rebuilt"
            say(f"warning: {workload.name} gets only knobs and primitives: {error if is_known else summary(error)}")
        # Lifted now, the records that a data set holds as they were logged would be there twice.
        if self._lifter and self.logged.key in stored and self._lifter.task.key not in stored:
            say(f"{workload.name} stays as it was logged, like its records in the data set; a new one would lift it")
            self._lifter, self._cause = None, STORED_AS_LOGGED

    @property
    def all(self) -> list[Task]:
        return [self._lifter.task, self.logged] if self._lifter else [self.logged]

    def place(self, record: UnplacedRecord) -> tuple[Task, Trace | Program, str | None]:
        """The record's task and program, and why it was not lifted, if it was not."""
        if not self._lifter:
            return self.logged, record.trace, self._cause
        try:
            return self._lifter.task, self._lifter.lift(record), None
        except NotLifted as error:
            if not self._has_warned:
                self._say(f"warning: a record of {self.logged.name} gets only knobs and primitives: {error}")
            self._has_warned = True
            return self.logged, record.trace, str(error)


def _defined_task(workload: Workload, device: Device) -> Task:
    import tvm

    from cost_models.programs.sketching import make_task

    return make_task(tvm.ir.load_json(workload.definition), workload.name, 1, device)
