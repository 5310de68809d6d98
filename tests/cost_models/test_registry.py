"""What is registered stays for the life of a process, so each plugin is loaded in a new one, as a run does it."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from cost_models.errors import InputError
from cost_models.models import MODELS
from cost_models.registry import load_plugin
from tests.support.commands import write

PLUGIN = """
from cost_models import CostModel, register

@register({name!r})
class Mine(CostModel):
    "What it does."
    def predict(self, programs):
        return [0] * len(programs)
"""


def registered_by(path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(load_plugin, path).result()


def test_names_match_as_people_type_them(tmp_path):
    entries = registered_by(write(tmp_path / "p.py", PLUGIN.format(name="tenset-like")))
    assert MODELS.find("XGBoost", entries).name == "xgboost"
    assert MODELS.find("TenSet_Like", entries).description == "What it does."
    with pytest.raises(InputError, match="did you mean 'lightgbm'"):
        MODELS.find("ligthgbm", entries)


def test_an_entry_point_is_listed_without_importing_it(tmp_path):
    write(tmp_path / "packaged.py", PLUGIN.format(name="packaged"))
    write(tmp_path / "packaged-1.dist-info/METADATA", "Name: packaged\nVersion: 1\nSummary: From a package")
    write(tmp_path / "packaged-1.dist-info/entry_points.txt", "[tunebench.cost_models]\npackaged = packaged:Mine")
    script = """
import sys
from cost_models.models import MODELS
entry = MODELS.find("packaged")
assert entry.description == "From a package" and "packaged" not in sys.modules
assert MODELS.load(entry).__name__ == "Mine"
"""
    subprocess.run([sys.executable, write(tmp_path / "script.py", script)], check=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLUGIN.format(name="Random"), "built-in"),
        ("x = 1", "registers no model"),
        ("x = 1\ndef broken(:", "line 2: SyntaxError"),
        ("x = 1\n\nimport not_installed", "line 3: ModuleNotFoundError"),
        ("import sys; sys.exit(1)", "SystemExit"),
        (PLUGIN.format(name="a").replace("def predict", "def predicts"), "no predict method"),
        (PLUGIN.format(name="a").replace("('a')", ""), "register needs a name"),
        (PLUGIN.format(name="a") + PLUGIN.format(name="a").replace("Mine", "Other"), "two models are named"),
    ],
)
def test_a_faulty_plugin_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        registered_by(write(tmp_path / "plugin.py", text))


def test_a_plugin_may_build_on_a_built_in_model(tmp_path):
    text = PLUGIN.format(name="mine").replace("(CostModel)", "(Analytical)")
    entries = registered_by(write(tmp_path / "p.py", "from cost_models.builtin.analytical import Analytical" + text))
    assert [entry.name for entry in entries] == ["mine"] and MODELS.find("analytical", entries).origin == "built-in"
