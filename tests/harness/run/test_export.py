"""A run under TVM's own search, exported, and used from plain TVM."""

import json
import subprocess
import sys

import numpy as np
import torch

import harness
from harness.datasets.reading import read_data
from tests.support.commands import trials_by_cell, tunebench, write

NETWORK = """
import torch

def make():
    torch.manual_seed(3)
    return torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 8)), torch.ones(4, 16)
"""
SUITE = """
networks: {python: "net:make"}
models: footprint
budget: 8
search: {name: metaschedule, candidates_per_trial: 10, exploration: 0}
baselines: []
final_timings: 1
"""
PLAIN_TVM = """
import json, sys
sys.modules["torch"] = sys.modules["harness"] = sys.modules["cost_models"] = None
import numpy as np, tvm

machine = tvm.relax.VirtualMachine(tvm.runtime.load_module("network.so"), tvm.cpu())
np.save("result.npy", machine["main"](tvm.runtime.tensor(np.load("mine.npy")))[0].numpy())

with tvm.target.Target(json.load(open("export.json"))["tvm_target"]):
    module = tvm.relax.transform.MetaScheduleApplyDatabase(".")(tvm.ir.load_json(open("module.json").read()))
kernels = [function for function in module.functions.values() if isinstance(function, tvm.tirx.PrimFunc)]
assert [bool(function.attrs.get("tirx.is_scheduled")) for function in kernels] == [True, True]
"""


def test_an_export_serves_plain_tvm_and_imports_back_with_every_view(tmp_path):
    write(tmp_path / "net.py", NETWORK)
    tunebench("run", write(tmp_path / "s.yaml", SUITE), "--out", tmp_path / "run")
    (trials,) = trials_by_cell(tmp_path / "run").values()
    assert len(trials) == 8 and sum(trial.score is not None for trial in trials) >= 6
    out = tmp_path / "out"
    assert (
        "did you mean 'footprint'"
        in tunebench("export", tmp_path / "run", "--out", out, "--model", "foot", status=2).stderr
    )
    assert "holds other files" in tunebench("export", tmp_path / "run", "--out", tmp_path, status=2).stderr
    exported = harness.export(tmp_path / "run", str(out), model="Footprint", seed=0)
    assert (exported.library, exported.model, exported.seed) == (out / "network.so", "footprint", 0)

    mine, scope = torch.randn(4, 16), {}
    exec(NETWORK, scope)
    np.save(out / "mine.npy", mine.numpy())
    subprocess.run([sys.executable, "-c", PLAIN_TVM], cwd=out, check=True)
    np.testing.assert_allclose(np.load(out / "result.npy"), scope["make"]()[0](mine).detach(), atol=1e-5)
    assert json.loads((out / "export.json").read_text())["format"] == 1

    imported = harness.import_logs(out / "database_tuning_record.json", tmp_path / "data", device="host")
    data = read_data([imported.folder])
    found = sorted((vector[0], vector[1:].tolist()) for records in data for vector in records.vectors)
    assert found == sorted((trial.sketch, trial.decisions) for trial in trials)
    for records in data:
        programs = records.programs()
        assert programs.statements.counts.all() and programs.tiles.tiled.all()
