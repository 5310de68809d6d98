"""Reads data sets into one group of records for each task and device."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cost_models import Device, Task
from harness.datasets import catalogue
from harness.datasets.catalogue import Catalogue
from harness.datasets.shards import PATTERN, REPEAT, Record, read_shard
from harness.errors import InputError
from harness.store.genomes import genomes_and_seconds
from harness.store.records import digest


@dataclass(frozen=True)
class TaskRecords:
    task: Task
    device: Device
    held_out: bool
    networks: dict[str, int]
    """The task's weight in each network that has it."""
    genomes: np.ndarray
    """A row a program: the sketch's number, then the decisions."""
    seconds: np.ndarray
    """Infinite for a failure."""
    repeated_seconds: np.ndarray
    """A second timing, or NaN."""

    @property
    def name(self) -> str:
        return f"{self.device.name} {self.task.key}"

    def __len__(self) -> int:
        return len(self.seconds)

    def take(self, rows: np.ndarray) -> "TaskRecords":
        columns = {name: getattr(self, name)[rows] for name in ("genomes", "seconds", "repeated_seconds")}
        return replace(self, **columns)


def data_digest(data: Iterable[TaskRecords]) -> str:
    return digest(sorted((own.name, len(own), float(own.seconds[np.isfinite(own.seconds)].sum())) for own in data))


def read_folder(folder: Path) -> tuple[Catalogue, list[Record]]:
    """One device's folder."""
    found = Catalogue.read(folder)
    return found, [record for path in sorted(folder.glob(PATTERN)) for record in read_shard(path, found)]


def _device_folders(named: Path) -> list[Path]:
    path = named.expanduser()
    if not path.exists():
        raise InputError(f"{named}: no such folder")
    folders = {file.parent for pattern in (catalogue.FILE, PATTERN) for file in path.rglob(pattern)}
    if not folders:
        raise InputError(f"{named} is not a data set: name a folder that `tunebench collect` wrote")
    if lacking := [folder for folder in folders if not (folder / catalogue.FILE).is_file()]:
        raise InputError(
            f"{min(lacking) / catalogue.FILE} is missing, and the shards beside it mean nothing without it"
        )
    return sorted(folders)


def _group(key: str, sources: list[Catalogue], records: list[Record]) -> TaskRecords:
    task, timings = sources[0].tasks[key], defaultdict(list)
    for record in sorted(records, key=lambda record: record.proposer == REPEAT):
        timings[record.module or (record.sketch, *record.decisions)].append(record)
    genomes, seconds = genomes_and_seconds([own[0] for own in timings.values()], task)
    return TaskRecords(
        task=task,
        device=sources[0].device,
        held_out=any(source.held_out for source in sources),
        networks={
            label: network.weights[key]
            for source in sources
            for label, network in source.networks.items()
            if key in network.weights
        },
        genomes=genomes,
        seconds=seconds,
        repeated_seconds=np.array([(own[1].seconds if own[1:] else None) or math.nan for own in timings.values()]),
    )


def read_data(paths: Sequence[Path]) -> list[TaskRecords]:
    """A program that occurs again, in any of the folders, counts as a second timing of the first."""
    sources: defaultdict[tuple[str, str], list[Catalogue]] = defaultdict(list)
    records: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
    for folder in {folder.resolve(): folder for path in paths for folder in _device_folders(path)}.values():
        found, own = read_folder(folder)
        for key in {record.task for record in own}:
            earlier = sources[found.device.name, key]
            if earlier and earlier[0].tasks[key].sketches != found.tasks[key].sketches:
                raise InputError(f"{folder} has other sketches for {found.tasks[key].name}; use the data sets apart")
            earlier.append(found)
        for record in own:
            records[found.device.name, record.task].append(record)
    data = [_group(place[1], sources[place], records[place]) for place in sorted(records)]
    if not any(np.isfinite(own.seconds).any() for own in data):
        raise InputError(f"{', '.join(map(str, paths))}: there is no valid record")
    return data
