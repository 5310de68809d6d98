"""From the traces of an older MetaSchedule to today's."""

import json
from typing import Any

import numpy as np

from cost_models import Device
from cost_models.programs.scheduling import ProgramScheduler
from cost_models.programs.traces import SketchIndex
from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload
from harness.datasets.logs.lifting import Lifter, NotLifted, rebuilt_task
from harness.datasets.logs.lifting.old_modules import old_module

_DRAWN_AGAIN = "a postprocessor made a random choice, which today's makes anew"


def _modern(step: list[Any]) -> list[Any]:
    kind, inputs, attributes, outputs = step
    if kind == "Split":
        # It has gained the options to preserve loops of one step, and to leave out the bounds check.
        attributes = [bool(option) for option in (*attributes, *(True, False)[len(attributes) :])]
    return ["GetSBlock" if kind == "GetBlock" else kind, inputs, attributes, outputs]


class OldTraceLifter(Lifter):
    def __init__(self, workload: Workload, device: Device) -> None:
        if not device.vector_registers:
            raise NotLifted("today's TVM does not know its target")
        task = rebuilt_task(old_module(workload.recipe), workload, device)
        # The sketches are those that the records bring.
        self.task = task.model_copy(update={"sketches": ()})
        self._device = device
        self._sketches: dict[str, list[Any] | None] = {}

    def lift(self, record: UnplacedRecord) -> Trace:
        logged = record.trace
        if (key := json.dumps(logged.instructions)) not in self._sketches:
            modern = Trace([_modern(step) for step in logged.instructions], logged.decisions)
            self._sketches[key] = modern.instructions if self._applies(modern) else None
        if (instructions := self._sketches[key]) is None:
            raise NotLifted("today's TVM cannot apply its trace")
        _, all_decisions = record.steps
        return Trace(instructions, logged.decisions, _DRAWN_AGAIN if all_decisions[len(logged.decisions) :] else None)

    def _applies(self, trace: Trace) -> bool:
        index = SketchIndex(self.task)
        sketch, vector = index.place(trace.instructions, trace.decisions)
        try:
            return ProgramScheduler(index.task, self._device).schedule(sketch, np.array(vector, int)) is not None
        except (TypeError, LookupError):
            return False
