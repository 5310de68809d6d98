"""Brings what `rank` ships up to date: python -m results.studies.leaderboard [--all] [--views]"""

from collections.abc import Sequence
from functools import cache
from typing import Annotated

import typer

from cost_models import ScheduleView
from cost_models.models import BUILT_IN
from cost_models.registry import Entry
from cost_models.resolve import Resolver
from cost_models.views import VIEWS
from harness.datasets.reading import TaskRecords, data_digest
from harness.errors import complain
from harness.jobs.rank.ranking import ranked
from harness.jobs.rank.replaying import Protocol, read_tables, replay_tables
from harness.jobs.rank.stored import FILE, Identity, Leaderboard, Searches
from harness.jobs.rank.table_views import FOLDER, is_shipped, ship_view
from harness.measure.clock import Clock
from harness.report.standings import Ranked, standings_chart
from harness.scoring.executor import PoolExecutor, preload_scheduling
from harness.scoring.inspection import InspectedModel, inspect_model
from harness.scoring.view_cache import CachingExecutor
from harness.system.machine import this_machine
from harness.system.workers import ForkServer, Pool, Worker, fork_server
from results.studies import DOCS
from results.studies.markdown import Rows, with_interval

PICTURE = DOCS / "figures/rank.svg"


def built_in_models() -> list[InspectedModel]:
    return [inspect_model(Resolver(unnamed_weights="shipped"), None, name, {}, None) for name in BUILT_IN]


def views_to_ship() -> list[Entry]:
    """`statements` comes first, since the cache gains the others with it."""
    built_in = [view for view in VIEWS.entries() if view.origin == "built-in"]
    views = [view for view in built_in if issubclass(VIEWS.load(view), ScheduleView)]
    return sorted(views, key=lambda view: view.name != "statements")


def common_training_data(models: Sequence[InspectedModel]) -> list[str]:
    return sorted(set.intersection(*(set(model.card.data) for model in models if model.card)))


@cache
def standings() -> Ranked:
    board = Leaderboard.read()
    return ranked(board, read_tables(), {label: searches.picks for label, searches in board.models.items()})


def _ranking() -> Rows:
    yield ["Model", "Rank", "Times fewer trials than random picks"]
    for row in standings().ranking:
        yield [f"`{row.model}`", str(row.rank), with_interval(row.score, row.low, row.high)]


def tables() -> dict[str, Rows]:
    return {"ranking": _ranking()}


def _ship_views(data: Sequence[TaskRecords], views: Sequence[Entry], workers: ForkServer) -> None:
    FOLDER.mkdir(exist_ok=True)
    with Pool(this_machine().cores, lambda: Worker(workers)) as pool:
        executor = CachingExecutor(PoolExecutor(pool, Clock()), Clock())
        for view in views:
            complain(f"Making the view {view.name}")
            preload_scheduling((table.task for table in data), workers)
            ship_view(view, {table.task.key: table.programs(executor).view(view.name) for table in data})


def main(
    every_model: Annotated[bool, typer.Option("--all", help="Needed after a change to the search.")] = False,
    views: Annotated[bool, typer.Option("--views", help="Needed after a change to a shipped view.")] = False,
) -> None:
    """Replays the models whose stored searches are stale, and draws the leaderboard."""
    data, models = read_tables(), built_in_models()
    old = Leaderboard.read() if FILE.exists() else None
    board = Leaderboard(
        tables=data_digest(data), protocol=Protocol(), training_data=common_training_data(models), models={}
    )
    has_stale_views = views or old is None or old.tables != board.tables
    if old and old.protocol == board.protocol and not (has_stale_views or every_model):
        board.models = {label: searches for label, searches in old.models.items() if label in BUILT_IN}
    with fork_server() as workers:
        _ship_views(data, [view for view in views_to_ship() if has_stale_views or not is_shipped(view)], workers)
        for model in models:
            identity, stored = Identity.of(model, data), board.models.get(model.label)
            if not (stored and stored.identity.matches(identity)):
                picks = replay_tables(model, data, board.protocol, workers, complain)
                board.models[model.label] = Searches(identity=identity, picks=picks)
            board.write()
    PICTURE.write_bytes(standings_chart(standings()).render("svg"))


if __name__ == "__main__":
    typer.run(main)
