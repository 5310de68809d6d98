"""`collect`, `train` and `evaluate` through the command line, on real TVM."""

import json
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.datasets.logs.importing import import_logs
from harness.datasets.reading import read_data, read_folder
from harness.store.weights import read_card, replacing
from tests.support import logs
from tests.support.commands import COMMAND, report_of, tunebench, write

SAMPLE = Path(__file__).parents[2] / "samples/data-format-1"
SUITE = """
networks:
  - {name: dense, label: a, m: 8, n: 16, k: 16}
  - {name: dense, label: twin, m: 4, n: 8, k: 32}
  - {name: dense, label: b, m: 4, n: 8, k: 32}
models: [footprint, {name: xgboost, warmup: 2}]
budget: 32
search: {candidates_per_trial: 2, trials_per_round: 4}
collect: {held_out: b, held_out_share: 0.5, repeat_share: 0.2}
"""


def evaluated(*arguments, status=0):
    done = tunebench("evaluate", "--data", SAMPLE, "--json", *arguments, status=status)
    return {model["model"]: model for model in json.loads(done.stdout)["models"]}


def test_a_killed_collection_carries_on(tmp_path):
    arguments = ("collect", write(tmp_path / "s.yaml", SUITE), "--out", tmp_path / "data")
    process = subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True)
    while len(list(tmp_path.rglob("shard-*.parquet"))) < 2:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    process.send_signal(signal.SIGKILL)
    assert "twin: 1 task(s) left out" in process.communicate()[1]
    kept = {path: path.read_bytes() for path in tmp_path.rglob("shard-*.parquet")}

    done = tunebench(*arguments)
    assert "16 training programs of 1 tasks, 16 valid" in done.stdout and "Importing" not in done.stderr
    assert all(path.read_bytes() == content for path, content in kept.items())
    assert {(r.held_out, *r.networks, len(r)) for r in read_data([tmp_path / "data"])} == {
        (False, "a", 16),
        (True, "b", 16),
    }
    records = [record for folder in tmp_path.glob("data/t*/*") for record in read_folder(folder)[1]]
    assert {record.proposer for record in records} == {"random", "footprint", "xgboost", "repeat"}


def test_trained_weights_serve_evaluate_and_run(tmp_path):
    weights = tmp_path / "w"
    done = tunebench(
        "train", "tenset_mlp", "--data", SAMPLE, "--out", weights, "--set", "loss=mse", "--set", "epochs=2"
    )
    assert "Leaving out 1 held-out task(s)" in done.stderr and "epochs 2/2" in done.stderr
    broken = shutil.copytree(weights, tmp_path / "broken") / "network.safetensors"
    broken.write_bytes(broken.read_bytes()[:5000])

    named = ("--weights", f"tenset-mlp={weights}", "--weights", "tlp=none")
    found = evaluated("--models", "tenset-mlp,analytical,tlp,gnn", *named, "--allow-seen")
    assert found["tenset-mlp"]["seen_tasks"] == 3 and found["tenset-mlp"]["mape"] is None
    assert 0 < found["analytical"]["top1"] <= found["analytical"]["top5"] <= 1 and found["analytical"]["mape"] > 0
    assert found["tlp"]["status"] == "not_applicable" and "no weights" in found["tlp"]["error"]
    assert found["gnn"]["status"] == "ok"
    overlapping = ("--models", "tenset-mlp", "--weights", f"tenset-mlp={weights}", "--split", "within-task")
    assert "overlaps the training data" in tunebench("evaluate", "--data", SAMPLE, *overlapping, status=2).stderr

    suite = """
    networks: {name: dense, m: 16, n: 32, k: 32}
    targets: {name: other, tvm: {kind: llvm}, threads: 1}
    models: [{name: tenset-mlp, weights: w}, {name: tenset-mlp, label: damaged, weights: broken}, tlp, gnn, treegru]
    budget: 6
    search: {name: annealing, candidates_per_trial: 4, diversity: 2}
    baselines: []
    """
    tunebench("run", write(tmp_path / "s.yaml", suite), "--out", tmp_path / "run")
    report = report_of(tmp_path / "run")
    assert [cell["status"] for cell in report["cells"]] == ["ok", "not_applicable", "ok", "ok", "ok"]
    assert "broken/network.safetensors" in report["cells"][1]["error"]
    notes = report["notes"]
    assert any(re.match(r"These were trained on another device than other: tenset-mlp\b", note) for note in notes)
    assert any(
        "advantage, since their training data held 1 of the 1 tasks of dense: tenset-mlp" in note for note in notes
    )
    wrong = write(tmp_path / "s.yaml", "{networks: dense, models: {name: tlp, weights: w}, budget: 4}")
    assert "trained for tenset-mlp, not tlp" in tunebench("check", wrong, status=2).stderr


