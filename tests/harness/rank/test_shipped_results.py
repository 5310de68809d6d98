"""What `rank` ships is what today's code gives. If not, run `python -m results.studies.leaderboard`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from cost_models import Space
from cost_models.models import BUILT_IN
from cost_models.programs.batch import Executor
from cost_models.tracks import TRACKS
from harness.datasets.reading import data_digest, track_of
from harness.datasets.seen import TrainingData
from harness.datasets.shards import RANDOM
from harness.jobs.rank.replaying import Protocol, replay
from harness.jobs.rank.stored import Identity, Leaderboard
from harness.jobs.rank.table_views import TableViews, is_shipped
from harness.jobs.rank.tables import SHIPPED_TRACKS, read_tables
from results.studies import leaderboard, second_tables, summaries
from results.studies.trainings import trainings_of
from tests.support import logs


@pytest.fixture(scope="module", params=[*SHIPPED_TRACKS, pytest.param("gpu", marks=logs.needs_public_logs)])
def track(request):
    return request.param


@pytest.fixture(scope="module")
def tables(track):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNEBENCH_MIRROR", str(logs.PUBLIC))
        return read_tables(track)


@pytest.fixture(scope="module")
def board(track):
    return Leaderboard.read(track)


@pytest.fixture(scope="module")
def models(track):
    return {name: trainings_of(name, track)[0] for name in BUILT_IN}


@pytest.mark.parametrize("name", TRACKS)
def test_they_are_of_this_protocol_and_of_every_models_weights_and_settings(name):
    """It needs no tables, and so no download."""
    board, models = Leaderboard.read(name), [trainings_of(model, name)[0] for model in BUILT_IN]
    assert (board.protocol, board.version) == (Protocol(), leaderboard.VERSIONS[name])
    assert board.training_data == leaderboard.training_data(models)
    stored = {label: (known.identity.weights, known.identity.settings) for label, known in board.models.items()}
    assert stored == {model.label: (model.weights_digest(), model.settings_digest()) for model in models}


def test_they_are_of_these_tables_and_todays_features(track, board, tables, models):
    assert board.tables == data_digest(tables)
    identities = {name: Identity.of(model, track, tables) for name, model in models.items()}
    assert not [name for name, identity in identities.items() if not identity.matches(board.models[name].identity)]


def test_the_published_board_is_the_one_that_ships(track, board, tables):
    fresh, published = summaries.summary(board, tables).ranking, summaries.standings(track).ranking
    assert [vars(row) | {"by_task": 0} for row in published] == [
        pytest.approx(vars(row) | {"by_task": 0}) for row in fresh
    ]


def test_other_weights_settings_or_scores_are_found_stale():
    identity = Leaderboard.read("tvm-cpu").models["tlp"].identity
    changes = [{"weights": "other"}, {"settings": "other"}, {"scores": [*identity.scores[1:], 0]}, {"scores": []}]
    assert not any(identity.matches(identity.model_copy(update=change)) for change in changes)


def test_they_are_of_todays_search(track, board, tables, models, workers):
    found = replay([models["random"]], track, tables, replace(board.protocol, seeds=1), workers, print)
    assert found.picks == board.models["random"].picks[:1], "the search has changed: rebuild with --all"


def test_the_seeds_are_offered_all_of_a_table_and_its_order_tells_nothing(board, tables):
    for table, *offers in zip(tables, *(board.protocol.offered(tables, seed) for seed in range(6)), strict=True):
        programs = [set(map(tuple, offer.vectors)) for offer in offers]
        assert list(map(len, programs)) == [100] * 6 and set.union(*programs) == set(map(tuple, table.vectors))
    trends = [stats.kendalltau(np.arange(len(table)), table.seconds).statistic for table in tables]
    assert abs(np.mean(trends)) < 0.1


def test_the_tables_are_held_out_and_of_the_track(track, tables, models):
    assert track_of(tables) == track and all(table.held_out for table in tables)
    for training in (TrainingData.on_card(model.card) for model in models.values() if model.card):
        assert not any(training.has_shapes_of(table.task) or training.has_seen(table) for table in tables)
    if track != "gpu":
        assert {table.proposers for table in tables} == {frozenset([RANDOM])}
        assert {Space(t.task, t.device).contains(t.programs()).all() for t in tables} == {track == "tvm-cpu"}


@pytest.mark.parametrize("name", SHIPPED_TRACKS)
def test_the_shipped_views_are_what_tvm_gives(name):
    track, tables = name, read_tables(name)
    for view in leaderboard.views_to_ship(track):
        assert is_shipped(track, view)
        for table in tables:
            few = table.take(np.array([len(table) - 1, np.argmin(table.vectors[:, 0])]))
            executors = TableViews(track, [table], Executor()), Executor()
            shipped, fresh = (few.programs(executor).view(view.name) for executor in executors)
            assert shipped.counts.tolist() == fresh.counts.tolist(), "rebuild with --views"
            np.testing.assert_allclose(shipped.values, fresh.values, rtol=1e-5, err_msg="rebuild with --views")


def test_a_table_that_does_not_ship_has_its_views_computed():
    few = second_tables.unseen_tables()[0].take(np.arange(2))
    found, fresh = (
        few.programs(views).view("loops") for views in (TableViews("tvm-cpu", [few], Executor()), Executor())
    )
    assert found.counts.all()
    np.testing.assert_allclose(found.values, fresh.values, rtol=1e-5)


def test_the_second_tables_are_of_other_shapes_and_were_searched_with_the_shipped_weights():
    first, second = summaries.standings("tvm-cpu"), summaries.standings(second_tables.NAME)
    assert second.tables == len(second_tables.unseen_tables()) >= 24
    assert {row.model: (row.trainings, row.training_seconds) for row in second.ranking} == {
        row.model: (row.trainings, row.training_seconds) for row in first.ranking
    }
