"""Tuned networks against ONNX Runtime and OpenVINO, against their own kernels, and against the first release.

It takes over an hour on 2 cores; `-k` picks cases. Everything that is compared is timed in turns.
"""

import io
import os
import subprocess
import sys
import tarfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from harness.analysis.cells import cell_results
from harness.analysis.latency import ratio_interval
from harness.jobs.export.cells import best_programs, import_again
from harness.measure import timing
from harness.runtimes.base import Deployment
from harness.runtimes.tvm_library import TvmLibrary
from harness.store.folder import RunFolder
from harness.store.reading import read_run
from harness.store.trials import fastest, leading_trials
from harness.system.machine import cpu_info
from harness.system.workers import fork_server
from results.studies.turns import time_in_turns
from tests.support.commands import report_of, tunebench, write

RELEASE = "9dce3ce28be8fbf1e59d6c2de7334c004bd4ecea"
NECK = """
import torch
from torch import nn

class Neck(nn.Module):
    def __init__(self):
        super().__init__()
        self.coarse = nn.Sequential(nn.Conv2d(32, 32, 3, 2, 1), nn.SiLU(), nn.Upsample(scale_factor=2))
        self.mix = nn.Sequential(nn.Conv2d(64, 32, 1), nn.SiLU())

    def forward(self, x):
        return self.mix(torch.cat([self.coarse(x), x], 1))

def usual(side=80):
    torch.manual_seed(0)
    return Neck(), torch.randn(1, 32, side, side)

def small():
    return usual(52)
"""
# Each with its seconds of search.
USUAL = {
    "resnet18": ("resnet18", 180),
    "resnet50": ("resnet50", 180),
    "mobilenet_v2": ("mobilenet_v2", 180),
    "bert_tiny": ("bert_tiny", 40),
    "vit_tiny": ("vit_tiny", 80),
    "detector_neck": ("'neck:usual'", 30),
    "llama_prefill": ("{name: llama_tiny, phase: prefill}", 50),
    "llama_decode": ("{name: llama_tiny, phase: decode}", 30),
}
OTHER_SIZES = {"resnet18_160": ("{name: resnet18, size: 160}", 120), "detector_neck_52": ("'neck:small'", 30)}
HAS_AVX512 = "avx512f" in cpu_info().get("flags", "")
CASES = [(name, "host") for name in USUAL | OTHER_SIZES] + [(name, "avx2") for name in USUAL if HAS_AVX512]
TARGETS = {"host": "host", "avx2": "{name: avx2, tvm: {kind: llvm, mcpu: skylake}}"}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtimes")
    write(folder / "neck.py", NECK)

    def _tuned(name, target):
        network, seconds = (USUAL | OTHER_SIZES)[name]
        suite = f"""
            networks: [{network}]
            targets: [{TARGETS[target]}]
            models: [{{name: footprint, weights: shipped}}]
            budget: {{seconds: {seconds}}}
            baselines: [onnxruntime, openvino]
        """
        # OpenVINO can be held to AVX2. ONNX Runtime cannot, and goes on with AVX-512.
        limit = {"ONEDNN_MAX_CPU_ISA": "AVX2"} if target == "avx2" else {}
        if not (out := folder / f"{name}-{target}").exists():
            tunebench("run", write(out.with_suffix(".yaml"), suite), "--out", out, env=os.environ | limit)
        return out

    return _tuned


def spelt(ratio, *errors):
    low, high = ratio_interval(ratio, *errors)
    return f"{ratio:.3f} ({low:.2f} to {high:.2f})"


def opened(path, workers):
    """A run of one cell: how to make a library of it, its tasks, its best programs and all of its leaders."""
    run = read_run(path)
    (group,) = run.groups
    (cell,), tasks = cell_results(run, group), RunFolder(path).tasks(group.plan.key).tasks
    deployment = Deployment(import_again(run, group, workers), group.plan.device)
    leaders = leading_trials(RunFolder(path).trials_path(cell.plan.key), group.cells[0].trials.leaders())
    return partial(TvmLibrary, deployment), tasks, best_programs(run, group, cell), leaders


