"""Brings what `rank` ships up to date: python -m results.studies.leaderboard [TRACK ...] [--work WORK] [--all]"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.stats import kendalltau

from cost_models import ScheduleView
from cost_models.models import BUILT_IN
from cost_models.registry import Entry
from cost_models.tracks import TRACKS, Track, track_named
from cost_models.views import VIEWS
from harness.datasets.reading import TaskRecords, data_digest
from harness.errors import complain
from harness.jobs.rank.replaying import Protocol, replay
from harness.jobs.rank.stored import Identity, Leaderboard, Searches, board_file
from harness.jobs.rank.table_views import is_shipped, ship_view
from harness.jobs.rank.tables import SHIPPED_TRACKS, read_tables
from harness.measure.clock import Clock
from harness.report.standings import Board, rank_text
from harness.scoring.executor import PoolExecutor, preload_scheduling
from harness.scoring.inspection import InspectedModel
from harness.scoring.view_cache import CachingExecutor
from harness.system.machine import this_machine
from harness.system.workers import ForkServer, Pool, Worker, fork_server
from results.studies import second_tables
from results.studies.dense_tables import noise_of
from results.studies.markdown import Rows, with_interval
from results.studies.summaries import standings, write_summary
from results.studies.trainings import trainings_of

VERSIONS: dict[Track, int] = {"tvm-cpu": 1, "tunebench-cpu": 1, "gpu": 1}
"""Raise one in the release that changes its tables, its protocol or its training data."""


def views_to_ship(track: Track) -> list[Entry]:
    """`statements` comes first, since the cache gains the others with it."""
    built_in = [view for view in VIEWS.entries() if view.origin == "built-in" and track in SHIPPED_TRACKS]
    views = [view for view in built_in if issubclass(VIEWS.load(view), ScheduleView)]
    return sorted(views, key=lambda view: view.name != "statements")


def training_data(models: Sequence[InspectedModel]) -> list[str]:
    return sorted({name for model in models if model.card for name in model.card.data})


def _ranking(board: Board) -> Rows:
    yield ["Model", "Rank", "Score", "Regret after 1", "After 10", "Scoring, ms", "Trainings", "Training, s"]
    for row in board.ranking:
        regrets = [f"{regret:.0%}" for regret in (row.regret_1, row.regret_10)]
        training = [str(row.trainings), f"{row.training_seconds:.0f}"] if row.training_seconds else ["", ""]
        score = with_interval(row.score, row.low, row.high)
        yield [f"`{row.model}`", rank_text(row), score, *regrets, f"{row.scoring_ms:.2g}", *training]


def _boards() -> Rows:
    yield ["Track", "Version", "Tables", "Programs", "Pairs resolved", "Training data", "Scoring timed on"]
    for board in map(standings, TRACKS):
        sizes = [str(board.version), str(board.tables), f"{board.programs:,}", f"{board.resolved:.0%}"]
        yield [f"`{board.track}`", *sizes, ", ".join(f"`{name}`" for name in board.training_data), board.machine]


def _hardness() -> Rows:
    def spread(values: Sequence[float], form: str) -> str:
        return f"{np.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"

    yield ["Track", "Tenth over fastest", "Median over fastest", "Noise"]
    for track in SHIPPED_TRACKS:
        data = read_tables(track)
        times = [np.sort(table.seconds / table.seconds.min()) for table in data]
        ratios = [spread([each[9] for each in times], ".2f"), spread(list(map(np.median, times)), ".1f")]
        noise = [noise_of(table) for table in data if np.isfinite(table.repeated_seconds).any()]
        yield [f"`{track}`", *ratios, spread(noise, ".1%")]


def _second_ranking() -> Rows:
    yield ["Model", "Score on the board", "On the second tables"]
    for first in standings(TRACKS[0]).ranking:
        second = standings(second_tables.NAME).row(first.model)
        yield [f"`{first.model}`", f"{first.score:.2f}", with_interval(second.score, second.low, second.high)]


def _agreement() -> Rows:
    first, second = standings(TRACKS[0]), standings(second_tables.NAME)
    yield ["Models", "Count", "Kendall's tau"]
    for title, rows in (("All", first.ranking), ("With weights", [row for row in first.ranking if row.trainings])):
        tau = kendalltau([row.score for row in rows], [second.row(row.model).score for row in rows]).statistic
        yield [title, str(len(rows)), f"{tau:.2f}"]


def tables() -> dict[str, Rows]:
    rankings = {track.replace("-", "_"): _ranking(standings(track)) for track in TRACKS}
    second = {"second_ranking": _second_ranking(), "agreement": _agreement()}
    return {"boards": _boards(), "hardness": _hardness()} | rankings | second


def _ship_views(track: Track, data: Sequence[TaskRecords], views: Sequence[Entry], workers: ForkServer) -> None:
    with Pool(this_machine().cores, lambda: Worker(workers)) as pool:
        executor = CachingExecutor(PoolExecutor(pool, Clock()), Clock())
        for view in views:
            complain(f"Making the view {view.name}")
            preload_scheduling((table.task for table in data), workers)
            ship_view(track, view, {table.name: table.programs(executor).view(view.name) for table in data})


def _update(track: Track, work: Path | None, every_model: bool, views: bool, workers: ForkServer) -> None:
    data, models = read_tables(track), {name: trainings_of(name, track, work) for name in BUILT_IN}
    board_file(track).parent.mkdir(parents=True, exist_ok=True)
    old = Leaderboard.read(track) if board_file(track).exists() else None
    board = Leaderboard(
        track=track,
        version=VERSIONS[track],
        tables=data_digest(data),
        protocol=Protocol(),
        training_data=training_data([trainings[0] for trainings in models.values()]),
        machine=this_machine().cpu,
        models={},
    )
    has_stale_views = views or old is None or old.tables != board.tables
    if old and old.protocol == board.protocol and not (has_stale_views or every_model):
        board.models = {label: searches for label, searches in old.models.items() if label in BUILT_IN}
        board.machine = old.machine
    stale = [view for view in views_to_ship(track) if has_stale_views or not is_shipped(track, view)]
    _ship_views(track, data, stale, workers)
    for name, trainings in models.items():
        identity, stored = Identity.of(trainings[0], track, data), board.models.get(name)
        is_current = stored and stored.identity and stored.identity.matches(identity)
        if not (stored and is_current and len(trainings) <= max(stored.trainings, 1)):
            board.models[name] = Searches.of(
                replay(trainings, track, data, board.protocol, workers, complain), trainings
            )
            board.models[name].identity = identity
            if (cpu := this_machine().cpu) not in board.machine:
                board.machine += f" or {cpu}"
        board.write()
    write_summary(track, board, data)


def main(
    tracks: Annotated[list[str] | None, typer.Argument()] = None,
    work: Annotated[Path | None, typer.Option(help="Has further trainings, from the study `trainings`.")] = None,
    every_model: Annotated[bool, typer.Option("--all", help="Needed after a change to the search.")] = False,
    views: Annotated[bool, typer.Option("--views", help="Needed after a change to a shipped view.")] = False,
) -> None:
    """Replays the models whose stored searches are stale."""
    with fork_server() as workers:
        for track in map(track_named, tracks or TRACKS):
            _update(track, work, every_model, views, workers)


if __name__ == "__main__":
    typer.run(main)
