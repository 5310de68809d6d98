"""A cell's key covers what can change its result, and nothing else."""

import json
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import cost_models
import harness
from harness.jobs.run.backends.local import LocalBackend
from harness.jobs.run.plan.cells import make_plan
from harness.store.folder import RunFolder
from harness.suite import load_suite
from tests.support.commands import report_of, tunebench, write

SAMPLES = Path(__file__).parents[2] / "samples"
REPLAY = {"name": "recorded", "replay": str(SAMPLES / "data-format-1/test")}
SUITE = {"plugins": "p.py", "targets": [REPLAY], "models": ["random", "reader", "other"], "budget": 4}
PLUGIN = '''
import numpy as np
from cost_models import CostModel, ScheduleView, register, register_view

SCALE = 1

@register_view("steps")
class Steps(ScheduleView):
    width = 1

    def rows(self, schedule, context):
        return [SCALE * len(schedule.trace.insts)]

@register("reader")
class Reader(CostModel):
    """It does not declare its view."""

    def predict(self, programs):
        return programs.steps.values[:, 0]

@register("other")
class Other(CostModel):
    def predict(self, programs):
        from neighbour import SIGN

        return SIGN * np.arange(len(programs))
'''
ANOTHER_MODEL = """
import math

@register("third")
class Third(CostModel):
    def predict(self, programs):
        return [math.pi] * len(programs)
"""


@pytest.fixture
def keys(workers, tmp_path):
    def _keys(plugin=PLUGIN, sign=1, **changes):
        write(tmp_path / "p.py", plugin)
        write(tmp_path / "neighbour.py", f"SIGN = {sign}")
        source = load_suite(write(tmp_path / "s.yaml", json.dumps(SUITE | changes)))
        plan = make_plan(source, "s", LocalBackend(source.suite, workers, print).find_site, workers, print)
        return {(c.group.record.target, c.model.label, c.record.seed): c.record.key for c in plan.cells}

    return _keys


def repeated(before, after):
    return sorted(place[1] for place, key in before.items() if after[place] != key)


def test_additions_repeat_no_cell(keys):
    recorded = {"name": "dense", "label": "wide"}
    more = {
        "targets": ["host", REPLAY],
        "networks": recorded,
        "models": ["third", "tlp", *SUITE["models"]],
        "seeds": [1, 0],
        "baselines": [],
    }
    assert repeated(keys(networks=recorded), keys(PLUGIN + ANOTHER_MODEL, **more)) == []


def test_an_edit_repeats_just_the_cells_that_run_it(keys):
    before = keys()
    assert repeated(before, keys(PLUGIN.replace("SCALE = 1", "SCALE = 2"))) == ["reader"]
    assert repeated(before, keys(sign=-1)) == ["other"]
    assert repeated(before, keys(PLUGIN.replace("It does not", "No, it does not") + "# A comment.")) == []
    assert repeated(before, keys(search={"trials_per_round": 2})) == ["other", "random", "reader"]
    assert repeated(before, keys(models=["random", "reader", {"name": "other", "seconds_per_trial": 1}])) == ["other"]
    assert repeated(before, keys(timeouts={"build": 99}, final_timings=3)) == []


def test_a_setting_counts_by_its_value(keys):
    plain, spelt_out, other = (
        keys(models={"name": "analytical", **settings}) for settings in ({}, {"gigahertz": 3}, {"gigahertz": 4})
    )
    assert plain == spelt_out != other


def test_an_edited_view_is_not_read_from_the_cache(tmp_path):
    def scores(scale):
        write(tmp_path / "p.py", PLUGIN.replace("SCALE = 1", f"SCALE = {scale}"))
        suite = write(tmp_path / "s.yaml", json.dumps(SUITE | {"models": "reader", "search": {"exploration": 0}}))
        said = tunebench("run", suite, "--out", tmp_path / "run").stderr
        log = RunFolder(tmp_path / "run").trials_path(RunFolder(tmp_path / "run").manifest().cells[0].key)
        return [json.loads(line)["score"] for line in log.read_text().splitlines()], said

    (first, _), (second, said) = scores(1), scores(2)
    assert second == [2 * score for score in first] and "of reader are replaced, because this changed: views" in said


