"""The programs and suites in the manuals of the releases still run.

Two are left out. One needs SLURM. The other tunes for minutes with plain TVM, as `test_bridges.py` does briefly.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.release.outputs import printed
from tests.support.commands import report_of, tunebench, write
from tests.support.manual import blocks, example_files, validate_suites

MANUALS = Path(__file__).parent / "documented"
FIRST, SECOND = MANUALS / "0.1.0.md", MANUALS / "0.2.0.md"
DATA = Path(__file__).parents[1] / "samples/release-0.2.0/data"
each_manual = pytest.mark.parametrize("manual", [FIRST, SECOND], ids=lambda manual: manual.stem)
TVM_MODEL = """
import numpy as np
from tvm.s_tir.meta_schedule.cost_model import PyCostModel

class MyPyCostModel(PyCostModel):
    def __init__(self, depth):
        self.depth = depth

    def predict(self, context, candidates):
        return np.full(len(candidates), float(self.depth))
"""


def example(manual, language, telling_words):
    (block,) = (block for block in blocks(manual, language) if telling_words in block)
    return block


def run_script(text, folder):
    done = subprocess.run(
        [sys.executable, write(folder / "script.py", text)], capture_output=True, text=True, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@each_manual
def test_its_suites_are_valid(manual, tmp_path):
    validate_suites(manual, tmp_path)


@each_manual
def test_its_smallest_model_and_its_wrapper_of_a_tvm_model_score_programs(manual, tmp_path):
    write(tmp_path / "my_package.py", TVM_MODEL)
    smallest = write(tmp_path / "my_model.py", example(manual, "python", "class MyModel"))
    wrapper = write(tmp_path / "wrapper.py", example(manual, "python", "from_tvm"))
    plugins = ("--plugin", smallest, "--plugin", wrapper)
    found = printed("evaluate", "--models", "my-model,mine", "--data", DATA / "test", *plugins, "--json")
    assert [(model["status"], model["pairwise_accuracy"]) for model in found["models"]] == [("ok", 0.5)] * 2


def test_the_first_releases_script_runs_a_suite(tmp_path):
    # A file takes precedence over the bundled suite of its name, which would run for minutes.
    suite = "{networks: {name: dense, m: 8, n: 8, k: 8}, models: random, budget: 2, baselines: [], final_timings: 1}"
    write(tmp_path / "quick", suite)
    is_ok, page, latency = run_script(example(FIRST, "python", 'run_suite("quick"'), tmp_path).split()
    assert is_ok == "True" and (tmp_path / page).is_file() and float(latency) > 0


def test_the_second_releases_script_trains_evaluates_and_runs(tmp_path):
    assert "Its first choice takes" in run_script(example(SECOND, "python", "harness.train"), tmp_path)
    (run,) = (tmp_path / "results/runs").iterdir()
    assert {cell["status"] for cell in report_of(run)["cells"]} == {"ok"}


@pytest.mark.parametrize("name", ["gru", "tile-trees"])
def test_the_second_releases_models_train(name, tmp_path):
    plugin = ("--plugin", example_files(SECOND, tmp_path)[name.replace("-", "_")])
    tunebench("train", name, *plugin, "--data", DATA / "train", "--out", tmp_path / "weights")
    weights = ("--weights", f"{name}={tmp_path / 'weights'}")
    (model,) = printed("evaluate", "--models", name, *plugin, *weights, "--data", DATA / "test", "--json")["models"]
    assert model["status"] == "ok"


def test_the_second_releases_six_plugins_work(tmp_path):
    files = example_files(SECOND, tmp_path)
    tunebench(
        "run", write(tmp_path / "suite.yaml", example(SECOND, "yaml", "hill-climbing")), "--out", tmp_path / "run"
    )
    report = report_of(tmp_path / "run")
    assert [row["status"] for row in report["cells"] + report["baselines"]] == ["ok", "ok"]
    log = write(tmp_path / "my.log", "TILE matmul_64 8x4x2 1.5\n")
    options = ("--plugin", files["tile_log"], "--device", "my-cpu", "--out", tmp_path / "data")
    assert printed("import", log, *options, "--json")["valid"] == 1
