"""What a run's cells work on: an imported network on a live target, or the recorded tasks of a replay."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cost_models import Task
from harness.datasets.reading import TaskRecords, data_digest, read_data, shipped_data
from harness.errors import InputError, suggest
from harness.measure.survey import Site
from harness.networks.imported import ImportedNetwork
from harness.store.records import Group, Replay, TaskSummary, digest
from harness.suite import SuiteFile
from harness.suite.schema import NetworkSpec
from harness.suite.targets import TargetSpec
from harness.workers import ForkServer, WorkerFailure

_NETWORK_SECONDS = 3600
# No task gets its first program built and timed in less.
_LEAST_SECONDS_A_TASK = 0.05
_FAIR_SHARE_OF_POOL = 0.25
_ALL_TASKS = "recorded tasks"


@dataclass(frozen=True)
class PlannedGroup:
    record: Group
    target: TargetSpec
    tasks: list[Task]
    spec: NetworkSpec | None = None
    network: ImportedNetwork | None = None
    recorded: list[TaskRecords] = field(default_factory=list)
    """For a replay, which has no network."""


def load_network(function: str, source: SuiteFile, index: int, workers: ForkServer, *arguments: Any) -> Any:
    """Call a function of `harness.networks.importing` on one of the suite's networks."""
    spec = source.suite.networks[index]
    with source.blaming(("networks", index)):
        try:
            location = f"harness.networks.importing:{function}"
            return workers.call(location, spec, source, *arguments, timeout=_NETWORK_SECONDS)
        except WorkerFailure as failure:
            raise InputError(f"cannot load {spec.onnx or spec.pt2 or spec.python or spec.name}: {failure}") from None


def network_digest(network: ImportedNetwork, tasks: list[Task]) -> str:
    return digest(network.digest, [(task.key, task.weight) for task in tasks])


def _record(source: SuiteFile, label: str, tasks: list[Task], site: Site, **known: Any) -> Group:
    budget = source.suite.budget
    problem = f"the budget is too small for the {len(tasks)} tasks of {label}, each of which needs a program"
    if budget.trials is not None and budget.trials < len(tasks):
        raise source.error(("budget", "trials"), f"{problem}; raise trials to at least {len(tasks)}")
    if budget.seconds is not None and budget.seconds < len(tasks) * _LEAST_SECONDS_A_TASK:
        raise source.error(("budget", "seconds"), f"{problem}; raise seconds to about {2 * len(tasks)} or more")
    own_rules = [spec.latency_target for spec in source.suite.networks if spec.label == label and spec.latency_target]
    return Group(
        key=digest(label, known["network_digest"], known["device"]),
        network=label,
        target=known["device"].name,
        latency_target=(*own_rules, source.suite.latency_target)[0],
        tasks=[TaskSummary(name=task.name, kind=task.kind, weight=task.weight) for task in tasks],
        machine=site.machine,
        versions=site.versions,
        hardware=site.hardware,
        **known,
    )


def live_groups(
    source: SuiteFile, index: int, sites: list[tuple[TargetSpec, Site]], workers: ForkServer
) -> Iterator[PlannedGroup]:
    spec, folder = source.suite.networks[index], workers.scratch / f"network-{index}"
    network, all_tasks = load_network("import_network", source, index, workers, [s.device for _, s in sites], folder)
    for (target, site), tasks in zip(sites, all_tasks, strict=True):
        record = _record(
            source, spec.label, tasks, site, network_digest=network_digest(network, tasks), device=site.device
        )
        yield PlannedGroup(record, target, tasks, spec, network)


def _one_device(source: SuiteFile, target: TargetSpec) -> list[TaskRecords]:
    path = source.path(str(target.replay))
    data = read_data([path if path.exists() else shipped_data(Path(str(target.replay))) or path])
    devices = sorted({records.device.name for records in data})
    if len(devices) > 1 and target.name not in devices:
        raise InputError(
            f"{target.replay} holds several devices; name one's folder, or give the target its name: "
            f"{suggest(target.name, devices)}"
        )
    own = [records for records in data if len(devices) == 1 or records.device.name == target.name]
    return [records for records in own if np.isfinite(records.seconds).any()]


def replay_groups(source: SuiteFile, index: int, site: Site, say: Callable[[str], None]) -> Iterator[PlannedGroup]:
    """One for each of the suite's networks that the records have, or else one of all their tasks."""
    target, trials = source.suite.targets[index], source.suite.budget.trials
    with source.blaming(("targets", index, "replay")):
        data = _one_device(source, target)
    named = [spec.label for spec in source.suite.networks]
    labels = [label for label in named if any(label in records.networks for records in data)]
    if lacking := [label for label in named if label not in labels]:
        instead = "" if labels else ", so all of its tasks are replayed together"
        say(f"warning: {target.name} has no records of {', '.join(lacking)}{instead}")
    for label in labels or [""]:
        own = [records for records in data if not label or label in records.networks]
        weights = [records.networks[label] if label else sum(records.networks.values()) for records in own]
        tasks = [records.task.model_copy(update={"weight": w}) for records, w in zip(own, weights, strict=True)]
        replay = Replay(
            data=str(target.replay),
            device=own[0].device.name,
            records=sum(map(len, own)),
            optimum_ms=1e3 * sum(w * records.seconds.min() for records, w in zip(own, weights, strict=True)),
        )
        spent = trials or (source.suite.budget.seconds or 0) / max(np.mean([r.costs.sum(1).mean() for r in own]), 1e-9)
        if spent > _FAIR_SHARE_OF_POOL * replay.records:
            say(
                f"warning: the budget is over a quarter of the pool of {replay.records} records for "
                f"{label or target.name}, so even a poor model will find the best"
            )
        device = own[0].device.model_copy(update={"name": target.name})
        identity = digest(data_digest(own), weights)
        record = _record(
            source, label or _ALL_TASKS, tasks, site, network_digest=identity, device=device, replay=replay
        )
        yield PlannedGroup(record, target, tasks, recorded=own)
