"""From a suite to its cells, with everything checked and every network imported."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cost_models import Device, Task
from harness.datasets.catalogue import device_name, operator_shapes
from harness.errors import InputError
from harness.machine import Machine, this_machine, versions
from harness.networks.imported import ImportedNetwork
from harness.run.models import IMPORT_SECONDS, PlannedModel, plan_models, try_weights
from harness.store.records import Cell, Group, Manifest, Pretraining, TaskSummary, digest, now
from harness.suite import SuiteFile
from harness.suite.networks import BUILT_IN
from harness.suite.schema import NetworkSpec, Suite, TargetSpec
from harness.workers import Nursery, WorkerFailure

_NETWORK_SECONDS = 3600
# No task gets its first program built and timed in less.
_LEAST_SECONDS_A_TASK = 0.05
Place = TypeVar("Place")
Model = TypeVar("Model")


@dataclass(frozen=True)
class PlannedGroup:
    record: Group
    spec: NetworkSpec
    network: ImportedNetwork
    tasks: list[Task]


@dataclass(frozen=True)
class PlannedCell:
    record: Cell
    group: PlannedGroup
    model: PlannedModel

    def __str__(self) -> str:
        return (
            f"{self.group.record.network} / {self.group.record.target} / {self.model.label} / seed {self.record.seed}"
        )


@dataclass(frozen=True)
class Plan:
    source: SuiteFile
    manifest: Manifest
    groups: list[PlannedGroup]
    cells: list[PlannedCell]
    """In the order to run them."""


def preloads(suite: Suite) -> list[str]:
    """What the nursery imports once, so that no worker has to."""
    modules = ["harness.measure.bench", "harness.networks.runtimes", "cost_models.features.statements"]
    if any(network.source != "onnx" for network in suite.networks):
        modules += ["torch._dynamo", "tvm.relax.frontend.torch"]
    if any(network.source is None and network.name in BUILT_IN for network in suite.networks):
        modules.append("harness.networks.builtin")
    return modules


def interleave(
    places: Sequence[Place], models: Sequence[Model], seeds: Sequence[int]
) -> Iterator[tuple[Place, Model, int]]:
    """Every model gets a turn before any gets another, and a different one goes first each time.

    So a machine's drift falls on all alike, and a run that stops early has covered them equally.
    """
    for round_, seed in enumerate(seeds):
        for position, place in enumerate(places):
            first = (round_ + position) % len(models)
            for model in [*models[first:], *models[:first]]:
                yield place, model, seed


def target_threads(spec: TargetSpec, machine: Machine) -> int:
    declared = (spec.tvm or {}).get("num-cores")
    if declared is not None and (type(declared) is not int or declared < 1 or spec.threads not in (None, declared)):
        raise InputError(f"num-cores is {declared!r}, which does not match the threads; set only `threads`")
    threads = spec.threads or declared or machine.cores
    if threads > machine.logical_cores:
        raise InputError(
            f"{threads} threads are asked for, but this machine has {machine.logical_cores}; lower threads"
        )
    return threads


def _require_linker() -> None:
    if not any(map(shutil.which, [os.environ.get("CXX", "g++"), "g++", "gcc", "clang++", "clang", "c++", "cc"])):
        raise InputError("TVM needs a C compiler to link a tuned network, and none is on PATH; install gcc or clang")


def make_devices(source: SuiteFile, machine: Machine, nursery: Nursery) -> list[Device]:
    devices = []
    for index, spec in enumerate(source.suite.targets):
        with source.blaming(("targets", index), WorkerFailure):
            arguments = (spec, target_threads(spec, machine), machine)
            devices.append(nursery.call("harness.measure.devices:make_device", *arguments, timeout=IMPORT_SECONDS))
    return devices


def _check_budget(source: SuiteFile, network: str, tasks: int) -> None:
    budget = source.suite.budget
    problem = f"the budget is too small for the {tasks} tasks of {network}, each of which needs a program"
    if budget.trials is not None and budget.trials < tasks:
        raise source.error(("budget", "trials"), f"{problem}; raise trials to at least {tasks}")
    if budget.seconds is not None and budget.seconds < tasks * _LEAST_SECONDS_A_TASK:
        raise source.error(("budget", "seconds"), f"{problem}; raise seconds to about {2 * tasks} or more")


def checked_weights(
    source: SuiteFile, models: list[PlannedModel], device: Device, nursery: Nursery, say: Callable[[str], None]
) -> list[PlannedModel]:
    checked, labels = [], [spec.label for spec in source.suite.models]
    for model in models:
        with source.blaming(("models", labels.index(model.label), "weights"), WorkerFailure):
            damage = nursery.call(try_weights, model, device, timeout=IMPORT_SECONDS) if model.weights else None
        if damage:
            say(f"warning: {model.label} is not applicable: {damage}")
        checked.append(replace(model, unusable=damage))
    return checked


def load_network(function: str, source: SuiteFile, index: int, nursery: Nursery, *arguments: Any) -> Any:
    """Call a function of `harness.networks.importing` on one of the suite's networks."""
    spec = source.suite.networks[index]
    with source.blaming(("networks", index)):
        try:
            location = f"harness.networks.importing:{function}"
            return nursery.call(location, spec, source, *arguments, timeout=_NETWORK_SECONDS)
        except WorkerFailure as failure:
            raise InputError(f"cannot load {spec.onnx or spec.pt2 or spec.python or spec.name}: {failure}") from None


