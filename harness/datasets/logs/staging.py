"""One device's imported records. They go into a copy of the data set, which takes its place when all is read."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cost_models import Device
from cost_models.programs.traces import SketchIndex
from harness.datasets import shards
from harness.datasets.catalogue import SIDES, Catalogue, NetworkEntry, operator_shapes
from harness.datasets.logs.entries import UnplacedRecord
from harness.datasets.logs.workloads import Fidelity, WorkloadTasks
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

    def stored_catalogues(self, device: str) -> dict[bool, Catalogue]:
        folders = {held_out: self.out / side / device for held_out, side in SIDES.items()}
        return {held_out: Catalogue.read(path) for held_out, path in folders.items() if any(path.glob("[!.]*"))}


class _Side:
    """The training side or the test side of a device."""

    def __init__(self, staging: Staging, held_out: bool, catalogue: Catalogue) -> None:
        place = Path(SIDES[held_out], catalogue.device.name)
        self._folder, self._copy = staging.out / place, staging.copy / place
        self._catalogue = catalogue
        self._writer = shards.ShardWriter(self._copy, catalogue)
        self._waiting: list[shards.Record] = []
        self._new_checksums: Counter[str] = Counter()
        self._fingerprints: set[bytes] = set()
        self.indexes = {key: SketchIndex(task) for key, task in catalogue.tasks.items()}
        catalogue.shards = shards.listed_shards(self._folder, catalogue)
        for shard in self._folder.glob(shards.PATTERN):
            records = shards.read_shard(shard, catalogue)
            self._fingerprints.update(record.fingerprint(record.task) for record in records)
            catalogue.checksums[shard.name] = shards.checksum(records)

    def add(self, record: shards.Record) -> bool:
        if (fingerprint := record.fingerprint(record.task)) in self._fingerprints:
            return False
        self._fingerprints.add(fingerprint)
        self._waiting.append(record)
        if len(self._waiting) == shards.RECORDS_A_SHARD:
            self._flush()
        return True

    def finish(self) -> None:
        """Writes the last shard and the catalogue."""
        self._flush()
        if not self._new_checksums:
            return
        self._forget_restored()
        catalogue = self._catalogue
        catalogue.tasks = {key: index.task for key, index in self.indexes.items() if index.task.sketches}
        catalogue.networks = {shards.LOGGED: NetworkEntry(weights=dict.fromkeys(catalogue.tasks, 1))}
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
            self._workloads[place] = WorkloadTasks(workload, self.device, self._task_sides, self._staging.say)
        task, trace = self._workloads[place].task_and_trace(record)
        if (side := self._task_sides.get(task.key)) is None:
            side = self._task_sides[task.key] = self._choose_side(self._workloads[place])
            side.indexes[task.key] = SketchIndex(task)
        sketch, decisions = side.indexes[task.key].place(trace.instructions, trace.decisions, record.form)
        if sketch >= _MOST_SKETCHES:
            raise ValueError(f"its task has over {_MOST_SKETCHES} shapes of schedule")
        fidelity.count(task, trace)
        return side.add(record.placed(task.key, sketch, decisions))

    def _choose_side(self, tasks: WorkloadTasks) -> _Side:
        if stored := [self._task_sides[task.key] for task in tasks.all if task.key in self._task_sides]:
            return stored[0]
        # By a hash of its shapes, so that one operator falls on the same side for every device.
        return self.sides[int(digest(operator_shapes(tasks.all[0])), 16) / 2**64 < self._staging.hold_out]
