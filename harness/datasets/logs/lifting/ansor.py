"""Lifts Ansor's records: rebuilds the computation, and keeps the steps as a program of it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import tvm
from tvm.s_tir import Schedule

from cost_models import Device, Task
from cost_models.programs.ansor.scheduling import apply_steps, read_operations
from cost_models.programs.ansor.stages import BadSteps
from cost_models.programs.ansor.steps import Step
from cost_models.programs.gpu_blocks import is_ansor_gpu
from cost_models.programs.nests import main_block, top_blocks
from cost_models.programs.sketching import task_of
from harness.datasets.logs.entries import Trace, UnplacedRecord, Workload, kind_in
from harness.datasets.logs.lifting import Lifter, NotLifted, Program, rebuilt_task
from harness.datasets.logs.lifting.ansor_layouts import Layout, find_layout, outline
from harness.datasets.logs.lifting.ansor_workloads import ROLLER, known_computation
from harness.datasets.logs.lifting.gpu_sketch import GpuSketch
from harness.datasets.logs.lifting.old_tensors import old_tensors
from harness.digests import digest

_OTHER_LAYOUT = "Ansor laid the weights out to suit the tiles, and the lifted program reads them as they are"


def _stage_words(tensor: Any, seen: set[Any]) -> Iterator[str]:
    if tensor not in seen:
        seen.add(tensor)
        for operand in tensor.op.input_tensors:
            yield from _stage_words(operand, seen)
        yield from (str(tensor.op.tag), str(tensor.op.name))


def _task(module: tvm.IRModule, tensors: Sequence[Any], workload: Workload, device: Device) -> Task:
    """Its key starts with that of the records that stay as they were logged."""
    logged = workload.bare_task()
    if logged.kind == "other":
        # The key is a hash, which tells a reader nothing.
        words = [word for word in _stage_words(tensors[-1], set()) if kind_in(word) != "other"]
        operator = words[0] if words else main_block(module, None).name_hint
        workload = replace(workload, name=f"{operator}_{logged.key[:6]}")
    task = task_of(module, workload.name, 1, device, [Schedule(module)])
    key = logged.key + digest(task.key, device.is_gpu)[:8]
    return task.model_copy(update={"key": key, "origin": "ansor", "kind": kind_in(workload.name), "sketches": ()})


class AnsorLifter(Lifter):
    def __init__(self, workload: Workload, device: Device) -> None:
        if device.is_gpu and not is_ansor_gpu(device.target):
            raise NotLifted("its log does not give the GPU's limits")
        make = known_computation(workload.identity) if workload.recipe == workload.identity else None
        tensors = make() if make else old_tensors(workload.recipe)
        self._module = tvm.IRModule({"main": tvm.te.create_prim_func(tensors)})
        axes = (axis for block in top_blocks(self._module) for axis in block.iter_vars)
        if not all(hasattr(axis.dom.extent, "value") for axis in axes):
            raise NotLifted("the length of one of its reductions varies")
        self._gpu_sketch = None
        if make and device.is_gpu and json.loads(workload.identity)[0] in ROLLER:
            self._gpu_sketch = GpuSketch(rebuilt_task(self._module, workload, device))
        self.task = self._gpu_sketch.task if self._gpu_sketch else _task(self._module, tensors, workload, device)
        self._is_gpu = device.is_gpu
        self._has_free_weights = "layout_free_placeholders" in workload.recipe
        self._buffered = read_operations(self._module)
        self._operations = [operation for operation, _ in self._buffered]
        self._main = [operation.block for operation in self._operations].index(main_block(self._module, None).name_hint)
        self._layouts: dict[str, Layout] = {}
        self._tried: set[tuple[str, str]] = set()

    def lift(self, record: UnplacedRecord) -> Trace | Program:
        steps = record.steps
        try:
            if self._gpu_sketch and (trace := self._gpu_sketch.find(steps)):
                return trace
            if (layout := self._layouts.get(key := outline(steps))) is None:
                layout = find_layout(steps, self._operations, self._main, self.task.nest, self._is_gpu)
                self._layouts[key] = layout
            decisions = layout.decisions(steps)
        except BadSteps as error:
            raise NotLifted(str(error)) from None
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
            raise NotLifted("a step has other arguments than Ansor writes") from None
        # Scheduling takes far longer than all the rest, so one program stands for its sketch.
        if layout.key not in self._tried:
            self._try(steps)
            self._tried.add(layout.key)
        difference = _OTHER_LAYOUT if record.rewrites_layout and self._has_free_weights else None
        return Program(layout.sketch, layout.key, decisions, difference)

    def _try(self, steps: Sequence[Step]) -> None:
        try:
            apply_steps(Schedule(self._module, error_render_level="none"), self._buffered, steps)
        except (RuntimeError, ValueError, TypeError):
            raise NotLifted("today's TVM cannot apply its steps") from None
