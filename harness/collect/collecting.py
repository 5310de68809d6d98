"""A whole collection, from the suite's name to a data set."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from cost_models import Context, Device
from harness.collect.destination import Destination
from harness.collect.loop import CollectedTask, CollectionLoop
from harness.datasets.locking import locked
from harness.datasets.shards import RANDOM, REPEAT, Record
from harness.errors import ModelFailure
from harness.machine import Machine, this_machine, versions
from harness.measure.clock import Clock
from harness.measure.remote import live_measurer
from harness.models.executor import PoolExecutor
from harness.models.planning import PlannedModel, plan_models
from harness.models.watched import Watch, WatchedModel, blame
from harness.progress import Progress
from harness.run.duration import spell
from harness.run.plan.cells import checked_weights, local_sites, preloads
from harness.run.plan.groups import load_network
from harness.store.records import digest
from harness.suite import Suite, SuiteFile, load_suite
from harness.suite.targets import RpcSpec
from harness.workers import ForkServer, Worker, WorkerFailure, fork_server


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
    devices = [destination.device for destination in destinations]
    needed = []
    for index, spec in enumerate(source.suite.networks):
        identity = None if spec.source else digest(spec.name, spec.variant, versions())
        place = (spec.label, spec.label in source.suite.collect.held_out, identity)
        if not all(destination.knows(*place) for destination in destinations):
            needed.append((index, place))
    threads = ThreadPoolExecutor(machine.cores)
    try:
        imports = [threads.submit(load_network, "find_tasks", source, i, workers, devices) for i, _ in needed]
        for (index, place), imported in zip(needed, imports, strict=True):
            say(f"Importing {place[0]}")
            for destination, tasks in zip(destinations, imported.result(), strict=True):
                with source.blaming(("networks", index)):
                    destination.add_network(*place, tasks)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _gather(
    emit: Callable[[object], None],
    workers: ForkServer,
    suite: Suite,
    subjects: list[CollectedTask],
    device: Device,
    rpc: RpcSpec | None,
    models: list[PlannedModel],
    cores: int,
) -> None:
    """Runs in a worker, as a cell does."""
    clock, context = Clock(), Context(suite.seeds[0], device, cores)
    with live_measurer(workers, device, rpc, cores, suite.timeouts, clock) as measurer, clock.phase("proposing"):
        executor = PoolExecutor(measurer.pool, clock)
        proposers = {
            side: {model.label: WatchedModel(model, context, suite, executor, clock, emit) for model in models}
            for side in {subject.held_out for subject in subjects}
        }
        gathering = CollectionLoop(subjects, proposers, measurer, device, suite)
        for subject, records in gathering.batches(lambda: clock.seconds >= (suite.budget.seconds or math.inf)):
            emit((subject.held_out, records))


def _programs(records: list[Record]) -> list[Record]:
    return [record for record in records if record.proposer != REPEAT]


def _fill(
    destination: Destination,
    rpc: RpcSpec | None,
    subjects: list[CollectedTask],
    suite: Suite,
    models: list[PlannedModel],
    workers: ForkServer,
    progress: Progress,
) -> None:
    by_task = {(subject.held_out, subject.task.key): subject for subject in subjects}
    done = before = sum(len(_programs(subject.records)) for subject in subjects)
    name, budget, started, watch = destination.device.name, suite.budget, time.monotonic(), Watch()
    progress.say(f"{name}: {len(subjects)} tasks, {before} programs so far")
    arguments = (workers, suite, subjects, destination.device, rpc, models, this_machine().cores)

    def patience() -> float | None:
        return watch.seconds

    try:
        with Worker(workers) as worker:
            for event in worker.stream(_gather, *arguments, timeout=patience):
                if isinstance(event, Watch):
                    watch = event
                elif event[1]:
                    held_out, records = event
                    destination.append(held_out, records)
                    by_task[held_out, records[0].task].records.extend(records)
                    done, spent = done + len(_programs(records)), time.monotonic() - started
                    by_trials = ((budget.trials or math.inf) - done) * spent / max(done - before, 1)
                    left = spell(max(min(by_trials, (budget.seconds or math.inf) - spent), 0))
                    progress.update(f"{name}: {done}{f'/{budget.trials}' * bool(budget.trials)} programs, {left} left")
    except WorkerFailure as failure:
        raise ModelFailure(f"{blame(failure, watch)}. What was measured is kept") from None


def collect(named: str, out: Path) -> list[Collected]:
    source, machine = load_suite(named), this_machine()
    suite, totals = source.suite, []
    for index, target in enumerate(suite.targets):
        if target.replay:
            raise source.error(("targets", index, "replay"), "collect measures programs, so it needs a live target")
    with locked(out), Progress() as progress, fork_server(preloads(suite)) as workers:
        models = [model for model in plan_models(source, workers, deep=True) if model.entry.name != RANDOM]
        for model in models:
            if model.label in (RANDOM, REPEAT):
                raise source.error(("models",), f"the label {model.label!r} has a meaning in a data set; use another")
        routes = {
            (place := Destination(out, site.device, machine, site.hardware)).device.name: (place, target.rpc)
            for target, site in zip(suite.targets, local_sites(source, workers), strict=True)
            if site.device
        }
        destinations = [destination for destination, _ in routes.values()]
        models = checked_weights(source, models, destinations[0].device, workers, progress.say)
        models = [model for model in models if not model.unusable]
        _import_networks(source, destinations, machine, workers, progress.say)
        plans = [(destination, destination.subjects(suite, progress.say)) for destination in destinations]
        for destination, subjects in plans:
            destination.write_catalogues()
            if subjects:
                _fill(destination, routes[destination.device.name][1], subjects, suite, models, workers, progress)
            for side in sorted({subject.held_out for subject in subjects}):
                own = [_programs(subject.records) for subject in subjects if subject.held_out == side]
                valid = sum(record.seconds is not None for records in own for record in records)
                totals.append(Collected(destination.device.name, side, sum(map(bool, own)), sum(map(len, own)), valid))
    return totals
