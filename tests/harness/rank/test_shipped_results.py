"""What `rank` ships is what today's code gives. If not, run `python -m results.studies.leaderboard`."""

from dataclasses import replace

import numpy as np
import pytest

from cost_models.models import BUILT_IN
from cost_models.programs.batch import Executor
from harness.datasets.reading import data_digest
from harness.jobs.rank.replaying import Protocol, read_tables, replay_tables
from harness.jobs.rank.stored import Identity, Leaderboard
from harness.jobs.rank.table_views import TableViews, is_shipped
from results.studies import leaderboard


@pytest.fixture(scope="module")
def tables():
    return read_tables()


@pytest.fixture(scope="module")
def board():
    return Leaderboard.read()


@pytest.fixture(scope="module")
def models():
    return {model.label: model for model in leaderboard.built_in_models()}


def test_they_are_of_these_tables_this_protocol_and_every_model(board, tables, models):
    assert (board.tables, board.protocol) == (data_digest(tables), Protocol())
    assert board.models.keys() == BUILT_IN.keys()
    assert board.training_data == leaderboard.common_training_data(list(models.values()))


def test_they_are_of_todays_weights_settings_and_features(board, tables, models):
    stale = [
        name for name, model in models.items() if not Identity.of(model, tables).matches(board.models[name].identity)
    ]
    assert not stale


def test_other_weights_settings_or_scores_are_found_stale(board):
    identity = board.models["tlp"].identity
    changes = [{"weights": "other"}, {"settings": "other"}, {"scores": [*identity.scores[1:], 0]}, {"scores": []}]
    assert not any(identity.matches(identity.model_copy(update=change)) for change in changes)


def test_they_are_of_todays_search(board, tables, models, workers):
    picks = replay_tables(models["random"], tables, replace(board.protocol, seeds=2), workers, print)
    assert picks == board.models["random"].picks[:2], "the search has changed: rebuild with --all"


@pytest.mark.parametrize("view", leaderboard.views_to_ship(), ids=lambda view: view.name)
def test_the_shipped_views_are_what_tvm_gives(view, tables):
    assert is_shipped(view)
    for table in tables:
        few = table.take(np.array([len(table) - 1, 7, np.argmin(table.vectors[:, 0])]))
        shipped, fresh = (
            few.programs(executor).view(view.name) for executor in (TableViews(tables, Executor()), Executor())
        )
        assert shipped.counts.tolist() == fresh.counts.tolist(), "rebuild with --views"
        np.testing.assert_allclose(shipped.values, fresh.values, rtol=1e-5, err_msg="rebuild with --views")
