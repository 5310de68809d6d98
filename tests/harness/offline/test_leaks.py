"""No command judges a model by the records that it was trained on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import InputError
from harness.datasets.logs.importing import import_logs
from harness.datasets.reading import data_digest, read_data
from harness.datasets.splits import Split, split_data
from tests.support import logs
from tests.support.commands import tunebench, write

pytestmark = pytest.mark.usefixtures("workers")
SAMPLES = Path(__file__).parents[2] / "samples"
MODEL = "xgboost[knobs]"
LOG = logs.ansor_search((64, 128)).splitlines()


def imported(folder, device, lines):
    import_logs([write(folder / f"{device}.log", "\n".join(lines))], device, folder / device, 0, print)
    return folder / device


@pytest.fixture(scope="module")
def weights(tmp_path_factory, workers):
    folder = tmp_path_factory.mktemp("trained")
    return harness.train(MODEL, imported(folder, "first", LOG), folder / "weights", set={"rounds": 3}).folder


def scoring(weights, data):
    return "evaluate", "--models", f"{MODEL},random", "--weights", f"xgboost={weights}", "--data", data


def test_the_tail_of_a_trained_log_is_refused_under_another_name(weights, tmp_path):
    tail = imported(tmp_path, "second", LOG[-20:])
    refusal = tunebench(*scoring(weights, tail), status=2).stderr
    assert f"{MODEL} (1 of 1 tasks)" in refusal and "--allow-seen" in refusal
    suite = {"targets": [{"replay": "second"}], "models": {"name": MODEL, "weights": str(weights)}, "budget": 4}
    done = tunebench("run", write(tmp_path / "s.yaml", json.dumps(suite)), "--out", tmp_path / "run", status=2)
    assert "trained on the records of 1 task(s)" in done.stderr


def test_all_models_are_scored_on_the_unseen_tasks_unless_seen_ones_are_allowed(weights, tmp_path):
    other_times = [logs.ansor(n * 1e-3, size=64, lengths=(n, 1, 1, 1)) for n in (1, 2, 4)]
    data = imported(tmp_path, "second", LOG[-20:] + other_times)
    found = json.loads(tunebench(*scoring(weights, data), "--json").stdout)
    assert (found["tasks"], found["programs"], found["left_out_tasks"]) == (1, 3, 1)
    counts = [[model[key] for key in ("seen_tasks", "left_out_tasks", "seen_shapes")] for model in found["models"]]
    assert counts == [[0, 1, 1], [0, 0, 0]]
    printed = tunebench(*scoring(weights, data), "--allow-seen").stdout
    assert "ok, on seen tasks" in printed and "23 valid programs of 2 tasks" in printed


def test_a_split_refuses_copies_of_one_log_on_both_sides(tmp_path):
    copies = [imported(tmp_path, device, LOG) for device in ("first", "second")]
    with pytest.raises(InputError, match="name only one copy"):
        harness.evaluate(MODEL, copies, split="by-target")


def test_a_copy_of_a_data_set_is_no_second_timing(tmp_path):
    data = imported(tmp_path, "first", LOG)
    both = read_data([data, shutil.copytree(data, tmp_path / "copy")])
    assert all(np.isnan(records.repeated_seconds).all() for records in both)


def test_a_split_within_tasks_refuses_the_log_of_a_search(tmp_path):
    with pytest.raises(InputError, match=r"near copies .* use --split by-task"):
        harness.train(MODEL, imported(tmp_path, "first", LOG), tmp_path / "weights", split="within-task")


def test_a_split_within_collected_tasks_keeps_near_copies_together():
    train, test = split_data(read_data([Path("shipped/second/test")]), Split("within-task"), 0)
    trained = {records.name: records.vectors for records in train}
    assert sum(map(len, test)) > 66
    for records in test:
        for vector in records.vectors:
            knobs = records.task.sketches[vector[0]].knobs
            for other in trained[records.name][trained[records.name][:, 0] == vector[0]]:
                assert sum((vector[1:][knob.columns] != other[1:][knob.columns]).any() for knob in knobs) > 1


@pytest.mark.parametrize("card_format", [1, 2])
def test_weights_of_a_split_within_tasks_are_scored_on_its_test_side_alone(tmp_path, card_format):
    data, folder = SAMPLES / "data-format-1/train", tmp_path / "weights"
    harness.train(MODEL, data, folder, split="within-task", set={"rounds": 3})
    if card_format == 1:
        card = json.loads((SAMPLES / "trained-format-1/training.json").read_text())
        card |= {"model": "xgboost", "settings": {"view": "knobs"}, "split": "within-task", "seed": 0}
        write(folder / "training.json", json.dumps(card | {"data_digest": data_digest(read_data([data]))}))
    (found,) = harness.evaluate(MODEL, data, weights={"xgboost": folder}, split="within-task").models
    assert (found.status, found.seen_tasks) == ("ok", 0)
    with pytest.raises(InputError, match="overlaps the training data"):
        harness.evaluate(MODEL, data, weights={"xgboost": folder}, split="within-task", seed=1)
