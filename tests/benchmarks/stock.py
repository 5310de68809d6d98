"""Tunes a run's first task with stock MetaSchedule: `python stock.py RUN TRIALS WORK_DIR`.

Everything is TVM's default, except that kernels get the target's threads and builds get time to import TVM.
"""

import json
import os
import sys
import time
from pathlib import Path

from harness.store.folder import RunFolder


def main(run, trials, work):
    folder = RunFolder(Path(run))
    group = folder.manifest().groups[0]
    os.environ["TVM_NUM_THREADS"] = str(group.device.threads)
    import tvm
    from tvm.s_tir import meta_schedule as ms

    module = tvm.ir.load_json(folder.tasks(group.key).tasks[0].definition)
    started = time.perf_counter()
    import tvm.s_tir.tensor_intrin

    one_import = time.perf_counter() - started
    builder = ms.builder.LocalBuilder(timeout_sec=300)
    database = ms.tune_tir(module, tvm.target.Target(group.device.target), work, int(trials), builder=builder, seed=0)
    wall = time.perf_counter() - started
    records = database.get_all_tuning_records()
    best = min(records, key=lambda record: sum(map(float, record.run_secs)) / len(record.run_secs))
    schedule = tvm.s_tir.Schedule(best.workload.mod)
    best.trace.apply_to_schedule(schedule, remove_postproc=False)
    result = {
        "wall": wall,
        "one_import": one_import,
        "batches": -(-len(records) // 64),
        "trials": len(records),
        "valid": sum(float(record.run_secs[0]) < 1e9 for record in records),
        "module": tvm.ir.save_json(schedule.mod),
    }
    Path(work, "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
