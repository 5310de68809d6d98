"""Ranks some models, after training them if that is asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cost_models.registry import Entry
from cost_models.resolve import Resolver
from cost_models.tracks import Track
from harness.analysis.decisions import contrast
from harness.analysis.standings import Offers, Picks, against_first, chance_costs, standings, table_costs
from harness.datasets.catalogue import operator_shapes
from harness.datasets.reading import TaskRecords, data_digest
from harness.errors import InputError
from harness.jobs.offline.choices import choose
from harness.jobs.offline.model import Limits
from harness.jobs.offline.selection import Selection
from harness.jobs.offline.training import outcome_of, require_trainable, train
from harness.jobs.offline.variants import Variant
from harness.jobs.rank.fairness import seen_shapes, used_other_data
from harness.jobs.rank.replaying import Replayed, replay
from harness.jobs.rank.stored import Leaderboard, Searches
from harness.jobs.rank.tables import read_tables
from harness.report.picks import TaskScores, file_stems
from harness.report.standings import Board, Row, TableResult
from harness.scoring.inspection import InspectedModel
from harness.system.workers import ForkServer


@dataclass(frozen=True)
class Entrant:
    """What is known only of a model that was just run."""

    replayed: Replayed
    seen_shapes: int
    other_data: bool


def usual_folder(names: Sequence[str]) -> Path:
    return Path("results", "ranks", *file_stems([" ".join(names)]))


def trained(
    variants: Sequence[Variant],
    paths: Sequence[Path],
    out: Path,
    plugins: Sequence[Entry],
    limits: Limits,
    workers: ForkServer,
    say: Callable[[str], None],
) -> list[Variant]:
    """Each with its new weights. Beside a model that can be trained, one that cannot is ranked as it is."""
    models = choose(variants, Resolver(plugins, unnamed_weights="none"), workers)
    if not any(model.can_train for model in models):
        require_trainable(models[0])
    found = []
    for variant, model in zip(variants, models, strict=True):
        if model.can_train:
            folder, card = train(variant, paths, out, plugins, None, Selection(), 0, workers, say, True, limits=limits)
            say(f"{outcome_of(model.label, card)}\nWeights: {folder}")
            variant = replace(variant, weights=str(folder))
        found.append(variant)
    return found


def _shapes(tables: Sequence[TaskRecords]) -> list[str]:
    return [operator_shapes(table.task) for table in tables]


def _labelled(
    variants: Sequence[Variant], chosen: Sequence[InspectedModel], stored: Leaderboard, say: Callable[[str], None]
) -> dict[str, InspectedModel]:
    models = {}
    for variant, model in zip(variants, chosen, strict=True):
        if model.needs_training and model.can_train and not variant.weights:
            say(f"{model.label} starts without weights; --train would give it the records that the others had")
        is_as_shipped = model.label == model.resolved.entry.name and not (variant.settings or variant.weights)
        models[f"{model.label} (yours)" if model.label in stored.models and not is_as_shipped else model.label] = model
    return models


def rank(
    variants: Sequence[Variant],
    track: Track,
    plugins: Sequence[Entry],
    limits: Limits,
    workers: ForkServer,
    say: Callable[[str], None],
) -> tuple[Board, dict[str, list[TaskScores]]]:
    """The track's board, and each model's scores with its worst table first."""
    stored = Leaderboard.read(track)
    chosen = choose(variants, Resolver(plugins, unnamed_weights="shipped", track=track, job="search"), workers)
    models, tables = _labelled(variants, chosen, stored, say), read_tables(track)
    if stored.tables != data_digest(tables):
        raise InputError(f"the tables of {track} are not those that ranked the built-in models; install again")
    seen = {label: seen_shapes(model, track, tables) for label, model in models.items()}
    entrants, searches = {}, dict(stored.models)
    for label, model in models.items():
        replayed = replay([model], track, tables, stored.protocol, workers, say, limits.call)
        entrants[label] = Entrant(replayed, seen[label], used_other_data(model, track))
        # A built-in model keeps its stored searches, which have all of its trainings.
        searches.setdefault(label, Searches.of(replayed, [model]))
    board = board_of(stored.model_copy(update={"models": searches}), tables, entrants)
    picks = {label: searches[label].picks for label in models}
    board.comparisons = against_first(stored.protocol.seconds(tables), _shapes(tables), picks, stored.protocol.trials)
    places = {(table.device.name, table.task.key): place for place, table in enumerate(tables)}

    def worst_first(label: str) -> list[TaskScores]:
        order = [places[result.device, result.key] for result in board.row(label).by_task]
        return [
            TaskScores(tables[at].task.name, entrants[label].replayed.scores[at], tables[at].seconds) for at in order
        ]

    return board, {label: worst_first(label) for label in models}


def _by_task(
    tables: Sequence[TaskRecords],
    offers: Offers,
    chance: np.ndarray,
    picks: Picks,
    entrant: Entrant | None,
    budget: int,
) -> list[TableResult]:
    results = []
    for place, cost in enumerate(table_costs(offers, picks, budget).mean(axis=0)):
        table = tables[place]
        searches = [(times[place], rows[place]) for times, rows in zip(offers, picks, strict=True)]
        ended = np.median([seconds[list(rows)].min(initial=np.inf) / seconds.min() for seconds, rows in searches])
        found = entrant and contrast(table.task, table.vectors, entrant.replayed.scores[place], table.seconds)
        results.append(
            TableResult(
                task=table.task.name,
                key=table.task.key,
                device=table.device.name,
                score=np.exp(chance[place] - cost),
                trials=np.exp(cost),
                slowdown=ended - 1 if np.isfinite(ended) else None,
                **dict(found or {}),
            )
        )
    return sorted(results, key=lambda result: result.score)


def board_of(stored: Leaderboard, tables: Sequence[TaskRecords], entrants: Mapping[str, Entrant]) -> Board:
    offers, budget = stored.protocol.seconds(tables), stored.protocol.trials
    chance = chance_costs(offers, budget).mean(axis=0)
    picks = {label: searches.picks for label, searches in stored.models.items()}
    unranked = [label for label, entrant in entrants.items() if entrant.seen_shapes]
    found, resolved = standings(offers, _shapes(tables), picks, budget, unranked)
    rows = []
    for standing in found:
        searches, entrant = stored.models[standing.model], entrants.get(standing.model)
        rows.append(
            Row(
                **vars(standing),
                scoring_ms=1e3 * searches.scoring_seconds,
                trainings=searches.trainings,
                training_seconds=searches.training_seconds,
                by_task=_by_task(tables, offers, chance, searches.picks, entrant, budget),
                seen_shapes=entrant.seen_shapes if entrant else 0,
                other_data=bool(entrant and entrant.other_data),
                scores_after_search=bool(entrant and entrant.replayed.scores_after_search),
            )
        )
    return Board(
        track=stored.track,
        version=stored.version,
        models=list(entrants),
        ranking=rows,
        resolved=resolved,
        tables=len(tables),
        programs=sum(map(len, tables)),
        devices=sorted({table.device.name for table in tables}),
        trials=budget,
        seeds=stored.protocol.seeds,
        training_data=stored.training_data,
        machine=stored.machine,
    )
