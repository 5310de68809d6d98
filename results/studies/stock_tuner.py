"""Tunes a run's tasks with stock MetaSchedule: python -m results.studies.stock_tuner RUN TRIALS WORK

Everything is TVM's default, except that kernels get the target's threads and builds get time to import TVM.
"""

import json
import os
import time
from pathlib import Path
from typing import Any

import typer

from harness.store.folder import RunFolder

COST = "cost.json"
"""The file in WORK that says what the tuning cost, beside TVM's database."""


def main(run: Path, trials: int, work: Path) -> None:
    folder = RunFolder(run)
    (group,) = folder.manifest().groups
    os.environ["TVM_NUM_THREADS"] = str(group.device.threads)
    import tvm
    from tvm.ir.utils import derived_object
    from tvm.s_tir import meta_schedule as ms

    target, tasks = tvm.target.Target(group.device.target), folder.tasks(group.key).tasks
    modules = [tvm.ir.load_json(task.definition) for task in tasks]
    extracted = [
        ms.ExtractedTask(task.name, module, target, [module], task.weight)
        for task, module in zip(tasks, modules, strict=True)
    ]
    started = time.perf_counter()
    import tvm.s_tir.tensor_intrin

    one_import = time.perf_counter() - started
    batches: list[int] = []

    @derived_object
    class CountBatches(ms.measure_callback.PyMeasureCallback):
        def apply(self, _scheduler: Any, _task: int, candidates: list[Any], _built: Any, _results: Any) -> None:
            batches.append(len(candidates))

    contexts, weights = ms.relax_integration.extracted_tasks_to_tune_contexts(extracted, str(work), seed=0)
    database = ms.tune_tasks(
        tasks=contexts,
        task_weights=weights,
        work_dir=str(work),
        max_trials_global=trials,
        builder=ms.builder.LocalBuilder(timeout_sec=300),
        measure_callbacks=[*ms.measure_callback.MeasureCallback.create("default"), CountBatches()],
    )
    cost = {
        "seconds": round(time.perf_counter() - started, 1),
        # Once by itself, and once for each batch that is not empty, in builders that run side by side.
        "import_seconds": round(one_import * (1 + sum(map(bool, batches))), 1),
        "trials": sum(batches),
        "valid_trials": sum(float(record.run_secs[0]) < 1e9 for record in database.get_all_tuning_records()),
    }
    (work / COST).write_text(json.dumps(cost))


if __name__ == "__main__":
    typer.run(main)
