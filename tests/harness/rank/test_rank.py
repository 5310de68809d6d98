import json
import re
import shutil
import statistics

import pytest

import harness
from cost_models.features.footprints import roofline_cycles
from cost_models.models import BUILT_IN, MODELS, shipped_weights
from harness.datasets.catalogue import operator_shapes
from harness.datasets.seen import marks_of
from harness.jobs.rank.stored import Leaderboard
from harness.jobs.rank.tables import read_tables
from harness.store.weights import packed, read_card, write_card
from results.studies.summaries import standings
from tests.support import logs
from tests.support.commands import tunebench, write
from tests.support.manual import example_files

FIRST = ("--track", "tvm-cpu")
NOISE = """
import numpy as np
from cost_models import CostModel, register
@register("noise")
class Noise(CostModel):
    def predict(self, programs): return np.random.default_rng(abs(programs.vectors.sum())).random(len(programs))
"""
SIGNED = """
from pydantic import BaseModel
from cost_models import CostModel, register
from cost_models.features.footprints import roofline_cycles
@register("signed")
class Signed(CostModel):
    class Settings(BaseModel):
        sign: int = 1
    def predict(self, programs): return -self.settings.sign * roofline_cycles(programs.tiles, programs.device)
"""


def test_noise_is_placed_with_random(tmp_path):
    done = tunebench("rank", "noise", "--plugin", write(tmp_path / "noise.py", NOISE), "--json", cwd=tmp_path)
    found = json.loads(done.stdout)
    assert (found["format"], found["mode"], found["model"]) == (1, "replay", "noise")
    assert list(found["tracks"]) == ["tvm-cpu", "tunebench-cpu"]
    assert found["ranking"] == found["tracks"]["tvm-cpu"]["ranking"]
    for track, board in found["tracks"].items():
        rows = {row["model"]: row for row in board["ranking"]}
        noise, scores = rows["noise"], [row["score"] for row in rows.values()]
        assert rows.keys() == {*BUILT_IN, "noise"} and scores == sorted(scores, reverse=True)
        assert noise["low"] < 1 < noise["high"] < rows["footprint"]["low"] and not noise["beats_random"]
        assert 1 < noise["rank"] <= list(rows).index("noise") + 1 <= noise["worst_rank"] == len(rows)
        assert all(
            row["score"] > max(noise["score"], rows["random"]["score"]) for row in rows.values() if row["trainings"]
        )
        assert noise["scoring_ms"] < rows["xgboost"]["scoring_ms"] and noise["regret_1"] > noise["regret_10"] > 0
        assert len(noise["by_task"]) == board["tables"] == len(read_tables(track))
    for picture in ("rank.svg", "tunebench-cpu/rank.svg"):
        assert "<svg" in (tmp_path / "results/ranks/noise" / picture).read_text()


@logs.needs_public_logs
def test_the_gpus_board_is_made_from_the_public_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNEBENCH_MIRROR", str(logs.PUBLIC))
    found = harness.rank("analytical", track="GPU", out=tmp_path)
    assert list(found.tracks) == ["gpu"] and found.devices == ["k80", "mi50", "v100"]
    assert found.row("analytical").score == pytest.approx(standings("gpu").row("analytical").score)
    assert all(result.first_pick for result in found.row("analytical").by_task)


def test_a_model_is_trained_first_if_asked_and_its_weights_are_kept(tmp_path):
    model = (
        "tile-trees",
        "--plugin",
        example_files("guides/plugins.md", tmp_path)["tile_trees"],
        "--set",
        "frozen=true",
        *FIRST,
    )
    done = tunebench("rank", *model, "--train", "--set", "rounds=20", "--out", tmp_path / "out")
    assert re.search(r"tile-trees  <-- +[\d?-]+ +[\d.]+ +[\d.]+ to", done.stdout) and "replay" in done.stdout
    card = read_card(weights := tmp_path / "out/weights")
    assert card.data == Leaderboard.read("tvm-cpu").training_data

    write_card(weights, card.model_copy(update={"marks": packed(marks_of(read_tables("tvm-cpu")[:1])[-1:])}))
    assert "was trained on records of" in tunebench("rank", *model, "--weights", weights, status=2).stderr


