"""One device's part of a data set: what it holds already, and which tasks are to be measured."""

from collections.abc import Callable, Sequence
from pathlib import Path

from cost_models import Device, Task
from harness.compiler import GRAPH_PIPELINE
from harness.datasets import catalogue
from harness.datasets.catalogue import SIDES, Catalogue, NetworkEntry, device_name, operator_shapes
from harness.datasets.reading import read_folder
from harness.datasets.shards import Record, ShardWriter, listed_shards
from harness.errors import InputError, suggest
from harness.jobs.collect.loop import CollectedTask
from harness.suite import Suite
from harness.system.machine import Machine

_NOTABLE_SHARE = 0.01


def heaviest(tasks: Sequence[Task], count: int | None) -> list[Task]:
    """Of tasks in order of work. Each notable kind gets a place first, or depthwise kernels would never have one."""
    total = sum(task.flops * task.weight for task in tasks)
    firsts = {task.kind: task.key for task in reversed(tasks) if task.flops * task.weight >= _NOTABLE_SHARE * total}
    return sorted(tasks, key=lambda task: task.key not in firsts.values())[:count]


def _named(tasks: Sequence[Task], names: Sequence[str], network: str) -> list[Task]:
    known = [task.name for task in tasks]
    for name in names:
        if name not in known:
            raise InputError(f"collect.tasks: {network} has no task {name!r}; {suggest(name, known)}")
    return [task for task in tasks if task.name in names]


class Destination:
    def __init__(self, out: Path, device: Device, machine: Machine, hardware: str | None) -> None:
        self.device = device.model_copy(update={"name": device_name(device, hardware or machine)})
        self._folders = {held_out: out / side / self.device.name for held_out, side in SIDES.items()}
        self._catalogues: dict[bool, Catalogue] = {}
        self._records: dict[tuple[bool, str], list[Record]] = {}
        for held_out, folder in self._folders.items():
            self._catalogues[held_out] = Catalogue(
                device=self.device, machine=machine, hardware=hardware, held_out=held_out
            )
            if folder.exists() and any(folder.glob("[!.]*")):
                self._catalogues[held_out], records = read_folder(folder)
                for record in records:
                    self._records.setdefault((held_out, record.task), []).append(record)
        self._writers = {side: ShardWriter(self._folders[side], self._catalogues[side]) for side in SIDES}

    def knows(self, label: str, held_out: bool, identity: str | None) -> bool:
        entry = self._catalogues[held_out].networks.get(label)
        return bool(identity and entry and entry.identity == identity)

    def pipeline(self, label: str, held_out: bool) -> int:
        """A network that is here already keeps its kernels."""
        entry = self._catalogues[held_out].networks.get(label)
        return entry.pipeline if entry else GRAPH_PIPELINE

    def add_network(self, label: str, held_out: bool, identity: str | None, tasks: Sequence[Task]) -> None:
        own = self._catalogues[held_out]
        weights = {task.key: task.weight for task in tasks}
        entry = NetworkEntry(weights=weights, identity=identity, pipeline=self.pipeline(label, held_out))
        if label in own.networks and own.networks[label].weights != entry.weights:
            path = self._folders[held_out] / catalogue.FILE
            raise InputError(f"{path} has another network labelled {label!r}; give this one its own label")
        own.networks[label] = entry
        # A task that is already there stays as it is, because its records are decisions for its sketches.
        own.tasks = {task.key: task for task in tasks} | own.tasks

    def subjects(self, suite: Suite, say: Callable[[str], None]) -> list[CollectedTask]:
        """Training tasks that share their main operator's shapes with any held-out task are left out."""
        reserved = {operator_shapes(task) for task in self._catalogues[True].tasks.values()}
        training = self._catalogues[False].tasks
        for held_out, key in self._records:
            if not held_out and operator_shapes(training[key]) in reserved:
                raise InputError(
                    f"{self._folders[False]} has training records of {training[key].name}, whose shapes a held-out "
                    "network shares; collect into another folder"
                )
        chosen: dict[tuple[bool, str], Task] = {}
        for network in suite.networks:
            held_out = network.label in suite.collect.held_out
            own = self._catalogues[held_out]
            tasks = [own.tasks[key] for key in own.networks[network.label].weights]
            if (names := suite.collect.tasks.get(network.label)) is not None:
                tasks = _named(tasks, names, network.label)
            if held_out:
                kept = heaviest(tasks, suite.collect.held_out_tasks if names is None else None)
            else:
                kept = [task for task in tasks if operator_shapes(task) not in reserved]
                if len(kept) < len(tasks):
                    say(f"{network.label}: {len(tasks) - len(kept)} task(s) left out, as held-out networks share them")
            chosen |= {(held_out, task.key): task for task in kept}
        return [CollectedTask(task, place[0], self._records.get(place, [])) for place, task in chosen.items()]

    def write_catalogues(self) -> None:
        for held_out, side in self._catalogues.items():
            if side.networks:
                # A collection may have been killed after a shard, and before the list that names it.
                side.shards = listed_shards(self._folders[held_out], side)
                side.write(self._folders[held_out])

    def append(self, held_out: bool, records: Sequence[Record]) -> None:
        shard, side = self._writers[held_out].append(records), self._catalogues[held_out]
        if shard not in side.shards:
            side.shards.append(shard)
            side.write(self._folders[held_out])
