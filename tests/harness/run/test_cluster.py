"""A real Dask scheduler, with two workers in folders of their own."""

import subprocess
from contextlib import ExitStack

import psutil
import pytest

from harness.datasets.logs.importing import import_logs
from tests.support import logs
from tests.support.commands import COMMAND, report_of, trials_by_cell, tunebench, write
from tests.support.rpc import HOST, free_port, kill, start, wait_until

PLUGIN = """
from cost_models import CostModel, register
from neighbour import COLUMN

@register("mine")
class Mine(CostModel):
    def predict(self, programs):
        return self.sign * programs.knobs[:, COLUMN]

    def load(self, folder):
        self.sign = float((folder / "sign").read_text())
"""


@pytest.fixture
def cluster(tmp_path):
    from distributed import Client

    address, quiet = f"tcp://{HOST}:{(port := free_port())}", {"stderr": subprocess.DEVNULL}
    local = ("--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0")
    with ExitStack() as stack:
        stack.callback(kill, start("-m", "dask", "scheduler", "--port", port, *local, **quiet))
        workers = []
        for name in "ab":
            (tmp_path / name).mkdir()
            options = ("--no-nanny", "--nthreads", 1, "--resources", "gpu=1 host=1", "--local-directory", ".")
            workers.append(start("-m", "dask", "worker", address, *local, *options, cwd=tmp_path / name, **quiet))
            stack.callback(kill, workers[-1])
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


def test_a_lost_workers_cell_runs_again_and_everything_travels(cluster, tmp_path):
    (address, workers), home = cluster, tmp_path / "home"
    import_logs([write(home / "a.log", logs.ansor_search())], "gpu", home / "data", 0, print)
    write(home / "plugin.py", PLUGIN)
    write(home / "neighbour.py", "COLUMN = 3")
    write(home / "w/sign", "1")
    write(home / "net.py", "import torch\ndef make(): return torch.nn.Linear(16, 8), torch.ones(4, 16)")
    suite = """
    plugins: plugin.py
    targets: [{name: gpu, replay: data}]
    models: [random, {name: mine, weights: w}]
    budget: 10
    """
    tunebench("run", write(home / "replay.yaml", suite), "--out", tmp_path / "local")
    nowhere = write(home / "nowhere.yaml", suite.replace("name: gpu", "name: tpu"))
    assert "no worker declares 'tpu'" in tunebench("run", nowhere, "--scheduler", address, status=2, cwd=home).stderr

    # A replay takes only the networks that its records name, and those of a log are all called "logged".
    live = (
        suite.replace("data}]", "data}, host]")
        + "networks: {python: 'net:make', label: logged}\n    baselines: torch\n    final_timings: 1"
    )
    command = [*COMMAND, "run", write(home / "both.yaml", live), "--out", tmp_path / "spread", "--scheduler", address]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: process.poll() is not None or (tmp_path / "spread/run.json").exists(), 300)
        assert process.poll() is None, process.stderr.read()
        busy = wait_until(lambda: [worker for worker in workers if psutil.Process(worker.pid).children()])
        assert len(busy) == 1
        kill(busy[0])
        said = process.communicate(timeout=600)[1]
    finally:
        process.kill()
    assert process.returncode == 0 and said.count("lost its worker") == 1, said
    report = report_of(tmp_path / "spread")
    assert sorted((cell["mode"], cell["model"], cell["status"], cell["trials"]) for cell in report["cells"]) == [
        (mode, model, "ok", 10) for mode in ("live", "replay") for model in ("mine", "random")
    ]
    assert report["baselines"][0]["latency_ms"] > 0
    chosen = [
        {cell: [trial.module for trial in trials] for cell, trials in trials_by_cell(tmp_path / run, "gpu").items()}
        for run in ("local", "spread")
    ]
    assert chosen[0] == chosen[1]
