"""One device's imported records. They go into a copy of the data set, which takes its place when all is read."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from cost_models import Device
from cost_models.programs.traces import SketchIndex
from harness.datasets import shards
from harness.datasets.catalogue import DATA_FORMAT, FILE, SIDES, Catalogue, NetworkEntry, operator_shapes
from harness.datasets.logs.entries import UnplacedRecord
from harness.datasets.logs.lifting import Program
from harness.datasets.logs.machines import Hardware, hardware_of, ready_for_lifting
from harness.datasets.logs.task_files import Share, TaskFiles
from harness.datasets.logs.workloads import STORED_AS_LOGGED, Fidelity, WorkloadTasks
from harness.digests import digest
from harness.errors import InputError

_MOST_SKETCHES = 2**15


@dataclass(frozen=True)
class Staging:
    """What all devices of one import share."""

    out: Path
    copy: Path
    hold_out: float
    say: Callable[[str], None]
    tasks: TaskFiles = field(default_factory=TaskFiles)
    as_logged: bool = False
    part: str = ""
    """For a task of TenSet's, its folder within the device's."""

    def stored_catalogues(self, device: str) -> dict[bool, Catalogue]:
        folders = {held_out: self.out / side / device / self.part for held_out, side in SIDES.items()}
        with_files = {
            held_out: path for held_out, path in folders.items() if any(map(Path.is_file, path.glob("[!.]*")))
        }
        return {held_out: Catalogue.read(path) for held_out, path in with_files.items()}

    def fits(self, device: str, hardware: Hardware) -> bool:
        """Whether the name is free, or is that of imported records for this hardware."""
        stored = list(self.stored_catalogues(device).values())
        if not stored and (of_a_part := next(self.out.glob(f"*/{device}/[!.]*/{FILE}"), None)):
            stored.append(Catalogue.read(of_a_part.parent))
        return all(side.machine is None and hardware_of(side.device.target) == hardware for side in stored)


class _Side:
    """The training side or the test side of a device."""

    def __init__(self, staging: Staging, held_out: bool, catalogue: Catalogue) -> None:
        place = Path(SIDES[held_out], catalogue.device.name, staging.part)
        self._folder, self._copy = staging.out / place, staging.copy / place
        self._catalogue = catalogue
        catalogue.format = DATA_FORMAT
        self._writer = shards.ShardWriter(self._copy, catalogue)
        self._waiting: list[shards.Record] = []
        self._new_checksums: Counter[str] = Counter()
        self._fingerprints: set[bytes] = set()
        self.indexes = {key: SketchIndex(task) for key, task in catalogue.tasks.items()}
        self._stored = {key: SketchIndex(task) for key, task in catalogue.tasks.items() if not task.definition}
        catalogue.shards = shards.listed_shards(self._folder, catalogue)
        for shard in self._folder.glob(shards.PATTERN):
            records = shards.read_shard(shard, catalogue)
            self._fingerprints.update(record.fingerprint(record.task) for record in records)
            catalogue.checksums[shard.name] = shards.checksum(records)

    def holds_as_logged(self, key: str, record: UnplacedRecord) -> bool:
        """Whether an earlier import stored the record under this task without lifting it."""
        if key not in self._stored:
            return False
        program = self._stored[key].place(record.trace.instructions, record.trace.decisions, record.form)
        return record.placed(key, *program, shards.LOGGED).fingerprint(key) in self._fingerprints

    def add(self, record: shards.Record) -> bool:
        if (fingerprint := record.fingerprint(record.task)) in self._fingerprints:
            return False
        self._fingerprints.add(fingerprint)
        self._waiting.append(record)
        if len(self._waiting) == shards.RECORDS_A_SHARD:
            self._flush()
        return True

    def finish(self, device: Device, networks: dict[str, dict[str, Share]]) -> None:
        """Writes the last shard and the catalogue. `networks` has, by a task's key, its share in each network."""
        self._flush()
        catalogue = self._catalogue
        catalogue.tasks = {key: index.task for key, index in self.indexes.items() if index.task.sketches}
        entries = {label: entry.model_copy(deep=True) for label, entry in catalogue.networks.items()}
        entries.pop(shards.LOGGED, None)
        for key in catalogue.tasks:
            for label, share in networks.get(key, {}).items():
                entry = entries.setdefault(label, NetworkEntry(weights={}))
                entry.weights[key], entry.task_count = share
        in_networks = {key for entry in entries.values() for key in entry.weights}
        if others := [key for key in catalogue.tasks if key not in in_networks]:
            entries[shards.LOGGED] = NetworkEntry(weights=dict.fromkeys(others, 1))
        if not self._new_checksums and entries == catalogue.networks:
            return
        self._forget_restored()
        catalogue.device, catalogue.networks = device, entries
        catalogue.shards += self._new_checksums
        catalogue.checksums |= self._new_checksums
        catalogue.write(self._copy)

    def _forget_restored(self) -> None:
        """Where shards are lost, only their very records may be added. Any others would pass for them."""
        if not (lost := shards.lost_shards(self._folder, self._catalogue)):
            return
        sums = [self._catalogue.checksums.pop(name) for name in lost if name in self._catalogue.checksums]
        if len(sums) < len(lost) or sum(sums) != self._new_checksums.total():
            loss = shards.describe_loss(self._folder, Catalogue.read(self._folder), lost)
            raise InputError(f"nothing was imported, as {loss}")
        self._catalogue.shards = [name for name in self._catalogue.shards if name not in lost]

    def _flush(self) -> None:
        if self._waiting:
            self._new_checksums[self._writer.append(self._waiting)] += shards.checksum(self._waiting)
            self._waiting.clear()