def test_a_split_trains_what_has_no_weights_and_a_failure_spares_the_rest(tmp_path):
    plugin = """
    from cost_models import CostModel, register

    @register("raises")
    class Raises(CostModel):
        def predict(self, programs):
            raise KeyError("oops")
    """
    options = ("--plugin", write(tmp_path / "p.py", plugin), "--split", "by-task", "--set", "autotvm.global_rounds=3")
    found = evaluated("--models", "raises,autotvm", *options, status=1)
    assert (found["raises"]["status"], found["raises"]["error"]) == ("failed", "KeyError: 'oops'")
    assert found["autotvm"]["status"] == "ok" and found["autotvm"]["programs_per_second"] > 0


def test_old_weights_stay_whole_until_the_new_ones_are(tmp_path):
    weights = shutil.copytree(SAMPLE.with_name("trained-format-1"), tmp_path / "w")
    write(weights / "notes.txt", "mine")
    before = {path.name: path.read_bytes() for path in weights.iterdir()}
    with pytest.raises(KeyboardInterrupt), replacing(weights) as folder:
        write(folder / "half", "written")
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in weights.iterdir()} == before
    with replacing(weights) as folder:
        write(folder / "training.json", "new")
    assert sorted(str(p.relative_to(tmp_path)) for p in tmp_path.rglob("*")) == ["w", "w/notes.txt", "w/training.json"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "footprint", "--data", SAMPLE / "test", "--out", "w"), "held-out records are never used"),
        (("train", "footprint", "--data", SAMPLE, "--out", "."), "is not a folder of trained weights"),
        (("train", "footprint", "--data", SAMPLE, "absent", "--out", "w"), "absent: no such folder"),
        (("evaluate", "--models", "footprint", "--data", "."), "is not a data set"),
        (("evaluate", "--models", "footprint", "--data", SAMPLE, "--set", "round=3"), "did you mean 'rounds'"),
        (("collect", "quick", "--out", "."), "holds other files"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, arguments, message):
    write(tmp_path / "notes.txt", "mine")
    assert message in tunebench(*arguments, status=2, cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_collection_does_not_go_on_without_a_proposer_whose_weights_are_damaged(tmp_path):
    weights = shutil.copytree(SAMPLE.with_name("weights-format-1") / "footprint", tmp_path / "w")
    write(weights / "trees-0.txt", "cut short")
    suite = write(tmp_path / "s.yaml", "{networks: dense, models: {name: footprint, weights: w}, budget: 2}")
    assert "restore them, or remove" in tunebench("collect", suite, "--out", tmp_path / "data", status=2).stderr


def test_transfer_between_imported_devices(tmp_path):
    for device, slowness in (("source", 1), ("target", 1.3)):
        log = write(tmp_path / ".a.log", logs.ansor_search(range(8, 72, 8), slowness))
        import_logs([log], device, tmp_path, 0.3, print)
    source, target, once = tmp_path / "train/source", tmp_path / "train/target", ("--set", "epochs=1")
    done = tunebench("train", "mtl-tlp", "--data", source, target, "--out", tmp_path / "mtl", *once)
    assert "The target is target" in done.stderr and "(7% of them)" in done.stderr
    tunebench("train", "moses[knobs]", "--data", source, "--out", tmp_path / "first", "--prune", 0.5, *once)
    further = ("--from", tmp_path / "first", "--target-share", 0.25)
    tunebench("train", "moses", "--data", target, "--out", tmp_path / "second", *further)
    first, second = (read_card(tmp_path / name) for name in ("first", "second"))
    assert second.devices == ["source", "target"] and second.records == pytest.approx(1.5 * first.records, abs=2)

    weights = ("--weights", f"mtl-tlp={tmp_path / 'mtl'}", "--weights", f"moses={tmp_path / 'second'}")
    done = tunebench(
        "evaluate", "--models", "mtl-tlp,moses,gnn", "--data", tmp_path / "test/target", *weights, "--json"
    )
    found = json.loads(done.stdout)["models"]
    assert [(model["model"], model["status"], model["seen_tasks"]) for model in found] == [
        ("mtl-tlp", "ok", 0),
        ("moses[knobs]", "ok", 0),
        ("gnn", "not_applicable", 0),
    ]
    assert "it reads graph" in found[2]["error"] and "test/target holds ansor logs" in found[2]["error"]
