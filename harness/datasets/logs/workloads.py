"""Which task a logged record belongs to, and how true its program there is to the one that was timed."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from cost_models import Device, Task
from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload
from harness.datasets.logs.lifting import Lifter, NotLifted, lifter_for
from harness.errors import summary


@dataclass
class Fidelity:
    """How many imported records were lifted exactly, approximately, or not at all."""

    exact: int = 0
    differences: Counter[str] = field(default_factory=Counter)
    """The approximate ones, by what differs."""
    not_lifted: int = 0

    def count(self, task: Task, trace: Trace) -> None:
        if not task.definition:
            self.not_lifted += 1
        elif trace.difference:
            self.differences[trace.difference] += 1
        else:
            self.exact += 1

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"approximate": self.differences.total()}

    def __str__(self) -> str:
        counts = f"{self.exact} exact, {self.differences.total()} approximate, {self.not_lifted} not lifted"
        return "\n".join([counts, *(f"In {count}, {what}" for what, count in self.differences.items())])


class WorkloadTasks:
    """The task with the computation if there is one, and the task of the records that stay as they were logged."""

    def __init__(self, workload: Workload, device: Device, stored: Container[str], say: Callable[[str], None]) -> None:
        self._logged = workload.bare_task()
        self._say = say
        self._has_warned = False
        self._lifter: Lifter | None = None
        try:
            if workload.definition:
                self._logged = _defined_task(workload, device)
            elif workload.recipe:
                self._lifter = lifter_for(workload, device)
        except Exception as error:
            cause = str(error) if isinstance(error, NotLifted) else summary(error)
            say(f"warning: {workload.name} gets only knobs and primitives: {cause}")
        # Lifted now, the records that a data set holds as they were logged would be there twice.
        if self._lifter and self._logged.key in stored and self._lifter.task.key not in stored:
            say(f"{workload.name} stays as it was logged, like its records in the data set; a new one would lift it")
            self._lifter = None

    @property
    def all(self) -> list[Task]:
        return [self._lifter.task, self._logged] if self._lifter else [self._logged]

    def task_and_trace(self, record: UnplacedRecord) -> tuple[Task, Trace]:
        try:
            if self._lifter:
                return self._lifter.task, self._lifter.lift(record)
        except NotLifted as error:
            if not self._has_warned:
                self._say(f"warning: a record of {self._logged.name} gets only knobs and primitives: {error}")
            self._has_warned = True
        return self._logged, record.trace


def _defined_task(workload: Workload, device: Device) -> Task:
    import tvm

    from cost_models.programs.sketching import make_task

    return make_task(tvm.ir.load_json(workload.definition), workload.name, 1, device)
