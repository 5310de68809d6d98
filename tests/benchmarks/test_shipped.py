"""What ships, as a user meets it: every model from an installed wheel, the recipe for a new machine, and scaling."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from cost_models import Context
from cost_models.models import MODELS, shipped_weights
from cost_models.resolve import Resolver
from harness.analysis import accuracy
from harness.datasets.catalogue import device_name
from harness.datasets.reading import named_data, read_data, read_folder
from harness.datasets.shards import ShardWriter
from harness.measure.clock import Clock
from harness.measure.local import LocalMeasurer
from harness.suite import Timeouts
from harness.system.machine import this_machine
from tests.support.commands import report_of, tunebench, write
from tests.support.manual import blocks

ROOT = Path(__file__).parents[2]
BUILT_IN = [entry for entry in MODELS.installed if entry.origin == "built-in"]


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    """Options that run a command outside the checkout, on an installed wheel."""
    folder, pip = tmp_path_factory.mktemp("wheel"), [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", folder / "site", *folder.glob("*.whl")], check=True)
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder / "site")}}
    where = "import cost_models, harness; print(cost_models.__file__, harness.__file__)"
    assert subprocess.check_output([sys.executable, "-c", where], text=True, **options).count(str(folder)) == 2
    return options


@pytest.mark.parametrize("entry", BUILT_IN, ids=lambda entry: entry.name)
def test_every_model_passes_its_check_from_a_wheel(entry, from_wheel):
    assert "one seed, one result" in tunebench("models", "check", entry.name, **from_wheel).stdout


def test_every_model_completes_a_live_cell_from_a_wheel(from_wheel, tmp_path):
    suite = {
        "networks": [{"name": "conv2d", "size": 10, "channels": 16, "filters": 32}],
        "models": [
            {"name": entry.name, "weights": "shipped" if shipped_weights(entry) else "none"} for entry in BUILT_IN
        ],
        "budget": 10,
        "search": {"candidates_per_trial": 6},
        "baselines": [],
        "final_timings": 1,
    }
    tunebench("run", write(tmp_path / "s.yaml", json.dumps(suite)), "--out", tmp_path / "run", **from_wheel)
    cells = report_of(tmp_path / "run")["cells"]
    assert [(cell["status"], cell["trials"], cell["latency_ms"] > 0) for cell in cells] == [("ok", 10, True)] * len(
        BUILT_IN
    )
    assert [cell["weights"] == "shipped" for cell in cells] == [bool(shipped_weights(entry)) for entry in BUILT_IN]


def test_the_recipe_for_a_new_machine(benchmark, record, tmp_path):
    (script,) = [block for block in blocks("guides/training.md", "sh") if "collect/adapt" in block]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": environment, "check": True}
    benchmark.pedantic(subprocess.run, (["sh", "-ec", script],), options, rounds=1)
    report = report_of(*tmp_path.glob("results/runs/*"))
    assert {cell["status"] for cell in report["cells"]} == {"ok"}
    assert not any("another device" in note or "advantage" in note for note in report["notes"])
    record(minutes=benchmark.stats["mean"] / 60, **{cell["model"]: cell["latency_ms"] for cell in report["cells"]})


def test_ten_times_the_records(benchmark, record, tmp_path):
    """Reading and scoring alone: a command's start-up would hide their growth."""
    (folder,) = named_data(Path("shipped/train")).iterdir()
    catalogue, records = read_folder(folder)
    model = Resolver().resolve("tlp", {}, "shipped").create(Context(0, catalogue.device, 2))

    def seconds(step):
        (folder := tmp_path / str(step)).mkdir()
        catalogue.write(folder)
        ShardWriter(folder, catalogue).append([record for record in records if record.seconds][::step])
        started = time.perf_counter()
        data = read_data([folder])
        read = time.perf_counter()
        scored = [accuracy.Scored(model.predict(task.programs()), task.seconds) for task in data]
        assert accuracy.pairwise_accuracy(scored) > 0.5 and accuracy.top_k_score(1)(scored) > 0
        return read - started, time.perf_counter() - read

    tenth, whole = seconds(10), benchmark.pedantic(seconds, (1,), rounds=1)
    record(reading_ratio=whole[0] / tenth[0], scoring_ratio=whole[1] / tenth[1], whole_seconds=sum(whole))


def test_how_much_of_the_top_1_miss_is_noise(benchmark, record, workers):
    """Each test task's fastest records and the model's pick are timed again, side by side. Only on their own CPU."""
    data = read_data([Path("shipped/test")])
    device = data[0].device
    if device.name != device_name(device, this_machine()):
        pytest.skip(f"the records were measured on {device.name}")
    model, scored = (
        Resolver().resolve("footprint", {}, "shipped").create(Context(0, device, 1)),
        {"footprint": [], "first_timing": []},
    )

    def time_again(measurer):
        for task in data:
            programs = task.programs()
            scores = {"footprint": model.predict(programs), "first_timing": -task.seconds}
            scores["footprint"][np.isinf(task.seconds)] = -np.inf
            chosen = np.union1d(np.argsort(task.seconds)[:5], scores["footprint"].argmax())
            batch = measurer.measure(programs[chosen], len(chosen), set(), math.inf, lambda: False)
            seconds = np.array([result.seconds for result in batch.measurements], dtype=float)
            assert len(seconds) == len(chosen) and np.isfinite(seconds).all()
            for name, found in scored.items():
                found.append(accuracy.Scored(scores[name][chosen], seconds, sum(task.networks.values())))

    with LocalMeasurer(workers, device, 2, Timeouts(), Clock()) as measurer:
        benchmark.pedantic(time_again, (measurer,), rounds=1)
    record(**{f"{name}_top1": accuracy.top_k_score(1)(found) for name, found in scored.items()})
