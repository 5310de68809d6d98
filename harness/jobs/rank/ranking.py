"""Ranks a model, after training it if that is asked for."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from cost_models.resolve import Resolver
from harness.analysis.standings import Picks, standings
from harness.datasets.reading import TaskRecords, data_digest
from harness.datasets.seen import TrainingData
from harness.errors import InputError
from harness.jobs.offline.choices import choose
from harness.jobs.offline.selection import Selection
from harness.jobs.offline.training import train
from harness.jobs.rank.replaying import TABLES, read_tables, replay_tables
from harness.jobs.rank.stored import Leaderboard
from harness.plugin_loading import find_plugins
from harness.report.standings import Ranked
from harness.scoring.inspection import InspectedModel
from harness.system.workers import fork_server


def usual_folder(name: str) -> Path:
    return Path("results", "ranks", re.sub(r"[^\w-]+", "-", name.lower()).strip("-") or "model")


def _seen_shapes(model: InspectedModel, tables: Sequence[TaskRecords]) -> int:
    if model.card is None:
        return 0
    training = TrainingData.on_card(model.card)
    if any(map(training.has_seen, tables)):
        raise InputError(f"{model.label} was trained on records of {TABLES}, so they cannot rank it; use other weights")
    return sum(training.has_shapes_of(table.task) for table in tables)


def rank(
    name: str,
    plugins: Sequence[Path],
    settings: Mapping[str, Any],
    weights: str | None,
    data: Sequence[Path] | None,
    out: Path,
    say: Callable[[str], None],
) -> Ranked:
    """With `data`, the model is first trained into `out`: on those, or if there are none on what the others had."""
    board, tables = Leaderboard.read(), read_tables()
    if board.tables != data_digest(tables):
        raise InputError(f"the records of {TABLES} are not those that ranked the built-in models; install again")
    if data is not None:
        paths = data or [Path(path) for path in board.training_data]
        folder, card = train(
            name, paths, out / "weights", plugins, settings, weights, None, Selection(), 0, say, keep_variants=True
        )
        say(f"Trained on {card.records} records in {card.seconds:g} s. Weights: {folder}")
        weights = str(folder)
    with fork_server() as workers:
        resolver = Resolver(find_plugins(plugins, workers), unnamed_weights="shipped", job="search")
        (model,) = choose(
            [name], settings, {name.rpartition("=")[0] or name: weights} if weights else {}, resolver, workers
        )
        if model.needs_training and model.can_train and not weights:
            say(f"{model.label} starts without weights; --train would give it the records that the others had")
        seen = _seen_shapes(model, tables)
        picks = replay_tables(model, tables, board.protocol, workers, say)
    is_as_shipped = model.label == model.resolved.entry.name and not (settings or weights)
    label = f"{model.label} (yours)" if model.label in board.models and not is_as_shipped else model.label
    everyone = {other: searches.picks for other, searches in board.models.items()} | {label: picks}
    found = ranked(board, tables, everyone, unranked=[label] if seen else [])
    return found.model_copy(update={"model": label, "seen_shapes": seen})


def ranked(
    board: Leaderboard, tables: Sequence[TaskRecords], picks: Mapping[str, Picks], unranked: Collection[str] = ()
) -> Ranked:
    return Ranked(
        ranking=standings([table.seconds for table in tables], picks, board.protocol.trials, unranked),
        tables=len(tables),
        programs=sum(map(len, tables)),
        trials=board.protocol.trials,
        seeds=board.protocol.seeds,
    )
