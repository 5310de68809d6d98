"""A seeded sample of a data set, drawn while it is read, so that what is skipped is never held."""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Integral

from harness.datasets.catalogue import workload_of
from harness.datasets.shards import Record, trimmed
from harness.errors import InputError


def _lot(*parts: object) -> bytes:
    """A draw that depends on nothing else. So devices get the same sample, and a larger one holds a smaller one."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()


def no_such_networks(networks: Iterable[str]) -> InputError:
    return InputError(
        f"the data has no task of {', '.join(sorted(networks))}; import the records together with their task files"
    )


@dataclass(frozen=True)
class Sample:
    tasks: int | None = None
    records: int | None = None
    """How many programs of each task are kept, with all their timings."""
    seed: int = 0
    networks: frozenset[str] = frozenset()
    """All tasks of these networks are kept, and do not count."""

    def __post_init__(self) -> None:
        # Two programs are the fewest that can be ranked.
        limits = ("--tasks", self.tasks, 0 if self.networks else 1), ("--records-per-task", self.records, 2)
        for option, value, least in limits:
            if value is not None and not (isinstance(value, Integral) and value >= least):
                raise InputError(f"{option}: {value!r} is not a whole number of at least {least}")

    @property
    def limits(self) -> dict[str, int]:
        """By the options' names. Empty if all is taken."""
        given = {"tasks": self.tasks, "records_per_task": self.records}
        return {name: int(value) for name, value in given.items() if value is not None}

    def task_keys(self, tasks: Collection[tuple[str, set[str]]]) -> set[str]:
        """`tasks` are the keys, each with its networks."""
        kept = {workload_of(key) for key, networks in tasks if networks & self.networks}
        others = {workload_of(key) for key, _ in tasks} - kept
        kept.update(sorted(others, key=lambda workload: _lot(self.seed, workload))[: self.tasks])
        if self.networks and not kept:
            raise no_such_networks(self.networks)
        return {key for key, _ in tasks if workload_of(key) in kept}

    def thinned(self, batches: Iterable[list[Record]]) -> list[Record]:
        if self.records is None:
            return [record for batch in batches for record in batch]
        kept: defaultdict[str, list[Record]] = defaultdict(list)
        for batch in batches:
            for record in batch:
                kept[record.task].append(record)
            for key in {record.task for record in batch}:
                kept[key] = self._drawn(kept[key], self.records)
        return [record for records in kept.values() for record in records]

    def _drawn(self, records: list[Record], count: int) -> list[Record]:
        programs = [(repr(trimmed(record.decisions)), record.sketch) for record in records]
        valid = [program for program, record in zip(programs, records, strict=True) if record.seconds]
        # One program is in the sample of every seed, so that weights from any sample are known to have seen the task.
        first = min(valid, key=lambda program: (_lot(program[0]), program), default=None)
        # A sketch's number only breaks ties, since it depends on which other sketches the task has.
        lots = ((program != first, _lot(self.seed, program[0]), program) for program in set(programs))
        drawn = {program for *_, program in heapq.nsmallest(count, lots)}
        return [record for record, program in zip(records, programs, strict=True) if program in drawn]


WHOLE = Sample()