def network_over_kernels(library, tasks, best):
    """With all in cache, with inputs as the kernel before leaves them, and with cold weights too."""
    from harness.measure.worker.kernels import KernelTimer
    from harness.system.threads import free_cpus
    from harness.system.topology import pin

    library.prepare()
    timer, kernels = KernelTimer(library.deployment.device), []
    for trial in best:
        timer.schedule(tasks[trial.task], trial.sketch, np.array(trial.decisions))
        kernels.append((tasks[trial.task].weight, timer.compile()))
    network = timing.sampler_of(library.load())
    pin(free_cpus())

    def ratio(changes):
        parts, wholes = 0, []
        for number, (weight, kernel) in enumerate(kernels):
            parts += weight * timer.time_kernel(replace(kernel, **changes))[0]
            if number % 8 == 4:
                wholes.append(timing.median_seconds(network, timing.NETWORK)[0])
        return np.median(wholes) / parts

    ways = ({"constants": (), "network_bytes": 0}, {"constants": ()}, {})
    return np.median([[ratio(way) for way in ways] for _ in range(5)], axis=0).round(2).tolist()


@pytest.mark.parametrize(("name", "target"), CASES)
def test_against_runtimes(benchmark, record, tuned, tmp_path, name, target):
    report = report_of(out := benchmark.pedantic(tuned, (name, target), rounds=1))
    (cell,) = report["cells"]
    assert (cell["status"], cell["fallbacks"]) == ("ok", [])
    figures = {"ms": cell["latency_ms"], "trials": cell["trials"]}
    (network,) = read_run(out).groups[0].finish.networks.values()
    figures["error"] = f"{network.relative_error:.1e}"
    for peer in report["baselines"]:
        assert peer["status"] == "ok"
        ratio = cell["latency_ms"] / peer["latency_ms"]
        figures[f"over {peer['runtime']}"] = spelt(ratio, cell["latency_error"], peer["latency_error"])
    if target == "host":
        with fork_server() as workers:
            make, tasks, best, _ = opened(out, workers)
            figures["over kernels"] = workers.call(network_over_kernels, make(tmp_path, tasks, best), tasks, best)
        figures["by Winograd"] = sum(tasks[trial.task].weight for trial in best if tasks[trial.task].replaces)
    record(**{f"{name} on {target}, {key}": value for key, value in figures.items()})


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "bert_tiny"])
def test_against_the_release(benchmark, record, tuned, tmp_path, name):
    """Its network after 2 minutes, against ours as the search had it after 10, 20 and 40 seconds."""
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[2])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tmp_path / "release", filter="data")
    suite = f"""
        networks: [{name}]
        models: [{{name: footprint, weights: shipped}}]
        budget: {{seconds: 120}}
        baselines: []
        final_timings: 1
    """
    command = [sys.executable, "-m", "harness", "run", write(tmp_path / "s.yaml", suite), "--out", tmp_path / "run"]
    benchmark.pedantic(
        subprocess.run, (command,), {"cwd": tmp_path / "release", "check": True, "capture_output": True}, rounds=1
    )
    assert read_run(tmp_path / "run").groups[0].plan.recipe.pipeline == 1

    with fork_server() as workers:
        make, tasks, best, _ = opened(tmp_path / "run", workers)
        libraries = {"release": partial(make, tmp_path / "old", tasks, best)}
        make, tasks, final, leaders = opened(tuned(name, "host"), workers)
        for seconds in (10, 20, 40):
            early = [trial for trial in leaders if trial.clock <= seconds]
            if len(best := fastest(early, {trial.module: trial.seconds for trial in early}, tasks)) == len(final):
                libraries[f"{seconds} s"] = partial(make, tmp_path / str(seconds), tasks, best)
        found = time_in_turns(libraries, workers)
    old = found.pop("release")
    for label, new in found.items():
        record(**{f"{name} after {label}, over the release": spelt(new.seconds / old.seconds, new.error, old.error)})
