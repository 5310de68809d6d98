"""A whole collection, from the suite's name to a data set."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from cost_models import Context, Device
from harness.datasets.catalogue import network_identity
from harness.datasets.locking import locked
from harness.datasets.shards import IN_TURNS, RANDOM, REPEAT, Record
from harness.errors import ModelFailure
from harness.jobs.collect.destination import Destination
from harness.jobs.collect.loop import CollectedTask, CollectionLoop
from harness.jobs.collect.passes import Passes
from harness.jobs.collect.turns import MOST_PROGRAMS
from harness.measure.clock import Clock
from harness.measure.supervisor import Emit, JobFailure, supervise
from harness.measure.survey import survey
from harness.networks.loading import load_tasks
from harness.plugin_loading import suite_plugins
from harness.scoring.executor import PoolExecutor, preload_scheduling
from harness.scoring.inspection import InspectedModel
from harness.scoring.planning import SuiteModels
from harness.scoring.watched import WatchedModel
from harness.search.planning import PlannedSearch, plan_search
from harness.suite import Suite, SuiteFile, load_suite
from harness.suite.targets import RpcSpec
from harness.system.machine import Machine, this_machine, versions
from harness.system.progress import Progress, format_duration
from harness.system.workers import ForkServer, WorkerFailure, fork_server


@dataclass(frozen=True)
class Collected:
    device: str
    held_out: bool
    tasks: int
    programs: int
    valid: int


def _import_networks(
    source: SuiteFile,
    destinations: list[Destination],
    machine: Machine,
    workers: ForkServer,
    say: Callable[[str], None],
) -> None:
    needed = []
    for index, spec in enumerate(source.suite.networks):
        identity = network_identity(spec, versions())
        place = (spec.label, spec.label in source.suite.collect.held_out, identity)
        lacking = [own for own in destinations if not own.knows(*place)]
        for version in {own.pipeline(*place[:2]) for own in lacking}:
            needed.append((index, place, version, [own for own in lacking if own.pipeline(*place[:2]) == version]))
    threads = ThreadPoolExecutor(machine.cores)
    try:
        imports = [
            threads.submit(load_tasks, source, index, [own.device for own in takers], workers, version)
            for index, _, version, takers in needed
        ]
        for (index, place, _, takers), imported in zip(needed, imports, strict=True):
            say(f"Importing {place[0]}")
            for destination, tasks in zip(takers, imported.result(), strict=True):
                with source.errors_at(("networks", index)):
                    destination.add_network(*place, tasks)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class _Job:
    """The collection on one device."""

    suite: Suite
    search: PlannedSearch
    models: list[InspectedModel]
    device: Device
    rpc: RpcSpec | None
    subjects: list[CollectedTask]


def _gather(emit: Emit[tuple[bool, list[Record]]], job: _Job, workers: ForkServer) -> None:
    """Runs in a worker, as a cell does."""
    from harness.measure.remote import live_measurer

    suite, clock, cores = job.suite, Clock(), this_machine().cores
    context = Context(suite.seeds[0], job.device, cores)
    with (
        live_measurer(workers, job.device, job.rpc, cores, suite.timeouts, clock) as measurer,
        clock.phase("proposing"),
    ):
        executor = PoolExecutor(measurer.pool, clock)
        proposers = {
            side: {model.label: WatchedModel(model, context, suite, executor, clock, emit) for model in job.models}
            for side in {subject.held_out for subject in job.subjects}
        }
        loop = CollectionLoop(job.subjects, proposers, measurer, job.device, suite, job.search)
        for subject, records in loop.batches(lambda: clock.seconds >= (suite.budget.seconds or math.inf)):
            if records:
                emit((subject.held_out, records))


def _programs(records: list[Record]) -> list[Record]:
    return [record for record in records if not record.is_repeat]


def _fill(destination: Destination, job: _Job, workers: ForkServer, progress: Progress) -> None:
    by_task = {(subject.held_out, subject.task.key): subject for subject in job.subjects}
    done = before = sum(len(_programs(subject.records)) for subject in job.subjects)
    name, budget, started = destination.device.name, job.suite.budget, time.monotonic()

    def store(batch: tuple[bool, list[Record]]) -> None:
        nonlocal done
        held_out, records = batch
        destination.append(held_out, records)
        by_task[held_out, records[0].task].records.extend(records)
        done, spent = done + len(_programs(records)), time.monotonic() - started
        by_trials = ((budget.trials or math.inf) - done) * spent / max(done - before, 1)
        left = format_duration(max(min(by_trials, (budget.seconds or math.inf) - spent), 0))
        progress.update(f"{name}: {done}{f'/{budget.trials}' * bool(budget.trials)} programs, {left} left")

    progress.say(f"{name}: {len(job.subjects)} tasks, {before} programs so far")
    preload_scheduling((subject.task for subject in job.subjects), workers)
    try:
        supervise(workers, _gather, job, workers, on_event=store)
    except JobFailure as failure:
        raise ModelFailure(f"{failure}. What was measured is kept") from None


def _require_room_for_turns(source: SuiteFile, subjects: list[CollectedTask]) -> None:
    settings, passes = source.suite.collect, Passes([own.held_out for own in subjects], [], source.suite.collect)
    most = max((passes.quota(index, source.suite.budget.trials or 0) for index in range(len(subjects))), default=0)
    if settings.turns > 1 and most > MOST_PROGRAMS:
        problem = f"a task would get {most:,} programs, and at most {MOST_PROGRAMS:,} can take turns; lower the trials"
        raise source.error(("collect", "turns"), problem)


def _proposers(source: SuiteFile, planned: SuiteModels, device: Device) -> list[InspectedModel]:
    """Without one of them, the data set would hold other programs than were asked for."""
    models = planned.on(device)
    for model in models:
        if model.unusable:
            raise source.error(source.model_place(model.label), f"{model.unusable}; restore them, or remove the model")
    return models


def collect(named: str, out: Path) -> list[Collected]:
    source, machine = load_suite(named), this_machine()
    suite, totals = source.suite, []
    for index, target in enumerate(suite.targets):
        if target.replay:
            raise source.error(("targets", index, "replay"), "collect measures programs, so it needs a live target")
    for spec in suite.models:
        if spec.effort:
            raise source.error(source.model_place(spec.label), "all proposers share one effort; give it under search")
    if suite.collect.turns > 1 and not suite.budget.trials:
        raise source.error(("collect", "turns"), "tasks then go one after another, so the budget needs trials to share")
    with locked(out), Progress() as progress, fork_server() as workers:
        plugins, routes = suite_plugins(source, workers), {}
        search = plan_search(source, plugins, workers)
        specs = [spec for spec in suite.models if spec.name != RANDOM]
        planned = SuiteModels(source, specs, plugins, workers, progress.say)
        for label in planned.labels:
            if label in (RANDOM, REPEAT, IN_TURNS):
                raise source.error(("models",), f"the label {label!r} has a meaning in a data set; use another")
        for index, target in enumerate(suite.targets):
            with source.errors_at(("targets", index), WorkerFailure):
                site = survey(target, suite.timeouts.device, workers)
            assert site.device
            place = Destination(out, site.device, machine, site.hardware)
            routes[place.device.name] = place, target.rpc
        destinations = [destination for destination, _ in routes.values()]
        proposers = [_proposers(source, planned, destination.device) for destination in destinations]
        _import_networks(source, destinations, machine, workers, progress.say)
        plans = [(destination, destination.subjects(suite, progress.say)) for destination in destinations]
        for _, subjects in plans:
            _require_room_for_turns(source, subjects)
        for (destination, subjects), models in zip(plans, proposers, strict=True):
            destination.write_catalogues()
            if subjects:
                search.require_fit([subject.task for subject in subjects], source, workers)
                rpc = routes[destination.device.name][1]
                _fill(destination, _Job(suite, search, models, destination.device, rpc, subjects), workers, progress)
            for side in sorted({subject.held_out for subject in subjects}):
                own = [_programs(subject.records) for subject in subjects if subject.held_out == side]
                valid = sum(record.seconds is not None for records in own for record in records)
                totals.append(Collected(destination.device.name, side, sum(map(bool, own)), sum(map(len, own)), valid))
    return totals