def test_weights_that_saw_a_tables_shapes_get_a_score_and_no_rank(tmp_path):
    weights = shutil.copytree(shipped_weights(MODELS.find("footprint", ())), tmp_path / "weights")
    card = read_card(weights)
    write_card(weights, card.model_copy(update={"operators": [operator_shapes(read_tables("tvm-cpu")[0].task)]}))
    found = harness.rank("footprint", track="tvm-cpu", weights=weights, set={"frozen": True}, out=tmp_path)
    mine = found.row("footprint (yours)")
    assert (mine.rank, mine.worst_rank, mine.other_data) == (None, None, False) and mine.score > 1
    assert [row.rank for row in found.ranking if row != mine] == [row.rank for row in standings("tvm-cpu").ranking]


def test_weights_from_other_data_are_ranked_and_marked(tmp_path):
    weights = shipped_weights(MODELS.find("footprint", ()), "tvm-cpu")
    done = tunebench("rank", "mine=footprint", "--weights", weights, "--set", "frozen=true", "--out", tmp_path)
    assert re.findall(r"(mine\*?) +<-- +\d", done.stdout) == ["mine", "mine*"] and done.stdout.count("mine*") == 1


def test_a_changed_built_in_model_stands_beside_its_shipped_self(tmp_path):
    done = tunebench("rank", "Analytical", "--set", "gigahertz=2", *FIRST, "--out", tmp_path, "--json")
    scores = {row["model"]: row["score"] for row in json.loads(done.stdout)["ranking"]}
    assert scores["analytical (yours)"] == pytest.approx(scores["analytical"], rel=0.05)


def test_variants_share_a_board_and_each_has_its_worst_table(tmp_path):
    plugin = ("--plugin", write(tmp_path / "signed.py", SIGNED), *FIRST)
    found = json.loads(tunebench("rank", "signed", *plugin, "--sweep", "sign=-1,1", "--out", tmp_path, "--json").stdout)
    rows = {row["model"]: row for row in found["ranking"]}
    assert found["models"] == ["signed sign=-1", "signed sign=1"] and rows.keys() == {*BUILT_IN, *found["models"]}
    (pair,) = found["comparisons"]
    assert pair["verdict"] == "better"
    assert pair["gain"] == pytest.approx(rows["signed sign=1"]["score"] / rows["signed sign=-1"]["score"])
    for row in rows.values():
        scores = [table["score"] for table in row["by_task"]]
        assert scores == sorted(scores) and statistics.geometric_mean(scores) == pytest.approx(row["score"])
    worst = rows["signed sign=1"]["by_task"][0]
    (table,) = (table for table in read_tables("tvm-cpu") if table.task.key == worst["key"])
    assert worst["best"]["seconds"] == table.seconds.min() and worst["differences"]
    assert worst["first_pick"]["score"] == pytest.approx(-roofline_cycles(table.programs().tiles, table.device).min())
    assert len(list(tmp_path.glob("scores-signed-*.svg"))) == 2


def test_a_model_that_fails_is_named_and_nothing_is_written(tmp_path):
    plugin = write(tmp_path / "noise.py", NOISE.replace("return ", "return 1 / 0, "))
    done = tunebench("rank", "noise", "--plugin", plugin, "--out", tmp_path / "out", status=1)
    assert "raised in predict: ZeroDivisionError" in done.stderr and not done.stdout and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["footprnt"], "did you mean 'footprint'"),
        (["noise", "noise.py"], "a file needs --plugin"),
        (["random", "--track", "tvm"], "unknown track 'tvm'"),
        (["random", "--train"], "cannot be trained"),
        (["footprint", "--data", "shipped/dense"], "held-out records are never used for training"),
        (["footprint", "--weights", "nowhere"], "no such folder of weights"),
    ],
)
def test_bad_input_is_named(tmp_path, words, message):
    assert message in tunebench("rank", *words, cwd=tmp_path, status=2).stderr
