from collections import Counter
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import InputError
from harness.jobs.run.backends.local import LocalBackend
from harness.jobs.run.deadline import seconds_until
from harness.jobs.run.destination import adopt, choose_folder
from harness.jobs.run.duration import run_seconds
from harness.jobs.run.plan.cells import interleave, make_plan
from harness.store.folder import RunFolder
from harness.store.reading import read_run
from harness.suite import load_suite
from tests.support.commands import write
from tests.support.synthetic import Story, make_run


@given(st.integers(1, 3), st.integers(1, 5), st.integers(1, 5))
def test_any_prefix_covers_the_models_equally(places, models, seeds):
    order = list(interleave(places, models, seeds))
    assert len(set(order)) == places * models * seeds
    for end in range(len(order)):
        counts = Counter(model for _, model, _ in order[:end])
        assert max(counts[m] for m in range(models)) - min(counts[m] for m in range(models)) <= 1
    assert len({model for place, model, _ in order[::models] if place == 0}) == min(models, seeds)


@pytest.mark.parametrize(
    ("text", "seconds"), [("8h", 28_800), (90, 90), ("23:30", 5400), ("6:30", 30_600), ("2026-01-11T00:00", 7200)]
)
def test_deadlines(text, seconds):
    assert seconds_until(text, datetime(2026, 1, 10, 22)) == seconds


@pytest.mark.parametrize("text", ["soon", "25:00", "0", "-5", "2020-01-01"])
def test_bad_deadlines(text):
    with pytest.raises(InputError, match="--deadline"):
        seconds_until(text)


def test_which_run_is_resumed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def night(day, **options):
        return make_run(tmp_path / f"results/runs/2026-01-0{day}-220000-made-up", **options)

    night(1, stories={"a": [Story()]})
    suite = RunFolder(night(2, stories={"a": [Story()], "b": [Story(status="pending")]})).manifest().suite
    night(3, stories={"a": [Story(status="failed")]})
    closed = RunFolder(night(4, stories={"a": [Story(status="pending")]}))
    closed.write_manifest(closed.manifest().model_copy(update={"closed": True}))
    assert choose_folder(suite, ["a", "b"], fresh=False).path.name == "2026-01-02-220000-made-up"
    assert not choose_folder(suite, ["a"], fresh=False).path.exists()
    assert not choose_folder(suite, ["a", "b"], fresh=True).path.exists()


def test_other_weights_or_another_machine_replace_cells_aloud(workers, tmp_path):
    write(
        tmp_path / "p.py",
        """
    from cost_models import CostModel, register

    @register("mine")
    class Mine(CostModel):
        def predict(self, programs): ...
        def load(self, folder): ...
    """,
    )
    text = "{plugins: p.py, networks: {name: dense, m: 4}, models: [random, {name: mine, weights: w}], budget: 2}"
    source, folder = load_suite(write(tmp_path / "s.yaml", text)), RunFolder(tmp_path / "run")

    site = LocalBackend(source.suite, workers, print).find_site(source.suite.targets[0])

    def replan(weights, site=site):
        write(tmp_path / "w/weights.txt", weights)
        said = []
        made = make_plan(source, "s.yaml", lambda _: site, workers, print)
        adopt(made, folder, False, said.append)
        for cell in made.manifest.cells:
            folder.start_cell(cell.key)
        return said[:-1]

    assert replan("1") == replan("1") == []
    assert replan("2") == ["1 earlier cell(s) of mine are replaced, because this changed: weights"]
    other = replace(site, machine=site.machine.model_copy(update={"cpu": "another"}))
    assert [line.endswith("changed: machine") for line in replan("2", other)] == [True, True]


def test_the_rule_of_thumb_foretells_the_stored_night():
    run = read_run(Path(__file__).parents[3] / "results/nightly")
    suite, taken = run.manifest.suite, 0
    for group in run.groups:
        taken += group.finish.wall_seconds + sum(cell.outcome.wall_seconds for cell in group.cells)
    costly = [model.name in ("xgboost", "autotvm", "tenset-mlp") for model in suite.models]
    tasks = [group.plan.kernel_count for group in run.groups]
    assert run_seconds(suite, run.manifest.machine.cores, costly, tasks) == pytest.approx(taken, rel=0.25)
