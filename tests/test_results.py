from pathlib import Path

import pytest

from harness.jobs.run import duration
from harness.jobs.run.preview import preview
from harness.store.reading import read_run
from harness.suite import load_suite
from results.accuracy import study as accuracy
from results.leaderboard import tables as dense
from results.learning_curve import cpu
from results.papers.claims import Claim, claims
from results.papers.figures import FOLDER, LIVE, Gain, comparison, study
from results.papers.tables import tables
from results.stock import study as stock


def test_the_manual_shows_the_committed_figures():
    page = (Path(__file__).parents[1] / "docs/results.md").read_text()
    assert [table in page for table in tables()] == [True] * 11


def test_the_readme_sets_a_papers_figure_beside_the_same_metric():
    page = " ".join((Path(__file__).parents[1] / "README.md").read_text().split())
    tlp, _, mtl_tlp, *_ = claims()
    for claim, where in ((tlp, " live"), (mtl_tlp, "")):
        value, interval = str(claim.ours).split(" ", 1)
        assert f"{claim.published} is {value}{where} {interval}" in page


def test_the_manual_shows_the_studies():
    shown = {
        "data.md": [dense.tasks(), dense.proposers()],
        "models.md": [accuracy.table(name) for name in accuracy.SETS],
        "performance.md": [stock.table()],
        "results.md": [cpu.table()],
    }
    for page, own in shown.items():
        assert [table for table in own if table not in (Path(__file__).parents[1] / "docs" / page).read_text()] == []


@pytest.mark.parametrize(
    ("low", "high", "least", "is_gain", "verdict"),
    [
        (1.5, 2.5, 2, True, "reproduced"),
        (1.1, 1.9, 2, True, "a smaller gain"),
        (0.9, 2.5, 2, True, "inconclusive"),
        (0.9, 1.9, 2, True, "not reproduced at this scale"),
        (0.995, 0.999, 0.99, False, "reproduced"),
        (0.98, 1.01, 0.99, False, "inconclusive"),
        (0.9, 0.98, 0.99, False, "not reproduced at this scale"),
    ],
)
def test_a_verdict_follows_from_the_interval(low, high, least, is_gain, verdict):
    assert Claim("", "", least, Gain((low + high) / 2, low, high), "", is_gain).verdict == verdict


def test_the_committed_night_is_the_whole_bundled_suite():
    run, suite = read_run(FOLDER / LIVE), load_suite("nightly").suite
    stored = run.manifest.suite
    assert (stored.models, stored.budget, stored.seeds) == (suite.models, suite.budget, suite.seeds)
    assert [group.plan.network for group in run.groups] == [network.label for network in suite.networks]
    assert [cell.is_ok and group.is_covered(cell) for group in run.groups for cell in group.cells] == [True] * 120


def test_the_night_resolves_most_pairs():
    resolved = [
        pair for pair in study(LIVE).pairs if {pair.verdicts["seconds"], pair.verdicts["trials"]} != {"inconclusive"}
    ]
    assert len(resolved) == 23 and comparison(LIVE, "tenset-mlp", "random").verdicts["trials"] == "better"


def test_check_foretells_the_committed_night(monkeypatch):
    run = read_run(FOLDER / LIVE)
    monkeypatch.setattr(duration, "_cores", lambda: run.manifest.machine.cores)
    taken = [own.finish.wall_seconds + sum(cell.outcome.wall_seconds for cell in own.cells) for own in run.groups]
    assert preview("nightly", False, print).seconds == pytest.approx(sum(taken), rel=0.25)
