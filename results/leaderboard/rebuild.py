"""Brings what `rank` ships up to date, and prints the leaderboard: python -m results.leaderboard.rebuild

Only stale models search again, unless `--all` is given, as it must be after a change to the search. `--views` also
makes the shipped views again, after a change to one of them.
"""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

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
from results.markdown import markdown, with_interval

PICTURE = Path(__file__).parents[2] / "docs/figures/rank.svg"


def built_in_models() -> list[InspectedModel]:
    return [inspect_model(Resolver(unnamed_weights="shipped"), None, name, {}, None) for name in BUILT_IN]


def views_to_ship() -> list[Entry]:
    """`statements` comes first, since the cache gains the others with it."""
    views = [own for own in VIEWS.entries() if own.origin == "built-in" and issubclass(VIEWS.load(own), ScheduleView)]
    return sorted(views, key=lambda own: own.name != "statements")


def common_training_data(models: Sequence[InspectedModel]) -> list[str]:
    return sorted(set.intersection(*(set(model.card.data) for model in models if model.card)))


@cache
def standings() -> Ranked:
    board = Leaderboard.read()
    return ranked(board, read_tables(), {label: own.picks for label, own in board.models.items()})


def table() -> str:
    rows = [
        [f"`{own.model}`", str(own.rank), with_interval(own.score, own.low, own.high)] for own in standings().ranking
    ]
    return markdown([["Model", "Rank", "Times fewer trials than random picks"], *rows])


def _ship_views(tables: Sequence[TaskRecords], views: Sequence[Entry], workers: ForkServer) -> None:
    FOLDER.mkdir(exist_ok=True)
    with Pool(this_machine().cores, lambda: Worker(workers)) as pool:
        executor = CachingExecutor(PoolExecutor(pool, Clock()), Clock())
        for view in views:
            complain(f"Making the view {view.name}")
            preload_scheduling((table.task for table in tables), workers)
            ship_view(view, {table.task.key: table.programs(executor).view(view.name) for table in tables})


def main(flags: list[str]) -> None:
    if unknown := set(flags) - {"--all", "--views"}:
        sys.exit(f"{min(unknown)} is neither --all nor --views")
    tables, models, old = read_tables(), built_in_models(), Leaderboard.read() if FILE.exists() else None
    board = Leaderboard(
        tables=data_digest(tables), protocol=Protocol(), training_data=common_training_data(models), models={}
    )
    has_new_tables = old is None or old.tables != board.tables
    if old and old.protocol == board.protocol and not (has_new_tables or flags):
        board.models = {label: own for label, own in old.models.items() if label in BUILT_IN}
    with fork_server() as workers:
        is_stale = has_new_tables or "--views" in flags
        _ship_views(tables, [view for view in views_to_ship() if is_stale or not is_shipped(view)], workers)
        for model in models:
            identity, stored = Identity.of(model, tables), board.models.get(model.label)
            if not (stored and stored.identity.matches(identity)):
                picks = replay_tables(model, tables, board.protocol, workers, complain)
                board.models[model.label] = Searches(identity=identity, picks=picks)
            board.write()
    PICTURE.write_bytes(standings_chart(standings()).render("svg"))
    print(table())


if __name__ == "__main__":
    main(sys.argv[1:])
