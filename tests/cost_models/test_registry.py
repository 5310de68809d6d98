import sys

import pytest

from cost_models import registry
from cost_models.interface import ModelError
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
    monkeypatch.setattr(registry, "_classes", dict(registry._classes))
    monkeypatch.setattr("sys.path", list(sys.path))


def test_names_match_as_people_type_them(tmp_path):
    entries = registry.installed() + registry.load_plugin(write(tmp_path / "p.py", PLUGIN.format(name="tenset-like")))
    assert registry.find("XGBoost", entries).name == "xgboost"
    assert registry.find("TenSet_Like", entries).description == "What it does."
    with pytest.raises(ModelError, match="did you mean 'lightgbm'"):
        registry.find("ligthgbm", entries)


def test_an_entry_point_is_listed_without_importing_it(tmp_path, monkeypatch):
    write(tmp_path / "packaged.py", PLUGIN.format(name="packaged"))
    write(tmp_path / "packaged-1.dist-info/METADATA", "Name: packaged\nVersion: 1\nSummary: From a package")
    write(tmp_path / "packaged-1.dist-info/entry_points.txt", "[tunebench.cost_models]\npackaged = packaged:Mine")
    monkeypatch.syspath_prepend(tmp_path)
    entry = registry.find("packaged", registry.installed())
    assert entry.description == "From a package" and "packaged" not in registry._classes
    assert registry.load(entry).__name__ == "Mine"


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
    with pytest.raises(ModelError, match=message):
        registry.load_plugin(write(tmp_path / "plugin.py", text))
