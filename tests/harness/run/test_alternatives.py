"""A network with a Winograd alternative, through every command that reads its tasks."""

import json
import subprocess
import sys

import pytest

from harness import load_data
from harness.store.reading import read_run
from tests.support.commands import report_of, trials_by_cell, tunebench, write

SUITE = """
networks: {name: conv2d, size: 6, channels: 16, filters: 16}
models: [footprint]
budget: 15
baselines: []
final_timings: 1
search: {trials_per_round: 2, space: SPACE}
"""
PLAIN_TVM = """
import json, tvm
with tvm.target.Target(json.load(open("export.json"))["tvm_target"]):
    module = tvm.relax.transform.MetaScheduleApplyDatabase(".")(tvm.ir.load_json(open("module.json").read()))
print(*(name.name_hint for name, function in module.functions_items() if function.attrs.get("tirx.is_scheduled")))
"""


def test_the_faster_of_two_tasks_is_counted_exported_and_profiled(tmp_path):
    tunebench("run", write(tmp_path / "s.yaml", SUITE.replace("SPACE", "default")), "--out", run := tmp_path / "run")
    (group,), (cell,), (trials,) = read_run(run).groups, report_of(run)["cells"], trials_by_cell(run).values()
    tasks, seconds = group.plan.tasks, group.finish.programs
    assert tasks[-1].replaces == tasks[0].name and cell["tasks"] == cell["tasks_tuned"] == len(tasks) - 1
    leaders = sorted((trial for trial in trials if trial.module in seconds), key=lambda trial: -seconds[trial.module])
    best = {tasks[trial.task].name: seconds[trial.module] for trial in leaders}
    if len(best) == len(tasks):
        del best[max(tasks[0].name, tasks[-1].name, key=best.get)]
    assert cell["estimated_ms"] == pytest.approx(1e3 * sum(best.values()))

    assert {row["kernel"] for row in json.loads(tunebench("profile", run, "--json").stdout)["kernels"]} == best.keys()
    tunebench("export", run, "--out", out := tmp_path / "out")
    assert set(subprocess.check_output([sys.executable, "-c", PLAIN_TVM], cwd=out, text=True).split()) == best.keys()
    tunebench("import", out / "database_tuning_record.json", "--device", "host", "--out", tmp_path / "data")
    data = [programs for programs, _ in load_data(tmp_path / "data")]
    assert sum(map(len, data)) == len(trials) and all(programs.statements.counts.all() for programs in data)
    forms = {programs.task.sketches[number].form for programs in data for number in programs.sketches}
    assert forms == {"winograd" if tasks[trial.task].replaces else "own" for trial in trials}


def test_the_space_of_tvm_leaves_alternatives_out(tmp_path):
    tunebench("run", write(tmp_path / "s.yaml", SUITE.replace("SPACE", "tvm")), "--out", run := tmp_path / "run")
    (group,), (trials,) = read_run(run).groups, trials_by_cell(run).values()
    assert {trial.task for trial in trials} == set(range(len(group.plan.tasks) - 1)) and group.plan.tasks[-1].replaces


@pytest.mark.parametrize(("space", "forms"), [("default", {"tvm", "own", "winograd"}), ("tvm", {"tvm"})])
def test_collect_measures_every_form_of_the_space(tmp_path, space, forms):
    suite = SUITE.replace("SPACE", space).replace("footprint", "random").replace("budget: 15", "budget: 8")
    tunebench("collect", write(tmp_path / "s.yaml", suite), "--out", tmp_path / "data")
    assert {
        programs.task.sketches[number].form
        for programs, _ in load_data(tmp_path / "data")
        for number in programs.sketches
    } == forms
