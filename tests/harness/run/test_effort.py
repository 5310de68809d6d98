"""A model's own effort a trial."""

import json
from pathlib import Path

import pytest

from harness.store.folder import RunFolder
from harness.store.trials import read_records
from harness.suite import Suite
from tests.support.commands import report_of, tunebench, write

pytestmark = pytest.mark.usefixtures("workers")
# Its score is the number of candidates that it has scored so far.
COUNTER = """
import numpy as np
from cost_models import CostModel, register

@register("counter")
class Counter(CostModel):
    scored = 0

    def predict(self, programs):
        self.scored += len(programs)
        return np.full(len(programs), float(self.scored))
"""
PLACES = {
    "live": {"networks": {"name": "dense", "m": 32, "n": 64, "k": 64}, "baselines": [], "final_timings": 1},
    "replay": {"targets": {"replay": str(Path(__file__).parents[2] / "samples/data-format-1/test")}},
}


@pytest.mark.parametrize("place", PLACES)
def test_each_model_scores_with_its_own_effort(tmp_path, place):
    write(tmp_path / "p.py", COUNTER)
    models = ["counter", {"name": "counter", "label": "brief", "Candidates-Per-Trial": 2}]
    search = {"candidates_per_trial": 30, "exploration": 0}
    keys = {"plugins": "p.py", "models": models, "budget": 2, "search": search} | PLACES[place]
    suite, folder = write(tmp_path / "s.yaml", json.dumps(keys)), RunFolder(tmp_path / "run")
    assert "weights none, 2 candidates a trial" in tunebench("check", suite).stdout
    tunebench("run", suite, "--out", folder.path)

    first = {cell.model: read_records(folder.trials_path(cell.key))[0].score for cell in folder.manifest().cells}
    assert first["brief"] <= 4 < first["counter"]
    searches = {cell["model"]: cell["search"] for cell in report_of(folder.path)["cells"]}
    assert searches == {"counter": "evolution, 30 candidates a trial", "brief": "evolution, 2 candidates a trial"}
    page = tunebench("report", folder.path, "--format", "md").stdout
    assert "Effort is not held equal: brief has 2 candidates a trial." in page


def test_a_models_rule_replaces_the_other_rule():
    models = [{"name": "tlp", "sweep": {"seconds_per_trial": ["50ms", 1]}}, "gnn"]
    suite = Suite.model_validate({"networks": "dense", "models": models, "budget": 8})
    efforts = [str(suite.for_model(model).search) for model in suite.models]
    assert efforts == ["evolution, 0.05 s a trial", "evolution, 1 s a trial", "evolution, 40 candidates a trial"]
    assert Suite.model_validate(suite.model_dump()).model_dump() == suite.model_dump()


def test_collect_refuses_it(tmp_path):
    suite = write(tmp_path / "s.yaml", "networks: dense\nbudget: 8\nmodels: {name: tlp, candidates_per_trial: 4}")
    assert "share one effort" in tunebench("collect", suite, "--out", tmp_path / "data", status=2).stderr