class StagedDevice:
    def __init__(self, staging: Staging, device: Device) -> None:
        self._staging = staging
        stored = staging.stored_catalogues(device.name)
        self.device = next((catalogue.device for catalogue in stored.values()), device)
        empty = {held_out: Catalogue(device=self.device, machine=None, held_out=held_out) for held_out in SIDES}
        self.sides = {held_out: _Side(staging, held_out, catalogue) for held_out, catalogue in (empty | stored).items()}
        self._task_sides = {key: side for side in self.sides.values() for key in side.indexes}
        self._workloads: dict[tuple[str, str], WorkloadTasks] = {}

    def add(self, record: UnplacedRecord, fidelity: Fidelity) -> bool:
        """Whether the record was stored: it is not if the same program has the same result already."""
        workload = record.workload
        if (place := (workload.origin, workload.identity)) not in self._workloads:
            self._workloads[place] = self._tasks_of(record)
        tasks = self._workloads[place]
        task, program, cause = tasks.place(record)
        if (side := self._task_sides.get(task.key)) is None:
            side = self._task_sides[task.key] = self._choose_side(tasks)
            side.indexes[task.key] = SketchIndex(task)
        if not cause and side.holds_as_logged(tasks.logged.key, record):
            fidelity.count(None, STORED_AS_LOGGED)
            return False
        index = side.indexes[task.key]
        if isinstance(program, Program):
            sketch, decisions = index.number_of(program.key, program.sketch), program.decisions
        else:
            sketch, decisions = index.place(program.instructions, program.decisions, record.form)
        if sketch >= _MOST_SKETCHES:
            raise ValueError(f"its task has over {_MOST_SKETCHES} shapes of schedule")
        fidelity.count(program.difference, "--as-logged was given" if cause and self._staging.as_logged else cause)
        # TenSet's programs were drawn at random, where another log's come from a search.
        return side.add(
            record.placed(task.key, sketch, decisions, shards.RANDOM if self._staging.part else shards.LOGGED)
        )

    def finish(self) -> None:
        networks = {}
        for (_, identity), tasks in self._workloads.items():
            # A network counts a task once, also where some of its records were not lifted.
            for key in [task.key for task in tasks.all if task.key in self._task_sides][:1]:
                networks[key] = self._staging.tasks.networks(identity, self.device.target["kind"])
        for side in self.sides.values():
            side.finish(self.device, networks)

    def _tasks_of(self, record: UnplacedRecord) -> WorkloadTasks:
        workload = record.workload
        if workload.origin == "ansor" and not self._staging.as_logged:
            given = self._staging.tasks.computation(workload.identity, self.device.target["kind"])
            workload = replace(workload, recipe=given or workload.recipe)
            self.device = ready_for_lifting(self.device, record.target) if workload.recipe else self.device
        return WorkloadTasks(workload, self.device, self._task_sides, self._staging.say)

    def _choose_side(self, tasks: WorkloadTasks) -> _Side:
        if stored := [self._task_sides[task.key] for task in tasks.all if task.key in self._task_sides]:
            return stored[0]
        # By a hash of its shapes, so that one operator falls on the same side for every device.
        return self.sides[int(digest(operator_shapes(tasks.all[0])), 16) / 2**64 < self._staging.hold_out]