def _pretraining(model: PlannedModel, group: PlannedGroup, machine: Machine) -> Pretraining | None:
    if (card := model.card) is None:
        return None
    return Pretraining(
        data=card.data,
        records=card.records,
        seconds=card.seconds,
        seen_tasks=sum(operator_shapes(task) in card.operators for task in group.tasks),
        other_device=device_name(group.record.device, machine) not in card.devices,
    )


def _groups(source: SuiteFile, index: int, devices: list[Device], nursery: Nursery) -> Iterator[PlannedGroup]:
    spec, folder = source.suite.networks[index], nursery.scratch / f"network-{index}"
    network, all_tasks = load_network("import_network", source, index, nursery, devices, folder)
    for device, tasks in zip(devices, all_tasks, strict=True):
        _check_budget(source, spec.label, len(tasks))
        network_digest = digest(network.digest, [(task.key, task.weight) for task in tasks])
        record = Group(
            key=digest(spec.label, network_digest, device),
            network=spec.label,
            target=device.name,
            network_digest=network_digest,
            device=device,
            latency_target=spec.latency_target or source.suite.latency_target,
            tasks=[TaskSummary(name=task.name, kind=task.kind, weight=task.weight) for task in tasks],
        )
        yield PlannedGroup(record, spec, network, tasks)


def make_plan(source: SuiteFile, named: str, nursery: Nursery, say: Callable[[str], None]) -> Plan:
    suite, machine, installed = source.suite, this_machine(), versions()
    _require_linker()
    models = plan_models(source, nursery, deep=True)
    devices = make_devices(source, machine, nursery)
    models = checked_weights(source, models, devices[0], nursery, say)
    groups: list[PlannedGroup] = []
    for index, spec in enumerate(suite.networks):
        say(f"Importing {spec.label}")
        groups += _groups(source, index, devices, nursery)

    shared = {
        "budget": digest(suite.budget),
        "search": digest(suite.search, suite.timeouts.build, suite.timeouts.run),
        "machine": digest(machine),
        "versions": digest(installed),
    }
    weights = {model.label: model.weights_digest for model in models}
    cells = []
    for group, model, seed in interleave(groups, models, suite.seeds):
        inputs = shared | {
            "network": group.record.network_digest,
            "target": digest(group.record.device.target, group.record.device.threads),
            "model source": model.source_digest,
            "model settings": digest(model.entry.name, model.settings),
            "weights": weights[model.label],
        }
        record = Cell(
            key=digest(group.record.key, model.label, seed, inputs),
            group=group.record.key,
            model=model.label,
            seed=seed,
            weights=model.weights_name,
            pretraining=_pretraining(model, group, machine),
            inputs=inputs,
        )
        cells.append(PlannedCell(record, group, model))
    manifest = Manifest(
        suite=suite,
        suite_source=named,
        started=now(),
        machine=machine,
        versions=installed,
        groups=[group.record for group in groups],
        cells=[cell.record for cell in cells],
    )
    return Plan(source, manifest, groups, cells)
