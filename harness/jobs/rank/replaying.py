"""One model's searches of a track's tables. Every table gets the same trials, so that each counts alike."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from cost_models import Context, ScheduleView
from cost_models.programs.batch import Executor
from cost_models.tracks import Track
from cost_models.views import VIEWS
from harness.datasets.reading import TaskRecords
from harness.errors import InputError, ModelFailure
from harness.jobs.offline.model import Limits, OfflineModel, run_offline
from harness.jobs.rank.table_views import TableViews, is_shipped
from harness.measure.clock import Clock, own_seconds
from harness.measure.interface import Stop
from harness.measure.replay import Recording, ReplayMeasurer
from harness.measure.supervisor import Emit, JobFailure, supervise
from harness.scoring.executor import PoolExecutor, preload_scheduling
from harness.scoring.inspection import InspectedModel
from harness.scoring.planning import damage_to_weights, skip_reason
from harness.scoring.watched import CALL_SECONDS, WatchedModel, command_failure
from harness.search.base import Proposal, Score
from harness.search.loop import TaskLoop
from harness.search.recorded import RecordedSearch, RecordedSpace
from harness.suite import Budget, SearchSpec, Suite, Timeouts
from harness.system.machine import this_machine
from harness.system.progress import Progress
from harness.system.workers import ForkServer, Pool, Worker, WorkerFailure

_TIMED_BATCH = 96


@dataclass(frozen=True)
class Protocol:
    """How every model searches. In each round it scores all programs on offer that it has not measured."""

    seeds: int = 6
    programs: int = 100
    """What a table offers one seed. With the whole table, every seed's luck would hang on the same few programs."""
    rounds: int = 3
    trials_per_round: int = 8

    @property
    def trials(self) -> int:
        """The trials that each table gets."""
        return self.rounds * self.trials_per_round

    def offered(self, tables: Sequence[TaskRecords], seed: int) -> list[TaskRecords]:
        """The seeds start at even distances in a table, whose programs are in no order."""
        rows = [(seed * len(table) // self.seeds + np.arange(len(table))) % len(table) for table in tables]
        return [table.take(order[: self.programs]) for table, order in zip(tables, rows, strict=True)]

    def seconds(self, tables: Sequence[TaskRecords]) -> list[list[np.ndarray]]:
        """For each seed and table, the times of the programs on offer."""
        return [[part.seconds for part in self.offered(tables, seed)] for seed in range(self.seeds)]


@dataclass(frozen=True)
class Replayed:
    picks: list[list[list[int]]]
    """For each seed and table, which of the programs on offer were measured."""
    scores: list[np.ndarray]
    """The first seed's score of every program of each table."""
    scores_after_search: bool
    """A model that starts out guessing is asked once it has searched."""
    scoring_seconds: float
    """What one candidate costs on one core, with its views."""


def by_device(tables: Sequence[TaskRecords]) -> list[list[TaskRecords]]:
    """A data set is read device by device, so the tables keep their order."""
    return [list(group) for _, group in groupby(tables, lambda table: table.device.name)]


class _TableSearch(RecordedSearch):
    def propose(self, trials: int, score: Score, stop: Stop) -> Proposal:
        """Without spare candidates, so that a model is asked whether to measure just those that would be."""
        proposal = super().propose(trials, score, stop)
        return Proposal(proposal.vectors[:trials], proposal.scores[:trials])


def _scoring_seconds(model: WatchedModel, tables: Sequence[TaskRecords]) -> float:
    """On the table of median work, with no cache. A task's first batch costs more, and is left out."""
    table = sorted(tables, key=lambda table: table.task.flops)[len(tables) // 2]
    programs = table.programs(Executor())
    model.predict(programs[-2:])
    batch, started = programs[:_TIMED_BATCH], own_seconds()
    model.predict(batch)
    return (own_seconds() - started) / len(batch)


def _search(
    emit: Emit[None],
    planned: InspectedModel,
    track: Track,
    tables: Sequence[TaskRecords],
    protocol: Protocol,
    seed: int,
    seconds: float,
    workers: ForkServer,
) -> Replayed:
    """One seed on one device. As in a cell, one model serves all tasks. Only seed 0 has more than its picks."""
    size, clock = protocol.trials_per_round, Clock()
    spec = SearchSpec(trials_per_round=size, candidates_per_trial=protocol.programs, exploration=0)
    budget = Budget(trials=protocol.trials * len(tables))
    limits = Suite.model_construct(models=[], budget=budget, timeouts=Timeouts(model=seconds))
    picks: list[list[int]] = [[] for _ in tables]
    with Pool(1, lambda: Worker(workers)) as pool:
        views = TableViews(track, tables, PoolExecutor(pool, clock))
        create = partial(WatchedModel, planned, Context(seed, tables[0].device, 1), limits, views, clock, emit)
        model = create()
        is_guessing = model.is_guessing()
        offers = {
            part.task.key: Recording(part.vectors, part.seconds, part.costs) for part in protocol.offered(tables, seed)
        }
        measurer, loops = ReplayMeasurer(offers, clock), []
        for index, table in enumerate(tables):
            space = RecordedSpace(table.task, table.device, offers[table.task.key])
            search = _TableSearch(space, spec, np.random.default_rng([seed, index]), lambda: clock.seconds)
            loops.append(TaskLoop(search, measurer, [model]))

        def store(index: int, proposal: Proposal, _: object) -> None:
            rows = offers[tables[index].task.key].rows
            picks[index] += [rows[vector.tobytes()] for vector in proposal.vectors]

        # The order changes with the seed, because a model that learns does worst on the first tables.
        order = np.random.default_rng(seed).permutation(len(tables)).tolist()
        for _ in range(protocol.rounds):
            for index in order.copy():
                if not loops[index].round(model, size, partial(store, index)):
                    order.remove(index)
        if seed:
            return Replayed([picks], [], is_guessing, 0)
        # Only now, since scoring may draw from a generator that the search uses.
        scorer = model if is_guessing else create()
        scores = [scorer.predict(scorer.programs(table.task, table.vectors)) for table in tables]
        return Replayed([picks], scores, is_guessing, _scoring_seconds(model, tables))


def _cache_views(tables: Sequence[TaskRecords], names: Sequence[str], offline: OfflineModel) -> None:
    for _ in offline.batches(tables, "features", names):
        pass


def _prepare_views(
    model: InspectedModel,
    track: Track,
    tables: Sequence[TaskRecords],
    limits: Limits,
    workers: ForkServer,
    say: Callable[[str], None],
) -> None:
    """Computes them on all cores and once, where each seed would otherwise make its own."""
    if costly := [view for view in model.views if VIEWS.load(view).is_costly]:
        preload_scheduling((table.task for table in tables), workers)
    lacking = [view for view in costly if model.is_costly and not is_shipped(track, view)]
    cached = [view.name for view in lacking if issubclass(VIEWS.load(view), ScheduleView)]
    if others := [view.name for view in lacking if view.name not in cached]:
        say(f"warning: the view {others[0]} cannot be cached, so this takes far longer; a ScheduleView can be")
    if cached:
        run_offline(partial(_cache_views, tables, cached), model, tables[0].device, 0, workers, limits)


def _joined(seeds: list[list[Replayed]]) -> Replayed:
    """From each seed's search on each device."""
    return Replayed(
        picks=[[rows for device in devices for rows in device.picks[0]] for devices in seeds],
        scores=[scores for device in seeds[0] for scores in device.scores],
        scores_after_search=seeds[0][0].scores_after_search,
        scoring_seconds=float(np.mean([device.scoring_seconds for device in seeds[0]])),
    )


def replay(
    trainings: Sequence[InspectedModel],
    track: Track,
    tables: Sequence[TaskRecords],
    protocol: Protocol,
    workers: ForkServer,
    say: Callable[[str], None],
    seconds: float = CALL_SECONDS,
) -> Replayed:
    """The seeds take the model's trainings in turn, and run side by side. `seconds` limits each call of the model."""

    def search(seed: int, of_device: list[TaskRecords]) -> Replayed:
        job = trainings[seed % len(trainings)], track, of_device, protocol, seed, seconds
        return supervise(workers, _search, *job, workers, on_event=lambda _: None)

    model, threads = trainings[0], ThreadPoolExecutor(this_machine().cores)
    try:
        tasks = [table.task for table in tables]
        reason = damage_to_weights(model, tables[0].device, workers) or skip_reason(model, tasks, track, workers)[0]
        if reason:
            raise InputError(f"{model.label} cannot be ranked on {track}: {reason}")
        _prepare_views(model, track, tables, Limits(seconds), workers, say)
        seeds = [[threads.submit(search, seed, part) for part in by_device(tables)] for seed in range(protocol.seeds)]
        searches = [future for futures in seeds for future in futures]
        with Progress() as shown:
            shown.update(f"{model.label}: replaying the {len(tables)} tables of {track}", is_first=True)
            for done, future in enumerate(as_completed(searches), 1):
                future.result()
                shown.update(f"{model.label}: {done}/{len(searches)} searches of {track}")
        return _joined([[future.result() for future in futures] for futures in seeds])
    except (JobFailure, WorkerFailure) as failure:
        raise ModelFailure(f"ranking {model.label} failed: {command_failure(failure)}") from None
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
