"""From a network's fused kernels to its tasks, and from their programs to a library."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.relax import transform
from tvm.s_tir import meta_schedule as ms

from cost_models.programs.scheduling import scheduler_for
from cost_models.programs.sketching import make_task
from cost_models.programs.task import Device, Task
from harness.compiler.cpu.lowering import PIPELINE
from harness.compiler.cpu.tasks import with_own_sketches
from harness.compiler.kernels.alternatives import alternatives_to, with_alternatives
from harness.compiler.kernels.rows import with_tileable_rows
from harness.compiler.kernels.scans import in_doubling_steps
from harness.compiler.passes.rewriting import graph_pass
from harness.compiler.passes.weights import memory_use
from harness.system.cuda import building_for

_OWN_KERNELS = "tunebench.own_kernels"

Choice = tuple[Task, int, Sequence[int]]
"""A task, with the sketch and decisions of its program."""


def read_module(path: Path) -> tvm.IRModule:
    return tvm.ir.load_json(path.read_text())


def write_module(module: tvm.IRModule, path: Path) -> None:
    path.write_text(tvm.ir.save_json(module))


@graph_pass
def allow_own_kernels(module: tvm.IRModule, _: Any) -> tvm.IRModule:
    """The graph is the same for every device, so it only carries a mark, which a CPU's steps below look for."""
    return module.with_attr(_OWN_KERNELS, True)


def _has_own_kernels(module: tvm.IRModule, target: dict[str, Any]) -> bool:
    return target["kind"] == "llvm" and bool(module.attrs and module.attrs.get(_OWN_KERNELS))


def lowered_for(module: tvm.IRModule, target: dict[str, Any]) -> tvm.IRModule:
    """Adds the kernels that are written differently for each kind of device, such as those for sorting and scans."""
    if target["kind"] == "cuda":
        module = in_doubling_steps(module)
    with tvm.target.Target(target):
        module = transform.LegalizeOps(skip_ops=["relax.reshape"])(relax.backend.DispatchSortScan()(module))
    return with_tileable_rows(module) if _has_own_kernels(module, target) else module


def _has_fixed_shapes(kernel: tvm.IRModule) -> bool:
    try:
        ms.arg_info.ArgInfo.from_entry_func(kernel)
    except TypeError:
        return False
    return True


def extract_tasks(module: tvm.IRModule, device: Device) -> list[Task]:
    """The heaviest tasks come first, and then those that replace another."""
    found = ms.relax_integration.extract_tasks(module, tvm.target.Target(device.target))
    if device.is_gpu:
        # There, TVM writes a scan for any shape. It stays in the network, but cannot be timed alone.
        found = [kernel for kernel in found if _has_fixed_shapes(kernel.dispatched[0])]
    kernels = {str(kernel.task_name): kernel.dispatched[0] for kernel in found}
    tasks = [make_task(kernel.dispatched[0], str(kernel.task_name), int(kernel.weight), device) for kernel in found]
    tasks.sort(key=lambda task: (-task.flops * task.weight, task.name))
    if not _has_own_kernels(module, device.target):
        return tasks
    tasks = [with_own_sketches(task, kernels[task.name], device) for task in tasks]
    tasks += [other for task in tasks for other in alternatives_to(task, kernels[task.name], device)]
    places, total = memory_use(module)
    return [
        task.model_copy(update={"constants": places.get(task.replaces or task.name, ()), "network_bytes": total})
        for task in tasks
    ]


def kernels_for(module: tvm.IRModule, tasks: Sequence[Task], device: Device) -> tvm.IRModule:
    """The network with exactly the kernels that these tasks' programs are for."""
    return with_alternatives(lowered_for(module, device.target), [task for task in tasks if task.replaces])


def apply_programs(module: tvm.IRModule, choices: Sequence[Choice], device: Device) -> tvm.IRModule:
    target = tvm.target.Target(device.target)
    database = ms.database.MemoryDatabase()
    # A kernel without a search space stays as it is.
    choices = [(task, sketch, decisions) for task, sketch, decisions in choices if task.sketches[sketch].instructions]
    for task, sketch, decisions in choices:
        scheduler = scheduler_for(task, device)
        schedule = scheduler.schedule(sketch, np.array(decisions, dtype=np.int64))
        if schedule is None:
            raise RuntimeError(f"the best program of {task.name} can no longer be scheduled")
        workload = database.commit_workload(scheduler.module)
        database.commit_tuning_record(ms.database.TuningRecord(schedule.trace, workload, [1.0], target))
    return apply_database(module, database, [task for task, _, _ in choices], device)


def apply_database(module: tvm.IRModule, database: Any, tasks: Sequence[Task], device: Device) -> tvm.IRModule:
    """`database` must have a record for each of `tasks`."""
    module = kernels_for(module, tasks, device)
    with tvm.target.Target(device.target), database, tvm.transform.PassContext(opt_level=3):
        module = transform.MetaScheduleApplyDatabase()(module)
        # TVM's pass is silent about a kernel that it finds no record for.
        scheduled = {name.name_hint for name, f in module.functions_items() if f.attrs.get("tirx.is_scheduled")}
        if missed := [task.name for task in tasks if task.name not in scheduled]:
            raise RuntimeError(f"TVM did not apply the tuned programs of {', '.join(missed)}")
        return _default_gpu_schedules()(module) if device.is_gpu else _with_weights_laid_out(module)


def _with_weights_laid_out(module: tvm.IRModule) -> tvm.IRModule:
    """Weights are laid out anew once, here, and not on every run."""
    # TVM's pass fails on a kernel without blocks, such as a sort, so it sees only those that it has work in.
    others = {
        name: function
        for name, function in module.functions_items()
        if isinstance(function, tvm.tirx.PrimFunc) and not function.attrs.get("layout_free_buffers")
    }
    module = tvm.IRModule(
        {name: function for name, function in module.functions_items() if name not in others}, module.attrs
    )
    module = transform.SplitLayoutRewritePreproc()(module)
    module.update(others)
    return transform.DeadCodeElimination()(transform.FoldConstant()(module))


def _default_gpu_schedules() -> Any:
    """What TVM's own pipeline gives a kernel that nobody has tuned."""
    from tvm.s_tir import dlight

    rules = (dlight.gpu.Matmul, dlight.gpu.GEMV, dlight.gpu.Reduction, dlight.gpu.GeneralReduction, dlight.gpu.Fallback)
    return dlight.ApplyDefaultSchedule(*(rule() for rule in rules))


def compile_module(module: tvm.IRModule, target: dict[str, Any]) -> Any:
    with building_for(target) as built_for:
        return tvm.compile(module, built_for, relax_pipeline=relax.get_pipeline("default_build"), tir_pipeline=PIPELINE)
