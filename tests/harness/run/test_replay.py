"""Import, train and replay, through the command line."""

import json
from pathlib import Path

import pytest

from harness.datasets.logs.importing import import_logs
from tests.support import logs
from tests.support.commands import report_of, trials_by_cell, tunebench, write

SAMPLE = Path(__file__).parents[2] / "samples/data-format-1"
SUITE = """
targets: [{name: gpu, replay: data}]
models: [random, {name: "xgboost[knobs]", weights: w}, footprint]
budget: 90
seeds: [0, 1]
latency_target: {optimum: 5%}
"""


def test_a_replay_is_labelled_charged_the_recorded_costs_and_refuses_a_model_that_has_seen_it(tmp_path):
    for name, sizes in (("data", (64, 128, 256)), ("other", (32, 96))):
        import_logs([write(tmp_path / f"{name}.log", logs.ansor_search(sizes))], name, tmp_path / name, 0, print)
    refused = tunebench("train", "xgboost", "--data", tmp_path / "other", "--out", tmp_path / "w", status=2)
    assert "it reads statements" in refused.stderr and "xgboost[knobs]" in refused.stderr
    tunebench("train", "xgboost[knobs]", "--data", tmp_path / "other", "--out", tmp_path / "w")
    done = tunebench("run", write(tmp_path / "s.yaml", SUITE), "--out", tmp_path / "run")
    assert "over a quarter of the pool of 324" in done.stderr
    assert "gpu (replay)" in done.stdout and "Final latency" not in done.stdout

    report = report_of(tmp_path / "run")
    assert [cell["status"] for cell in report["cells"]] == ["ok"] * 4 + ["not_applicable"] * 2
    optimum = (64 + 128 + 256) * 1e-2 * (1 + 11 / 50) / 8
    for cell in report["cells"][:4]:
        assert (cell["mode"], cell["latency_ms"], cell["provisional"]) == ("replay", None, False)
        assert cell["target_ms"] == pytest.approx(1.05 * optimum) and cell["estimated_ms"] >= optimum * (1 - 1e-9)
        assert cell["phases"]["measuring"] == pytest.approx(90 * 1.5, abs=1)
    assert all(cell["trials_to_target"] <= 6 for cell in report["cells"][2:4]) and not report["baselines"]
    trials = trials_by_cell(tmp_path / "run")
    modules = [[trial.module for trial in trials["random", seed]] for seed in (0, 1)]
    assert len(set(modules[0])) == 90 and modules[0] != modules[1]
    assert "a replay has no network" in tunebench("export", tmp_path / "run", "--out", tmp_path / "e", status=2).stderr

    import_logs([tmp_path / "other.log"], "renamed", tmp_path / "renamed", 0, print)
    seen = write(tmp_path / "seen.yaml", SUITE.replace("replay: data", "replay: renamed"))
    assert "trained on the records of 2 task(s)" in tunebench("check", seen, "--deep", status=2).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"networks": "vit_tiny"}, "has no records of vit_tiny, only of bert_base, bert_tiny"),
        ({"networks": ["bert_tiny", "vit_tiny"]}, "has no records of vit_tiny"),
        ({"networks": {"name": "bert_tiny", "batch": 8}}, "were collected with other keys"),
        ({"search": "annealing"}, "the name 'annealing' cannot act"),
        ({"search": {"space": "tvm"}}, "the space 'tvm' cannot act"),
    ],
)
def test_a_replay_refuses_what_its_records_cannot_stand_for(tmp_path, keys, message):
    suite = {"targets": [{"replay": "shipped/second/test"}], "models": "random", "budget": 20} | keys
    done = tunebench("run", write(tmp_path / "s.yaml", json.dumps(suite)), "--out", tmp_path / "run", status=2)
    assert message in done.stderr


def test_a_replay_of_failures_alone_is_refused(tmp_path):
    import_logs([write(tmp_path / "a.log", logs.ansor(code=2))], "gpu", tmp_path / "data", 0, print)
    import_logs([write(tmp_path / "b.log", logs.ansor())], "other", tmp_path / "data", 0, print)
    suite = write(tmp_path / "s.yaml", "{targets: {name: gpu, replay: data}, models: random, budget: 4}")
    assert "has no valid record" in tunebench("check", suite, "--deep", status=2).stderr


def test_a_replay_takes_a_network_as_its_collection_spelt_it(tmp_path):
    network = {"name": "llama_tiny", "label": "decode", "phase": "decode"}
    suite = {"networks": network, "targets": [{"replay": "shipped/dense"}], "models": "random", "budget": 4}
    tunebench("check", write(tmp_path / "s.yaml", json.dumps(suite)), "--deep")


def test_cached_views_cost_each_cell_what_they_cost_the_first(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNEBENCH_CACHE", str(tmp_path / "cache"))
    models = [{"name": "xgboost", "label": label, "warmup": 0, "rounds": 3} for label in "ab"]
    suite = {"targets": [{"replay": str(SAMPLE / "test")}], "models": models, "budget": 6}
    tunebench("run", write(tmp_path / "s.yaml", json.dumps(suite)), "--out", tmp_path / "run")
    first, second = (cell["phases"]["features"] for cell in report_of(tmp_path / "run")["cells"])
    assert first == pytest.approx(second, rel=0.2) and first > 0
    a, b = ([trial.module for trial in trials] for trials in trials_by_cell(tmp_path / "run").values())
    assert a == b


def test_a_cascade_answers_for_its_parts(tmp_path):
    """Their plugins, relative weights, views and training data all count as its own."""
    plugin = """
    from cost_models import CostModel, register

    @register("last-knob")
    class LastKnob(CostModel):
        views = ("knobs",)

        def predict(self, programs):
            return programs.knobs[:, -1]
    """
    write(tmp_path / "p.py", plugin)
    for name, sizes in (("data", (64, 128)), ("other", (32, 96))):
        import_logs([write(tmp_path / f"{name}.log", logs.ansor_search(sizes))], name, tmp_path / name, 0, print)
    tunebench("train", "xgboost[knobs]", "--data", tmp_path / "other", "--out", tmp_path / "w")
    mine = {
        "name": "cascade",
        "label": "mine",
        "draft": "last-knob",
        "verify": {"name": "xgboost[knobs]", "weights": "w"},
    }
    suite = {"plugins": "p.py", "targets": [{"replay": "data"}], "models": [mine, "cascade"], "budget": 8}
    tunebench("run", write(tmp_path / "s.yaml", json.dumps(suite)), "--out", tmp_path / "run")
    cells = report_of(tmp_path / "run")["cells"]
    assert [(cell["status"], cell["weights"]) for cell in cells] == [
        ("ok", "xgboost[knobs] w"),
        ("not_applicable", "tenset-mlp shipped"),
    ]
    seen = write(tmp_path / "seen.yaml", json.dumps(suite | {"targets": [{"replay": "other"}]}))
    assert "mine was trained on the records of 2 task(s)" in tunebench("check", seen, "--deep", status=2).stderr
    wrong = write(tmp_path / "wrong.yaml", "{networks: dense, budget: 4, models: {name: cascade, draft: footprnt}}")
    assert "did you mean 'footprint'" in tunebench("check", wrong, status=2).stderr
