"""Whole jobs that a user of release 0.1.0 could have written, from its public names alone."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.release import script
from tests.release.outputs import lacking, printed
from tests.support import logs
from tests.support.commands import tunebench

HERE = Path(__file__).parent
SAMPLES = HERE.parent / "samples"
DATA = SAMPLES / "data-format-1"


def trials_of(run):
    """By the documented layout of a run folder."""
    cells = json.loads((run / "run.json").read_text())["cells"]
    logs = {cell["model"]: (run / "cells" / cell["key"] / "trials.jsonl").read_text().splitlines() for cell in cells}
    return {
        model: " ".join("{round}:{task}:{module:.8}".format(**json.loads(line)) for line in lines)
        for model, lines in logs.items()
    }


def test_a_script_replays_the_very_same_trials(tmp_path):
    subprocess.run([sys.executable, HERE / "script.py", HERE / "replay.yaml", tmp_path / "run"], check=True)
    assert trials_of(tmp_path / "run") == json.loads((HERE / "replay.json").read_text())


def test_a_script_uses_models_with_plain_tvm():
    script.use_tvm()


def test_a_suite_and_its_plugin_run_and_export_over_a_stored_export(tmp_path):
    run, out = tmp_path / "run", shutil.copytree(SAMPLES / "export-format-1", tmp_path / "export")
    assert "released: 2 cells" in tunebench("check", HERE / "live.yaml").stdout
    tunebench("run", HERE / "live.yaml", "--out", run, "--only", "mine,every-view", "--fresh", "--deadline", "1h")
    report = printed("report", run, "--format", "json")
    assert [(cell["status"], cell["trials"], cell["latency_ms"] > 0) for cell in report["cells"]] == [
        ("ok", 3, True)
    ] * 2
    assert [(row["runtime"], row["status"]) for row in report["baselines"]] == [("untuned", "ok"), ("torch", "ok")]
    stored = json.loads((out / "export.json").read_text())
    files = {path.name: path.stat().st_ino for path in out.iterdir()}
    tunebench("export", run, "--out", out, "--network", "small", "--target", "plain", "--model", "mine", "--seed", 7)
    assert {path.name for path in out.iterdir()} >= files.keys()
    card = json.loads((out / "export.json").read_text())
    assert card["latency_ms"] == report["cells"][0]["latency_ms"]
    assert card | {"latency_ms": None} == card | stored | {"latency_ms": None, "format": card["format"]}


def test_a_plugin_is_checked_collected_for_trained_and_evaluated(tmp_path):
    plugin, weights = ("--plugin", HERE / "plugin.py"), tmp_path / "weights"
    assert "FAILED" not in tunebench("models", "check", "inner-tile", *plugin).stdout
    assert "3 training programs of 1 tasks" in tunebench("collect", HERE / "live.yaml", "--out", tmp_path / "d").stdout
    options = ("--set", "start=4", "--seed", 1, "--target-share", 1, "--prune", 0.1, "--prune-by", "random")
    tunebench("train", "inner-tile", "--data", DATA / "train", "--out", weights, *plugin, *options)
    cards = [json.loads((folder / "training.json").read_text()) for folder in (SAMPLES / "trained-format-1", weights)]
    assert not lacking(cards[0] | {"settings": {}}, cards[1])

    stored = json.loads((SAMPLES / "evaluation-format-1.json").read_text())
    folders = {"treegru": SAMPLES / "trained-format-1", "inner-tile": weights}
    folders |= {name: SAMPLES / "weights-format-1" / name for name in ("footprint", "lightgbm", "xgboost")}
    named = [word for name, folder in folders.items() for word in ("--weights", f"{name}={folder}")]
    found = printed("evaluate", "--models", ",".join(folders), "--data", DATA / "test", *named, *plugin, "--json")
    assert not lacking(stored, found)
    for old, new in zip(stored["models"], found["models"], strict=True):
        figures = ("model", "status", "top1", "top5", "pairwise_accuracy", "kendall_tau", "mape", "seen_tasks")
        assert {key: new[key] for key in figures} == pytest.approx({key: old[key] for key in figures})


def test_a_stored_import_grows_and_opens(tmp_path):
    data = shutil.copytree(SAMPLES / "imported-format-1", tmp_path / "data")
    (tmp_path / "a.log.gz").write_bytes(gzip.compress(logs.ansor_search([40]).encode()))
    found = printed("import", tmp_path / "a.log.gz", "--device", "made-up", "--out", data, "--hold-out", 0, "--json")
    expected = {"format": 1, "records": 108, "valid": 108, "tasks": 1, "skipped_lines": 0, "devices": ["made-up"]}
    assert found.items() >= expected.items()
    scored = printed("evaluate", "--models", "random", "--data", data, "--json")
    assert (scored["tasks"], scored["programs"]) == (1, 108)
