"""One device's part of a data set: what it holds already, and which tasks are to be measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cost_models import Device, Task
from harness.compiler import GRAPH_PIPELINE
from harness.datasets import catalogue
from harness.datasets.catalogue import SIDES, Catalogue, NetworkEntry, device_name, operator_shapes
from harness.datasets.reading import read_folder
from harness.datasets.shards import Record, ShardWriter, listed_shards, settled
from harness.errors import InputError, suggest
from harness.suite import Suite
from harness.suite.targets import RpcSpec
from harness.system.machine import Machine

_NOTABLE_SHARE = 0.01


@dataclass(frozen=True)
class CollectedTask:
    """A task to measure, with the records that it already has."""

    task: Task
    held_out: bool
    records: list[Record]

    def valid(self) -> list[Record]:
        return [record for record in settled(self.records) if record.seconds]

    def not_timed_by(self, proposer: str) -> list[Record]:
        timed = {record.module for record in self.records if record.proposer == proposer}
        return [record for record in self.valid() if record.module not in timed]


def heaviest(tasks: Sequence[Task], count: int | None) -> list[Task]:
    """`tasks` are in order of work. Each notable kind gets a place first, or depthwise kernels would never have one."""
    total = sum(task.flops * task.weight for task in tasks)
    firsts = {task.kind: task.key for task in reversed(tasks) if task.flops * task.weight >= _NOTABLE_SHARE * total}
    return sorted(tasks, key=lambda task: task.key not in firsts.values())[:count]


def _named(tasks: Sequence[Task], names: Sequence[str], network: str) -> list[Task]:
    known = [task.name for task in tasks]
    for name in names:
        if name not in known:
            raise InputError(f"collect.tasks: {network} has no task {name!r}; {suggest(name, known)}")
    return [task for task in tasks if task.name in names]


class Side:
    """A device's folder of training records, or that of held-out ones."""

    def __init__(self, folder: Path, blank: Catalogue) -> None:
        self.folder, self.device = folder, blank.device
        self.catalogue, records = read_folder(folder) if any(folder.glob("[!.]*")) else (blank, [])
        self.records: dict[str, list[Record]] = {}
        for record in records:
            self.records.setdefault(record.task, []).append(record)
        self._writer = ShardWriter(folder, self.catalogue)

    def knows(self, label: str, identity: str | None) -> bool:
        entry = self.catalogue.networks.get(label)
        return bool(identity and entry and entry.identity == identity)

    def pipeline(self, label: str) -> int:
        """A network that is here already keeps its kernels."""
        entry = self.catalogue.networks.get(label)
        return entry.pipeline if entry else GRAPH_PIPELINE

    def add_network(self, label: str, identity: str | None, tasks: Sequence[Task]) -> None:
        networks, weights = self.catalogue.networks, {task.key: task.weight for task in tasks}
        if label in networks and networks[label].weights != weights:
            path = self.folder / catalogue.FILE
            raise InputError(f"{path} has another network labelled {label!r}; give this one its own label")
        networks[label] = NetworkEntry(weights=weights, identity=identity, pipeline=self.pipeline(label))
        # A task that is already there stays as it is, because its records are decisions for its sketches.
        self.catalogue.tasks = {task.key: task for task in tasks} | self.catalogue.tasks

    def write_catalogue(self) -> None:
        if self.catalogue.networks:
            # A collection may have been killed after a shard, and before the list that names it.
            self.catalogue.shards = listed_shards(self.folder, self.catalogue)
            self.catalogue.write(self.folder)

    def append(self, records: Sequence[Record]) -> None:
        shard = self._writer.append(records)
        if shard not in self.catalogue.shards:
            self.catalogue.shards.append(shard)
            self.catalogue.write(self.folder)


class Destination:
    def __init__(self, out: Path, device: Device, machine: Machine, hardware: str | None, rpc: RpcSpec | None) -> None:
        self.device = device.model_copy(update={"name": device_name(device, hardware or machine)})
        self.rpc = rpc
        self.sides: dict[bool, Side] = {}
        for held_out, name in SIDES.items():
            blank = Catalogue(device=self.device, machine=machine, hardware=hardware, held_out=held_out)
            self.sides[held_out] = Side(out / name / self.device.name, blank)

    def subjects(self, suite: Suite, say: Callable[[str], None]) -> list[CollectedTask]:
        """Training tasks that share their main operator's shapes with any held-out task are left out."""
        reserved = {operator_shapes(task) for task in self.sides[True].catalogue.tasks.values()}
        training = self.sides[False]
        for task in (training.catalogue.tasks[key] for key in training.records):
            if operator_shapes(task) in reserved:
                raise InputError(
                    f"{training.folder} has training records of {task.name}, whose shapes a held-out "
                    "network shares; collect into another folder"
                )
        chosen: dict[tuple[bool, str], CollectedTask] = {}
        for network in suite.networks:
            held_out = network.label in suite.collect.held_out
            side = self.sides[held_out]
            tasks = [side.catalogue.tasks[key] for key in side.catalogue.networks[network.label].weights]
            if (names := suite.collect.tasks.get(network.label)) is not None:
                tasks = _named(tasks, names, network.label)
            if held_out:
                kept = heaviest(tasks, suite.collect.held_out_tasks if names is None else None)
            else:
                kept = [task for task in tasks if operator_shapes(task) not in reserved]
                if len(kept) < len(tasks):
                    say(f"{network.label}: {len(tasks) - len(kept)} task(s) left out, as held-out networks share them")
            for task in kept:
                chosen[held_out, task.key] = CollectedTask(task, held_out, side.records.get(task.key, []))
        return list(chosen.values())
