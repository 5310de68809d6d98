import sys

import pytest

from cost_models import registry
from cost_models.errors import InputError
from cost_models.models import MODELS
from tests.support.commands import write

PLUGIN = """
from cost_models import CostModel, register

@register({name!r})
class Mine(CostModel):
    "What it does."
    def predict(self, programs):
        return [0] * len(programs)
"""


@pytest.fixture(autouse=True)
def _forget_plugins(monkeypatch):
    monkeypatch.setattr(MODELS, "_members", dict(MODELS._members))
    monkeypatch.setattr(MODELS, "_declared", MODELS._declared)
    monkeypatch.setattr("sys.path", list(sys.path))


def test_names_match_as_people_type_them(tmp_path):
    entries = registry.load_plugin(write(tmp_path / "p.py", PLUGIN.format(name="tenset-like")))
    assert MODELS.find("XGBoost", entries).name == "xgboost"
    assert MODELS.find("TenSet_Like", entries).description == "What it does."
    with pytest.raises(InputError, match="did you mean 'lightgbm'"):
        MODELS.find("ligthgbm", entries)


def test_an_entry_point_is_listed_without_importing_it(tmp_path, monkeypatch):
    write(tmp_path / "packaged.py", PLUGIN.format(name="packaged"))
    write(tmp_path / "packaged-1.dist-info/METADATA", "Name: packaged\nVersion: 1\nSummary: From a package")
    write(tmp_path / "packaged-1.dist-info/entry_points.txt", "[tunebench.cost_models]\npackaged = packaged:Mine")
    monkeypatch.syspath_prepend(tmp_path)
    del MODELS._declared
    entry = MODELS.find("packaged")
    assert entry.description == "From a package" and "packaged" not in MODELS._members
    assert MODELS.load(entry).__name__ == "Mine"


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
        registry.load_plugin(write(tmp_path / "plugin.py", text))


def test_a_plugin_may_build_on_a_built_in_model(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "cost_models.builtin.analytical", raising=False)
    text = PLUGIN.format(name="mine").replace("(CostModel)", "(Analytical)")
    entries = registry.load_plugin(
        write(tmp_path / "p.py", "from cost_models.builtin.analytical import Analytical" + text)
    )
    # Its registration is forgotten after this test, so a later one must import it anew.
    del sys.modules["cost_models.builtin.analytical"]
    assert [entry.name for entry in entries] == ["mine"] and MODELS.find("analytical", entries).origin == "built-in"
