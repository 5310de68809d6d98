import json
import os

import pytest

from tests.support.commands import tunebench, write
from tests.support.synthetic import Story, make_run


def test_light_commands_import_neither_tvm_nor_torch(tmp_path):
    for name in ("tvm", "torch"):
        write(tmp_path / "poison" / f"{name}.py", "raise SystemExit(99)")
    run = make_run(tmp_path / "nights/run", {"a": [Story()], "b": [Story()]})
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "poison")}
    for arguments in (
        ["--help"],
        ["models"],
        ["check", "quick"],
        ["report", run],
        ["compare", run, run],
        ["history", run.parent],
    ):
        assert tunebench(*arguments, env=environment).stdout


def test_models_as_json():
    listed = json.loads(tunebench("models", "--json").stdout)
    assert listed["format"] == 1
    assert {"random", "xgboost", "lightgbm", "footprint"} <= {model["name"] for model in listed["models"]}


def test_models_check_fails_a_plugin_that_breaks_the_contract(tmp_path):
    plugin = write(
        tmp_path / "p.py",
        """
    from cost_models import CostModel, register

    @register("one")
    class One(CostModel):
        def predict(self, programs):
            return [0] * max(len(programs), 1)
    """,
    )
    lines = tunebench("models", "check", "one", "--plugin", plugin, status=1).stdout.splitlines()
    assert [line.split(":")[0] for line in lines if not line.startswith("ok")] == ["FAILED  empty batch"]
    assert "did you mean 'random'" in tunebench("models", "check", "rando", status=2).stderr


def test_check_prints_the_plan_and_a_duration(tmp_path):
    assert "135 cells" in (plan := tunebench("check", "nightly").stdout) and "Estimated duration: about" in plan
    suite = write(tmp_path / "s.yaml", "{networks: dense, models: random, budget: 4}")
    assert "tasks 1" in tunebench("check", suite, "--deep").stdout


def test_check_says_what_a_suite_can_detect(tmp_path):
    done = tunebench("check", "nightly")
    assert "80% chance to detect a 1.5-fold" in done.stdout and "A 1.5-fold difference needs" in done.stdout
    assert "in the sum of kernels" in tunebench("check", "replay").stdout and not done.stderr
    suite = write(tmp_path / "s.yaml", "{networks: dense, models: [random, xgboost], budget: 4}")
    assert "warning: no verdict is possible: one seed" in tunebench("check", suite).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models:\n  - random\n  - xgbost", "line 5, models[1]: unknown model 'xgbost'; did you mean 'xgboost'?"),
        (
            "models:\n  - name: xgboost\n    max_dept: 3",
            "line 5, models[0].max_dept: unknown key 'max_dept' for xgboost; did you mean 'max_depth'?",
        ),
        ("models: {name: xgboost, eta: 7}", "models[0].eta: input should be less than or equal to 1"),
        (
            "models:\n  - {name: analytical, sweep: {gigahertz: [1, 2]}}\n"
            "  - {name: analytical, sweep: {gigahertz: [0]}}",
            "line 5, models[1].gigahertz: input should be greater than 0",
        ),
        (
            "search: metaschedule\nmodels: [analytical, {name: random, seconds_per_trial: 1}]",
            "line 4, models[1].seconds_per_trial: TVM's search is sized in candidates",
        ),
        ("models: {name: random, weights: absent}", "no such folder of weights"),
        ("models: random\ntargets: {name: big, threads: 9999}", "line 4, targets[0]: 9999 threads"),
        ("models: random\nplugins: crash.py", "importing the plugin failed: the process died of SIGSEGV"),
    ],
)
def test_check_refuses_with_the_place(tmp_path, text, message):
    write(tmp_path / "crash.py", "import ctypes; ctypes.string_at(0)")
    suite = write(tmp_path / "s.yaml", f"networks: dense\nbudget: 4\n{text}")
    done = tunebench("check", suite, status=2)
    assert message in done.stderr and str(suite) in done.stderr and not done.stdout


def test_run_refuses_what_would_lose_or_mix_files(tmp_path):
    notes = write(tmp_path / "notes.txt", "mine")
    assert "did you mean 'quick'" in tunebench("run", "quik", status=2).stderr
    assert "holds other files" in tunebench("run", "quick", "--out", tmp_path, "--fresh", status=2).stderr
    assert "cannot use" in tunebench("run", "quick", "--out", notes, status=2).stderr
    assert "did you mean 'footprint'" in tunebench("run", "quick", "--only", "footprnt", status=2).stderr
    assert list(tmp_path.iterdir()) == [notes]


def test_report_options(tmp_path):
    run = make_run(tmp_path / "run", {"a": [Story()], "b": [Story()]})
    tunebench("report", run, "--out", tmp_path / "paper/table.tex", "--figures", tmp_path / "paper")
    assert "\\toprule" in (tmp_path / "paper/table.tex").read_text()
    assert [len(list((tmp_path / "paper").glob(f"*.{kind}"))) for kind in ("svg", "pdf")] == [6, 6]
    assert "did you mean 'a'" in tunebench("report", run, "--reference", "aa", status=2).stderr
    assert "--latency-target" in tunebench("report", run, "--latency-target", "fast", status=2).stderr
    assert "not an evaluation" in tunebench("report", run, "--evaluation", run / "run.json", status=2).stderr
    for command in (["report"], ["compare", run], ["history"]):
        assert "run.json" in tunebench(*command, tmp_path / "paper", status=2).stderr


def test_a_regression_is_exit_3(tmp_path):
    for night in range(8):
        make_run(tmp_path / f"night{night}", {"a": [Story(final_ms=10 if night < 5 else 13)] * 3}, night=night)
    (tmp_path / "latest").symlink_to("night7")
    compared = json.loads(tunebench("compare", tmp_path / "night0", tmp_path / "night7", "--json", status=3).stdout)
    assert [change["status"] for change in compared["changes"]] == ["slower"]
    assert "No regression: 1 faster" in tunebench("compare", tmp_path / "night7", tmp_path / "night0").stdout
    assert "with night5" in tunebench("history", tmp_path, status=3).stdout
    assert json.loads(tunebench("history", tmp_path, "--json", status=3).stdout)["nights"] == 8


def test_any_name_prints_in_any_locale(tmp_path):
    suite = tmp_path / "s.yaml"
    suite.write_text("{name: Zoë 👩‍💻, networks: dense, models: random, budget: 4}", encoding="utf-8")
    assert tunebench("check", suite, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout.startswith("Zo\\xeb ")
