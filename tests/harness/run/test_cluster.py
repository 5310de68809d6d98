"""A real Dask scheduler, with two workers in folders of their own."""

import os
import subprocess
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from harness.datasets.logs.importing import import_logs
from harness.jobs.run.backends import packed_files
from harness.store.folder import RunFolder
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


@contextmanager
def started_cluster(folder, names, memory_limit=0, **variables):
    from distributed import Client

    address, quiet = f"tcp://{HOST}:{(port := free_port())}", {"stderr": subprocess.DEVNULL}
    local = ("--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0")
    options = ("--no-nanny", "--nthreads", 1, "--resources", "gpu=1 host=1", "--local-directory", ".")
    with ExitStack() as stack:
        stack.callback(kill, start("-m", "dask", "scheduler", "--port", port, *local, **quiet))
        workers = []
        for name in names:
            (folder / name).mkdir()
            words = ("worker", address, *local, *options, "--memory-limit", memory_limit)
            workers.append(start("-m", "dask", *words, cwd=folder / name, env=os.environ | variables, **quiet))
            stack.callback(kill, workers[-1])
        with Client(address, timeout=120) as client:
            wait_until(lambda: len(client.scheduler_info()["workers"]) == len(names))
        yield address, workers


@pytest.fixture
def cluster(tmp_path):
    with started_cluster(tmp_path, "ab", MALLOC_TRIM_THRESHOLD_="65536", MKL_VERBOSE="0") as running:
        yield running


def test_a_paused_worker_ends_the_run_by_name(tmp_path):
    suite = write(tmp_path / "s.yaml", "{networks: dense, models: random, budget: 2}")
    with started_cluster(tmp_path, "a", memory_limit="10MB") as (address, _):
        command = [*COMMAND, "run", suite, "--out", tmp_path / "run", "--scheduler", address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "Dask has paused" in done.stderr and "--memory-limit 0" in done.stderr


def test_files_travel_in_small_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(packed_files, "_PIECE_BYTES", 10)
    texts = {"empty": "", "exact": "x" * 10, "inner/long": "0123456789abc" * 3, "short": "abc"}
    files = [write(tmp_path / "from" / name, text) for name, text in texts.items()]
    for piece in packed_files.pieces([tmp_path / "from", files[-1]]):
        assert sum(len(part) for _, part in piece) <= 10
        packed_files.write_piece(piece, tmp_path / "to")
    moved = packed_files.unpacked(packed_files.packed(files), tmp_path / "to")
    assert [file.read_text() for file in moved] == list(texts.values()) and not set(moved) & set(files)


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
    for group in RunFolder(tmp_path / "spread").manifest().groups:
        assert group.environment["MKL_VERBOSE"] == "0" and "MALLOC_TRIM_THRESHOLD_" not in group.environment
    chosen = [
        {cell: [trial.module for trial in trials] for cell, trials in trials_by_cell(tmp_path / run, "gpu").items()}
        for run in ("local", "spread")
    ]
    assert chosen[0] == chosen[1]
