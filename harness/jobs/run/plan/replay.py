"""Tasks that come from a data set, and are measured by looking their records up."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cost_models import Task
from harness.analysis.whole_spaces import describe_space
from harness.datasets.origins import origins_of
from harness.datasets.reading import TaskRecords, data_digest, holds_other_variant, named_data, read_data
from harness.datasets.seen import TrainingData
from harness.digests import digest
from harness.errors import InputError, suggest
from harness.jobs.run.plan.groups import CellParts, PlannedGroup, Planning, TaskSource, group_record
from harness.measure.clock import Clock, own_seconds
from harness.measure.replay import Recording, ReplayMeasurer
from harness.measure.survey import Site
from harness.scoring.executor import PoolExecutor, preload_scheduling
from harness.scoring.view_cache import CachingExecutor
from harness.search.recorded import RecordedSearch, RecordedSpace
from harness.sources import module_source
from harness.store.manifest import Replay
from harness.suite import Suite, SuiteFile
from harness.suite.targets import TargetSpec
from harness.system.machine import this_machine, versions
from harness.system.workers import ForkServer, Pool, Worker

_FAIR_SHARE_OF_POOL = 0.25
_ALL_TASKS = "recorded tasks"
# A round figure, for planning only.
_CELL_SECONDS = 8


@dataclass(frozen=True)
class ReplayGroup(PlannedGroup):
    recorded: list[TaskRecords]

    @property
    def device_name(self) -> str:
        return self.recorded[0].device.name

    def key_inputs(self, suite: Suite) -> dict[str, str]:
        return {"search": digest(suite.search.model_dump(exclude={"name", "space", "settings"}))}

    def preload(self, workers: ForkServer) -> None:
        preload_scheduling(self.tasks, workers)

    @contextmanager
    def open_cell(self, suite: Suite, workers: ForkServer) -> Iterator[CellParts]:
        clock, cores = Clock(own_seconds), this_machine().cores
        recordings = {own.task.key: Recording(own.vectors, own.seconds, own.costs) for own in self.recorded}

        def make_search(task: Task, rng: np.random.Generator) -> RecordedSearch:
            space = RecordedSpace(task, self.record.device, recordings[task.key])
            return RecordedSearch(space, suite.search, rng, lambda: clock.seconds)

        with Pool(cores, lambda: Worker(workers)) as pool:
            executor = CachingExecutor(PoolExecutor(pool, clock), clock, cores)
            # On one thread, a model never waits for another of its own that other work has held up.
            yield CellParts(clock, ReplayMeasurer(recordings, clock), executor, make_search, model_threads=1)

    def cell_seconds(self, suite: Suite, is_costly: bool) -> float:
        return _CELL_SECONDS

    def tasks_seen(self, training: TrainingData) -> int:
        return sum(map(training.has_seen, self.recorded))


def _folder(source: SuiteFile, target: TargetSpec) -> Path:
    path = source.path(str(target.replay))
    return path if path.exists() else named_data(Path(str(target.replay)), held_out=True) or path


def _one_device(source: SuiteFile, target: TargetSpec) -> list[TaskRecords]:
    data = read_data([_folder(source, target)])
    devices = sorted({records.device.name for records in data})
    if len(devices) > 1 and target.name not in devices:
        raise InputError(
            f"{target.replay} holds several devices; name one's folder, or give the target its name: "
            f"{suggest(target.name, devices)}"
        )
    own = [records for records in data if len(devices) == 1 or records.device.name == target.name]
    return [records for records in own if np.isfinite(records.seconds).any()]


def _are_whole_spaces(data: list[TaskRecords]) -> bool:
    return all(records.task.origin == "kernel-tuner" for records in data)


def _each_as_a_network(data: list[TaskRecords]) -> Iterator[tuple[str, TaskRecords]]:
    names = Counter(records.task.name for records in data)
    for records in sorted(data, key=lambda records: records.task.name):
        label = f"{records.task.name} {records.task.key[:6]}" if names[records.task.name] > 1 else records.task.name
        yield label, replace(records, networks={label: 1})


def _group(planning: Planning, target: TargetSpec, site: Site, label: str, own: list[TaskRecords]) -> ReplayGroup:
    """An empty `label` stands for all tasks."""
    budget = planning.source.suite.budget
    weights = [records.networks[label] if label else sum(records.networks.values()) for records in own]
    # Records may lack either of two tasks that compete, so each counts by itself.
    tasks = [one.task.model_copy(update={"weight": w, "replaces": None}) for one, w in zip(own, weights, strict=True)]
    replay = Replay(
        data=str(target.replay),
        device=own[0].device.name,
        records=sum(map(len, own)),
        optimum_ms=1e3 * sum(w * records.seconds.min() for records, w in zip(own, weights, strict=True)),
        origins=origins_of(tasks),
        whole_space=describe_space(own[0].seconds, own[0].costs.sum(axis=1)) if _are_whole_spaces(own) else None,
    )
    spent = budget.trials or (budget.seconds or 0) / max(np.mean([r.costs.sum(1).mean() for r in own]), 1e-9)
    if spent > _FAIR_SHARE_OF_POOL * replay.records:
        planning.say(
            f"warning: the budget is over a quarter of the pool of {replay.records} records for "
            f"{label or target.name}, so even a poor model will find the best"
        )
    known = {"network_digest": digest(data_digest(own), weights), "replay": replay}
    device = own[0].device.model_copy(update={"name": target.name})
    record = group_record(planning.source, label or _ALL_TASKS, tasks, site, device=device, **known)
    sources = module_source([RecordedSearch.__module__]), module_source([ReplayMeasurer.__module__])
    return ReplayGroup(record, target, tasks, *sources, own)


def _require_networks(source: SuiteFile, target: TargetSpec, data: list[TaskRecords]) -> None:
    recorded = sorted({label for records in data for label in records.networks})
    for index, spec in enumerate(source.suite.networks):
        if spec.label not in recorded:
            raise source.error(
                ("networks", index),
                f"{target.replay} has no records of {spec.label}, only of {', '.join(recorded)}; name one of those, "
                "or replay all of its tasks in a suite without networks",
            )
        if holds_other_variant(_folder(source, target), data[0].device.name, spec):
            raise source.error(
                ("networks", index),
                f"the records of {spec.label} in {target.replay} were collected with other keys than these; "
                "remove the keys, or collect this network",
            )


def _require_plain_search(source: SuiteFile) -> None:
    search = source.suite.search
    for key, value, usual in (("name", search.name, "evolution"), ("space", search.space or "default", "default")):
        if value != usual:
            problem = f"a replay draws from its records, so the {key} {value!r} cannot act; remove it, or search live"
            raise source.error(("search", key), problem)


class RecordedTasks(TaskSource):
    is_replay = True

    @staticmethod
    def survey(target: TargetSpec, patience: float, workers: ForkServer) -> Site:
        return Site(this_machine(), versions())

    def groups(self, planning: Planning, sites: Mapping[int, Site]) -> Iterator[ReplayGroup]:
        """One for each of the suite's networks, or if it names none, one of all recorded tasks.

        A kernel of Kernel Tuner's is a search of its own.
        """
        source, suite = planning.source, planning.source.suite
        if len(self.targets) == len(suite.targets):
            _require_plain_search(source)
        for index, target in self.targets.items():
            with source.errors_at(("targets", index, "replay")):
                data = _one_device(source, target)
            labels = [spec.label for spec in suite.networks]
            if _are_whole_spaces(data):
                spaces = dict(_each_as_a_network(data))
                data, labels = list(spaces.values()), labels or list(spaces)
            _require_networks(source, target, data)
            for label in labels or [""]:
                chosen = [records for records in data if not label or label in records.networks]
                yield _group(planning, target, sites[index], label, chosen)

    def threads(self, target: TargetSpec) -> None:
        return None

    def seconds(self, suite: Suite, costly: Sequence[bool], tasks: Sequence[int]) -> float:
        return len(self.targets) * max(len(tasks), 1) * len(suite.seeds) * len(costly) * _CELL_SECONDS
