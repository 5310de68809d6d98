import json
import shutil

import pytest
import typer

from harness.store.reading import read_run
from harness.suite import load_suite
from results.studies import RESULTS, keep, pages
from results.studies.claims import Claim
from results.studies.gains import Gain, run_networks
from results.studies.scores import ScoreFile


@pytest.mark.parametrize("template", pages.TEMPLATES, ids=lambda template: template.stem)
def test_a_page_of_results_is_current(template):
    assert pages.page_path(template).read_text() == pages.page_text(template), "run python -m results.studies.pages"


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.5, 2.5, "reproduced"),
        (1.1, 1.9, "a smaller gain"),
        (0.9, 2.5, "inconclusive"),
        (0.9, 1.9, "not reproduced at this scale"),
    ],
)
def test_a_verdict_follows_from_the_interval(low, high, verdict):
    assert Claim("", "2", 2, Gain((low + high) / 2, low, high), "").verdict == verdict


def test_a_study_knows_what_it_has_done_and_replaces_a_figure(tmp_path):
    scores = ScoreFile(tmp_path / "scores.csv", ["task", "fold"])
    assert not scores.has(task="0012", fold=0)
    scores.store([{"task": "0012", "fold": 0, "score": 0.5}, {"task": "1e10", "fold": 1, "score": 0.6}])
    scores.store([{"task": "0012", "fold": 0, "score": 0.7}])
    assert scores.has(task="0012", fold=0) and not scores.has(task="0012", fold=1)
    assert scores.read().set_index("task").score.to_dict() == {"0012": 0.7, "1e10": 0.6}


def test_keeping_a_run_does_not_replace_a_folder_of_other_results(tmp_path, monkeypatch):
    monkeypatch.setattr(keep, "RESULTS", tmp_path)
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/figures.csv").write_text("1")
    with pytest.raises(typer.BadParameter, match="is not a run"):
        keep.keep(RESULTS / "quick", "papers")
    assert (tmp_path / "papers/figures.csv").read_text() == "1"


def test_a_kept_run_names_no_folder_of_the_machine(tmp_path, monkeypatch):
    run = shutil.copytree(RESULTS / "quick", tmp_path / "run")
    manifest = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(manifest | {"suite_source": str(tmp_path / "mine.yaml")}))
    monkeypatch.setattr(keep, "RESULTS", tmp_path)
    keep.keep(run, "kept")
    assert read_run(tmp_path / "kept").manifest.suite_source == "mine.yaml"


def test_the_stored_night_is_the_whole_bundled_suite():
    run, suite = read_run(RESULTS / "nightly"), load_suite("nightly").suite
    stored = run.manifest.suite
    assert (stored.models, stored.budget, stored.seeds) == (suite.models, suite.budget, suite.seeds)
    assert [group.plan.network for group in run.groups] == [network.label for network in suite.networks]
    for group in run.groups:
        assert len(group.cells) == len(suite.models) * len(suite.seeds)
        assert all(cell.is_ok and group.is_covered(cell) for cell in group.cells)


@pytest.mark.parametrize("seed", range(3))
def test_a_stored_long_search_is_whole_and_frozen_on_unseen_kernels(seed):
    (group,) = read_run(RESULTS / f"papers/tlp/seed-{seed}").groups
    assert all(cell.is_ok and group.is_covered(cell) for cell in group.cells)
    (network,) = run_networks(f"papers/tlp/seed-{seed}", "tenset-mlp")
    assert len(network.cells) == 6
    for cell in network.cells:
        assert (cell.trials, cell.plan.seed, cell.plan.pretraining.seen_tasks) == (2000, seed, 0)
        assert cell.phases["updating"] < 1
        assert network.times(cell.model, "seconds").reached.all()
