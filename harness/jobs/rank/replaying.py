"""One model's searches of the dense tables. Every table gets the same trials, so that each counts alike."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from cost_models import Context, ScheduleView
from cost_models.views import VIEWS
from harness.datasets.reading import TaskRecords, named_data, read_data
from harness.errors import InputError, ModelFailure
from harness.jobs.offline.model import OfflineModel, run_offline
from harness.jobs.rank.table_views import TableViews, is_shipped
from harness.measure.clock import Clock
from harness.measure.replay import Recording
from harness.measure.supervisor import Emit, JobFailure, supervise
from harness.scoring.executor import PoolExecutor, preload_scheduling
from harness.scoring.inspection import InspectedModel
from harness.scoring.planning import damage_to_weights, skip_reason
from harness.scoring.watched import WatchedModel
from harness.search.recorded import RecordedSearch, RecordedSpace
from harness.suite import Budget, SearchSpec, Suite
from harness.system.machine import this_machine
from harness.system.progress import Progress
from harness.system.workers import ForkServer, Pool, Worker, WorkerFailure

TABLES = "shipped/dense"


@dataclass(frozen=True)
class Protocol:
    """How every model searches."""

    seeds: int = 6
    rounds: int = 6
    trials_per_round: int = 8
    candidates_per_trial: int = 40
    exploration: float = 0.05

    @property
    def trials(self) -> int:
        """For one table."""
        return self.rounds * self.trials_per_round


def read_tables() -> list[TaskRecords]:
    # A folder of the user's with the same name must not stand in for them.
    return read_data([named_data(Path(TABLES)) or Path(TABLES)])


def _search(
    emit: Emit[None],
    planned: InspectedModel,
    tables: Sequence[TaskRecords],
    protocol: Protocol,
    seed: int,
    workers: ForkServer,
) -> list[list[int]]:
    """The rows that it measured of each table. As in a cell, one model serves all tasks."""
    size, clock = protocol.trials_per_round, Clock()
    spec = SearchSpec(
        trials_per_round=size, candidates_per_trial=protocol.candidates_per_trial, exploration=protocol.exploration
    )
    limits = Suite.model_construct(models=[], budget=Budget(trials=protocol.trials * len(tables)))
    recordings = [Recording(own.vectors, own.seconds, own.costs) for own in tables]
    searches = [
        RecordedSearch(RecordedSpace(own.task, own.device, recording), spec, np.random.default_rng([seed, i]), float)
        for i, (own, recording) in enumerate(zip(tables, recordings, strict=True))
    ]
    picks: list[list[int]] = [[] for _ in tables]
    declined: set[int] = set()
    with Pool(1, lambda: Worker(workers)) as pool:
        views = TableViews(tables, PoolExecutor(pool, clock))
        model = WatchedModel(planned, Context(seed, tables[0].device, 1), limits, views, clock, emit)

        def score(table: TaskRecords, vectors: np.ndarray) -> np.ndarray:
            return model.predict(model.programs(table.task, vectors))

        # The order changes with the seed, because a model that learns does worst on the first tables.
        for _, index in product(range(protocol.rounds), np.random.default_rng(seed).permutation(len(tables)).tolist()):
            if index in declined:
                continue
            table, proposal = tables[index], searches[index].propose(size, partial(score, tables[index]), bool)
            vectors, scores = proposal.vectors[:size], proposal.scores[:size]
            programs, chosen = model.programs(table.task, vectors), np.flatnonzero(~np.isnan(scores))
            if picks[index] and len(chosen) and not model.should_measure(programs[chosen], scores[chosen]):
                declined.add(index)
                continue
            rows = [recordings[index].rows[vector.tobytes()] for vector in vectors]
            picks[index] += rows
            searches[index].record(vectors, vectors, table.seconds[rows])
            model.update(programs, table.seconds[rows])
    return picks


def _cache_views(tables: Sequence[TaskRecords], names: Sequence[str], offline: OfflineModel) -> None:
    for _ in offline.batches(tables, "features", names):
        pass


def _prepare_views(
    model: InspectedModel, tables: Sequence[TaskRecords], workers: ForkServer, say: Callable[[str], None]
) -> None:
    """On all cores and once, where each seed would otherwise make its own."""
    if not (costly := [view for view in model.views if VIEWS.load(view).is_costly and not is_shipped(view)]):
        return
    preload_scheduling((table.task for table in tables), workers)
    cached = [view.name for view in costly if issubclass(VIEWS.load(view), ScheduleView)]
    if others := [view.name for view in costly if view.name not in cached]:
        say(f"warning: the view {others[0]} cannot be cached, so this takes an hour or more; a ScheduleView can be")
    if cached:
        run_offline(partial(_cache_views, tables, cached), model, tables[0].device, 0, workers)


def replay_tables(
    model: InspectedModel,
    tables: Sequence[TaskRecords],
    protocol: Protocol,
    workers: ForkServer,
    say: Callable[[str], None],
) -> list[list[list[int]]]:
    """For each seed and table, the rows that were measured. The seeds run side by side, each on one thread."""

    def search_under(seed: int) -> list[list[int]]:
        return supervise(workers, _search, model, tables, protocol, seed, workers, on_event=lambda _: None)

    threads = ThreadPoolExecutor(this_machine().cores)
    try:
        tasks = [table.task for table in tables]
        if (
            obstacle := damage_to_weights(model, tables[0].device, workers)
            or skip_reason(model, tasks, TABLES, workers)[0]
        ):
            raise InputError(f"{model.label} cannot be ranked: {obstacle}")
        _prepare_views(model, tables, workers, say)
        searches = [threads.submit(search_under, seed) for seed in range(protocol.seeds)]
        with Progress() as shown:
            shown.update(f"{model.label}: replaying {len(tables)} tables under {protocol.seeds} seeds", is_first=True)
            for done, search in enumerate(as_completed(searches), 1):
                search.result()
                shown.update(f"{model.label}: {done}/{protocol.seeds} seeds")
        return [search.result() for search in searches]
    except (JobFailure, WorkerFailure) as failure:
        raise ModelFailure(f"ranking {model.label} failed: {failure}") from None
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
