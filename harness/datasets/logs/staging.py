"""One device's imported records. They go into a copy of the data set, which takes its place when all is read."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from cost_models import Device
from cost_models.programs.traces import SketchIndex
from harness.datasets.catalogue import SIDES, Catalogue, NetworkEntry, operator_shapes
from harness.datasets.logs.entries import LogRecord, Workload
from harness.datasets.logs.workloads import Fidelity, WorkloadTasks
from harness.datasets.shards import (
    LOGGED,
    PATTERN,
    RECORDS_A_SHARD,
    Record,
    ShardWriter,
    checksum,
    describe_loss,
    listed_shards,
    lost_shards,
    read_shard,
)
from harness.digests import digest
from harness.errors import InputError

_MOST_SKETCHES = 2**15


def stored_catalogues(out: Path, name: str) -> dict[bool, Catalogue]:
    folders = {held_out: out / side / name for held_out, side in SIDES.items()}
    return {held_out: Catalogue.read(path) for held_out, path in folders.items() if any(path.glob("[!.]*"))}


class StagedDevice:
    def __init__(self, out: Path, staging: Path, device: Device, hold_out: float, say: Callable[[str], None]) -> None:
        self._out, self._staging, self._hold_out, self._say = out, staging, hold_out, say
        stored = stored_catalogues(out, device.name)
        self.device = next((own.device for own in stored.values()), device)
        self._catalogues = {side: Catalogue(device=self.device, machine=None, held_out=side) for side in SIDES} | stored
        self._indexes = {
            key: (side, SketchIndex(task)) for side, own in self._catalogues.items() for key, task in own.tasks.items()
        }
        self._workloads: dict[tuple[str, str], WorkloadTasks] = {}
        self._writers = {side: ShardWriter(self._folder(staging, side), own) for side, own in self._catalogues.items()}
        self._waiting: dict[bool, list[Record]] = {side: [] for side in SIDES}
        self._added: dict[bool, Counter[str]] = {side: Counter() for side in SIDES}
        """The checksum of each new shard."""
        self._known: set[bytes] = set()
        for side, catalogue in stored.items():
            catalogue.shards = listed_shards(self._folder(out, side), catalogue)
            for shard in self._folder(out, side).glob(PATTERN):
                records = read_shard(shard, catalogue)
                self._known.update(record.fingerprint(record.task) for record in records)
                catalogue.checksums[shard.name] = checksum(records)

    def add(self, entry: LogRecord, fidelity: Fidelity) -> bool:
        """Whether the record was stored: it is not if the same program has the same result already."""
        tasks = self._tasks(entry.workload)
        task, program = tasks.program(entry)
        if (key := task.key) not in self._indexes:
            self._indexes[key] = self._side(tasks), SketchIndex(task)
        held_out, index = self._indexes[key]
        sketch, decisions = index.place(program.instructions, program.decisions, entry.form)
        if sketch >= _MOST_SKETCHES:
            raise ValueError(f"its task has over {_MOST_SKETCHES} shapes of schedule")
        fidelity.count(task, program)
        result, waiting = entry.result, self._waiting[held_out]
        record = Record(
            key, sketch, decisions, "", result.seconds, result.timings, result.error, LOGGED, False, 0, result.cost
        )
        if (fingerprint := record.fingerprint(key)) in self._known:
            return False
        self._known.add(fingerprint)
        waiting.append(record)
        if len(waiting) == RECORDS_A_SHARD:
            self._flush(held_out)
        return True

    def finish(self) -> None:
        """Writes the last shards and the catalogues."""
        for held_out, catalogue in self._catalogues.items():
            self._flush(held_out)
            if not (added := self._added[held_out]):
                continue
            self._forget_restored(held_out)
            catalogue.tasks = {
                k: index.task for k, (side, index) in self._indexes.items() if side == held_out and index.task.sketches
            }
            catalogue.networks = {LOGGED: NetworkEntry(weights=dict.fromkeys(catalogue.tasks, 1))}
            catalogue.shards += added
            catalogue.checksums |= added
            catalogue.write(self._folder(self._staging, held_out))

    def _forget_restored(self, held_out: bool) -> None:
        """Where shards are lost, only their very records may be added. Any others would pass for them."""
        folder, catalogue = self._folder(self._out, held_out), self._catalogues[held_out]
        if not (lost := lost_shards(folder, catalogue)):
            return
        sums = [catalogue.checksums.pop(name) for name in lost if name in catalogue.checksums]
        if len(sums) == len(lost) and sum(sums) == self._added[held_out].total():
            catalogue.shards = [name for name in catalogue.shards if name not in lost]
        else:
            raise InputError(f"nothing was imported, as {describe_loss(folder, Catalogue.read(folder), lost)}")

    def _folder(self, root: Path, held_out: bool) -> Path:
        return root / SIDES[held_out] / self.device.name

    def _flush(self, held_out: bool) -> None:
        if waiting := self._waiting[held_out]:
            self._added[held_out][self._writers[held_out].append(waiting)] += checksum(waiting)
            waiting.clear()

    def _tasks(self, workload: Workload) -> WorkloadTasks:
        if (place := (workload.origin, workload.identity)) not in self._workloads:
            self._workloads[place] = WorkloadTasks(workload, self.device, self._indexes.keys(), self._say)
        return self._workloads[place]

    def _side(self, tasks: WorkloadTasks) -> bool:
        if stored := [self._indexes[task.key][0] for task in tasks.all if task.key in self._indexes]:
            return stored[0]
        # By a hash of its shapes, so that one operator falls on the same side for every device.
        return int(digest(operator_shapes(tasks.all[0])), 16) / 2**64 < self._hold_out
