"""Whatever searches or scores gets the weights of its track, without being told."""

import json
from pathlib import Path

import pytest

import cost_models
import harness
from cost_models.models import MODELS, shipped_weights
from harness import InputError
from harness.store.weights import read_card
from tests.support.commands import write

SAMPLES = Path(__file__).parents[1] / "samples"
FIRST_DATA = {"tvm-cpu": "shipped/tvm-cpu/train", "tunebench-cpu": "shipped/train"}
DENSE = {"name": "dense", "m": 8, "n": 16, "k": 16}


@pytest.mark.parametrize(
    ("keys", "track"),
    [
        ({"networks": DENSE}, "tunebench-cpu"),
        ({"networks": DENSE, "search": {"space": "tvm"}}, "tvm-cpu"),
        ({"networks": DENSE, "search": "metaschedule"}, "tvm-cpu"),
        ({"targets": {"replay": "shipped/dense"}}, "tunebench-cpu"),
        ({"targets": {"replay": "shipped/second/test"}}, "tvm-cpu"),
    ],
)
def test_a_cell_has_its_track_and_the_weights_for_it(tmp_path, keys, track):
    model = {"name": "footprint", "weights": "shipped"}
    suite = {"models": model, "budget": 2 if "networks" in keys else 24, "baselines": [], "final_timings": 1} | keys
    (cell,) = harness.run_suite(write(tmp_path / "s.yaml", json.dumps(suite)), out=tmp_path / "run").report["cells"]
    assert (cell["track"], cell["pretraining"]["data"][0]) == (track, FIRST_DATA[track])


def test_a_released_live_run_has_a_track():
    assert {cell["track"] for cell in harness.load_report(SAMPLES / "release-0.2.0/run").json["cells"]} == {
        "tunebench-cpu"
    }


@pytest.mark.parametrize(("data", "track"), [("shipped/second/test", "tvm-cpu"), ("shipped/dense", "tunebench-cpu")])
def test_an_evaluation_takes_the_weights_of_the_datas_track(data, track):
    folder = shipped_weights(MODELS.find("footprint", ()), track)
    found = harness.evaluate(["a=footprint", "b=footprint"], data, weights={"b": folder}, tasks=2, records_per_task=9)
    assert found.models[0].weights_digest == found.models[1].weights_digest


def test_a_model_in_this_process_has_tvms_track_unless_it_is_told_another():
    programs = harness.load_data("shipped/second/test")[0][0]
    usual, named, other = (
        cost_models.create("tlp", track=track).predict(programs) for track in (None, "TVM_CPU", "tunebench-cpu")
    )
    assert (usual == named).all() and (usual != other).all()
    with pytest.raises(InputError, match="did you mean 'tvm-cpu'"):
        cost_models.create("tlp", track="tvm-cp")


def test_a_kernel_with_one_decision_is_no_advantage_to_weights_that_have_seen_it(tmp_path):
    network = """
    import torch

    class ChannelsLast(torch.nn.Module):
        def forward(self, image):
            return image.permute(0, 2, 3, 1)

    def make():
        return ChannelsLast(), (torch.rand(1, 3, 224, 224),)
    """
    write(tmp_path / "moved.py", network)
    assert "224 224 3" in read_card(shipped_weights(MODELS.find("tlp", ()), "tvm-cpu")).operators
    suite = {"networks": {"python": "moved:make", "passes": "tvm"}, "models": "tlp", "search": {"space": "tvm"}}
    suite |= {"budget": 1, "baselines": [], "final_timings": 1}
    (cell,) = harness.run_suite(write(tmp_path / "s.yaml", json.dumps(suite)), out=tmp_path / "run").report["cells"]
    assert (cell["trials"], cell["pretraining"]["seen_tasks"]) == (1, 0)
