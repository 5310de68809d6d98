"""A given setting acts as it says, or is refused by name."""

import json
from pathlib import Path

import pytest
import torch

import cost_models
import harness
from cost_models import Context, InputError, NeuralModel
from cost_models.programs.task import GENERIC_CPU
from cost_models.resolve import Resolver
from cost_models.weight_files import WrongWeights
from tests.support.commands import tunebench, write

DATA = Path(__file__).parents[1] / "samples/data-format-1"
PLUGIN = """
from pydantic import BaseModel
from cost_models import CostModel, register

@register("activated")
class Activated(CostModel):
    adjustable = ("rate",)

    class Settings(BaseModel):
        act: str = "relu"
        rate: float = 0.1
        frozen: bool = False

    def predict(self, programs):
        return programs.knobs[:, 1]
    def fit(self, train, validation): ...
    def save(self, folder): ...
    def load(self, folder): ...
"""


def test_weights_refuse_another_setting_unless_the_model_declares_that_it_may_differ(tmp_path):
    plugin = ("--plugin", write(tmp_path / "plugin.py", PLUGIN))
    tunebench("train", "activated", *plugin, "--data", DATA, "--out", weights := tmp_path / "weights")
    scoring = ("evaluate", "--models", "activated", *plugin, "--data", DATA / "test")
    scoring += ("--weights", f"activated={weights}")
    tunebench(*scoring, "--set", "act=relu", "--set", "rate=0.5", "--set", "frozen=true")
    suite = {"plugins": "plugin.py", "networks": "dense", "budget": 4}
    suite |= {"models": {"name": "activated", "weights": "weights", "act": "tanh"}}
    for command in (
        (*scoring, "--set", "act=tanh"),
        ("train", "activated", *plugin, "--data", DATA, "--from", weights, "--out", weights, "--set", "act=tanh"),
        ("rank", "activated", *plugin, "--weights", weights, "--out", tmp_path / "rank", "--set", "act=tanh"),
        ("check", write(tmp_path / "s.yaml", json.dumps(suite))),
    ):
        refusal = tunebench(*command, status=2).stderr
        assert 'trained with act: "relu"' in refusal and "`adjustable`" in refusal


def test_weights_without_a_card_refuse_another_setting_too(tmp_path):
    class Activated(NeuralModel):
        class Settings(NeuralModel.Settings):
            act: str = "relu"

        def build(self):
            return torch.nn.Linear(1, 1)

    def made(**settings):
        return Activated(Activated.Settings(**settings), Context(0, GENERIC_CPU, 1))

    made().save(tmp_path)
    made(learning_rate=0.1, frozen=False).load(tmp_path)
    with pytest.raises(WrongWeights, match='set act to "relu"'):
        made(act="tanh").load(tmp_path)


def test_a_sweep_of_epochs_over_frozen_weights_is_refused(tmp_path):
    suite = write(tmp_path / "s.yaml", "{networks: dense, models: {name: tlp, sweep: {epochs: [5, 50]}}, budget: 4}")
    assert "epochs: it cannot act here, as only offline training" in tunebench("check", suite, status=2).stderr


@pytest.mark.parametrize(
    ("name", "weights", "settings", "idle"),
    [
        ("tlp", "none", {"epochs": 3}, "epochs"),
        ("tlp", "none", {"rate_decay": True}, "rate_decay"),
        ("tlp", "shipped", {"learning_rate": 0.1}, "learning_rate"),
        ("tlp", "shipped", {"learning_rate": 0.1, "steps_per_round": 2, "frozen": False}, None),
        ("tlp", "shipped", {"epochs": 7, "loss": "logistic", "rows": 30}, None),
        ("xgboost", "shipped", {"max_depth": 2, "frozen": True}, "max_depth"),
        ("xgboost", "shipped", {"max_depth": 2}, None),
        ("xgboost", "shipped", {"warmup": 2}, "warmup"),
        ("lightgbm", "shipped", {"num_leaves": 2, "frozen": True}, "num_leaves"),
        ("autotvm", "none", {"global_rounds": 2}, "global_rounds"),
        ("moses", "shipped", {"learning_rate": 0.1}, "learning_rate"),
        ("moses", "none", {"decay": 1}, "decay"),
        ("moses", "shipped", {"stop_variation": 0.5, "frozen": True}, "stop_variation"),
        ("moses", "shipped", {"stop_variation": 0, "frozen": True}, None),
        ("pruner", "shipped", {"share": 0.5}, "share"),
        ("pruner", "shipped", {"momentum": 0.9, "batch_size": 8}, None),
        ("pruner", "none", {"momentum": 0.9}, "momentum"),
        ("cascade", None, {"verify": {"name": "tlp", "epochs": 3}}, "verify.epochs"),
    ],
)
def test_a_search_takes_the_settings_that_can_act_in_it(name, weights, settings, idle):
    if idle:
        with pytest.raises(InputError, match=f"^{idle}: it cannot act here"):
            Resolver(job="search").resolve(name, settings, weights)
    else:
        assert Resolver(job="search").resolve(name, settings, weights).values.items() >= settings.items()


def test_plain_tvm_refuses_a_setting_that_cannot_act():
    with pytest.raises(InputError, match="epochs: it cannot act"):
        cost_models.for_tvm("tlp", epochs=3)


def test_evaluate_gives_a_setting_to_the_models_that_it_can_act_in(workers):
    models, options = "trained=footprint,cold=footprint", {"weights": {"trained": "shipped"}, "split": "by-task"}
    found = harness.evaluate(models, DATA / "train", set={"rounds": 2}, **options)
    assert [model.status for model in found.models] == ["ok", "ok"]
    with pytest.raises(InputError, match=r"footprint\.rounds: it cannot act here"):
        harness.evaluate(models, DATA / "train", set={"trained.rounds": 2}, **options)
