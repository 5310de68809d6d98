"""Writes a cell's programs as a MetaSchedule database. Runs in a worker."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tvm.s_tir import meta_schedule as ms

from cost_models.programs.scheduling import scheduler_for
from cost_models.programs.task import Device, Task
from harness.store.outcomes import Trial

_FAILURE_SECONDS = 1e10


def write_database(tasks: Sequence[Task], trials: Sequence[Trial], device: Device, folder: Path) -> None:
    database = ms.database.JSONDatabase(work_dir=str(folder))
    schedulers = [scheduler_for(task, device) for task in tasks]
    workloads = [database.commit_workload(scheduler.module) for scheduler in schedulers]
    for trial in trials:
        scheduler = schedulers[trial.task]
        if schedule := scheduler.schedule(trial.sketch, np.array(trial.decisions, dtype=np.int64)):
            arguments = ms.arg_info.ArgInfo.from_entry_func(schedule.mod, remove_preproc=True)
            measured = ([trial.seconds or _FAILURE_SECONDS], scheduler.context.target, arguments)
            database.commit_tuning_record(ms.database.TuningRecord(schedule.trace, workloads[trial.task], *measured))
