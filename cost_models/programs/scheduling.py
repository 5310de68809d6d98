"""Scheduling: from a vector of decisions to TVM's schedule, and back."""

import json
from collections.abc import Callable
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np
import tvm
from tvm.s_tir import Schedule
from tvm.s_tir.meta_schedule.postproc import VerifyGPUCode
from tvm.s_tir.schedule import Trace

from cost_models.errors import InputError
from cost_models.programs.ansor.scheduling import apply_steps, read_operations
from cost_models.programs.ansor.stages import Operation
from cost_models.programs.ansor.steps import steps_of
from cost_models.programs.context import tune_context
from cost_models.programs.postprocessors import POSTPROCESSORS
from cost_models.programs.task import ANSOR, Device, Sketch, Task
from cost_models.programs.traces import SAMPLING


def trace_json(sketch: Sketch, decisions: np.ndarray) -> list[Any]:
    """The sketch with its decisions filled in, as MetaSchedule writes a trace."""
    instructions = list(sketch.instructions)
    filled = []
    for knob in sketch.knobs:
        values = decisions[knob.columns].tolist()
        if knob.kind == "parallel":
            # TVM holds the parallel limit in an annotation, not in a decision.
            kind, inputs, attributes, outputs = instructions[knob.instruction]
            instructions[knob.instruction] = [kind, [inputs[0], values[0]], attributes, outputs]
        else:
            filled.append([knob.instruction, values if knob.kind == "tile" else values[0]])
    return [instructions, filled]


def read_decisions(sketch: Sketch, requested: np.ndarray, schedule: Schedule) -> np.ndarray:
    """The decisions that TVM really took: TVM adjusts those that do not fit."""
    trace = schedule.trace
    taken = [trace.get_decision(step) for step in trace.insts if step.kind.name in SAMPLING]
    decisions = requested.copy()
    sampled = [knob for knob in sketch.knobs if knob.kind != "parallel"]
    for knob, value in zip(sampled, taken, strict=True):
        decisions[knob.columns] = [int(factor) for factor in value] if knob.kind == "tile" else int(value)
    return decisions


class ProgramScheduler:
    """Holds what TVM needs to schedule the programs of one task."""

    def __init__(self, task: Task, device: Device) -> None:
        self.task, self._lanes = task, device.lanes
        self.module = tvm.ir.load_json(task.definition)
        self.context = tune_context(self.module, device)
        self._postprocessors = list(self.context.space_generator.postprocs)
        if task.origin != "tvm":
            # Whether a logged program fits its GPU is on record, and today's rules are stricter.
            self._postprocessors = [step for step in self._postprocessors if not isinstance(step, VerifyGPUCode)]

    @cached_property
    def _operations(self) -> list[tuple[Operation, Any]]:
        return read_operations(self.module)

    def schedule(self, number: int, decisions: np.ndarray) -> Schedule | None:
        """The postprocessed schedule of a sketch with these decisions, or None if TVM rejects the program."""
        schedule = Schedule(self.module, seed=1, error_render_level="none")
        if not (sketch := self.task.sketches[number]).instructions:
            return schedule
        if sketch.form not in ("tvm", ANSOR, *POSTPROCESSORS):
            raise InputError(f"{self.task.name} has a sketch of the form {sketch.form!r}, which no known space offers")
        try:
            if sketch.form == ANSOR:
                # Ansor's steps say all that MetaSchedule leaves to its postprocessors.
                apply_steps(schedule, self._operations, steps_of(sketch, decisions.tolist()))
                return schedule
            Trace.apply_json_to_schedule(trace_json(sketch, decisions), schedule)
            schedule.enter_postproc()
            if sketch.form != "tvm":
                resolve_name(POSTPROCESSORS[sketch.form])(schedule, sketch, self.task.nest, self._lanes)
            accepted = all(step.apply(schedule) for step in self._postprocessors)
        except (RuntimeError, ValueError):
            return None
        return schedule if accepted else None


_schedulers: dict[tuple[str, str], ProgramScheduler] = {}


def scheduler_for(task: Task, device: Device) -> ProgramScheduler:
    key = (task.key, json.dumps(device.target, sort_keys=True))
    if key not in _schedulers:
        _schedulers[key] = ProgramScheduler(task, device)
    # One kernel has other sketches in another data set.
    _schedulers[key].task = task
    return _schedulers[key]


def apply_to_schedules(
    function: Callable[[Schedule, Any], Any], task: Task, device: Device, vectors: np.ndarray
) -> list[Any]:
    """`function(schedule, context)` for each program; None for one that TVM rejects."""
    scheduler = scheduler_for(task, device)
    schedules = (scheduler.schedule(vector[0], vector[1:]) for vector in vectors)
    return [None if schedule is None else function(schedule, scheduler.context) for schedule in schedules]
