"""The weights that ship, against the records that ship."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import cost_models
from cost_models import Context, CostModel
from cost_models.models import MODELS, shipped_weights
from cost_models.resolve import Resolver
from cost_models.tracks import TRACKS
from cost_models.weights.rebuild import DATA
from harness.analysis.accuracy import Scored, pairwise_accuracy
from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import data_digest, read_data
from harness.datasets.seen import TrainingData
from harness.store.weights import read_card

BUILT_IN = [entry for entry in MODELS.installed if entry.origin == "built-in"]
SHIPPED = [entry for entry in BUILT_IN if shipped_weights(entry)]
RELEASED_GNN = Path(__file__).parents[1] / "samples/shipped-0.1.0/gnn"


@pytest.fixture(scope="module")
def data():
    return read_data([Path("shipped", name) for name in ("", "broad", "dense", "skylake", "tvm-cpu", "tunebench-cpu")])


@pytest.fixture(scope="module")
def probes(data):
    """A few programs of the held-out matrix products, which are quick to lower. All models share their views."""
    held_out = [table for table in data if table.held_out and "icelake" in table.device.name]
    dense = [table for table in held_out if table.task.kind == "dense"]
    valid = [table.take(np.flatnonzero(np.isfinite(table.seconds))[:24]) for table in dense[:6]]
    return [(table.programs(), table.seconds) for table in valid]


def is_trainable(kind):
    return kind.fit is not CostModel.fit and not kind.parts


def test_every_model_that_can_be_trained_ships_weights_and_they_stay_small():
    assert [entry for entry in BUILT_IN if is_trainable(MODELS.load(entry))] == SHIPPED
    for track in TRACKS:
        files = [path for entry in SHIPPED for path in shipped_weights(entry, track).iterdir()]
        assert sum(path.stat().st_size for path in files) < 31e6


@pytest.mark.parametrize("weights", ["none", "shipped"])
@pytest.mark.parametrize("name", ["tlp", "mtl-tlp"])
def test_the_models_of_traces_read_every_shipped_task_whole(name, weights, data):
    model = cost_models.create(name, weights=weights)
    assert {model.caveat(model.settings, table.task) for table in data} == {None}


def test_released_weights_without_a_card_name_the_setting_that_they_need(tmp_path):
    shutil.copy(RELEASED_GNN / "network.safetensors", tmp_path)
    with pytest.raises(cost_models.InputError, match='set loss to "logistic"'):
        cost_models.create("gnn", weights=tmp_path, loss="hinge")


def test_loaded_weights_are_never_so_tiny_that_they_slow_the_scoring():
    stored = load_file(RELEASED_GNN / "network.safetensors")
    network = cost_models.create("gnn", weights=RELEASED_GNN).network
    sizes = [torch.cat([tensor.abs().flatten() for tensor in side]) for side in (stored.values(), network.parameters())]
    assert [bool(size[size > 0].min() < 1e-19) for size in sizes] == [True, False]


@pytest.mark.parametrize("track", TRACKS[:2])
def test_shipped_weights_come_from_their_tracks_training_records_alone(track, data):
    training, held_out = read_data([*map(Path, DATA[track])]), [table for table in data if table.held_out]
    for card in (read_card(shipped_weights(entry, track)) for entry in SHIPPED):
        assert card.data_digest == data_digest(training) and not {table.name for table in held_out} & set(card.tasks)
        assert not card.marks, "run python -m results.studies.marks"
        known = TrainingData.on_card(card)
        assert all(
            known.has_seen(table.take(np.array([-1]))) for table in training[::50] if len(table.valid()) == len(table)
        )
    assert not [table.task for table in held_out if operator_shapes(table.task) in card.operators]


@pytest.mark.parametrize("track", TRACKS[:2])
@pytest.mark.parametrize("entry", SHIPPED, ids=lambda entry: entry.name)
def test_shipped_weights_order_held_out_programs_better_than_chance(entry, track, probes):
    """A feature that changes its meaning, with no new version, shows here."""
    model = Resolver(track=track).resolve(entry.name, {}, "shipped").create(Context(0, probes[0][0].device, 1))
    assert pairwise_accuracy([Scored(model.predict(programs), seconds) for programs, seconds in probes]) > 0.6
