"""The run folder, data set, weights and export of each release open whole, and say what that release printed."""

import json
import platform
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.release.outputs import lacking, printed
from tests.support.commands import tunebench
from tests.support.manual import blocks

SAMPLES = Path(__file__).parents[1] / "samples"
SECOND = SAMPLES / "release-0.2.0"
DOCUMENTED = Path(__file__).parent / "documented"
# The changelog has an upgrade step for each of these.
REMOVED_KEYS = {"comparisons.verdict", "comparisons.p_value", "pairs.verdict", "pairs.p_value", "ranking.rank"}
EXPORTS = {"0.1.0": SAMPLES / "export-format-1", "0.2.0": SECOND / "export"}
on_x86 = pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="built for x86")


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize(
    ("run", "report", "options"),
    [
        (
            SAMPLES / "run-format-1",
            SAMPLES / "report-format-1.json",
            ("--evaluation", SAMPLES / "evaluation-format-1.json", "--latency-target", "within=1.1"),
        ),
        (SECOND / "run", SECOND / "report.json", ()),
    ],
    ids=["0.1.0", "0.2.0"],
)
def test_a_run_reports_what_its_release_reported(run, report, options):
    stored = read(report)
    found = printed("report", run, "--format", "json", *options, "--reference", stored["comparisons"][0]["reference"])
    assert lacking(stored, found) <= REMOVED_KEYS
    for table in ("cells", "baselines"):
        for old, new in zip(stored[table], found[table], strict=True):
            plain = [key for key in old if key != "run" and not isinstance(old[key], dict | list)]
            assert {key: new[key] for key in plain} == pytest.approx({key: old[key] for key in plain})
    columns = tunebench("report", run, "--format", "csv").stdout.partition("\n")[0].split(",")
    assert stored["cells"][0].keys() - {"phases", "pretraining"} <= set(columns)


@pytest.mark.parametrize("run", [SAMPLES / "run-format-1", SECOND / "run"], ids=["0.1.0", "0.2.0"])
def test_a_run_compares_and_makes_a_history(run, tmp_path):
    shutil.copytree(run, tmp_path / "nights/first")
    assert not lacking(read(SECOND / "compare.json"), printed("compare", run, run, "--json"))
    assert not lacking(read(SECOND / "history.json"), printed("history", tmp_path / "nights", "--json"))


def test_the_second_releases_weights_give_their_scores_on_its_data():
    """`test_first_release.py` does the same for the first."""
    stored = read(SECOND / "evaluation.json")
    models = ("--models", "footprint,analytical", "--weights", f"footprint={SECOND / 'weights'}")
    found = printed("evaluate", *models, "--data", SECOND / "data/test", "--json")
    assert not lacking(stored, found) and found["programs"] == stored["programs"]
    for old, new in zip(stored["models"], found["models"], strict=True):
        figures = ("model", "status", "top1", "top5", "pairwise_accuracy", "kendall_tau", "mape")
        assert {key: new[key] for key in figures} == pytest.approx({key: old[key] for key in figures})


@on_x86
@pytest.mark.parametrize("release", EXPORTS)
def test_an_export_runs_as_its_manual_says(release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXPORTS[release], tmp_path / "export"))
    (program,) = (block for block in blocks(DOCUMENTED / f"{release}.md", "python") if "network.so" in block)
    variables = {}
    exec(program, variables)
    (result,) = variables["outputs"]
    np.testing.assert_allclose(result.numpy(), np.load("outputs.npz")["arr_0"], atol=1e-4)


@on_x86
def test_the_second_releases_run_is_exported_again_over_its_export(tmp_path, monkeypatch):
    out = shutil.copytree(SECOND / "export", tmp_path / "export")
    shutil.copy(SAMPLES / "export-format-1-load.txt", out / "load.py")
    tunebench("export", shutil.copytree(SECOND / "run", tmp_path / "run"), "--out", out, "--model", "footprint")
    assert not lacking(read(SECOND / "export/export.json"), read(out / "export.json"))
    # The loader would otherwise leave this variable set.
    monkeypatch.setenv("TVM_NUM_THREADS", "1")
    image, expected = (np.load(SECOND / "export" / name)["arr_0"] for name in ("inputs.npz", "outputs.npz"))
    outputs = runpy.run_path(str(out / "load.py"))["call"](image=image)
    np.testing.assert_allclose(outputs["output"], expected, atol=1e-4)