DIGESTS = """
import json
from cost_models.models import MODELS
from cost_models.views import VIEWS
from cost_models.spaces import SPACES
from harness.search import SEARCHES
from harness.sources import member_source, module_source

found = {e.name: member_source(e, kind.load(e)).digest for kind in (VIEWS, SPACES, SEARCHES) for e in kind.installed}
found |= {e.name: module_source([e.location]).digest for e in MODELS.installed}
print(json.dumps(found | {"loop": module_source(["harness.search.tuning", "cost_models.programs.batch"]).digest}))
"""


@pytest.fixture
def copy(tmp_path):
    """A copy of our source, which a Python that starts there imports."""
    for package in (cost_models, harness):
        shutil.copytree(package.__path__[0], tmp_path / package.__name__, ignore=shutil.ignore_patterns("weights"))
    return tmp_path


def test_an_edit_of_our_own_source_reaches_just_what_imports_it(copy):
    def digests(*edited):
        for name in edited:
            write(copy / name, (copy / name).read_text() + "\nEDITED = True\n")
        return json.loads(subprocess.check_output([sys.executable, "-c", DIGESTS], cwd=copy))

    before = digests()
    edited = ("cost_models/views/statements.py", "harness/compiler/cpu/space.py", "harness/search/annealing.py")
    after = digests(*edited, "cost_models/features/relations.py", "cost_models/models.py", "harness/report/html.py")
    assert {name for name in before if before[name] != after[name]} == {"statements", "default", "annealing", "autotvm"}


EDITING = """
import json, pathlib, sys
from harness.jobs.run.backends.local import LocalBackend
from harness.jobs.run.plan.cells import make_plan
from harness.suite import load_suite
from harness.system.workers import fork_server

source, found = load_suite("s.yaml"), []
with fork_server() as workers:
    for names, text in json.loads(sys.argv[1]):
        for path in map(pathlib.Path, names):
            path.write_text(f"{path.read_text()}\\n{text}\\n")
        plan = make_plan(source, "s", LocalBackend(source.suite, workers, print).find_site, workers, lambda _: None)
        found.append({cell.group.target.name: cell.record.inputs for cell in plan.cells})
print(json.dumps(found))
"""


def test_an_edit_of_the_compiler_repeats_live_cells_and_no_replay(copy):
    suite = {"targets": ["host", REPLAY], "networks": {"name": "dense", "label": "wide"}, "models": "reader"}
    write(copy / "p.py", PLUGIN)
    write(copy / "s.yaml", json.dumps(SUITE | suite | {"baselines": []}))
    compiler = copy / "harness/compiler"
    code = {name: list(map(str, compiler.glob(f"{name}/**/*.py"))) for name in ("frontends", "passes", "kernels")}
    edits = [
        (list(map(str, compiler.rglob("*.py"))), "# A comment."),
        *((paths, "EDITED = 1") for paths in code.values()),
    ]
    command = [sys.executable, "-c", EDITING, json.dumps([([], ""), *edits])]
    first, commented, *edited = json.loads(subprocess.check_output(command, cwd=copy))
    assert first == commented
    for before, after in pairwise([commented, *edited]):
        changed = {name for name, value in before["host"].items() if after["host"][name] != value}
        assert "compiler source" in changed and not changed & {"versions", "views"}
        assert before["recorded"] == after["recorded"]


def test_a_run_of_the_release_says_why_its_cells_run_again(tmp_path):
    run = shutil.copytree(SAMPLES / "run-format-1", tmp_path / "run")
    stored = json.loads((run / "run.json").read_text())["suite"]
    suite = stored | {"budget": {"trials": 1}, "baselines": [], "final_timings": 1}
    before = {path: path.read_bytes() for path in run.glob("cells/*/*")}
    said = tunebench("run", write(tmp_path / "s.yaml", json.dumps(suite)), "--out", run).stderr
    assert "run again, because release 0.1.0 did not record the source of their views and search" in said
    assert all(path.read_bytes() == content for path, content in before.items())
    assert {cell["trials"] for cell in report_of(run)["cells"]} == {1}
